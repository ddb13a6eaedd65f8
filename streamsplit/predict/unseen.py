"""Warns of the rows that hold what a model never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.display.figures import count_text
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, flag, warn
from streamsplit.search.request import NO_PART
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.vetting import loosely_spelled
from streamsplit.values.conditions import Condition, Route, conditions_of
from streamsplit.values.public import to_text
from streamsplit.values.types import Column, Plain

# Beyond so many columns, one warning counts the rest.
_MOST_WARNINGS = 3
# The example is the commonest among so many.
_EXAMPLES = 1_000


@dataclass(frozen=True)
class UnseenRows:
    """The rows that hold what a model never saw, for `predict` to warn of."""

    route: Route
    """Leads each such row to the number of a column, and other rows nowhere."""
    columns: Mapping[int, Column]


def warn_of_unseen(
    engine: Engine,
    unseen_rows: Sequence[UnseenRows],
    routes: Sequence[Route],
    query: str | None = None,
) -> None:
    """Warns of unseen values, in one scan and one more for each column that has any.

    `routes` are restated for this engine. An empty `query` vouches for the rows' spelling.
    """
    if not routes:
        return
    most = sum(len(unseen.columns) + 1 for unseen in unseen_rows)
    crosstab = count_crosstab(engine, CrosstabRequest(keys=[], routes=routes, most=most))
    found: dict[str, tuple[int, Route]] = {}
    for line in np.flatnonzero(crosstab.part != NO_PART):
        name = unseen_rows[crosstab.route[line]].columns[crosstab.part[line]].name
        earlier = found[name][0] if name in found else 0
        found[name] = (earlier + int(crosstab.rows[line]), routes[crosstab.route[line]])
    names = sorted(found, key=lambda name: (-found[name][0], name))
    examples = {name: _example(engine, name, found[name][1], query != "") for name in names}
    for name in names[:_MOST_WARNINGS]:
        rows = found[name][0]
        subject = "1 row has" if rows == 1 else f"{count_text(rows)} rows have"
        warn(f"{subject} a value of {name!r} that the model never saw{examples[name]}")
    if len(names) > _MOST_WARNINGS:
        others = ", ".join(map(repr, names[_MOST_WARNINGS:]))
        warn(f"there are also values that the model never saw in {others}")


def _new_categories(engine: Engine, test: Condition) -> list[Plain]:
    """Lists the values that pass a test for unseen categories, the commonest first."""
    request = CrosstabRequest(keys=[test.column], tests=[test], most=_EXAMPLES)
    crosstab = count_crosstab(engine, request)
    [values] = crosstab.keys
    present = np.flatnonzero(~values.missing).tolist()
    present.sort(key=lambda line: (-crosstab.rows[line], values.values[line]))
    return [test.column.type.plain(values.values[line]) for line in present]


def _example(engine: Engine, name: str, route: Route, refuses_respelled: bool) -> str:
    tests = [t for t in conditions_of(route) if _is_named(t.column, name) and t.not_among]
    test = max(tests, key=lambda test: len(test.not_among), default=None)
    if test is None or not (new := _new_categories(engine, test)):
        return ": it is missing there"
    if refuses_respelled and test.column.type.textual:
        _refuse_respelled(name, list(map(str, test.not_among)), list(map(str, new)))
    return f", such as {to_text(test.column.type, new[0])[:60]!r}"


def _refuse_respelled(name: str, known: list[str], new: list[str]) -> None:
    """Refuses a known category in another spelling, whose rows would be scored as strangers."""
    by_spelling = {loosely_spelled(label): label for label in known}
    # If the model itself tells such spellings apart, they are different categories.
    for label in new if len(by_spelling) == len(set(known)) else ():
        if twin := by_spelling.get(loosely_spelled(label)):
            raise DataError(
                f"column {name!r} has {label[:60]!a}, which the model knows only as "
                f"{twin[:60]!a}; respell it with {flag('--query')} or, if it is another "
                f"category, give an empty {flag('--query')}"
            )


def _is_named(column: Column, name: str) -> bool:
    return column.name.strip().casefold() == name.strip().casefold()
