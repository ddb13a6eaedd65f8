"""Says which features lose much of their IV to the default trend."""

from collections.abc import Sequence

from streamsplit.bins.model import Bins
from streamsplit.errors import flag, warn

_MOST_NAMES = 5


def iv_with_a_turn(bins: Bins) -> float | None:
    """Returns about the IV that one turn would give, if that is much more than the bins have."""
    lost = bins.layout.iv_lost_to_trend
    return None if lost is None else (bins.iv or 0.0) + lost


def turns_text(features: Sequence[Bins]) -> str | None:
    """Names the features whose event rate turns, and the flag that would follow it."""
    turning = [(bins, iv) for bins in features if (iv := iv_with_a_turn(bins))]
    if not turning:
        return None
    names = [f"{b.feature!r} (IV {b.iv:.2f} of {iv:.2f})" for b, iv in turning[:_MOST_NAMES]]
    more = f" and {len(turning) - len(names):,} more" if len(turning) > len(names) else ""
    return (
        f"monotone bins miss a turn in the event rate of {', '.join(names)}{more}; to follow it, "
        f"set {flag('--trend')} to one-turn, for all features or for those alone"
    )


def warn_of_turns(features: Sequence[Bins]) -> None:
    if text := turns_text(features):
        warn(text)
