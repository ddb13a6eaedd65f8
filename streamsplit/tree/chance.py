"""Finds the splits of a tree that chance explains, and those that are too good."""

import math
from collections import defaultdict

import numpy as np

from streamsplit.errors import ChanceWarning, flag, warn
from streamsplit.search.chance import log_tail, log_tail_of_best
from streamsplit.stats.association import g_statistic
from streamsplit.stats.leaks import impurity_mass, is_a_leak
from streamsplit.tree.node import Node

# Half of 5%, as a tree also tries the cuts near both ends of a feature.
_SIGNIFICANCE = 0.025
# A smaller table is an example that is read whole, and no sample.
_LEAST_ROWS = 50


def warn_of_chance(root: Node, features: int) -> None:
    splits = [node for node, _ in root.walk() if node.split]
    if not splits or root.rows / root.outcome.evidence.of_row(root.counts) < _LEAST_ROWS:
        return
    doubtful = sum(_log_chance(node) > math.log(_SIGNIFICANCE / features) for node in splits)
    if doubtful:
        which = f"{doubtful} of the tree's {len(splits)} splits" if len(splits) > 1 else "its split"
        warn(
            f"chance alone could give {which}; choose its size with {flag('--holdout')} and "
            f"{flag('--prune')}",
            ChanceWarning,
        )


def leak_in(root: Node) -> str | None:
    """Returns a feature whose splits alone give the label away, if there is one."""
    savings: dict[str, float] = defaultdict(float)
    for node, _ in root.walk():
        if node.question:
            after = sum(impurity_mass(child.tally) for child in node.children)
            savings[node.question.column.name] += impurity_mass(node.tally) - after
    return next((n for n in savings if is_a_leak(root.outcome, root.tally, savings[n])), None)


def _log_chance(node: Node) -> float:
    """Returns the log chance that an unrelated feature's best split would do as well."""
    assert node.question
    statistic, freedom = _of_classes(node) if node.counts else _of_numbers(node)
    if node.question.kind == "multiway":
        return log_tail(statistic, freedom)
    categories = 2 if node.question.kind == "missing" else sum(map(len, node.question.categories))
    return log_tail_of_best(statistic, categories, freedom)


def _of_classes(node: Node) -> tuple[float, int]:
    return g_statistic(np.array([child.counts for child in node.children]), node.outcome.evidence)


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
