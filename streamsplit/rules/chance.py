"""How much more of the events, or of their cost, some rows hold than chance would give them."""

import math

import numpy as np

from streamsplit.evidence.clusters import NO_ENTITY
from streamsplit.rules.sample import HeldRows
from streamsplit.search.criteria import entropy
from streamsplit.values.types import Array

# A rule's log likelihood ratio must pass its cost by this many nats. At 3, noise gets through.
MARGIN = 7.0


class Chance:
    """Tests rules on the sample, in independent rows.

    Each of the rows' amounts, their weight and any cost, gives a test. Either may pass.
    """

    def __init__(self, rows: HeldRows, entity: Array | None) -> None:
        """Takes a number for each row's entity, if there is one."""
        self._rows = rows
        self._entity = np.full(len(rows.is_event), NO_ENTITY) if entity is None else entity
        self._variances = rows.variance * (rows.amounts / rows.weight) ** 2
        total = rows.sums.sum(axis=1)
        spread = [v[c].sum() for v in self._variances for c in (rows.is_event, ~rows.is_event)]
        self.units = np.divide(spread, total, out=np.ones(len(total)), where=total > 0)
        """(width,): how much of each sum an independent row brings."""
        if entity is not None:
            self.units *= self._usual_effect(total)

    def _usual_effect(self, total: Array) -> float:
        """Returns the design effect without the largest entities, which `own_ratio` allows for."""
        everyone = np.arange(len(self._entity))
        scale = self._scale(everyone, np.ones(len(everyone)), quantile=0.9)
        error = scale * (self._rows.is_event - total[0] / total[:2].sum())
        apart = float(self._variances[0] @ error**2)
        return max(self._variance(0, everyone, error) / apart, 1.0)

    def ratio(self, inside: Array, whole: Array) -> Array:
        """Returns the log likelihood ratio of some rows against the rest of `whole`.

        The sums are (width, ...) and (width,). It is 0 where they have no larger share of events.
        """
        ratios = [self._ratio(amount, inside, whole) for amount in range(len(inside) // 2)]
        return np.asarray(np.maximum.reduce(ratios))

    def _ratio(self, amount: int, inside: Array, whole: Array) -> Array:
        pair = slice(2 * amount, 2 * amount + 2)
        units = self.units[pair].reshape(2, *[1] * (inside.ndim - 1))
        all_rows = whole[pair].reshape(units.shape) / units
        these = (inside[pair] / units).clip(0, all_rows)
        ratio = entropy(all_rows) - entropy(these) - entropy(all_rows - these)
        is_higher = these[0] * all_rows[1] > these[1] * all_rows[0]
        return np.where(is_higher, ratio - amount * math.log(2), 0.0)

    def own_ratio(self, positions: Array, whole: Array) -> float:
        """Returns `ratio` for these very rows, which may be of a few entities or heavy rows.

        One huge entity would leave the others no say, so they are also tried with it scaled down.
        """
        is_event = self._rows.is_event[positions]
        sums = self._rows.sums.take(positions, axis=1)
        ratios = []
        for amount, (events, others) in enumerate(whole.reshape(-1, 2)):
            error = is_event - events / (events + others or 1)
            units = np.where(is_event, *self.units[2 * amount :][:2])
            for scale in (np.ones(len(positions)), self._scale(positions, sums[2 * amount], 0.5)):
                assumed = (scale * self._rows.amounts[amount, positions] * units) @ error**2
                effect = self._variance(amount, positions, scale * error) / (assumed or 1)
                ratios.append(float(self._ratio(amount, sums @ scale, whole)) / max(effect, 1))
        return max(ratios)

    def _variance(self, amount: int, positions: Array, error: Array) -> float:
        """Returns that of the total of an amount times `error`, over independent entities."""
        entity = self._entity[positions]
        is_alone = entity == NO_ENTITY
        added = self._rows.amounts[amount, positions] * error
        of_entities = np.bincount(entity[~is_alone], added[~is_alone])
        alone = (self._variances[amount, positions] * error**2)[is_alone].sum()
        return float(of_entities @ of_entities + alone)

    def _scale(self, positions: Array, sizes: Array, quantile: float) -> Array:
        """Returns a factor for each row, which cuts the larger entities down to a quantile."""
        entity = self._entity[positions]
        known = entity != NO_ENTITY
        totals = np.bincount(entity[known], sizes[known])
        scale = np.ones(len(positions))
        if totals.any():
            most = np.quantile(totals[totals > 0], quantile, method="lower")
            scale[known] = (most / np.maximum(totals, most))[entity[known]]
        return scale
