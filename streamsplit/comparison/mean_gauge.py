"""Scores and tests the splits of a rate, or of a mean of rows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamsplit.comparison.gauge import Gauge, SegmentRows
from streamsplit.comparison.objective import (
    ChangeGoal,
    RolloutGoal,
    rows_and_total,
)
from streamsplit.comparison.segment import Cell, Cells
from streamsplit.comparison.significance import SplitStatistics
from streamsplit.comparison.target import ROWS, SQUARES, SidedTarget, by_side
from streamsplit.search.objective import EPSILON, LIMIT_SLACK
from streamsplit.search.targets import NumberTarget, Target
from streamsplit.search.two_way import Cut
from streamsplit.table.numbers import centred_on
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array, Column

_CELL_ROWS = 10


class MeanGauge(Gauge):
    """The gauge of a rate or a mean."""

    target: SidedTarget

    def __init__(self, table: Table, population: Population, target: SidedTarget) -> None:
        # A row of a table of rates may stand for many.
        super().__init__(table, population, _CELL_ROWS, may_be_short=population.outcome.weighted)
        self.target = target
        self.goal = ChangeGoal(self.min_leaf, self.min_cell)
        self.rollout = RolloutGoal(self.min_leaf, self.min_cell)

    def nodes_of(self, branches: Array, target: Target, slot: int) -> list[SegmentRows]:
        assert isinstance(target, SidedTarget)
        centre = target.centre(slot)
        both = by_side(branches).sum(axis=1)
        unsure = 64 * EPSILON * both[SQUARES].sum() / both[ROWS]
        spreads = np.sqrt(_variances(both) + unsure)
        return [
            SegmentRows(sums, centre, spread)
            for sums, spread in zip(branches.T, spreads, strict=True)
        ]

    def target_for(self, nodes: Sequence[SegmentRows]) -> Target:
        sums = np.column_stack([node.sums for node in nodes])
        target = self.target
        if isinstance(target.inner, NumberTarget):
            rows, total = (by_sides.sum(axis=0) for by_sides in rows_and_total(sums))
            mean = np.array([node.centre for node in nodes]) + total / rows
            spread = np.array([node.spread for node in nodes])
            target = replace(target, inner=centred_on(target.inner, mean, spread, rows))
        return target

    def least_noise(self, sums: Array) -> Array:
        return self._noise(by_side(sums).sum(axis=1))

    def _noise(self, sums: Array) -> Array:
        """Returns a row's variance times what it counts as.

        `sums` is (sums of a side, things), and the result is (things,).
        """
        return np.asarray(_variances(sums) * self._row_counts(sums))

    def _row_counts(self, sums: Array) -> Array:
        counts = self.target.row_counts(sums)
        if counts is None:
            return np.full(sums.shape[1], self.row_count * self.design_effect)
        least = self.population.weighing.least_count()
        return np.asarray(np.maximum(np.nan_to_num(counts, posinf=0), least) * self.design_effect)

    def statistics(self, node: SegmentRows, column: Column, cut: Cut) -> tuple[float, float]:
        cells = by_side(cut.branches).reshape(-1, 4)
        noise = self._noise(cells.sum(axis=1, keepdims=True))[0]
        has_rates = bool(cells[ROWS].min() >= self.min_cell * (1 - LIMIT_SLACK))
        if has_rates:
            # A rare event or a far value in a small cell shows in that cell's own variance.
            noise = max(noise, np.average(self._noise(cells), weights=1 / cells[ROWS]))
        evidence = SplitStatistics.of(cut.branches, has_rates)
        noise = noise or math.inf
        return min(cut.score, evidence.rate + evidence.mix) / noise, evidence.gap / noise

    def cells(self, node: SegmentRows) -> Cells:
        weighing = self.population.weighing
        sums = by_side(node.sums[:, None])[..., 0]
        counts, totals = (by_sides[:, 0] for by_sides in rows_and_total(node.sums[:, None]))
        is_rate = bool(self.population.outcome.classes)
        if is_rate:
            totals = np.where(weighing.weights(totals) > 0, totals, 0.0)
        stds = np.sqrt(_variances(sums))
        row_weights = tie_key(self._row_counts(sums) * weighing.weight_of_a_count())
        cells = []
        for side, rows in enumerate(weighing.weights(counts).tolist()):
            if not rows:
                cells.append(Cell(rows, None, 0.0, 1.0))
                continue
            mean = float(node.centre + totals[side] / counts[side])
            mean = min(mean, 1.0) if is_rate else mean
            cells.append(Cell(rows, mean, float(stds[side]), float(row_weights[side])))
        return cells


def _variances(sums: Array) -> Array:
    """Returns the variances of y, from (sums of a side, things)."""
    rows = np.maximum(sums[ROWS], np.finfo(np.float64).tiny)
    mean = (sums[NumberTarget.ABOVE] - sums[NumberTarget.BELOW]) / rows
    with np.errstate(all="ignore"):
        return np.asarray(np.fmax(sums[SQUARES] / rows - mean**2, 0))
