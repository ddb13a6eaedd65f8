"""Follows a tree's route by table, in one step for each level and not one test for each node."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from streamsplit.engines import kernel
from streamsplit.engines.polars.columns import Columns
from streamsplit.engines.polars.rows import Lookup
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

    def __init__(self, route: Fork) -> None:
        """Builds the table for a route, which must pass `suits`."""
        self._cells = _listed_values(route)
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
        self._root = self._add(route, 0)
        self._tables = (
            np.array(self._nodes, np.int32),
            np.array(self._thresholds),
            np.concatenate(self._entries).astype(np.int32),
        )
        self._slot_of_node = np.array(self._slots, np.int32)

    @staticmethod
    def suits(route: Fork) -> bool:
        """Tells whether each fork asks one thing of one column, and the table would be small."""
        listed = _listed_values(route)
        entries = 0
        waiting = [route]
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

    def slots(self, columns: Columns) -> Array:
        """Returns the slot that the route leads each row to, or NOWHERE: (rows,)."""
        inputs = []
        for column, is_listed in self._inputs:
            if is_listed:
                inputs.append(self._lookups[column].find_in(columns, column) + 1.0)
            elif column.type.textual or column.type.family == "binary":
                # Only whether it is missing is asked.
                inputs.append(np.where(columns.values(column).is_null().to_numpy(), np.nan, 0.0))
            else:
                inputs.append(to_array(columns.numbers(column), np.float64))
        node = np.full(len(columns), self._root, np.int32)
        kernel.follow(*self._tables, inputs, self._depth, node)
        return np.asarray(self._slot_of_node.take(node))


def _listed_values(route: Fork) -> dict[Column, dict[Plain, int]]:
    """Returns, for each column, the cell of each value that the route lists."""
    listed: dict[Column, dict[Plain, int]] = defaultdict(dict)
    for test in conditions_of(route):
        for value in (*(test.among or ()), *test.not_among):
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
    passing[[cells[value] for value in test.among or ()]] = True
    passing[[cells[value] for value in test.not_among]] = False
    passing[1] = test.missing
    return passing
