"""Warns of bins that are as they were asked for, but may not be what the user expects."""

import numpy as np

from streamsplit.bins.optimal import evidence
from streamsplit.display.figures import share_text
from streamsplit.errors import flag, warn
from streamsplit.options import RowLimit, Trend
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.values.types import Array

# A run of one class is no accident if its chance is below e to the minus this.
_SURPRISE = 14
_STRONG_IV = 0.3


def separates(left: Array, present: Array, least_count: float) -> bool:
    """Whether one edge has all of one class left of it, and none of the other."""
    is_none = left < least_count / 2
    is_all = present[:, None] - left < least_count / 2
    return bool(present.all() and (is_all & is_none[::-1]).any())


def warn_of_separation(
    name: str, left: Array, present: Array, rows_per_count: float, iv: float
) -> None:
    """Optimal bins each hold both classes, so they hide a part that holds only one.

    `left` (2, edges) and `present` (2,) are the classes' counts, and `iv` is that of the bins.
    """
    totals = present[:, None] * rows_per_count
    if not totals.all():
        return
    sides = np.concatenate([left, present[:, None] - left], axis=1) * rows_per_count
    pure = sides[:, sides.min(axis=0) <= totals.sum() * 1e-12]
    pure = pure[:, (pure * -np.log(totals / totals.sum())).sum(axis=0) > _SURPRISE]
    hidden = sum(evidence(*((part + 0.5) / totals))[1] for part in (pure, totals - pure))
    if np.max(hidden, initial=0) > max(_STRONG_IV, 2 * iv):
        share = pure[:, np.argmax(hidden)].sum() / totals.sum()
        warn(
            f"column {name!r} separates the classes, as a leak would: a part with "
            f"{share_text(share)} of its rows has only one, which its IV does not show; if it is "
            f"a leak, give it to {flag('--exclude')}"
        )


def warn_of_given_cuts(
    name: str,
    counts: Array,
    event: int,
    trend: Trend | None,
    min_leaf: RowLimit | None,
    rows: float,
) -> None:
    """`counts` (ranges, classes) and `rows` are weights. Only limits that were given are held."""
    sizes = counts.sum(axis=1)
    cuts = f"the {flag('--cuts')} of {name!r}"
    if not sizes.all():
        warn(f"{cuts} leave bin {sizes.argmin()} empty")
    elif min_leaf and sizes.min() < min_leaf.of_total(rows) * (1 - LIMIT_SLACK):
        warn(f"{cuts} leave bin {sizes.argmin()} smaller than {flag('--min-leaf')}")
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
