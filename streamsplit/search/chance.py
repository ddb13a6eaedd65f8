"""How likely chance alone is to give a statistic as large as some search found."""

import math

# The best of a feature's thresholds is about as large as the best of so many separate tries.
TRIES_OF_A_THRESHOLD = 30


def log_tail(statistic: float, freedom: int = 1) -> float:
    """Returns the log of the chance that χ² is at least `statistic`.

    Past one degree of freedom, it uses Wilson and Hilferty's approximation.
    """
    if statistic <= 0:
        return 0.0
    if freedom == 1:
        return math.log(2) + _log_normal_tail(math.sqrt(statistic))
    spread = 2 / (9 * freedom)
    return _log_normal_tail(((statistic / freedom) ** (1 / 3) - 1 + spread) / math.sqrt(spread))


def _log_normal_tail(z: float) -> float:
    if z < 30:
        return math.log(math.erfc(z / math.sqrt(2)) / 2)
    # Here the tail itself would underflow.
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi))


def log_tail_of_best(statistic: float, categories: int, freedom: int = 1) -> float:
    """Returns `log_tail` for a feature's best two-way split, allowing for the splits tried.

    An ordered feature has no `categories`.
    """
    if not categories:
        return log_tail(statistic, freedom) + math.log(TRIES_OF_A_THRESHOLD)
    # No subset can pass the statistic of all the categories apart, so either bound holds.
    subsets = (
        (categories - 1) * math.log(2) + math.log1p(-(0.5 ** (categories - 1)))
        if categories > 1
        else 0.0
    )
    apart = log_tail(statistic, freedom * max(categories - 1, 1))
    return min(log_tail(statistic, freedom) + subsets, apart)
