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
    from streamsplit.api.bins import bin_features, find_bins
    from streamsplit.api.curve import gain_curve
    from streamsplit.api.cutoffs import find_cutoff, find_cutoffs
    from streamsplit.api.saved import load
    from streamsplit.api.splits import best_split, best_splits, rank_features
    from streamsplit.api.summaries import class_counts, impurity_table
    from streamsplit.api.tree import grow_tree
    from streamsplit.models.binning import Binning
    from streamsplit.models.bins import Bins
    from streamsplit.models.cutoff import Cutoff
    from streamsplit.models.cutoffs import Cutoffs
    from streamsplit.models.evidence import Bin
    from streamsplit.models.model import Model
    from streamsplit.models.node import Node
    from streamsplit.models.tree import Tree
    from streamsplit.results.checks import Check, Checks
    from streamsplit.results.curve import Curve, CurvePoint
    from streamsplit.results.impurity import Impurity, ImpurityTable
    from streamsplit.results.split import Branch, Split, Splits

__version__ = "0.1.0"
__all__ = [
    "Bin",
    "Binning",
    "Bins",
    "Branch",
    "Check",
    "Checks",
    "Curve",
    "CurvePoint",
    "Cutoff",
    "Cutoffs",
    "DataError",
    "EngineError",
    "Impurity",
    "ImpurityTable",
    "Model",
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
    "bin_features",
    "class_counts",
    "find_bins",
    "find_cutoff",
    "find_cutoffs",
    "gain_curve",
    "grow_tree",
    "impurity_table",
    "load",
    "rank_features",
]

# Loaded on first use: start-up is most of a small job.
_HOMES = {
    "api.bins": ("bin_features", "find_bins"),
    "api.curve": ("gain_curve",),
    "api.cutoffs": ("find_cutoff", "find_cutoffs"),
    "api.saved": ("load",),
    "api.splits": ("best_split", "best_splits", "rank_features"),
    "api.summaries": ("class_counts", "impurity_table"),
    "api.tree": ("grow_tree",),
    "models.binning": ("Binning",),
    "models.bins": ("Bins",),
    "models.cutoff": ("Cutoff",),
    "models.cutoffs": ("Cutoffs",),
    "models.evidence": ("Bin",),
    "models.model": ("Model",),
    "models.node": ("Node",),
    "models.tree": ("Tree",),
    "results.checks": ("Check", "Checks"),
    "results.curve": ("Curve", "CurvePoint"),
    "results.impurity": ("Impurity", "ImpurityTable"),
    "results.split": ("Branch", "Split", "Splits"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
