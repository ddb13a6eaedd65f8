"""Design effects: how much wider a variance is because the rows of an entity are alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamsplit.evidence.size import Evidence, rounded
from streamsplit.evidence.student import Z, student_quantile
from streamsplit.values.types import Array

NO_ENTITY = -1
NO_LABEL = -1
# With fewer entities that matter, their likeness cannot be measured, and the worst is assumed.
_LEAST_ENTITIES = 3
_LEAST_IN_A_SAMPLE = 10


def total_of(powers: Array, influence: tuple[Any, ...]) -> Array:
    """Returns Σ w f(e), where f is the polynomial whose coefficients are `influence`.

    `powers[k]` is Σ w eᵏ, and each coefficient broadcasts against it.
    """
    return np.asarray(sum(factor * powers[k] for k, factor in enumerate(influence)))


def total_of_squares(powers: Array, influence: tuple[Any, ...]) -> Array:
    """Returns Σ w f(e)², as `total_of` does Σ w f(e)."""
    terms = list(enumerate(influence))
    with np.errstate(all="ignore"):
        return np.asarray(
            np.fmax(sum(a * b * powers[j + k] for j, a in terms for k, b in terms), 0)
        )


def shifted(sums: Sequence[Array] | Array, shift: Array) -> Array:
    """Turns the sums of the powers of e, from the 0th, into those of e + shift."""
    with np.errstate(all="ignore"):
        return np.array(
            [
                np.sum([math.comb(n, k) * shift ** (n - k) * sums[k] for k in range(n + 1)], axis=0)
                for n in range(len(sums))
            ]
        )


@dataclass(frozen=True, kw_only=True)
class Clusters:
    """The rows of all entities, or of a sample of them, in one line for each part and label.

    A figure is described by its *influence*: what a row adds to it, less the mean of that. This is
    a polynomial in e, a numeric target less the part's centre, with coefficients that broadcast to
    (parts, labels). For classes it is only the constant.
    """

    entity: Array
    """(lines,): a number, or NO_ENTITY for rows that lack one and so stand alone."""
    part: Array
    label: Array
    """(lines,): the class, 0 for a number, or NO_LABEL."""
    powers: Array
    """(1, lines) or (5, lines): Σw, and for a number Σ w e to Σ w e⁴."""
    row_weight: Array
    """(lines,): what one of the line's rows weighs."""
    share: float = 1.0
    """The share of the entities that were drawn."""
    usual_size: float = 1.0
    """`size_effect` of the whole sample, for a piece of it that has too few entities."""

    def take(self, lines: Array, part: Array | None = None) -> "Clusters":
        """Keeps some lines, and may put them in other parts."""
        entity = self.entity[lines]
        renumbered = np.unique(entity, return_inverse=True)[1]
        return replace(
            self,
            entity=np.where(entity == NO_ENTITY, NO_ENTITY, renumbered),
            part=self.part[lines] if part is None else part,
            label=self.label[lines],
            powers=self.powers[:, lines],
            row_weight=self.row_weight[lines],
        )

    def merged(self, part: Array, centres: Array) -> "Clusters":
        """Puts the lines in other parts, which share one centre. `centres` are the old parts'."""
        return replace(
            self, part=part, powers=shifted(self.powers, (centres - centres[0])[self.part])
        )

    def _by_entity(self, values: Array) -> Array:
        known = self.entity != NO_ENTITY
        return np.bincount(self.entity[known], values[known])

    def _of_lines(self, table: Any) -> Array:
        """Looks each line up in a table that broadcasts to (parts, labels). 0 with no label."""
        table = np.atleast_2d(np.asarray(table, float))
        part = self.part if table.shape[0] > 1 else 0
        label = self.label if table.shape[1] > 1 else 0
        return np.where(self.label == NO_LABEL, 0.0, table[part, label])

    def _ratio(self, together: float, apart: Array) -> float:
        """Returns a variance over what independent rows would give, which is `apart` (lines,)."""
        alone = apart[self.entity == NO_ENTITY].sum()
        every = (apart.sum() - alone) / self.share + alone
        return float((together / self.share + alone) / every) if every > 0 else 1.0

    def size_effect(self, among: Array | None = None) -> float:
        """Returns the design effect if an entity's rows were all alike, in the lines `among`."""
        weight = self.powers[0] if among is None else self.powers[0] * among
        sizes = self._by_entity(weight)
        found = max(self._ratio(float(sizes @ sizes), weight * self.row_weight), 1.0)
        is_thin = self.share < 1 and np.count_nonzero(sizes) < _LEAST_IN_A_SAMPLE
        return rounded(max(found, self.usual_size) if is_thin else found)

    def _effect(self, together: float, apart: Array, among: Array | None) -> float:
        worst = self.size_effect(among)
        of_entities = self._by_entity(apart)
        if not of_entities.any() or not np.isfinite(together):
            return worst
        # As many equal entities would tell as much (Satterthwaite).
        entities = 1 / float(np.square(of_entities / of_entities.sum()).sum())
        if entities < (_LEAST_ENTITIES if self.share == 1 else _LEAST_IN_A_SAMPLE):
            return worst
        # The variance is itself an estimate, from one degree of freedom fewer.
        widening = entities / (entities - 1) * (student_quantile(entities - 1) / Z) ** 2
        return rounded(min(max(self._ratio(together * widening, apart), 1.0), worst))

    def effect(self, *influence: Any, among: Any = True) -> float:
        """Returns the design effect of a figure, which only the cells `among` have a part in."""
        of_lines = tuple(map(self._of_lines, influence))
        totals = self._by_entity(total_of(self.powers, of_lines))
        apart = total_of_squares(self.powers, of_lines) * self.row_weight
        return self._effect(float(totals @ totals), apart, self._of_lines(among))

    def mix_effect(self, cell: Array) -> float:
        """Returns the mean design effect of the shares of some cells (Rao and Scott).

        `cell` (lines,) numbers them, and is negative for a line that is in none.
        """
        weight = self.powers[0] * (cell >= 0)
        if not weight.any():
            return self.size_effect()
        cell = cell.clip(min=0)
        shares = np.bincount(cell, weight) / weight.sum()
        inverse = 1 / np.where(shares > 0, shares, 1)
        known = self.entity != NO_ENTITY
        pairs, pair = np.unique((self.entity * len(shares) + cell)[known], return_inverse=True)
        in_cells = np.bincount(pair, weight[known]) ** 2 @ inverse[pairs % len(shares)]
        sizes = self._by_entity(weight)
        apart = weight * self.row_weight * (inverse[cell] - 1).clip(min=0)
        return self._effect(float(in_cells - sizes @ sizes), apart, weight > 0)

    def mean_effect(self, centres: Array | None = None) -> float:
        """Returns the design effect of the target's mean. A number has its parts' `centres`."""
        if len(self.powers) == 1 or centres is None:
            return self.mix_effect(self.label)
        weight = self._of_lines(1) * self.powers[0]
        if not weight.any():
            return self.size_effect()
        mean = (weight @ centres[self.part] + self._of_lines(1) @ self.powers[1]) / weight.sum()
        return self.effect((centres - mean)[:, None], 1)

    def difference_effect(self, event: int | None) -> float:
        """Returns the design effect of the difference between two parts' rates, or means.

        An entity that is in both parts widens it only as far as its own difference is its own.
        """
        is_number = event is None
        labels = int(self.label.max(initial=0)) + 1
        y = np.zeros(1) if is_number else np.arange(max(labels, (event or 0) + 1, 2)) == event
        weight = np.bincount(self.part, self._of_lines(1) * self.powers[0], 2)
        if not weight.all():
            return self.size_effect()
        totals = (
            self._of_lines(1) * self.powers[1] if is_number else self._of_lines(y) * self.powers[0]
        )
        mean = np.bincount(self.part, totals, 2) / weight
        scale = (np.array([-1, 1]) * weight.sum() / weight)[:, None]
        return self.effect(scale * (y - mean[:, None]), *[scale] * is_number)

    def evidence(self, weights: Evidence, entity: str, design_effect: float) -> Evidence:
        """Adds the entity to the evidence that the weights alone give."""
        return replace(
            weights, entity=entity, design_effect=design_effect, entity_rows=self.size_effect()
        )
