"""A check, and a model's hold-out, as tables for people."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit.check.entry import Check
from streamsplit.check.metrics import interval_text, metric_name, metric_text
from streamsplit.check.verdict import gravest_first, verdict_lines
from streamsplit.display.figures import count_text, share_text
from streamsplit.display.view import View
from streamsplit.stats.confusion import Confusion
from streamsplit.stats.estimates import Share

_MOST_DETAILS = 12
_CONFUSION = ("tp", "fp", "fn", "tn")


def level_name(entry: Check) -> str:
    """Names the figure that each part has of the target: a mean, or the rate of a class."""
    outcome = entry.outcome
    if not outcome.classes:
        return f"mean of {outcome.column.name}"
    events = {part.event for part in entry.reference.parts}
    if len(events) > 1:
        return "rate of the predicted class"
    return f"rate of {outcome.class_names[events.pop()]}"


def _names(entries: Sequence[Check]) -> tuple[list[str], list[list[str]]]:
    """Returns the headers of what tells entries apart, and each one's cells under them."""
    keys = entries[0].of_group.names
    features = {entry.feature for entry in entries}
    if keys and len(features) == 1:
        return keys, [entry.of_group.texts for entry in entries]
    whole = "(score)" if len(features) > 1 else "all rows"
    cells = [[*entry.of_group.texts, entry.feature or whole] for entry in entries]
    return [*keys, "feature" if any(features) else ""], cells


def checks_view(entries: Sequence[Check], most: int | None) -> View:
    names, cells = _names(entries)
    figures = ["rows", "labelled", "dropped", "unseen", "missing", "psi", "flagged_ratio"]
    if not any(entry.dropped for entry in entries):
        figures.remove("dropped")
    if not entries[0].reference.flags:
        figures.remove("flagged_ratio")
    labelled = [entry for entry in entries if entry.metrics]
    metrics = list(dict.fromkeys(name for e in labelled for name in e.reference.metric_names))
    with_verdicts = len(entries) > 1
    rows = [
        [
            *name_cells,
            *[entry.verdict] * with_verdicts,
            *(metric_text(name, getattr(entry, name)) for name in figures),
            *(metric_text(name, entry.metrics.get(name)) for name in metrics),
        ]
        for name_cells, entry in zip(cells[:most], entries, strict=False)
    ]
    if entries[0].reference.group.columns and len(entries) > 1:
        totals = _totals(entries)
        sums = [metric_text(name, totals.get(name)) for name in (*figures, *metrics)]
        rows.append(["total", *[""] * len(names), *sums])
    names = [*names, *["verdict"] * with_verdicts]
    size = entries[0].outcome.size_word
    headers = [*names, size, *map(metric_name, [*figures[1:], *metrics])]
    detailed = gravest_first(entries)
    detailed = detailed[: 1 if entries[0].of_group.columns else _MOST_DETAILS]
    below = ["PSI under 0.1 is usually read as no shift, and over 0.25 as a real one."]
    if entries[0].of_group.columns and not entries[0].reference.group.columns:
        below.append("Each group is set against all the model's rows, as suits periods of time.")
    below += entity_lines(entries)
    if stamp := entries[0].stamp:
        below.append(f"Model {stamp[0]}, checked at {stamp[1]:%Y-%m-%d %H:%M:%S} UTC.")
    if len(detailed) < len(entries):
        below.append("The parts of what moved most follow; the JSON has them all.")
    details = list(map(_detail_view, detailed))
    return View(headers, rows, range(len(names)), verdict_lines(entries), below, details=details)


def entity_lines(entries: Sequence[Check]) -> list[str]:
    """Says what the entity is, and for rows that are in no groups what they are worth."""
    first = entries[0]
    if first.of_group.columns:
        return entity_text(first.entity, None)
    return entity_text(first.entity, first.effective_rows)


def entity_text(entity: str | None, effective_rows: float | None) -> list[str]:
    if entity is None:
        return []
    text = f"Rows with the same {entity} are not taken as independent"
    if effective_rows is None:
        return [f"{text}."]
    return [f"{text}: all are worth {count_text(round(effective_rows))} independent rows."]


def _detail_view(entry: Check) -> View:
    if not entry.reference.view or not entry.metrics:
        return _parts_view(entry, "then", "now")
    view = entry.reference.view(entry)
    heading = [f"{entry.name}:"] if entry.of_group.columns else []
    return replace(view, above=[*heading, *view.above])


def _totals(entries: Sequence[Check]) -> dict[str, float | None]:
    """Adds up the entries of a cut-off's groups."""
    totals: dict[str, float | None] = {
        name: sum(getattr(entry, name) for entry in entries)
        for name in ("rows", "labelled", "dropped")
    }
    counts: dict[str, Any] = {
        name: sum(entry.metrics.get(name, 0) for entry in entries) for name in _CONFUSION
    }
    confusion = Confusion(**counts)
    shares = {"precision": confusion.precision.value, "recall": confusion.recall.value}
    return totals | counts | shares


def _parts_view(entry: Check, then: str, now: str, with_intervals: bool = False) -> View:
    level = entry.level
    headers = ["part", f"share {then}", f"share {now}"]
    rows = [
        [part["label"], share_text(part["share_then"]), share_text(part["share_now"])]
        for part in entry.parts
    ]
    heading = f"{entry.name}: PSI {metric_text('psi', entry.psi) or 'unknown'}"
    if entry.metrics:
        heading += f", with the {level_name(entry)}"
        headers += [f"{level} {then}", f"{level} {now}", *["95% interval"] * with_intervals]
        for row, part in zip(rows, entry.parts, strict=True):
            row += [metric_text(level, part[f"{level}_{when}"]) for when in ("then", "now")]
            row += [interval_text(level, part.get("interval"))] * with_intervals
    return View(headers, rows, above=[heading], optional=[1, 2] if len(headers) > 5 else [])


def _total_rows(entries: Sequence[Check], keys: int) -> list[list[str]]:
    """Returns the precision and recall of all the groups together, fitted and held out."""
    fitted = np.zeros(3)
    for entry in entries:
        parts = entry.reference.parts
        events = [part.tally.counts[part.event] for part in parts]
        fitted += sum(events[:-1]), sum(part.tally.rows for part in parts[:-1]), sum(events)
    tp, fp, fn = (sum(e.metrics.get(name) or 0 for e in entries) for name in ("tp", "fp", "fn"))
    both = (fitted, (tp, tp + fp, tp + fn))
    rows = [
        [*[""] * keys, name, *(share_text(Share(s[0], s[whole]).value) for s in both), ""]
        for whole, name in enumerate(("precision", "recall"), 1)
    ]
    rows[0][0] = "total"
    return rows


def holdout_view(entries: Sequence[Check]) -> View:
    """Shows the fitted figures beside the held-out ones."""
    first = entries[0]
    is_by_group = bool(first.reference.group.columns)
    held = sum(entry.rows for entry in entries) if is_by_group else first.rows
    above = [f"Held out: {first.outcome.size_text(held)}.", *verdict_lines(entries)]
    names, cells = _names(entries)
    if len(entries) == 1:
        names = []
        cells = [[]]
    rows = []
    for name_cells, entry in zip(cells, entries, strict=True):
        reference = entry.reference
        is_whole_model = len(entries) == 1 or (entry.feature is None and not is_by_group)
        for name in reference.fitted if is_whole_model else reference.headlines:
            figures = [
                metric_text(name, found.get(name)) for found in (reference.fitted, entry.metrics)
            ]
            interval = interval_text(name, entry.intervals.get(name))
            rows.append([*name_cells, metric_name(name), *figures, interval])
            name_cells = [""] * len(name_cells)
        for name in ("calibration", "cost_ratio"):
            if is_whole_model and entry.metrics.get(name) is not None:
                figures = [metric_text(name, value) for value in (1, entry.metrics[name])]
                interval = interval_text(name, entry.intervals.get(name))
                rows.append([*name_cells, metric_name(name), *figures, interval])
    if is_by_group and len(entries) > 1 and first.reference.flags:
        rows += _total_rows(entries, len(names))
    details = []
    if len(entries) == 1 or first.feature is None:
        parts = _parts_view(first, "fitted", "held out", with_intervals=True)
        # The tree above says in full what each leaf is.
        brief = [[re.sub(r"^(leaf \d+):.*", r"\1", row[0]), *row[1:]] for row in parts.rows]
        details.append(replace(parts, rows=brief) if first.feature is None else parts)
    headers = [*names, "", "fitted", "held out", "95% interval"]
    return View(headers, rows, range(len(names) + 1), above, details=details)
