"""Estimators for scikit-learn. They take text columns and gaps as they are, unencoded."""

import json
import warnings
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Any, Self

import numpy as np
import polars as pl

from streamsplit import Binning, Scorecard, Tree, limits, old_pickles
from streamsplit.bins.api import bin_features
from streamsplit.bins.options import MostBins, Trends
from streamsplit.errors import (
    ChanceWarning,
    DataError,
    StreamsplitWarning,
    UsageError,
    import_extra,
)
from streamsplit.options import CriterionName, Method, as_names, check_number
from streamsplit.scorecard.api import fit_scorecard
from streamsplit.sources.base import is_a
from streamsplit.sources.series import is_categorical, to_series
from streamsplit.table.vetting import warn_of_guessed_event
from streamsplit.tree.api import grow_tree
from streamsplit.tree.pruning import cut_back, weakest_links
from streamsplit.values.rounding import tie_key
from streamsplit.values.text import unused_name
from streamsplit.values.types import Array

import_extra("sklearn", "sklearn")
from sklearn import base  # noqa: E402
from sklearn.utils import class_weight as class_weights  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

__all__ = ["ExactTreeClassifier", "ExactTreeRegressor", "ScorecardClassifier", "WoeEncoder"]

old_pickles.provide_old_names()


class _Estimator(base.BaseEstimator):  # type: ignore[misc]
    """What the estimators share: X as a frame, y as labels, and their pickled form."""

    categorical: Any

    def __getstate__(self) -> dict[str, Any]:
        """The model is pickled as its JSON, which every later release reads."""
        state = dict(super().__getstate__())
        for name in state.keys() & {"tree_", "binning_", "scorecard_"}:
            state[name] = state[name].to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        for name, from_dict, old_fields in (
            ("tree_", Tree.from_dict, old_pickles.tree_fields),
            ("binning_", Binning.from_dict, old_pickles.binning_fields),
        ):
            if isinstance(state.get(name), str):
                state[name] = from_dict(json.loads(state[name]))
            elif name in state:
                state[name] = from_dict(old_fields(state[name]))
        if "scorecard_" in state:
            state["scorecard_"] = Scorecard.from_dict(json.loads(state["scorecard_"]))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def _names(self) -> list[str]:
        numbered = [f"x{i}" for i in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        """Each column keeps its own type."""
        if not reset:
            validation.check_is_fitted(self)
        if is_a(X, "pandas", "DataFrame") or isinstance(X, pl.DataFrame):
            validation.validate_data(self, X, reset=reset, skip_check_array=True)
            columns = X.get_columns() if isinstance(X, pl.DataFrame) else [c for _, c in X.items()]
        else:
            # From a list, numpy would make text of the numbers that stand beside words.
            is_text = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
            X = np.array(X, dtype=object) if is_text else X
            columns = list(
                validation.validate_data(
                    self, X, reset=reset, dtype=None, ensure_all_finite=False
                ).T
            )
        if reset:
            self._declared = [i for i, column in enumerate(columns) if is_categorical(column)]
        series = []
        for name, column in zip(self._names(), columns, strict=True):
            try:
                series.append(to_series(column).alias(name))
            except (TypeError, ValueError) as error:
                raise TypeError(
                    "each column of the X argument must be all strings or all numbers, but "
                    f"{name!r} has {error}"
                ) from error
        return pl.DataFrame(series)

    def _rows(self, frame: pl.DataFrame, y: Array, weights: Any) -> dict[str, Any]:
        """The keywords that name these rows to one of the functions."""
        validation.check_consistent_length(frame, y)
        names = frame.columns
        target = unused_name("target", names)
        weight = unused_name("weight", names)
        frame = frame.with_columns(to_series(y).alias(target))
        if weights is not None:
            frame = frame.with_columns(pl.Series(weight, weights))
        given = as_names(self.categorical)
        if given and all(isinstance(c, bool | np.bool_) for c in given):
            if len(given) != len(names):
                raise UsageError(
                    f"categorical is a mask of {len(given)}, and X has {len(names)} columns"
                )
            given = tuple(np.flatnonzero(given))
        chosen = [
            names[c] if isinstance(c, int | np.integer) else c for c in (*given, *self._declared)
        ]
        return {
            "source": frame,
            "target": target,
            "features": names,
            "weight": None if weights is None else weight,
            "categorical": chosen,
        }

    def _labels(self, y: Any, sample_weight: Any, class_weight: Any) -> tuple[Array, Array | None]:
        """Sets `classes_`, and gives the labels and each row's weight."""
        y = _column(self, y)
        multiclass.check_classification_targets(y)
        self.classes_, position = np.unique(y, return_inverse=True)
        weights = _weights(sample_weight, y)
        if class_weight is not None:
            by_class = class_weights.compute_class_weight(
                class_weight, classes=self.classes_, y=y, sample_weight=weights
            )
            weights = by_class[position] * (1 if weights is None else weights)
        return y, weights


def _column(estimator: Any, y: Any) -> Array:
    if y is None:
        raise UsageError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    checked = validation.check_array(y, ensure_2d=False, dtype=None, input_name="y")
    return np.asarray(validation.column_or_1d(checked, warn=True))


def _weights(sample_weight: Any, y: Array) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    weights: Array = validation.check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != y.shape:
        raise UsageError(f"sample_weight has the shape {weights.shape}, and y has {y.shape}")
    if not weights.any():
        raise DataError("every sample weight is zero")
    return weights


def _without_chance_warnings() -> AbstractContextManager[None]:
    """They advise a hold-out, and an estimator's is the caller's cross-validation."""
    return warnings.catch_warnings(action="ignore", category=ChanceWarning)


def _pruned(tree: Tree, alpha: float) -> Tree:
    weak = takewhile(lambda link: link.alpha <= alpha, weakest_links(tree.root))
    return tree.with_root(cut_back(tree.root, {link.node for link in weak}))


class _TreeEstimator(_Estimator):
    """What the classifier and the regressor share."""

    min_leaf: float | str | None
    min_weight_fraction_leaf: float
    """scikit-learn's name for a `min_leaf` that is a share."""
    ccp_alpha: float = 0.0
    """The default is here too, for the estimators that were pickled without one."""

    def _grow(
        self, frame: pl.DataFrame, y: Array, weights: Array | None, criterion: CriterionName
    ) -> None:
        names = ("max_depth", "max_leaves", "min_leaf", "min_gain", "multiway")
        options = {name: getattr(self, name) for name in names}
        if self.min_weight_fraction_leaf:
            if self.min_leaf is not None:
                raise UsageError("give min_leaf or min_weight_fraction_leaf, but not both")
            options["min_leaf"] = f"{100 * self.min_weight_fraction_leaf:.12g}%"
        if options["max_depth"] is None:
            options["max_depth"] = limits.TREE_DEPTH
        check_number("ccp_alpha", self.ccp_alpha, 0)
        with _without_chance_warnings():
            tree = grow_tree(**self._rows(frame, y, weights), criterion=criterion, **options)
        self.tree_ = _pruned(tree, self.ccp_alpha) if self.ccp_alpha else tree
        savings = dict.fromkeys(frame.columns, 0.0)
        for node, _ in self.tree_.root.walk():
            if node.split:
                savings[node.split.feature] += node.split.gain * node.rows
        self.feature_importances_ = np.array(list(savings.values())) / (sum(savings.values()) or 1)

    def apply(self, X: Any) -> Array:
        """Each row's leaf: its position in `tree_.leaves`."""
        frame = self._frame(X, reset=False)
        # Only the tree's own features, so that no other column's name can clash with a new one.
        asked = frame[self.tree_.features or frame.columns[:1]]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "there is already a column", StreamsplitWarning)
            return np.asarray(self.tree_.predict(asked).to_series(asked.width).to_numpy())


class ExactTreeClassifier(base.ClassifierMixin, _TreeEstimator):  # type: ignore[misc]
    """`grow_tree` as a classifier. Once it is fitted, `tree_` is the `Tree`."""

    def __init__(
        self,
        *,
        criterion: CriterionName = "entropy",
        max_depth: int | None = 3,
        max_leaves: int | None = None,
        min_leaf: float | str | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        multiway: bool = False,
        categorical: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.min_leaf = min_leaf
        self.min_gain = min_gain
        self.ccp_alpha = ccp_alpha
        self.multiway = multiway
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.categorical = categorical
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.criterion == "variance":
            raise UsageError("variance is for a numeric target; use ExactTreeRegressor")
        frame = self._frame(X, reset=True)
        y, weights = self._labels(y, sample_weight, self.class_weight)
        self._grow(frame, y, weights, self.criterion)
        # A class whose rows all have weight 0 is not in the tree.
        seen = np.unique(y if weights is None else y[weights > 0])
        self._shares = np.zeros((len(self.tree_.leaves), len(self.classes_)))
        shares = [np.array(leaf.counts) / leaf.rows for leaf in self.tree_.leaves]
        self._shares[:, np.searchsorted(self.classes_, seen)] = shares
        return self

    def predict_proba(self, X: Any) -> Array:
        leaves = self.apply(X)
        return np.asarray(self._shares[leaves])

    def predict(self, X: Any) -> Array:
        # As in the tree: shares equal but for rounding go to the first class.
        winners = tie_key(self.predict_proba(X)).argmax(axis=1)
        return np.asarray(self.classes_[winners])


class ExactTreeRegressor(base.RegressorMixin, _TreeEstimator):  # type: ignore[misc]
    """`grow_tree` with criterion="variance". Once it is fitted, `tree_` is the `Tree`."""

    def __init__(
        self,
        *,
        max_depth: int | None = 3,
        max_leaves: int | None = None,
        min_leaf: float | str | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        multiway: bool = False,
        categorical: Any = None,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.min_leaf = min_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_gain = min_gain
        self.ccp_alpha = ccp_alpha
        self.multiway = multiway
        self.categorical = categorical

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True)
        y = _column(self, y).astype(np.float64)
        validation.assert_all_finite(y, input_name="y")
        self._grow(frame, y, _weights(sample_weight, y), "variance")
        return self

    def predict(self, X: Any) -> Array:
        leaves = self.apply(X)
        return np.asarray(np.array([leaf.prediction for leaf in self.tree_.leaves])[leaves])


class _BinningEstimator(_Estimator):
    """What the encoder and the scorecard share."""

    class_weight: Any
    # The defaults are here too, for the estimators that were pickled without them.
    groups: Any = None
    merge_small: bool = False
    alpha: float | None = None

    def _call(self, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
        """The keywords of the function that it wraps."""
        frame = self._frame(X, reset=True)
        y, weights = self._labels(y, sample_weight, self.class_weight)
        if len(self.classes_) < 2:
            raise DataError("weight of evidence needs two classes, and y has only one class")
        options = self.get_params()
        del options["class_weight"]
        return dict(options | self._rows(frame, y, weights))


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
        min_leaf: float | str = "5%",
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
        with _without_chance_warnings():
            self.binning_ = bin_features(**self._call(X, y, sample_weight))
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
                bins.predict(column).to_series(1).to_numpy()
            )
        return np.asarray(encoded[:, kept])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        validation.check_is_fitted(self)
        names = base.OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([f"{name}_woe" for name in names[self.iv_ >= self.min_iv]], dtype=object)


class ScorecardClassifier(base.ClassifierMixin, _BinningEstimator):  # type: ignore[misc]
    """`fit_scorecard` as a classifier. Once it is fitted, `scorecard_` is the `Scorecard`."""

    def __init__(
        self,
        *,
        points: float = 600,
        odds: float = 50,
        pdo: float = 20,
        max_correlation: float = 0.8,
        method: Method = "optimal",
        trend: Trends | None = None,
        max_bins: MostBins = 10,
        min_leaf: float | str = "5%",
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
        call = self._call(X, y, sample_weight)
        if len(self.classes_) > 2:
            raise DataError("Only binary classification is supported, and y has more classes")
        if self.positive is None:
            call["positive"] = to_series(self.classes_)[-1]
        with _without_chance_warnings():
            self.scorecard_ = fit_scorecard(**call)
        spans = {own.feature: np.ptp(own.points) for own in self.scorecard_.features}
        found = np.array([spans.get(name, 0) for name in self._names()])
        self.feature_importances_ = found / (found.sum() or 1)
        return self

    def _scored(self, X: Any) -> tuple[Array, Array]:
        """Each row's score, and its chance of the event."""
        frame = self._frame(X, reset=False)[[own.feature for own in self.scorecard_.features]]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "there is already a column", StreamsplitWarning)
            scores, chances = self.scorecard_.predict(frame).get_columns()[frame.width :]
        return scores.to_numpy(), chances.to_numpy()

    def predict_points(self, X: Any) -> Array:
        """Each row's score. More is safer."""
        if self.positive is None:
            warn_of_guessed_event(self.scorecard_.basis.classes)
        return self._scored(X)[0]

    def predict_proba(self, X: Any) -> Array:
        chances = self._scored(X)[1]
        is_last = self.scorecard_.positive == self.scorecard_.classes[-1]
        return np.column_stack([1 - chances, chances] if is_last else [chances, 1 - chances])

    def predict(self, X: Any) -> Array:
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])
