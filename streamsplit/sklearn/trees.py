"""Trees as a classifier and as a regressor."""

import warnings
from itertools import takewhile
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from sklearn import base
from sklearn.utils import validation

from streamsplit import Tree, limits
from streamsplit.errors import (
    StreamsplitWarning,
    UsageError,
)
from streamsplit.options import CriterionName, check_number
from streamsplit.sklearn.estimator import (
    Estimator,
    checked_target,
    checked_weights,
    without_chance_warnings,
)
from streamsplit.tree.api import grow_tree
from streamsplit.tree.pruning import cut_back, weakest_links
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array


def _pruned(tree: Tree, alpha: float) -> Tree:
    weak = takewhile(lambda link: link.alpha <= alpha, weakest_links(tree.root))
    return tree.with_root(cut_back(tree.root, {link.node for link in weak}))


class _TreeEstimator(Estimator):
    """What the classifier and the regressor share."""

    min_leaf: float | str | None
    min_weight_fraction_leaf: float
    """scikit-learn's name for a `min_leaf` that is a share."""
    ccp_alpha: float = 0.0
    """The cost-complexity pruning parameter. This default serves estimators pickled without one."""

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
        with without_chance_warnings():
            tree = grow_tree(
                **self._rows(frame, y, weights), criterion=criterion, entity="", **options
            )
        self.tree_ = _pruned(tree, self.ccp_alpha) if self.ccp_alpha else tree
        savings = dict.fromkeys(frame.columns, 0.0)
        for node, _ in self.tree_.root.walk():
            if node.split:
                savings[node.split.feature] += node.split.gain * node.rows
        self.feature_importances_ = np.array(list(savings.values())) / (sum(savings.values()) or 1)

    def apply(self, X: Any) -> Array:
        """Returns each row's leaf: its position in `tree_.leaves`."""
        frame = self._frame(X, reset=False)
        # Only the tree's own features, so that no other column's name can clash with a new one.
        asked = frame[self.tree_.features or frame.columns[:1]]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "there is already a column", StreamsplitWarning)
            # With an empty query a respelled category is a new one, and stops no cross-validation.
            return np.asarray(self.tree_.predict(asked, query="").to_series(asked.width).to_numpy())


class ExactTreeClassifier(base.ClassifierMixin, _TreeEstimator):  # type: ignore[misc]
    """`grow_tree` as a classifier. Once it is fitted, `tree_` is the `Tree`."""

    def __init__(
        self,
        *,
        criterion: CriterionName | Literal["log_loss"] = "entropy",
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
        y, weights = self._labels(y, sample_weight, self.class_weight, balances_rows=True)
        self._grow(frame, y, weights, "entropy" if self.criterion == "log_loss" else self.criterion)
        # A class whose rows all have weight 0 is not in the tree.
        seen = self.classes_ if weights is None else np.unique(y[weights > 0])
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
        y = checked_target(self, y).astype(np.float64)
        validation.assert_all_finite(y, input_name="y")
        self._grow(frame, y, checked_weights(sample_weight, y), "variance")
        return self

    def predict(self, X: Any) -> Array:
        leaves = self.apply(X)
        return np.asarray(np.array([leaf.prediction for leaf in self.tree_.leaves])[leaves])
