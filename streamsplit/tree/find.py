"""Grows a greedy tree, one level of shared scans at a time."""

from dataclasses import dataclass, replace

import numpy as np

from streamsplit import limits
from streamsplit.display.outcomes import Tally
from streamsplit.errors import DataError, flag
from streamsplit.runtime import monitor
from streamsplit.search.criteria import Criterion
from streamsplit.search.growth import GrowingNode, route_to_slots, waiting_leaves
from streamsplit.search.job import Job
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.splits import choose_feature
from streamsplit.search.targets import NumberTarget
from streamsplit.search.two_way import Cut
from streamsplit.split.find import Splitter
from streamsplit.split.result import Split
from streamsplit.table import vetting
from streamsplit.table.first_round import FirstRound
from streamsplit.table.numbers import centred_on
from streamsplit.table.opening import Table
from streamsplit.table.population import Population, count_population, slot_tallies
from streamsplit.table.sample_size import with_evidence
from streamsplit.table.seen import Seen
from streamsplit.values.conditions import Condition
from streamsplit.values.types import Array, Column, Problem


@dataclass
class NodeRows:
    """What is known of a node."""

    counts: Array
    """The class counts: (classes,), or (1,) for a numeric target."""
    tally: Tally
    split: Split | None = None

    def tests(self) -> list[Condition]:
        return self.split.finding.question.conditions if self.split else []


@dataclass(frozen=True)
class Grown:
    """A tree as the search leaves it."""

    root: GrowingNode[NodeRows]
    population: Population
    required: list[Column]
    """The features that a row must have to be in the tree."""
    seen: dict[Column, Seen]
    """What each feature that was searched held."""


def grow(
    table: Table, criterion: Criterion, min_gain: float, max_depth: int, max_leaves: float
) -> Grown:
    population = count_population(table)
    vetting.warn_of_ids(table, population.job.rows)
    columns = list(table.features)
    dropped = float(population.unlabelled[0])
    required: list[Column] = []
    if table.settings.missing == "drop":
        # A row is in or out of the whole tree, so that every node's children add up to it.
        everyone = population
        unordered = [column for column in columns if column.flaw or not column.has_order]
        for found in FirstRound(table, everyone, refuse_ids=True).scans(everyone.job, unordered):
            columns = _without(columns, {c: p for c, p in found.items() if isinstance(p, Problem)})
        required = columns
        population = count_population(table, required)
        ratio = everyone.weighing.weight_of_a_count() / population.weighing.weight_of_a_count()
        all_rows = (dropped + everyone.totals.sum()) * ratio
        dropped = max(0.0, all_rows - population.totals.sum())
    columns = _without(columns, {column: column.flaw for column in columns if column.flaw})
    population = with_evidence(table, population)
    splitter = Splitter(table, population, criterion, drop_missing=False, refuse_ids=not required)
    rows = NodeRows(population.totals[:, 0], slot_tallies(population)[0])
    grower = _TreeGrower(splitter, columns, rows, min_gain, dropped)
    while nodes := waiting_leaves(grower.root, max_depth, max_leaves):
        grower.search(nodes)
    return Grown(grower.root, population, required, splitter.seen)


def _without(columns: list[Column], problems: dict[Column, Problem]) -> list[Column]:
    return vetting.without(columns, problems, "grow a tree from")


class _TreeGrower:
    """Gives the nodes of one level after another their splits and children."""

    def __init__(
        self,
        splitter: Splitter,
        columns: list[Column],
        root: NodeRows,
        min_gain: float,
        dropped: float,
    ) -> None:
        self._splitter = splitter
        self._population = splitter.population
        self._columns = columns
        self._min_gain = min_gain
        self._dropped = dropped
        self.root = GrowingNode(root, self._can_split(root))

    def _can_split(self, rows: NodeRows) -> bool:
        has_room = rows.counts.sum() >= 2 * self._splitter.goal.min_leaf[0] * (1 - LIMIT_SLACK)
        return bool(has_room) and self._population.outcome.varies(rows.tally)

    def search(self, nodes: list[GrowingNode[NodeRows]]) -> None:
        if len(nodes) > limits.TREE_NODES:
            raise DataError(
                f"a level of the tree has more than {limits.TREE_NODES:,} nodes to split, which "
                f"is the limit; lower {flag('--max-depth')} or raise {flag('--min-leaf')}"
            )
        job = self._job(nodes)
        criterion = self._splitter.goal.criterion
        with monitor.doing(f"level {len(nodes[0].path) + 1}"):
            # C4.5 needs the gain of every feature, so under a ratio none may be dropped early.
            found = self._splitter.cuts(job, self._columns, rivals=not criterion.is_ratio)
            problems = {c: p for c, p in found.items() if isinstance(p, Problem)}
            if problems and nodes[0] is not self.root:
                column, problem = problems.popitem()
                raise problem.error(column)
            self._columns = _without(self._columns, problems)
            chosen: dict[int, tuple[Column, Cut]] = {}
            by_slot = zip(*(cuts for cuts in found.values() if isinstance(cuts, list)), strict=True)
            for slot, cuts in enumerate(by_slot):
                position = choose_feature(list(cuts), criterion, self._min_gain)
                if position is not None:
                    chosen[slot] = (self._columns[position], cuts[position])
            dropped = np.full(len(nodes), self._dropped if nodes[0] is self.root else 0.0)
            splits = self._splitter.splits(job, chosen, dropped)
        for column in dict.fromkeys(column for column, _ in chosen.values()):
            vetting.warn_of_chance(
                column,
                [cut for cut_on, cut in chosen.values() if cut_on == column],
                self._population.outcome.evidence.design_effect,
            )
        for slot, (_, cut) in chosen.items():
            node = nodes[slot]
            node.content.split = splits[slot]
            node.saving = cut.gain * node.content.counts.sum()
            counts = job.scope.target.counts(cut.branches).T
            for rows in map(NodeRows, counts, splits[slot].finding.tallies):
                node.add_child(rows, self._can_split(rows))

    def _job(self, nodes: list[GrowingNode[NodeRows]]) -> Job:
        job = self._population.job
        totals = np.column_stack([node.content.counts for node in nodes])
        target = job.scope.target
        if isinstance(target, NumberTarget):
            tallies = [node.content.tally for node in nodes]
            mean = np.array([t.mean for t in tallies])
            std = np.array([t.std for t in tallies])
            target = centred_on(target, mean, std, totals[0])
        slots = {node: slot for slot, node in enumerate(nodes)}
        route = route_to_slots(self.root, slots, NodeRows.tests)
        scope = replace(job.scope, target=target, grouping=route, slots=len(nodes))
        return replace(job, scope=scope, totals=totals)
