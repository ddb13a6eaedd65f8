"""A typed set of Parquet files, ready for any engine to scan."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamsplit.sources.parquet.footers import Field, FileSize, Schema
from streamsplit.sources.partitions import Partition
from streamsplit.sources.stores import FilePart
from streamsplit.values.types import TEXT, Column


@dataclass(frozen=True)
class Shape:
    """The files that share a schema."""

    schema: Schema
    parts: list[FilePart]


@dataclass(frozen=True)
class DataSet:
    """The columns that a call reads, and the files that hold them."""

    columns: Sequence[Column]
    shapes: list[Shape]
    partitions: dict[str, Partition] = field(default_factory=dict)
    sizes: dict[FilePart, FileSize] = field(default_factory=dict)
    """The size of each file whose footer told it."""
    by_alias: bool = False
    """Whether the files name columns by alias, as our own temporary ones do."""
    any_case: frozenset[int] = frozenset()
    """Columns that a filter should match in any case."""

    @property
    def parts(self) -> list[FilePart]:
        return [part for shape in self.shapes for part in shape.parts]

    def stored(self, shape: Shape, column: Column) -> tuple[int, Field] | None:
        """Returns a column's position and field in these files, or None if they lack it."""
        position = shape.schema.position(column.alias if self.by_alias else column.name)
        return None if position is None else (position, shape.schema.fields[position])

    def from_folders(self, shape: Shape) -> list[Column]:
        """Returns the columns whose values are in these files' paths. A stored column wins."""
        return [c for c in self.columns if c.name in self.partitions and not self.stored(shape, c)]

    @property
    def is_plain(self) -> bool:
        """Whether every engine's reader delivers the columns as they were typed."""
        found = (self.stored(shape, column) for shape in self.shapes for column in self.columns)
        return all(stored[1].is_plain for stored in found if stored)

    @property
    def suits_polars(self) -> bool:
        return self.is_plain and all(shape.schema.suits_polars for shape in self.shapes)


def staged(
    path: str, columns: Sequence[Column], any_case: frozenset[int] = frozenset(), unread: int = 0
) -> DataSet:
    """Describes a temporary file of the columns under their aliases, then `unread` text columns."""
    fields = [Field(column.alias, column.type) for column in columns]
    schema = Schema((*fields, *(Field(f"unread{i}", TEXT) for i in range(unread))))
    return DataSet(columns, [Shape(schema, [FilePart(path)])], by_alias=True, any_case=any_case)
