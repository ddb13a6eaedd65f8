"""Guesses from a sample where the best cut is, so that round one looks hardest there."""

import numpy as np

from streamsplit.search.criteria import entropy
from streamsplit.values.types import Array

# In nats of saving. Chance alone seldom reaches half of this.
_CONVINCING = 30
_MOST_CLASSES = 32
_TRIED = 256


def likely_cut(x: Array, label: Array) -> float | None:
    """Guesses the best threshold from a sample, or None if x shows no clear link to the class."""
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    classes = int(label.max(initial=0)) + 1
    if len(order) < _TRIED or classes > _MOST_CLASSES:
        return None
    piece = np.arange(len(order)) * _TRIED // len(order)
    counts = np.bincount(label[order] * _TRIED + piece, minlength=classes * _TRIED)
    left = counts.reshape(classes, _TRIED).cumsum(axis=1, dtype=np.float64)
    total = left[:, -1:]
    saving = entropy(total) - entropy(left) - entropy(total - left)
    if saving.max() <= _CONVINCING + classes:
        return None
    return float(x[order[np.searchsorted(piece, saving.argmax(), side="right") - 1]])
