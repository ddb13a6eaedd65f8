"""Splitting again and again: the order of growth for trees and bins."""

import heapq
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.rounding import tie_key

T = TypeVar("T")


@dataclass(eq=False)
class GrowingNode(Generic[T]):
    """A node while it grows. It keeps its children even if the cap on leaves leaves it whole."""

    content: T
    """Whatever the grower knows of its rows."""
    can_split: bool
    path: tuple[int, ...] = ()
    saving: float = 0.0
    children: list["GrowingNode[T]"] = field(default_factory=list)
    opened: bool = False

    def add_child(self, content: T, can_split: bool) -> None:
        self.children.append(GrowingNode(content, can_split, (*self.path, len(self.children))))


def waiting_leaves(
    root: GrowingNode[T], max_depth: float, max_leaves: float
) -> list[GrowingNode[T]]:
    """Returns the leaves to search next, from left to right; none when growth is over.

    The splits that save most are opened first. The caller gives a saving and children to each of
    these leaves that is worth splitting, and then asks again.
    """
    leaves = _open_best_first(root, max_leaves)
    waiting = [node for node in leaves if node.can_split and len(node.path) < max_depth]
    for node in waiting:
        node.can_split = False
    return sorted(waiting, key=lambda node: node.path)


def _open_best_first(root: GrowingNode[T], max_leaves: float) -> list[GrowingNode[T]]:
    """Replays growth with the splits known so far, and returns the leaves that could go on."""
    leaves = 1
    frontier = []
    queue: list[tuple[float, tuple[int, ...], GrowingNode[T]]] = []

    def reach(node: GrowingNode[T]) -> None:
        node.opened = False
        if node.children:
            # Savings equal but for rounding go left to right.
            heapq.heappush(queue, (-tie_key(node.saving), node.path, node))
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


def route_to_slots(
    node: GrowingNode[T], slots: Mapping[GrowingNode[T], int], tests: Callable[[T], list[Condition]]
) -> Route:
    """Leads each row to the slot of its waiting leaf, by the conditions that `tests` gives.

    Those are the published ones, so that each level's counts check the questions above it.
    """
    if not node.opened:
        return slots.get(node)
    onward = [route_to_slots(child, slots, tests) for child in node.children]
    if all(route is None for route in onward):
        return None
    return Fork(tuple(zip(tests(node.content), onward, strict=True)))
