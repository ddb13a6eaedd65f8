"""Hive partition columns: their types, and the files that a filter rules out."""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from streamsplit.errors import DataError, StreamsplitError
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import mentioned
from streamsplit.sources.paths import Part
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import BOOLEAN, DATE, FLOAT64, INT64, TEXT, Plain, ValueType

_EPOCH = dt.datetime(1970, 1, 1)


def _exact_float(text: str) -> float:
    if Decimal(repr(float(text))) != Decimal(text):
        raise ValueError(text)
    return float(text)


def _nanoseconds(text: str) -> int:
    return (dt.datetime.fromisoformat(text) - _EPOCH) // dt.timedelta(microseconds=1) * 1000


_READINGS: list[tuple[str, ValueType, Callable[[str], Plain]]] = [
    (r"-?\d{1,18}", INT64, int),
    (r"-?\d{1,38}", ValueType("decimal", precision=38, scale=0), Decimal),
    (r"-?\d+(\.\d+)?([eE][-+]?\d+)?", FLOAT64, _exact_float),
    (r"\d{4}-\d\d-\d\d", DATE, lambda text: (dt.datetime.fromisoformat(text) - _EPOCH).days),
    (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?", ValueType("timestamp"), _nanoseconds),
    (r"(?i)true|false", BOOLEAN, lambda text: text.lower() == "true"),
]


@dataclass(frozen=True)
class Partition:
    """One partition column. Its type is decided on all its values."""

    name: str
    type: ValueType
    plains: dict[str, Plain]

    def of(self, part: Part) -> Plain | None:
        text = part.partition.get(self.name)
        return None if text is None else self.plains[text]

    def sql(self, part: Part) -> str:
        value = self.of(part)
        return "NULL" if value is None else DUCKDB.literal(self.type, value)


def partitions_of(parts: Sequence[Part]) -> dict[str, Partition]:
    names = dict.fromkeys(name for part in parts for name in part.partition)
    return {name: _partition(name, parts) for name in names}


def _partition(name: str, parts: Sequence[Part]) -> Partition:
    texts = {text for part in parts if (text := part.partition.get(name)) is not None}
    for pattern, kind, read in _READINGS:
        if all(re.fullmatch(pattern, text) for text in texts):
            try:
                return Partition(name, kind, {text: read(text) for text in texts})
            except ValueError:
                continue
    return Partition(name, TEXT, {text: text for text in texts})


def prune(parts: list[Part], where: str | None, workspace: Workspace) -> list[Part]:
    """Leaves out the files that fail a part of the filter which uses partition columns alone."""
    partitions = partitions_of(parts)
    names = list(partitions)
    if not where or not mentioned(names, where):
        return parts
    import sqlglot
    from sqlglot import exp

    from streamsplit.engines.duckdb_connection import connect

    try:
        whole = sqlglot.parse_one(where, read="duckdb").unnest()
    except sqlglot.errors.SqlglotError:
        return parts
    rows = ", ".join(
        f"({', '.join([str(i), *(column.sql(part) for column in partitions.values())])})"
        for i, part in enumerate(parts)
    )
    table = f"(VALUES {rows}) AS files(streamsplit_file, {', '.join(map(DUCKDB.quote, names))})"
    connection, kept = connect(workspace), set(range(len(parts)))
    for test in whole.flatten() if isinstance(whole, exp.And) else [whole]:
        used = {column.name.casefold() for column in test.find_all(exp.Column)}
        if used and used <= {name.casefold() for name in names} and not test.find(exp.Rand):
            try:
                found = connection.rows(
                    f"SELECT streamsplit_file FROM {table} WHERE {test.sql('duckdb')}"
                )
            except StreamsplitError:
                # The engine applies the whole filter anyway, and reports what is wrong with it.
                continue
            kept &= {number for (number,) in found}
    if not kept:
        raise DataError("no rows: no partition matches --where")
    return [parts[number] for number in sorted(kept)]
