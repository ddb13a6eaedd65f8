"""The Objective seam: all that a search needs to know about what is wanted."""

from abc import ABC, abstractmethod
from typing import Protocol, TypeVar

import numpy as np

from streamsplit.search.targets import Target
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array

EPSILON = float(np.finfo(np.float64).eps)
# A limit that is met exactly must not fail because a share or a weight was rounded.
LIMIT_SLACK = 1e-12


class Objective(ABC):
    """Scores the cuts of one feature, in every slot at once. More is better."""

    tolerance: Array
    """(slots,): scores this close are equal."""
    last_wins = False
    """Whether a tie goes to the highest threshold, and not to the lowest."""

    def __init__(self, target: Target, present: Array, missing: Array) -> None:
        """Takes each slot's sums of the rows that have an x, and of those that lack one."""
        self.target = target
        self.present = present
        self.missing = missing

    @property
    def slots(self) -> int:
        return int(self.present.shape[1])

    @abstractmethod
    def scores(self, slot: Array, left: Array) -> Array:
        """Scores each edge (a row) for each way to place the missing rows (a column).

        An edge that is not admissible gets -inf.
        """

    @abstractmethod
    def bound(self, windows: Windows) -> Array:
        """Returns for each window a score that no admissible edge in it, or at its ends, passes."""

    @abstractmethod
    def edgeless(self) -> Array:
        """Returns each slot's best score among the candidates that need no threshold."""


ObjectiveT = TypeVar("ObjectiveT", bound=Objective, covariant=True)


class Goal(Protocol[ObjectiveT]):
    """What the user wants, before a feature's totals are known."""

    def objective(self, target: Target, present: Array, missing: Array) -> ObjectiveT:
        """Makes the objective. The slots may be those of several features, one after another."""
