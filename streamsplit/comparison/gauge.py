"""What the search for segments needs to know of the figure that is compared."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from streamsplit.comparison.segment import Cells
from streamsplit.comparison.sum_target import SumTarget
from streamsplit.comparison.target import SidedTarget
from streamsplit.search.objective import LIMIT_SLACK, Goal
from streamsplit.search.targets import Target
from streamsplit.search.two_way import Cut, TwoWayObjective
from streamsplit.split.find import min_leaf_counts
from streamsplit.split.question import Question
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.values.conditions import Condition
from streamsplit.values.types import Array, Column

MIN_LEAF = 100
_SHORT_TABLE_SHARE = 0.05
# A change of rate needs this share of the least segment in each of four cells.
_CELL_SHARE = 0.25


@dataclass(frozen=True)
class CutBranch:
    """One of the two branches of a cut."""

    column: Column
    cut: Cut
    number: int


@dataclass
class SegmentRows:
    """What is known of a node."""

    sums: Array
    """The target's sums: (width,)."""
    centre: float
    """What those sums took off each y."""
    spread: float
    """At least the standard deviation of y, whatever rounding did to the sums."""
    question: Question | None = None
    path: tuple[CutBranch, ...] = ()

    def tests(self) -> list[Condition]:
        return self.question.conditions if self.question else []


class Gauge(ABC):
    """Scores and tests the splits of one kind of figure. Sums are those of its `target`."""

    target: SidedTarget | SumTarget
    goal: Goal[TwoWayObjective]
    rollout: Goal[TwoWayObjective] | None = None
    """The goal of setting apart what is new or gone, if `goal` may not do so."""

    def __init__(
        self, table: Table, population: Population, cell_rows: int, may_be_short: bool
    ) -> None:
        """Sets the least segment and cell, in counts. A cell needs `cell_rows` independent rows.

        If the table `may_be_short`, as where a row stands for many, a segment may have fewer rows.
        """
        self.population = population
        evidence = population.outcome.evidence
        totals = population.totals[:, 0].tolist()
        self.design_effect = evidence.design_effect
        self.row_count = evidence.of_row(totals) / population.weighing.weight_of_a_count()
        """What a usual row counts as."""
        least_rows: float = MIN_LEAF
        if may_be_short:
            rows = sum(totals) / self.row_count
            least_rows = min(MIN_LEAF, max(_SHORT_TABLE_SHARE * rows, 2 * cell_rows))
        self.min_leaf = least_rows * self.row_count
        min_cell = _CELL_SHARE * self.min_leaf * self.design_effect
        if table.settings.min_leaf:
            self.min_leaf = float(min_leaf_counts(table, population)[0])
            min_cell = _CELL_SHARE * self.min_leaf
        self.min_cell = max(min_cell, cell_rows * self.row_count * self.design_effect)

    def can_split(self, rows: SegmentRows) -> bool:
        sides = self.population.weighing.weights(self.target.counts(rows.sums))
        has_room = self.target.rows(rows.sums) >= 2 * self.min_leaf * (1 - LIMIT_SLACK)
        return bool(sides.all() and has_room and rows.spread)

    @abstractmethod
    def nodes_of(self, branches: Array, target: Target, slot: int) -> list[SegmentRows]:
        """Returns a node for each column of `branches` (width, nodes), which `target` added up."""

    @abstractmethod
    def target_for(self, nodes: Sequence[SegmentRows]) -> Target:
        """Returns the target of a level whose slots are these nodes."""

    @abstractmethod
    def least_noise(self, sums: Array) -> Array:
        """Returns the score (slots,) that a statistic of 1 takes, from (width, slots)."""

    @abstractmethod
    def statistics(self, node: SegmentRows, column: Column, cut: Cut) -> tuple[float, float]:
        """Returns the statistic of a cut, and that for a gap between its branches' levels.

        Where there is nothing to find, each is about χ²(1), or less.
        """

    @abstractmethod
    def cells(self, node: SegmentRows) -> Cells: ...
