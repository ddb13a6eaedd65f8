"""How well some parts rank the events: AUC, Gini and KS."""

import math

import numpy as np

from streamsplit.evidence.student import Z
from streamsplit.stats.estimates import Estimate, Share
from streamsplit.stats.sums import PartSums
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

# With this many rows of the rarer class, their own variance counts as much as the usual one.
_ROWS_OF_DOUBT = 10
# The widest of many gaps is partly luck, which its lower end allows for by this factor at most.
_LUCK_OF_THE_WIDEST = 1.35


def ranking(risk: Array, sums: PartSums, event: int, is_other: Array) -> dict[str, Estimate]:
    """Returns AUC, Gini and KS of parts with `risk` (parts,). `is_other` is a mask of labels.

    Parts of equal risk tie, and a tie counts half.
    """
    masks = (is_other, sums.is_class(event))
    rank = np.unique(tie_key(risk), return_inverse=True)[1]
    others, events = (np.bincount(rank, (sums.counts * mask).sum(axis=1)) for mask in masks)
    totals = (others.sum(), events.sum())
    if not all(totals):
        return dict.fromkeys(("auc", "gini", "ks"), Estimate(None))
    auc = min(float(events @ (others.cumsum() - others / 2) / (totals[0] * totals[1])), 1.0)
    others = others / totals[0]
    events = events / totals[1]
    # What share of the other class a row of each rank is rightly ordered against (DeLong).
    placements = (1 - events.cumsum() + events / 2, others.cumsum() - others / 2)
    influence = sum(
        (placed - auc)[rank, None] * mask / total
        for placed, mask, total in zip(placements, masks, totals, strict=True)
    )
    sizes = np.array(list(map(sums.size, masks)))
    rarer = masks[int(sizes.argmin())]
    sizes /= sums.effect(influence, among=rarer)
    found = _auc(auc, sums.variance(influence, among=rarer), sizes)
    return {
        "auc": found,
        "gini": found.through(lambda value: 2 * value - 1),
        "ks": _ks(np.array([others.cumsum(), events.cumsum()]).clip(0, 1), sizes),
    }


def _auc(auc: float, variance: float, sizes: Array) -> Estimate:
    """Gives the AUC Wilson's interval, for as many rows as have this variance.

    A few rows in perfect order have no variance, and yet need an interval.
    """
    fewest = float(sizes.min())
    # A handful of events may lie close together by luck, so Newcombe's usual variance has a say.
    spread = (1 - auc) / (2 - auc) + auc / (1 + auc)
    usual = auc * (1 - auc) * float((1 + (sizes.mean() - 1) * spread) / sizes.prod())
    variance += max(usual - variance, 0) * _ROWS_OF_DOUBT / (_ROWS_OF_DOUBT + fewest)
    size = auc * (1 - auc) / variance if variance > 1e-30 and 0 < auc < 1 else fewest
    return Estimate.within(auc, Share(auc * size, size).at)


def _ks(below: Array, sizes: Array) -> Estimate:
    """Estimates the widest gap between two classes' shares `below` (2, ranks) each rank."""
    gaps = np.abs(below[0] - below[1])
    # One row more on each side of a rank keeps a small class from seeming sure (Agresti and Caffo).
    padded = (below * sizes[:, None] + 1) / (sizes[:, None] + 2)
    errors = np.sqrt((padded * (1 - padded) / sizes[:, None]).sum(axis=0))
    # The last rank has all rows below it, and so a gap of 0 for sure.
    errors[-1] = 0
    luck = min(1 + math.log(max(len(gaps) - 1, 1)) / (4 * Z), _LUCK_OF_THE_WIDEST)

    def bounds(z: float) -> list[float]:
        low = float((gaps - z * luck * errors).max())
        return [max(low, 0.0), min(float((gaps + z * errors).max()), 1.0)]

    return Estimate.within(float(gaps.max()), bounds)
