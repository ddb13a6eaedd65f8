"""Pictures of results, drawn with matplotlib but without pyplot's global state."""

import io
import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.errors import UsageError, import_extra
from streamsplit.options import PathLike
from streamsplit.results.question import in_words
from streamsplit.results.view import count_text, gain_header, gain_text, score_text
from streamsplit.runtime.files import write_file
from streamsplit.values.public import to_text
from streamsplit.values.text import harmless
from streamsplit.values.types import Array

import_extra("matplotlib", "plot")
from matplotlib import colormaps  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.ticker import PercentFormatter  # noqa: E402

if TYPE_CHECKING:
    from streamsplit.models.bins import Bins
    from streamsplit.models.tree import Node, Tree
    from streamsplit.results.classes import Classes
    from streamsplit.results.curve import Curve
    from streamsplit.results.split import Splits

_MOST_BARS = 40
_MOST_LEAVES = 64
_MOST_POINTS = 4_000
_SHARE_STEPS = 60
_LEGEND_CLASSES = 10
_LINES = ("#222222", "#d55e00", "#009e73", "#cc79a7")


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        return _bytes(self, "png")


def picture_format(path: PathLike) -> str:
    form = os.path.splitext(path)[1][1:].lower()
    if form not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise UsageError(
            f"cannot tell what to draw in {path}; end its name in .png, .svg, .pdf or .jpg"
        )
    return form


def _bytes(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, which says so better than a warning each.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format=form, dpi=130)
    return buffer.getvalue()


def _finished(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        write_file(path, _bytes(figure, picture_format(path)))
    return figure


def _label(text: str) -> str:
    """matplotlib reads $...$ as mathematics."""
    return harmless(text).replace("$", r"\$")


def _figure(width: float, height: float) -> Figure:
    return Picture(figsize=(width, height), layout="constrained")


def _colours(classes: "Classes") -> list[Any]:
    return [colormaps["tab10"](k % 10) for k in range(len(classes.plains))]


def _class_legend(figure: Figure, handles: Any, classes: "Classes") -> None:
    if len(classes.plains) <= _LEGEND_CLASSES:
        labels = [_label(f"{classes.column.name}={text}") for text in classes.texts]
        figure.legend(
            handles, labels, loc="outside lower center", ncols=min(len(labels), 5), frameon=False
        )


def _positions(curve: "Curve", edges: Array) -> Array:
    """Where thresholds go on the axis: numbers as they are, clock times in seconds."""
    kind = curve._column.type
    x = np.array([float(curve._threshold(edge)) for edge in edges])
    x[np.abs(x) > 1e300] = np.nan
    if kind.family in ("date", "timestamp"):
        microseconds = x * (86_400e6 if kind.family == "date" else 1e-3)
        return np.asarray(microseconds.astype("datetime64[us]"))
    return x / 1e9 if kind.family in ("time", "duration") else x


def plot_curve(curve: "Curve", path: PathLike | None) -> Figure:
    figure, kind, size = _figure(8, 5.5), curve._column.type, len(curve._edges)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    bests = [trace.best for trace in curve._traces if trace.best is not None]
    shown = np.unique(
        [*np.linspace(0, size - 1, min(size, _MOST_POINTS)).astype(int), *bests]
    ).astype(int)
    x = _positions(curve, shown)
    for trace, colour in zip(curve._traces, _LINES, strict=False):
        if trace.best is None:
            continue
        impurity, at = trace.scores["impurity"], np.searchsorted(shown, trace.best)
        cut = _label(to_text(kind, curve._threshold(trace.best)))
        label = f"best at {cut}: {gain_text(trace.criterion, trace.scores['gain'][trace.best])}"
        top.plot(x, impurity[shown], ".-" if size < 60 else "-", color=colour, lw=1.3, label=label)
        top.plot(x[at], impurity[trace.best], "o", color=colour)
        for axes in (top, bottom):
            axes.axvline(x[at], color=colour, lw=0.9, ls="--")
    if size:
        top.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize=9, borderpad=0)
        _class_legend(figure, _draw_shares(bottom, curve, shown, x), curve._classes)
    top.set_title(_label(f"{curve._classes.column.name} by {curve.feature}"), loc="left")
    top.set_ylabel("impurity after the split")
    top.spines[["top", "right"]].set_visible(False)
    bottom.set(ylabel="class share", ylim=(0, 1))
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    bottom.set_xlabel(_label(curve.feature) + " (seconds)" * (kind.family in ("time", "duration")))
    return _finished(figure, path)


def _draw_shares(axes: Any, curve: "Curve", shown: Array, x: Array) -> Any:
    """The classes between thresholds, in steps of about equal rows."""
    left = curve._edges.left[:, shown]
    rows = left.sum(axis=0)
    steps = int(np.clip(np.sqrt(curve._present.sum()) / 2, 12, _SHARE_STEPS))
    ends = np.unique(
        np.searchsorted(rows, np.linspace(rows[0], rows[-1], steps + 1)).clip(max=len(rows) - 1)
    )
    counts = np.diff(np.column_stack([left[:, ends], curve._present]), axis=1, prepend=0)
    if len(ends) > 1:
        # The rows beyond the outermost thresholds join the steps next to them.
        counts[:, 1] += counts[:, 0]
        counts[:, -2] += counts[:, -1]
        counts[:, -1] = counts[:, -2]
    shares = counts[:, 1:] / counts[:, 1:].sum(axis=0)
    return axes.stackplot(
        x[ends], shares, step="post", colors=_colours(curve._classes), alpha=0.75, lw=0
    )


def plot_splits(splits: "Splits", path: PathLike | None) -> Figure:
    usable = [split for split in splits if split]
    shown = usable[:_MOST_BARS]
    figure = _figure(8, 1.2 + 0.32 * max(len(shown), 2))
    axes = figure.subplots()
    bars = axes.barh(range(len(shown)), [split.score for split in shown])
    names = [", ".join(split._group.texts) or split.feature for split in shown]
    axes.set_yticks(range(len(shown)), [_label(name[:40]) for name in names])
    notes = axes.bar_label(
        bars, [_label(split._question.text) for split in shown], padding=4, fontsize=8
    )
    for note in notes:
        note.set_in_layout(False)
    axes.invert_yaxis()
    axes.margins(x=0.6, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    if splits:
        ratio = splits[0].criterion == "gain-ratio"
        axes.set_xlabel("gain ratio" if ratio else gain_header(splits[0]._criterion))
        part = f" (the first {len(shown)} of {len(usable):,})" * (len(usable) > len(shown))
        axes.set_title(_label(f"Best splits of {splits[0]._classes.column.name}{part}"), loc="left")
    return _finished(figure, path)


def plot_bins(bins: "Bins", path: PathLike | None) -> Figure:
    entries = bins.bins
    figure = _figure(9, 1.6 + 0.4 * min(len(entries), 100))
    left, right = figure.subplots(1, 2, sharey=True)
    places, counts = (
        np.arange(len(entries)),
        np.array([entry.counts for entry in entries], dtype=float).T,
    )
    stacks = zip(counts, counts.cumsum(axis=0) - counts, _colours(bins._classes), strict=True)
    _class_legend(
        figure, [left.barh(places, w, left=s, color=c) for w, s, c in stacks], bins._classes
    )
    left.set_yticks(places, [_label(entry.range) for entry in entries])
    left.invert_yaxis()
    left.set_xlabel("rows")
    bars = right.barh(places, [entry.event_rate for entry in entries], color="#777777")
    right.bar_label(
        bars, ["" if e.woe is None else f"WoE {e.woe:+.2f}" for e in entries], padding=4, fontsize=8
    )
    right.margins(x=0.3)
    right.xaxis.set_major_formatter(PercentFormatter(1))
    right.set_xlabel(_label(f"rate of {bins._event_text()}"))
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(
        _label(bins.feature) + ("" if bins.iv is None else f": IV {score_text(bins.iv)}")
    )
    return _finished(figure, path)


def plot_tree(tree: "Tree", path: PathLike | None) -> Figure:
    """From left to right, with a line for each leaf, so that long questions have room."""
    if len(tree.leaves) > _MOST_LEAVES:
        raise UsageError(
            f"a picture holds up to {_MOST_LEAVES} leaves and this tree has {len(tree.leaves):,}"
        )
    depth = max(len(path) for _, path in tree.root._walk())
    figure = _figure(2.2 + 2.6 * depth, 0.9 + 0.72 * len(tree.leaves))
    axes, classes = figure.subplots(), tree._classes
    colours = _colours(classes)

    def draw(node: "Node", level: int, question: str) -> float:
        tests = node.split._question.seen if node.split else []
        rows = [
            draw(child, level + 1, in_words(t))
            for child, t in zip(node.children, tests, strict=True)
        ]
        row = (rows[0] + rows[-1]) / 2 if rows else float(node.leaf or 0)
        for end in rows:
            axes.plot(
                [level + 0.8, level + 0.9, level + 0.9, level + 1],
                [row, row, end, end],
                color="#888888",
                lw=0.8,
            )
        widths = 0.8 * np.array(node.counts) / node.rows
        axes.barh(row, widths, 0.14, left=level + widths.cumsum() - widths, color=colours)
        verdict = "" if rows else f", predict {classes.texts[node._winner]}"
        axes.text(
            level,
            row - 0.1,
            _label(question),
            va="bottom",
            fontsize=8,
            weight="bold",
            in_layout=False,
        )
        axes.text(
            level,
            row + 0.12,
            _label(f"{count_text(node.rows)} rows{verdict}"),
            va="top",
            fontsize=7.5,
        )
        return row

    draw(tree.root, 0, "all rows")
    _class_legend(figure, axes.containers[0], classes)
    axes.set(xlim=(-0.05, depth + 1), ylim=(len(tree.leaves) - 0.5, -0.5))
    axes.set_axis_off()
    return _finished(figure, path)
