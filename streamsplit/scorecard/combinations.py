"""The count of each combination of bins and class: all that the regression needs of a table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamsplit.search.request import Counter, Lines
from streamsplit.search.request import Part as PartKey
from streamsplit.search.terms import Formula, PerSlot, Sum
from streamsplit.table.crosstab import stream_totals
from streamsplit.values.conditions import Route, Total, grafted
from streamsplit.values.types import Array, Column

# What the route of the target leads to.
OTHER, EVENT, UNLABELLED, STRANGER = range(4)
_MOST_IN_A_KEY = 2**31
# A piece's columns of doubles fit in a processor's cache.
_NUMBERS_IN_A_PIECE = 1 << 17
_LINES_IN_A_SAMPLE = 200_000


@dataclass(frozen=True)
class SomeCombinations:
    """One piece of the combinations of bins, with a line for each."""

    bins: Array
    """Each feature's bin number: (features, lines)."""
    is_event: Array
    """Whether the line's rows are events: (lines,)."""
    weight: Array
    """The rows or weight of each line: (lines,)."""
    row_weight: Array | None = None
    """What one row of each line weighs, as a multiple of the usual weight, if rows have weights."""


class Combinations:
    """The combinations of bins that rows have, with their weights.

    They can be as many as the rows, so they lie in a temporary file and are read in pieces.
    """

    def __init__(self, path: Path, parts: Sequence[int], usual_weight: float | None) -> None:
        """Starts with no lines. `parts` is how many numbers each feature's route has.

        `usual_weight` is what a usual row weighs, unless rows are counted.
        """
        self.usual_weight = usual_weight
        self.has_equal_weights = True
        self._path = path
        self._sizes = [*parts, STRANGER + 1]
        self._dtype = np.min_scalar_type(max(self._sizes))
        self._piece_lines = max(1_024, _NUMBERS_IN_A_PIECE // len(parts))
        self._lengths: list[int] = []
        """The lines of each piece in the file."""
        self.by_label = np.zeros(STRANGER + 1)
        """The weight that the target's route led to each of its numbers."""

    def count(self, engine: Counter, routes: Sequence[Route], weight: Column | None) -> None:
        """Counts the rows in one scan. `routes` are the features' and then the target's."""
        keys = list(map(PartKey, self.packed(routes)))
        squares = []
        if weight and self.usual_weight:
            relative = Formula("times", weight, PerSlot(np.array([1 / self.usual_weight])))
            squares = [Sum(Formula("square", relative))]
        with self._path.open("wb") as file:

            def keep(lines: Lines) -> None:
                for start in range(0, len(lines), self._piece_lines):
                    some = slice(start, start + self._piece_lines)
                    parts = self.unpacked([key.values[some] for key in lines.keys])
                    weights = lines.sums[0, some]
                    self.by_label += np.bincount(parts[-1], weights, len(self.by_label))
                    kept = (parts[-1] <= EVENT) & (weights > 0)
                    file.write(parts[:, kept].tobytes())
                    file.write(weights[kept].astype(np.float64).tobytes())
                    if self.usual_weight:
                        row_weight = lines.sums[1, some][kept] / (weights[kept] / self.usual_weight)
                        self.has_equal_weights &= np.allclose(row_weight, 1, rtol=1e-9)
                        file.write(row_weight.tobytes())
                    self._lengths.append(int(kept.sum()))

            stream_totals(engine, keys, weight, keep, squares)

    def packed(self, routes: Sequence[Route]) -> list[Total]:
        """Packs several parts as the digits of one number, as fewer keys are grouped faster."""
        return [self._packed(routes, pack) for pack in _packs(self._sizes)]

    def _packed(self, routes: Sequence[Route], pack: list[int]) -> Total:
        digits = []
        unit = 1
        for position in pack:
            size = self._sizes[position]
            digits.append(grafted(routes[position], {part: part * unit for part in range(size)}))
            unit *= size
        return Total(tuple(digits))

    def unpacked(self, keys: list[Array]) -> Array:
        """Undoes `packed`: (features + 1, lines)."""
        parts = np.empty((len(self._sizes), len(keys[0])), self._dtype)
        for key, pack in zip(keys, _packs(self._sizes), strict=True):
            rest = key.astype(np.int32)
            for position in pack:
                higher = rest // self._sizes[position]
                parts[position] = rest - higher * self._sizes[position]
                rest = higher
        return parts

    def pieces(self) -> Iterator[SomeCombinations]:
        with self._path.open("rb") as file:
            for lines in filter(None, self._lengths):
                parts = np.fromfile(file, self._dtype, len(self._sizes) * lines).reshape(-1, lines)
                weight = np.fromfile(file, np.float64, lines)
                row_weight = np.fromfile(file, np.float64, lines) if self.usual_weight else None
                yield SomeCombinations(parts[:-1], parts[-1] == EVENT, weight, row_weight)

    def sample(self) -> list[SomeCombinations] | None:
        """Draws few enough lines to fit at once, for a good start; None if all are that few."""
        lines = sum(self._lengths)
        if lines <= 2 * _LINES_IN_A_SAMPLE:
            return None
        random = np.random.default_rng(0)
        usual = self.by_label[: EVENT + 1].sum() / _LINES_IN_A_SAMPLE
        drawn = []
        for piece in self.pieces():
            # A heavy line is likelier to be drawn, and then stands for fewer others.
            chance = np.minimum(1, piece.weight / usual)
            kept = np.flatnonzero(random.random(len(chance)) < chance)
            drawn.append((piece.bins[:, kept], piece.is_event[kept], (piece.weight / chance)[kept]))
        bins, is_event, weight = (
            np.concatenate(arrays, axis=-1) for arrays in zip(*drawn, strict=True)
        )
        starts = range(0, len(weight), self._piece_lines)
        slices = (slice(start, start + self._piece_lines) for start in starts)
        return [SomeCombinations(bins[:, some], is_event[some], weight[some]) for some in slices]


def _packs(sizes: Sequence[int]) -> list[list[int]]:
    """Returns the positions whose parts share each key."""
    packs: list[list[int]] = [[]]
    for position, size in enumerate(sizes):
        if math.prod(sizes[packed] for packed in packs[-1]) * size > _MOST_IN_A_KEY:
            packs.append([])
        packs[-1].append(position)
    return packs
