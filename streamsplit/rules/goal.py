"""Scores the rows that rules flag, by a cut-off's objective and limits."""

from dataclasses import dataclass, replace

import numpy as np

from streamsplit.cutoff.objective import EVENTS, OTHERS, CutoffGoal
from streamsplit.values.types import Array


@dataclass(frozen=True, eq=False)
class RulesGoal:
    """A goal for one table. Each `flagged` is (width, ...): the sums of an `EventTarget`."""

    wanted: CutoffGoal
    total: Array
    """(width,): the sums of all rows."""

    def _total(self, flagged: Array) -> Array:
        return self.total.reshape(-1, *[1] * (flagged.ndim - 1))

    def measure(self, metric: str, flagged: Array) -> Array:
        return self.wanted.measure(metric, flagged, self._total(flagged))

    def value(self, flagged: Array) -> Array:
        """Returns the objective, whatever the limits. More is better."""
        return self.measure(self.wanted.metric, flagged)

    def shortfall(self, flagged: Array) -> Array:
        """Returns how far each of (width, things) is from meeting the limits; 0 if it does."""
        wanted = self.wanted
        rows = flagged[EVENTS] + flagged[OTHERS]
        meets = wanted.within_limits(flagged, self._total(flagged), rows, np.zeros(1, int))
        gap = np.zeros(len(rows))
        for metric, least in wanted.least.items():
            gap += np.maximum(least - self.measure(metric, flagged), 0)
        if wanted.max_flagged is not None:
            gap += np.maximum(rows - wanted.max_flagged, 0) / np.where(rows > 0, rows, 1)
        return np.where(meets, 0.0, np.maximum(gap, np.finfo(float).tiny))

    def best(self, flagged: Array) -> int:
        """Returns the best of (width, things) within the limits, or else the nearest to them.

        Of equals it is the first.
        """
        shortfall = self.shortfall(flagged)
        values = np.where(shortfall == shortfall.min(), self.value(flagged), -np.inf)
        return int(np.argmax(values >= values.max() - 1e-12 * abs(values.max())))

    def lacks_recall(self, flagged: Array) -> bool:
        return bool(self.measure("recall", flagged) < self.wanted.least.get("recall", 0))

    @property
    def has_limits(self) -> bool:
        return bool(self.wanted.least) or self.wanted.max_flagged is not None

    def without_limits(self) -> "RulesGoal":
        return replace(self, wanted=replace(self.wanted, least={}, max_flagged=None))

    def at_price(self, price: float) -> "RulesGoal":
        """Returns a goal with no limits, for which a false alarm costs `price` times a miss."""
        return replace(self, wanted=CutoffGoal(metric="cost", cost_fp=price))
