"""One bin, and its weight of evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

# In the order in which the bins of a feature come.
BinKind = Literal["range", "categories", "special", "missing"]


@dataclass(frozen=True)
class Bin:
    """The rows of one range, group of categories, special value, or the missing ones."""

    range: str
    sql: str
    counts: list[float]
    rows: float
    share: float
    event_rate: float | None
    """The share of events; None in an empty bin, which only given cuts can make."""
    woe: float | None
    """The weight of evidence; None unless there are exactly two classes."""
    iv: float | None
    kind: BinKind = "range"
    categories: list[Any] | None = None


@dataclass(frozen=True)
class WoeTotals:
    """Weighs bins against the class totals of all of them."""

    totals: Sequence[float]
    event: int
    row_weights: Sequence[float] = ()
    """What one row of each class weighs, unless that is 1."""
    keeps_sides: bool = True
    """Whether a bin with one class always counts for that class. Older files may not."""

    @staticmethod
    def of(
        counts: Sequence[Sequence[float]], event: int, row_weights: Sequence[float]
    ) -> "WoeTotals":
        return WoeTotals(
            [sum(of_class) for of_class in zip(*counts, strict=True)], event, row_weights
        )

    def of_bin(self, counts: Sequence[float]) -> tuple[float | None, float | None]:
        """Returns a bin's WoE, and its part of the IV."""
        if len(self.totals) != 2 or not all(self.totals):
            return None, None
        if not any(counts):
            return 0.0, 0.0
        row = [0, 0] if all(counts) else self.row_weights or [1, 1]
        others, events = (
            (counts[k] + row[k] / 2) / self.totals[k] for k in (1 - self.event, self.event)
        )
        woe = math.log(others / events)
        # Where a class is rare, half a row of it can outweigh all the bin's real rows.
        is_turned = not counts[self.event] if woe < 0 else not counts[1 - self.event]
        if is_turned and self.keeps_sides:
            return 0.0, 0.0
        return woe, (others - events) * woe

    def total_iv(self, counts: Sequence[Sequence[float]]) -> float | None:
        parts = [iv for held in counts if (iv := self.of_bin(held)[1]) is not None]
        return sum(parts) if parts else None
