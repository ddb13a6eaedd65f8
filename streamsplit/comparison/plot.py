"""A waterfall from one side's value to the other's."""

from collections.abc import Sequence

from matplotlib.patches import Patch

from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.segment import Change
from streamsplit.comparison.text import Scale, headline, size_name, subject_of
from streamsplit.display import canvas
from streamsplit.display.canvas import Axes, Figure, label
from streamsplit.errors import UsageError
from streamsplit.options import PathLike

_MOST_SEGMENTS = 12
_BAR = 0.36
_COLOURS = (canvas.BLUE, canvas.ORANGE)


def plot_waterfall(
    finding: ComparisonFinding,
    whole: Change,
    segments: Sequence[Change],
    note: str,
    path: PathLike | None,
    ax: Axes | None,
) -> Figure:
    start, end = whole.level
    if start is None or end is None or whole.difference is None:
        raise UsageError("a side has no rows, so there is no difference to draw")
    scale = Scale.of(finding, whole)
    steps = _steps(finding.words, segments)
    ends = [label(f"{finding.between.name} = {side}", 40) for side in finding.side_texts]
    names = [ends[0], *(label(name, 40, lines=3) for name, _ in steps), ends[1]]
    margin = max(canvas.inches(name, 9) for name in names)
    axes = canvas.main_axes(ax, 5.5 + margin, 2.1 + 0.55 * len(names))
    level = start
    reached = [start]
    above = 0.0
    for row, (_, effects) in enumerate(steps, 1):
        for effect, colour, offset in zip(effects, _COLOURS, (-0.5, 0.5), strict=True):
            y = row + offset * _BAR
            axes.plot([level, level], [above, y], color=canvas.GREY, lw=0.8, zorder=1)
            axes.barh(y, effect, _BAR, left=level, color=colour, zorder=2)
            _annotate(axes, scale.change(effect), max(level, level + effect), y)
            level += effect
            reached.append(level)
            above = y
    axes.plot([level, level], [above, len(names) - 1], color=canvas.GREY, lw=0.8, zorder=1)
    for row, mean in ((0, start), (len(names) - 1, end)):
        axes.plot([mean], [row], "D", color=canvas.DARK)
        _annotate(axes, f" {scale.level(mean)}", mean, row, weight="bold")
    room = (max(reached) - min(reached)) or abs(start) or 1.0
    axes.set_xlim(min(reached) - 0.06 * room, max(reached) + 0.22 * room)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.locator_params(axis="x", nbins=5)
    if scale.is_rate:
        canvas.as_percent(axes.xaxis)
    elif finding.is_total:
        axes.xaxis.set_major_formatter(lambda total, _: f"{total:,.10g}")
    axes.set_xlabel(label(subject_of(finding) + note))
    title = label(headline(finding, whole, segments), 62, lines=4)
    axes.set_title(title, loc="left", fontsize=10)
    handles = [Patch(color=colour) for colour in _COLOURS]
    kinds = ["change of rate", f"change of {size_name(finding)}"]
    canvas.class_legend(axes, handles, kinds, owns_figure=ax is None)
    canvas.plain(axes)
    return canvas.finished(axes, path)


def _steps(words: Sequence[str], segments: Sequence[Change]) -> list[tuple[str, list[float]]]:
    """Returns each waterfall step's name, and its effects of rate and of mix or volume."""
    steps = [
        (name, [segment.rate_effect or 0.0, segment.size_effect or 0.0])
        for name, segment in zip(words, segments, strict=True)
    ]
    if len(steps) <= _MOST_SEGMENTS:
        return steps
    rest = [effects for _, effects in steps[_MOST_SEGMENTS - 1 :]]
    totals = [sum(column) for column in zip(*rest, strict=True)]
    return [*steps[: _MOST_SEGMENTS - 1], (f"{len(rest):,} more segments", totals)]


def _annotate(axes: Axes, text: str, x: float, y: float, weight: str = "normal") -> None:
    axes.annotate(
        text, (x, y), (4, 0), textcoords="offset points", va="center", fontsize=8, weight=weight
    )
