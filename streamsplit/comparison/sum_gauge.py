"""Scores and tests the splits of a total, or of a ratio of two totals."""

import math
from collections.abc import Sequence

import numpy as np

from streamsplit.comparison.gauge import CutBranch, Gauge, SegmentRows
from streamsplit.comparison.grid import Pieces, find_grid
from streamsplit.comparison.objective import ChangeGoal, RolloutGoal
from streamsplit.comparison.segment import Cells
from streamsplit.comparison.sum_cells import SumCell, design_effect, residual_squares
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
from streamsplit.table.population import Population, with_evidence
from streamsplit.table.products import DD, YY, D, Y, product_factors, product_numbers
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
        most=len(sides.values) * 64,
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
        self._grid = find_grid(table, population, target)

    def nodes_of(self, branches: Array, target: Target, slot: int) -> list[SegmentRows]:
        # Of the spread, it only matters whether there is any.
        sizes = by_side(branches)[SQUARES].sum(axis=0)
        return [SegmentRows(sums, 0.0, size) for sums, size in zip(branches.T, sizes, strict=True)]

    def target_for(self, nodes: Sequence[SegmentRows]) -> Target:
        return self.target

    def _in_grid(self, path: Sequence[CutBranch]) -> Pieces | None:
        return self._grid.within(path) if self._grid else None

    def _branches_in_grid(self, node: SegmentRows, column: Column, cut: Cut) -> list[Pieces]:
        """Returns each branch's pieces, or none if the grid does not know them."""
        found = (self._in_grid([*node.path, CutBranch(column, cut, i)]) for i in range(2))
        return [pieces for pieces in found if pieces]

    def cells(self, node: SegmentRows) -> Cells:
        weighing = self.population.weighing
        rows = weighing.weights(self.target.counts(node.sums)).tolist()
        row_weight = self.row_count * weighing.weight_of_a_count()
        return [
            SumCell.counted(size, products, row_weight, self.design_effect)
            for size, products in zip(rows, self._products(node).T, strict=True)
        ]

    def _products(self, node: SegmentRows) -> Array:
        """Returns the five sums of each side: (5, 2)."""
        return self.target.products_of(node.sums[:, None])[..., 0]


class TotalGauge(SumGauge):
    """The gauge of a total. Outside a grid, the number of rows is itself a matter of chance."""

    def __init__(self, table: Table, population: Population, target: SumTarget) -> None:
        super().__init__(table, population, target)
        self.goal = TotalGoal(self.min_leaf)

    def least_noise(self, sums: Array) -> Array:
        return np.full(sums.shape[1], self.design_effect)

    def statistics(self, node: SegmentRows, column: Column, cut: Cut) -> tuple[float, float]:
        branches = self._branches_in_grid(node, column, cut)
        if not branches:
            return cut.score / self.design_effect, 0.0
        totals = self.target.products_of(cut.branches)[Y]
        moved = Proportions(totals.sum(axis=1, keepdims=True))
        squares = [pieces.products[YY].sum(axis=1, keepdims=True) for pieces in branches]
        [statistic] = moved.statistic(totals[:, :1], *squares)
        parts = (moved.of_part * totals).sum(axis=0)[::-1]
        terms = [
            (part * moved.of_excess) ** 2 * b.products[YY]
            for part, b in zip(parts, branches, strict=True)
        ]
        return _as_normal(float(statistic), terms, branches), 0.0

    def _products(self, node: SegmentRows) -> Array:
        products = super()._products(node)
        if pieces := self._in_grid(node.path):
            products[YY] = list(map(rounded, pieces.products[YY].sum(axis=1)))
        return products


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

    def _plain_branches(self, cut: Cut) -> list[Pieces]:
        """Makes a piece of each branch, whose rows are taken as drawn by chance."""
        size = self.target.counts(cut.branches) / self.row_count / self.design_effect
        freedom = np.maximum(size - 1, 1)
        products = self.target.products_of(cut.branches)
        products[YY:] *= self.design_effect * (1 + 1 / freedom)
        return [Pieces(products, freedom)[np.array([branch])] for branch in range(2)]

    def statistics(self, node: SegmentRows, column: Column, cut: Cut) -> tuple[float, float]:
        branches = self._branches_in_grid(node, column, cut) or self._plain_branches(cut)
        # Like all that follows, each is (sides, branches).
        y, d = self.target.products_of(cut.branches)[:YY]
        ratio = np.divide(y, d, out=np.zeros_like(y), where=d > 0)
        residuals = [residual_squares(b.products, ratio[:, [i]]) for i, b in enumerate(branches)]
        scatter = np.column_stack([each.sum(axis=1) for each in residuals])
        inverse = np.divide(1, d, out=np.zeros_like(d), where=d > 0)

        def contrast(weights: Array) -> float:
            """Returns the statistic for a weighted sum of the cells' ratios."""
            factors = (weights * inverse) ** 2
            # A small cell may have missed the rare events or the far values that the others show.
            usual = scatter.sum() / d.sum() * (factors * d).sum()
            variance = max((factors * scatter).sum(), usual) or math.inf
            terms = [factors[:, [i]] * each for i, each in enumerate(residuals)]
            return _as_normal(float((weights * ratio).sum() ** 2 / variance), terms, branches)

        has_rates = self.target.counts(cut.branches).min() >= self.min_cell * (1 - LIMIT_SLACK)
        rate = contrast(np.array([[1, -1], [-1, 1]])) if has_rates and d.all() else 0.0
        sides = d.prod(axis=1) / d.sum(axis=1)
        if not sides.any():
            return 0.0, 0.0
        # The gap is taken within each side, or a change that all rows share would pass for one.
        for_a_gap = np.outer(sides / sides.sum(), [1, -1])
        gap = contrast(for_a_gap)
        shift, moved = _shift(d, branches)
        # A change of mix needs both a gap and a shift, and must show beside the whole's noise.
        noise = (scatter.sum(axis=1) / d.sum(axis=1) ** 2).sum() or math.inf
        mix = min(gap, moved, float((shift * (for_a_gap * ratio).sum()) ** 2 / noise))
        # A target that goes on where `per` has stopped would pass for a rise in any wider branch.
        is_endless = ((d == 0) & (y != 0) & (d[::-1] > 0)).any()
        return max(rate, mix), math.inf if is_endless else gap


def _shift(d: Array, branches: list[Pieces]) -> tuple[float, float]:
    """Returns the change in the left branch's share of `d` (sides, branches), and its statistic."""
    whole = d.sum(axis=1, keepdims=True)
    shares = d / whole
    shift = float(shares[1, 0] - shares[0, 0])
    terms = [(shares[:, [1 - i]] / whole) ** 2 * b.products[DD] for i, b in enumerate(branches)]
    variance = sum(term.sum() for term in terms) or math.inf
    return shift, _as_normal(shift**2 / variance, terms, branches)


def _as_normal(statistic: float, terms: list[Array], branches: list[Pieces]) -> float:
    """Turns a t² into the χ²(1) of about the same tail (Wallace).

    Its variance is the sum of `terms`, one for each piece, which give its freedom (Satterthwaite).
    """
    each = np.hstack(terms)
    if not each.any():
        return statistic
    freedom = 1 / ((each / each.sum()) ** 2 / np.hstack([b.freedom for b in branches])).sum()
    return rounded((freedom - 0.5) * math.log1p(statistic / freedom))
