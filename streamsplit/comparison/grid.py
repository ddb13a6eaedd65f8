"""Tells a table of totals, such as one row for each day, country and channel, from plain rows.

In such a table no chance decides how many rows a country has, or which channels they are of. Only
the differences among the rows of one combination are noise. Taken for plain rows, it would hide
all but the largest changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.comparison.gauge import CutBranch
from streamsplit.comparison.sum_target import SumTarget
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.levels import levels
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.products import DD, PRODUCTS, YY, D, Y, product_numbers
from streamsplit.values.conditions import Condition, first_passed
from streamsplit.values.types import Array, Column, Plain

# Past these, a table is not looked at.
_MOST_ROWS = 1_000_000
_MOST_COLUMNS = 12
_MOST_LINES = 100_000
# So many of the combinations must have the usual number of rows on both sides.
_LEAST_FULL = 0.75


@dataclass(frozen=True)
class Pieces:
    """Sets of rows whose noise is measured apart."""

    products: Array
    """(5, sides, pieces): those of `table/products.py`, with the last three of the noise alone."""
    freedom: Array
    """(sides, pieces): the degrees of freedom of each one's noise."""

    def __getitem__(self, which: Array) -> "Pieces":
        return Pieces(self.products[..., which], self.freedom[..., which])


@dataclass(frozen=True)
class Grid:
    """A piece for each combination of the categories."""

    pieces: Pieces
    categories: dict[Column, tuple[list[Plain], Array]]
    """Each column's values, and each piece's place among them. Missing comes last."""

    def within(self, path: Sequence[CutBranch]) -> Pieces | None:
        """Returns the pieces that some branches lead to, or None if they cut through pieces."""
        kept = np.ones(self.pieces.freedom.shape[1], bool)
        for branch in path:
            if branch.column not in self.categories:
                return None
            values, place = self.categories[branch.column]
            cut = branch.cut
            left = set(cut.categories[0] if cut.categories else values)
            is_left = np.array([*(value in left for value in values), cut.missing_branch == 0])
            kept &= is_left[place] == (branch.number == 0)
        return self.pieces[kept]


def find_grid(table: Table, population: Population, target: SumTarget) -> Grid | None:
    """Returns the table's grid, if nearly every combination has the same number of rows."""
    columns = [column for column in table.features if not column.has_order and not column.problem]
    is_plain = table.weight or population.outcome.evidence.entity
    if is_plain or not 0 < len(columns) <= _MOST_COLUMNS or population.job.rows > _MOST_ROWS:
        return None
    sides = target.sides
    request = CrosstabRequest(
        keys=columns,
        most=_MOST_LINES,
        required=[table.target],
        tests=[Condition(sides.column, among=sides.values)],
        routes=[
            first_passed([Condition(sides.column, among=(s,)) for s in sides.values], range(2))
        ],
        further=product_numbers(table.target, target.per, None, False),
    )
    crosstab = count_crosstab(table.engine, request)
    if len(crosstab.rows) == request.most:
        return None
    side = crosstab.part
    found = {}
    piece = 0 * side
    for column, key in zip(columns, crosstab.keys, strict=True):
        values, place = levels(column, key)
        # A column such as the day, whose values are each on one side, tells the repeats apart.
        if len(np.intersect1d(place[side == 0], place[side == 1])):
            found[column] = values, place
            piece = np.unique(piece * (len(values) + 1) + place, return_inverse=True)[1]
    first = np.unique(piece, return_index=True)[1]
    sums = np.zeros((1 + PRODUCTS, 2, len(first)))
    for totals, of_lines in zip(sums, (crosstab.rows, *crosstab.further), strict=False):
        np.add.at(totals, (side, piece), of_lines)
    rows, products = sums[0], sums[1:]
    usual = np.median(rows, axis=1, keepdims=True)
    is_full = (rows == usual).all(axis=0)
    if len(first) < 2 or usual.min() < 2 or is_full.mean() < _LEAST_FULL:
        return None
    y, d = products[Y], products[D]
    centred = (
        (products[YY : DD + 1] - np.array([y * y, y * d, d * d]) / usual) * usual / (usual - 1)
    )
    # What rounding leaves of no noise at all must not pass for a measure of it.
    centred[::2] = np.maximum(centred[::2], 1e-9 * products[YY::2])
    products[YY:] = np.where(is_full, centred, products[YY:])
    pieces = Pieces(products, np.maximum(rows - 1, 1))
    return Grid(pieces, {c: (values, place[first]) for c, (values, place) in found.items()})
