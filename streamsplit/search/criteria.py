"""Impurity as a pure function of class counts.

Each function gives rows times impurity, for every column of a (classes, n) array. Each must be
concave and scale with the counts: pruning rests on that. None subtracts nearly equal floats, so
the error stays small beside the result even when one class is very rare.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamsplit.errors import UsageError
from streamsplit.values.types import Array

Mass = Callable[[Array], Array]
_TINY = np.finfo(np.float64).tiny * 2.0**64


def entropy(counts: Array) -> Array:
    """In nats."""
    terms = counts.sum(axis=0) - counts
    terms /= np.maximum(counts, _TINY)
    np.log1p(terms, out=terms)
    terms *= counts
    return np.asarray(terms.sum(axis=0))


def gini(counts: Array) -> Array:
    rows = counts.sum(axis=0)
    return np.asarray((counts * (rows - counts)).sum(axis=0) / np.maximum(rows, _TINY))


def misclassification(counts: Array) -> Array:
    return np.asarray(counts.sum(axis=0) - counts.max(axis=0))


MASSES: dict[str, Mass] = {
    "entropy": entropy,
    "gini": gini,
    "misclassification": misclassification,
    "gain-ratio": entropy,
}
UNITS = {"bits": 1 / math.log(2), "nats": 1.0}


@dataclass(frozen=True)
class Criterion:
    name: str = "entropy"
    unit: str = "bits"

    def __post_init__(self) -> None:
        for what, value, known in (("criterion", self.name, MASSES), ("unit", self.unit, UNITS)):
            if not isinstance(value, str) or value not in known:
                raise UsageError(f"unknown {what} {value!r}; choose from {', '.join(known)}")

    @property
    def mass(self) -> Mass:
        return MASSES[self.name]

    @property
    def scale(self) -> float:
        """From a mass per row to the unit that users asked for."""
        return UNITS[self.unit] if self.mass is entropy else 1.0

    def impurity(self, counts: Array) -> Array:
        return np.asarray(self.mass(counts) / np.maximum(counts.sum(axis=0), _TINY) * self.scale)

    def divisor(self, branches: Array) -> float:
        """What a split's gain is divided by to give its score."""
        if self.name != "gain-ratio":
            return 1.0
        return float(self.impurity(branches.sum(axis=0)[:, None])[0])
