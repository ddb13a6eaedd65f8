"""Follows a tree's route by table, in one step for each level and not one test for each node."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines import kernel
from streamsplit.engines.polars.carriers import Lookup, compact, double
from streamsplit.engines.polars.columns import Columns, number_name, value_name
from streamsplit.runtime.polars_queries import to_array
from streamsplit.values.conditions import Condition, FirstMatch, Fork, Route, Total, conditions_of
from streamsplit.values.polars import carrier_series
from streamsplit.values.types import Array, Column, Plain

NOWHERE = -1
_MOST_ENTRIES = 1 << 21
# Below this, a value and its double lie on the same side of a threshold.
_SAFE_IN_DOUBLE = 2**52
# What a column is to the forks that read it: numbers, or with True its cells.
_Input = tuple[Column, bool]


class Router:
    """A route as a table. A fork has an entry for each cell of its column, which names a node.

    The cells of a threshold are: at most, above, and missing. Those of listed values are: any
    other, missing, and then each that the route lists for that column.
    """

    def __init__(self, routes: Sequence[Route]) -> None:
        """Builds one table for the routes that rows may start on, which must pass `suits`."""
        self._cells = _listed_values(routes)
        self._lookups = {
            column: Lookup(carrier_series(column.type, [None, *cells]))
            for column, cells in self._cells.items()
        }
        self._inputs: dict[_Input, int] = {}
        # For each node: its input, its first entry, and how many it has. A leaf leads to itself.
        self._nodes: list[tuple[int, int, int]] = []
        self._thresholds: list[float] = []
        self._slots: list[int] = []
        self._entries: list[Array] = []
        self._size = 0
        self._depth = 0
        # The first is for a start of NOWHERE.
        self._starts = np.array([self._add(route, 0) for route in (None, *routes)], np.int32)
        self._tables = (
            np.array(self._nodes, np.int32),
            np.array(self._thresholds),
            np.concatenate(self._entries).astype(np.int32),
        )
        self._slot_of_node = np.array(self._slots, np.int32)

    @staticmethod
    def suits(routes: Sequence[Route]) -> bool:
        """Tells whether each fork asks one thing of one column, and the table would be small."""
        listed = _listed_values(routes)
        entries = 0
        waiting = [route for route in routes if isinstance(route, Fork)]
        while waiting:
            fork = waiting.pop()
            tests = [test for test, _ in fork.branches]
            column = tests[0].column
            bounds = _bounds(fork)
            if any(test.column != column for test in tests) or len(bounds) > 1:
                return False
            if bounds and (_has_lists(fork) or _as_double(column, bounds.pop()) is None):
                return False
            entries += 3 + len(listed.get(column, ()))
            waiting += [onward for _, onward in fork.branches if isinstance(onward, Fork)]
        return entries <= _MOST_ENTRIES

    def _add(self, route: Route, depth: int) -> int:
        """Numbers the nodes below this one and then itself, and returns its number."""
        self._depth = max(self._depth, depth)
        assert not isinstance(route, Total | FirstMatch)
        if not isinstance(route, Fork):
            slot = NOWHERE if route is None else route
            return self._node(0, np.full(3, len(self._nodes)), 0.0, slot)
        column = route.branches[0][0].column
        is_listed = _has_lists(route)
        cells = self._cells[column] if is_listed else None
        onward = [self._add(rest, depth + 1) for _, rest in route.branches]
        entries = np.full(3 if cells is None else 2 + len(cells), onward[-1])
        for (test, _), node in reversed(list(zip(route.branches, onward, strict=True))):
            entries[_passing(test, cells)] = node
        bounds = _bounds(route)
        threshold = _as_double(column, bounds.pop()) if bounds else 0.0
        assert threshold is not None
        position = self._inputs.setdefault((column, is_listed), len(self._inputs))
        return self._node(position, entries, math.nan if is_listed else threshold, NOWHERE)

    def _node(self, position: int, entries: Array, threshold: float, slot: int) -> int:
        self._nodes.append((position, self._size, len(entries)))
        self._thresholds.append(threshold)
        self._slots.append(slot)
        self._entries.append(entries)
        self._size += len(entries)
        return len(self._nodes) - 1

    def slots(self, columns: Columns, start: Array) -> Array:
        """Returns the slot that each row is led to, or NOWHERE. `start` is its route's position."""
        inputs = [self._read(columns, *wanted) for wanted in self._inputs]
        slot = np.empty(len(start), np.int32)
        ends = (self._starts, start, self._slot_of_node)
        kernel.follow(*self._tables, inputs, self._depth, *ends, slot)
        return slot

    def _read(
        self, columns: Columns, column: Column, is_listed: bool
    ) -> tuple[Array, Array | None]:
        if is_listed:
            values, codes = columns.coded(column)
            cells = self._lookups[column].find(values)[0] + np.int32(1)
            return (cells, None) if codes is None else (codes, cells)
        if column.type.textual or column.type.family == "binary":
            # Only whether it is missing is asked.
            return np.where(columns.values(column).is_null().to_numpy(), np.nan, 0.0), None
        numbers = columns.numbers(column)
        is_readable = numbers.dtype.is_signed_integer() or numbers.dtype.is_float()
        if is_readable and not numbers.has_nulls():
            return numbers.to_numpy(), None
        return to_array(numbers, np.float64), None


def fields_read_by(route: Fork) -> dict[str, pl.Expr]:
    """Returns, by name, the columns that a `Router` of this route reads."""
    columns = {test.column for test in conditions_of(route)}
    fields = {value_name(column): compact(column) for column in columns}
    return fields | {number_name(c): double(c) for c in columns if c.type.wide}


def continuations(earlier: Route, route: Fork) -> list[Route] | None:
    """Returns how `route` goes on from each slot of `earlier`, or None if it starts otherwise."""
    onward: dict[int, Route] = {}

    def matches(old: Route, new: Route) -> bool:
        if isinstance(old, int):
            return onward.setdefault(old, new) is new
        if not isinstance(old, Fork):
            return old is None and new is None
        if new is None:
            return all(matches(rest, None) for _, rest in old.branches)
        if not isinstance(new, Fork) or len(new.branches) != len(old.branches):
            return False
        pairs = zip(old.branches, new.branches, strict=True)
        return all(a == b and matches(before, after) for (a, before), (b, after) in pairs)

    if not matches(earlier, route):
        return None
    return [onward.get(slot) for slot in range(max(onward, default=-1) + 1)]


def _listed_values(routes: Sequence[Route]) -> dict[Column, dict[Plain, int]]:
    """Returns, for each column, the cell of each value that the route lists."""
    listed: dict[Column, dict[Plain, int]] = defaultdict(dict)
    for test in (test for route in routes for test in conditions_of(route)):
        for value in test.column.spelled((*(test.among or ()), *test.not_among)):
            cells = listed[test.column]
            cells.setdefault(value, 2 + len(cells))
    return dict(listed)


def _bounds(fork: Fork) -> set[Plain]:
    bounds = (bound for test, _ in fork.branches for bound in (test.above, test.at_most))
    return {bound for bound in bounds if bound is not None}


def _has_lists(fork: Fork) -> bool:
    return any(test.among or test.not_among for test, _ in fork.branches)


def _as_double(column: Column, threshold: Any) -> float | None:
    """Returns a threshold as a double, or None if that could put a value on the wrong side."""
    value_type = column.type
    if value_type.family == "float":
        return float(threshold)
    if value_type.wide:
        return None
    bound = threshold if value_type.family == "integer" else value_type.carried(threshold)
    return float(bound) if abs(bound) < _SAFE_IN_DOUBLE else None


def _passing(test: Condition, cells: dict[Plain, int] | None) -> Array:
    """Marks the cells that pass a test: (cells,)."""
    if cells is None:
        present = test.takes_present
        sides = [present and test.above is None, present and test.at_most is None]
        return np.array([*sides, test.missing])
    passing = np.full(2 + len(cells), test.among is None)
    passing[[cells[value] for value in test.column.spelled(test.among or ())]] = True
    passing[[cells[value] for value in test.column.spelled(test.not_among)]] = False
    passing[1] = test.missing
    return passing
