"""Searches many features whose values were all counted, as if they were the slots of one.

On a small or wide table a call into numpy costs more than its rows, so this makes few of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Generic

import numpy as np

from streamsplit.search.job import Counted, Job
from streamsplit.search.objective import Goal, ObjectiveT
from streamsplit.search.pruning import BestEdge
from streamsplit.search.ranges import Ranges, run_starts, step_size
from streamsplit.search.sweep import EdgeWalk, Winner
from streamsplit.search.windows import Placer
from streamsplit.values.types import Array

# Neighbouring values are bounded in runs of 2**_RUN_BITS, and most runs are never scored.
_RUN_BITS = 4
_RUN_LEVEL = 32
_SUMS_IN_A_STACK = 1 << 18


def stacks(job: Job, firsts: Sequence[Counted]) -> Iterator[list[Counted]]:
    """Yields the features in stacks, each of as many as stay quick to score."""
    stack: list[Counted] = []
    sums = 0
    for first in firsts:
        feature_sums = (len(first.ranges) + job.scope.slots) * job.scope.target.width
        if stack and sums + feature_sums > _SUMS_IN_A_STACK:
            yield stack
            stack = []
            sums = 0
        stack.append(first)
        sums += feature_sums
    if stack:
        yield stack


class StackedSearch(Generic[ObjectiveT]):
    """One search of several features whose values were all counted.

    Slot s of feature f is slot `f * slots + s` of its objective and its sweep.
    """

    def __init__(
        self, job: Job, firsts: Sequence[Counted], goal: Goal[ObjectiveT], rivals: Array | None
    ) -> None:
        """Stacks the features' replies into one search. `rivals` is as for `BestEdge`."""
        self._job = job
        self._firsts = firsts
        self._rivals = rivals
        self._slots = job.scope.slots
        self._starts = np.cumsum([0, *(len(first.ranges) for first in firsts)])
        # The features' values differ in type, so their positions stand in for them.
        position = np.arange(self._starts[-1])
        ranges = Ranges(
            slot=np.concatenate([f.ranges.slot + i * self._slots for i, f in enumerate(firsts)]),
            # From each feature's own start, so that its sums round alike beside any others.
            bucket=np.concatenate([np.arange(len(f.ranges)) for f in firsts]) >> _RUN_BITS,
            sums=np.concatenate([first.ranges.sums for first in firsts], axis=1),
            low=position,
            high=position,
        )
        present = np.concatenate([first.present for first in firsts], axis=1)
        missing = np.concatenate([first.missing for first in firsts], axis=1)
        stacked = Counted(firsts[0].probe, ranges, present, missing)
        self._floor = None if rivals is None else np.tile(rivals, len(firsts))
        self._search = BestEdge(stacked, goal, job.scope.target, self._floor)
        self.objective = self._search.objective
        self.sweep = self._search.sweep

    def run(self) -> None:
        search = self._search
        target = self._job.scope.target
        ranges = search.first.ranges
        first = np.flatnonzero(run_starts(ranges.slot, ranges.bucket))
        if len(first):
            coarse = replace(ranges[first], sums=np.add.reduceat(ranges.sums, first, axis=1))
            runs = Placer(search.windows, _RUN_LEVEL, target).place(coarse)
            search.look(runs)
            self._share_floor()
            alive = search.keeps(runs)
            kept = ranges[np.flatnonzero(np.repeat(alive, np.diff(first, append=len(ranges))))]
            walk = EdgeWalk(runs.keep(alive), target, search.add)
            step = step_size(target, self._job.budget.batch)
            for start in range(0, len(kept), step):
                walk.add(kept[start : start + step])
        self.sweep.varies[:] = np.bincount(ranges.slot, minlength=self.objective.slots) > 1
        self._share_floor()

    def _share_floor(self) -> None:
        if self._rivals is not None and self._floor is not None:
            by_feature = self._floor.reshape(-1, self._slots)
            np.maximum(self._rivals, by_feature.max(axis=0), out=self._rivals)
            by_feature[:] = self._rivals

    def with_values(self, feature: int, winner: Winner) -> Winner:
        """Returns the winner with the feature's values in place of their positions."""
        values = self._firsts[feature].ranges.low
        start = self._starts[feature]
        return winner._replace(
            lower=values[winner.lower - start], upper=values[winner.upper - start]
        )
