"""A scorecard, as tables, a picture, a report, SQL and a file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, get_args

from streamsplit import limits
from streamsplit.check.reference import Reference, values_of
from streamsplit.display.report import Section
from streamsplit.display.view import View
from streamsplit.model.contract import Model
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike, check_number
from streamsplit.predict.columns import NewColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.scorecard import ScoreValue, columns, report, text
from streamsplit.scorecard.card import Card, ScorecardFeature, Scores, p_value
from streamsplit.scorecard.file import (
    SCORECARD,
    ScorecardFields,
    format_of,
    read_scorecard,
    scorecard_fields,
)
from streamsplit.scorecard.performance import Rows, calibration, strategy
from streamsplit.scorecard.reasons import spelled
from streamsplit.scorecard.reference import score_metrics, scorecard_references
from streamsplit.values.text import harmless

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DERIVED = ("metrics", "calibration", "strategy", "holdout_calibration", "holdout_strategy")


class Scorecard(Model):
    """A row's score is `base_points` plus the points of its bin in each of `features`."""

    model_kind = SCORECARD
    sql_values = get_args(ScoreValue)
    optional_columns = frozenset(["p_value", "vif"])

    def __init__(self, card: Card, scores: Scores, held_out: Scores | None = None) -> None:
        self._card = card
        self._scores = scores
        self._held_out = held_out
        outcome = card.fit_info.outcome
        self.target: str = outcome.column.name
        self.classes: list[Any] = list(outcome.values)
        self.positive: Any = outcome.values[card.event]
        self.intercept: float = card.intercept
        self.base_points: int = card.base_points
        self.features: list[ScorecardFeature] = list(card.features)
        """The features that have points, by falling IV."""
        self.left_out: list[dict[str, str]] = [
            {"feature": name, "reason": spelled(why)} for name, why in card.left_out.items()
        ]
        self.metrics = values_of(score_metrics(card, scores))
        """`auc`, `gini` and `ks`, of the whole points on the rows that it was fitted to."""
        self.calibration: Rows = calibration(card, scores, scores)
        """For each tenth of the score: its `rows`, and the events `expected` and `observed`."""
        self.strategy: Rows = strategy(card, scores, scores)
        """For some values of `score`: the share `approved`, `event_rate` and `events_avoided`."""
        self.holdout_calibration = calibration(card, scores, held_out) if held_out else None
        self.holdout_strategy = strategy(card, scores, held_out) if held_out else None

    @property
    def fit_info(self) -> FitInfo:
        return self._card.fit_info

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        return cls(*read_scorecard(fields, fit_info))

    def _fields(self) -> ScorecardFields:
        derived = {name: value for name in _DERIVED if (value := getattr(self, name))}
        return scorecard_fields(self._card, self._scores, self._held_out, derived)

    @property
    def _format(self) -> int:
        return format_of(self._card)

    def outputs(self) -> list[NewColumn]:
        return [columns.score_column(self._card), columns.probability_column(self._card)]

    def reason_columns(self, reasons: int) -> list[NewColumn]:
        check_number("reasons", reasons, 0, limits.REASONS)
        return columns.reason_columns(self._card, reasons)

    def unseen_rows(self) -> list[UnseenRows]:
        return [unseen for feature in self.features for unseen in feature.bins.unseen_rows()]

    def references(self) -> list[Reference]:
        return scorecard_references(self._card, self._scores)

    def to_polars(self) -> "pl.DataFrame":
        """Returns one row for the base points, whose `feature` is null, then one for each bin."""
        import polars as pl

        def row_of(feature: str | None, points: list[int], value: float, error: float) -> Any:
            fields = {"points": points, "coefficient": value, "standard_error": error}
            return pl.DataFrame(
                {"feature": pl.Series([feature] * len(points), dtype=pl.String), **fields}
            )

        frames = [row_of(None, [self.base_points], self.intercept, self._card.intercept_error)]
        tests: list[tuple[float, float | None]] = [
            (p_value(self.intercept, self._card.intercept_error), None)
        ]
        for feature in self.features:
            first = row_of(
                feature.feature, feature.points, feature.coefficient, feature.standard_error
            )
            frames.append(first.hstack(feature.bins.to_polars().drop("above", "at_most")))
            tests += [(feature.p_value, feature.vif)] * len(feature.points)
        frame: pl.DataFrame = pl.concat(frames, how="diagonal_relaxed")
        leading = ["feature", "bin", "range"]
        last = pl.DataFrame(tests, {"p_value": pl.Float64, "vif": pl.Float64}, orient="row")
        return frame.select(*leading, pl.exclude(leading)).hstack(last)

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the scores of each class, above the event rate along the score."""
        from streamsplit.scorecard.plot import plot_scores

        return plot_scores(self._card, self._scores, path, ax)

    def _view(self, most: int | None) -> View:
        card = self._card
        view = text.points_view(card)
        view.above = list(map(harmless, text.opening(card, self._scores, self.metrics)))
        view.details = [
            text.coefficients_view(card),
            *[text.left_out_view(card)] * bool(card.left_out),
        ]
        return view

    def _terms(self) -> dict[str, str]:
        return super()._terms() | report.TERMS

    def _own_sections(self) -> Sequence[Section]:
        return report.Report(self._card, self._scores, self._held_out, self.holdout).sections()
