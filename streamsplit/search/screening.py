"""Drops the features that cannot give any slot its best split, before any of them is counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from streamsplit.search.job import Job
from streamsplit.search.request import RowPlan
from streamsplit.search.splits import SplitGoal
from streamsplit.search.targets import ClassTarget
from streamsplit.values.types import Array, Column

# Of a slot's rows times their logarithm: thousands of times what a bound or a score can round by.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class SavingBounds:
    """What some features can save in each slot, to within rounding."""

    upper: Array
    """(features, slots): no split of the feature saves more."""
    lower: Array
    """(slots,): some feature's best split saves at least this."""
    missing: Array
    """(features,): the count of the rows that lack each."""


@runtime_checkable
class Screener(Protocol):
    """An engine that may bound a whole level in one call."""

    def bound_savings(
        self, plan: RowPlan, columns: Sequence[Column], goal: SplitGoal
    ) -> SavingBounds | None:
        """Returns None where it cannot."""


def beaten(job: Job, columns: Sequence[Column], goal: SplitGoal) -> dict[Column, float]:
    """Returns the features that another beats in every slot, with their count of missing rows."""
    is_plain = isinstance(job.scope.target, ClassTarget) and not goal.drop_missing
    if not (is_plain and isinstance(job.counter, Screener)) or job.totals is None:
        return {}
    found = job.counter.bound_savings(job.scope.plan, columns, goal) if columns[1:] else None
    if found is None:
        return {}
    rows = job.totals.sum(axis=0)
    needed = found.lower - _ROUNDING * rows * (1 + abs(np.log(rows)))
    losers = np.flatnonzero((found.upper < needed).all(axis=1))
    return {columns[i]: float(found.missing[i]) for i in losers.tolist()}
