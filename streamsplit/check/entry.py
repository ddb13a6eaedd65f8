"""One entry of a check: some rows against one reference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from streamsplit.check.metrics import FIGURES
from streamsplit.check.reference import Observed, Reference
from streamsplit.display.outcomes import Group, Outcome
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.stats.estimates import Estimate, Share, level_of

# The rows that a part counts as, for PSI, on a side where it is empty.
_EMPTY_PART = 0.5
_CHANCE_OF_ONE_CLASS = 0.001


@dataclass(frozen=True, kw_only=True, eq=False)
class Check:
    """One group's rows against the model or, in a binning, against one feature's bins."""

    feature: str | None
    rows: float
    dropped: float
    psi: float | None
    """The population stability index; None if the model leaves out every row."""
    parts: list[dict[str, Any]]
    metrics: dict[str, Any]
    """How well the model does; empty if no row has a target."""
    labelled: float
    unseen: float
    missing: float
    flagged_ratio: float | None
    intervals: dict[str, list[float]]
    """The 95% intervals of some of the metrics and of `flagged_ratio`."""
    failures: tuple[str, ...] = ()
    """The requirements that it does not meet, in words."""
    of_group: Group = field(repr=False)
    outcome: Outcome = field(repr=False)
    reference: Reference = field(repr=False)

    def __eq__(self, other: object) -> bool:
        """Compares two entries, wherever a group's column stood in their sources."""
        if not isinstance(other, Check):
            return NotImplemented
        return (self.to_dict(), self.failures) == (other.to_dict(), other.failures)

    @property
    def group(self) -> dict[str, Any]:
        return self.of_group.values

    @property
    def group_name(self) -> str:
        pairs = zip(self.of_group.names, self.of_group.texts, strict=True)
        return ", ".join(f"{name}={text}" for name, text in pairs)

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.group_name, self.feature))) or self.reference.name

    @property
    def lone_class(self) -> str | None:
        """The one class that the labels have so far, as when only chargebacks are reported.

        None if every row has a label, or if chance may well give so many labels of that class.
        """
        now = [
            sum(of_class)
            for of_class in zip(*(p.get("counts", ()) for p in self.parts), strict=True)
        ]
        if self.labelled >= self.rows * (1 - LIMIT_SLACK) or sum(map(bool, now)) != 1:
            return None
        lone = now.index(max(now))
        tallies = [part.tally for part in self.reference.parts]
        share = sum(tally.counts[lone] for tally in tallies) / sum(tally.rows for tally in tallies)
        chance = min(share, 1) ** (now[lone] / self.outcome.row_weight(now))
        return self.outcome.class_names[lone] if chance < _CHANCE_OF_ONE_CLASS else None

    @property
    def level(self) -> str:
        """The name of what each part has of the target: "rate" or "mean"."""
        return "rate" if self.outcome.classes else "mean"

    def to_dict(self) -> dict[str, Any]:
        names = dict.fromkeys(
            ("feature", "rows", "dropped", "psi", "parts", "metrics", *FIGURES, "intervals")
        )
        return {"group": self.of_group.json, **{name: getattr(self, name) for name in names}}


@dataclass(frozen=True)
class CheckedRows:
    """All that was counted for an entry."""

    observed: Observed
    row_weight: float
    """What one of the rows weighs, as evidence."""
    missing: float
    unseen: float


def stability_index(
    then: Sequence[float], now: Sequence[float], row_then: float, row_now: float
) -> float:
    """Returns the PSI, from each part's rows or weight, and what one row weighs on each side."""
    all_then = sum(then)
    all_now = sum(now)
    total = 0.0
    for before, after in zip(then, now, strict=True):
        if before or after:
            was = (before or _EMPTY_PART * row_then) / all_then
            is_now = (after or _EMPTY_PART * row_now) / all_now
            total += (is_now - was) * math.log(is_now / was)
    return total


def entry_of(reference: Reference, then: Outcome, group: Group, counted: CheckedRows) -> Check:
    observed = counted.observed
    before = [part.tally.rows for part in reference.parts]
    labelled = sum(tally.rows for tally in observed.tallies)
    measured = reference.measure(observed) if labelled else {}
    ratio = _flagged_ratio(before, counted) if reference.flags else Estimate(None)
    estimates = {**measured, "flagged_ratio": ratio}
    psi = None
    if any(observed.rows) and any(before):
        totals = [
            sum(of_class)
            for of_class in zip(*(p.tally.counts for p in reference.parts), strict=True)
        ]
        psi = stability_index(before, observed.rows, then.row_weight(totals), counted.row_weight)
    return Check(
        feature=reference.feature,
        rows=sum(observed.rows),
        dropped=observed.dropped,
        psi=psi,
        parts=_parts(reference, observed, has_labels=bool(labelled)),
        metrics={
            name: found.value if isinstance(found, Estimate) else found
            for name, found in measured.items()
        },
        labelled=labelled,
        unseen=counted.unseen,
        missing=counted.missing,
        flagged_ratio=ratio.value,
        intervals={
            name: found.interval
            for name, found in estimates.items()
            if isinstance(found, Estimate) and found.interval
        },
        of_group=group,
        outcome=observed.outcome,
        reference=reference,
    )


def _flagged_ratio(before: list[float], counted: CheckedRows) -> Estimate:
    rows = counted.observed.rows
    now = Share(rows[0], sum(rows), counted.row_weight)
    if not before[0] or now.value is None or now.interval is None:
        return Estimate(None)
    then = before[0] / sum(before)
    return Estimate(now.value / then, [end / then for end in now.interval])


def _parts(reference: Reference, observed: Observed, has_labels: bool) -> list[dict[str, Any]]:
    outcome = observed.outcome
    level = "rate" if outcome.classes else "mean"
    all_then = sum(part.tally.rows for part in reference.parts) or 1
    all_now = sum(observed.rows) or 1
    parts = []
    further: list[dict[str, Any]] = [{}] * len(reference.parts)
    if has_labels and reference.describe:
        further = reference.describe(observed)
    for part, rows, tally, extra_fields in zip(
        reference.parts, observed.rows, observed.tallies, further, strict=True
    ):
        if not part.tally.rows and not rows:
            continue
        fields: dict[str, Any] = {
            "label": part.label,
            "share_then": part.tally.rows / all_then,
            "share_now": rows / all_now,
            "rows_then": part.tally.rows,
            "rows_now": rows,
        }
        if has_labels:
            found = level_of(outcome, tally, part.event)
            fields |= {f"{level}_then": part.level, f"{level}_now": found.value}
            if outcome.classes:
                fields["counts"] = tally.counts
            fields["interval"] = found.interval
        parts.append(fields | extra_fields)
    return parts
