"""What speaks for a split, once the search has found it."""

from dataclasses import dataclass

import numpy as np

from streamsplit.comparison.objective import rate_term, rows_and_total
from streamsplit.values.types import Array


@dataclass(frozen=True)
class SplitStatistics:
    """A split's test statistics. Each, over a row's noise, is about χ²(1), or less."""

    rate: float
    """The statistic for branches that changed by different amounts."""
    mix: float
    """The statistic for rows that moved between branches of different means, enough to matter."""
    gap: float
    """The statistic for any difference between the branches' means."""

    @staticmethod
    def of(branches: Array, has_rates: bool) -> "SplitStatistics":
        """Works out the statistics from the branches' sums (width, 2).

        The score pools both sides for the gap between the branches. If rows moved as well, a
        change that all rows share would pass for a gap, so here it is taken within each side.
        """
        rows, total = rows_and_total(branches)
        side_rows = rows.sum(axis=1)
        weights = rows.prod(axis=1) / side_rows
        if not weights.any():
            return SplitStatistics(0.0, 0.0, 0.0)
        means = np.divide(total, rows, out=np.zeros_like(total), where=rows > 0)
        gap = float(np.average(means[:, 0] - means[:, 1], weights=weights))
        shift = float(np.diff(rows[:, 0] / side_rows)[0])
        for_a_gap = gap**2 * float(weights.sum())
        return SplitStatistics(
            rate=float(rate_term(branches[:, :1], branches[:, 1:])[0]) if has_rates else 0.0,
            mix=min((shift * gap) ** 2 / float((1 / side_rows).sum()), for_a_gap),
            gap=for_a_gap,
        )
