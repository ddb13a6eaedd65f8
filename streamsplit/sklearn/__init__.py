"""Estimators for scikit-learn. They take text columns and gaps as they are, unencoded."""

from streamsplit import old_pickles
from streamsplit.errors import import_extra

import_extra("sklearn", "sklearn")
from streamsplit.sklearn.binning import ScorecardClassifier, WoeEncoder  # noqa: E402
from streamsplit.sklearn.trees import ExactTreeClassifier, ExactTreeRegressor  # noqa: E402

__all__ = ["ExactTreeClassifier", "ExactTreeRegressor", "ScorecardClassifier", "WoeEncoder"]

# A pickle names its class's module, and only this one is sure to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
old_pickles.provide_old_names()
