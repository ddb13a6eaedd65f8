"""Any other DB-API or ADBC connection. Its rows are read once, and counted here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.engine import ROWS_IN_A_PIECE
from streamsplit.engines.sql.link import Link
from streamsplit.errors import (
    DataError,
    EngineError,
    StreamsplitError,
    UsageError,
    first_line,
    flag,
    warn,
)
from streamsplit.options import Settings
from streamsplit.runtime import monitor
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source
from streamsplit.sources.frames import FrameSource
from streamsplit.sources.series import to_series

_NAME_PART = r'(?:[\w$]+|"[^"]+"|`[^`]+`|\[[^\]]+\])'


class OtherLink(Link):
    """A link over a driver of which only DB-API is known."""

    def translated(self, error: Exception) -> StreamsplitError:
        is_wrong = "ProgrammingError" in {kind.__name__ for kind in type(error).__mro__}
        driver = type(self.connection).__module__.partition(".")[0]
        return (UsageError if is_wrong else EngineError)(f"{driver}: {first_line(error)}")


class ConnectionSource(Source):
    """The rows of a query over any DB-API connection.

    Only the user's own SQL is sent, as nothing is known of the database's quotes and types.
    """

    def __init__(self, connection: Any, settings: Settings, workspace: Workspace) -> None:
        self._workspace = workspace
        self._pieces: list[Path] = []
        self._is_read = False
        self._settings = settings
        self._link = OtherLink(connection)
        self._cursor = workspace.enter_context(self._link.opened())
        sql = _select(settings)
        with monitor.running(sql), self._link.errors():
            self._cursor.execute(sql)
            self.names = [field[0] for field in self._cursor.description or ()]
        if len(set(self.names)) < len(self.names):
            raise UsageError(f"the query gives two columns one name; mend {flag('--query')}")

    def open(self, needs: Needs) -> Engine:
        if not self._is_read:
            self._is_read = True
            self._read()
        # The database has applied these.
        settings = replace(self._settings, table=None, query=None, where=None)
        return FrameSource(self._rows(), settings, self._workspace).open(needs)

    def _read(self) -> None:
        warn(
            "this kind of connection cannot count in its database, so every row is fetched; to "
            f"fetch less, name only the needed columns in {flag('--query')}"
        )
        monitor.note(scans=1)
        with monitor.doing("copying rows"):
            for frame in self._frames():
                monitor.note(rows=len(frame))
                self._pieces.append(self._workspace.path(".arrow"))
                frame.write_ipc(self._pieces[-1], compression="lz4")
        if not self._pieces:
            raise DataError("no rows")

    def _frames(self) -> Iterator[pl.DataFrame]:
        cursor = self._cursor
        with self._link.errors():
            if hasattr(cursor, "fetch_record_batch"):
                yield from map(_from_arrow, cursor.fetch_record_batch())
                return
            while rows := cursor.fetchmany(ROWS_IN_A_PIECE):
                cells = [row.values() if isinstance(row, dict) else row for row in rows]
                columns = zip(self.names, zip(*cells, strict=True), strict=True)
                yield pl.DataFrame({name: _from_cells(name, values) for name, values in columns})

    def _rows(self) -> pl.LazyFrame:
        """Joins the pieces into one frame.

        A piece has the types of its own values, so a column may be empty or whole in one.
        """
        pieces = [pl.scan_ipc(path, glob=False, hive_partitioning=False) for path in self._pieces]
        schemas = [piece.collect_schema() for piece in pieces]
        for name in self.names:
            kinds = {schema[name].base_type() for schema in schemas} - {pl.Null}
            if len(kinds) > 1 and not all(kind.is_numeric() for kind in kinds):
                raise _mixed(name)
        return pl.concat(pieces, how="vertical_relaxed")


def _select(settings: Settings) -> str:
    if settings.query:
        sql = settings.query.strip().rstrip(";")
    elif re.fullmatch(rf"{_NAME_PART}(\.{_NAME_PART})*", settings.table or ""):
        sql = f"SELECT * FROM {settings.table}"
    else:
        raise UsageError(
            f"give {flag('--query')}, or {flag('--table')} and a name as SQL spells it"
        )
    # Oracle takes no AS before a table's alias, and the others need none.
    return (
        f"SELECT * FROM (\n{sql}\n) source WHERE (\n{settings.where}\n)" if settings.where else sql
    )


def _from_arrow(batch: Any) -> pl.DataFrame:
    """Converts an Arrow batch. ADBC sends PostgreSQL's numeric as text, and marks it so."""
    columns = {}
    for field, column in zip(batch.schema, batch.columns, strict=True):
        series = pl.Series(getattr(column, "storage", column))
        marked = (field.metadata or {}).get(b"ADBC:postgresql:typname")
        is_numeric = marked == b"numeric" or getattr(field.type, "type_name", "") == "numeric"
        columns[field.name] = _decimals(field.name, series) if is_numeric else series
    return pl.DataFrame(columns)


def _decimals(name: str, text: pl.Series) -> pl.Series:
    text = text.set(text.str.to_lowercase() == "nan", None)
    places: Any = text.str.extract(r"\.(\d+)").str.len_bytes().max()
    try:
        return text.cast(pl.Decimal(38, places or 0))
    except pl.exceptions.PolarsError as error:
        raise DataError(f"column {name!r} needs more than 38 digits; round it") from error


def _from_cells(name: str, cells: Sequence[Any]) -> pl.Series:
    try:
        return to_series(list(cells))
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise _mixed(name) from error


def _mixed(name: str) -> DataError:
    return DataError(f"column {name!r} has values of no one type; cast it in {flag('--query')}")


open_source = ConnectionSource
