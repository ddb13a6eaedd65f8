"""The four counts of a yes-or-no guess, and the shares that follow from them."""

import math
from dataclasses import dataclass

# The normal quantile for 95%.
_Z = 1.959963984540054


@dataclass(frozen=True)
class Share:
    """So many rows out of so many."""

    part: float
    whole: float

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None

    @property
    def interval(self) -> list[float] | None:
        """Wilson's, at 95%."""
        part = self.part
        whole = self.whole
        if not whole:
            return None
        padded_whole = whole + _Z**2
        middle = (part + _Z**2 / 2) / padded_whole
        reach = _Z * math.sqrt(part * max(whole - part, 0) / whole + _Z**2 / 4) / padded_whole
        return [middle - reach if part else 0.0, middle + reach if part < whole else 1.0]


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """True and false positives and negatives, in rows or weight."""

    tp: float
    fp: float
    fn: float
    tn: float

    @property
    def flagged(self) -> float:
        return self.tp + self.fp

    @property
    def not_flagged(self) -> float:
        return self.fn + self.tn

    @property
    def rows(self) -> float:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def precision(self) -> Share:
        return Share(self.tp, self.flagged)

    @property
    def recall(self) -> Share:
        return Share(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Share:
        return Share(self.tn, self.tn + self.fp)

    @property
    def events_among_not_flagged(self) -> Share:
        return Share(self.fn, self.not_flagged)
