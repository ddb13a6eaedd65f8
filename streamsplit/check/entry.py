"""One entry of a check: some rows against one reference."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from streamsplit.check.calibration import calibration
from streamsplit.check.metrics import FIGURES
from streamsplit.check.reference import Observed, Reference
from streamsplit.display.outcomes import Group, Outcome
from streamsplit.evidence.size import Evidence
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.stats.estimates import Estimate, Share

# The rows that a part counts as, for PSI, on a side where it is empty.
_EMPTY_PART = 0.5
_CHANCE_OF_ONE_CLASS = 0.001
# From the best to the worst.
Verdict = Literal["holds", "unknown", "look", "fails"]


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
    entity: str | None = None
    effective_rows: float | None = None
    """How many independent rows its labelled rows are worth; all its rows, if none has a label."""
    verdict: Verdict = "unknown"
    reasons: list[str] = field(default_factory=list)
    """Why the verdict is not that it holds, gravest first."""
    requirements_met: bool | None = None
    failures: tuple[str, ...] = ()
    """The requirements that it does not meet, in words."""
    stamp: tuple[str, datetime] | None = None
    """The model's id and the time of the check, if they were asked for."""
    estimates: Mapping[str, Estimate] = field(default_factory=dict, repr=False)
    """The metrics and other figures that the verdict rests on. A saved entry has none."""
    spread_weight: float = field(default=1.0, repr=False)
    """What an independent row weighs, in the shares of the parts."""
    flagged: float = field(default=0, repr=False)
    """The rows that are flagged, with a label or without. A saved entry does not say."""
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
    def class_counts(self) -> list[float]:
        """The labelled rows of each class; empty for a number, or if no row has a label."""
        return [sum(n) for n in zip(*(part.get("counts", ()) for part in self.parts), strict=True)]

    @property
    def lone_class(self) -> str | None:
        """The one class that the labels have so far, as when only chargebacks are reported.

        None if every row has a label, or if chance may well give so many labels of that class.
        """
        now = self.class_counts
        if self.labelled >= self.rows * (1 - LIMIT_SLACK) or sum(map(bool, now)) != 1:
            return None
        lone = now.index(max(now))
        share = self.reference.whole.counts[lone] / self.reference.whole.rows
        chance = min(share, 1) ** (now[lone] / self.outcome.evidence.of_row(now))
        return self.outcome.class_names[lone] if chance < _CHANCE_OF_ONE_CLASS else None

    @property
    def level(self) -> str:
        """The name of what each part has of the target: "rate" or "mean"."""
        return "rate" if self.outcome.classes else "mean"

    def estimate(self, name: str) -> Estimate:
        """Returns a figure with its interval, from what was saved if nothing else is known."""
        saved = self.flagged_ratio if name == "flagged_ratio" else self.metrics.get(name)
        return self.estimates.get(name) or Estimate(saved, self.intervals.get(name))

    def to_dict(self) -> dict[str, Any]:
        names = ["feature", "verdict", "reasons", "requirements_met", "rows", "dropped", "psi"]
        names += ["parts", "metrics", *FIGURES, "entity", "intervals"]
        fields = {"group": self.of_group.json, **{name: getattr(self, name) for name in names}}
        if self.stamp:
            fields |= {"model_id": self.stamp[0], "run_at": self.stamp[1].isoformat()}
        return fields


@dataclass(frozen=True)
class CheckedRows:
    """All that was counted for an entry."""

    observed: Observed
    row_weight: float
    """What one of the rows weighs, with a label or without."""
    spread_effect: float
    """The design effect of the parts' shares."""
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


def entry_of(reference: Reference, group: Group, counted: CheckedRows) -> Check:
    """Makes an entry, which has no verdict yet."""
    observed = counted.observed
    before = [part.tally.rows for part in reference.parts]
    labelled = sum(tally.rows for tally in observed.tallies)
    measured = reference.measure(observed) | calibration(reference, observed) if labelled else {}
    # Of the rest only the verdict speaks.
    shown = {
        name: found
        for name, found in measured.items()
        if name in reference.metric_names or name not in ("calibration", "bias", "specificity")
    }
    spread_weight = counted.row_weight * counted.spread_effect
    ratio = Estimate(None)
    if reference.flags and reference.flagged_share:
        flagged = Share(sum(observed.rows[:-1]), sum(observed.rows), spread_weight, spread_weight)
        ratio = flagged.estimate.through(lambda share: share / reference.flagged_share)
    psi = None
    if any(observed.rows) and any(before):
        row_then = reference.outcome.evidence.of_row(reference.whole.counts)
        psi = stability_index(before, observed.rows, row_then, counted.row_weight)
    evidence = observed.outcome.evidence
    return Check(
        feature=reference.feature,
        rows=sum(observed.rows),
        dropped=observed.dropped,
        psi=psi,
        parts=_parts(reference, observed, has_labels=bool(labelled)),
        metrics={
            name: found.value if isinstance(found, Estimate) else found
            for name, found in shown.items()
        },
        labelled=labelled,
        unseen=counted.unseen,
        missing=counted.missing,
        flagged_ratio=ratio.value,
        intervals={
            name: found.interval
            for name, found in (shown | {"flagged_ratio": ratio}).items()
            if isinstance(found, Estimate) and found.interval
        },
        entity=evidence.entity,
        effective_rows=(
            evidence.effective_rows
            if labelled
            else Evidence(design_effect=spread_weight).worth(sum(observed.rows))
        ),
        estimates={
            name: found
            for name, found in (measured | {"flagged_ratio": ratio}).items()
            if isinstance(found, Estimate)
        },
        spread_weight=spread_weight,
        flagged=sum(observed.rows[:-1]) if reference.flags else 0,
        of_group=group,
        outcome=observed.outcome,
        reference=reference,
    )


def _parts(reference: Reference, observed: Observed, has_labels: bool) -> list[dict[str, Any]]:
    outcome = observed.outcome
    level = "rate" if outcome.classes else "mean"
    all_then = sum(part.tally.rows for part in reference.parts) or 1
    all_now = sum(observed.rows) or 1
    parts = []
    further: list[dict[str, Any]] = [{}] * len(reference.parts)
    if has_labels and reference.describe:
        further = reference.describe(observed)
    for position, (part, rows, tally) in enumerate(
        zip(reference.parts, observed.rows, observed.tallies, strict=True)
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
            found = observed.sums.in_part(position).level(tally, part.event)
            fields |= {f"{level}_then": part.level, f"{level}_now": found.value}
            if outcome.classes:
                fields["counts"] = tally.counts
            fields["interval"] = found.interval
        parts.append(fields | further[position])
    return parts
