"""One bin, and its weight of evidence."""

import math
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
    """None in an empty bin, which only given cuts can make."""
    woe: float | None
    """None unless there are exactly two classes."""
    iv: float | None
    kind: BinKind = "range"
    categories: list[Any] | None = None


def evidence(
    counts: list[float], totals: list[float], event: int
) -> tuple[float | None, float | None]:
    """A bin's WoE, and its part of the IV."""
    if len(totals) != 2 or not all(totals):
        return None, None
    if not any(counts):
        return 0.0, 0.0
    padding = 0 if all(counts) else 0.5
    others, events = ((counts[k] + padding) / totals[k] for k in (1 - event, event))
    woe = math.log(others / events)
    return woe, (others - events) * woe


def total_iv(counts: list[list[float]], event: int) -> float | None:
    totals = [sum(of_class) for of_class in zip(*counts, strict=True)]
    parts = [iv for held in counts if (iv := evidence(held, totals, event)[1]) is not None]
    return sum(parts) if parts else None
