"""Stages the two kinds of rows that go into a table: frames from here, and a SELECT there."""

from collections.abc import Iterable

import polars as pl

from streamsplit.errors import DataError
from streamsplit.runtime import monitor
from streamsplit.sinks.base import Fields, Sink
from streamsplit.sinks.cells import stored
from streamsplit.values.polars import type_of
from streamsplit.values.types import NULL


def stage_frames(sink: Sink, table: str, frames: Iterable[pl.DataFrame]) -> Fields:
    """Puts one or more frames of one schema in a temporary table, and returns their types."""
    fields: Fields = {}
    for frame in frames:
        cells = pl.DataFrame([stored(column, sink.column_type) for column in frame])
        if not fields:
            fields = {column.name: type_of(column.dtype) for column in cells}
            sink.create_temporary(table, {n: str(sink.column_type(t)) for n, t in fields.items()})
            fields |= {column.name: NULL for column in frame if column.dtype == pl.Null}
        if len(cells):
            sink.load(table, cells)
    return fields


def stage_select(sink: Sink, table: str, select: str, added: Fields) -> Fields:
    """Does the same for a SELECT, of which `added` are the columns that it works out."""
    monitor.note(scans=1)
    with monitor.running(select):
        sink.stage(table, select, added)
    if not sink.link.rows(f"SELECT 1 FROM {table} LIMIT 1"):
        # As on any other source, so that an empty night replaces nothing.
        raise DataError("no rows")
    return sink.fields(f"SELECT * FROM {table}") | added
