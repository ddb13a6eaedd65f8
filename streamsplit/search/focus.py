"""Guesses from a sample where the best cut is, so that round one looks hardest there."""

from dataclasses import replace

import numpy as np

from streamsplit.search.criteria import Criterion
from streamsplit.search.ranges import sum_by, value_ranges
from streamsplit.search.request import Batch
from streamsplit.search.rounds import sweep_whole
from streamsplit.search.scoring import Goal, Scorer
from streamsplit.values.types import FLOAT64, Array, Column

# In nats of saving. Chance alone seldom reaches half of this.
_CONVINCING = 30
_MOST_CLASSES = 32


def likely_cut(x: Array, label: Array, goal: Goal) -> float | None:
    """None unless the sample shows a clear link between x and the class."""
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    classes = int(label.max(initial=0)) + 1
    if len(order) < 2 or classes > _MOST_CLASSES or goal.min_leaf:
        return None
    x, zeros = x[order], np.zeros(len(order), np.int64)
    ranges = value_ranges(Batch(zeros, zeros, zeros, label[order], np.ones(len(x)), x, x), classes)
    present = sum_by(ranges.slot, ranges.counts, 1)
    in_nats = Criterion(goal.criterion.name, "nats")
    scorer = Scorer(replace(goal, criterion=in_nats), present, np.zeros_like(present))
    [cut] = sweep_whole(ranges, scorer, Column("", 0, FLOAT64), len(x))
    convincing = cut.gain * len(x) > _CONVINCING + classes
    return cut.lower if convincing and isinstance(cut.lower, float) else None
