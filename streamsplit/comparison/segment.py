"""The segments of a comparison, and how the difference is shared out among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamsplit.display.outcomes import Outcome
from streamsplit.split.question import Question
from streamsplit.stats.estimates import Estimate, Share, mean_estimate
from streamsplit.tree.skeleton import QuestionNode


@dataclass(frozen=True)
class Cell:
    """One side's rows in a segment. A rate is the mean of 0 and 1."""

    rows: float
    mean: float | None
    std: float
    row_weight: float
    """What one independent row of it weighs."""

    def interval(self, outcome: Outcome) -> list[float] | None:
        if self.mean is None:
            return None
        weight = self.row_weight
        if outcome.classes:
            return Share(self.mean * self.rows, self.rows, weight, weight).interval
        return mean_estimate(self.mean, self.std, self.rows / weight).interval


Cells = Sequence[Cell]
"""A segment's two cells: the baseline's, and then the other side's."""


def pooled(cells: Sequence[Cell]) -> Cell:
    filled = [(cell, cell.mean) for cell in cells if cell.mean is not None]
    rows = sum(cell.rows for cell, _ in filled)
    if not rows:
        return Cell(0, None, 0.0, 1.0)
    mean = math.fsum(cell.rows / rows * cell_mean for cell, cell_mean in filled)
    variance = sum(
        cell.rows / rows * (cell.std**2 + (cell_mean - mean) ** 2) for cell, cell_mean in filled
    )
    # Where a segment's own rows vary, their weight matters to the mean of all.
    spreads = [
        cell.rows * (cell.std**2 + (cell_mean - mean) ** 2) or cell.rows
        for cell, cell_mean in filled
    ]
    weighed = sum(
        spread * cell.row_weight for spread, (cell, _) in zip(spreads, filled, strict=True)
    )
    return Cell(rows, mean, math.sqrt(variance), weighed / sum(spreads))


@dataclass(frozen=True, eq=False)
class SegmentNode(QuestionNode):
    """A segment, or a question that leads to two more nodes."""

    cells: Cells
    question: Question | None = None
    children: Sequence["SegmentNode"] = ()


@dataclass(frozen=True, kw_only=True)
class Change:
    """How some rows differ between the sides. Pairs are the baseline's, then the other side's."""

    rows: list[float]
    mean: list[float | None]
    """Each side's mean; None for a side that has no rows here. Totals have none."""
    total: list[float] | None = None
    """Each side's total, if totals are compared."""
    per_total: list[float] | None = None
    """Each side's total of the column that a ratio is per."""
    difference: float | None
    interval: list[float] | None
    """The 95% interval of the difference."""
    rate_effect: float | None
    mix_effect: float | None
    """The effect of the mix. Like `rate_effect`, it is None if a side has no rows at all."""
    volume_effect: float | None = None
    """The effect of more or fewer rows, which totals have in place of `mix_effect`."""

    @property
    def level(self) -> Sequence[float | None]:
        """The pair that is compared: the totals, or else the means."""
        return self.total or self.mean

    @property
    def proportion(self) -> float | None:
        """The difference over the baseline's value."""
        before = self.level[0]
        return self.difference / before + 0.0 if before and self.difference is not None else None

    @property
    def relative(self) -> float | None:
        """The same with the sign of the difference, so that a loss which grew is a fall."""
        proportion = self.proportion
        return proportion and math.copysign(proportion, self.difference or 0.0)

    @property
    def size_effect(self) -> float | None:
        """The effect of the volume, or else of the mix."""
        return self.volume_effect if self.total else self.mix_effect

    @property
    def effect(self) -> float:
        return (self.rate_effect or 0.0) + (self.size_effect or 0.0)

    def figures(self) -> dict[str, Any]:
        """Returns the fields of its JSON, without those of other kinds of comparison."""
        names = ["rows", *["per_total"] * bool(self.per_total), "total" if self.total else "mean"]
        names += ["difference", "relative", "interval", "rate_effect"]
        names.append("volume_effect" if self.total else "mix_effect")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class Segment(Change):
    """Rows that a few conditions select, and their part in the difference."""

    leaf: int
    sql: str
    words: str


def mean_changes(segments: Sequence[Cells], outcome: Outcome) -> tuple[Change, list[Change]]:
    """Returns the change of all rows, and each segment's. Effects add up to the difference."""
    whole = list(map(pooled, zip(*segments, strict=True)))
    effects: list[tuple[float | None, float | None]] = [(None, None)] * len(segments)
    totals: tuple[float | None, float | None] = (None, None)
    if all(cell.rows for cell in whole):
        known = [_effects(cells, whole) for cells in segments]
        effects = list(known)
        totals = (math.fsum(rate for rate, _ in known), math.fsum(mix for _, mix in known))
    parts = [
        _change(cells, outcome, *effect) for cells, effect in zip(segments, effects, strict=True)
    ]
    return _change(whole, outcome, *totals), parts


def middle(means: Sequence[float | None]) -> float:
    """Returns the average of the sides that have a mean."""
    known = [mean for mean in means if mean is not None]
    return sum(known) / (len(known) or 1)


def shares_of(segment: Change, whole: Change) -> list[float]:
    """Returns the segment's share of each side's rows, or of what a ratio is per."""
    sizes = (change.per_total or change.rows for change in (segment, whole))
    return [size / (total or 1) for size, total in zip(*sizes, strict=True)]


def sample_sizes(whole: Change, outcome: Outcome) -> list[float]:
    """Returns how many independent rows each side is worth, for how it is spread."""
    evidence = outcome.evidence
    weight = max(evidence.row_weights, default=1.0) * evidence.entity_rows
    return [rows / weight for rows in whole.rows]


def _effects(cells: Cells, whole: Cells) -> tuple[float, float]:
    before, after = (cell.rows / side.rows for cell, side in zip(cells, whole, strict=True))
    means = [cell.mean for cell in cells]
    excess = middle(means) - middle([side.mean for side in whole])
    rate = 0.0 if means[0] is None or means[1] is None else means[1] - means[0]
    # Adding zero turns -0.0 into 0.0.
    return (before + after) / 2 * rate + 0.0, (after - before) * excess + 0.0


def _change(cells: Cells, outcome: Outcome, rate: float | None, mix: float | None) -> Change:
    difference = _difference(*cells, outcome=outcome)
    return Change(
        rows=[cell.rows for cell in cells],
        mean=[cell.mean for cell in cells],
        difference=difference.value,
        interval=difference.interval,
        rate_effect=rate,
        mix_effect=mix,
    )


def _difference(before: Cell, after: Cell, *, outcome: Outcome) -> Estimate:
    """Estimates the difference, joining the sides' intervals (Newcombe) to suit rare events."""
    if before.mean is None or after.mean is None:
        return Estimate(None)
    difference = after.mean - before.mean
    first = before.interval(outcome)
    second = after.interval(outcome)
    if not first or not second:
        return Estimate(difference)
    down = math.hypot(after.mean - second[0], first[1] - before.mean)
    up = math.hypot(second[1] - after.mean, before.mean - first[0])
    return Estimate(difference, [difference - down, difference + up])
