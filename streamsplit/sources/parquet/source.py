"""Parquet files, on disk or in S3, as one table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, SourceChangedError, StreamsplitError, warn
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources import partitions
from streamsplit.sources.base import Needs, Source, mentioned, to_read
from streamsplit.sources.choice import Offer, choose_counting
from streamsplit.sources.parquet.dataset import DataSet, Shape
from streamsplit.sources.parquet.footers import (
    FileSize,
    Schema,
    arrow_fields,
    read_footer,
    schema_of,
    size_and_signature,
)
from streamsplit.sources.parquet.long_text import with_long_text_marked
from streamsplit.sources.parquet.opening import open_dataset
from streamsplit.sources.parquet.widening import widen
from streamsplit.sources.stores import FilePart
from streamsplit.values.types import EXACT_IN_DOUBLE, NULL, Cause, Column, Problem, ValueType

# polars decodes a row group whole, where DuckDB goes page by page.
_MOST_GROUP_ROWS_FOR_POLARS = 1 << 22
_PARALLEL_REQUESTS = 16


class ParquetSource(Source):
    """Files whose footers are read, less the partitions that the filter rules out."""

    def __init__(self, parts: list[FilePart], settings: Settings, workspace: Workspace) -> None:
        self._settings = settings
        self._workspace = workspace
        self._all_parts = parts
        self._sizes: dict[FilePart, FileSize] = {}
        self._shapes: list[Shape] = []
        self._engine = ""
        partitions.prune(parts, settings.where, workspace, self._read_footers)
        self.names = list(dict.fromkeys([*self._stored_names(), *partitions.names_in(parts)]))

    def _stored_names(self) -> list[str]:
        return [field.name for shape in self._shapes for field in shape.schema.fields]

    def _read_footers(self, parts: list[FilePart]) -> list[str]:
        """Makes these the files to read, and returns the names of the columns in them."""
        schemas: dict[bytes, Schema] = {}
        alike: dict[Schema, list[FilePart]] = defaultdict(list)
        members: dict[bytes, list[FilePart]] = {}
        self._sizes = {}
        for part, footer in zip(parts, _footers(parts), strict=True):
            size, signature = size_and_signature(footer)
            if signature not in schemas:
                schemas[signature] = schema_of(footer, part)
                members[signature] = alike[schemas[signature]]
            members[signature].append(part)
            if size:
                self._sizes[part] = size
        self._shapes = [Shape(schema, files) for schema, files in alike.items()]
        return self._stored_names()

    def open(self, needs: Needs) -> Engine:
        where = self._settings.where
        indices = to_read(self.names, needs, where)
        self._shapes = [
            self._with_unsure_fields_typed(s, {self.names[i] for i in indices})
            for s in self._shapes
        ]
        self._partitions = partitions.typed_for(self._all_parts, self.names, needs, where)
        columns = [self._column(index) for index in indices]
        for column in columns:
            if column.problem and (column.index in needs.copied or mentioned([column.name], where)):
                column.check_usable()
        self._data = DataSet(columns, self._shapes, self._partitions, self._sizes)
        columns = with_long_text_marked(self._data, needs.features, where, self._workspace)
        self._data = replace(self._data, columns=columns)
        return choose_counting(self._offer(), needs, self._settings, self._workspace)

    def _offer(self) -> Offer:
        data = self._data

        def open_on(engine: str) -> Engine:
            self._engine = engine
            return open_dataset(data, engine, self._settings.where, self._workspace)

        sizes = data.sizes.values()
        fits = all(s.rows <= min(s.row_groups * _MOST_GROUP_ROWS_FOR_POLARS, 2**31) for s in sizes)
        return Offer(
            "remote" if data.parts[0].is_remote else "parquet",
            open_on,
            values=sum(size.rows for size in sizes) * len(data.columns),
            group_rows=max((size.rows // max(size.row_groups, 1) for size in sizes), default=0),
            polars_can_stream=fits and data.suits_polars,
        )

    def stored_fields(self) -> dict[str, Any]:
        """Returns the fields that an engine would change, if every file stores them alike."""
        from streamsplit.sources.parquet.restoring import is_changed_by_engines

        if any(shape.schema.needs_polars for shape in self._shapes):
            return {}
        parts = [shape.parts[0] for shape in self._shapes]
        first, *others = (arrow_fields(read_footer(part), part) for part in parts)
        return {
            field.name: field
            for field in first
            if is_changed_by_engines(field) and all(field in fields for fields in others)
        }

    def _with_unsure_fields_typed(self, shape: Shape, used: set[str]) -> Shape:
        """Asks DuckDB, which knows INT96, UUIDs and enums, about the fields that may be those."""
        if not any(field.is_unsure and field.name in used for field in shape.schema.fields):
            return shape
        from streamsplit.engines.duckdb_connection import connect, path_literal

        stub = self._workspace.path(".parquet")
        stub.write_bytes(b"PAR1" + read_footer(shape.parts[0]))
        scan = f"FROM read_parquet({path_literal(stub)}, hive_partitioning = false)"
        fields = tuple(
            replace(
                field, type=seen, is_plain=field.is_plain and seen == field.type, is_unsure=False
            )
            if field.is_unsure
            else field
            for field, (_, seen) in zip(
                shape.schema.fields, connect(self._workspace).describe(scan), strict=True
            )
        )
        return Shape(replace(shape.schema, fields=fields), shape.parts)

    def _column(self, index: int) -> Column:
        name = self.names[index]
        holders: list[tuple[ValueType, Shape]] = []
        absent: list[FilePart] = []
        categorical = False
        for shape in self._shapes:
            position = shape.schema.position(name)
            if position is not None:
                holders.append((shape.schema.fields[position].type, shape))
                categorical |= shape.schema.fields[position].is_categorical
            elif name in self._partitions:
                holders.append((self._partitions[name].type, shape))
                absent += [part for part in shape.parts if name not in part.partition]
            else:
                absent += shape.parts
        if absent:
            others = f" and {len(absent) - 1} other files" if len(absent) > 1 else ""
            warn(f"column {name!r} is absent from {absent[0]}{others}; it counts as missing there")
        found = self._common_type(Column(name, index, NULL), holders)
        if isinstance(found, Problem):
            return Column(name, index, NULL, found)
        return Column(name, index, found, categorical=categorical)

    def _common_type(
        self, column: Column, holders: list[tuple[ValueType, Shape]]
    ) -> ValueType | Problem:
        common = NULL
        for held, shape in holders:
            wider = widen(common, held)
            if wider is None:
                rival, other = next((h for h in holders if not widen(h[0], held)), holders[0])
                clash = f"{rival} in {other.parts[0]} but {held} in {shape.parts[0]}"
                return Problem(Cause.TYPES_CLASH, clash)
            common = wider
        if (common.precision or 0) > 38:
            return Problem(Cause.UNREADABLE, f"{common.precision} digits; the limit is 38")
        for held, shape in holders:
            if common.family == "float" and held.family == "integer" and held.bits > 32:
                part = self._too_big_for_doubles(replace(column, type=held), shape)
                if part:
                    floats = next(s for k, s in holders if k.family == "float").parts[0]
                    mix = f"integers in {part} too big to mix with the floats in {floats}"
                    return Problem(Cause.UNREADABLE, mix)
        return common

    def _too_big_for_doubles(self, column: Column, shape: Shape) -> FilePart | None:
        from streamsplit.values.dialects import DUCKDB

        test = f"{DUCKDB.quote(column.name)} NOT BETWEEN -{EXACT_IN_DOUBLE} AND {EXACT_IN_DOUBLE}"

        def has_one(parts: list[FilePart]) -> bool:
            data = DataSet([column], [Shape(shape.schema, parts)], self._partitions)
            scan = open_dataset(data, "duckdb", test, self._workspace)
            return scan.distinct_in_head([column], 1)[0] > 0

        return next(p for p in shape.parts if has_one([p])) if has_one(shape.parts) else None

    def blame(self, error: StreamsplitError) -> StreamsplitError:
        """Names the damaged file, which engines seldom do, by reading each one alone."""
        if (
            not hasattr(self, "_data")
            or not error.__cause__
            or isinstance(error, SourceChangedError)
        ):
            return error
        data = self._data
        engine = "polars" if self._engine == "polars" else "duckdb"
        for shape in data.shapes:
            for part in shape.parts:
                alone = replace(data, shapes=[Shape(shape.schema, [part])])
                try:
                    open_dataset(alone, engine, None, self._workspace).export(
                        data.columns, lambda _: None
                    )
                except DataError as damage:
                    return DataError(f"cannot read {part}: {damage}")
        return error


def _footers(parts: list[FilePart]) -> Iterable[bytes]:
    if not parts[0].is_remote:
        return map(read_footer, parts)
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        return list(pool.map(read_footer, parts))
