"""Finds the lines of a crosstab that belong to an entry."""

from collections.abc import Sequence

import numpy as np

from streamsplit.check.reference import ReferencePart
from streamsplit.search.request import NO_PART
from streamsplit.values.conditions import Route
from streamsplit.values.types import Array


class LineIndex:
    """A crosstab's lines, sorted by slot, route and the number that the route leads to."""

    def __init__(self, routes: Sequence[Route], slot: Array, route: Array, number: Array) -> None:
        """Takes three arrays of shape (lines,). `route` is a position in `routes`."""
        self.route_positions = {id(route): position for position, route in enumerate(routes)}
        self._width = int(number.max(initial=0)) + 3
        codes = self._code(slot, route, number)
        self._order = np.argsort(codes, kind="stable")
        self._codes = codes[self._order]

    def _code(self, slot: Array | int, route: Array | int, number: Array) -> Array:
        # A number that no line has gets a code that none has.
        place = np.minimum(number - NO_PART, self._width - 1)
        return np.asarray((slot * len(self.route_positions) + route) * self._width + place)

    def lines(self, slot: int, route: Route, numbers: Sequence[int]) -> tuple[Array, Array]:
        """Returns the lines that the route leads to `numbers`, and each one's place in those."""
        if not len(numbers):
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        codes = self._code(slot, self.route_positions[id(route)], np.array(numbers))
        first = np.searchsorted(self._codes, codes)
        sizes = np.searchsorted(self._codes, codes, side="right") - first
        places = np.arange(sizes.sum()) + np.repeat(first - sizes.cumsum() + sizes, sizes)
        return self._order[places], np.repeat(np.arange(len(codes)), sizes)

    def in_parts(
        self, slot: int, route: Route, parts: Sequence[ReferencePart]
    ) -> tuple[Array, Array]:
        """Returns the lines in some parts, and the position of each one's part."""
        numbers = [number for part in parts for number in part.numbers]
        owner = [position for position, part in enumerate(parts) for _ in part.numbers]
        lines, place = self.lines(slot, route, numbers)
        return lines, np.array(owner)[place]
