"""A Delta table, as deltalake sees it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from urllib.parse import unquote

import polars as pl
from deltalake import DeltaTable, QueryBuilder

from streamsplit.errors import DataError
from streamsplit.sources.lakehouse.table import LakeTable
from streamsplit.values.dialects import DUCKDB


class _DecodedRoot(DeltaTable):
    """A Delta table that gives polars its root decoded.

    polars matches the root against decoded paths, and takes no match for no deleted rows.
    """

    def __init__(self, given: str | DeltaTable) -> None:
        """Opens a path, or a user's table anew, so that theirs stays at its version."""
        if isinstance(given, str):
            super().__init__(given)
        else:
            # deltalake has no public way to read a table's storage options.
            vars(self).update(vars(given))
            super().__init__(given.table_uri, given.version(), self._storage_options)

    @property
    def table_uri(self) -> str:
        uri = super().table_uri
        return unquote(uri) if uri.startswith("file:") else uri


class Delta(LakeTable):
    """A Delta table, which stays at the version that it was opened at."""

    def __init__(self, given: str | DeltaTable, snapshot: int | datetime | None) -> None:
        self._table = _DecodedRoot(given)
        self.location = given if isinstance(given, str) else given.table_uri
        if snapshot is not None:
            self._travel(snapshot)
        self.snapshot = self._table.version()
        if self._table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            # Such files store columns under other names, so polars would see only nulls.
            raise DataError("it uses column mapping, which polars cannot read; use Spark")

    def _travel(self, snapshot: int | datetime) -> None:
        self._table.load_as_version(snapshot)
        # For a time before the first commit, deltalake gives that commit.
        if isinstance(snapshot, datetime) and self._table.version() == 0:
            first = list(self._table.history())[-1].get("timestamp", 0)
            if first > snapshot.timestamp() * 1000:
                raise DataError(f"it has no version as old as {snapshot}")

    def scan(self) -> pl.LazyFrame:
        return pl.scan_delta(self._table)

    def suits_polars(self) -> bool:
        """Tells whether the path is free of signs that polars would take for a pattern."""
        return not any(sign in self._table.table_uri for sign in "*?[")

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        select = f"SELECT {', '.join(map(DUCKDB.quote, names))} FROM live"
        return map(pl.DataFrame, QueryBuilder().register("live", self._table).execute(select))
