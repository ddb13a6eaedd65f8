"""Warns of the splits of a tree that chance explains."""

import math

import numpy as np

from streamsplit.errors import ChanceWarning, flag, warn
from streamsplit.search.chance import log_tail, log_tail_of_best
from streamsplit.search.criteria import entropy
from streamsplit.tree.node import Node

_SIGNIFICANCE = 0.05
# A smaller table is an example that is read whole, and no sample.
_LEAST_ROWS = 50


def warn_of_chance(root: Node, features: int) -> None:
    splits = [node for node, _ in root.walk() if node.split]
    if not splits or root.outcome.sample_size(root.tally) < _LEAST_ROWS:
        return
    doubtful = sum(_log_chance(node) > math.log(_SIGNIFICANCE / features) for node in splits)
    if doubtful:
        which = f"{doubtful} of the tree's {len(splits)} splits" if len(splits) > 1 else "its split"
        warn(
            f"chance alone could give {which}; choose its size with {flag('--holdout')} and "
            f"{flag('--prune')}",
            ChanceWarning,
        )


def _log_chance(node: Node) -> float:
    """Returns the log chance that an unrelated feature's best split would do as well."""
    assert node.question
    statistic, freedom = _of_classes(node) if node.counts else _of_numbers(node)
    if node.question.kind == "multiway":
        return log_tail(statistic, freedom)
    categories = 2 if node.question.kind == "missing" else sum(map(len, node.question.categories))
    return log_tail_of_best(statistic, categories, freedom)


def _of_classes(node: Node) -> tuple[float, int]:
    """Returns the G statistic of a split of classes, and its degrees of freedom."""
    branches = np.array([child.counts for child in node.children], float).T
    saving = entropy(branches.sum(axis=1)) - entropy(branches).sum()
    classes = int(np.count_nonzero(node.counts))
    statistic = 2 * float(saving) / node.outcome.row_weight(node.counts)
    return statistic, (classes - 1) * (len(node.children) - 1)


def _of_numbers(node: Node) -> tuple[float, int]:
    """Returns a χ² statistic for a split of a numeric target, and its degrees of freedom.

    Each branch's mean is set against the node's, by the larger of their two variances.
    """
    statistic = 0.0
    for child in node.children:
        shift = (child.tally.mean or 0.0) - (node.tally.mean or 0.0)
        std = max(node.std or 0.0, child.std or 0.0)
        statistic += node.outcome.sample_size(child.tally) * (shift / std) ** 2
    return statistic, len(node.children) - 1
