"""Bins as a transformer, and a scorecard as a classifier."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.utils import validation

from streamsplit.bins.api import bin_features
from streamsplit.bins.options import MostBins, Trends
from streamsplit.errors import (
    DataError,
    StreamsplitWarning,
)
from streamsplit.options import Method
from streamsplit.scorecard.api import fit_scorecard
from streamsplit.sklearn.estimator import Estimator, without_chance_warnings
from streamsplit.sources.series import to_series
from streamsplit.table.vetting import warn_of_guessed_event
from streamsplit.values.types import Array


class _BinningEstimator(Estimator):
    """What the encoder and the scorecard share."""

    class_weight: Any
    # The defaults are here too, for the estimators that were pickled without them.
    groups: Any = None
    merge_small: bool = False
    alpha: float | None = None

    def _keywords(self, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
        """Returns the keywords for the function that the estimator wraps."""
        frame = self._frame(X, reset=True)
        y, weights = self._labels(y, sample_weight, self.class_weight)
        if len(self.classes_) < 2:
            raise DataError("weight of evidence needs two classes, and y has only one class")
        options = self.get_params()
        del options["class_weight"]
        if options["positive"] is None:
            options["positive"] = to_series(self.classes_)[-1]
        rows = self._rows(frame, y, weights)
        if weights is not None and self.class_weight is None and not (weights % 1).any():
            # To scikit-learn, a whole `sample_weight` is that many copies of the row.
            rows["count"] = rows.pop("weight")
        return dict(options | rows)


class WoeEncoder(base.TransformerMixin, _BinningEstimator):  # type: ignore[misc]
    """`bin_features` as a transformer. Once it is fitted, `binning_` is the `Binning`.

    Each feature becomes its weight of evidence, which is 0 for one that cannot be binned. With
    `min_iv`, weaker features are left out.
    """

    def __init__(
        self,
        *,
        method: Method = "optimal",
        trend: Trends | None = None,
        max_bins: MostBins = 10,
        min_leaf: float | str | None = None,
        min_iv: float = 0.0,
        special: Any = None,
        cuts: Any = None,
        groups: Any = None,
        merge_small: bool = False,
        alpha: float | None = None,
        positive: Any = None,
        categorical: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.method = method
        self.trend = trend
        self.max_bins = max_bins
        self.min_leaf = min_leaf
        self.min_iv = min_iv
        self.special = special
        self.cuts = cuts
        self.groups = groups
        self.merge_small = merge_small
        self.alpha = alpha
        self.positive = positive
        self.categorical = categorical
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with without_chance_warnings():
            self.binning_ = bin_features(**self._keywords(X, y, sample_weight))
        ivs = {bins.feature: bins.iv or 0.0 for bins in self.binning_}
        self.iv_ = np.array([ivs[name] for name in self._names()])
        self.feature_importances_ = self.iv_ / (self.iv_.sum() or 1)
        return self

    def transform(self, X: Any) -> Array:
        frame = self._frame(X, reset=False)
        kept = self.iv_ >= self.min_iv
        encoded = np.zeros(frame.shape)
        for bins in self.binning_.selected:
            column = frame.get_column(bins.feature).to_frame()
            encoded[:, frame.get_column_index(bins.feature)] = (
                bins.predict(column, query="").to_series(1).to_numpy()
            )
        return np.asarray(encoded[:, kept])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        validation.check_is_fitted(self)
        names = base.OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([f"{name}_woe" for name in names[self.iv_ >= self.min_iv]], dtype=object)


class ScorecardClassifier(base.ClassifierMixin, _BinningEstimator):  # type: ignore[misc]
    """`fit_scorecard` as a classifier. Once it is fitted, `scorecard_` is the `Scorecard`."""

    # For an estimator that was pickled without it.
    max_p: float = 0.05

    def __init__(
        self,
        *,
        points: float = 600,
        odds: float = 50,
        pdo: float = 20,
        max_correlation: float = 0.8,
        max_p: float = 0.05,
        method: Method = "optimal",
        trend: Trends | None = None,
        max_bins: MostBins = 10,
        min_leaf: float | str | None = None,
        min_iv: float = 0.02,
        special: Any = None,
        cuts: Any = None,
        groups: Any = None,
        merge_small: bool = False,
        alpha: float | None = None,
        positive: Any = None,
        categorical: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.points = points
        self.odds = odds
        self.pdo = pdo
        self.max_correlation = max_correlation
        self.max_p = max_p
        self.method = method
        self.trend = trend
        self.max_bins = max_bins
        self.min_leaf = min_leaf
        self.min_iv = min_iv
        self.special = special
        self.cuts = cuts
        self.groups = groups
        self.merge_small = merge_small
        self.alpha = alpha
        self.positive = positive
        self.categorical = categorical
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        keywords = self._keywords(X, y, sample_weight)
        if len(self.classes_) > 2:
            raise DataError("Only binary classification is supported, and y has more classes")
        with without_chance_warnings():
            self.scorecard_ = fit_scorecard(**keywords)
        spans = {feature.feature: np.ptp(feature.points) for feature in self.scorecard_.features}
        found = np.array([spans.get(name, 0) for name in self._names()])
        self.feature_importances_ = found / (found.sum() or 1)
        return self

    def _scored(self, X: Any) -> tuple[Array, Array]:
        """Returns each row's score, and its chance of the event."""
        frame = self._frame(X, reset=False)[
            [feature.feature for feature in self.scorecard_.features]
        ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "there is already a column", StreamsplitWarning)
            scores, chances = self.scorecard_.predict(frame, query="").get_columns()[frame.width :]
        return scores.to_numpy(), chances.to_numpy()

    def predict_points(self, X: Any) -> Array:
        """Returns each row's score. More points mean that the event is less likely."""
        if self.positive is None:
            warn_of_guessed_event(self.scorecard_.fit_info.class_outcome)
        return self._scored(X)[0]

    def predict_proba(self, X: Any) -> Array:
        chances = self._scored(X)[1]
        is_last = self.scorecard_.positive == self.scorecard_.classes[-1]
        return np.column_stack([1 - chances, chances] if is_last else [chances, 1 - chances])

    def predict(self, X: Any) -> Array:
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])
