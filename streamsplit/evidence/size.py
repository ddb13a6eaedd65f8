"""What one independent row weighs, given the weights and the entity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


def rounded(number: float) -> float:
    """Keeps six digits, on which all engines agree."""
    return float(f"{number:.6g}")


@dataclass(frozen=True)
class Evidence:
    """Turns a weight into a sample size: divide it by one of the weights that this gives.

    `counts` is always the weight of each class in the rows at hand, and empty for a number.
    """

    row_weights: tuple[float, ...] = ()
    """Σw² / Σw of each class, or of all rows for a number. Empty if a weight of 1 is one row."""
    entity: str | None = None
    design_effect: float = 1.0
    """By what factor the entity widens the variance of the target's mean."""
    entity_rows: float = 1.0
    """The most that any design effect can be: the size of the usual row's entity."""
    effective_rows: float | None = None
    """What all the rows are worth. Files of releases before 0.2.0 do not say."""

    def of_class(self, position: int) -> float:
        """Returns what a row of one class weighs, whatever the entity."""
        return self.row_weights[position] if self.row_weights else 1.0

    def of_row(self, counts: Sequence[float] = ()) -> float:
        """Returns what a row weighs, whatever the entity. Σw over it is Kish's sample size."""
        if len(self.row_weights) == len(counts) and any(counts):
            total = sum(counts)
            return sum(n / total * w for n, w in zip(counts, self.row_weights, strict=True))
        return self.of_class(0)

    def for_tests(self, counts: Sequence[float] = ()) -> float:
        """Returns what an independent row weighs in a test of how the target differs.

        A class matters as far as the others are large (Rao and Scott). So rare events keep their
        evidence when the common class is a small sample with large weights.
        """
        weight = self.of_row(counts)
        if len(self.row_weights) == len(counts):
            present = [w for n, w in zip(counts, self.row_weights, strict=True) if n]
            if len(present) > 1:
                weight = max((sum(present) - weight) / (len(present) - 1), min(present))
        return weight * self.design_effect

    def for_event(self, event: int) -> tuple[float, float]:
        """Returns what an independent event weighs, and the most that any other row does."""
        weights = list(self.row_weights)
        if not weights:
            return self.design_effect, self.design_effect
        of_event = weights.pop(event)
        return of_event * self.design_effect, max(weights, default=of_event) * self.design_effect

    def worth(self, weight: float, counts: Sequence[float] = ()) -> float:
        """Returns how many independent rows this much weight is worth."""
        if not self.row_weights and self.design_effect == 1:
            return weight
        return rounded(weight / self.of_row(counts) / self.design_effect)

    def of_rows(self, weight: float, counts: Sequence[float] = ()) -> "Evidence":
        """Fills in `effective_rows`, from the weight of all the rows."""
        return replace(self, effective_rows=self.worth(weight, counts))
