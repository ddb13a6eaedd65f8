"""Impurity and gain at each threshold of one feature."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from streamsplit.display.figures import count_text, gain_text, score_text
from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.display.result import PlottedResult
from streamsplit.display.view import View
from streamsplit.options import PathLike
from streamsplit.search.criteria import Criterion
from streamsplit.search.sweep import Edges
from streamsplit.search.threshold import float_midpoints, midpoint, tick_midpoints
from streamsplit.values.public import short_threshold, to_json, to_python, to_text
from streamsplit.values.types import Array, Column, Plain, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from streamsplit.curve.plot import Steps

_POINTS_DRAWN = 4_000
_MOST_STEPS = 60


@dataclass(frozen=True)
class CurvePoint:
    """One threshold under one criterion."""

    threshold: Any
    left_rows: float
    right_rows: float
    left_impurity: float
    right_impurity: float
    impurity: float
    gain: float
    criterion: str
    missing: str | None = None
    """Where the rows without x went, `left` or `right`, if there were any."""


@dataclass(frozen=True)
class CriterionScores:
    """One criterion's scores, as an array (edges,) for each field of a point."""

    criterion: Criterion
    scores: dict[str, Array]
    missing_left: Array | None
    """For each edge, whether the rows without x go left; None if there are none."""
    best: int | None = None


@dataclass(frozen=True)
class CurveTotals:
    """The sums (width,) of the rows with an x and of those without, and how to read sums."""

    present: Array
    missing: Array
    tally: Callable[[Array], Tally]


def threshold_series(value_type: ValueType, edges: Edges, fits_double: bool) -> "pl.Series":
    """Returns `midpoint` of every edge at once, in a type that does not depend on the edges."""
    import polars as pl

    from streamsplit.values.polars import dtype_of, from_carrier

    lower = edges.lower
    upper = edges.upper
    if value_type.family == "float":
        return pl.Series(float_midpoints(lower, upper, value_type.bits))
    if value_type.family == "integer" and fits_double:
        return pl.Series((lower.astype(np.float64) + upper.astype(np.float64)) / 2)
    if not value_type.wide:
        unbounded = (lower == -value_type.infinity) | (upper == value_type.infinity)
        middle = np.where(
            unbounded & (value_type.family != "integer"),
            lower,
            tick_midpoints(value_type, lower, upper),
        )
        return from_carrier(value_type, pl.Series(middle))
    if value_type.family == "integer" or (value_type.precision or 38) < 38:
        digits = pl.Decimal(38, (value_type.scale or 0) + 1)
        ends = [
            pl.Series(end.astype(str)).cast(
                digits if value_type.precision else dtype_of(value_type)
            )
            for end in (lower, upper)
        ]
        if value_type.precision:
            return (ends[0] + (ends[1] - ends[0]) * pl.Series([Decimal("0.5")])).cast(digits)
        return ends[0] // 2 + ends[1] // 2 + ends[0] % 2 * (ends[1] % 2)
    # No polars type has room for the midpoint's extra digit.
    spell = np.frompyfunc(
        lambda a, b: to_text(
            value_type, midpoint(value_type, value_type.plain(a), value_type.plain(b))
        ),
        2,
        1,
    )
    return pl.Series(spell(lower, upper).tolist(), dtype=pl.String)


def points_frame(thresholds: "pl.Series", traces: Sequence[CriterionScores]) -> "pl.DataFrame":
    import polars as pl

    return pl.concat(
        pl.DataFrame({"threshold": thresholds, **trace.scores}).with_columns(
            criterion=pl.lit(trace.criterion.name),
            missing=pl.lit(None, pl.String)
            if trace.missing_left is None
            else pl.Series(["right", "left"]).gather(trace.missing_left.astype(np.uint32)),
        )
        for trace in traces
    )


class Curve(PlottedResult, Sequence[CurvePoint]):
    """Points in order of threshold; with several criteria, one criterion after another."""

    def __init__(
        self,
        column: Column,
        outcome: Outcome,
        edges: Edges,
        totals: CurveTotals,
        traces: list[CriterionScores],
        fits_double: bool,
    ) -> None:
        self._column = column
        self._outcome = outcome
        self._edges = edges
        self._totals = totals
        self._traces = traces
        self._fits_double = fits_double
        self._positions = range(len(edges) * len(traces))
        """The positions of its points in the whole curve, of which it may be a slice."""
        self.feature: str = column.name

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> CurvePoint: ...

    @overload
    def __getitem__(self, index: slice) -> "Curve": ...
    def __getitem__(self, index: int | slice) -> "CurvePoint | Curve":
        if not isinstance(index, slice):
            return self._point(self._positions[index])
        fewer = copy(self)
        fewer._positions = self._positions[index]
        return fewer

    def __iter__(self) -> Iterator[CurvePoint]:
        return map(self._point, self._positions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Curve | list) and list(self) == list(other)

    def __hash__(self) -> int:
        return hash((self.feature, len(self)))

    def __add__(self, other: Sequence[CurvePoint]) -> list[CurvePoint]:
        return [*self, *other]

    def _point(self, position: int) -> CurvePoint:
        fields = self._fields(position)
        [threshold] = to_python(self._column.type, fields["threshold"])
        return CurvePoint(**fields | {"threshold": threshold})

    @property
    def best(self) -> CurvePoint | None:
        """The best threshold under the first criterion, if there is any threshold."""
        position = self._traces[0].best
        if position is None:
            return None
        return self._point(position) if position in self._positions else None

    def to_dicts(self) -> list[dict[str, Any]]:
        points = map(self._fields, self._positions)
        return [
            point | {"threshold": to_json(self._column.type, point["threshold"])}
            for point in points
        ]

    def to_polars(self) -> "pl.DataFrame":
        thresholds = threshold_series(self._column.type, self._edges, self._fits_double)
        return points_frame(thresholds, self._traces)[np.array(self._positions, np.int64)]

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws impurity against threshold above class shares or means, on `ax` if given."""
        from streamsplit.curve.plot import Line, draw_curve
        from streamsplit.display.canvas import positions

        edges = np.unique(np.array(self._positions, np.int64) % max(len(self._edges), 1))
        size = len(edges)
        bests = [trace.best for trace in self._traces if trace.best is not None]
        even = edges[np.linspace(0, size - 1, min(size, _POINTS_DRAWN)).astype(int)]
        drawn = np.unique([*even, *bests]).astype(int)
        x = positions(self._column.type, list(map(self._threshold, drawn)))
        lines = [
            Line(
                t.scores["impurity"][drawn],
                int(np.searchsorted(drawn, t.best)),
                self._verdict(t, t.best),
            )
            for t in self._traces
            if t.best is not None
        ]
        steps = self._steps(drawn, x) if size else None
        return draw_curve(self._column, self._outcome.column.name, x, lines, steps, path, ax)

    def _steps(self, drawn: Array, x: Array) -> "Steps":
        from streamsplit.curve.plot import Steps

        outcome = self._outcome
        present = self._totals.present
        left = self._edges.left[:, drawn]
        # Each class gets steps of its own, of about equal rows, so that a rare one is not
        # averaged away. A numeric target has its rows as its first sum.
        counts = left if outcome.classes else left[:1]
        ends = {0, len(drawn) - 1}
        for running in counts:
            steps = int(np.clip(np.sqrt(running[-1]) / 2, 4, _MOST_STEPS / len(counts) + 4))
            ends |= set(
                np.searchsorted(running, np.linspace(0, running[-1], steps + 1)[1:-1]).tolist()
            )
        at = sorted(ends)
        between = np.diff(np.column_stack([left[:, at], present]), axis=1, prepend=0).clip(min=0)
        tallies = [self._totals.tally(sums) for sums in between.T]
        heights = [[n / (t.rows or 1) for n in t.counts] or [t.mean or 0.0] for t in tallies]
        # The rows beyond the outermost thresholds get a narrow step each.
        margin = (np.nanmax(x) - np.nanmin(x)) / 50 if np.isfinite(x).sum() > 1 else 1.0
        names = outcome.class_names
        return Steps(np.array([x[0] - margin, *x[at], x[-1] + margin]), np.array(heights).T, names)

    def _short(self, edge: int) -> str:
        value_type = self._column.type
        edges = self._edges
        ends = value_type.plain(edges.lower[edge]), value_type.plain(edges.upper[edge])
        return to_text(value_type, short_threshold(self._threshold(edge), *ends))

    def _verdict(self, trace: CriterionScores, edge: int) -> str:
        gain = trace.scores["gain"][edge]
        verdict = f"Best: {self.feature} <= {self._short(edge)}, {gain_text(trace.criterion, gain)}"
        return verdict if gain else f"{verdict} (gains nothing)"

    def _threshold(self, edge: int) -> Plain:
        value_type = self._column.type
        return midpoint(
            value_type,
            value_type.plain(self._edges.lower[edge]),
            value_type.plain(self._edges.upper[edge]),
        )

    def _fields(self, position: int) -> dict[str, Any]:
        number, edge = divmod(position, len(self._edges))
        trace = self._traces[number]
        scores = {name: values[edge].item() for name, values in trace.scores.items()}
        missing = (
            None if trace.missing_left is None else "left" if trace.missing_left[edge] else "right"
        )
        return {
            "threshold": self._threshold(edge),
            **scores,
            "criterion": trace.criterion.name,
            "missing": missing,
        }

    def _json(self) -> Any:
        return self.to_dicts()

    def view(self, most: int | None = None) -> View:
        outcome = self._outcome
        totals = self._totals
        size = self._outcome.size_word
        has_missing = self._traces[0].missing_left is not None
        several = len(self._traces) > 1
        rows = []
        for position in self._positions[:most]:
            point = self._fields(position)
            edge = position % len(self._edges)
            left = self._edges.left[:, edge]
            sides = {"left": left, "right": np.maximum(totals.present - left, 0)}
            if has_missing:
                sides[point["missing"]] = sides[point["missing"]] + totals.missing
            row = [
                self._short(edge),
                count_text(point["left_rows"]),
                count_text(point["right_rows"]),
            ]
            row += [outcome.gist(totals.tally(sums)) for sums in sides.values()]
            row += [score_text(point["impurity"]), score_text(point["gain"])]
            row += [
                point[name]
                for name, is_shown in (("missing", has_missing), ("criterion", several))
                if is_shown
            ]
            rows.append(row)
        headers = [
            "threshold",
            f"left {size}",
            f"right {size}",
            "left",
            "right",
            "impurity",
            "gain",
        ]
        headers += [
            name
            for name, is_shown in (("missing go", has_missing), ("criterion", several))
            if is_shown
        ]
        above = [self._verdict(t, t.best) for t in self._traces if t.best is not None]
        if not above:
            return View((), (), above=[f"{self.feature} has no admissible threshold"])
        above.append(f'"left" and "right" give {outcome.gist_name} on each side.')
        return View(headers, rows, range(7, len(headers)), above, optional=[5, 2])
