"""The default least bin, which is smaller for a feature in which most rows are alike."""

from dataclasses import dataclass

import numpy as np

from streamsplit.search.job import Counted
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.sweep import Edges
from streamsplit.table.population import Population
from streamsplit.values.types import Array

# It is smaller if missing, special and the commonest value leave less than this share of the rows.
_FEW = 0.2
_LEAST_ROWS = 30
# Between two candidate edges lies one value, and less than this share of the rows besides.
_BESIDES = 0.01


@dataclass(frozen=True)
class LeastBin:
    """Gives each feature its least count in a bin. `totals` (2,) are always of all its rows."""

    population: Population
    usual: float
    """The least count that was asked for, or else the default share of all rows."""
    adapts: bool

    def may_shrink(self, first: Counted, totals: Array) -> bool:
        """Tells from round one whether `of` can be under the usual count."""
        rest = first.present.sum() - first.ranges.sums.sum(axis=0).max(initial=0)
        return self.adapts and bool(rest < (_FEW + _BESIDES) * totals.sum())

    def of(self, edges: Edges, first: Counted, totals: Array) -> float:
        """Returns a feature's least count. Its commonest value is the widest gap in `edges`."""
        present = first.present.sum()
        rest = present - np.diff(edges.left.sum(axis=0), prepend=0, append=present).max()
        share = float(rest / totals.sum()) if totals.any() else 1.0
        if not self.adapts or share >= _FEW * (1 - LIMIT_SLACK):
            return self.usual
        # Rows of the mean weight. Whether so few are evidence is for the test of chance to say.
        floor = _LEAST_ROWS / float(self.population.rows_per_count[0])
        return min(self.usual, max(self.usual * share, floor))
