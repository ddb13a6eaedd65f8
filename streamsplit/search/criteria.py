"""Impurity as a pure function of sums.

A *mass* is rows times impurity, for every column of an array of sums. Each must be concave and
scale with the sums: pruning rests on that. None subtracts nearly equal floats, so the error stays
small beside the result even when one class is very rare.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamsplit.errors import flag, warn
from streamsplit.options import CriterionName, Unit, check_choice
from streamsplit.search import bounds
from streamsplit.search.targets import NumberTarget
from streamsplit.values.types import Array

# Stands in for no rows. Large enough that 2**63 rows over it do not overflow.
_TINY = np.finfo(np.float64).tiny * 2.0**64
# From this many terms on, numpy adds those that lie side by side in pairs.
_PAIRWISE = 8


def _in_class_order(terms: Array) -> Array:
    """Adds up each column from the top, so that it rounds alike beside any other columns."""
    is_in_order = len(terms) < _PAIRWISE or (terms.flags.c_contiguous and terms[0].size > 1)
    return np.asarray(terms.sum(axis=0) if is_in_order else terms.cumsum(axis=0)[-1])


def entropy(counts: Array) -> Array:
    """Returns the entropy mass (rows times entropy) of each column of counts, in nats."""
    terms = _in_class_order(counts) - counts
    terms /= np.maximum(counts, _TINY)
    np.log1p(terms, out=terms)
    terms *= counts
    return _in_class_order(terms)


def gini(counts: Array) -> Array:
    rows = _in_class_order(counts)
    return np.asarray(_in_class_order(counts * (rows - counts)) / np.maximum(rows, _TINY))


def misclassification(counts: Array) -> Array:
    return np.asarray(_in_class_order(counts) - counts.max(axis=0))


def squared_error(sums: Array) -> Array:
    """Returns the squared error less the sum of r².

    No split changes that sum, and it would only add rounding.
    """
    rows = sums[NumberTarget.ROWS]
    total = sums[NumberTarget.ABOVE] - sums[NumberTarget.BELOW]
    return np.asarray(-total * np.divide(total, rows, out=np.zeros_like(total), where=rows > 0))


@dataclass(frozen=True)
class Criterion:
    """An impurity measure for a target of classes."""

    name: str
    mass: Callable[[Array], Array]
    unit: str = "bits"
    is_ratio: bool = False
    """Whether a split's score is its gain over the entropy of its branches' sizes."""
    numeric = False

    @property
    def has_unit(self) -> bool:
        return self.mass is entropy

    @property
    def scale(self) -> float:
        """The factor from a mass per row to the unit that users asked for."""
        return 1 / math.log(2) if self.has_unit and self.unit == "bits" else 1.0

    @property
    def measure(self) -> str:
        """The impurity whose fall is the gain."""
        return "entropy" if self.has_unit else self.name

    def impurity(self, sums: Array) -> Array:
        return np.asarray(self.mass(sums) / np.maximum(sums.sum(axis=0), _TINY) * self.scale)

    def divisor(self, branch_rows: Array) -> float:
        """Returns what a split's gain is divided by to give its score."""
        return float(self.impurity(branch_rows[:, None])[0]) if self.is_ratio else 1.0

    def least_mass(self, left: Array, inside: Array, right: Array) -> Array:
        least = bounds.least_entropy if self.mass is entropy else bounds.least_class_mass
        return least(self.mass, left, inside, right)

    def magnitude(self, total: Array, whole: bool) -> Array:
        """Returns the size of the numbers whose rounding reaches a saving."""
        # Whole counts are exact, so only the mass rounds. Summed weights round as well.
        return self.mass(total) if whole else self.mass(total) + 4 * total.sum(axis=0)


@dataclass(frozen=True)
class Variance(Criterion):
    """The impurity measure for a numeric target."""

    numeric = True

    def impurity(self, sums: Array) -> Array:
        scatter = np.maximum(sums[NumberTarget.SQUARES] + self.mass(sums), 0)
        return np.asarray(scatter / np.maximum(sums[NumberTarget.ROWS], _TINY))

    def least_mass(self, left: Array, inside: Array, right: Array) -> Array:
        return bounds.least_squared_error(left, inside, right)

    def magnitude(self, total: Array, whole: bool) -> Array:
        return np.asarray(total[NumberTarget.SQUARES])


def criterion_named(name: str | None = None, unit: str | None = None) -> Criterion:
    name = "entropy" if name is None else name
    unit = "bits" if unit is None else unit
    check_choice("criterion", name, CriterionName)
    check_choice("unit", unit, Unit)
    return {
        "entropy": Criterion(name, entropy, unit),
        "gini": Criterion(name, gini, unit),
        "misclassification": Criterion(name, misclassification, unit),
        "gain-ratio": Criterion(name, entropy, unit, is_ratio=True),
        "variance": Variance(name, squared_error, unit),
    }[name]


def check_unit(*criteria: Criterion) -> None:
    if criteria[0].unit != "bits" and not any(criterion.has_unit for criterion in criteria):
        warn(f"{flag('--unit')} is for entropy, and changes nothing under {criteria[0].name}")
