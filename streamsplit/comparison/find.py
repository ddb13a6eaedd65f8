"""Grows the segments, a level of shared scans at a time, until the rest is chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from streamsplit import limits
from streamsplit.comparison.gauge import CutBranch, Gauge, SegmentRows
from streamsplit.comparison.objective import (
    LeakGoal,
    SeparationGoal,
    rows_and_total,
)
from streamsplit.comparison.segment import SegmentNode
from streamsplit.comparison.target import SidedTarget
from streamsplit.display.outcomes import Tally
from streamsplit.errors import DataError, UsageError, flag, warn
from streamsplit.evidence.size import Evidence
from streamsplit.runtime import monitor
from streamsplit.search import rounds
from streamsplit.search.categories import named_order
from streamsplit.search.chance import TRIES_OF_A_THRESHOLD, log_tail_of_best
from streamsplit.search.growth import GrowingNode, route_to_slots, waiting_leaves
from streamsplit.search.job import Counted, Job
from streamsplit.search.objective import Goal
from streamsplit.search.probes import Probe
from streamsplit.search.pruning import BestEdge
from streamsplit.search.subsets import Subsets
from streamsplit.search.targets import EventTarget
from streamsplit.search.two_way import BEATEN, Cut, TwoWayObjective
from streamsplit.split.find import seen_in
from streamsplit.split.question import Question
from streamsplit.stats.leaks import parts_leak, warn_of_leak
from streamsplit.table.first_round import FirstRound
from streamsplit.table.opening import Table
from streamsplit.table.seen import Seen
from streamsplit.values.public import to_text
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array, Column, Problem

# A feature that parts the sides this cleanly explains nothing: it is the sides by another name.
SEPARATION = 0.95
# A rollout that scores under this share of what could stand out explains no other split away.
_LEAST_OF_A_ROLLOUT = 0.1


@dataclass(frozen=True)
class _Candidate:
    """A feature's best cut of a node."""

    column: Column
    cut: Cut
    statistic: float
    log_chance: float
    """The log chance that a feature with no bearing on the difference would score as much."""
    gap: float
    """The statistic for a difference between the branches' means."""


@dataclass(frozen=True)
class _CutRequest:
    """A request for a feature's best cut of each slot."""

    first: Counted
    goal: Goal[TwoWayObjective]
    floor: Array
    """(slots,): a threshold that scores less is not worked out."""


class SegmentFinder:
    """Searches one comparison's table."""

    def __init__(self, table: Table, gauge: Gauge, alpha: float) -> None:
        self._table = table
        self._gauge = gauge
        self._population = population = gauge.population
        self._target = gauge.target
        self._alpha = alpha
        self._columns = list(table.features)
        self._first = FirstRound(table, population, refuse_ids=True)
        self.seen: dict[str, Seen] = {}

    def grow(self, max_depth: int, max_leaves: float) -> SegmentNode:
        job = self._population.job
        job = replace(job, scope=replace(job.scope, target=self._target))
        between = self._target.sides
        [counted] = replace(job, totals=None).count_buckets([Probe(between.column, by_value=True)])
        sums = counted.present
        for side, rows in zip(between.values, self._target.counts(sums)[:, 0], strict=True):
            if not rows:
                name = f"{between.column.name} = {to_text(between.column.type, side)}"
                raise DataError(f"no row with {name} has a target, or any weight")
        [rows] = self._gauge.nodes_of(sums, self._target, 0)
        root = GrowingNode(rows, self._gauge.can_split(rows))
        while nodes := waiting_leaves(root, max_depth, max_leaves):
            if len(nodes) > limits.TREE_NODES:
                raise DataError(
                    f"more than {limits.TREE_NODES:,} segments are to be split at once, which is "
                    f"the limit; lower {flag('--max-depth')}"
                )
            with monitor.doing(f"level {len(nodes[0].path) + 1}"):
                self._split(self._job(job, root, nodes), nodes)
        return self._finished(root)

    def _job(
        self, job: Job, root: GrowingNode[SegmentRows], nodes: list[GrowingNode[SegmentRows]]
    ) -> Job:
        sums = np.column_stack([node.content.sums for node in nodes])
        target = self._gauge.target_for([node.content for node in nodes])
        route = route_to_slots(
            root, {node: slot for slot, node in enumerate(nodes)}, SegmentRows.tests
        )
        scope = replace(job.scope, target=target, grouping=route, slots=len(nodes))
        return replace(job, scope=scope, totals=target.counts(sums))

    def _split(self, job: Job, nodes: list[GrowingNode[SegmentRows]]) -> None:
        # The nodes of a level share alpha, so that depth does not multiply false finds.
        alpha = np.array([self._alpha / 2 ** len(node.path) for node in nodes])
        candidates: list[list[_Candidate]] = [[] for _ in nodes]
        gauge = self._gauge
        for found in self._first.scans(job, list(self._columns)):
            firsts = self._usable(job, found, is_root=not nodes[0].path)
            floors = [self._least_score(first, alpha) for first in firsts]
            asked = [
                _CutRequest(first, gauge.goal, f) for first, f in zip(firsts, floors, strict=True)
            ]
            if rollout := gauge.rollout:
                asked += [
                    _CutRequest(a.first, rollout, _LEAST_OF_A_ROLLOUT * a.floor) for a in asked
                ]
            cuts = _best_cuts(job, asked)
            of_change = cuts[: len(firsts)]
            of_rollout = cuts[len(firsts) :] or [[BEATEN] * len(nodes)] * len(firsts)
            for first, usual, rollouts in zip(firsts, of_change, of_rollout, strict=True):
                for slot, of_slot in enumerate(candidates):
                    if usual[slot].score:
                        of_slot.append(
                            self._best_or_rollout(
                                first, slot, nodes[slot].content, usual[slot], rollouts[slot]
                            )
                        )
        target = job.scope.target
        for slot, node in enumerate(nodes):
            best = min(
                candidates[slot], key=lambda candidate: tie_key(candidate.log_chance), default=None
            )
            if best and best.log_chance <= math.log(alpha[slot] / len(self._columns)):
                sizes = self._population.weighing.weights(target.rows(best.cut.branches))
                node.content.question = Question.of(best.column, best.cut, sizes.tolist(), False)
                node.saving = -best.log_chance
                for number, child in enumerate(gauge.nodes_of(best.cut.branches, target, slot)):
                    child.path = (*node.content.path, CutBranch(best.column, best.cut, number))
                    node.add_child(child, self._gauge.can_split(child))

    def _usable(
        self, job: Job, found: dict[Column, Counted | Problem], is_root: bool
    ) -> list[Counted]:
        for column, problem in found.items():
            if isinstance(problem, Problem):
                if not is_root:
                    raise problem.error(column)
                self._leave_out(column, problem.said_of("it"))
        firsts = [first for first in found.values() if isinstance(first, Counted)]
        if is_root:
            asked = [
                _CutRequest(first, SeparationGoal(), np.array([SEPARATION])) for first in firsts
            ]
            if self._population.outcome.classes:
                asked += [_CutRequest(a.first, LeakGoal(), a.floor) for a in asked]
            separations = _best_cuts(job, asked)
            for first, [cut] in zip(firsts, separations[len(firsts) :], strict=False):
                if cut.score and self._is_a_leak(cut):
                    warn_of_leak(first.probe.column.name, self._population.outcome)
            for first, [cut] in zip(firsts, separations, strict=False):
                self.seen[first.probe.column.name] = seen_in(job, first)
                if cut.score >= SEPARATION:
                    self._leave_out(first.probe.column, "it only tells the two sides apart")
        return [first for first in firsts if first.probe.column in self._columns]

    def _is_a_leak(self, cut: Cut) -> bool:
        rows, events = (by_sides.sum(axis=0) for by_sides in rows_and_total(cut.branches))
        counts = self._population.weighing.weights(np.array([rows - events, events]).clip(min=0))
        outcome = self._population.outcome
        assert isinstance(self._target, SidedTarget) and isinstance(self._target.inner, EventTarget)
        weights = outcome.evidence.for_event(self._target.inner.event)[::-1]
        two_classes = replace(outcome, evidence=Evidence(weights))
        return parts_leak(two_classes, list(map(Tally.of_classes, counts.T.tolist())))

    def _leave_out(self, column: Column, why: str) -> None:
        warn(f"column {column.name!r} is left out: {why}")
        self._columns.remove(column)
        if not self._columns:
            raise UsageError("there is no feature to make segments of")

    def _least_score(self, first: Counted, alpha: Array) -> Array:
        """Returns the score (slots,) below which no cut can stand out, so its search may stop."""
        chances = alpha / TRIES_OF_A_THRESHOLD / 2
        statistic = np.array([NormalDist().inv_cdf(chance) ** 2 for chance in chances])
        noise = self._gauge.least_noise(first.present + first.missing)
        return np.asarray(0.999 * statistic * noise)

    def _best_or_rollout(
        self, first: Counted, slot: int, node: SegmentRows, best: Cut, rollout: Cut
    ) -> _Candidate:
        """Chooses the rollout's cut if its gap stands out at least as much, and else the best.

        Beside an old category, a new one would pass for a change in the rate of both.
        """
        found = self._candidate(first, slot, node, best)
        if not rollout.score:
            return found
        apart = self._candidate(first, slot, node, rollout)
        if apart.gap < found.statistic:
            return found
        return replace(apart, log_chance=min(apart.log_chance, found.log_chance))

    def _candidate(self, first: Counted, slot: int, node: SegmentRows, cut: Cut) -> _Candidate:
        column = first.probe.column
        categories = 0
        if not column.has_order:
            categories = int(np.sum(first.ranges.slot == slot) + first.missing[:, slot].any())
        statistic, gap = self._gauge.statistics(node, column, cut)
        log_chance = log_tail_of_best(statistic, categories)
        return _Candidate(column, cut, statistic, log_chance, gap)

    def _finished(self, node: GrowingNode[SegmentRows]) -> SegmentNode:
        cells = self._gauge.cells(node.content)
        if not node.opened:
            return SegmentNode(cells)
        return SegmentNode(cells, node.content.question, list(map(self._finished, node.children)))


def _best_cuts(job: Job, asked: Sequence[_CutRequest]) -> list[list[Cut]]:
    """Finds each request's best cut of each slot, in shared scans."""
    target = job.scope.target
    searches = [
        BestEdge(request.first, request.goal, target, request.floor)
        if request.first.probe.column.has_order
        else None
        for request in asked
    ]
    rounds.run(job, list(filter(None, searches)))
    found = []
    for request, search in zip(asked, searches, strict=True):
        if search:
            found.append(search.objective.cuts(search.sweep, search.column.type, request.floor))
        else:
            objective = request.goal.objective(target, request.first.present, request.first.missing)
            found.append(_subset_cuts(request.first, objective))
    return found


def _subset_cuts(first: Counted, objective: TwoWayObjective) -> list[Cut]:
    ranges = first.ranges
    ends = np.searchsorted(ranges.slot, np.arange(objective.slots + 1))
    cuts = [BEATEN] * objective.slots
    for slot, alone in enumerate(objective.edgeless()):
        names, order = named_order(ranges.low[ends[slot] : ends[slot + 1]], first.probe.column.type)
        cuts[slot] = Subsets(objective, slot, ranges.sums[:, ends[slot] + order], names).best(alone)
    return cuts
