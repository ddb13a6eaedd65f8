"""The exact best decision-tree split on data of any size, where the data lives."""

import importlib
from typing import TYPE_CHECKING, Any

from streamsplit.errors import (
    DataError,
    EngineError,
    RequirementError,
    SourceChangedError,
    StreamsplitError,
    StreamsplitWarning,
    UsageError,
)

if TYPE_CHECKING:
    from streamsplit.bins.api import bin_features, find_bins
    from streamsplit.bins.binning import Binning
    from streamsplit.bins.evidence import Bin
    from streamsplit.bins.model import Bins
    from streamsplit.check.entry import Check
    from streamsplit.check.result import Checks
    from streamsplit.comparison.api import compare
    from streamsplit.comparison.model import Comparison
    from streamsplit.comparison.segment import Segment
    from streamsplit.curve.api import gain_curve
    from streamsplit.curve.result import Curve, CurvePoint
    from streamsplit.cutoff.api import find_cutoff, find_cutoffs
    from streamsplit.cutoff.groups import Cutoffs
    from streamsplit.cutoff.model import Cutoff
    from streamsplit.model.contract import Model
    from streamsplit.saved import load
    from streamsplit.scorecard.api import fit_scorecard
    from streamsplit.scorecard.card import ScorecardFeature
    from streamsplit.scorecard.model import Scorecard
    from streamsplit.split.api import best_split, best_splits, rank_features
    from streamsplit.split.result import Branch, Split, Splits
    from streamsplit.summary.api import class_counts, impurity_table
    from streamsplit.summary.impurity import Impurity, ImpurityTable
    from streamsplit.tree.api import grow_tree
    from streamsplit.tree.model import Tree
    from streamsplit.tree.node import Node

__version__ = "0.2.0"
__all__ = [
    "Bin",
    "Binning",
    "Bins",
    "Branch",
    "Check",
    "Checks",
    "Comparison",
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
    "RequirementError",
    "Scorecard",
    "ScorecardFeature",
    "Segment",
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
    "compare",
    "find_bins",
    "find_cutoff",
    "find_cutoffs",
    "fit_scorecard",
    "gain_curve",
    "grow_tree",
    "impurity_table",
    "load",
    "rank_features",
]

# Loaded on first use: start-up is most of a small job.
_HOMES = {
    "bins.api": ("bin_features", "find_bins"),
    "comparison.api": ("compare",),
    "comparison.model": ("Comparison",),
    "comparison.segment": ("Segment",),
    "curve.api": ("gain_curve",),
    "cutoff.api": ("find_cutoff", "find_cutoffs"),
    "saved": ("load",),
    "scorecard.api": ("fit_scorecard",),
    "scorecard.card": ("ScorecardFeature",),
    "scorecard.model": ("Scorecard",),
    "split.api": ("best_split", "best_splits", "rank_features"),
    "summary.api": ("class_counts", "impurity_table"),
    "tree.api": ("grow_tree",),
    "bins.binning": ("Binning",),
    "bins.model": ("Bins",),
    "cutoff.model": ("Cutoff",),
    "cutoff.groups": ("Cutoffs",),
    "bins.evidence": ("Bin",),
    "model.contract": ("Model",),
    "tree.node": ("Node",),
    "tree.model": ("Tree",),
    "check.entry": ("Check",),
    "check.result": ("Checks",),
    "curve.result": ("Curve", "CurvePoint"),
    "summary.impurity": ("Impurity", "ImpurityTable"),
    "split.result": ("Branch", "Split", "Splits"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
