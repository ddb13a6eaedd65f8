"""Warns of the rows that hold what a model never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.display.figures import count_text
from streamsplit.engines.protocol import Engine
from streamsplit.errors import warn
from streamsplit.search.request import NO_PART
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.values.conditions import Route, conditions_of
from streamsplit.values.public import to_text
from streamsplit.values.types import Column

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
    engine: Engine, unseen_rows: Sequence[UnseenRows], routes: Sequence[Route]
) -> None:
    """Warns of unseen values, in one scan and one more for each example.

    `routes` are restated for this engine.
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
    for name in names[:_MOST_WARNINGS]:
        rows, route = found[name]
        subject = "1 row has" if rows == 1 else f"{count_text(rows)} rows have"
        example = _example(engine, name, route)
        warn(f"{subject} a value of {name!r} that the model never saw{example}")
    if len(names) > _MOST_WARNINGS:
        others = ", ".join(map(repr, names[_MOST_WARNINGS:]))
        warn(f"there are also values that the model never saw in {others}")


def _example(engine: Engine, name: str, route: Route) -> str:
    tests = [t for t in conditions_of(route) if _is_named(t.column, name) and t.not_among]
    for test in tests[:1]:
        request = CrosstabRequest(keys=[test.column], tests=[test], most=_EXAMPLES)
        crosstab = count_crosstab(engine, request)
        [values] = crosstab.keys
        present = np.flatnonzero(~values.missing)
        if len(present):
            commonest = min(present, key=lambda line: (-crosstab.rows[line], values.values[line]))
            plain = test.column.type.plain(values.values[commonest])
            return f", such as {to_text(test.column.type, plain)[:60]!r}"
    return ": it is missing there"


def _is_named(column: Column, name: str) -> bool:
    return column.name.strip().casefold() == name.strip().casefold()
