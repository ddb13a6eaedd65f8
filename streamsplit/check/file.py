"""Reads the `holdout` of a saved model."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType

from streamsplit.check.entry import Check, Verdict
from streamsplit.check.reference import Reference
from streamsplit.check.result import Checks
from streamsplit.check.verdict import with_verdicts
from streamsplit.display.outcomes import Outcome
from streamsplit.modelfile.fields import (
    Count,
    FileFields,
    Finite,
    Interval,
    decoded,
    encoded,
    require,
)

_Optional = Finite | UnsetType | None
_PAIR = Meta(min_length=2, max_length=2)


class _PartFields(FileFields, kw_only=True):
    """One part of an entry. Those after `rows_now` are there only if rows had a target."""

    label: str
    share_then: Count
    share_now: Count
    rows_then: Count
    rows_now: Count
    rate_then: _Optional = UNSET
    rate_now: _Optional = UNSET
    mean_then: _Optional = UNSET
    mean_now: _Optional = UNSET
    counts: list[Count] | UnsetType = UNSET
    interval: Interval | UnsetType | None = UNSET
    # Those of a comparison.
    rows: Annotated[list[Count], _PAIR] | UnsetType = UNSET
    mean: Annotated[list[Finite | None], _PAIR] | UnsetType = UNSET
    total: Annotated[list[Finite], _PAIR] | UnsetType = UNSET
    per_total: Annotated[list[Count], _PAIR] | UnsetType = UNSET
    difference: _Optional = UNSET
    rate_effect: _Optional = UNSET
    mix_effect: _Optional = UNSET
    volume_effect: _Optional = UNSET
    relative: _Optional = UNSET
    difference_then: _Optional = UNSET


class _EntryFields(FileFields, kw_only=True):
    """One entry. docs/trust.md describes it."""

    feature: str | None
    rows: Count
    dropped: Count
    psi: Finite | None
    parts: list[_PartFields]
    metrics: dict[str, Finite | bool | list[list[Count]] | None]
    labelled: Count
    unseen: Count
    missing: Count
    flagged_ratio: Finite | None
    intervals: dict[str, Interval]
    # Releases before 0.2.0 wrote none of these.
    entity: str | None = None
    effective_rows: Count | None = None
    verdict: Verdict | None = None
    reasons: list[str] = []
    requirements_met: bool | None = None


def read_holdout(
    fields: Any, references: Callable[[], Sequence[Reference]], outcome: Outcome
) -> Checks:
    entries = decoded(fields, list[_EntryFields])
    by_feature = {reference.feature: reference for reference in references()} if entries else {}
    require(all(e.feature in by_feature for e in entries), "its holdout is of another model")
    checks = [_entry(entry, by_feature[entry.feature], outcome) for entry in entries]
    return Checks(checks if all(entry.verdict for entry in entries) else with_verdicts(checks))


def _entry(entry: _EntryFields, reference: Reference, outcome: Outcome) -> Check:
    fields = encoded(entry)
    levels = {"rate_then", "rate_now", "counts"} if outcome.classes else {"mean_then", "mean_now"}
    require(
        not entry.metrics or all({*levels, "interval"} <= part.keys() for part in fields["parts"]),
        "a part of its holdout lacks a figure",
    )
    require(
        all(isinstance(m, list) == (name == "confusion") for name, m in entry.metrics.items()),
        "a metric of its holdout has the wrong shape",
    )
    require(
        entry.flagged_ratio is None or "flagged_ratio" in entry.intervals,
        "its flagged ratio has no interval",
    )
    require(bool(entry.metrics) == bool(entry.labelled), "its holdout has metrics but no labels")
    require(
        all(len(p["counts"]) == len(outcome.classes) for p in fields["parts"] if "counts" in p),
        "the counts of its holdout do not match its classes",
    )
    require(entry.reasons or entry.verdict in (None, "holds"), "its verdict has no reason")
    return Check(
        **fields,
        spread_weight=outcome.evidence.of_row(reference.whole.counts),
        of_group=reference.group,
        outcome=outcome,
        reference=reference,
    )
