"""The exact best decision-tree split on data of any size, where the data lives."""

import importlib
from typing import TYPE_CHECKING, Any

from streamsplit.errors import (
    DataError,
    EngineError,
    SourceChangedError,
    StreamsplitError,
    StreamsplitWarning,
    UsageError,
)

if TYPE_CHECKING:
    from streamsplit.api.bins import find_bins
    from streamsplit.api.curve import gain_curve
    from streamsplit.api.splits import best_split, best_splits, rank_features
    from streamsplit.api.summaries import class_counts, impurity_table
    from streamsplit.api.tree import grow_tree
    from streamsplit.models.bins import Bin, Bins
    from streamsplit.models.tree import Node, Tree
    from streamsplit.results.curve import Curve, CurvePoint
    from streamsplit.results.impurity import Impurity, ImpurityTable
    from streamsplit.results.split import Branch, Split, Splits

__version__ = "0.1.0"
__all__ = [
    "Bin",
    "Bins",
    "Branch",
    "Curve",
    "CurvePoint",
    "DataError",
    "EngineError",
    "Impurity",
    "ImpurityTable",
    "Node",
    "SourceChangedError",
    "Split",
    "Splits",
    "StreamsplitError",
    "StreamsplitWarning",
    "Tree",
    "UsageError",
    "best_split",
    "best_splits",
    "class_counts",
    "find_bins",
    "gain_curve",
    "grow_tree",
    "impurity_table",
    "rank_features",
]

# Loaded on first use: start-up is most of a small job.
_HOMES = {
    "api.bins": ("find_bins",),
    "api.curve": ("gain_curve",),
    "api.splits": ("best_split", "best_splits", "rank_features"),
    "api.summaries": ("class_counts", "impurity_table"),
    "api.tree": ("grow_tree",),
    "models.bins": ("Bin", "Bins"),
    "results.curve": ("Curve", "CurvePoint"),
    "results.impurity": ("Impurity", "ImpurityTable"),
    "results.split": ("Branch", "Split", "Splits"),
    "models.tree": ("Node", "Tree"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
