"""Counting in SQLite, whose columns have no types: each is judged by the values it holds."""

import sqlite3
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from streamsplit.databases.sqlite.dialect import SQLITE
from streamsplit.engines.sql.engine import ROWS_IN_A_PIECE, Records, SqlEngine
from streamsplit.errors import EngineError, UsageError, flag
from streamsplit.runtime import monitor
from streamsplit.values.types import (
    DATE,
    EXACT_IN_DOUBLE,
    FLOAT64,
    INT64,
    NULL,
    TEXT,
    Cause,
    Column,
    Problem,
    ValueType,
)

_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_STORED = ("integer", "real", "big", "blob", "date", "timestamp", "text")


def run(connection: sqlite3.Connection, sql: str) -> Generator[Records, None, None]:
    try:
        with closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            cursor.execute(sql)
            while rows := cursor.fetchmany(ROWS_IN_A_PIECE):
                yield rows
    except sqlite3.Error as error:
        raise translate(error) from error


def translate(error: sqlite3.Error) -> BaseException:
    code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
    if code == "SQLITE_INTERRUPT":
        return KeyboardInterrupt()
    return (UsageError if code == "SQLITE_ERROR" else EngineError)(f"SQLite: {error}")


class SQLiteEngine(SqlEngine):
    """Counts in SQLite. Its columns have no types until `find_types` has looked at them."""

    dialect = SQLITE
    double_type = "REAL"
    text_type = "TEXT"

    def __init__(
        self, connection: sqlite3.Connection, table: str, columns: Sequence[Column]
    ) -> None:
        super().__init__(table, columns)
        self._connection = connection

    def run(self, sql: str, bounded: bool) -> Generator[Records, None, None]:
        return run(self._connection, sql)

    def carrier(self, value_type: ValueType, x: str) -> str:
        match value_type.family:
            case "float":
                return f"CAST({x} AS REAL)"
            case "text":
                # The concatenation sheds the column's affinity, which would turn '01' into 1.
                return f"({x} || '') COLLATE BINARY"
            case "binary":
                return f"CASE WHEN {x} IS NOT NULL THEN hex({x}) END"
            case "date":
                return f"CAST(strftime('%s', {x}) AS INTEGER) / 86400"
            case "timestamp":
                seconds = f"CAST(strftime('%s', substr({x}, 1, 19)) AS INTEGER)"
                fraction = f"CAST(substr(substr({x}, 21) || '000000', 1, 6) AS INTEGER)"
                return f"({seconds} * 1000000 + {fraction})"
        # The plus hides a declared type from the driver, which might convert the value.
        return f"+{x}"

    # floor and sign are missing from many builds of SQLite.
    def floor(self, number: str) -> str:
        return f"CAST({number} AS INTEGER)"

    def sign(self, number: str) -> str:
        return f"(CASE WHEN {number} < 0 THEN -1 ELSE 1 END)"

    def byte_length(self, text: str) -> str:
        return f"length(CAST({text} AS BLOB))"

    def first_code(self, text: str) -> str:
        return f"unicode({text})"

    def lookup(self, names: Sequence[str], lines: Sequence[str], alias: str) -> str:
        renamed = ", ".join(f"column{i} AS {name}" for i, name in enumerate(names, 1))
        listed = ", ".join(f"({line})" for line in lines)
        return f"(SELECT {renamed} FROM (VALUES {listed})) AS {alias}"

    def find_types(self) -> None:
        """Finds the columns' types in one scan, which also counts the rows."""
        columns = self.columns
        tests = []
        for x in map(self.known, columns):
            moment = (
                f"{x} GLOB '{_DAY}[ T]??:??:??*' AND length({x}) <= 26 "
                f"AND datetime(substr({x}, 1, 19), '+0 days') "
                f"= replace(substr({x}, 1, 19), 'T', ' ') "
                f"AND (length({x}) = 19 OR substr({x}, 20) GLOB '.[0-9]*' "
                f"AND NOT substr({x}, 21) GLOB '*[^0-9]*')"
            )
            tests.append(
                f"group_concat(DISTINCT CASE WHEN typeof({x}) = 'integer' AND {x} NOT BETWEEN "
                f"-{EXACT_IN_DOUBLE} AND {EXACT_IN_DOUBLE} THEN 'big' "
                f"WHEN typeof({x}) <> 'text' THEN typeof({x}) "
                f"WHEN {x} GLOB '{_DAY}' AND date({x}, '+0 days') = {x} THEN 'date' "
                f"WHEN {moment} THEN 'timestamp' ELSE 'text' END)"
            )
        sql = f"SELECT count(*), {', '.join(tests)} FROM {self.table}"
        monitor.note(scans=1, rows=1)
        with monitor.running(sql):
            [[(self.known_rows, *found)]] = list(self.run(sql, bounded=True))
        stored = [set((listed or "").split(",")) & set(_STORED) for listed in found]
        self.columns = list(map(self._typed, columns, stored))

    def _typed(self, column: Column, stored: set[str]) -> Column:
        choices: tuple[tuple[set[str], ValueType], ...] = (
            (set(), NULL),
            ({"integer", "big"}, INT64),
            ({"integer", "real"}, FLOAT64),
            ({"blob"}, ValueType("binary")),
            ({"date"}, DATE),
            ({"timestamp"}, ValueType("timestamp")),
            ({"date", "timestamp", "text"}, TEXT),
        )
        for allowed, value_type in choices:
            if stored <= allowed:
                return replace(column, type=value_type)
        problem = f"fractions among integers too big for a double; cast it in {flag('--query')}"
        if not stored <= {"integer", "big", "real"}:
            x = self.known(column)
            [example] = self.fetch(
                f"SELECT quote({x}) FROM {self.table} "
                f"WHERE typeof({x}) IN ('text', 'blob') LIMIT 1",
                [object],
            )
            problem = (
                f"text among its numbers, such as {example[0][:60]}; give it to {flag('--na')} if "
                f"it means missing, or leave those rows out with {flag('--where')}"
            )
        return replace(column, type=TEXT, problem=Problem(Cause.UNREADABLE, problem))
