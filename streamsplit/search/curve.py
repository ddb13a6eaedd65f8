"""Scores for every edge, and an even choice among too many edges."""

import numpy as np

from streamsplit.search.scoring import Scorer
from streamsplit.search.sweep import Edges
from streamsplit.values.types import Array


def admissible(scorer: Scorer, edges: Edges) -> Edges:
    if not scorer.min_leaf:
        return edges
    return edges[scorer.savings(edges.slot, edges.left).max(axis=1) > -np.inf]


def score_edges(scorer: Scorer, edges: Edges) -> dict[str, Array]:
    """For one slot. At each edge the missing rows go where they help most."""
    savings = scorer.savings(edges.slot, edges.left)
    missing_left = savings[:, -1] > savings[:, 0] + scorer.tolerance[0]
    left, right = scorer.sides(edges.slot, edges.left + scorer.missing * missing_left)
    impurity = scorer.goal.criterion.impurity
    rows, impurities = (left.sum(axis=0), right.sum(axis=0)), (impurity(left), impurity(right))
    return {
        "left_rows": rows[0],
        "right_rows": rows[1],
        "left_impurity": impurities[0],
        "right_impurity": impurities[1],
        "impurity": (rows[0] * impurities[0] + rows[1] * impurities[1]) / scorer.rows[0],
        "gain": scorer.gain(edges.slot, np.where(missing_left, savings[:, -1], savings[:, 0])),
    }


class Thinner:
    """Keeps evenly spaced edges from a stream of unknown length."""

    def __init__(self, classes: int, most: int) -> None:
        self._most, self._stride = most, 1
        self._kept = Edges.none(classes)
        self.seen = 0

    def add(self, edges: Edges) -> None:
        fresh = edges[-self.seen % self._stride :: self._stride]
        self._kept = self._kept + fresh if len(self._kept) else fresh
        self.seen += len(edges)
        while len(self._kept) > 2 * self._most:
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    def edges(self, also: list[Edges]) -> Edges:
        """In order, with each of `also` among them."""
        size = len(self._kept)
        kept = self._kept[np.linspace(0, size - 1, min(size, self._most)).round().astype(np.int64)]
        for extra in also:
            kept = kept + extra[~np.isin(extra.lower, kept.lower)]
        return kept[np.argsort(kept.left.sum(axis=0), kind="stable")]
