"""Labelled rows by part, from which any figure's variance follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.evidence.clusters import Clusters, total_of_squares
from streamsplit.stats.estimates import Estimate, Share, mean_estimate
from streamsplit.values.types import Array


@dataclass(frozen=True)
class PartSums:
    """The sums of each part and label. A mask or an influence broadcasts to (parts, labels).

    Classes have a last label for any that the model never saw, and a number has one label.
    `Clusters` says what an influence is.
    """

    powers: Array
    """(1 or 5, parts, labels): Σw, and for a number Σ w e to Σ w e⁴ of the errors e."""
    row_weights: Array
    """(parts, labels): what one row weighs."""
    clusters: Clusters | None = None

    @staticmethod
    def of_own_rows(outcome: Outcome, tallies: Sequence[Tally]) -> "PartSums":
        """Makes the sums of a model's own rows. They give its figures, but no intervals."""
        if outcome.classes:
            powers = np.array([[[*tally.counts, 0] for tally in tallies]])
        else:
            lines = [[t.rows, 0, t.rows * (t.std or 0.0) ** 2, 0, 0] for t in tallies]
            powers = np.array(lines, float).T[:, :, None]
        return PartSums(powers, np.ones(powers.shape[1:]))

    @property
    def counts(self) -> Array:
        return np.asarray(self.powers[0])

    def is_class(self, position: int) -> Array:
        return np.asarray(np.arange(self.counts.shape[1]) == position)

    def is_part(self, position: int) -> Array:
        return np.asarray(np.arange(len(self.counts)) == position)[:, None]

    def effect(self, *influence: Any, among: Any = True) -> float:
        return self.clusters.effect(*influence, among=among) if self.clusters else 1.0

    def variance(self, *influence: Any, among: Any = True) -> float:
        """Returns the variance of the total of an influence over all the rows."""
        apart = (total_of_squares(self.powers, influence) * self.row_weights).sum()
        return float(apart) * self.effect(*influence, among=among)

    def row_weight(self, mask: Any = True) -> float:
        """Returns what a row in some cells weighs, whatever the entity."""
        weights = self.counts * mask
        if not weights.any():
            # Empty cells may have no weight of their own, and then take that of their labels.
            labels = np.broadcast_to(mask, weights.shape).any(axis=0)
            found = ((self.row_weights * cells).max() for cells in (mask, labels, True))
            return float(next(filter(None, found), 1.0))
        return float((weights / weights.sum() * self.row_weights).sum())

    def size(self, mask: Any = True) -> float:
        """Returns Kish's sample size of some cells."""
        return float((self.counts * mask).sum()) / self.row_weight(mask)

    def share(self, hits: Any, among: Any = True) -> Share:
        """Returns the share of the rows `among` that are `hits`."""
        among = np.asarray(among)
        misses = among & ~hits
        hits = among & hits
        part, whole = ((self.counts * mask).sum().item() for mask in (hits, among))
        effect = self.effect(hits - among * (part / whole), among=among) if whole else 1.0
        return Share(part, whole, self.row_weight(hits) * effect, self.row_weight(misses) * effect)

    def mean(self, values: Array, among: Any = True) -> Estimate:
        """Estimates the mean of a value for each cell, which is not negative."""
        weights = self.counts * among
        if not weights.any():
            return Estimate(None)
        mean = float((weights / weights.sum() * values).sum())
        influence = (values - mean) * among / weights.sum()
        return Estimate.normal(mean, self.variance(influence, among=among), least=0)

    def in_part(self, part: int) -> "PartSums":
        clusters = self.clusters
        if clusters:
            lines = np.flatnonzero(clusters.part == part)
            clusters = clusters.take(lines, 0 * lines)
        return PartSums(self.powers[:, [part]], self.row_weights[[part]], clusters)

    def level(self, tally: Tally, event: int) -> Estimate:
        """Estimates the rate of a class, or the mean. `tally` is of all these rows."""
        if not tally.rows:
            return Estimate(None)
        if tally.counts:
            return self.share(self.is_class(event)).estimate
        effect = self.effect(-self.powers[1].sum() / tally.rows, 1)
        return mean_estimate(tally.mean or 0.0, tally.std or 0.0, self.size() / effect)
