"""Rows that are held in memory: a sample of the table, or all those near the rules' cuts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streamsplit.cutoff.options import CutoffOptions
from streamsplit.search.request import Carried, RowDraw
from streamsplit.search.targets import EventTarget
from streamsplit.table.opening import Table
from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.types import Array, Column, Plain

# About so many rows of each class are drawn. Fewer others miss rules of rare events.
EVENTS_DRAWN = 20_000
OTHERS_DRAWN = 60_000
# Rows that repeat with the period of the draw could give many more than were asked for.
_MOST_DRAWN = 4 * (EVENTS_DRAWN + OTHERS_DRAWN)


class RankedValues:
    """One column of the rows, as its distinct values in order and each row's rank among them."""

    def __init__(self, column: Column, carried: Carried) -> None:
        self.column = column
        present = carried.values[~carried.missing]
        # Doubles order wide numbers well enough, as all that is reported is counted anew.
        keys = present.astype(np.float64) if column.type.wide and column.has_order else present
        self.keys, rank = np.unique(keys, return_inverse=True)
        self._carried = np.empty(len(self.keys), present.dtype)
        self._carried[rank] = present
        self.rank = np.full(len(carried.missing), len(self.keys), np.int32)
        """(rows,): a row that lacks the value ranks last."""
        self.rank[~carried.missing] = rank

    def __len__(self) -> int:
        return len(self.keys)

    def plain(self, rank: Any) -> Plain:
        return self.column.type.plain(self._carried[rank])

    @cached_property
    def plains(self) -> Array:
        return np.asarray(np.frompyfunc(self.column.type.plain, 1, 1)(self._carried))

    def up_to(self, threshold: Any) -> int:
        """Returns how many of the values are at most the threshold."""
        value_type = self.column.type
        key = float(threshold) if value_type.wide else value_type.carried(threshold)
        return int(np.searchsorted(self.keys, key, "right"))

    def passes(self, test: Condition) -> Array:
        """Tests each row: (rows,)."""
        taken = np.full(len(self) + 1, test.takes_present)
        if test.above is not None:
            taken[: self.up_to(test.above)] = False
        if test.at_most is not None:
            taken[self.up_to(test.at_most) :] = False
        if listed := test.among or test.not_among:
            taken[:-1] = np.isin(self.plains, np.array(listed, object), invert=not test.among)
        taken[-1] = test.missing
        return np.asarray(taken[self.rank])


@dataclass(frozen=True, kw_only=True)
class HeldRows:
    """Some rows of the table. Each array is (rows,) unless it says otherwise."""

    values: dict[Column, RankedValues]
    is_event: Array
    amounts: Array
    """(1 or 2, rows): the weight that each stands for, and with cost columns its cost."""
    variance: Array
    """Of that weight, from the draw and from the row being one of many that might have been."""
    stands_for: Array
    """How many of the table's rows each stands for, whatever they weigh."""

    @property
    def weight(self) -> Array:
        return np.asarray(self.amounts[0])

    @cached_property
    def sums(self) -> Array:
        """(width, rows): each row's sums, in the order of an `EventTarget`."""
        classes = np.array([self.is_event, ~self.is_event])
        return np.asarray((self.amounts[:, None] * classes).reshape(2 * len(self.amounts), -1))

    def passing(self, tests: Sequence[Condition]) -> Array:
        passes = np.ones(len(self.is_event), bool)
        for test in tests:
            passes &= self.values[test.column].passes(test)
        return passes


@dataclass(frozen=True)
class RowReader:
    """Fetches labelled rows of a table, with their weights and costs."""

    table: Table
    target: EventTarget
    options: CutoffOptions

    def sample(self, columns: Sequence[Column], totals: Array, rows: int) -> HeldRows:
        """Draws rows of each class with chances in proportion to their weights, or all if few.

        `totals` are the weights of the events and of the others.
        """
        column = self.target.column
        route = Fork(
            (
                (self._is_event, EventTarget.EVENTS),
                (Condition(column), EventTarget.OTHERS),
                (Condition.only_missing(column), None),
            )
        )
        rates: tuple[float, ...] = ()
        if rows > EVENTS_DRAWN + OTHERS_DRAWN:
            # Few digits, so that the rounding of a sum of weights cannot change the draw.
            wanted = zip((EVENTS_DRAWN, OTHERS_DRAWN), totals, strict=False)
            rates = tuple(float(f"{size / (total or 1):.4g}") for size, total in wanted)
        return self._fetch(columns, route, _MOST_DRAWN, "sampling", rates)[0]

    def all_in(self, columns: Sequence[Column], route: Route, most: int) -> HeldRows | None:
        """Fetches the rows that a route leads somewhere, or None if there are over `most`."""
        rows, fetched = self._fetch(columns, route, most + 1, "reading the rows near the cuts", ())
        return rows if fetched <= most else None

    @property
    def _is_event(self) -> Condition:
        return Condition(self.target.column, among=(self.target.classes[self.target.event],))

    def _fetch(
        self,
        columns: Sequence[Column],
        route: Route,
        most: int,
        purpose: str,
        rates: tuple[float, ...],
    ) -> tuple[HeldRows, int]:
        table = self.table
        numbers = [*filter(None, [table.weight]), *table.amounts.values()]
        wanted = tuple(dict.fromkeys([*columns, table.target, *numbers]))
        draw = RowDraw(wanted, route, most, purpose, table.weight, rates)
        fetched = dict(zip(wanted, table.engine.draw_rows(draw), strict=True))
        labelled = ~fetched[table.target].missing

        def doubles(column: Column) -> Array:
            found = fetched[column][labelled]
            return np.where(found.missing, 0, found.values).astype(np.float64)

        def cost_of(cost: float | str) -> Array | float:
            return doubles(table.amounts[cost]) if isinstance(cost, str) else 1.0

        is_event = RankedValues(table.target, fetched[table.target][labelled]).passes(
            self._is_event
        )
        given = doubles(table.weight) if table.weight else np.ones(len(is_event))
        chance = np.minimum(np.where(is_event, *rates) * given, 1) if rates else 1 + 0 * given
        weight = given / chance
        amounts = [weight]
        if self.options.cost_columns:
            costs = cost_of(self.options.cost_fn), cost_of(self.options.cost_fp)
            amounts.append(weight * np.where(is_event, *costs))
        rows = HeldRows(
            values={column: RankedValues(column, fetched[column][labelled]) for column in columns},
            is_event=is_event,
            amounts=np.array(amounts),
            variance=weight * (weight * (1 - chance) + (1 if table.is_counted else given)),
            stands_for=1 / chance,
        )
        return rows, len(labelled)
