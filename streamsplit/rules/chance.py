"""How much more often some of the sample's rows are events than chance would make them."""

import numpy as np

from streamsplit.evidence.clusters import NO_ENTITY
from streamsplit.rules.sample import HeldRows
from streamsplit.search.criteria import entropy
from streamsplit.values.types import Array

# A rule's log likelihood ratio must pass its cost by this many nats. At 3, noise gets through.
MARGIN = 7.0


class Chance:
    """Tests rules on the sample, in independent rows."""

    def __init__(self, rows: HeldRows, design_effect: float, entity: Array | None) -> None:
        """Takes the design effect of the whole table, and a number for each row's entity."""
        self._rows = rows
        self._entity = np.full(len(rows.is_event), NO_ENTITY) if entity is None else entity
        classes = (rows.is_event, ~rows.is_event)
        row_weights = np.array([rows.variance[c].sum() / rows.weight[c].sum() for c in classes])
        self.units = row_weights * design_effect
        """(2,): what an independent event weighs, and what another row does."""

    def ratio(self, inside: Array, whole: Array) -> Array:
        """Returns the log likelihood ratio of some rows against the rest of `whole`.

        The sums are (width, ...) and (width,). It is 0 where they have no larger share of events.
        """
        shape = (2, *[1] * (inside.ndim - 1))
        all_rows = (whole[:2] / self.units).reshape(shape)
        these = (inside[:2] / self.units.reshape(shape)).clip(0, all_rows)
        ratio = entropy(all_rows) - entropy(these) - entropy(all_rows - these)
        return np.where(these[0] * all_rows[1] > these[1] * all_rows[0], ratio, 0.0)

    def own_ratio(self, positions: Array, inside: Array, whole: Array) -> float:
        """Returns `ratio` for these very rows, which may be of a few entities or heavy rows."""
        rows = self._rows
        is_event = rows.is_event[positions]
        weight = rows.weight[positions]
        entity = self._entity[positions]
        error = is_event - whole[0] / whole[:2].sum()
        is_alone = entity == NO_ENTITY
        of_entities = np.bincount(entity[~is_alone], (weight * error)[~is_alone])
        variance = of_entities @ of_entities + (rows.variance[positions] * error**2)[is_alone].sum()
        assumed = (weight * np.where(is_event, *self.units) * error**2).sum()
        return float(self.ratio(inside, whole) / max(variance / (assumed or 1), 1))
