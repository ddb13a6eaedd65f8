"""Shares and rates of bins, leaves or sides: for one feature, or for several side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamsplit.display import canvas
from streamsplit.display.canvas import Axes, Figure, inches, label
from streamsplit.options import PathLike

MOST_PANELS = 6
_MOST_PARTS = 64
# In inches.
_ROW = 0.33
_BARS = 2.3


@dataclass(frozen=True)
class Panel:
    """The parts of one feature or model."""

    title: str
    names: Sequence[str]
    shares: Sequence[Sequence[float]]
    """Each part's share: one series, or two for then and now."""
    rates: Sequence[Sequence[float | None]] = ()
    notes: Sequence[str] = field(default_factory=list)
    """Text to show beside the rates."""


@dataclass(frozen=True)
class Titles:
    """The titles of a picture of panels, and of its two axes."""

    title: str
    share: str
    rate: str
    rate_is_share: bool = True


def draw_parts(
    panels: Sequence[Panel], wording: Titles, path: PathLike | None, ax: Axes | None
) -> Figure:
    """Draws a grid of panels. A user's axes hold the first panel alone."""
    if ax is not None:
        left, right = canvas.two_axes(ax, 0, 0, stacked=False) if panels[0].rates else (ax, None)
        _draw_panel(panels[0], wording, left, right, has_legend=True)
        return canvas.finished(ax, path)
    columns = 2 if len(panels) > 3 else 1
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    heights = [_ROW * max(2, *(min(len(p.names), _MOST_PARTS) for p in row)) for row in rows]
    names = max(inches(_name(name), 8) for panel in panels for name in panel.names[:_MOST_PARTS])
    sides = 2 if any(panel.rates for panel in panels) else 1
    figure = canvas.new_figure(columns * (names + 2 * _BARS + 1.4), sum(heights) + len(rows) + 0.9)
    grid = figure.add_gridspec(len(rows), sides * columns, height_ratios=heights)
    for number, panel in enumerate(panels):
        row, column = divmod(number, columns)
        left = figure.add_subplot(grid[row, sides * column])
        right = figure.add_subplot(grid[row, 2 * column + 1], sharey=left) if panel.rates else None
        _draw_panel(panel, wording, left, right, has_legend=False)
    if len(panels[0].shares) == 2:
        canvas.class_legend(left, list(left.containers), ["then", "now"], owns_figure=True)
    figure.suptitle(label(wording.title, 60 * columns, lines=2), fontsize=11)
    return canvas.finished(left, path)


def _name(name: str) -> str:
    return label(name, 44, lines=2)


def _draw_panel(
    panel: Panel, wording: Titles, left: Axes, right: Axes | None, has_legend: bool
) -> None:
    names = panel.names[:_MOST_PARTS]
    title = panel.title + (f" (the first {len(names)})" if len(names) < len(panel.names) else "")
    _draw_series(
        left, [series[:_MOST_PARTS] for series in panel.shares], canvas.BLUE, wording.share
    )
    left.set_yticks(range(len(names)), list(map(_name, names)), fontsize=8)
    left.set_ylim(len(names) - 0.5, -0.5)
    left.set_title(label(title, 50), loc="left", fontsize=10)
    canvas.as_percent(left.xaxis)
    if has_legend and len(panel.shares) == 2:
        left.legend(left.containers, ["then", "now"], fontsize=8)
    if right is None:
        return
    colour = canvas.ORANGE if len(panel.rates) == 1 else canvas.BLUE
    _draw_series(right, [series[:_MOST_PARTS] for series in panel.rates], colour, wording.rate)
    right.tick_params(labelleft=False, left=False)
    right.locator_params(axis="x", nbins=3)
    if wording.rate_is_share:
        canvas.as_percent(right.xaxis)
    if panel.notes:
        beside = right.secondary_yaxis("right")
        beside.set_ticks(range(len(names)), panel.notes[:_MOST_PARTS], fontsize=8)
        beside.tick_params(length=0)
        beside.spines[:].set_visible(False)


def _draw_series(
    axes: Axes, series: Sequence[Sequence[float | None]], colour: str, measure: str
) -> None:
    thickness = 0.76 / len(series)
    for number, values in enumerate(series):
        places = np.arange(len(values)) + (number - (len(series) - 1) / 2) * thickness
        is_then = number < len(series) - 1
        lengths = [value or 0.0 for value in values]
        axes.barh(places, lengths, thickness, color=canvas.GREY if is_then else colour)
    axes.set_xlabel(label(measure, 32), fontsize=9)
    axes.tick_params(axis="x", labelsize=8)
    canvas.plain(axes)
