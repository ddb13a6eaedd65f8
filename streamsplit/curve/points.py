"""Scores for every edge, and an even choice among too many edges."""

import numpy as np

from streamsplit.search.splits import SplitObjective
from streamsplit.search.sweep import Edges
from streamsplit.search.targets import Target
from streamsplit.values.types import Array


def admissible(objective: SplitObjective, edges: Edges) -> Edges:
    if not objective.limited:
        return edges
    return edges[objective.scores(edges.slot, edges.left).max(axis=1) > -np.inf]


def score_edges(objective: SplitObjective, edges: Edges) -> tuple[dict[str, Array], Array]:
    """Returns each edge's scores in one slot, and whether missing rows do better on its left."""
    savings = objective.scores(edges.slot, edges.left)
    missing_left = savings[:, -1] > savings[:, 0] + objective.tolerance[0]
    with_missing = np.where(missing_left, edges.left + objective.missing, edges.left)
    left, right = objective.sides(edges.slot, with_missing)
    left_rows = objective.target.rows(left)
    right_rows = objective.target.rows(right)
    left_impurity, right_impurity = map(objective.criterion.impurity, (left, right))
    scores = {
        "left_rows": left_rows,
        "right_rows": right_rows,
        "left_impurity": left_impurity,
        "right_impurity": right_impurity,
        "impurity": (left_rows * left_impurity + right_rows * right_impurity) / objective.rows[0],
        "gain": objective.gains(edges.slot, np.where(missing_left, savings[:, -1], savings[:, 0])),
    }
    return scores, missing_left


class EdgeThinner:
    """Keeps evenly spaced edges from a stream of unknown length."""

    def __init__(self, target: Target, most: int) -> None:
        self._target = target
        self._most = most
        self._stride = 1
        self._kept = Edges.none(target.width)
        self.seen = 0

    def add(self, edges: Edges) -> None:
        fresh = edges[-self.seen % self._stride :: self._stride]
        self._kept += fresh
        self.seen += len(edges)
        while len(self._kept) > 2 * self._most:
            self._kept = self._kept[::2]
            self._stride = 2 * self._stride

    def edges(self, also: list[Edges]) -> Edges:
        """Returns the kept edges in order, with each of `also` among them."""
        size = len(self._kept)
        kept = self._kept[np.linspace(0, size - 1, min(size, self._most)).round().astype(np.int64)]
        for extra in also:
            kept = kept + extra[~np.isin(extra.lower, kept.lower)]
        return kept[np.argsort(self._target.rows(kept.left), kind="stable")]
