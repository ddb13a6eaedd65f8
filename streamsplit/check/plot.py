"""The pictures of a check: then against now, or a time series."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamsplit.check.entry import Check
from streamsplit.check.metrics import metric_name, metric_text
from streamsplit.check.text import level_name
from streamsplit.check.verdict import gravest_first
from streamsplit.display import canvas
from streamsplit.display.bars import Bar, draw_bars
from streamsplit.display.canvas import Axes, Figure, label
from streamsplit.display.panels import MOST_PANELS, Panel, Titles, draw_parts
from streamsplit.options import PathLike

# Text such as 2024-01 or 2024Q3, which sorts in order of time.
_PERIOD = re.compile(r"\d{4}[-/_ ]?[QWHM]?\d{1,2}([-/]\d\d)?")
_TIME_NAME = re.compile(
    r"(?i)day|week|month|quarter|year|hour|date|time|period|vintage|cohort|^(dt|ds|wk|t)$"
)
_MOST_LINES = 6
_MOST_TICKS = 8


def plot_checks(entries: Sequence[Check], path: PathLike | None, ax: Axes | None) -> Figure:
    if _is_over_time(entries):
        return _plot_series(entries, path, ax)
    groups = dict.fromkeys(entry.of_group for entry in entries)
    if len(groups) > MOST_PANELS:
        worst = {
            entry.of_group: entry for entry in sorted(entries, key=lambda entry: entry.psi or 0)
        }
        bars = [
            Bar(
                ", ".join(e.of_group.texts),
                e.psi or 0,
                f"{metric_text('psi', e.psi)} {e.feature or ''}",
            )
            for e in map(worst.__getitem__, groups)
        ]
        return draw_bars(bars, "Drift from the model's own rows", "largest PSI", path, ax)
    first = entries[0]
    title = "Then against now"
    if len(entries) > MOST_PANELS:
        title += f": the {MOST_PANELS} of {len(entries):,} that moved most"
    level = "difference between the sides" if _compares(first) else level_name(first)
    titles = Titles(title, f"share of {first.outcome.size_word}", level, first.level == "rate")
    return draw_parts(list(map(_panel, gravest_first(entries)[:MOST_PANELS])), titles, path, ax)


def _panel(entry: Check) -> Panel:
    # Beside the rows that no rule flags, the rules would be too small to see.
    parts = entry.parts[:-1] if entry.reference.has_rules and entry.parts[1:] else entry.parts

    def series(what: str) -> list[list[Any]]:
        return [[part[f"{what}_{when}"] for part in parts] for when in ("then", "now")]

    names = [part["label"] for part in parts]
    title = f"{entry.name}: PSI {metric_text('psi', entry.psi)}"
    if not entry.metrics:
        return Panel(title, names, series("share"))
    if not _compares(entry):
        return Panel(title, names, series("share"), series(entry.level))
    differences = [[part[key] for part in entry.parts] for key in ("difference_then", "difference")]
    return Panel(title, names, series("share"), differences)


def _compares(entry: Check) -> bool:
    return "difference" in entry.reference.metric_names


def _is_over_time(entries: Sequence[Check]) -> bool:
    """Tells whether the first group column holds dates, or periods by its values or its name."""
    group = entries[0].of_group
    if not group.columns or group.names[0] in entries[0].reference.group.names:
        return False
    column = group.columns[0]
    keys = {entry.of_group.keys[0] for entry in entries} - {None}
    if len(keys) < 2:
        return False
    if column.type.textual:
        return all(_PERIOD.fullmatch(str(key)) for key in keys)
    is_named_so = column.type.ordered and bool(_TIME_NAME.search(column.name))
    return column.type.family in ("date", "timestamp") or is_named_so


def _plot_series(entries: Sequence[Check], path: PathLike | None, ax: Axes | None) -> Figure:
    """Draws PSI above the model's main metric, with a line for each feature or further group."""
    column = entries[0].of_group.columns[0]
    timed = [(key, entry) for entry in entries if (key := entry.of_group.keys[0]) is not None]
    times = list(dict.fromkeys(key for key, _ in timed))
    places = np.arange(len(times)) if column.type.textual else canvas.positions(column.type, times)
    place_of = dict(zip(times, places, strict=True))
    lines: dict[str, list[tuple[float, Check]]] = defaultdict(list)
    for key, entry in timed:
        name = ", ".join(filter(None, (*entry.of_group.texts[1:], entry.feature)))
        lines[name or "the model"].append((float(place_of[key]), entry))
    drawn = sorted(
        lines, key=lambda name: (name != "the model", -max(e.psi or 0 for _, e in lines[name]))
    )
    drawn = drawn[:_MOST_LINES]
    reference = entries[0].reference
    metric = reference.headlines[0] if any(entry.metrics for entry in entries) else None
    metric = metric or ("flagged_ratio" if reference.flags else "missing")
    top, bottom = canvas.two_axes(ax, 8, 6, stacked=True)
    for name, colour in zip(drawn, canvas.class_colours(len(drawn)), strict=True):
        _draw_line(top, bottom, lines[name], metric, label(name, 30), colour)
    for limit in (0.1, 0.25):
        top.axhline(limit, color=canvas.GREY, lw=0.8, ls=":")
    title = f"The model by {column.name}"
    if len(drawn) < len(lines):
        title += f": the {len(drawn)} of {len(lines):,} that moved most"
    top.set_title(label(title), loc="left", fontsize=11)
    top.set(ylabel="PSI", ylim=(0, None))
    if len(drawn) > 1:
        top.legend(frameon=False, fontsize=8, ncols=3)
    bottom.set_ylabel(
        metric_name(metric) + (" (dashed: fitted)" if metric in reference.fitted else "")
    )
    canvas.feature_axis(bottom, column.name, column.type)
    if column.type.textual or (column.type.family == "integer" and len(times) <= _MOST_TICKS):
        step = -(-len(times) // _MOST_TICKS)
        bottom.set_xticks(places[::step], [label(str(time), 12) for time in times[::step]])
    canvas.plain(top, bottom)
    return canvas.finished(top, path)


def _draw_line(
    top: Axes, bottom: Axes, points: list[tuple[float, Check]], metric: str, name: str, colour: Any
) -> None:
    x = [place for place, _ in points]
    entries = [entry for _, entry in points]
    top.plot(x, np.array([entry.psi for entry in entries], float), ".-", color=colour, label=name)
    values = [entry.metrics.get(metric, getattr(entry, metric, None)) for entry in entries]
    bottom.plot(x, np.array(values, float), ".-", color=colour)
    low, high = np.array([entry.intervals.get(metric, [None] * 2) for entry in entries], float).T
    bottom.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
    if (fitted := entries[0].reference.fitted.get(metric)) is not None:
        bottom.axhline(fitted, color=colour, lw=0.8, ls="--")
