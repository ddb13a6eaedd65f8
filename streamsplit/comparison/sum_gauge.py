"""Scores and tests the splits of a total, or of a ratio of two totals."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from streamsplit.comparison.days import find_days
from streamsplit.comparison.gauge import CutBranch, Gauge, SegmentRows
from streamsplit.comparison.objective import ChangeGoal, RolloutGoal
from streamsplit.comparison.segment import Cells
from streamsplit.comparison.sum_cells import (
    SumCell,
    design_effect,
    ratio_reach,
    residual_squares,
    sum_cells,
)
from streamsplit.comparison.sum_noise import DayNoise, RowNoise, day_scatter
from streamsplit.comparison.sum_target import SumTarget
from streamsplit.comparison.target import SQUARES, by_side
from streamsplit.comparison.total_objective import Proportions, TotalGoal
from streamsplit.errors import DataError, flag
from streamsplit.evidence.size import rounded
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.targets import Amount, Target, scale_for
from streamsplit.search.terms import Formula, Listed
from streamsplit.search.two_way import Cut
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.products import YY, D, Y, product_factors, product_numbers
from streamsplit.table.sample_size import with_evidence
from streamsplit.table.weighing import check_amounts
from streamsplit.values.conditions import Condition
from streamsplit.values.public import to_text
from streamsplit.values.types import Array, Column

# A week of daily totals has seven rows, and the test allows for so few.
_CELL_ROWS = 5
# Beyond this, a product of four would overflow.
_LARGEST = 1e60
# The cells' own noise may be this much less than their node's, which has their differences in it.
_LEAST_OF_THE_NOISE = 0.25
# A category may be spelled in several ways until it is read.
_SPELLINGS = 64


def sum_gauge(table: Table, population: Population, sides: Listed) -> "SumGauge":
    """Vets the columns, and works out what the rows are worth. The table's one amount is `per`."""
    per = next(iter(table.amounts.values()), None)
    target = _sum_target(table, population, sides, per)
    population = with_evidence(
        table,
        population,
        sides,
        further=product_numbers(table.target, per, table.weight, population.outcome.weighted),
        effect_of=lambda clusters, products: design_effect(clusters, products, bool(per)),
    )
    return (RatioGauge if per else TotalGauge)(table, population, target)


def _sum_target(
    table: Table, population: Population, sides: Listed, per: Column | None
) -> SumTarget:
    measured = [table.target, *filter(None, [per])]
    request = CrosstabRequest(
        keys=[sides.column],
        most=len(sides.values) * _SPELLINGS,
        weight=table.weight,
        required=[table.target],
        tests=[Condition(sides.column, among=sides.values)],
        measured=measured,
    )
    crosstab = count_crosstab(table.engine, request)
    kept = crosstab.weight > 0
    found = [summary[kept] for summary in crosstab.measured]
    if per:
        check_amounts(per, found[1], f"value for {flag('--per')}")
        for side in crosstab.keys[0].values[kept][found[1].total == 0]:
            name = to_text(sides.column.type, sides.column.type.plain(side))
            raise DataError(f"{per.name!r} adds up to 0 where {sides.column.name} = {name}")
    sizes = [float(np.abs([summary.least, summary.greatest]).max()) for summary in found]
    is_weighted = population.outcome.weighted
    heaviest = float(crosstab.weights.greatest.max()) if crosstab.weights else 1.0
    weight = float(crosstab.weight.sum())
    if max(*sizes, weight) > _LARGEST:
        raise DataError("the values or weights are too large for their squares to be added up")
    y, d = sizes[0], sizes[-1]
    further = heaviest if is_weighted else 1.0
    bounds = weight * np.array([y, d, further * y * y, further * y * d, further * d * d])
    factors = product_factors(Formula("abs", table.target), per, table.weight, is_weighted)
    products = {
        number: Amount(Formula("times", *each), scale_for(bounds[[number]]), whole=False)
        for number, each in enumerate(factors)
        if each
    }
    trace = LIMIT_SLACK * float(found[-1].total.sum())
    return SumTarget(table.target, population.weighing.count, sides, per, products, trace)


class SumGauge(Gauge):
    """What the gauges of a total and of a ratio share."""

    target: SumTarget

    def __init__(self, table: Table, population: Population, target: SumTarget) -> None:
        super().__init__(table, population, _CELL_ROWS, may_be_short=True)
        self.target = target
        self.days = find_days(table, population, target)

    def nodes_of(self, branches: Array, target: Target, slot: int) -> list[SegmentRows]:
        # Of the spread, it only matters whether there is any.
        sizes = by_side(branches)[SQUARES].sum(axis=0)
        return [SegmentRows(sums, 0.0, size) for sums, size in zip(branches.T, sizes, strict=True)]

    def target_for(self, nodes: Sequence[SegmentRows]) -> Target:
        return self.target

    def _day_noise(self, node: SegmentRows, column: Column, cut: Cut) -> DayNoise | None:
        """Returns the noise of a table of totals, if its days can measure it for this cut."""
        if not self.days:
            return None
        found = [self.days.within([*node.path, CutBranch(column, cut, i)]) for i in range(2)]
        branches = [sums for sums in found if sums is not None]
        noise = DayNoise(np.stack(branches, axis=-1), self.days.side) if branches else None
        return noise if noise and noise.freedom.all() else None

    def cells(self, node: SegmentRows) -> Cells:
        weighing = self.population.weighing
        rows = weighing.weights(self.target.counts(node.sums)).tolist()
        row_weight = self.row_count * weighing.weight_of_a_count()
        products = self._products(node)
        cells = [
            SumCell.counted(size, of_side, row_weight, self.design_effect)
            for size, of_side in zip(rows, products.T, strict=True)
        ]
        if not self.days or (sums := self.days.within(node.path)) is None:
            return cells
        side = self.days.side
        days = np.bincount(side, sums.any(axis=0))
        if 1 in days:
            return cells
        products[YY:] = self._squares_by_day(sums, side)
        by_day = [
            SumCell.counted(size, products[:, i], size / days[i] if days[i] else 1.0, 1.0)
            for i, size in enumerate(rows)
        ]
        return self._chosen(cells, by_day)

    @abstractmethod
    def _squares_by_day(self, sums: Array, side: Array) -> Array:
        """Returns the last three of the five sums (3, sides), from each day's sums (2, days)."""

    def _chosen(self, by_row: Cells, by_day: Cells) -> Cells:
        return by_day

    def _products(self, node: SegmentRows) -> Array:
        """Returns the five sums of each side: (5, 2)."""
        return self.target.products_of(node.sums[:, None])[..., 0]


class TotalGauge(SumGauge):
    """The gauge of a total. Among plain rows, the number of rows is itself a matter of chance."""

    def __init__(self, table: Table, population: Population, target: SumTarget) -> None:
        super().__init__(table, population, target)
        self.goal = TotalGoal(self.min_leaf)

    def least_noise(self, sums: Array) -> Array:
        return np.full(sums.shape[1], self.design_effect)

    def statistics(self, node: SegmentRows, column: Column, cut: Cut) -> tuple[float, float]:
        noise = self._day_noise(node, column, cut)
        if not noise:
            return cut.score / self.design_effect, 0.0
        totals = self.target.products_of(cut.branches)[Y]
        moved = Proportions(totals.sum(axis=1, keepdims=True))
        left, right = (moved.of_part * totals).sum(axis=0)
        of_y = moved.of_excess * np.array([right, -left])
        return noise.statistic(float((of_y * totals).sum()), of_y, 0 * of_y), 0.0

    def _squares_by_day(self, sums: Array, side: Array) -> Array:
        days = np.bincount(side)
        scatter = day_scatter(sums[Y], side, sums[Y]) * days / (days - 1)
        return np.array([list(map(rounded, scatter)), [0, 0], [0, 0]])


class RatioGauge(SumGauge):
    """The gauge of a ratio, whose variances are those of the delta method."""

    def __init__(self, table: Table, population: Population, target: SumTarget) -> None:
        super().__init__(table, population, target)
        self.goal = ChangeGoal(self.min_leaf, self.min_cell)
        self.rollout = RolloutGoal(self.min_leaf, self.min_cell)

    def can_split(self, rows: SegmentRows) -> bool:
        return super().can_split(rows) and bool(self._products(rows)[D].all())

    def least_noise(self, sums: Array) -> Array:
        both = self.target.products_of(sums).sum(axis=1)
        noise = residual_squares(both, both[Y] / both[D]) / both[D]
        return np.asarray(_LEAST_OF_THE_NOISE * noise * self.design_effect)

    def _squares_by_day(self, sums: Array, side: Array) -> Array:
        y, d = sums
        return np.array([np.bincount(side, product) for product in (y * y, y * d, d * d)])

    def _chosen(self, by_row: Cells, by_day: Cells) -> Cells:
        # A few days may have missed what their rows show.
        return max(by_row, by_day, key=lambda cells: ratio_reach(sum_cells(cells)) or 0.0)

    def _row_noise(self, cut: Cut) -> RowNoise:
        size = self.target.counts(cut.branches) / self.row_count / self.design_effect
        return RowNoise(self.target.products_of(cut.branches) * self.design_effect, size)

    def statistics(self, node: SegmentRows, column: Column, cut: Cut) -> tuple[float, float]:
        noise = self._day_noise(node, column, cut) or self._row_noise(cut)
        # Like all that follows, each is (sides, branches).
        y, d = self.target.products_of(cut.branches)[:YY]
        ratio = np.divide(y, d, out=np.zeros_like(y), where=d > 0)
        inverse = np.divide(1, d, out=np.zeros_like(d), where=d > 0)
        # A small cell may have missed the rare events or the far values that the others show.
        usual = 0.0
        if isinstance(noise, RowNoise):
            usual = float(noise.variances(np.ones_like(y), -ratio).sum() / d.sum())

        def contrast(weights: Array) -> float:
            """Returns the statistic for a weighted sum of the cells' ratios."""
            of_y = weights * inverse
            least = usual * float((of_y**2 * d).sum())
            return noise.statistic(float((weights * ratio).sum()), of_y, -of_y * ratio, least)

        has_rates = self.target.counts(cut.branches).min() >= self.min_cell * (1 - LIMIT_SLACK)
        rate = contrast(np.array([[1, -1], [-1, 1]])) if has_rates and d.all() else 0.0
        sides = d.prod(axis=1) / d.sum(axis=1)
        if not sides.any():
            return 0.0, 0.0
        # The gap is taken within each side, or a change that all rows share would pass for one.
        for_a_gap = np.outer(sides / sides.sum(), [1, -1])
        gap = contrast(for_a_gap)
        whole = d.sum(axis=1, keepdims=True)
        shares = d / whole
        shift = float(shares[1, 0] - shares[0, 0])
        moved = noise.statistic(shift, 0 * d, shares[:, ::-1] * np.array([1, -1]) / whole)
        # A change of mix needs both a gap and a shift, and must show beside the whole's noise.
        of_whole = float(noise.variances(np.ones_like(y) / whole, -ratio / whole).sum()) or math.inf
        mix = min(gap, moved, float((shift * (for_a_gap * ratio).sum()) ** 2 / of_whole))
        # A target that goes on where `per` has stopped would pass for a rise in any wider branch.
        is_endless = ((d == 0) & (y != 0) & (d[::-1] > 0)).any()
        return max(rate, mix), math.inf if is_endless else gap
