"""Impurity and gain at each threshold of one feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from streamsplit.options import PathLike
from streamsplit.results.classes import Classes
from streamsplit.results.result import Result
from streamsplit.results.view import View, count_text, gain_text, score_text
from streamsplit.search.criteria import Criterion
from streamsplit.search.sweep import Edges
from streamsplit.search.threshold import float_midpoints, midpoint, tick_midpoints
from streamsplit.values.public import to_json, to_python, to_text
from streamsplit.values.types import INFINITE_TICKS, Array, Column, Plain, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class CurvePoint:
    threshold: Any
    left_rows: float
    right_rows: float
    left_impurity: float
    right_impurity: float
    impurity: float
    gain: float
    criterion: str


@dataclass(frozen=True)
class Trace:
    """One criterion's scores, as an array for each field of a point."""

    criterion: Criterion
    scores: dict[str, Array]
    best: int | None = None


def threshold_series(value_type: ValueType, edges: Edges, fits_double: bool) -> "pl.Series":
    """`midpoint` for every edge at once, in a type that does not depend on which edges come."""
    import polars as pl

    from streamsplit.values.polars import dtype_of, from_carrier

    lower, upper = edges.lower, edges.upper
    if value_type.family == "float":
        return pl.Series(float_midpoints(lower, upper, value_type.bits))
    if value_type.family == "integer" and fits_double:
        return pl.Series((lower.astype(np.float64) + upper.astype(np.float64)) / 2)
    if not value_type.wide:
        unbounded = (lower == -INFINITE_TICKS) | (upper == INFINITE_TICKS)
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


def points_frame(thresholds: "pl.Series", traces: Sequence[Trace]) -> "pl.DataFrame":
    import polars as pl

    return pl.concat(
        pl.DataFrame({"threshold": thresholds, **trace.scores}).with_columns(
            criterion=pl.lit(trace.criterion.name)
        )
        for trace in traces
    )


class Curve(Result, Sequence[CurvePoint]):
    """Points in order of threshold; with several criteria, one criterion after another."""

    def __init__(
        self,
        column: Column,
        classes: Classes,
        edges: Edges,
        present: Array,
        traces: list[Trace],
        fits_double: bool,
    ) -> None:
        """`present` has the class counts of all the rows that have an x."""
        self._column, self._classes, self._edges = column, classes, edges
        self._present, self._traces, self._fits_double = present, traces, fits_double
        self.feature: str = column.name

    def __len__(self) -> int:
        return len(self._edges) * len(self._traces)

    @overload
    def __getitem__(self, index: int) -> CurvePoint: ...

    @overload
    def __getitem__(self, index: slice) -> list[CurvePoint]: ...

    def __getitem__(self, index: int | slice) -> CurvePoint | list[CurvePoint]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        fields = self._fields(chosen)
        return CurvePoint(
            **fields | {"threshold": to_python(self._column.type, fields["threshold"])[0]}
        )

    def __iter__(self) -> Iterator[CurvePoint]:
        return map(self.__getitem__, range(len(self)))

    @property
    def best(self) -> CurvePoint | None:
        """The best threshold under the first criterion, if there is any threshold."""
        position = self._traces[0].best
        return None if position is None else self[position]

    def to_dicts(self) -> list[dict[str, Any]]:
        points = map(self._fields, range(len(self)))
        return [
            point | {"threshold": to_json(self._column.type, point["threshold"])}
            for point in points
        ]

    def to_polars(self) -> "pl.DataFrame":
        return points_frame(
            threshold_series(self._column.type, self._edges, self._fits_double), self._traces
        )

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Impurity against threshold above class shares, also saved to `path` if one is given."""
        from streamsplit.results.plots import plot_curve

        return plot_curve(self, path)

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
        return {"threshold": self._threshold(edge), **scores, "criterion": trace.criterion.name}

    def _json(self) -> Any:
        return self.to_dicts()

    def _view(self, most: int | None = None) -> View:
        value_type = self._column.type
        above = [
            f"Best: {self.feature} <= {to_text(value_type, self._threshold(trace.best))}, "
            f"{gain_text(trace.criterion, trace.scores['gain'][trace.best])}"
            for trace in self._traces
            if trace.best is not None
        ]
        rows = []
        for position in range(len(self))[:most]:
            threshold, left, right, *scores, name = self._fields(position).values()
            cells = [
                to_text(value_type, threshold),
                count_text(left),
                count_text(right),
                *map(score_text, scores),
            ]
            rows.append([*cells, name])
        headers = [
            "threshold",
            *(name.replace("_", " ") for name in self._traces[0].scores),
            "criterion",
        ]
        return View(
            headers,
            rows,
            (len(headers) - 1,),
            above or [f"{self.feature} has no admissible threshold"],
        )
