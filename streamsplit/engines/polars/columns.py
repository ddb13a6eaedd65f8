"""The columns of a batch of rows, as the counters ask for them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import polars as pl

from streamsplit.search.key import Key
from streamsplit.search.request import Bucket
from streamsplit.values.types import Array, Column

# Buckets are stored at this level, the finest whose code for a missing value fits 16 bits.
STORED_LEVEL = 15
CodesName = tuple[Column, Hashable]


def value_name(column: Column) -> str:
    """Returns the name under which a batch has a column.

    Two uses of one column may differ in what counts as missing.
    """
    return f"{column.alias} without {column.na}" if column.na else column.alias


def number_name(column: Column) -> str:
    """Returns the name under which a batch has the column's numbers."""
    return f"{value_name(column)} as double" if column.type.wide else value_name(column)


def no_extents(codes: int, places: int) -> Array:
    """Returns a table for the least and greatest x of each cell, before any row is seen."""
    return np.tile([np.inf, -np.inf], (codes, places, 1))


class Columns(ABC):
    """A batch's columns, fresh from a reader or from the stored copy. Asking may run a query."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __contains__(self, name: str) -> bool: ...

    @abstractmethod
    def get_column(self, name: str) -> pl.Series:
        """Returns one of the columns that `fields_of` names."""

    @abstractmethod
    def take(self, positions: Array) -> "Columns": ...

    def only(self, columns: Sequence[Column]) -> "FrameColumns":
        named = {value_name(column): self.values(column) for column in columns}
        # A wide column's doubles are there only if its buckets are counted.
        doubled = [c for c in columns if c.type.wide and number_name(c) in self]
        named |= {number_name(column): self.numbers(column) for column in doubled}
        return FrameColumns(pl.DataFrame([series.alias(name) for name, series in named.items()]))

    def picked(self, column: Column, positions: Array) -> "FrameColumns":
        """Returns the rows of one column at these positions."""
        return self.only([column]).take(positions)

    def values(self, column: Column) -> pl.Series:
        return self.get_column(value_name(column))

    def coded(self, column: Column) -> tuple[pl.Series, Array | None]:
        """Returns some values and each row's place among them, (rows,).

        It may instead return each row's value, and None.
        """
        return self.values(column), None

    def numbers(self, column: Column) -> pl.Series:
        """Returns a column in any type that converts to doubles. A missing value is null or NaN."""
        return self.get_column(number_name(column))

    def buckets(self, bucket: Bucket, level: int) -> tuple[Array, int]:
        """Returns each row's bucket, (rows,), and by how many bits it is finer than `level`.

        That of a missing value is 2**level. Needs the kernel.
        """
        from streamsplit.engines.kernel import find_buckets

        found = np.empty(len(self), np.int32)
        key = bucket.key
        terms = np.array((key or Key()).terms)
        reach = key.reach(level) if key else 0.0
        find_buckets(self.numbers(bucket.column), terms, reach, 1 << level, found)
        return found, 0

    def remembered(self, name: CodesName, work_out: Callable[["Columns"], Array]) -> Array:
        """Returns a small integer for each row. A stored copy works out those of a name once."""
        return work_out(self)

    def stored_extents(self, bucket: Bucket) -> Array:
        """Returns the extents of the table's buckets at STORED_LEVEL, (buckets + 1, 1, 2).

        They take in these rows, and every batch that is asked later. Only a stored copy has them.
        """
        raise NotImplementedError


class FrameColumns(Columns):
    """Columns in memory."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.frame

    def get_column(self, name: str) -> pl.Series:
        return self.frame.get_column(name)

    def take(self, positions: Array) -> "FrameColumns":
        return FrameColumns(self.frame[pl.Series(positions)])
