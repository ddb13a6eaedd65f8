"""Leaves out the features that are too weak on their own, before any regression."""

from dataclasses import dataclass

import numpy as np

from streamsplit.bins.binning import Binning
from streamsplit.bins.chance import chance_of, independent_rows
from streamsplit.bins.model import Bins
from streamsplit.bins.turns import iv_with_a_turn
from streamsplit.errors import DataError, flag
from streamsplit.scorecard import reasons
from streamsplit.scorecard.card import Limits
from streamsplit.search.objective import LIMIT_SLACK

# A special or missing bin with fewer independent rows than this gets no points.
LEAST_ROWS = 30
# The share of noise among the features that pass is expected to be under this many times `max_p`.
_NOISE_AMONG_KEPT = 4


@dataclass(frozen=True)
class Screened:
    """The features that go on to the regression, and why the others do not."""

    kept: Binning
    names: list[str]
    """All the features, by falling IV."""
    left_out: dict[str, str]
    limits: Limits


def screen(binning: Binning, limits: Limits) -> Screened:
    """Keeps the features that pass on their own, or raises `DataError` if there can be no card."""
    for bins in binning:
        if bins.layout.separates:
            raise DataError(
                f"the classes separate: {bins.feature!r} tells them apart without a miss, so no "
                f"regression has an answer; if it is a leak, give it to {flag('--exclude')}"
            )
    binning = Binning(list(map(_with_small_bins_neutral, binning)), limits.min_iv)
    if binning.unusable:
        raise DataError(f"there is no scorecard: {binning.unusable}")
    chances = {bins.feature: chance_of(bins) for bins in binning if bins.iv is not None}
    _check_beats_chance(binning, chances, limits.max_p)
    level = _level_among(list(chances.values()), limits.max_p)
    left_out = {
        bins.feature: reason
        for bins in binning
        if (reason := _weakness(bins, chances, level, limits.min_iv))
    }
    kept = [bins for bins in binning if bins.feature not in left_out]
    if not kept:
        raise reasons.none_left(left_out)
    return Screened(Binning(kept, 0.0), [bins.feature for bins in binning], left_out, limits)


def _with_small_bins_neutral(bins: Bins) -> Bins:
    if bins.iv is None:
        return bins
    is_small = independent_rows(bins).sum(axis=1) < LEAST_ROWS * (1 - LIMIT_SLACK)
    is_apart = np.array([entry.kind in ("special", "missing") for entry in bins.bins])
    return bins.with_neutral(tuple(np.flatnonzero(is_small & is_apart).tolist()))


def _check_beats_chance(binning: Binning, chances: dict[str, float], max_p: float) -> None:
    """Refuses a table in which even the best feature is what the best of so many would be."""
    best = min(binning.selected, key=lambda bins: chances[bins.feature])
    chance = 1 - (1 - chances[best.feature]) ** len(chances)
    if chance > max_p:
        among = f"the best of {len(chances):,} features" if len(chances) > 1 else "a feature"
        raise DataError(
            f"there is no scorecard: no feature beats chance. With noise alone, {among} would do "
            f"as well as {best.feature!r} (IV {best.iv:.4f}) in {chance:.0%} of tables; give more "
            f"rows or other features, or raise {flag('--max-p')}"
        )


def _level_among(chances: list[float], max_p: float) -> float:
    """Returns the most that a p-value may be: `max_p`, or less where most features are noise.

    Of hundreds of those, one in twenty would outnumber the true ones (Benjamini and Hochberg).
    """
    levels = _NOISE_AMONG_KEPT * max_p * np.arange(1, len(chances) + 1) / len(chances)
    return min(max_p, float(levels[np.sort(chances) <= levels].max(initial=0)))


def _weakness(bins: Bins, chances: dict[str, float], level: float, min_iv: float) -> str | None:
    if bins.iv is None:
        return bins.reason or "one class has no value of it"
    chance = chances[bins.feature]
    reason = None
    if len(bins.bins) - len(bins.layout.neutral) < 2:
        reason = reasons.one_bin(bins.layout.method, LEAST_ROWS if bins.layout.neutral else None)
    elif bins.iv < min_iv:
        reason = reasons.low_iv(bins.iv, min_iv, is_like_noise=chance > level)
    elif chance > level:
        reason = reasons.like_noise(bins.iv, chance, level)
    turning = iv_with_a_turn(bins)
    return reasons.with_a_turn(reason, turning) if reason and turning else reason
