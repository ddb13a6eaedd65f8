"""The search for a slot's best edge, which drops the buckets that cannot hold it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic

import numpy as np

from streamsplit.search.job import Counted, Job
from streamsplit.search.objective import Goal, Objective, ObjectiveT
from streamsplit.search.probes import Probe
from streamsplit.search.ranges import run_starts, sums_before
from streamsplit.search.request import Forecast, Lines
from streamsplit.search.rounds import Search
from streamsplit.search.sweep import Edges, Sweep, slot_maxima, tie_winners
from streamsplit.search.targets import Target
from streamsplit.search.windows import Placer, Windows
from streamsplit.values.types import Array

# Early in a scan, a feature this far behind a slot's leader is not expected to catch up.
_STILL_IN_THE_RACE = 0.8
# One that is this far behind has its best cut wherever noise puts it.
_MORE_THAN_NOISE = 0.01
# Copying more than this share of the rows costs as much as scanning them again.
_WIDEST_ZONE = 0.2


class BestEdge(Search, Generic[ObjectiveT]):
    """Keeps only the buckets whose bound can match the best edge seen so far."""

    def __init__(
        self, first: Counted, goal: Goal[ObjectiveT], target: Target, rivals: Array | None = None
    ) -> None:
        """Starts a search from the reply to round one.

        With `rivals`, only the best feature of a slot matters, so a loser may get a lesser cut.
        That array holds the best score that any feature has reached, and is raised in place.
        """
        super().__init__(first)
        self.objective = goal.objective(target, first.present, first.missing)
        self.sweep = Sweep(self.objective)
        self._floor = np.full(self.objective.slots, -np.inf) if rivals is None else rivals
        self._best = self._floor
        self._where = np.zeros(0, np.int64)
        self._edgeless = self.objective.edgeless()

    def ignore_edgeless(self) -> None:
        """Finds the best edge even where a candidate without one is better."""
        self._edgeless = np.full_like(self._edgeless, -np.inf)

    def look(self, buckets: Windows) -> None:
        self.sweep.varies[buckets.slot[buckets.joined]] = True
        self._best, self._where = best_edges(self.objective, buckets)
        np.maximum(self._floor, np.maximum(self._best, self._edgeless), out=self._floor)

    def keeps(self, buckets: Windows) -> Array:
        return survivors(self.objective, buckets, self._best, self._where, self._floor)

    def promise(self) -> Array:
        """Returns the better score of each window's two ends."""
        windows = self.windows
        ends = (windows.before, windows.before + windows.sums)
        scores = np.hstack([self.objective.scores(windows.slot, left) for left in ends])
        return np.asarray(scores.max(axis=1, initial=-np.inf))

    def add(self, edges: Edges) -> None:
        self.sweep.add(edges)
        np.maximum(self._floor, self.sweep.best, out=self._floor)


def best_edges(objective: Objective, buckets: Windows) -> tuple[Array, Array]:
    """Returns each slot's best score between buckets, and the bucket right of that edge or -1."""
    score = objective.scores(buckets.slot, buckets.before).max(axis=1, initial=-np.inf)
    score[~buckets.joined] = -np.inf
    best = slot_maxima(buckets.slot, score, objective.slots)
    near = np.flatnonzero((score > -np.inf) & (score >= (best - objective.tolerance)[buckets.slot]))
    near = near[tie_winners(objective.last_wins, buckets.slot[near])]
    where = np.full(objective.slots, -1)
    where[buckets.slot[near]] = near
    return best, where


def survivors(
    objective: Objective, buckets: Windows, best: Array, where: Array, floor: Array
) -> Array:
    """Marks the buckets that might hold the winner. `floor` is a score known to be reachable."""
    slot = buckets.slot
    tolerance = objective.tolerance
    bound = objective.bound(buckets)
    # One tolerance for what counts as a tie, and one for the rounding of the bound itself.
    needed = floor - 2 * tolerance
    alive = (bound > -np.inf) & (bound >= needed[slot])
    # Beyond the incumbent a tie loses, so a bucket there must be able to do better. A quarter of
    # the tolerance covers the rounding of a true tie, and is too little to make a new winner.
    index = np.arange(len(buckets))
    incumbent = where[slot]
    beyond = index < incumbent if objective.last_wins else index >= incumbent
    alive &= ~(beyond & (incumbent >= 0) & (bound <= (best + tolerance / 4)[slot]))
    # An edge is seen only if both its buckets are kept, so the incumbent's are, whatever rounds.
    leading = where[(where >= 0) & (best >= needed)]
    alive[leading] = True
    alive[leading - 1] = True
    return np.asarray(alive)


def forecaster(
    job: Job, probes: Sequence[Probe], goals: Sequence[Goal[Objective]], rivals: bool
) -> Forecast:
    """Makes a forecast that the survivors lie around the leading edges. Steers speed alone."""
    target = job.scope.target

    def forecast(replies: dict[int, Lines], seen: float, share: float) -> dict[int, Array]:
        leads = []
        for position, reply in replies.items():
            # Scaled up, the sums meet limits on rows as those of the whole scan will.
            scaled = probes[position].batch(replace(reply, sums=np.ceil(reply.sums / seen)))
            counted = Counted.of(probes[position], scaled, job.scope)
            placer = Placer(Windows.whole(counted.present), probes[position].level, target)
            buckets = placer.place(counted.ranges)
            for goal in goals:
                objective = goal.objective(target, counted.present, counted.missing)
                leads.append((position, buckets, *best_edges(objective, buckets)))
        racing = np.array([where >= 0 for *_, where in leads])
        if len(replies) > 1:
            scores = np.array([best for *_, best, _ in leads])
            racing &= scores >= (_STILL_IN_THE_RACE if rivals else _MORE_THAN_NOISE) * scores.max(
                axis=0
            )
        zones: dict[int, Array] = {}
        for (position, buckets, _, where), races in zip(leads, racing, strict=True):
            shares = np.where(races, share / np.maximum(racing.sum(axis=0), 1), 0).clip(
                max=_WIDEST_ZONE
            )
            codes = _codes_around(buckets, target.rows(buckets.sums), where, shares)
            zones[position] = np.union1d(zones.get(position, codes), codes)
        return zones

    return forecast


def _codes_around(buckets: Windows, rows: Array, where: Array, shares: Array) -> Array:
    """Returns the codes of the buckets around each slot's edge that hold its share of rows."""
    slot = buckets.slot
    before = sums_before(rows[None], run_starts(slot), whole=False)[0]
    reach = (np.bincount(slot, rows, len(shares)) * shares / 2)[slot]
    near = np.abs(before + rows / 2 - before[where[slot]]) < reach
    codes = buckets.codes[near]
    if not len(codes):
        return np.asarray(codes)
    # Buckets that are still empty may fill, so each zone is taken whole.
    first = codes[tie_winners(False, slot[near])]
    last = codes[tie_winners(True, slot[near])]
    lengths = last - first + 1
    return np.asarray(
        np.arange(lengths.sum()) + np.repeat(first - lengths.cumsum() + lengths, lengths)
    )
