"""Tells whether all the segments moved by about the same proportion."""

import math
from collections.abc import Sequence

import numpy as np

from streamsplit.comparison.segment import Change
from streamsplit.evidence.student import Z
from streamsplit.search.chance import log_tail

# Proportions are about the same if each is within this share of the common one.
_ABOUT = 0.2
# They also are if chance would give such differences this often.
_BY_CHANCE = 0.01


def common_proportion(segments: Sequence[Change], move_together: bool) -> float | None:
    """Returns the relative change that all the segments share, if there is one.

    If they `move_together` from day to day, their intervals do not tell whether they differ.
    """
    known = []
    for segment in segments:
        if segment.proportion is not None and segment.interval and segment.level[0]:
            error = (segment.interval[1] - segment.interval[0]) / (2 * Z * abs(segment.level[0]))
            known.append((segment.proportion, max(error, 1e-9)))
        elif segment.difference:
            return None
    if len(known) < 2:
        return None
    relative, error = np.array(known).T
    common = float(np.average(relative, weights=error**-2.0))
    # One segment that surely moved, beside others that tell nothing, shows no common change.
    if np.count_nonzero(relative * np.sign(common) > Z * error) < 2:
        return None
    apart = relative - common
    is_near = np.abs(apart).max() <= _ABOUT * abs(common)
    is_chance = log_tail(float(np.sum((apart / error) ** 2)), len(known) - 1) > math.log(_BY_CHANCE)
    return common if is_near or (is_chance and not move_together) else None
