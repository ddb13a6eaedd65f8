"""Spends one budget over all the groups, by two searches that feed a knapsack.

The first finds the price of a row: the slope at which the groups' hulls use up the budget. The
second fetches the cuts that are nearly as good at that price, to fill what is left.
"""

from dataclasses import dataclass

import numpy as np

from streamsplit.cutoff.knapsack import Points, Relaxation, best_exchanges
from streamsplit.cutoff.ladder import Ladder
from streamsplit.cutoff.objective import EVENTS, CutoffChoice, CutoffObjective
from streamsplit.search import rounds
from streamsplit.search.job import Counted, Job
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.ranges import run_starts
from streamsplit.search.sweep import Edges
from streamsplit.search.targets import of_slots
from streamsplit.search.windows import Windows
from streamsplit.table.weighing import Weighing
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

# The tags of the two cuts that have no edge. An edge's tag is its place in a list.
_NOTHING, _EVERYTHING = -1, -2
_MOST_HELD = 100_000
# Past that many cuts, one stands for all whose gains are so close that this share is at stake.
_THINNING = 1e-3


@dataclass(frozen=True)
class Allotment:
    """Each slot's cut, and how near they are known to be to the best."""

    choices: list[CutoffChoice]
    shortfall: float
    """The most that other cuts could gain beyond these; 0 if these are proved best."""


class GainCurves:
    """Turns the sums of flagged rows into points, in weights that all the slots share."""

    def __init__(
        self, objective: CutoffObjective, weighing: Weighing, budget: float, ladder: Ladder | None
    ) -> None:
        self.objective = objective
        self.budget = (
            float(np.floor(budget * (1 + LIMIT_SLACK))) if weighing.gives_integers else budget
        )
        self.has_whole_gains = weighing.gives_integers and objective.goal.metric == "recall"
        self._count_weight = weighing.count_weight
        self._ladder = ladder
        slot = np.arange(objective.slots)
        events = objective.total.copy()
        events[1::2] = 0
        self._size = float(self._gain(slot, events).sum())
        self.tolerance = LIMIT_SLACK * self._size
        nothing = self.points(slot, 0 * objective.present, np.full_like(slot, _NOTHING))
        self.ends = nothing + self.points(slot, objective.present, np.full_like(slot, _EVERYTHING))

    def _gain(self, slot: Array, flagged: Array) -> Array:
        goal = self.objective.goal
        # With a total of no rows, what is left of the cost is the saving.
        gain = (
            goal.measure("cost", flagged, 0 * flagged) if goal.metric == "cost" else flagged[EVENTS]
        )
        return np.asarray(gain * of_slots(self._count_weight, slot))

    def points(
        self, slot: Array, flagged: Array, tag: Array, gaining: Array | None = None
    ) -> Points:
        """Makes the points that are within the budget. The gain may be that of other sums."""
        counts = self.objective.target.rows(flagged)
        rows = counts * of_slots(self._count_weight, slot)
        if self._ladder:
            rows = self._ladder.spent(slot, counts)
        fits = rows <= self.budget * (1 + LIMIT_SLACK)
        gain = self._gain(slot, flagged if gaining is None else gaining)
        # Engines round fractions differently, which must not decide a tie.
        gain = tie_key(gain[fits].clip(min=-self._size), self._size)
        return Points(slot[fits], tie_key(rows[fits]), gain, tag[fits])

    def of_edges(self, edges: Edges) -> Points:
        flagged = self.objective.flagged(edges.slot, edges.left)
        return self.points(edges.slot, flagged, np.arange(len(edges)))

    def of_buckets(self, buckets: Windows) -> tuple[Points, Points]:
        """Returns the cut at the near end of each bucket, and a point that none in it beats."""
        fewest, corner = self.objective.corners(buckets)
        tag = np.arange(len(buckets))
        return self.points(buckets.slot, fewest, tag), self.points(
            buckets.slot, fewest, tag, corner
        )

    def choice(self, slot: int, tag: int, edges: Edges) -> CutoffChoice:
        objective = self.objective
        if tag == _EVERYTHING:
            return objective.choice("everything", slot, objective.present[:, slot])
        if tag == _NOTHING:
            return objective.choice("nothing", slot, 0 * objective.present[:, slot])
        return objective.choice_at(edges[tag : tag + 1])


class _HullSearch(rounds.Search):
    """Finds the corners of each slot's hull, where its slope may be the price of a row."""

    def __init__(self, first: Counted, curves: GainCurves) -> None:
        super().__init__(first)
        self._curves = curves
        self.edges = Edges.none(curves.objective.target.width)

    def keeps(self, buckets: Windows) -> Array:
        curves = self._curves
        known, hoped = curves.of_buckets(buckets)
        known = (curves.ends + known).hull()
        most = Relaxation(curves.ends + hoped, curves.budget).bound + 4 * curves.tolerance
        # A price at which the known cuts alone give a higher bound than that is not the price.
        sure = Relaxation(known, curves.budget)
        possible = np.flatnonzero(sure.bounds <= max(most, sure.bound))
        prices = np.array([sure.prices[0] + most / curves.budget, *sure.prices, 0.0])
        extremes = prices[possible[0]], prices[possible[-1] + 2]
        may_lead = np.ones(len(hoped), bool)
        for price in extremes:
            order = np.lexsort((-known.net(price), known.slot))
            leader = known[order[run_starts(known.slot)]][hoped.slot]
            leads = [hoped.net(p) >= leader.net(p) - 4 * curves.tolerance for p in extremes]
            may_lead &= leads[0] | leads[1]
        return np.isin(np.arange(len(buckets)), hoped.tag[may_lead])

    def add(self, edges: Edges) -> None:
        edges = self.edges + edges
        self.edges = edges[np.sort(self._curves.of_edges(edges).hull().tag)]


class _NearSearch(rounds.Search):
    """Finds the cuts that may be part of a better choice than the relaxation's whole steps."""

    def __init__(self, first: Counted, curves: GainCurves, relaxed: Relaxation) -> None:
        super().__init__(first)
        self._curves = curves
        self._relaxed = relaxed
        self._reach = relaxed.bound - relaxed.whole_steps.gain.sum() + 4 * curves.tolerance
        self.edges = Edges.none(curves.objective.target.width)
        self.is_complete = True

    def _near(self, points: Points) -> Points:
        return points[self._relaxed.shortfall(points) <= self._reach]

    def keeps(self, buckets: Windows) -> Array:
        hoped = self._curves.of_buckets(buckets)[1]
        return np.isin(np.arange(len(buckets)), self._near(hoped).tag)

    def add(self, edges: Edges) -> None:
        self.edges += edges[self._near(self._curves.of_edges(edges)).tag]
        self.is_complete &= len(self.edges) <= _MOST_HELD
        if len(self.edges) > 2 * _MOST_HELD:
            self._thin_out()

    def _thin_out(self) -> None:
        """Keeps the most promising cuts. Doing so early or late leaves the same ones."""
        points = self._curves.of_edges(self.edges)
        shortfall = self._relaxed.shortfall(points)
        step = points.gain // (_THINNING * self._relaxed.bound / self._curves.objective.slots)
        order = np.lexsort((shortfall, step, points.slot))
        kept = np.sort(order[run_starts(points.slot[order], step[order])])
        kept = kept[np.argsort(shortfall[kept], kind="stable")[:_MOST_HELD]]
        self.edges = self.edges[points.tag[np.sort(kept)]]

    def points(self) -> Points:
        if not self.is_complete:
            self._thin_out()
        return self._near(self._curves.ends) + self._curves.of_edges(self.edges)


def allot(job: Job, first: Counted, curves: GainCurves) -> Allotment:
    """Chooses each slot's cut, for the most gain over all of them."""
    hulls = _HullSearch(first, curves)
    if curves.budget:
        rounds.run(job, [hulls])
    relaxed = Relaxation(curves.ends + curves.of_edges(hulls.edges), curves.budget)
    base = relaxed.whole_steps
    choices = [curves.choice(slot, tag, hulls.edges) for slot, tag in enumerate(base.tag.tolist())]

    def shortfall_of(gain: float) -> float:
        gap = relaxed.bound - gain
        if curves.has_whole_gains:
            return float(np.floor(gap + curves.tolerance).clip(min=0))
        return float(f"{gap:.6g}") if gap > curves.tolerance else 0.0

    gain = float(base.gain.sum())
    if not shortfall_of(gain):
        return Allotment(choices, 0.0)
    near = _NearSearch(first, curves, relaxed)
    rounds.run(job, [near])
    better, is_proved = best_exchanges(relaxed, near.points(), curves.budget, curves.tolerance)
    for slot, tag in zip(better.slot.tolist(), better.tag.tolist(), strict=True):
        choices[slot] = curves.choice(slot, tag, near.edges)
    gain += float((better.gain - base.gain[better.slot]).sum())
    return Allotment(choices, 0.0 if is_proved and near.is_complete else shortfall_of(gain))
