"""Tests of whether the target differs among some parts."""

import numpy as np

from streamsplit.evidence.size import Evidence
from streamsplit.search.criteria import entropy
from streamsplit.values.types import Array


def g_statistic(counts: Array, evidence: Evidence) -> tuple[float, int]:
    """Returns the G statistic of `counts` (parts, classes), and its degrees of freedom.

    It is of the independent rows that each class is worth, so a class may be a weighted sample.
    """
    weights = np.array(list(map(evidence.of_class, range(counts.shape[1]))))
    rows = (counts[counts.any(axis=1)] / weights / evidence.design_effect).T
    saving = float(entropy(rows.sum(axis=1)) - entropy(rows).sum())
    return 2 * saving, (int(np.count_nonzero(rows.sum(axis=1))) - 1) * (rows.shape[1] - 1)
