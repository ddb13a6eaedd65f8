"""The standard errors of a regression, allowing for weights and the entity."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamsplit.evidence.clusters import NO_ENTITY, Clusters
from streamsplit.scorecard.combinations import EVENT, Combinations, SomeCombinations
from streamsplit.scorecard.regression import Design, Fit
from streamsplit.table.entities import EntitySample
from streamsplit.values.types import Array

_LEAST_ENTITIES = 3
_MANY_ENTITIES = 50


@dataclass(frozen=True)
class StandardErrors:
    """Works them out for any fit to one table's rows."""

    counts: Combinations
    sample: EntitySample | None
    """With the packed routes as its joint keys."""

    def of(self, fit: Fit, design: Design) -> Array:
        """Returns the standard errors (1 + features,), with the intercept's first.

        They are the likelihood's own for independent rows of equal weight, and otherwise the
        sandwich estimate's.
        """
        counts = self.counts
        usual = counts.usual_weight or 1.0
        bread = fit.covariance * usual
        if counts.has_equal_weights and not self.sample:
            return np.asarray(np.sqrt(bread.diagonal()))
        variances = _sandwich(bread, _meat(counts.pieces(), fit, design, usual))
        if self.sample:
            variances *= self._design_effects(self.sample, fit, design, bread)
        return np.asarray(np.sqrt(variances))

    def _design_effects(
        self, sample: EntitySample, fit: Fit, design: Design, bread: Array
    ) -> Array:
        """Returns the clustered variances over the plain sandwich's, in the sample."""
        usual = self.counts.usual_weight or 1.0
        parts = self.counts.unpacked(sample.crosstab.joint)
        lines = np.flatnonzero((parts[-1] <= EVENT) & (sample.crosstab.weight > 0))
        clusters: Clusters = sample.clusters.take(lines)
        piece = SomeCombinations(parts[:-1, lines], parts[-1, lines] == EVENT, clusters.powers[0])
        # What one row of each line adds to each coefficient: (1 + features, lines).
        influence = bread @ _scores(piece, fit, design)
        weight = piece.weight / usual
        apart = influence**2 * (weight * clusters.row_weight / usual)
        known = clusters.entity != NO_ENTITY
        entities = len(np.unique(clusters.entity[known]))
        if entities < _LEAST_ENTITIES:
            return np.full(len(bread), clusters.size_effect())
        together = [
            np.square(np.bincount(clusters.entity[known], row[known] * weight[known])).sum()
            for row in influence
        ]
        alone = apart[:, ~known].sum(axis=1) * clusters.share
        rows = float((piece.weight / clusters.row_weight).sum())
        # The usual correction for few entities.
        correction = entities / (entities - 1) * (rows - 1) / max(rows - len(bread), 1)
        clustered = np.array(together) * correction + alone
        effects = clustered / (apart[:, known].sum(axis=1) + alone)
        # From few entities the estimate is often far too low.
        return np.asarray(np.maximum(effects, 1) if entities < _MANY_ENTITIES else effects)


def _scores(piece: SomeCombinations, fit: Fit, design: Design) -> Array:
    """Returns the gradient of one row's log-likelihood, for each line: (1 + features, lines)."""
    columns = design.columns(piece)
    chance = (1 + np.tanh(fit.coefficients @ columns / 2)) / 2
    return np.asarray(columns * (piece.is_event - chance))


def _meat(pieces: Iterable[SomeCombinations], fit: Fit, design: Design, usual: float) -> Array:
    meat = np.zeros_like(fit.covariance)
    for piece in pieces:
        scores = _scores(piece, fit, design)
        squares = piece.weight / usual * (1 if piece.row_weight is None else piece.row_weight)
        meat += (scores * squares) @ scores.T
    return meat


def _sandwich(bread: Array, meat: Array) -> Array:
    return np.asarray(((bread @ meat) * bread).sum(axis=1))
