"""How likely noise is to give bins as good as a feature's, allowing for the search."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from streamsplit.bins.layout import BinLayout
from streamsplit.bins.model import Bins
from streamsplit.errors import ChanceWarning, flag, warn
from streamsplit.search.chance import log_tail
from streamsplit.search.criteria import entropy
from streamsplit.values.types import Array

# Strict, as many features are tried.
_SIGNIFICANCE = 0.01
# A smaller table is an example that is read whole, and no sample.
_LEAST_ROWS = 50
_MOST_NAMES = 5
# What a search of many values amounts to under the usual limits, for bins that do not say.
_USUAL_PARTS = 75
# More runs than this are too unlikely to matter.
_MOST_RUNS = 40


def warn_of_noise(features: Sequence[Bins], significance: float = _SIGNIFICANCE) -> None:
    names = [repr(bins.feature) for bins in features if _is_like_noise(bins, significance)]
    if names:
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        warn(
            f"the IV of {', '.join(names[:_MOST_NAMES])}{more} is no more than noise would give; "
            f"see whether it holds with {flag('--holdout')}",
            ChanceWarning,
        )


def _is_like_noise(bins: Bins, significance: float) -> bool:
    if not bins.iv:
        return False
    rows = independent_rows(bins).sum() * bins.fit_info.outcome.evidence.design_effect
    return bool(rows >= _LEAST_ROWS) and chance_of(bins) > significance


def independent_rows(bins: Bins) -> Array:
    """Returns how many independent rows of each class a bin is worth: (bins, 2)."""
    return np.asarray(np.array(bins.layout.counts) / bins.fit_info.outcome.evidence.for_event(0))


def chance_of(bins: Bins) -> float:
    """Returns the p-value of the bins: how often a search of noise parts the classes as well.

    The statistic is the likelihood ratio. It is about the IV times the classes' harmonic size, but
    keeps nearer to χ² where a bin has few events.
    """
    layout = bins.layout
    rows = np.delete(independent_rows(bins), layout.neutral, axis=0)
    rows = rows[rows.any(axis=1)].T
    if rows.shape[1] < 2:
        return 1.0
    statistic = 2 * float(entropy(rows.sum(axis=1)) - entropy(rows).sum())
    # Given bins, and those of special and missing values, were not searched for.
    searched = 0 if layout.method == "given" else max(len(layout.groups) - 1, len(layout.cuts))
    fixed = max(rows.shape[1] - 1 - searched, 0)
    chance = sum(
        weight * math.exp(log_tail(statistic, max(fixed + freedom, 1)))
        for freedom, weight in _freedom_of_search(layout).items()
    )
    return float(f"{min(chance, 1.0):.6g}")


def _freedom_of_search(layout: BinLayout) -> dict[int, float]:
    """Describes what a search gets from noise, as a mixture of χ²: a weight for each freedom."""
    parts = layout.searched_parts
    if layout.method == "given" or parts == 1 or not (layout.has_ranges or layout.groups):
        return {0: 1.0}
    if layout.groups:
        # No grouping passes the statistic of all the categories apart.
        return {(parts or sum(map(len, layout.groups))) - 1: 1.0}
    if layout.method == "mdl":
        return {len(layout.cuts) + 2 * bool(layout.cuts): 1.0}
    parts = parts or _USUAL_PARTS
    for_each_cut = {"any": 3, "one-turn": 2}.get(layout.trend or "")
    if for_each_cut:
        return {min(parts - 1, 2 + for_each_cut * len(layout.cuts)): 1.0}
    # Either direction may win.
    return {runs: 2 * chance for runs, chance in enumerate(_chances_of_runs(parts)) if runs}


@lru_cache
def _chances_of_runs(parts: int) -> list[float]:
    """Returns the chances that a rising fit to so many parts of noise has 0, 1, 2, ... steps.

    These are the weights of Bartholomew's χ̄².
    """
    chances = np.zeros(min(parts, _MOST_RUNS))
    chances[0] = 1
    for size in range(2, parts + 1):
        chances = (chances * (size - 1) + np.append(0, chances[:-1])) / size
    found: list[float] = chances.tolist()
    return found
