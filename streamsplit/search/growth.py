"""Splitting again and again: the order of growth for trees and bins, and when to stop."""

import heapq
import math
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from streamsplit.search.criteria import criterion_named
from streamsplit.search.splits import Cut
from streamsplit.values.types import Array

T = TypeVar("T")


@dataclass(eq=False)
class Sprout(Generic[T]):
    """A node while it grows. It keeps its children even if the cap on leaves leaves it whole."""

    content: T
    """Whatever the grower knows of its rows."""
    can_split: bool
    path: tuple[int, ...] = ()
    saving: float = 0.0
    children: list["Sprout[T]"] = field(default_factory=list)
    opened: bool = False

    def add_child(self, content: T, can_split: bool) -> None:
        self.children.append(Sprout(content, can_split, (*self.path, len(self.children))))


def waiting_leaves(root: Sprout[T], max_depth: float, max_leaves: float) -> list[Sprout[T]]:
    """The leaves to search next, from left to right; none when growth is over.

    The splits that save most are opened first. The caller gives a saving and children to each of
    these leaves that is worth splitting, and then asks again.
    """
    leaves = _open_best_first(root, max_leaves)
    waiting = [node for node in leaves if node.can_split and len(node.path) < max_depth]
    for node in waiting:
        node.can_split = False
    return sorted(waiting, key=lambda node: node.path)


def _open_best_first(root: Sprout[T], max_leaves: float) -> list[Sprout[T]]:
    """Replays growth with the splits known so far, and returns the leaves that could go on."""
    leaves, frontier = 1, []
    queue: list[tuple[float, tuple[int, ...], Sprout[T]]] = []

    def reach(node: Sprout[T]) -> None:
        node.opened = False
        if node.children:
            # Twelve digits, so that savings equal but for rounding go left to right.
            heapq.heappush(queue, (-float(f"{node.saving:.11e}"), node.path, node))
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


def passes_mdl(cut: Cut, count_weight: float) -> bool:
    """Fayyad and Irani's test of a cut of classes, whose gain is in bits."""
    counts = np.column_stack([cut.branches.sum(axis=1), cut.branches])
    rows = counts[:, 0].sum() * count_weight
    if cut.gain <= 0 or rows <= 1:
        return False
    classes = np.count_nonzero(counts, axis=0)
    whole, left, right = classes * criterion_named("entropy", "bits").impurity(counts)
    cost = math.log2(rows - 1) + math.log2(3 ** int(classes[0]) - 2) - (whole - left - right)
    return bool(cut.gain > cost / rows)


def least_mdl_saving(counts: Array, count_weight: float) -> Array:
    """For each interval, a saving in nats below which `passes_mdl` refuses every cut."""
    rows = np.maximum(counts.sum(axis=0) * count_weight, 2)
    classes = np.maximum(np.count_nonzero(counts, axis=0), 1)
    whole = classes * criterion_named("entropy", "bits").impurity(counts)
    # log2(3**k - 2) is at least k - 1, and the two sides' entropies only add to the cost.
    bits = np.log2(rows - 1) + (classes - 1) - whole
    return np.asarray(bits * math.log(2) / count_weight * (1 - 1e-9) - 1e-9 / count_weight)
