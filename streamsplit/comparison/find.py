"""Grows the segments, a level of shared scans at a time, until the rest is chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from streamsplit import limits
from streamsplit.comparison.objective import (
    ChangeGoal,
    LeakGoal,
    RolloutGoal,
    SeparationGoal,
    rows_and_total,
)
from streamsplit.comparison.segment import Cell, Cells, SegmentNode
from streamsplit.comparison.significance import SplitStatistics
from streamsplit.comparison.target import ROWS, SQUARES, SidedTarget, by_side
from streamsplit.display.outcomes import Tally
from streamsplit.errors import DataError, UsageError, flag, warn
from streamsplit.evidence.size import Evidence
from streamsplit.runtime import monitor
from streamsplit.search import rounds
from streamsplit.search.categories import named_order
from streamsplit.search.chance import TRIES_OF_A_THRESHOLD, log_tail_of_best
from streamsplit.search.growth import GrowingNode, route_to_slots, waiting_leaves
from streamsplit.search.job import Counted, Job
from streamsplit.search.objective import EPSILON, LIMIT_SLACK, Goal
from streamsplit.search.probes import Probe
from streamsplit.search.pruning import BestEdge
from streamsplit.search.subsets import Subsets
from streamsplit.search.targets import EventTarget, NumberTarget
from streamsplit.search.two_way import BEATEN, Cut, TwoWayObjective
from streamsplit.split.find import min_leaf_counts, seen_in
from streamsplit.split.question import Question
from streamsplit.stats.leaks import parts_leak, warn_of_leak
from streamsplit.table.first_round import FirstRound
from streamsplit.table.numbers import centred_on
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.seen import Seen
from streamsplit.values.conditions import Condition
from streamsplit.values.public import to_text
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array, Column, Problem

MIN_LEAF = 100
_WEIGHTED_LEAF_SHARE = 0.05
# A change of rate needs this share of the least segment, and so many rows, in each of four cells.
_CELL_SHARE = 0.25
_CELL_ROWS = 10
# A feature that parts the sides this cleanly explains nothing: it is the sides by another name.
SEPARATION = 0.95
# A rollout that scores under this share of what could stand out explains no other split away.
_LEAST_OF_A_ROLLOUT = 0.1


@dataclass
class _Rows:
    """What is known of a node."""

    sums: Array
    """The target's sums: (width,)."""
    centre: float
    """What those sums took off each y."""
    spread: float
    """At least the standard deviation of y, whatever rounding did to the sums."""
    question: Question | None = None

    def tests(self) -> list[Condition]:
        return self.question.conditions if self.question else []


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

    def __init__(
        self, table: Table, population: Population, target: SidedTarget, alpha: float
    ) -> None:
        self._table = table
        self._population = population
        self._target = target
        self._alpha = alpha
        self._columns = list(table.features)
        self._first = FirstRound(table, population, refuse_ids=True)
        evidence = population.outcome.evidence
        totals = population.totals[:, 0].tolist()
        self._design_effect = evidence.design_effect
        self._row_count = evidence.of_row(totals) / population.weighing.weight_of_a_count()
        """What a usual row counts as."""
        least_rows: float = MIN_LEAF
        if population.outcome.weighted:
            # A row of a table of rates may stand for many, and the table be short.
            rows = sum(totals) / self._row_count
            least_rows = min(MIN_LEAF, max(_WEIGHTED_LEAF_SHARE * rows, 2 * _CELL_ROWS))
        min_leaf = least_rows * self._row_count
        min_cell = _CELL_SHARE * min_leaf * self._design_effect
        if table.settings.min_leaf:
            min_leaf = float(min_leaf_counts(table, population)[0])
            min_cell = _CELL_SHARE * min_leaf
        fewest = _CELL_ROWS * self._row_count * self._design_effect
        self._goal = ChangeGoal(min_leaf, max(min_cell, fewest))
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
        [rows] = self._nodes_of(sums, self._target.centre(0))
        root = GrowingNode(rows, self._can_split(rows))
        while nodes := waiting_leaves(root, max_depth, max_leaves):
            if len(nodes) > limits.TREE_NODES:
                raise DataError(
                    f"more than {limits.TREE_NODES:,} segments are to be split at once, which is "
                    f"the limit; lower {flag('--max-depth')}"
                )
            with monitor.doing(f"level {len(nodes[0].path) + 1}"):
                self._split(self._job(job, root, nodes), nodes)
        return self._finished(root)

    def _nodes_of(self, branches: Array, centre: float) -> list[_Rows]:
        """Returns a node's content for each column of `branches` (width, nodes)."""
        both = by_side(branches).sum(axis=1)
        unsure = 64 * EPSILON * both[SQUARES].sum() / both[ROWS]
        spreads = np.sqrt(_variances(both) + unsure)
        return [
            _Rows(sums, centre, spread) for sums, spread in zip(branches.T, spreads, strict=True)
        ]

    def _can_split(self, rows: _Rows) -> bool:
        sides = self._population.weighing.weights(self._target.counts(rows.sums))
        has_room = self._target.rows(rows.sums) >= 2 * self._goal.min_leaf * (1 - LIMIT_SLACK)
        return bool(sides.all() and has_room and rows.spread)

    def _job(self, job: Job, root: GrowingNode[_Rows], nodes: list[GrowingNode[_Rows]]) -> Job:
        sums = np.column_stack([node.content.sums for node in nodes])
        target = self._target
        if isinstance(target.inner, NumberTarget):
            rows, total = (by_sides.sum(axis=0) for by_sides in rows_and_total(sums))
            mean = np.array([node.content.centre for node in nodes]) + total / rows
            spread = np.array([node.content.spread for node in nodes])
            target = replace(target, inner=centred_on(target.inner, mean, spread, rows))
        route = route_to_slots(root, {node: slot for slot, node in enumerate(nodes)}, _Rows.tests)
        scope = replace(job.scope, target=target, grouping=route, slots=len(nodes))
        return replace(job, scope=scope, totals=target.counts(sums))

    def _split(self, job: Job, nodes: list[GrowingNode[_Rows]]) -> None:
        # The nodes of a level share alpha, so that depth does not multiply false finds.
        alpha = np.array([self._alpha / 2 ** len(node.path) for node in nodes])
        candidates: list[list[_Candidate]] = [[] for _ in nodes]
        rollout = RolloutGoal(self._goal.min_leaf, self._goal.min_cell)
        for found in self._first.scans(job, list(self._columns)):
            firsts = self._usable(job, found, is_root=not nodes[0].path)
            floors = [self._least_score(first, alpha) for first in firsts]
            asked = [
                _CutRequest(first, self._goal, f) for first, f in zip(firsts, floors, strict=True)
            ]
            asked += [_CutRequest(a.first, rollout, _LEAST_OF_A_ROLLOUT * a.floor) for a in asked]
            cuts = _best_cuts(job, asked)
            of_change = cuts[: len(firsts)]
            of_rollout = cuts[len(firsts) :]
            for first, usual, rollouts in zip(firsts, of_change, of_rollout, strict=True):
                for slot, of_slot in enumerate(candidates):
                    if usual[slot].score:
                        of_slot.append(
                            self._best_or_rollout(first, slot, usual[slot], rollouts[slot])
                        )
        target = job.scope.target
        assert isinstance(target, SidedTarget)
        for slot, node in enumerate(nodes):
            best = min(
                candidates[slot], key=lambda candidate: tie_key(candidate.log_chance), default=None
            )
            if best and best.log_chance <= math.log(alpha[slot] / len(self._columns)):
                sizes = self._population.weighing.weights(target.rows(best.cut.branches))
                node.content.question = Question.of(best.column, best.cut, sizes.tolist(), False)
                node.saving = -best.log_chance
                for child in self._nodes_of(best.cut.branches, target.centre(slot)):
                    node.add_child(child, self._can_split(child))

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
        assert isinstance(self._target.inner, EventTarget)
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
        noise = self._noise(by_side(first.present + first.missing).sum(axis=1))
        return np.asarray(0.999 * statistic * noise)

    def _noise(self, sums: Array) -> Array:
        """Returns a row's variance times what it counts as.

        `sums` is (sums of a side, things), and the result is (things,).
        """
        return np.asarray(_variances(sums) * self._row_counts(sums))

    def _row_counts(self, sums: Array) -> Array:
        counts = self._target.row_counts(sums)
        if counts is None:
            return np.full(sums.shape[1], self._row_count * self._design_effect)
        least = self._population.weighing.least_count()
        return np.asarray(np.maximum(np.nan_to_num(counts, posinf=0), least) * self._design_effect)

    def _best_or_rollout(self, first: Counted, slot: int, best: Cut, rollout: Cut) -> _Candidate:
        """Chooses the rollout's cut if its gap stands out at least as much, and else the best.

        Beside an old category, a new one would pass for a change in the rate of both.
        """
        found = self._candidate(first, slot, best)
        if not rollout.score:
            return found
        apart = self._candidate(first, slot, rollout)
        if apart.gap < found.statistic:
            return found
        return replace(apart, log_chance=min(apart.log_chance, found.log_chance))

    def _candidate(self, first: Counted, slot: int, cut: Cut) -> _Candidate:
        cells = by_side(cut.branches).reshape(-1, 4)
        noise = self._noise(cells.sum(axis=1, keepdims=True))[0]
        has_rates = bool(cells[ROWS].min() >= self._goal.min_cell * (1 - LIMIT_SLACK))
        if has_rates:
            # A rare event or a far value in a small cell shows in that cell's own variance.
            noise = max(noise, np.average(self._noise(cells), weights=1 / cells[ROWS]))
        column = first.probe.column
        categories = 0
        if not column.has_order:
            categories = int(np.sum(first.ranges.slot == slot) + first.missing[:, slot].any())
        evidence = SplitStatistics.of(cut.branches, has_rates)
        noise = noise or math.inf
        statistic = min(cut.score, evidence.rate + evidence.mix) / noise
        log_chance = log_tail_of_best(statistic, categories)
        return _Candidate(column, cut, statistic, log_chance, evidence.gap / noise)

    def _finished(self, node: GrowingNode[_Rows]) -> SegmentNode:
        cells = self._cells(node.content)
        if not node.opened:
            return SegmentNode(cells)
        return SegmentNode(cells, node.content.question, list(map(self._finished, node.children)))

    def _cells(self, node: _Rows) -> Cells:
        weighing = self._population.weighing
        sums = by_side(node.sums[:, None])[..., 0]
        counts, totals = (by_sides[:, 0] for by_sides in rows_and_total(node.sums[:, None]))
        is_rate = bool(self._population.outcome.classes)
        if is_rate:
            totals = np.where(weighing.weights(totals) > 0, totals, 0.0)
        stds = np.sqrt(_variances(sums))
        row_weights = tie_key(self._row_counts(sums) * weighing.weight_of_a_count())
        cells = []
        for side, rows in enumerate(weighing.weights(counts).tolist()):
            if not rows:
                cells.append(Cell(rows, None, 0.0, 1.0))
                continue
            mean = float(node.centre + totals[side] / counts[side])
            mean = min(mean, 1.0) if is_rate else mean
            cells.append(Cell(rows, mean, float(stds[side]), float(row_weights[side])))
        return cells


def _variances(sums: Array) -> Array:
    """Returns the variances of y, from (sums of a side, things)."""
    rows = np.maximum(sums[ROWS], np.finfo(np.float64).tiny)
    mean = (sums[NumberTarget.ABOVE] - sums[NumberTarget.BELOW]) / rows
    with np.errstate(all="ignore"):
        return np.asarray(np.fmax(sums[SQUARES] / rows - mean**2, 0))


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
