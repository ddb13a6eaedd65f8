"""The two kinds of rows that go into a table: frames from here, and a SELECT that runs there."""

from collections.abc import Collection, Iterable
from itertools import chain

import polars as pl

from streamsplit.engines.sql.link import TableName
from streamsplit.errors import DataError, flag
from streamsplit.runtime import monitor
from streamsplit.sinks.base import Fields, Sink
from streamsplit.sinks.cells import as_doubles, stored
from streamsplit.sinks.losses import Loss
from streamsplit.values.polars import type_of
from streamsplit.values.types import CLOCKS, FLOAT64, NANOSECONDS, ValueType


class FrameRows:
    """Frames of one schema, of which there is at least one. They can be written once."""

    def __init__(
        self, sink: Sink, frames: Iterable[pl.DataFrame], optional: Collection[str] = ()
    ) -> None:
        self._optional = optional
        self._sink = sink
        self._frames = iter(frames)
        self._held: Fields = {}
        self._losses: dict[str, Loss] = {}

    def _stored(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([stored(column, self._sink.column_type) for column in frame])

    def _first(self) -> pl.DataFrame:
        first = next(self._frames)
        self._frames = chain([first], self._frames)
        return first

    def check_fit(self, held: Fields, name: TableName) -> None:
        lacking = [column for column in self._optional if column not in held]
        self._frames = (frame.drop(lacking, strict=False) for frame in self._frames)
        first = self._first()
        given = {column.name: type_of(column.dtype) for column in self._stored(first)}
        for column in first:
            if given[column.name].family == "time":
                # polars has no coarser times, and `stored` refuses any that need nanoseconds.
                given[column.name] = ValueType("time")
            is_whole = column.dtype.is_integer() and held.get(column.name) == FLOAT64
            if column.dtype == pl.Null or is_whole:
                # `insert` converts these.
                given[column.name] = held.get(column.name, FLOAT64)
            elif _is_converted(self._sink, given[column.name], held.get(column.name)):
                given[column.name] = held[column.name]
        _check_fit(self._sink, given, held, name[-1])
        self._held = held
        self._losses = self._sink.losses(name)

    def create(self, table: str) -> None:
        first = self._stored(self._first())
        self._sink.create(table, {column.name: type_of(column.dtype) for column in first})
        self.insert(table)

    def insert(self, table: str) -> None:
        for frame in self._frames:
            # A column of no type is left out, and so becomes NULL in whatever type the table has.
            cells = self._stored(
                frame.drop(pl.selectors.by_dtype(pl.Null)) if self._held else frame
            )
            cells = cells.with_columns(
                as_doubles(column)
                for column in cells
                if column.dtype.is_integer() and self._held.get(column.name) == FLOAT64
            )
            for column in cells:
                loss = self._losses.get(column.name)
                if loss and loss.in_frame and loss.in_frame(column).any():
                    raise _would_change(column.name)
            if len(cells):
                self._sink.load(table, cells)


class SelectedRows:
    """Rows that never leave the database."""

    def __init__(self, sink: Sink, select: str, added: Fields) -> None:
        """Wraps a SELECT. `added` are the columns that it works out."""
        self._sink = sink
        self._select = select
        self._added = added
        self._names: list[str] = []

    def refuse_if_empty(self) -> None:
        """Raises on no rows, as any other source does, so that an empty night replaces nothing."""
        if not self._has_a_row("1 = 1"):
            raise DataError("no rows")

    def _has_a_row(self, test: str) -> bool:
        sql = f"SELECT 1 FROM ({self._select}) AS given WHERE {test} LIMIT 1"
        with monitor.running(sql):
            return bool(self._sink.ask(sql))

    def check_fit(self, held: Fields, name: TableName) -> None:
        given = self._sink.fields(self._select)
        self._names = list(given)
        _check_fit(self._sink, given | self._added, held, name[-1])
        losses = self._sink.losses(name)
        monitor.note(scans=int(bool(losses)))
        if losses and self._has_a_row(" OR ".join(f"({loss.sql})" for loss in losses.values())):
            raise _would_change(next(c for c, loss in losses.items() if self._has_a_row(loss.sql)))

    def create(self, table: str) -> None:
        monitor.note(scans=1)
        with monitor.running(self._select):
            self._sink.create_from(table, self._select, self._added)
        if not self._sink.ask(f"SELECT 1 FROM {table} LIMIT 1"):
            raise DataError("the source lost its rows with the old table; choose another name")

    def insert(self, table: str) -> None:
        names = ", ".join(map(self._sink.dialect.quote, self._names))
        monitor.note(scans=1)
        with monitor.running(self._select):
            self._sink.link.execute(f"INSERT INTO {table} ({names}) {self._select}")


def _would_change(column: str) -> DataError:
    return DataError(
        f"cannot append: the table's column {column!r} would round or change some values; "
        f"convert them in {flag('--query')}, or write another table"
    )


def _is_converted(sink: Sink, given: ValueType, held: ValueType | None) -> bool:
    """Tells whether a frame's clock is converted to the type that the table holds.

    MySQL has one type for times and durations, and one for timestamps.
    """
    if held is None or given.family not in CLOCKS:
        return False
    if held.zoned and not given.zoned and not sink.has_zones:
        # The user made that column, and only they know in which zone to read the clock.
        return False
    is_finer = NANOSECONDS[held.tick] <= NANOSECONDS[given.tick]
    return is_finer and sink.column_type(given) == sink.column_type(held)


def _check_fit(sink: Sink, given: Fields, held: Fields, name: str) -> None:
    advice = f"write another table, or give {flag('--if-exists')} replace"
    if differing := [column for column in given | held if (column in given) != (column in held)]:
        where = "the new rows have" if differing[0] in given else "the table has"
        raise DataError(f"cannot append to {name!r}: only {where} {differing[0]!r}; {advice}")
    for column, value_type in given.items() if sink.has_types else ():
        if not _fits(sink, value_type, held[column]):
            raise DataError(
                f"cannot append to {name!r}: its column {column!r} is {held[column]}, which cannot "
                f"hold {value_type}; {advice}"
            )


def _fits(sink: Sink, given: ValueType, held: ValueType) -> bool:
    """Tells whether `held` holds every `given` value.

    A database would round, or cut short, rather than refuse.
    """
    if given == held or given.family == "null" or (given.textual and held.textual):
        return True
    if given.family in ("integer", "boolean") and held.family == "integer":
        return sink.refuses_overflow or (held.signed and held.bits >= given.bits + 1 - given.signed)
    if given.family in ("integer", "decimal") and held.family == "decimal":
        return held.scale is None or held.scale >= (given.scale or 0)
    if given.family != held.family:
        return False
    is_finer = NANOSECONDS[held.tick] <= NANOSECONDS[given.tick]
    return held.bits >= given.bits and held.zoned == given.zoned and is_finer
