"""One bar for each feature or group."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamsplit.display.canvas import Axes, Figure, finished, inches, label, main_axes, plain
from streamsplit.options import PathLike

_MOST_BARS = 40
_BARS_WIDTH = 4.0


@dataclass(frozen=True)
class Bar:
    """A labelled bar, with a note beside it."""

    name: str
    length: float
    note: str


def draw_bars(
    bars: Sequence[Bar], title: str, measure: str, path: PathLike | None, ax: Axes | None
) -> Figure:
    shown = bars[:_MOST_BARS]
    if len(bars) > len(shown):
        title += f" (the first {len(shown)} of {len(bars):,})"
    names = [label(bar.name, 32) for bar in shown]
    notes = [label(bar.note, 60) for bar in shown]
    margins = sum(
        max([0.3, *(inches(t, size) for t in texts)]) for texts, size in ((names, 10), (notes, 8))
    )
    axes = main_axes(ax, _BARS_WIDTH + margins + 0.6, 1.2 + 0.3 * max(len(shown), 2))
    axes.barh(range(len(shown)), [bar.length for bar in shown])
    axes.set_yticks(range(len(shown)), names)
    # In a column of their own, where they can meet neither a bar nor the picture's edge.
    beside = axes.secondary_yaxis("right")
    beside.set_ticks(range(len(shown)), notes, fontsize=8)
    beside.tick_params(length=0)
    beside.spines[:].set_visible(False)
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel(measure)
    axes.set_title(label(title, 52, lines=2), loc="left", fontsize=11)
    plain(axes)
    return finished(axes, path)
