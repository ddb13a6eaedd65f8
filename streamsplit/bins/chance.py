"""Warns of the features whose information value is no more than noise would give them."""

import math
from collections.abc import Sequence

from streamsplit.bins.cutting import FEW_CATEGORIES
from streamsplit.bins.model import Bins
from streamsplit.errors import ChanceWarning, flag, warn
from streamsplit.search.chance import log_tail

# Strict, as many features are tried.
_SIGNIFICANCE = 0.01
# A smaller table is an example that is read whole, and no sample.
_LEAST_ROWS = 50
_MOST_NAMES = 5


def warn_of_noise(features: Sequence[Bins]) -> None:
    names = [repr(bins.feature) for bins in features if _is_like_noise(bins)]
    if names:
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        warn(
            f"the IV of {', '.join(names[:_MOST_NAMES])}{more} is no more than noise would give; "
            f"see whether it holds with {flag('--holdout')}",
            ChanceWarning,
        )


def _is_like_noise(bins: Bins) -> bool:
    """Tells whether chance alone could give the bins' IV.

    Without a link to the target, the IV times the classes' harmonic size is about χ².
    """
    if not bins.iv:
        return False
    evidence = bins.fit_info.outcome.evidence
    row_weights = evidence.for_event(0)
    totals = zip(*bins.layout.counts, strict=True)
    sizes = [sum(of_class) / weight for of_class, weight in zip(totals, row_weights, strict=True)]
    statistic = bins.iv * math.prod(sizes) / sum(sizes)
    is_a_sample = sum(sizes) * evidence.design_effect >= _LEAST_ROWS
    return is_a_sample and log_tail(statistic, _degrees_of_freedom(bins)) > math.log(_SIGNIFICANCE)


def _degrees_of_freedom(bins: Bins) -> int:
    """Returns the degrees of freedom: one for each bin but the first, and more for free choices.

    A free choice is one that the search could make, such as where to cut.
    """
    layout = bins.layout
    freedom = len(bins.bins) - 1
    if layout.groups:
        # No grouping passes the statistic of all categories apart, and the rare ones are pooled.
        sizes = sorted(map(len, layout.groups))
        pooled = sizes[-1] - 1 if sum(sizes) > FEW_CATEGORIES else 0
        return freedom + sum(sizes) - len(sizes) - pooled
    if layout.method == "given" or not layout.cuts:
        return freedom
    for_each_cut = {"any": 2, "one-turn": 1}.get(layout.trend or "", 0)
    return freedom + 2 + for_each_cut * len(layout.cuts)
