"""The rows that were read but not fitted on: the unlabelled ones, and those held out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.cutoff.options import CutoffOptions
from streamsplit.engines.protocol import Engine
from streamsplit.predict.matching import matched
from streamsplit.search.request import (
    Carried,
    Grouping,
    GroupKey,
    Groups,
    Lines,
    Part,
    Request,
    RowPlan,
    Value,
    is_missing,
)
from streamsplit.search.terms import Sum
from streamsplit.sources.base import Needs
from streamsplit.table.levels import grouping
from streamsplit.table.opening import Table, check_numbers
from streamsplit.table.population import Population
from streamsplit.values.conditions import Condition, Fork, Route, by_group, first_passed
from streamsplit.values.types import Array, Column


@dataclass(frozen=True)
class ReadRows:
    """Some rows of each group that have one key. Each array is (lines,)."""

    slot: Array
    key: Carried
    weight: Array
    is_fitted: Array


@dataclass(frozen=True)
class _Side:
    """The fitted or the held-out rows, with a route in terms of their own columns."""

    engine: Engine
    columns: dict[int, Column]
    route: Route
    is_held_out: bool


class OtherRows:
    """Counts the rows that a budget is for, beside those that were fitted on."""

    def __init__(self, table: Table, population: Population) -> None:
        self._table = table
        self._has_unlabelled = bool(population.unlabelled.any())
        groups = population.job.scope.grouping
        keys = groups.keys if isinstance(groups, Groups) else ((),)
        self._slots = {key: slot for slot, key in enumerate(keys)}

    @staticmethod
    def of(table: Table, population: Population, options: CutoffOptions) -> "OtherRows | None":
        """Returns None if there are no such rows, or no budget in rows."""
        is_in_rows = options.max_flagged and not options.max_flagged.is_share
        has_others = table.settings.holdout is not None or population.unlabelled.any()
        return OtherRows(table, population) if is_in_rows and has_others else None

    def weights(self, flagging: Route) -> tuple[Array, Array]:
        """Returns each slot's weight that a route leads to part 0, and that of all these rows."""
        found = np.zeros((2, len(self._slots)))

        def add(rows: ReadRows) -> None:
            weight = rows.weight * ~rows.is_fitted
            for totals, counts in zip(found, (rows.key.values == 0, True), strict=True):
                totals += np.bincount(rows.slot, weight * counts, len(totals))

        for side in self._sides(flagging):
            if side.is_held_out or self._has_unlabelled:
                self._count(side, Part(side.route), (), add)
        return found[0], found[1]

    def stream_values(self, test: Condition, consume: Callable[[ReadRows], None]) -> None:
        """Streams the values that pass a test, of these rows and of the fitted ones."""
        for side in self._sides(first_passed([test], [0])):
            # A column with no value in these rows has no test left.
            if isinstance(side.route, Fork):
                restated = side.route.branches[0][0]
                self._count(side, Value(restated.column), (restated,), consume)

    def _sides(self, route: Route) -> Iterator[_Side]:
        table = self._table
        weights = [table.weight] if table.weight else []
        yield _Side(table.engine, {c.index: c for c in (*table.by, *weights)}, route, False)
        if table.settings.holdout is not None:
            # The route of the groups has their columns read as the fitted rows' were.
            routes = [route, by_group(table.by, dict.fromkeys(self._slots, 0))]
            needs = Needs(
                tuple(column.index for column in weights),
                notations={column.index: column.notation for column in weights},
            )
            engine, columns, restated = matched(
                table.source.held_out(), routes, needs, table.settings.na
            )
            for column in weights:
                check_numbers("weight", columns[column.index])
            yield _Side(engine, columns, restated[0], True)

    def _count(
        self,
        side: _Side,
        key: GroupKey,
        tests: Sequence[Condition],
        consume: Callable[[ReadRows], None],
    ) -> None:
        table = self._table
        by = tuple(side.columns[column.index] for column in table.by)
        weight = side.columns[table.weight.index] if table.weight else None
        is_mixed = self._has_unlabelled and not side.is_held_out
        keys = (*map(Value, by), key, *[is_missing(table.target)] * is_mixed)

        def convert(_: int, lines: Lines) -> None:
            if not len(lines):
                return
            groups, place = grouping(by, lines.keys[: len(by)], len(lines))
            slot = np.array([self._slots.get(found, -1) for found in groups.keys])[place]
            is_other = lines.keys[-1].missing if is_mixed else np.full(len(slot), side.is_held_out)
            # A group that was only held out has no cut-off, and so is never flagged.
            kept = (slot >= 0) & (lines.sums[0] > 0)
            found = lines.keys[len(by)][kept]
            consume(ReadRows(slot[kept], found, lines.sums[0][kept], ~is_other[kept]))

        is_long = isinstance(key, Value)
        request = Request(
            RowPlan((Sum(weight),), tuple(tests), weight),
            (Grouping(keys, ordered=is_long),),
            "counting the rows that the budget is for",
            bounded=not is_long,
        )
        side.engine.count(request, convert)
