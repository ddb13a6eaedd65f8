"""What the estimators share: reading X, y and the weights, and their pickled form."""

import json
import warnings
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import polars as pl
from sklearn import base
from sklearn.utils import class_weight as class_weights
from sklearn.utils import multiclass, validation

from streamsplit import Binning, Scorecard, Tree, old_pickles
from streamsplit.errors import (
    ChanceWarning,
    DataError,
    UsageError,
)
from streamsplit.options import as_names
from streamsplit.sources.base import is_a
from streamsplit.sources.series import is_categorical, to_series
from streamsplit.values.text import unused_name
from streamsplit.values.types import Array

# Past this many, scikit-learn compares the number of classes with that of the rows.
_FEW_CLASSES = 20


class Estimator(base.BaseEstimator):  # type: ignore[misc]
    """What the estimators share: X as a frame, y as labels, and their pickled form."""

    categorical: Any

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the model as its JSON, which every later release reads."""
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
        """Converts X to a polars frame, in which each column keeps its own type."""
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
        """Returns the keywords that name these rows to one of the functions."""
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
            # scikit-learn takes any labels for classes, as they are.
            "categorical": [*chosen, target] if hasattr(self, "classes_") else chosen,
        }

    def _labels(
        self, y: Any, sample_weight: Any, class_weight: Any, balances_rows: bool = False
    ) -> tuple[Array, Array | None]:
        """Sets `classes_`, and gives the labels and each row's weight.

        "balanced" evens out the classes' weights or, as in scikit-learn's trees, their rows.
        """
        y = checked_target(self, y)
        # Objects are slow to sort, and for the usual few classes one of each tells the same.
        some = np.fromiter(set(y), object) if y.dtype == object else y
        some = some if len(some) <= _FEW_CLASSES else y
        multiclass.check_classification_targets(some)
        self.classes_ = np.unique(some)
        weights = checked_weights(sample_weight, y)
        if class_weight is not None:
            by_class = class_weights.compute_class_weight(
                class_weight,
                classes=self.classes_,
                y=y,
                sample_weight=None if balances_rows else weights,
            )
            weights = by_class[np.searchsorted(self.classes_, y)] * (
                1 if weights is None else weights
            )
        return y, weights


def checked_target(estimator: Any, y: Any) -> Array:
    if y is None:
        raise UsageError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    checked = validation.check_array(y, ensure_2d=False, dtype=None, input_name="y")
    return np.asarray(validation.column_or_1d(checked, warn=True))


def checked_weights(sample_weight: Any, y: Array) -> Array | None:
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


def without_chance_warnings() -> AbstractContextManager[None]:
    """Silences `ChanceWarning`. It advises a hold-out, but here the caller cross-validates."""
    return warnings.catch_warnings(action="ignore", category=ChanceWarning)
