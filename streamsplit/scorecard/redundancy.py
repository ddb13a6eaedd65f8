"""How alike the features' WoE columns are, and which of them add nothing to stronger ones."""

from collections.abc import Collection, Sequence

import numpy as np

from streamsplit.evidence.size import rounded
from streamsplit.scorecard import reasons
from streamsplit.scorecard.regression import Design, Pieces, covariances
from streamsplit.values.rounding import tie_key

# With less than this share of its variance its own, a feature is a sum of others.
_LEAST_OWN_SHARE = 1e-9
# Of the sum of squares of a WoE: less variance than this is rounding.
_CONSTANT = 1e-12


class Likeness:
    """The correlations of all the features, which come by falling IV and go by their positions."""

    def __init__(
        self, names: Sequence[str], pieces: Pieces, design: Design, max_correlation: float
    ) -> None:
        self._names = names
        self._max_correlation = max_correlation
        covariance = covariances(pieces, design)
        self._varies = covariance.diagonal() > _CONSTANT * design.reach[1:] ** 2
        stds = np.sqrt(np.where(self._varies, covariance.diagonal(), 1))
        self._correlation = covariance / np.outer(stds, stds)
        self._sizes = tie_key(np.abs(self._correlation))

    def distinct(self, gone: Collection[int]) -> tuple[list[int], dict[int, str]]:
        """Returns the features that add to the stronger ones kept, and a reason for each other."""
        kept: list[int] = []
        redundant = {}
        # Row k is each feature's correlation with the k-th kept one's own part (Cholesky).
        factor = np.zeros_like(self._correlation)
        for position in range(len(self._names)):
            if position in gone:
                continue
            earlier = factor[: len(kept)]
            own = self._correlation[position] - earlier[:, position] @ earlier
            if reason := self._redundancy(position, kept, own[position]):
                redundant[position] = reason
            else:
                factor[len(kept)] = own / np.sqrt(own[position])
                kept.append(position)
        return kept, redundant

    def _redundancy(self, position: int, kept: list[int], own_share: float) -> str | None:
        if not self._varies[position]:
            return reasons.constant()
        closest = self.closest(position, kept)
        if closest is None:
            return None
        if self._sizes[position, closest] > self._max_correlation:
            return reasons.alike(self._names[closest], self._correlation[position, closest])
        return reasons.implied(self._names[closest]) if own_share < _LEAST_OWN_SHARE else None

    def closest(self, position: int, others: Sequence[int]) -> int | None:
        return others[int(self._sizes[position, list(others)].argmax())] if others else None

    def among(self, positions: Sequence[int]) -> list[list[float]]:
        """Returns some features' correlations, to digits on which all engines agree."""
        found = self._correlation[np.ix_(positions, positions)]
        rows: list[list[float]] = (found.round(6) + 0.0).tolist()
        return rows

    def vifs(self, positions: Sequence[int]) -> list[float]:
        """Returns each feature's variance inflation factor among these."""
        inverse = np.linalg.inv(self._correlation[np.ix_(positions, positions)])
        return list(map(rounded, inverse.diagonal()))
