"""Hive partition columns: their types, and the files that a filter rules out."""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from streamsplit.errors import DataError, StreamsplitError, flag
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, mentioned
from streamsplit.sources.stores import FilePart
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import BOOLEAN, DATE, FLOAT64, INT64, NUMBERS, TEXT, Plain, ValueType

_EPOCH = dt.datetime(1970, 1, 1)
# Among numbers or dates these mean missing, as they do in a text file.
_MARKERS = {"null", "none", "nan", "na", "n/a", "nat", "<na>"}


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
    plains: dict[str, Plain | None]

    def of(self, part: FilePart) -> Plain | None:
        text = part.partition.get(self.name)
        return None if text is None else self.plains[text]

    def sql(self, part: FilePart) -> str:
        value = self.of(part)
        return "NULL" if value is None else DUCKDB.literal(self.type, value)


def names_in(parts: Sequence[FilePart]) -> list[str]:
    return list(dict.fromkeys(name for part in parts for name in part.partition))


def typed_for(
    parts: Sequence[FilePart], names: Sequence[str], needs: Needs, where: str | None
) -> dict[str, Partition]:
    """Types the partition columns that a call reads. In a filter they keep pruning's type."""
    filtered_on = set(mentioned(names, where))
    labels = (needs.labels | needs.categorical | needs.codes | needs.text) - filtered_on
    used = {names[index]: index in labels for index in (*needs.columns, *filtered_on)}
    return {name: _partition(name, parts, used[name]) for name in names_in(parts) if name in used}


def _partition(name: str, parts: Sequence[FilePart], is_label: bool = False) -> Partition:
    texts = {text for part in parts if (text := part.partition.get(name)) is not None}
    values = {text for text in texts if text.lower() not in _MARKERS}
    has_zeros = any(re.fullmatch(r"0\d+", text) for text in values)
    for pattern, value_type, read in _READINGS:
        if (values or not texts) and all(re.fullmatch(pattern, text) for text in values):
            try:
                plains: dict[str, Plain | None] = {text: read(text) for text in values}
            except ValueError:
                continue
            merges = value_type.family in NUMBERS and len(set(plains.values())) < len(plains)
            if merges or (is_label and has_zeros):
                value_type = TEXT
                plains = {text: text for text in values}
            return Partition(name, value_type, dict.fromkeys(texts) | plains)
    return Partition(name, TEXT, {text: text for text in texts})


def prune(
    parts: list[FilePart],
    where: str | None,
    workspace: Workspace,
    choose: Callable[[list[FilePart]], Sequence[str]],
) -> None:
    """Calls `choose` with the files that a filter leaves. It returns the columns stored in them.

    A stored column is read in place of the folder's name, which may spell it differently. So
    only the other partition columns can rule a file out.
    """
    names = names_in(parts)
    kept = _passing(parts, names, where, workspace)
    stored = {name.casefold() for name in choose(kept or parts[:1])}
    unstored = [name for name in names if name.casefold() not in stored]
    if unstored != names and len(kept) < len(parts):
        kept = _passing(parts, unstored, where, workspace)
        choose(kept or parts[:1])
    if not kept:
        raise DataError(f"no rows: no partition matches {flag('--where')}")


def _passing(
    parts: list[FilePart], names: list[str], where: str | None, workspace: Workspace
) -> list[FilePart]:
    """Returns the files that pass each part of the filter that uses only these partitions."""
    if not where or not mentioned(names, where):
        return parts
    partitions = [_partition(name, parts) for name in names]
    import sqlglot
    from sqlglot import exp

    from streamsplit.engines.duckdb_connection import connect

    try:
        whole = sqlglot.parse_one(where, read="duckdb").unnest()
    except sqlglot.errors.SqlglotError:
        return parts
    rows = ", ".join(
        f"({', '.join([str(i), *(column.sql(part) for column in partitions)])})"
        for i, part in enumerate(parts)
    )
    table = f"(VALUES {rows}) AS files(streamsplit_file, {', '.join(map(DUCKDB.quote, names))})"
    connection = connect(workspace)
    kept = set(range(len(parts)))
    for test in whole.flatten() if isinstance(whole, exp.And) else [whole]:
        used = {column.name.casefold() for column in test.find_all(exp.Column)}
        if (
            used
            and used <= {name.casefold() for name in names}
            and not test.find(exp.Rand, exp.Select)
        ):
            try:
                found = connection.rows(
                    f"SELECT streamsplit_file FROM {table} WHERE {test.sql('duckdb')}"
                )
            except StreamsplitError:
                # The engine applies the whole filter anyway, and reports what is wrong with it.
                continue
            kept &= {number for (number,) in found}
    return [parts[number] for number in sorted(kept)]
