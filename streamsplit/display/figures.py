"""Counts, shares and scores as text for people."""

import math
from collections.abc import Sequence

from streamsplit.search.criteria import Criterion


def count_text(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else f"{count:,.10g}"


def score_text(score: float | None) -> str:
    if score is None:
        return ""
    if abs(score) >= 1_000:
        return number_text(score)
    return f"{score:.3e}" if 0 < abs(score) < 1e-4 else f"{score:.6f}"


def share_text(share: float | None) -> str:
    """Formats a share. A rare class keeps two digits, so that it never reads as none."""
    return "" if share is None else f"{share:.{_share_decimals(share)}%}"


def share_range_text(ends: Sequence[float]) -> str:
    """Formats an interval of shares, with the same digits at both ends."""
    decimals = max(map(_share_decimals, ends), default=0)
    return " to ".join(f"{end:.{decimals}%}" for end in ends)


def _share_decimals(share: float) -> int:
    nearest_end = min(abs(share), abs(1 - share))
    return 1 if not 0 < nearest_end < 0.01 else min(8, -1 - math.floor(math.log10(nearest_end)))


def number_text(number: float | None, spread: float | None = None) -> str:
    """Formats a number in five digits, or as many as it takes to see three of the spread."""
    if not number:
        return "" if number is None else "0"
    size = math.floor(math.log10(abs(number)))
    decimals = 4 - size
    if spread:
        decimals = min(max(decimals, 2 - math.floor(math.log10(spread))), 15 - size)
    return f"{number:,.{max(decimals, 0)}f}" if -5 < size < 15 else f"{number:.{decimals + size}e}"


def gain_text(criterion: Criterion, gain: float) -> str:
    unit = f" {criterion.unit}" if criterion.has_unit else ""
    return f"{criterion.measure} gain {score_text(gain)}{unit}"


def gain_header(criterion: Criterion) -> str:
    return f"gain ({criterion.unit})" if criterion.has_unit else f"{criterion.name} gain"
