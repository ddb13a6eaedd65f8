"""A scorecard, as tables, a picture, a report, SQL and a file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, get_args

from streamsplit import limits
from streamsplit.check.reference import Reference, values_of
from streamsplit.check.text import holdout_view
from streamsplit.display.report import Section
from streamsplit.display.view import View
from streamsplit.model.contract import Model
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike, check_number
from streamsplit.predict.columns import NewColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.scorecard import ScoreValue, columns, text
from streamsplit.scorecard.card import Card, ScorecardFeature, Scores
from streamsplit.scorecard.file import SCORECARD, ScorecardFields, read_scorecard, scorecard_fields
from streamsplit.scorecard.reference import score_metrics, scorecard_references
from streamsplit.values.text import harmless

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Scorecard(Model):
    """A row's score is `base_points` plus the points of its bin in each of `features`."""

    model_kind = SCORECARD
    sql_values = get_args(ScoreValue)

    def __init__(self, card: Card, scores: Scores) -> None:
        self._card = card
        self._scores = scores
        outcome = card.fit_info.outcome
        self.target: str = outcome.column.name
        self.classes: list[Any] = list(outcome.values)
        self.positive: Any = outcome.values[card.event]
        self.intercept: float = card.intercept
        self.base_points: int = card.base_points
        self.features: list[ScorecardFeature] = list(card.features)
        """The features that have points, by falling IV."""
        self.left_out: list[dict[str, str]] = [
            {"feature": name, "reason": why} for name, why in card.left_out.items()
        ]
        self.metrics = values_of(score_metrics(card, scores))
        """`auc`, `gini` and `ks`, of the whole points on the rows that it was fitted to."""

    @property
    def fit_info(self) -> FitInfo:
        return self._card.fit_info

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        return cls(*read_scorecard(fields, fit_info))

    def _fields(self) -> ScorecardFields:
        return scorecard_fields(self._card, self._scores, self.metrics)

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
        for feature in self.features:
            first = row_of(
                feature.feature, feature.points, feature.coefficient, feature.standard_error
            )
            frames.append(first.hstack(feature.bins.to_polars().drop("above", "at_most")))
        frame: pl.DataFrame = pl.concat(frames, how="diagonal_relaxed")
        leading = ["feature", "bin", "range"]
        return frame.select(*leading, pl.exclude(leading))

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

    def _own_sections(self) -> Sequence[Section]:
        card = self._card
        no_holdout = View((), (), above=["No rows were held out, so these figures are optimistic."])
        sections = [
            Section("Summary", View((), (), above=text.opening(card, self._scores, self.metrics))),
            Section("Points", text.points_view(card)),
            Section("Scores", text.bands_view(card, self._scores), self.plot),
            Section("On held-out rows", holdout_view(self.holdout) if self.holdout else no_holdout),
            Section("The regression", text.coefficients_view(card)),
            *[Section("What was left out", text.left_out_view(card))] * bool(card.left_out),
        ]
        for feature in self.features:
            view = View(text.POINTS_HEADERS, text.points_rows(feature))
            sections.append(Section(f"Feature: {feature.feature}", view, feature.bins.plot))
        return sections
