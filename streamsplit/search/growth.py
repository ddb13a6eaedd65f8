"""Splitting again and again: the order of growth for trees and bins, and when to stop."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from streamsplit.search.criteria import Criterion
from streamsplit.search.scoring import Cut, best_first
from streamsplit.values.types import Array, Column


@dataclass(eq=False)
class Sprout:
    """A node while it grows. It keeps its children even if the cap on leaves leaves it whole."""

    counts: Array
    path: tuple[int, ...] = ()
    searched: bool = False
    choice: tuple[Column, Cut] | None = None
    children: list["Sprout"] = field(default_factory=list)
    opened: bool = False

    def take(self, choice: tuple[Column, Cut] | None) -> None:
        self.searched, self.choice = True, choice
        branches = choice[1].branches.T if choice else ()
        self.children = [Sprout(counts, (*self.path, i)) for i, counts in enumerate(branches)]


def grow(
    root: Sprout,
    search: Callable[[list[Sprout]], None],
    max_depth: float,
    max_leaves: float,
    min_leaf: float,
) -> None:
    """Opens the splits that save most first. `search` must `take` a choice for each node given."""
    while True:
        waiting = [
            node
            for node in _open_best_first(root, max_leaves)
            if not node.searched
            and len(node.path) < max_depth
            and np.count_nonzero(node.counts) > 1
            and node.counts.sum() >= 2 * min_leaf * (1 - 1e-12)
        ]
        if not waiting:
            return
        search(sorted(waiting, key=lambda node: node.path))


def _open_best_first(root: Sprout, max_leaves: float) -> list[Sprout]:
    """Replays growth with the splits known so far, and returns the leaves that could go on."""
    leaves, frontier = 1, []
    queue: list[tuple[float, tuple[int, ...], Sprout]] = []

    def reach(node: Sprout) -> None:
        node.opened = False
        if node.choice:
            saving = node.choice[1].gain * node.counts.sum()
            # Twelve digits, so that savings equal but for rounding go left to right.
            heapq.heappush(queue, (-float(f"{saving:.11e}"), node.path, node))
        elif leaves < max_leaves:
            frontier.append(node)

    reach(root)
    while queue:
        node = heapq.heappop(queue)[2]
        if leaves + len(node.children) - 1 <= max_leaves:
            leaves += len(node.children) - 1
            node.opened = True
            for child in node.children:
                reach(child)
    return frontier


def choose_feature(cuts: list[Cut], criterion: Criterion, min_gain: float) -> int | None:
    """The position of the cut that a tree node takes, if any is worth taking."""
    gains = [cut.gain for cut in cuts if cut.kind != "none"]
    # C4.5 passes over features below the average gain, which a tiny branch would flatter.
    least = (
        max(min_gain, float(np.mean(gains)))
        if gains and criterion.name == "gain-ratio"
        else min_gain
    )
    worthwhile = (
        position
        for position in best_first(cuts, criterion)
        if cuts[position].gain > 0 and cuts[position].gain >= least - cuts[position].rounding
    )
    return next(worthwhile, None)


def passes_mdl(cut: Cut, row_weight: float) -> bool:
    """Fayyad and Irani's test. `cut.gain` is in bits; `row_weight` turns counts into rows."""
    counts = np.column_stack([cut.branches.sum(axis=1), cut.branches])
    rows = counts[:, 0].sum() * row_weight
    if cut.gain <= 0 or rows <= 1:
        return False
    classes = np.count_nonzero(counts, axis=0)
    whole, left, right = classes * Criterion().impurity(counts)
    cost = math.log2(rows - 1) + math.log2(3 ** int(classes[0]) - 2) - (whole - left - right)
    return bool(cut.gain > cost / rows)
