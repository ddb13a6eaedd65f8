"""A comparison, as a table, a picture, SQL and a file."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, Unpack, get_args

from streamsplit.check.reference import Reference
from streamsplit.check.result import Checks
from streamsplit.check.text import entity_text
from streamsplit.check.verdict import verdict_lines
from streamsplit.comparison import CompareValue
from streamsplit.comparison.file import (
    COMPARISON,
    ComparisonFields,
    comparison_fields,
    read_comparison,
)
from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.reference import changes_in, comparison_reference, unseen_rows_of
from streamsplit.comparison.segment import Change, Segment
from streamsplit.comparison.text import comparison_view, days_lines, headline
from streamsplit.display.view import View
from streamsplit.display.words import path_in_words
from streamsplit.errors import UsageError, flag, for_caller
from streamsplit.keywords import public
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import require
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import CheckOptions, Names, PathLike
from streamsplit.predict.columns import AddedColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.values.conditions import merged
from streamsplit.values.public import from_text, to_python
from streamsplit.values.types import FLOAT64, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Comparison(Model):
    """How a rate, mean, ratio or total differs between two sides, and the `segments` behind that.

    Pairs are the baseline's, then the other side's. Segments come largest effect first.
    """

    model_kind = COMPARISON
    sql_values = get_args(CompareValue)

    def __init__(self, finding: ComparisonFinding) -> None:
        self._finding = finding
        outcome = finding.fit_info.outcome
        self._whole, parts = finding.own_changes()
        exact = dict(finding.root.walk())
        shown = dict(finding.root.walk(shown=True))
        self.segments: list[Segment] = [
            Segment(
                **vars(parts[number]),
                leaf=number,
                sql=finding.fit_info.dialect.all_of(merged(exact[leaf])),
                words=path_in_words(shown[leaf]),
            )
            for number, leaf in enumerate(finding.leaves)
        ]
        self.target: str = outcome.column.name
        self.positive: Any = None if finding.event is None else outcome.values[finding.event]
        self.between: str = finding.between.name
        self.baseline: Any = to_python(finding.between.type, finding.sides[0])[0]
        self.other: Any = to_python(finding.between.type, finding.sides[1])[0]
        self.features: list[str] = [column.name for column in finding.columns]
        """The columns that the segments ask about."""
        self.rows: list[float] = self._whole.rows
        self.mean: list[float | None] = self._whole.mean
        self.difference: float | None = self._whole.difference
        self.interval: list[float] | None = self._whole.interval
        self.rate_effect: float | None = self._whole.rate_effect
        self.mix_effect: float | None = self._whole.mix_effect
        self.relative: float | None = self._whole.relative
        self.per: str | None = finding.per
        self.per_total: list[float] | None = self._whole.per_total
        self.total: list[float] | None = self._whole.total
        self.volume_effect: float | None = self._whole.volume_effect

    @property
    def fit_info(self) -> FitInfo:
        return self._finding.fit_info

    @property
    def summary(self) -> str:
        """The sentence that its table opens with: of the held-out rows, if there are any."""
        return headline(*self._leading())

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        return cls(read_comparison(fields, fit_info))

    @classmethod
    def from_dict(cls, fields: Any) -> Self:
        comparison = super().from_dict(fields)
        for entry in comparison.holdout or ():
            require(len(entry.parts) == len(comparison.segments), "its holdout is of another model")
        # Reading the held-out figures here refuses a file that lacks one.
        require(comparison.summary, "it has no summary")
        return comparison

    @property
    def _format(self) -> int:
        return 2 if self._finding.is_summed else 1

    def _fields(self) -> ComparisonFields:
        return comparison_fields(self._finding, self._whole, self.segments)

    @public
    def check(
        self,
        source: Any,
        by: Names = (),
        *,
        require: Names = (),
        baseline: Any = None,
        other: Any = None,
        **options: Unpack[CheckOptions],
    ) -> Checks:
        """Works out the segments' figures on other rows, whose sides may be two other values."""
        restated = self._with_sides(baseline, other)
        return Model.check(restated, source, by, require=require, **options)

    def _with_sides(self, baseline: Any, other: Any) -> "Comparison":
        between = self._finding.between
        given = {"--baseline": baseline, "--other": other}
        sides = []
        for (option, value), fitted_side in zip(given.items(), self._finding.sides, strict=True):
            side = fitted_side if value is None else from_text(between.type, str(value))
            if side is None:
                raise UsageError(f"{flag(option)} {value!r} can be no value of {between.name!r}")
            sides.append(side)
        if sides[0] == sides[1]:
            raise UsageError(f"{flag('--baseline')} and {flag('--other')} are the same")
        return Comparison(replace(self._finding, sides=tuple(sides)))

    def outputs(self) -> list[AddedColumn]:
        route = self._finding.route()
        return [
            AddedColumn("leaf", route, ValueType("integer", 32), range(len(self.segments))),
            AddedColumn("difference", route, FLOAT64, [s.difference for s in self.segments]),
        ]

    def unseen_rows(self) -> list[UnseenRows]:
        unseen = unseen_rows_of(self._finding)
        return [] if unseen.route is None else [unseen]

    def references(self) -> list[Reference]:
        return [comparison_reference(self._finding)]

    def to_polars(self) -> "pl.DataFrame":
        """Returns one row for each segment. With a hold-out, it has its difference there too."""
        import polars as pl

        from streamsplit.display.frames import interval_series

        def column(name: str, dtype: Any = pl.Float64) -> pl.Series:
            return pl.Series(name, [getattr(segment, name) for segment in self.segments], dtype)

        def pair(name: str, dtype: Any) -> list[pl.Series]:
            return [
                pl.Series(f"{side}_{name}", [getattr(s, name)[i] for s in self.segments], dtype)
                for i, side in enumerate(("baseline", "other"))
            ]

        is_total = self._finding.is_total
        held_out = []
        if self.holdout is not None:
            parts = self.holdout[0].parts if self._is_held_out() else [{}] * len(self.segments)
            held_out = [
                pl.Series("holdout_difference", [p.get("difference") for p in parts], pl.Float64),
                *interval_series("holdout_interval", [p.get("interval") for p in parts]),
            ]
        return pl.DataFrame(
            [
                column("leaf", pl.Int64),
                column("words", pl.String),
                *pair("rows", pl.Int64 if isinstance(self.rows[0], int) else pl.Float64),
                *(pair("per_total", pl.Float64) if self.per is not None else []),
                *pair("total" if is_total else "mean", pl.Float64),
                column("difference"),
                *interval_series("interval", [segment.interval for segment in self.segments]),
                column("rate_effect"),
                column("volume_effect" if is_total else "mix_effect"),
                column("sql", pl.String),
                *held_out,
                column("relative"),
            ]
        )

    def _is_held_out(self) -> bool:
        return bool(self.holdout and self.holdout[0].metrics.get("difference") is not None)

    def _leading(self) -> tuple[ComparisonFinding, Change, list[Change]]:
        """Returns the figures to lead with: those of the held-out rows, if there are any."""
        if self.holdout and self._is_held_out():
            return replace(self._finding, days=None), *changes_in(self.holdout[0])
        return self._finding, self._whole, list(self.segments)

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws a waterfall from one side's value to the other's, with the two effects apart."""
        from streamsplit.comparison.plot import plot_waterfall

        note = ", on the held-out rows" if self._is_held_out() else ""
        return plot_waterfall(*self._leading(), note, path, ax)

    def _view(self, most: int | None) -> View:
        view = comparison_view(self._finding, self._whole, self.segments)
        notes = (view.details[-1] if view.details else view).below
        if dropped := self._finding.dropped:
            size = self.fit_info.outcome.size_text(dropped)
            notes.append(f"Left out: {size} on neither side, or with no target.")
        notes += days_lines(self._finding, self._whole)
        if len(self.segments) > 1:
            advice = "" if self.holdout else f" For fair ones, give {flag('--holdout')}."
            kind = "These rows chose the segments, so the segments' intervals are optimistic."
            notes.append(for_caller(kind + advice))
        return view

    def view(self, most: int | None = None) -> View:
        fitted = self._view(most)
        notes = (fitted.details[-1] if fitted.details else fitted).below
        notes += entity_text(self.entity, self.effective_rows)
        if not self.holdout:
            return fitted
        if not self._is_held_out():
            fitted.above.append("The held-out rows lack a side or a target, and so say nothing.")
            return fitted
        view = comparison_view(*self._leading())
        view.above += ["These figures are of the held-out rows.", *verdict_lines(self.holdout)]
        fitted.above = ["On the rows that chose the segments:"]
        fitted.below = (fitted.details[-1] if fitted.details else fitted).below
        fitted.details = []
        view.details.append(fitted)
        return view
