"""The four counts of a yes-or-no guess, and the shares that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamsplit.evidence.clusters import Clusters
from streamsplit.evidence.size import Evidence
from streamsplit.stats.estimates import Share
from streamsplit.values.types import Array


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """True and false positives and negatives, in rows or weight."""

    tp: float
    fp: float
    fn: float
    tn: float
    row_weights: Sequence[float] = (1.0, 1.0, 1.0, 1.0)
    """What one row weighs in each of those four."""
    design_effects: Sequence[float] = (1.0, 1.0, 1.0)
    """Those of precision, recall and specificity."""

    @property
    def flagged(self) -> float:
        return self.tp + self.fp

    @property
    def not_flagged(self) -> float:
        return self.fn + self.tn

    @property
    def rows(self) -> float:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def precision(self) -> Share:
        return self._share(0, 1, self.design_effects[0])

    @property
    def recall(self) -> Share:
        return self._share(0, 2, self.design_effects[1])

    @property
    def specificity(self) -> Share:
        return self._share(3, 1, self.design_effects[2])

    def _share(self, part: int, rest: int, effect: float) -> Share:
        counts = (self.tp, self.fp, self.fn, self.tn)
        weights = (self.row_weights[part] * effect, self.row_weights[rest] * effect)
        return Share(counts[part], counts[part] + counts[rest], *weights)

    def effects_in(self, clusters: Clusters, is_flagged: Array, is_event: Array) -> list[float]:
        """Measures the `design_effects`. The masks are (parts, 1) and (labels,)."""
        cells = ((is_event, is_flagged), (is_flagged, is_event), (~is_flagged, ~is_event))
        shares = (self.precision, self.recall, self.specificity)
        return [
            clusters.effect(among * (hits - (share.value or 0.0)), among=among)
            for (hits, among), share in zip(cells, shares, strict=True)
        ]


def weights_of_cells(evidence: Evidence, event: int) -> tuple[float, ...]:
    """Returns `Confusion.row_weights`, where only those of the classes are known."""
    return replace(evidence, design_effect=1.0).for_event(event) * 2
