"""The cells of a total or a ratio, and how their difference is shared out among the segments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamsplit.comparison.segment import Cell, Cells, Change, middle
from streamsplit.evidence.clusters import Clusters
from streamsplit.evidence.student import student_quantile
from streamsplit.table.products import DD, PRODUCTS, YD, YY, D, Y
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

# Of a sum of squares: what rounding leaves of no noise at all must not pass for a measure of it.
ROUNDING = 1e-11


@dataclass(frozen=True)
class SumCell(Cell):
    """A cell that also has the five of `table/products.py`. Its `std` is not kept."""

    products: tuple[float, ...]
    """The last three are multiplied by the design effect."""

    @staticmethod
    def of(rows: float, products: Any, row_weight: float) -> "SumCell":
        sums = tuple(map(float, products)) if rows else (0.0,) * PRODUCTS
        return SumCell(rows, sums[Y] / rows if rows else None, 0.0, row_weight, sums)

    @staticmethod
    def counted(rows: float, products: Array, row_weight: float, effect: float) -> "SumCell":
        """Makes a cell from sums that do not allow for the design effect yet."""
        squares = tie_key(products[YY:PRODUCTS] * effect)
        return SumCell.of(rows, [*products[:YY], *squares], tie_key(row_weight * effect))

    @property
    def ratio(self) -> float | None:
        return self.products[Y] / self.products[D] if self.products[D] else None

    @property
    def size(self) -> float:
        return self.rows / self.row_weight


def sum_cells(cells: Cells) -> list[SumCell]:
    return [cell for cell in cells if isinstance(cell, SumCell)]


def combined_squares(products: Any, of_y: Any, of_d: Any) -> Any:
    """Returns Σ(of_y · y + of_d · d)², from the five sums."""
    of_target = of_y**2 * products[YY]
    found = of_target + 2 * of_y * of_d * products[YD] + of_d**2 * products[DD]
    return np.maximum(found, ROUNDING * of_target)


def residual_squares(products: Any, ratio: Any) -> Any:
    """Returns Σ(y - ratio · d)²."""
    return combined_squares(products, 1, -ratio)


def design_effect(by_side: Clusters, products: Array, is_ratio: bool) -> float:
    """Returns the design effect of the difference. `products` (5, lines) are of the same lines."""
    side = by_side.part
    products = np.where(by_side.label >= 0, products[:PRODUCTS], 0.0)
    ratio = np.zeros(2)
    scale = np.array([-1.0, 1.0])
    if is_ratio:
        y, d = (np.bincount(side, products[which], 2) for which in (Y, D))
        if not d.all():
            return by_side.size_effect()
        ratio = y / d
        scale *= d.sum() / d
    residuals = products[Y] - ratio[side] * products[D]
    row_weight = np.where(by_side.row_weight > 0, by_side.row_weight, 1)
    squares = residual_squares(products, ratio[side]) / row_weight
    powers = np.array([by_side.powers[0], residuals, squares])
    return replace(by_side, powers=powers).effect(0, scale[:, None])


def _added(cells: Sequence[SumCell]) -> SumCell:
    rows = sum(cell.rows for cell in cells)
    products = map(math.fsum, zip(*(cell.products for cell in cells), strict=True))
    return SumCell.of(rows, list(products), rows / sum(c.size for c in cells) if rows else 1.0)


def sum_changes(segments: Sequence[Cells], is_ratio: bool) -> tuple[Change, list[Change]]:
    """Returns the change of all rows, and each segment's. Effects add up to the difference."""
    pairs = list(map(sum_cells, segments))
    whole = list(map(_added, zip(*pairs, strict=True)))
    change = _ratio_change if is_ratio else _total_change
    if not all(side.ratio is not None if is_ratio else side.rows for side in whole):
        return change(whole, None), [change(pair, None) for pair in pairs]
    effects = [_ratio_effects(pair, whole) if is_ratio else _total_effects(pair) for pair in pairs]
    totals = tuple(map(math.fsum, zip(*effects, strict=True)))
    return change(whole, totals), list(map(change, pairs, effects))


def _ratio_effects(cells: Sequence[SumCell], whole: Sequence[SumCell]) -> tuple[float, ...]:
    pairs = list(zip(cells, whole, strict=True))
    before, after = (cell.products[D] / side.products[D] for cell, side in pairs)
    first, second = (cell.ratio for cell in cells)
    excess = middle([first, second]) - middle([side.ratio for side in whole])
    if first is not None and second is not None:
        rate = (before + after) / 2 * (second - first)
    else:
        # A cell with none of `per` has no ratio, but its target still adds to its side's.
        loose = [c.products[Y] / side.products[D] * (c.ratio is None) for c, side in pairs]
        rate = loose[1] - loose[0]
    # Adding zero turns -0.0 into 0.0.
    return rate + 0.0, (after - before) * excess + 0.0


def _total_effects(cells: Sequence[SumCell]) -> tuple[float, ...]:
    before, after = cells
    volume = (after.rows - before.rows) * middle([before.mean, after.mean])
    if before.mean is None or after.mean is None:
        return 0.0, after.products[Y] - before.products[Y]
    return (before.rows + after.rows) / 2 * (after.mean - before.mean) + 0.0, volume + 0.0


def ratio_reach(cells: Sequence[SumCell]) -> float | None:
    """Returns half the width of the interval of two ratios' difference, if they have one."""
    if any(cell.ratio is None or cell.size < 2 for cell in cells):
        return None
    # The delta method, with the correction that a mean of so many rows gets.
    reaches = (
        student_quantile(c.size - 1)
        * math.sqrt(residual_squares(c.products, c.ratio) * c.size / (c.size - 1))
        / c.products[D]
        for c in cells
    )
    return math.hypot(*reaches)


def _ratio_change(cells: Sequence[SumCell], effects: Sequence[float] | None) -> Change:
    before, after = (cell.ratio for cell in cells)
    difference = interval = None
    if before is not None and after is not None:
        difference = after - before
        if (reach := ratio_reach(cells)) is not None:
            interval = [difference - reach, difference + reach]
    rate, mix = effects or (None, None)
    return Change(
        rows=[cell.rows for cell in cells],
        per_total=[cell.products[D] for cell in cells],
        mean=[before, after],
        difference=difference,
        interval=interval,
        rate_effect=rate,
        mix_effect=mix,
    )


def _total_change(cells: Sequence[SumCell], effects: Sequence[float] | None) -> Change:
    totals = [cell.products[Y] for cell in cells]
    difference = interval = None
    if effects:
        difference = totals[1] - totals[0]
        if (size := sum(cell.size for cell in cells)) >= 3:
            reach = student_quantile(size - 2) * math.sqrt(sum(c.products[YY] for c in cells))
            interval = [difference - reach, difference + reach]
    rate, volume = effects or (None, None)
    return Change(
        rows=[cell.rows for cell in cells],
        total=totals,
        mean=[None, None],
        difference=difference,
        interval=interval,
        rate_effect=rate,
        mix_effect=None,
        volume_effect=volume,
    )
