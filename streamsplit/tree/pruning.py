"""Cuts a tree back by cost and complexity, and chooses its size on held-out rows."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from streamsplit.check.reference import Observed
from streamsplit.display.outcomes import Tally
from streamsplit.tree.node import Node
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array


@dataclass(frozen=True)
class TreeSize:
    """One subtree, and its loss for each row: the log loss, or the squared error."""

    leaves: int
    loss: float
    holdout_loss: float


@dataclass(frozen=True)
class WeakestLink:
    """A node whose splits remove least impurity for each leaf that they add: `alpha`."""

    node: Node
    alpha: float


def weakest_links(root: Node) -> list[WeakestLink]:
    """Lists the nodes to make leaves, in turn, until the root is one (Breiman and others)."""
    nodes = [node for node, _ in root.walk()]
    # In this order a node's descendants follow it, up to its `end`.
    ends = np.array([i + sum(1 for _ in node.walk()) for i, node in enumerate(nodes)])
    savings = np.array([n.split.gain * n.rows / root.rows if n.split else 0.0 for n in nodes])
    added = np.array([max(len(node.children) - 1, 0) for node in nodes])
    links = []
    while added[0]:
        splits = np.flatnonzero(added)
        spans = np.column_stack([splits, ends[splits]]).ravel()
        saved, leaves = (
            np.add.reduceat(np.append(values, 0), spans)[::2] for values in (savings, added)
        )
        weakest = int(np.argmin(tie_key(saved / leaves)))
        links.append(WeakestLink(nodes[splits[weakest]], float(saved[weakest] / leaves[weakest])))
        below = slice(splits[weakest], ends[splits[weakest]])
        savings[below] = 0
        added[below] = 0
    return links


def longest_lived_first(links: Sequence[WeakestLink]) -> list[Node]:
    """Lists every node that has a split, from the last that loses it to the first."""
    lost = (node for link in links for node, _ in link.node.walk() if node.split)
    return list(dict.fromkeys(lost))[::-1]


def cut_back(root: Node, to_leaves: Collection[Node]) -> Node:
    numbers = count()

    def copied(node: Node) -> Node:
        if node in to_leaves or not node.split:
            return Node(node.counts, None, [], next(numbers), node.tally, node.outcome)
        children = list(map(copied, node.children))
        return Node(node.counts, node.split, children, None, node.tally, node.outcome)

    return copied(root)


def chosen_size(
    root: Node, links: Sequence[WeakestLink], held_out: Observed
) -> tuple[Node, list[TreeSize]]:
    """Returns the smallest subtree within a standard error of the best, and each size's loss.

    `held_out` has the rows of each leaf of the whole tree.
    """
    leaves = [node for node, _ in root.walk() if not node.split]
    guesses = _Guesses(root, leaves)
    fitted = _Losses([leaf.tally for leaf in leaves])
    held = _Losses(held_out.tallies)
    sizes = [TreeSize(len(leaves), fitted.mean(guesses.now), held.mean(guesses.now))]
    for link in links:
        guesses.cut_at(link.node)
        sizes.append(TreeSize(guesses.leaves, fitted.mean(guesses.now), held.mean(guesses.now)))
    best = int(np.argmin([size.holdout_loss for size in sizes]))
    guesses = _Guesses(root, leaves)
    for link in links[:best]:
        guesses.cut_at(link.node)
    of_best = guesses.now.copy()
    chosen = best
    for steps in range(best + 1, len(sizes)):
        guesses.cut_at(links[steps - 1].node)
        excess = sizes[steps].holdout_loss - sizes[best].holdout_loss
        if excess <= held.standard_error(guesses.now, of_best, held_out):
            chosen = steps
    return cut_back(root, {link.node for link in links[:chosen]}), sizes[::-1]


class _Guesses:
    """What a subtree says of each leaf of the whole tree: its class shares, or its mean."""

    def __init__(self, root: Node, leaves: list[Node]) -> None:
        self._overall = np.array(root.counts) / root.rows
        self._row_weight = root.outcome.evidence.for_tests(root.counts)
        self._covering = np.arange(len(leaves))
        self.now = np.array(list(map(self._guess, leaves)))
        """The current guesses: (leaves, classes), or (leaves, 1) for a mean."""

    def _guess(self, node: Node) -> Array:
        if not node.counts:
            return np.array([node.tally.mean])
        # One row of the overall shares, so that no class is thought impossible.
        counts = node.counts + self._row_weight * self._overall
        return np.asarray(counts / (node.rows + self._row_weight))

    @property
    def leaves(self) -> int:
        return len(np.unique(self._covering))

    def cut_at(self, node: Node) -> None:
        below = [descendant.leaf for descendant, _ in node.walk() if descendant.leaf is not None]
        self._covering[below] = below[0]
        self.now[below] = self._guess(node)


class _Losses:
    """Some rows in each leaf of the whole tree, and what guesses lose on them."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self._has_classes = bool(tallies[0].counts)
        weights = np.array([tally.counts or [tally.rows] for tally in tallies], float)
        self._totals = weights.sum(axis=0).tolist()
        self._shares = weights / weights.sum()
        self._means = np.array([[tally.mean or 0.0] for tally in tallies])
        self._variances = np.array([[tally.std or 0.0] for tally in tallies]) ** 2

    def _of_cells(self, guesses: Array) -> Array:
        if self._has_classes:
            return np.asarray(-np.log(guesses))
        return np.asarray((self._means - guesses) ** 2 + self._variances)

    def mean(self, guesses: Array) -> float:
        return float((self._shares * self._of_cells(guesses)).sum())

    def standard_error(self, one: Array, other: Array, rows: Observed) -> float:
        """Returns the standard error of the mean gap between two guesses' losses on `rows`."""
        difference = self._of_cells(one) - self._of_cells(other)
        difference -= (self._shares * difference).sum()
        sums = rows.sums
        if self._has_classes:
            variance = sums.variance(np.pad(difference, ((0, 0), (0, 1))))
        else:
            # Within a leaf, the difference of two squared errors is a straight line in y.
            slope = 2 * (other - one)
            bias = sums.powers[1] / np.where(sums.counts > 0, sums.counts, 1)
            variance = sums.variance(difference - slope * bias, slope)
        size = sums.size()
        return math.sqrt(variance * size / max(size - 1, 1)) / sum(self._totals)
