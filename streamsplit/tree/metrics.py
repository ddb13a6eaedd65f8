"""How well a tree does on new rows, for `check`."""

import math

import numpy as np

from streamsplit.check.reference import Metrics, Observed
from streamsplit.display.outcomes import Classes, Tally
from streamsplit.search.objective import EPSILON
from streamsplit.stats.estimates import Estimate
from streamsplit.stats.ranking import ranking
from streamsplit.stats.sums import PartSums
from streamsplit.tree.node import Node
from streamsplit.values.types import Array

# How far the upper end of an interval is stretched for long tails. Found by simulation.
_LONG_TAILS = 0.25


def class_metrics(leaves: list[Node], now: Observed) -> Metrics:
    classes = len(leaves[0].counts)
    sums = now.sums
    is_known = ~sums.is_class(classes)
    shares = np.array([np.array([*leaf.counts, 0]) / leaf.rows for leaf in leaves])
    guesses = np.array([Classes.commonest(leaf.tally) for leaf in leaves])
    confusion = np.zeros((classes, classes), sums.counts.dtype)
    np.add.at(confusion.T, guesses, sums.counts[:, :classes])
    metrics: Metrics = {
        "accuracy": sums.share(guesses[:, None] == np.arange(classes + 1)).estimate,
        "confusion": confusion.tolist(),
    }
    if classes == 2:
        found = now.confusion(guesses[:, None] == 1, 1, among=is_known)
        metrics |= ranking(shares[:, 1], sums, 1, sums.is_class(0))
        metrics |= {"precision": found.precision.estimate, "recall": found.recall.estimate}
    # A share of 0 is held off as scikit-learn does, or one row would make the loss infinite.
    metrics["log_loss"] = sums.mean(-np.log(shares.clip(EPSILON, 1 - EPSILON)), among=is_known)
    return metrics


def error_metrics(leaves: list[Node], now: Observed) -> Metrics:
    sums = now.sums
    whole = Tally.pooled(now.tallies)
    errors = float(sums.powers[2].sum())
    scatter = whole.rows * (whole.std or 0.0) ** 2
    metrics: Metrics = {
        "rmse": _of_squares(sums, errors, whole.rows, (1, 0, 0)).through(math.sqrt),
        "r2": Estimate(None),
    }
    if scatter:
        # A row's distance from the mean of all is its error plus this.
        offset = np.array([[leaf.tally.mean] for leaf in leaves]) - whole.mean
        left = _of_squares(sums, errors, scatter, (offset**2, 2 * offset, 1))
        metrics["r2"] = left.through(lambda share: 1 - share)
    return metrics


def _of_squares(
    sums: PartSums, errors: float, below: float, of_a_row: tuple[Array | float, ...]
) -> Estimate:
    """Estimates the total of the squared errors over another total, which is `below`.

    `of_a_row` is what a row adds to that, as a polynomial in its error.
    """
    ratio = errors / below
    size = sums.size()
    if not errors or size <= 1 or not 0 < sums.powers[4].sum() < math.inf:
        return Estimate(ratio)
    # For the logarithm, as a mean of squares is skewed and never negative.
    constant, slope, curve = (-np.asarray(factor) / below for factor in of_a_row)
    influence = (constant, slope, curve + 1 / errors)
    error = math.sqrt(sums.variance(*influence) * size / (size - 1))
    # Errors with long tails are mostly seen too small, and their variance with them.
    kurtosis = float(sums.powers[4].sum()) / errors * (float(sums.counts.sum()) / errors)
    stretch = 1 + _LONG_TAILS * math.log(max(kurtosis / 3, 1))
    return Estimate.within(
        ratio, lambda z: [ratio * math.exp(min(k * z * error, 50)) for k in (-1, stretch)]
    )
