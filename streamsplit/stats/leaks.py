"""Tells when a feature gives the label away."""

from collections.abc import Sequence

import numpy as np

from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.errors import LeakWarning, flag, warn
from streamsplit.search.criteria import entropy

# The shares of the impurity that a leak removes. An honest number may well explain 95% of another.
_OF_ENTROPY = 0.95
_OF_VARIANCE = 0.9999
# A smaller table is an example that is read whole, and few events may lie apart by luck.
_LEAST_ROWS = 50
_LEAST_EVENTS = 10


def impurity_mass(tally: Tally) -> float:
    """Returns the rows times their entropy, or their variance."""
    if tally.counts:
        return float(entropy(np.array(tally.counts, float)))
    return tally.rows * (tally.std or 0.0) ** 2


def is_a_leak(outcome: Outcome, whole: Tally, saving: float) -> bool:
    """Tells whether removing so much of all the rows' `impurity_mass` gives the label away."""
    evidence = outcome.evidence
    sizes = sorted(n / evidence.of_class(k) for k, n in enumerate(whole.counts))
    if sizes and (sum(sizes) < _LEAST_ROWS or sum(sizes[:-1]) < _LEAST_EVENTS):
        return False
    if not sizes and whole.rows / evidence.of_row() < _LEAST_ROWS:
        return False
    return saving >= (_OF_ENTROPY if sizes else _OF_VARIANCE) * impurity_mass(whole) > 0


def parts_leak(outcome: Outcome, parts: Sequence[Tally]) -> bool:
    """Tells whether knowing a row's part gives its label away."""
    parts = [part for part in parts if part.rows]
    if len(parts) < 2:
        return False
    whole = Tally.pooled(parts)
    return is_a_leak(outcome, whole, impurity_mass(whole) - sum(map(impurity_mass, parts)))


def warn_of_leak(name: str, outcome: Outcome) -> None:
    what = "separates the classes" if outcome.classes else "gives the target away"
    warn(
        f"column {name!r} {what}, as a leak would; if it is a leak, give it to {flag('--exclude')}",
        LeakWarning,
    )
