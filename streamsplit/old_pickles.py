"""Opens the estimators that release ad37142 pickled.

Those hold their model as that release's internal objects. Here the objects become plain records,
and the records become the fields of the model's JSON file. Every attribute that is read from a
record is that release's, so none of them follows a renaming.
"""

import importlib
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from streamsplit.values.public import to_json
from streamsplit.values.types import ValueType

# All that such a pickle can name, besides the estimators themselves.
_OLD_NAMES = {
    "streamsplit.models.binning": ["Binning"],
    "streamsplit.models.bins": ["Bins"],
    "streamsplit.models.evidence": ["Bin"],
    "streamsplit.models.node": ["Node"],
    "streamsplit.models.parts": ["Basis"],
    "streamsplit.models.tree": ["Tree"],
    "streamsplit.plan.binning": ["Layout"],
    "streamsplit.results.outcomes": ["Classes", "Numbers", "Tally"],
    "streamsplit.results.question": ["Question"],
    "streamsplit.results.split": ["Branch", "Finding", "Split"],
    "streamsplit.search.criteria": [
        "Criterion",
        "Variance",
        "entropy",
        "gini",
        "misclassification",
        "squared_error",
    ],
    "streamsplit.values.conditions": ["Condition", "Fork"],
    "streamsplit.values.dialects": ["Dialect"],
    "streamsplit.values.types": ["Cause", "Column", "Problem", "ValueType"],
}


class Record:
    """Stands in for a class or a function that is gone. Unpickling fills in its attributes."""

    def __init__(self, *_: object) -> None:
        """The member of an enum is made from its value."""


def provide_old_names() -> None:
    """Unpickling imports the estimator's module, which calls this, before it meets the model."""
    for path, names in _OLD_NAMES.items():
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            module = ModuleType(path)
            sys.modules[path] = module
        for name in names:
            vars(module).setdefault(name, Record)


def tree_fields(tree: Any) -> dict[str, Any]:
    """As in a tree's file of format 1 or, for a numeric target, 2."""
    outcome = vars(tree)["_basis"].outcome
    splits = [node.split for node in _nodes(tree.root) if node.split]
    columns = [split.finding.question.column for split in splits]
    return {
        "format": 1 if outcome.plains else 2,
        **_target_fields(outcome),
        "types": {_held(column).name: _type_name(column) for column in columns},
        "unit": "bits",
        "root": _node_fields(tree.root, outcome),
    }


def binning_fields(binning: Any) -> dict[str, Any]:
    """As in a binning's file of format 1."""
    first = binning.features[0]
    target = _target_fields(vars(first)["_basis"].outcome)
    return {
        "format": 1,
        "model": "binning",
        **target,
        "positive": target["classes"][vars(first)["_event"]],
        "min_iv": binning.min_iv,
        "features": [_bins_fields(bins) for bins in binning.features],
    }


def _held(instance: Any) -> SimpleNamespace:
    """What the pickle held. Its class still exists, and may since have other properties."""
    return SimpleNamespace(**vars(instance))


def _type_name(column: Any) -> str:
    old = _held(_held(column).type)
    if old.family == "integer":
        return f"{'' if old.signed else 'u'}int{old.bits}"
    if old.family == "float":
        return f"float{old.bits}"
    if old.family == "decimal" and old.precision:
        return f"decimal({old.precision},{old.scale})"
    if old.family in ("time", "timestamp", "duration"):
        return f"{old.family}[{old.tick}{',UTC' if old.zoned else ''}]"
    return str(old.family)


def _values(column: Any, plains: Any) -> list[Any]:
    return [to_json(ValueType.parse(_type_name(column)), plain) for plain in plains]


def _target_fields(outcome: Any) -> dict[str, Any]:
    return {
        "target": _held(outcome.column).name,
        "target_type": _type_name(outcome.column),
        "classes": _values(outcome.column, outcome.plains),
        # An estimator has no other.
        "dialect": "duckdb",
    }


def _nodes(node: Any) -> list[Any]:
    return [node, *(below for child in node.children for below in _nodes(child))]


def _node_fields(node: Any, outcome: Any) -> dict[str, Any]:
    prediction = node.tally.mean or 0.0
    if outcome.plains:
        # The first class of those that are commonest, to twelve digits.
        counts = [n if isinstance(n, int) else float(f"{n:.11e}") for n in node.counts]
        prediction = _values(outcome.column, outcome.plains)[counts.index(max(counts))]
    return {
        **vars(node.tally),
        "prediction": prediction,
        "split": _split_fields(node.split) if node.split else None,
        "missing_seen": bool(node.split and node.split.finding.question.missing_seen),
        "children": [_node_fields(child, outcome) for child in node.children],
    }


def _split_fields(split: Any) -> dict[str, Any]:
    question = split.finding.question
    branches = [dict(vars(tally)) for tally in split.finding.tallies]
    for branch, categories in zip(branches, question.categories, strict=False):
        branch["categories"] = _values(question.column, categories)
    fields: dict[str, Any] = vars(split) | {"branches": branches}
    for end in ("threshold", "lower", "upper"):
        [fields[end]] = _values(question.column, [getattr(question, end)])
    return fields


def _bins_fields(bins: Any) -> dict[str, Any]:
    layout = bins.layout
    column = layout.column
    return {
        "feature": bins.feature,
        "type": "null" if layout.reason else _type_name(column),
        "cuts": _values(column, layout.cuts),
        "neighbours": [_values(column, ends) for ends in layout.neighbours],
        "unseen_specials": _values(column, layout.unseen_specials),
        "bins": [
            vars(entry) | {"categories": _values(column, _held(test).among or ())}
            for entry, test in zip(bins.bins, vars(bins)["_tests"], strict=True)
        ],
        "method": layout.method,
        "trend": layout.trend,
        "exact": layout.exact,
        "missing": "drop" if vars(bins)["_drops_missing"] else "best",
        "unseen_woe": vars(bins)["_unseen_woe"],
        **({"reason": layout.reason} if layout.reason else {}),
    }
