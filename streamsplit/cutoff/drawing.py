"""A cut-off's objective, precision and recall along its feature."""

from dataclasses import dataclass

from streamsplit.display import canvas
from streamsplit.display.canvas import Axes, Figure, label
from streamsplit.options import PathLike
from streamsplit.values.types import Array, Column

_WIDEST_LINEAR = 5


@dataclass(frozen=True)
class TradeOff:
    """What each of some thresholds would give. Each array is (thresholds,)."""

    x: Array
    objective: Array
    is_cost: bool
    admissible: Array
    precision: Array
    recall: Array


@dataclass(frozen=True)
class CutMarks:
    """What is drawn over the curves."""

    cuts: dict[str, float]
    """At most two positions, by name."""
    span: Array
    """Two positions, or none."""
    span_name: str
    reviewed_cost: float | None = None


def draw_cutoff(
    feature: Column,
    trade: TradeOff,
    title: str,
    objective: str,
    marks: CutMarks,
    path: PathLike | None,
    ax: Axes | None,
) -> Figure:
    """Draws the objective above precision and recall, along the feature."""
    top, bottom = canvas.two_axes(ax, 8, 6, stacked=True)
    top.plot(
        trade.x,
        trade.objective,
        color=canvas.DARK if trade.admissible.all() else canvas.GREY,
        lw=1.3,
    )
    if not trade.admissible.all():
        top.lines[0].set_label("outside the limits")
        within = trade.objective.copy()
        within[~trade.admissible] = float("nan")
        top.plot(trade.x, within, ".-", ms=2, color=canvas.DARK, lw=1.5, label="within the limits")
    bottom.plot(trade.x, trade.precision, color=canvas.BLUE, label="precision")
    bottom.plot(trade.x, trade.recall, color=canvas.GREEN, label="recall")
    if marks.reviewed_cost is not None:
        top.lines[0].set_label("one cut")
        top.axhline(marks.reviewed_cost, color=canvas.GREEN, lw=1.1, label="with reviews")
    for axes in (top, bottom):
        is_named = axes is top
        for (name, position), style in zip(marks.cuts.items(), ("--", ":"), strict=False):
            axes.axvline(
                position, color=canvas.ORANGE, lw=1.3, ls=style, label=name if is_named else None
            )
        if len(marks.span):
            span_name = marks.span_name if is_named else None
            axes.axvspan(*marks.span, color=canvas.ORANGE, alpha=0.18, lw=0, label=span_name)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=5,
                frameon=False,
                fontsize=8,
                borderpad=0,
            )
    top.set_title(label(title, 75, lines=2), loc="left", pad=24, fontsize=11)
    top.set_ylabel(objective)
    if trade.is_cost and 0 < _WIDEST_LINEAR * trade.objective.min() < trade.objective.max():
        # Flagging every row may cost so much that the least cost would look like 0.
        top.set_yscale("log")
        top.set_ylabel(f"{objective} (log scale)")
    bottom.set_ylim(-0.02, 1.02)
    canvas.as_percent(bottom.yaxis)
    canvas.feature_axis(bottom, feature.name, feature.type)
    canvas.plain(top, bottom)
    return canvas.finished(top, path)
