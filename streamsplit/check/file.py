"""Reads the `holdout` of a saved model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamsplit.check.baseline import Baseline
from streamsplit.check.entry import Check
from streamsplit.check.result import Checks
from streamsplit.display.outcomes import Outcome
from streamsplit.modelfile.fields import amount, number, require, typed


def read_holdout(
    fields: Mapping[str, Any], baselines: Callable[[], Sequence[Baseline]], outcome: Outcome
) -> Checks | None:
    if "holdout" not in fields:
        return None
    entries = [typed(entry, dict) for entry in typed(fields["holdout"], list)]
    by_feature = {baseline.feature: baseline for baseline in baselines()} if entries else {}
    require(all(e["feature"] in by_feature for e in entries), "its holdout is of another model")
    return Checks(_entry(entry, by_feature[entry["feature"]], outcome) for entry in entries)


def _optional(value: Any) -> Any:
    return None if value is None else number(value)


def _interval(value: Any) -> list[float]:
    require(len(typed(value, list)) == 2, "an interval does not have two ends")
    return list(map(number, value))


def _metric(name: str, value: Any) -> Any:
    if name == "confusion":
        return [list(map(amount, typed(row, list))) for row in typed(value, list)]
    return value if isinstance(value, bool) else _optional(value)


def _part(fields: Any, level: str | None) -> dict[str, Any]:
    part = {"label": typed(typed(fields, dict)["label"], str)}
    part |= {n: amount(fields[n]) for n in ("share_then", "share_now", "rows_then", "rows_now")}
    if level:
        part |= {name: _optional(fields[name]) for name in (f"{level}_then", f"{level}_now")}
        if level == "rate":
            part["counts"] = list(map(amount, typed(fields["counts"], list)))
        part["interval"] = fields["interval"] and _interval(fields["interval"])
    # Those of a comparison.
    for name in fields.keys() - part.keys() if level else ():
        is_pair = name in ("rows", "mean")
        require(not is_pair or len(typed(fields[name], list)) == 2, f"{name} is no pair")
        read = amount if name == "rows" else _optional
        part[name] = list(map(read, fields[name])) if is_pair else read(fields[name])
    return {name: part[name] for name in fields if name in part}


def _entry(fields: dict[str, Any], baseline: Baseline, outcome: Outcome) -> Check:
    metrics = {name: _metric(name, own) for name, own in typed(fields["metrics"], dict).items()}
    intervals = {name: _interval(own) for name, own in typed(fields["intervals"], dict).items()}
    level = ("rate" if outcome.plains else "mean") if metrics else None
    ratio = _optional(fields["flagged_ratio"])
    require(ratio is None or "flagged_ratio" in intervals, "its flagged ratio has no interval")
    return Check(
        feature=baseline.feature,
        **{n: amount(fields[n]) for n in ("rows", "dropped", "labelled", "unseen", "missing")},
        psi=_optional(fields["psi"]),
        flagged_ratio=ratio,
        parts=[_part(part, level) for part in typed(fields["parts"], list)],
        metrics=metrics,
        intervals=intervals,
        of_group=baseline.group,
        outcome=outcome,
        baseline=baseline,
    )
