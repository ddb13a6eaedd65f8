"""Warns of the rows that hold what a model never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.display.figures import count_text
from streamsplit.engines.protocol import Engine
from streamsplit.errors import warn
from streamsplit.search.request import NO_PART
from streamsplit.table.census import CensusRequest, take_census
from streamsplit.values.conditions import Route, conditions_of
from streamsplit.values.public import to_text
from streamsplit.values.types import Column

# Beyond so many columns, one warning counts the rest.
_MOST_WARNINGS = 3
# The example is the commonest among so many.
_EXAMPLES = 1_000


@dataclass(frozen=True)
class Novelty:
    """The rows that hold what a model never saw, for `predict` to warn of."""

    route: Route
    """Leads each of them to the number of a column, and other rows nowhere."""
    columns: Mapping[int, Column]


def warn_of_unseen(engine: Engine, novelties: Sequence[Novelty], routes: Sequence[Route]) -> None:
    """`routes` are the novelties', in the engine's columns. One scan, and one for each example."""
    if not routes:
        return
    most = sum(len(novelty.columns) + 1 for novelty in novelties)
    census = take_census(engine, CensusRequest(keys=[], routes=routes, most=most))
    found: dict[str, tuple[int, Route]] = {}
    for line in np.flatnonzero(census.part != NO_PART):
        name = novelties[census.route[line]].columns[census.part[line]].name
        earlier = found[name][0] if name in found else 0
        found[name] = (earlier + int(census.rows[line]), routes[census.route[line]])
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
        request = CensusRequest(keys=[test.column], tests=[test], most=_EXAMPLES)
        census = take_census(engine, request)
        [values] = census.keys
        present = np.flatnonzero(~values.missing)
        if len(present):
            commonest = min(present, key=lambda line: (-census.rows[line], values.values[line]))
            plain = test.column.type.plain(values.values[commonest])
            return f", such as {to_text(test.column.type, plain)[:60]!r}"
    return ": it is missing there"


def _is_named(column: Column, name: str) -> bool:
    return column.name.strip().casefold() == name.strip().casefold()
