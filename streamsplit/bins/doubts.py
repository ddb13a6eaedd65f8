"""Warns of bins that are as they were asked for, but may not be what the user expects."""

from dataclasses import dataclass

import numpy as np

from streamsplit.bins.layout import BinLayout
from streamsplit.bins.optimal import Significance, evidence
from streamsplit.display.figures import share_text
from streamsplit.errors import LeakWarning, flag, warn
from streamsplit.evidence.size import Evidence
from streamsplit.options import RowLimit, Trend
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.values.types import Array

# A run of one class is no accident if its chance is below e to the minus this.
_SURPRISE = 14
_STRONG_IV = 0.3


def separates(left: Array, present: Array, least_count: float) -> bool:
    """Tells whether one edge has all of one class left of it, and none of the other."""
    is_none = left < least_count / 2
    is_all = present[:, None] - left < least_count / 2
    return bool(present.all() and (is_all & is_none[::-1]).any())


def warn_of_separation(
    name: str, left: Array, present: Array, every: Array, rows_per_count: float, iv: float
) -> None:
    """Warns of a part with only one class, which optimal bins hide, as each holds both.

    `left` (2, edges) and `present` (2,) are the classes' counts, and `iv` is that of the bins.
    `every` (2,) includes the special and missing rows, as the IV is measured against those too.
    """
    totals = present[:, None] * rows_per_count
    if not totals.all():
        return
    sides = np.concatenate([left, present[:, None] - left], axis=1) * rows_per_count
    pure = sides[:, sides.min(axis=0) <= totals.sum() * 1e-12]
    pure = pure[:, (pure * -np.log(totals / totals.sum())).sum(axis=0) > _SURPRISE]
    hidden = sum(evidence(*((part + 0.5) / totals))[1] for part in (pure, totals - pure))
    hidden = hidden * (present / every).mean()
    if np.max(hidden, initial=0) > max(_STRONG_IV, 2 * iv):
        share = pure[:, np.argmax(hidden)].sum() / totals.sum()
        warn(
            f"column {name!r} separates the classes, as a leak would: a part with "
            f"{share_text(share)} of its rows has only one, which its IV does not show; if it is "
            f"a leak, give it to {flag('--exclude')}",
            LeakWarning,
        )


@dataclass(frozen=True)
class GivenLimits:
    """The limits that the user gave. A default is not held against their own bins."""

    trend: Trend | None
    min_leaf: RowLimit | None
    max_bins: int | None
    alpha: float | None


def warn_of_given_bins(layout: BinLayout, event: int, worth: Evidence, limits: GivenLimits) -> None:
    every = np.array(layout.counts)
    counts = every[: len(layout.groups) or len(layout.cuts) + 1]
    sizes = counts.sum(axis=1)
    trend = limits.trend
    min_leaf = limits.min_leaf
    cuts = f"the {flag('--groups' if layout.groups else '--cuts')} of {layout.column.name!r}"
    if not sizes.all():
        warn(f"{cuts} leave bin {sizes.argmin()} empty")
    elif min_leaf and sizes.min() < min_leaf.of_total(every.sum()) * (1 - LIMIT_SLACK):
        warn(f"{cuts} leave bin {sizes.argmin()} smaller than {flag('--min-leaf')}")
    if limits.max_bins and len(counts) > limits.max_bins:
        warn(f"{cuts} make more bins than {flag('--max-bins')}")
    if limits.alpha and sizes.all():
        ranked = counts if layout.has_ranges else counts[np.argsort(counts[:, event] / sizes)]
        test = Significance.at(limits.alpha, 1 / np.array(worth.for_event(0)))
        if not test.differ(ranked[:-1].T, ranked[1:].T).all():
            warn(f"{cuts} make neighbours that do not differ at {flag('--alpha')}")
    steps = np.diff(counts[sizes > 0, event] / sizes[sizes > 0])
    directions = np.sign(steps[np.abs(steps) > 1e-12])
    turns = np.count_nonzero(np.diff(directions))
    is_broken = {
        "up": (directions < 0).any(),
        "down": (directions > 0).any(),
        "monotone": turns > 0,
        "one-turn": turns > 1,
    }
    if trend and is_broken.get(trend):
        warn(f"{cuts} give event rates that are not {trend}, as {flag('--trend')} asks")
