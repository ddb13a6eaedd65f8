"""Figures of how well a model does, from counts alone, each with an interval at 95%."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

# The normal quantile for 95%.
Z = 1.959963984540054
# With this many rows of the rarer class, their own variance counts as much as the usual one.
_ROWS_OF_DOUBT = 10


@dataclass(frozen=True)
class Estimate:
    """A figure, which is None where the rows cannot give it, and where it may truly lie."""

    value: float | None
    interval: list[float] | None = None

    @staticmethod
    def normal(
        value: float, variance: float, least: float = -math.inf, most: float = math.inf
    ) -> "Estimate":
        reach = Z * math.sqrt(max(variance, 0))
        return Estimate(value, [max(value - reach, least), min(value + reach, most)])


@dataclass(frozen=True)
class Share:
    """So many rows out of so many."""

    part: float
    whole: float
    row_weight: float = 1.0
    """What one row weighs, as evidence."""

    @staticmethod
    def of_two(part: float, rest: float, part_weight: float, rest_weight: float) -> "Share":
        """Makes a share where a row of the part and one of the rest may weigh differently."""
        whole = part + rest
        if part_weight == rest_weight or not whole:
            return Share(part, whole, part_weight)
        # By the delta method, each side's weight matters as far as the other side is large.
        return Share(part, whole, rest / whole * part_weight + part / whole * rest_weight)

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None

    @property
    def interval(self) -> list[float] | None:
        """Wilson's 95% interval."""
        part = self.part / self.row_weight
        whole = self.whole / self.row_weight
        if not whole:
            return None
        padded_whole = whole + Z**2
        middle = (part + Z**2 / 2) / padded_whole
        reach = Z * math.sqrt(part * max(whole - part, 0) / whole + Z**2 / 4) / padded_whole
        return [middle - reach if part else 0.0, middle + reach if part < whole else 1.0]

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.interval)


def event_and_other_weights(outcome: Outcome, event: int) -> tuple[float, float]:
    """Returns what one row of the event weighs as evidence, and the most that any other does."""
    weights = list(outcome.row_weights) or [1.0] * len(outcome.classes)
    event_weight = weights.pop(event)
    return event_weight, max(weights, default=event_weight)


def level_of(outcome: Outcome, tally: Tally, event: int) -> Estimate:
    """Estimates the rate of a class in some rows, or their mean."""
    if not tally.rows:
        return Estimate(None)
    if tally.counts:
        events = tally.counts[event]
        weights = event_and_other_weights(outcome, event)
        return Share.of_two(events, tally.rows - events, *weights).estimate
    size = outcome.sample_size(tally)
    if size < 2:
        return Estimate(tally.mean)
    # Student's quantile, by the first terms of its series in the degrees of freedom.
    freedom = size - 1
    widening = 1 + (Z**2 + 1) / (4 * freedom) + (5 * Z**4 + 16 * Z**2 + 3) / (96 * freedom**2)
    return Estimate.normal(tally.mean or 0.0, ((tally.std or 0.0) * widening) ** 2 / freedom)


def mean_of(values: Array, weights: Array, row_weights: Array) -> Estimate:
    """Estimates the mean of cells that each hold rows of one value, which is not negative.

    The arrays broadcast together.
    """
    if not weights.any():
        return Estimate(None)
    share = weights / weights.sum()
    mean = float((share * values).sum())
    variance = (share * (row_weights / weights.sum()) * (values - mean) ** 2).sum()
    return Estimate.normal(mean, float(variance), least=0)


def ranking(risk: Array, counts: Array, row_weights: Sequence[float]) -> dict[str, Estimate]:
    """Returns AUC, Gini and KS of parts with `risk` (parts,) and `counts` (parts, 2).

    The events are the last column. Parts of equal risk tie, and a tie counts half. `row_weights` is
    for the two columns.
    """
    totals = counts.sum(axis=0)
    if not totals.all():
        return dict.fromkeys(("auc", "gini", "ks"), Estimate(None))
    rank = np.unique(tie_key(risk), return_inverse=True)[1]
    others, events = (np.bincount(rank, of_class) for of_class in counts.T)
    auc = min(float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum())), 1.0)
    others = others / others.sum()
    events = events / events.sum()
    sizes = totals / np.array(row_weights)
    # What share of the other class a row of each rank is rightly ordered against (DeLong).
    of_events = others.cumsum() - others / 2
    of_others = 1 - events.cumsum() + events / 2
    variance = (
        others @ (of_others - auc) ** 2 / sizes[0] + events @ (of_events - auc) ** 2 / sizes[1]
    )
    low, high = _auc_interval(auc, float(variance), sizes)
    below = np.array([others.cumsum(), events.cumsum()])
    gaps = np.abs(below[0] - below[1])
    widest = below[:, gaps.argmax()].clip(0, 1)
    ks = Estimate.normal(float(gaps.max()), float((widest * (1 - widest) / sizes).sum()), 0, 1)
    return {
        "auc": Estimate(auc, [low, high]),
        "gini": Estimate(2 * auc - 1, [2 * low - 1, 2 * high - 1]),
        "ks": ks,
    }


def _auc_interval(auc: float, variance: float, sizes: Array) -> list[float]:
    """Returns Wilson's interval, for as many rows as give this variance.

    A few rows in perfect order have no variance, and yet need an interval.
    """
    fewest = float(sizes.min())
    # A handful of events may lie close together by luck, so Newcombe's usual variance has a say.
    spread = (1 - auc) / (2 - auc) + auc / (1 + auc)
    usual = auc * (1 - auc) * float((1 + (sizes.mean() - 1) * spread) / sizes.prod())
    variance += max(usual - variance, 0) * _ROWS_OF_DOUBT / (_ROWS_OF_DOUBT + fewest)
    size = auc * (1 - auc) / variance if variance > 1e-30 else fewest
    return Share(auc * size, size).interval or [0.0, 1.0]
