"""The gain at every threshold of one feature, or at an even choice of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack, overload

import numpy as np

from streamsplit import limits
from streamsplit.errors import DataError, UsageError
from streamsplit.options import Names, PathLike, SearchOptions, Settings, as_names
from streamsplit.plan.population import count_population
from streamsplit.plan.searcher import Searcher
from streamsplit.plan.table import open_table, ordered_feature
from streamsplit.results.curve import Curve, Trace, points_frame, threshold_series
from streamsplit.runtime.files import Write, check_output, stream_format, write_frames
from streamsplit.search.criteria import Criterion
from streamsplit.search.curve import Thinner, admissible, score_edges
from streamsplit.search.key import fit_key
from streamsplit.search.ranges import Ranges
from streamsplit.search.request import Probe
from streamsplit.search.rounds import Search, stream_edges, walk_whole
from streamsplit.search.scoring import Scorer
from streamsplit.search.sweep import Edges, Sweep
from streamsplit.values.types import EXACT_IN_DOUBLE, Column

POINTS = 2_000
_LEVEL = 13


@overload
def gain_curve(
    source: Any,
    feature: str,
    target: str,
    *,
    criterion: Names = "entropy",
    all: bool = False,
    output: None = None,
    **options: Unpack[SearchOptions],
) -> Curve: ...


@overload
def gain_curve(
    source: Any,
    feature: str,
    target: str,
    *,
    criterion: Names = "entropy",
    all: bool = False,
    output: PathLike,
    **options: Unpack[SearchOptions],
) -> None: ...


def gain_curve(
    source: Any,
    feature: str,
    target: str,
    *,
    criterion: Names = "entropy",
    all: bool = False,
    output: PathLike | None = None,
    **options: Unpack[SearchOptions],
) -> Curve | None:
    """Every admissible threshold with its impurity and gain, if there are up to 2,000.

    Past that there are about 2,000, exactly scored and with the best among them, unless `all` is
    set. With `output` the points stream to that Parquet or CSV file instead of being returned.
    """
    settings = Settings.of(options, SearchOptions)
    criteria = [Criterion(name, settings.unit) for name in dict.fromkeys(as_names(criterion))]
    if not criteria:
        raise UsageError("no criterion was given")
    if output is not None:
        stream_format(output)
        check_output(output, source)
    with open_table(source, settings, target, [feature], exported=all) as table:
        column = ordered_feature(table, "a curve needs")
        searcher = Searcher(table, count_population(table), criteria[0], settings.missing == "drop")
        tracer = _Tracer(searcher, column, criteria, all)
        if output is None:
            return tracer.curve()
        produce = tracer.write_all if all else lambda write: write(tracer.curve().to_polars())
        write_frames(produce, output, table.workspace)
    return None


class _Tracer:
    def __init__(
        self, searcher: Searcher, column: Column, criteria: list[Criterion], every: bool
    ) -> None:
        self._searcher, self._column, self._every = searcher, column, every
        job = searcher.job
        self._classes = len(job.scope.classes)
        found = searcher.few_values(job, [column], least=2 * POINTS).get(column)
        self._ranges, scorer = found or self._count_cells()
        self._complete = found is not None
        ends = np.concatenate([self._ranges.low[:1], self._ranges.high[-1:]]).astype(np.float64)
        self._fits_double = bool((np.abs(ends) < EXACT_IN_DOUBLE / 2).all())
        lacking = job.totals - scorer.present if job.goal.drop_missing else scorer.missing
        self._scorers = [
            Scorer(replace(job.goal, criterion=c), scorer.present, lacking) for c in criteria
        ]

    def _count_cells(self) -> tuple[Ranges, Scorer]:
        table, job = self._searcher.table, self._searcher.job
        probe = Probe(self._column)
        if not self._every and table.settings.strategy != "full":
            level = min(_LEVEL, (job.budget.counts // self._classes).bit_length())
            probe = Probe(
                self._column, fit_key(table.sample([self._column], job.rows)[1][0]), level
            )
        [(ranges, missing)] = job.count_cells([probe], extents=True)
        return ranges, job.scorer(ranges, missing)

    def _walk(self, consume: Callable[[Edges], None], ranges: Ranges | None = None) -> None:
        """Every admissible edge, or only those between the given ranges."""
        scorer = self._scorers[0]

        def send(edges: Edges) -> None:
            edges = admissible(scorer, edges)
            if len(edges):
                consume(edges)

        if ranges is not None or self._complete:
            ranges = self._ranges if ranges is None else ranges
            walk_whole(scorer, send).add(replace(ranges, cell=np.zeros_like(ranges.cell)))
        else:
            stream_edges(self._searcher.job, [Search(self._column, None, scorer)], [send])

    def _from_cells(self) -> tuple[Thinner, list[Edges]] | None:
        """Cell edges are real candidates; a pruned search adds the best. No value is fetched."""
        kind, job = self._column.type, self._searcher.job
        if (
            self._complete
            or self._every
            or kind.wide
            or not (self._fits_double or kind.family == "float")
        ):
            return None
        dtype = np.float64 if kind.family == "float" else np.int64
        thinner, ranges = Thinner(self._classes, POINTS), self._ranges
        self._walk(
            thinner.add,
            replace(ranges, low=ranges.low.astype(dtype), high=ranges.high.astype(dtype)),
        )
        if thinner.seen < POINTS:
            return None
        bests = []
        for scorer in self._scorers:
            [[cut]] = self._searcher.cuts([self._column], replace(job, goal=scorer.goal))
            if cut.kind != "threshold":
                return None
            left = np.maximum(cut.branches[:, :1] - scorer.missing * (cut.missing_branch == 0), 0)
            lower, upper = (np.array([kind.carried(end)], dtype) for end in (cut.lower, cut.upper))
            bests.append(Edges(np.zeros(1, np.int64), left, lower, upper))
        return thinner, bests

    def _from_values(self) -> tuple[Thinner, list[Edges]]:
        most = min(limits.CURVE_POINTS, limits.COUNTS // self._classes) if self._every else POINTS
        thinner, sweeps = Thinner(self._classes, most), list(map(Sweep, self._scorers))

        def consume(edges: Edges) -> None:
            thinner.add(edges)
            if self._every and thinner.seen > most:
                raise DataError(
                    f"the curve has more than {most:,} points, too many to hold; "
                    "stream it to a Parquet or CSV file with -o"
                )
            for sweep in sweeps:
                sweep.add(edges)

        self._walk(consume)
        return thinner, [sweep.best_edge() for sweep in sweeps]

    def _trace(self, scorer: Scorer, edges: Edges, best: int | None = None) -> Trace:
        scores = score_edges(scorer, edges)
        for name in ("left_rows", "right_rows"):
            scores[name] = self._searcher.population.weights(scores[name])
        return Trace(scorer.goal.criterion, scores, best)

    def curve(self) -> Curve:
        thinner, bests = self._from_cells() or self._from_values()
        edges = thinner.edges(bests)
        traces = [
            self._trace(
                scorer, edges, int(np.argmax(edges.lower == best.lower[0])) if len(best) else None
            )
            for scorer, best in zip(self._scorers, bests, strict=True)
        ]
        classes, present = self._searcher.population.classes, self._scorers[0].present
        return Curve(self._column, classes, edges, present, traces, self._fits_double)

    def write_all(self, write: Write) -> None:
        def consume(edges: Edges) -> None:
            thresholds = threshold_series(self._column.type, edges, self._fits_double)
            write(
                points_frame(thresholds, [self._trace(scorer, edges) for scorer in self._scorers])
            )

        # So that a feature with no threshold still gives a file, with its header.
        consume(Edges.none(self._classes))
        self._walk(consume)
