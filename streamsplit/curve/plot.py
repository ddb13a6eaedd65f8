"""Impurity against threshold, above what the target does along the feature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.display import canvas
from streamsplit.display.canvas import Axes, Figure, label
from streamsplit.options import PathLike
from streamsplit.values.types import Array, Column

_COLOURS = (canvas.DARK, canvas.ORANGE, canvas.GREEN, canvas.PINK)


@dataclass(frozen=True)
class Line:
    """One criterion's impurity at each drawn threshold, and the position of the best."""

    impurity: Array
    best: int
    note: str


@dataclass(frozen=True)
class Steps:
    """Between each two of `ends`, each class's share or the one mean: (classes or 1, steps)."""

    ends: Array
    heights: Array
    classes: Sequence[str]


def draw_curve(
    feature: Column,
    target: str,
    x: Array,
    lines: Sequence[Line],
    steps: Steps | None,
    path: PathLike | None,
    ax: Axes | None,
) -> Figure:
    top, bottom = canvas.two_axes(ax, 8, 5.6 + 0.2 * len(lines), stacked=True)
    for line, colour in zip(lines, _COLOURS, strict=False):
        style = ".-" if len(x) < 60 else "-"
        top.plot(x, line.impurity, style, color=colour, lw=1.3, label=label(line.note, 85))
        top.plot(x[line.best], line.impurity[line.best], "o", color=colour)
        for axes in (top, bottom):
            axes.axvline(x[line.best], color=colour, lw=0.9, ls="--")
    if lines:
        top.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize=9, borderpad=0)
    top.set_title(label(f"{target} by {feature.name}"), loc="left", pad=10 + 14 * len(lines))
    top.set_ylabel("impurity after the split")
    if steps:
        _draw_steps(bottom, steps, target, owns_figure=ax is None)
    canvas.feature_axis(bottom, feature.name, feature.type)
    canvas.plain(top, bottom)
    return canvas.finished(top, path)


def _draw_steps(axes: Axes, steps: Steps, target: str, owns_figure: bool) -> None:
    heights = np.column_stack([steps.heights, steps.heights[:, -1]])
    if not steps.classes:
        axes.step(steps.ends, heights[0], where="post", color=canvas.BLUE)
        axes.set_ylabel(label(f"mean {target}", 22, lines=2))
        return
    # The last class, which is usually the event, goes at the bottom, where its share can be read.
    colours = canvas.class_colours(len(heights))
    layers = axes.stackplot(
        steps.ends, heights[::-1], step="post", colors=colours[::-1], alpha=0.8, lw=0
    )
    canvas.class_legend(axes, layers[::-1], steps.classes, owns_figure)
    highest = float(heights[-1].max()) if len(heights) == 2 else 1.0
    axes.set(ylabel="class share", ylim=(0, 1.0 if not 0 < highest < 0.25 else 1.3 * highest))
    canvas.as_percent(axes.yaxis)
