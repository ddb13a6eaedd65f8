"""Checks that a table can hold staged rows as they are.

Lists of what each type would change are never complete. So each value is converted to its column's
type and back, and compared.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from streamsplit.engines.sql.link import TableName
from streamsplit.errors import DataError, flag
from streamsplit.sinks.base import Fields, Sink, StagedRows, TableColumn
from streamsplit.values.types import CLOCKS, NUMBERS, ValueType


@dataclass(frozen=True)
class _Pair:
    """A staged column, and the table's column of its name."""

    given: TableColumn
    held: TableColumn
    type: ValueType

    @property
    def is_converted(self) -> bool:
        return self.given.type != self.held.type and self.type.family != "null"


def fitted(
    sink: Sink, name: TableName, staged: TableName, fields: Fields, optional: Collection[str]
) -> StagedRows:
    """Returns the rows for the table, or raises. Those of `optional` that it lacks are left out."""
    held = {column.name: column for column in sink.columns(name)}
    given = {column.name: column for column in sink.staged_columns(staged)}
    fields = {n: kind for n, kind in fields.items() if n in held or n not in optional}
    _check_names(name, fields, held)
    pairs = [_Pair(given[column], held[column], kind) for column, kind in fields.items()]
    if sink.has_types:
        _check_kinds(sink, name, pairs)
    table = sink.quoted(staged)
    _check_values(sink, name, table, pairs)
    values = {pair.held.name: _value(sink, pair) for pair in pairs}
    return StagedRows(table, sink.count(table), values)


def _value(sink: Sink, pair: _Pair) -> str:
    if pair.type.family == "null":
        return "NULL"
    sql = sink.dialect.quote(pair.given.name)
    return sink.converted(sql, pair.given, pair.held) if pair.is_converted else sql


def _misfit(name: TableName, why: str) -> DataError:
    return DataError(f"cannot write {name[-1]!r}: {why}")


def _check_names(name: TableName, fields: Fields, held: dict[str, TableColumn]) -> None:
    if lacking := [column for column in fields if column not in held]:
        raise _misfit(
            name,
            f"only the new rows have {', '.join(map(repr, lacking[:5]))}; add to the table's "
            f"columns, write another table, or in predict name those to pass with {flag('--keep')}",
        )
    for column in held.values():
        if column.name not in fields and not (column.takes_null or column.has_default):
            raise _misfit(
                name, f"only the table has {column.name!r}, which has no default and takes no NULL"
            )


def _check_kinds(sink: Sink, name: TableName, pairs: Sequence[_Pair]) -> None:
    """Refuses a change of meaning that converting back would hide, such as a guess of a zone."""
    types = sink.fields(f"SELECT * FROM {sink.quoted(name)}")
    for pair in pairs:
        held = types.get(pair.held.name)
        if held and pair.is_converted and not _is_of_a_kind(sink, pair.type, held):
            why = f"its column {pair.held.name!r} is {held}, which cannot hold {pair.type}"
            raise _misfit(name, f"{why}; convert it in {flag('--query')}, or write another table")


def _is_of_a_kind(sink: Sink, given: ValueType, held: ValueType) -> bool:
    if {given.family, held.family} <= {*NUMBERS, "boolean"}:
        return True
    if given.textual:
        return held.textual or held.family == "nested"
    if given.family == held.family and given.zoned == held.zoned:
        return True
    if held.zoned and not sink.has_zones:
        # The user made that column, and only they know in which zone to read the clock.
        return False
    # MySQL has one type for times and durations, and one for timestamps.
    return given.family in CLOCKS and sink.column_type(given) == sink.column_type(held)


def _check_values(sink: Sink, name: TableName, staged: str, pairs: Sequence[_Pair]) -> None:
    doubtful = [pair for pair in pairs if pair.is_converted or not pair.held.takes_null]
    if not doubtful:
        return
    with sink.in_utc(), _round_trips(sink, staged, doubtful) as trips:
        tests = [_is_changed(sink, pair, i) for i, pair in enumerate(doubtful)]
        first = " ".join(f"WHEN {test} THEN {i}" for i, test in enumerate(tests))
        [(found,)] = sink.link.rows(
            f"SELECT coalesce(min(CASE {first} ELSE {len(tests)} END), {len(tests)}) FROM {trips}"
        )
    if found < len(tests):
        held = doubtful[int(found)].held
        raise _misfit(
            name,
            f"its column {held.name!r} is {held.type}{' NOT NULL' * (not held.takes_null)}, and "
            f"would round, change or refuse some values; convert them in {flag('--query')}, or "
            "write another table",
        )


def _is_changed(sink: Sink, pair: _Pair, i: int) -> str:
    tests = [sink.differs(f"given{i}", f"back{i}", pair.type)] * pair.is_converted
    tests += [f"given{i} IS NULL"] * (not pair.held.takes_null)
    tests += [f"given{i} = 0"] * pair.held.replaces_zero
    return " OR ".join(f"({test})" for test in tests)


@contextmanager
def _round_trips(sink: Sink, staged: str, pairs: Sequence[_Pair]) -> Iterator[str]:
    """Yields a FROM item with each value as `given<i>` and, after conversion, as `back<i>`."""
    names = [sink.dialect.quote(pair.given.name) for pair in pairs]
    values = {f"given{i}": name for i, name in enumerate(names)}
    converted = {i: pair for i, pair in enumerate(pairs) if pair.is_converted}
    if sink.casts_as_it_stores:
        for i, pair in converted.items():
            values[f"back{i}"] = sink.converted(_value(sink, pair), pair.held, pair.given)
        listed = ", ".join(f"{sql} AS {alias}" for alias, sql in values.items())
        yield f"(SELECT {listed} FROM {staged}) AS trips"
        return
    values |= {f"back{i}": _value(sink, pair) for i, pair in converted.items()}
    types = {f"given{i}": pair.given.type for i, pair in enumerate(pairs)}
    types |= {f"back{i}": pair.held.type for i, pair in converted.items()}
    with sink.temporary() as name:
        trips = sink.quoted(name)
        sink.create_temporary(trips, types)
        sink.insert(trips, StagedRows(staged, 0, values))
        yield trips
