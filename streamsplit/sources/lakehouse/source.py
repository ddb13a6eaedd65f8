"""Delta and Iceberg tables. Their libraries say which rows are live, and polars reads those."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import polars as pl

from streamsplit.engines.polars.engine import Piece, PolarsEngine
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, StreamsplitError, first_line, import_extra
from streamsplit.options import Settings
from streamsplit.runtime.polars_queries import Query, collect
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source, to_read
from streamsplit.sources.parquet.opening import from_polars
from streamsplit.values.polars import type_of
from streamsplit.values.types import Column

# What deltalake, pyiceberg and Spark write by default, or less. It only steers the work.
_GROUP_ROWS = 1 << 20
_ICEBERG_NAMES = {
    "AWS_ENDPOINT_URL": "s3.endpoint",
    "AWS_DEFAULT_REGION": "s3.region",
    "AWS_REGION": "s3.region",
}


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The two libraries, and those under them, have no common base for their errors.
        if isinstance(error, StreamsplitError) and not isinstance(error, DataError):
            raise
        raise DataError(f"cannot read the table {location}: {first_line(error)}") from error


def _delta(location: str) -> pl.LazyFrame:
    # The table object stays at the version that it was opened at.
    table: Any = import_extra("deltalake", "delta").DeltaTable(location)
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    if mapping != "none":
        # Such files store columns under other names, and a reader that ignored it would see nulls.
        raise DataError("it uses column mapping, which polars cannot read; use Spark")
    return pl.scan_delta(table)


def _iceberg(location: str) -> pl.LazyFrame:
    # A metadata file never changes: each commit writes a new one.
    tables = import_extra("pyiceberg.table", "iceberg")
    # pyiceberg has names of its own for what the other readers take from the environment.
    store = {key: os.environ[name] for name, key in _ICEBERG_NAMES.items() if name in os.environ}
    return pl.scan_iceberg(tables.StaticTable.from_metadata(location, store))


class LakehouseSource(Source):
    """One version of a Delta or an Iceberg table."""

    def __init__(
        self,
        kind: Literal["delta", "iceberg"],
        location: str,
        settings: Settings,
        workspace: Workspace,
    ) -> None:
        self._location = location
        self._settings = settings
        self._workspace = workspace
        with _reading(location):
            self._frame = _delta(location) if kind == "delta" else _iceberg(location)
            self._schema = Query().run(self._frame.collect_schema)
        self.names = self._schema.names()

    def open(self, needs: Needs) -> Engine:
        settings = self._settings
        dtypes = self._schema.dtypes()
        indices = to_read(self.names, needs, settings.where)
        columns = [Column(self.names[i], i, type_of(dtypes[i])) for i in indices]
        frame = self._frame.select(pl.nth(column.index).alias(column.alias) for column in columns)
        with _reading(self._location):
            rows = None if settings.where else collect(self._frame.select(pl.len())).item()
            reader = PolarsEngine([Piece(frame, rows, _GROUP_ROWS)], columns, self._workspace)
            return from_polars(reader, settings.engine, settings.where, self._workspace)
