"""The conditions that could be added to a rule, with the sums of the rows that each would keep."""

import math
from dataclasses import dataclass

import numpy as np

from streamsplit.rules.coding import CODES, MISSING, RANGES, CodedRows, Term
from streamsplit.values.types import Array

# A range is sought at each of these multiples of the rows' own odds, and at these odds.
_LIFTS = (1.2, 2.0, 4.0, 12.0, 40.0)
_ODDS = (0.25, 0.6, 2.0)
_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(CODES + 1)])


@dataclass(frozen=True)
class Choices:
    """Each line puts a feature's codes in an order, and each of its choices is a run of them.

    Arrays are (lines, choices) unless they say otherwise.
    """

    feature: Array
    """(lines,)"""
    order: Array
    """(lines, codes)"""
    start: Array
    end: Array
    adds_missing: Array
    cost: Array
    sums: Array
    """(width, lines, choices)"""

    def term(self, line: int, choice: int) -> Term:
        codes = self.order[line, self.start[line, choice] : self.end[line, choice]]
        if self.adds_missing[line, choice]:
            codes = np.append(codes, MISSING)
        return Term.of(int(self.feature[line]), codes, float(self.cost[line, choice]))


def choices_in(coded: CodedRows, histogram: Array, units: Array) -> list[Choices]:
    """Lists the cuts, ranges and sets of categories, from `CodedRows.histogram`."""
    of_feature = math.log(len(coded.features))
    ordered, unordered = np.flatnonzero(coded.is_ordered), np.flatnonzero(~coded.is_ordered)
    found = []
    if len(ordered):
        ranges = histogram[:, ordered, : RANGES + 1]
        found.append(_ranges(ordered, ranges, coded.sizes[ordered] - 1, of_feature))
    if len(unordered):
        sets = histogram[:, unordered, : coded.sizes[unordered].max()]
        found.append(_sets(unordered, sets, units, of_feature))
    return found


def _running(sums: Array) -> Array:
    """Returns the sums of the first 0, 1, 2, ... codes."""
    return np.concatenate([np.zeros_like(sums[..., :1]), sums.cumsum(axis=-1)], axis=-1)


def _ranges(features: Array, histogram: Array, sizes: Array, of_feature: float) -> Choices:
    lines = len(features)
    running = _running(histogram[..., 1:])
    worths = []
    for events, others in running.reshape(-1, 2, *running.shape[1:]):
        own_odds = events[:, -1:] / np.where(others[:, -1:] > 0, others[:, -1:], np.inf)
        odds = np.hstack([own_odds * _LIFTS, np.broadcast_to(_ODDS, (lines, len(_ODDS)))])
        worths.append(events[:, None] - odds[..., None] * others[:, None])
    # At given odds, the best range is the run with the largest sum (Kadane).
    worth = np.hstack(worths)
    range_end = (worth - np.minimum.accumulate(worth, axis=2)).argmax(axis=2)
    edges = np.arange(RANGES + 1)
    range_start = np.where(edges <= range_end[..., None], worth, np.inf).argmin(axis=2)
    cuts = np.broadcast_to(edges, (lines, RANGES + 1))
    start = np.hstack([0 * cuts, cuts[:, 1:-1], range_start])
    end = np.hstack([cuts, 0 * cuts[:, 1:-1] + RANGES, range_end])
    line = np.arange(lines)[:, None]
    sums = running[:, line, end] - running[:, line, start]
    ends = (start > 0).astype(int) + ((end > 0) & (end < sizes[:, None]))
    cost = of_feature + math.log(2) + ends * np.log(np.maximum(sizes - 1, 1))[:, None]
    order = np.broadcast_to(edges[1:], (lines, RANGES))
    # Each again with the rows that lack a value, for the features that have any.
    gaps = np.flatnonzero(histogram[:2, :, MISSING].any(axis=0))
    both = np.append(np.arange(lines), gaps)
    adds_missing = np.broadcast_to(np.arange(len(both))[:, None] >= lines, start[both].shape)
    return Choices(
        feature=features[both],
        order=order[both],
        start=start[both],
        end=end[both],
        adds_missing=adds_missing,
        cost=cost[both] + math.log(2) * (adds_missing & (end[both] > 0)),
        sums=sums[:, both] + histogram[:, both, MISSING, None] * adds_missing,
    )


def _sets(features: Array, histogram: Array, units: Array, of_feature: float) -> Choices:
    keys = []
    for events, others in (histogram / units[:, None, None]).reshape(-1, 2, *histogram.shape[1:]):
        rows = events + others
        rate = events[0].sum() / (rows[0].sum() or 1)
        # Small categories come early by their rate, and large ones by their z-score.
        keys.append((events + 2 * rate) / (rows + 2))
        keys.append((events - rate * rows) / np.sqrt(np.where(rows > 0, rows, 1)))
    line = np.tile(np.arange(len(features)), len(keys))
    is_present = (histogram[0] + histogram[1] > 0)[line]
    falling = np.where(is_present, -np.vstack(keys).round(12), np.inf)
    order = np.argsort(falling, axis=1, kind="stable")
    present = is_present.sum(axis=1, keepdims=True)
    end = np.minimum(np.arange(1, order.shape[1] + 1), present)
    subsets = _LOG_FACTORIALS[present] - _LOG_FACTORIALS[end] - _LOG_FACTORIALS[present - end]
    sizes = np.log(np.maximum(np.minimum(end, present - end), 1))
    return Choices(
        feature=features[line],
        order=order,
        start=0 * end,
        end=end,
        adds_missing=np.zeros(end.shape, bool),
        cost=of_feature + subsets + sizes,
        sums=histogram[:, line[:, None], order].cumsum(axis=2),
    )
