"""Estimates of a share or a mean, each with an interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.evidence.student import Z, student_quantile

Bounds = Callable[[float], list[float]]
"""Gives the interval that leaves the same tails as a normal quantile."""


@dataclass(frozen=True)
class Estimate:
    """A figure, which is None where the rows cannot give it, and where it may truly lie."""

    value: float | None
    interval: list[float] | None = None
    """At 95%."""
    bounds: Bounds | None = field(default=None, compare=False)

    @staticmethod
    def within(value: float, bounds: Bounds) -> "Estimate":
        return Estimate(value, bounds(Z), bounds)

    @staticmethod
    def normal(
        value: float, variance: float, least: float = -math.inf, most: float = math.inf
    ) -> "Estimate":
        error = math.sqrt(max(variance, 0))
        return Estimate.within(
            value, lambda z: [max(value - z * error, least), min(value + z * error, most)]
        )

    def at(self, z: float) -> list[float]:
        """Returns the interval for another normal quantile; all numbers if there is none."""
        if self.bounds:
            return self.bounds(z)
        if self.value is None or not self.interval:
            return [-math.inf, math.inf]
        return [self.value + (end - self.value) * z / Z for end in self.interval]

    def through(self, change: Callable[[float], float]) -> "Estimate":
        """Returns the estimate of a function of this figure, which must only rise or only fall."""
        if self.value is None or not self.interval:
            return Estimate(None if self.value is None else change(self.value))
        return Estimate.within(change(self.value), lambda z: sorted(map(change, self.at(z))))


@dataclass(frozen=True)
class Share:
    """So many rows out of so many."""

    part: float
    whole: float
    part_weight: float = 1.0
    """What one independent row of the part weighs."""
    rest_weight: float = 1.0

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None

    @property
    def interval(self) -> list[float] | None:
        """Wilson's 95% interval."""
        return self.at(Z) if self.whole else None

    @property
    def row_weight(self) -> float:
        """One weight for both, by the delta method: each matters as far as the other is large."""
        share = self.value or 0.0
        return self.part_weight + share * (self.rest_weight - self.part_weight)

    def at(self, z: float) -> list[float]:
        """Returns Wilson's interval of the independent rows, with its odds weighted again."""
        part = self.part / self.part_weight
        rest = max(self.whole - self.part, 0) / self.rest_weight
        padded = part + rest + z**2
        middle = (part + z**2 / 2) / padded
        reach = z * math.sqrt(part * rest / (part + rest) + z**2 / 4) / padded
        ends = [
            max(middle - reach, 0.0) if part else 0.0,
            min(middle + reach, 1.0) if rest else 1.0,
        ]
        if self.part_weight == self.rest_weight:
            return ends
        return [end / (end + (1 - end) * self.rest_weight / self.part_weight) for end in ends]

    @property
    def estimate(self) -> Estimate:
        return Estimate.within(self.part / self.whole, self.at) if self.whole else Estimate(None)


def mean_estimate(mean: float, std: float, size: float) -> Estimate:
    """Estimates a mean from so many independent rows. `std` is theirs, with no correction."""
    if size < 2:
        return Estimate(mean)
    error = std / math.sqrt(size - 1)

    def bounds(z: float) -> list[float]:
        reach = student_quantile(size - 1, z) * error
        return [mean - reach, mean + reach]

    return Estimate.within(mean, bounds)


def level_of(outcome: Outcome, tally: Tally, event: int) -> Estimate:
    """Estimates the rate of a class in some of a model's own rows, or their mean."""
    if not tally.rows:
        return Estimate(None)
    if tally.counts:
        return Share(tally.counts[event], tally.rows, *outcome.evidence.for_event(event)).estimate
    return mean_estimate(tally.mean or 0.0, tally.std or 0.0, outcome.sample_size(tally))
