"""The gain at every threshold of one feature, or at an even choice of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from streamsplit import limits
from streamsplit.curve.points import EdgeThinner, admissible, score_edges
from streamsplit.curve.result import (
    CriterionScores,
    Curve,
    CurveTotals,
    points_frame,
    threshold_series,
)
from streamsplit.display.outcomes import Tally
from streamsplit.errors import DataError, flag
from streamsplit.search import rounds
from streamsplit.search.criteria import Criterion
from streamsplit.search.job import Counted
from streamsplit.search.pruning import BestEdge
from streamsplit.search.splits import SplitGoal, SplitObjective
from streamsplit.search.sweep import Edges, EdgeWalk, Sweep
from streamsplit.search.targets import NumberTarget, Target
from streamsplit.search.windows import Windows
from streamsplit.split.find import min_leaf_counts
from streamsplit.table.first_round import FirstRound
from streamsplit.table.opening import Table
from streamsplit.table.population import Population, count_population
from streamsplit.table.weighing import Weighing
from streamsplit.values.types import EXACT_IN_DOUBLE, Array

if TYPE_CHECKING:
    from streamsplit.runtime.frame_files import Write

POINTS = 2_000


def _tally(target: Target, weighing: Weighing, sums: Array) -> Tally:
    if not isinstance(target, NumberTarget):
        return Tally.of_classes(weighing.weights(sums).tolist())
    found = target.moments(sums[:, None], np.zeros(1, np.int64), sums[target.SQUARES])
    rows = weighing.weights(target.rows(sums)).item()
    return Tally(rows, mean=float(found.mean[0]), std=float(np.sqrt(found.variance[0])))


def _best_edge(sweep: Sweep, target: Target) -> Edges:
    [winner] = sweep.winners()
    return winner.edge if winner else Edges.none(target.width)


def trace_curve(table: Table, criteria: list[Criterion], every: bool) -> "CurveTracer":
    """Counts round one."""
    column = table.ordered_feature("a curve needs")
    population = count_population(table)
    first = FirstRound(table, population).one(population.job, column, extents=True)
    return CurveTracer(table, population, first, criteria, every)


class CurveTracer:
    """Goes on from round one to the points of a curve, held or streamed."""

    def __init__(
        self,
        table: Table,
        population: Population,
        first: Counted,
        criteria: list[Criterion],
        every: bool,
    ) -> None:
        self._column = first.probe.column
        self._every = every
        self._population = population
        self._job = population.job
        self._target = population.job.scope.target
        self._first = first
        ends = np.concatenate([first.ranges.low[:1], first.ranges.high[-1:]])
        if not self._column.type.ordered:
            ends = np.zeros(0)
        self._fits_double = bool((np.abs(ends.astype(np.float64)) < EXACT_IN_DOUBLE / 2).all())
        min_leaf = min_leaf_counts(table, population)
        drop = table.settings.missing == "drop"
        self._objectives = [
            SplitGoal(criterion, min_leaf, drop).objective(
                self._target, first.present, first.missing
            )
            for criterion in criteria
        ]

    def _admissible(self, consume: Callable[[Edges], None]) -> Callable[[Edges], None]:
        def send(edges: Edges) -> None:
            edges = admissible(self._objectives[0], edges)
            if len(edges):
                consume(edges)

        return send

    def _walk(self, consume: Callable[[Edges], None]) -> None:
        rounds.run(self._job, [rounds.EveryEdge(self._first, self._admissible(consume))])

    def _from_buckets(self) -> tuple[EdgeThinner, list[Edges]] | None:
        """Takes the edges between buckets, which are real candidates, and searches for the best."""
        value_type = self._column.type
        first = self._first
        is_float = value_type.family == "float"
        if (
            not first.probe.key
            or self._every
            or value_type.wide
            or not (is_float or self._fits_double)
        ):
            return None
        dtype = np.float64 if is_float else np.int64
        ranges = first.ranges
        thinner = EdgeThinner(self._target, POINTS)
        walk = EdgeWalk(Windows.whole(first.present), self._target, self._admissible(thinner.add))
        low = ranges.low.astype(dtype)
        high = ranges.high.astype(dtype)
        walk.add(replace(ranges, bucket=np.zeros_like(ranges.bucket), low=low, high=high))
        if thinner.seen < POINTS:
            return None
        searches = [BestEdge(first, objective.goal, self._target) for objective in self._objectives]
        for search in searches:
            search.ignore_edgeless()
        rounds.run(self._job, searches)
        return thinner, [_best_edge(search.sweep, self._target) for search in searches]

    def _from_values(self) -> tuple[EdgeThinner, list[Edges]]:
        most = POINTS
        if self._every:
            most = min(limits.CURVE_POINTS, limits.COUNTS // self._target.width)
        thinner = EdgeThinner(self._target, most)
        sweeps = list(map(Sweep, self._objectives))

        def consume(edges: Edges) -> None:
            thinner.add(edges)
            if self._every and thinner.seen > most:
                raise DataError(
                    f"the curve has more than {most:,} points, too many to hold; stream it to a "
                    f"Parquet or CSV file with {flag('-o')}"
                )
            for sweep in sweeps:
                sweep.add(edges)

        self._walk(consume)
        return thinner, [_best_edge(sweep, self._target) for sweep in sweeps]

    def _trace(
        self, objective: SplitObjective, edges: Edges, best: int | None = None
    ) -> CriterionScores:
        scores, missing_left = score_edges(objective, edges)
        for name in ("left_rows", "right_rows"):
            scores[name] = self._population.weighing.weights(scores[name])
        return CriterionScores(
            objective.criterion, scores, missing_left if objective.has_missing[0] else None, best
        )

    def curve(self) -> Curve:
        thinner, bests = self._from_buckets() or self._from_values()
        edges = thinner.edges(bests)
        traces = [
            self._trace(
                objective,
                edges,
                int(np.argmax(edges.lower == best.lower[0])) if len(best) else None,
            )
            for objective, best in zip(self._objectives, bests, strict=True)
        ]
        tally = partial(_tally, self._target, self._population.weighing)
        totals = CurveTotals(self._first.present[:, 0], self._first.missing[:, 0], tally)
        return Curve(
            self._column, self._population.outcome, edges, totals, traces, self._fits_double
        )

    def write(self, write: "Write") -> None:
        def consume(edges: Edges) -> None:
            thresholds = threshold_series(self._column.type, edges, self._fits_double)
            write(points_frame(thresholds, [self._trace(o, edges) for o in self._objectives]))

        if not self._every:
            write(self.curve().to_polars())
            return
        # So that a feature with no threshold still gives a file, with its header.
        consume(Edges.none(self._target.width))
        self._walk(consume)
