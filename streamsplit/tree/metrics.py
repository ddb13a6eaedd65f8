"""How well a tree does on new rows, for `check`."""

import math

import numpy as np

from streamsplit.check.reference import Metrics, Observed
from streamsplit.display.outcomes import Classes
from streamsplit.search.objective import EPSILON
from streamsplit.stats.confusion import Confusion
from streamsplit.stats.estimates import Estimate, Share, mean_of, ranking
from streamsplit.tree.node import Node


def class_metrics(leaves: list[Node], now: Observed) -> Metrics:
    classes = len(leaves[0].counts)
    counts = np.array([tally.counts for tally in now.tallies])  # (leaves, classes)
    shares = np.array([np.array(leaf.counts) / leaf.rows for leaf in leaves])
    row_weights = now.outcome.row_weights or [1.0] * classes
    confusion = np.zeros((classes, classes), counts.dtype)
    np.add.at(confusion.T, [Classes.commonest(leaf.tally) for leaf in leaves], counts)
    labelled = sum(tally.rows for tally in now.tallies)
    row_weight = now.outcome.row_weight(counts.sum(axis=0).tolist())
    metrics: Metrics = {
        "accuracy": Share(confusion.trace().item(), labelled, row_weight).estimate,
        "confusion": confusion.tolist(),
    }
    if classes == 2:
        (tn, fp), (fn, tp) = confusion.tolist()
        guesses = Confusion.of(now.outcome, 1, tp=tp, fp=fp, fn=fn, tn=tn)
        metrics |= ranking(shares[:, 1], counts, row_weights)
        metrics |= {"precision": guesses.precision.estimate, "recall": guesses.recall.estimate}
    # A share of 0 is held off as scikit-learn does, or one row would make the loss infinite.
    losses = -np.log(shares.clip(EPSILON, 1 - EPSILON))
    metrics["log_loss"] = mean_of(losses, counts, np.array(row_weights))
    return metrics


def error_metrics(now: Observed) -> Metrics:
    filled = [(t.rows, t.mean, t.std or 0.0) for t in now.tallies if t.mean is not None]
    rows = sum(size for size, _, _ in filled)
    mean = sum(size * leaf_mean for size, leaf_mean, _ in filled) / rows
    scatter = sum(size * (std**2 + (leaf_mean - mean) ** 2) for size, leaf_mean, std in filled)
    squared, fourth = (total / rows for total in now.errors)
    size = rows / now.outcome.row_weight()
    ends = []
    if squared and 0 < fourth < math.inf and size > 1:
        # Worked out for its logarithm, as a mean of squares is skewed and never negative.
        relative = Estimate.normal(0.0, (fourth / squared / squared - 1) / (size - 1))
        ends = [squared * math.exp(end) for end in relative.interval or ()]
    metrics: Metrics = {"rmse": Estimate(math.sqrt(squared), list(map(math.sqrt, ends)))}
    metrics["r2"] = Estimate(None)
    if scatter:
        interval = [1 - end * rows / scatter for end in ends[::-1]]
        metrics["r2"] = Estimate(1 - now.errors[0] / scatter, interval)
    return metrics
