"""The signs that a model no longer holds, each judged beyond chance. docs/trust.md lists them.

A sign needs a look if the new rows show it beyond their own chance. It fails only if it also passes
the chance of the model's own rows, and the optimism of a fit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from streamsplit.check.entry import Check, Verdict

# A figure counts as past its limit if it is this near, and its interval reaches the limit.
_NEARLY = 0.9
Limits = tuple[float, float]
"""The size of a sign that needs a look, and the size that fails."""


@dataclass(frozen=True)
class Concern:
    """Something amiss in one entry."""

    text: str
    verdict: Verdict = "look"


@dataclass(frozen=True)
class Judge:
    """Grades the signs of one entry."""

    entry: Check
    z: float
    """The normal quantile that a sign must pass to be beyond the chance of the new rows."""

    @cached_property
    def size_then(self) -> float:
        """What the model's own rows are worth, in a test about the target."""
        reference = self.entry.reference
        return max(reference.outcome.sample_size(reference.whole), 1e-9)

    @cached_property
    def size_now(self) -> float:
        entry = self.entry
        return entry.labelled / entry.outcome.evidence.for_tests(entry.class_counts)

    @cached_property
    def z_of_both(self) -> float:
        """The quantile that also allows for the model's own rows, in a sign about the target."""
        return self.z * math.sqrt(1 + self.size_now / self.size_then)

    @cached_property
    def spread_sizes(self) -> tuple[float, float]:
        """What the rows then and now are worth, for how they are spread."""
        entry = self.entry
        whole = entry.reference.whole
        evidence = entry.reference.outcome.evidence
        then = whole.rows / evidence.of_row(whole.counts) / evidence.entity_rows
        return max(then, 1e-9), max(entry.rows / entry.spread_weight, 1e-9)

    @cached_property
    def z_of_spreads(self) -> float:
        then, now = self.spread_sizes
        return self.z * math.sqrt(1 + now / then)


def graded(text: str, size: float, limits: Limits, is_sure: bool) -> Iterator[Concern]:
    """Grades a sign that is beyond the new rows' chance. `is_sure` if beyond all chance."""
    if size > limits[0]:
        yield Concern(text, "fails" if is_sure and size > limits[1] else "look")


def factor_of(ratio: float) -> float:
    """Returns by what factor a ratio is off 1, either way."""
    return max(ratio, 1 / ratio) if ratio > 0 else math.inf


def graded_ratio(
    text: str, ratio: float, near: list[float], wide: list[float], limits: Limits
) -> Iterator[Concern]:
    """Grades a ratio that should be 1, from its intervals for the new rows' chance and for all."""
    if near[0] <= 1 <= near[1]:
        return
    size = factor_of(ratio)
    furthest = factor_of(near[ratio > 1])
    if size >= _NEARLY * limits[1] and furthest >= limits[1]:
        size = math.inf
    yield from graded(text, size, limits, is_sure=not wide[0] <= 1 <= wide[1])
