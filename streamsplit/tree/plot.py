"""A tree from left to right, with a line for each leaf, so that long questions have room."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit.display import canvas
from streamsplit.display.canvas import Axes, Figure, inches, label
from streamsplit.errors import UsageError
from streamsplit.options import PathLike
from streamsplit.tree.node import Node
from streamsplit.tree.pruning import TreeSize
from streamsplit.tree.text import loss_name, prediction_text, tests_in_words

_MOST_LEAVES = 64
_POINTS = 8
_SIZES_HEIGHT = 2.0
# In inches.
_LINE = 0.14
_BAR = 0.1
_GAP = 0.35


@dataclass(frozen=True)
class Box:
    """A node as it is drawn."""

    question: str
    note: str
    shares: Sequence[float]
    """How its bar is filled: by each class, or as far as its mean reaches."""
    children: Sequence["Box"]
    start: float
    """Where along the bar its filling starts. A negative mean runs left from there."""

    def walk(self, depth: int = 0) -> Iterator[tuple["Box", int]]:
        yield self, depth
        for child in self.children:
            yield from child.walk(depth + 1)


def plot_tree(
    root: Node,
    flags: set[str],
    sizes: list[TreeSize] | None,
    path: PathLike | None,
    ax: Axes | None,
) -> Figure:
    outcome = root.outcome
    means = [node.tally.mean or 0.0 for node, _ in root.walk()]
    # A bar starts at 0 unless that would hide the differences.
    origin = 0.0
    if min(means) > max(means) / 2 > 0:
        origin = 2 * min(means) - max(means)
    least = min(*means, origin)
    span = (max(*means, origin) - least) or 1

    def box(node: Node, question: str) -> Box:
        shares = [count / node.rows for count in node.counts]
        note = outcome.size_text(node.rows)
        if not shares:
            shares = [((node.tally.mean or 0.0) - origin) / span]
            note += f", mean {outcome.gist(node.tally)}"
        elif len(shares) == 2:
            note += f", {outcome.gist(node.tally)} {outcome.class_names[-1]}"
        elif not node.split:
            note += f", predict {prediction_text(node)} ({max(shares):.0%})"
        tests = tests_in_words(node, flags)
        return Box(
            question, note, shares, list(map(box, node.children, tests)), (origin - least) / span
        )

    title = "all rows" if outcome.classes else f"{outcome.column.name}, all rows"
    axes = _draw_tree(box(root, title), outcome.class_names, ax, _SIZES_HEIGHT if sizes else 0)
    if sizes and ax is None:
        _draw_sizes(axes.figure.axes[1], root, sizes)
    return canvas.finished(axes, path)


def _draw_sizes(axes: Axes, root: Node, sizes: list[TreeSize]) -> None:
    leaves = [size.leaves for size in sizes]
    axes.plot(leaves, [size.loss for size in sizes], ".-", color=canvas.GREY, label="fitted")
    axes.plot(leaves, [s.holdout_loss for s in sizes], ".-", color=canvas.BLUE, label="held out")
    kept = sum(not node.split for node, _ in root.walk())
    axes.axvline(kept, color=canvas.ORANGE, lw=1.1, ls="--", label=f"kept: {kept}")
    axes.set(xlabel="leaves", ylabel=loss_name(root))
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=8)
    canvas.plain(axes)


def _draw_tree(root: Box, classes: Sequence[str], ax: Axes | None, below: float) -> Axes:
    """Draws the tree. In a new figure, it leaves second axes of `below` inches under it."""
    boxes = list(root.walk())
    leaves = sum(not box.children for box, _ in boxes)
    if leaves > _MOST_LEAVES:
        raise UsageError(
            f"a picture holds up to {_MOST_LEAVES} leaves and this tree has {leaves:,}"
        )
    texts = {
        id(box): (label(box.question, 34, lines=3), label(box.note, 44, lines=2))
        for box, _ in boxes
    }
    widths = np.full(max(depth for _, depth in boxes) + 1, 1.2)
    for box, depth in boxes:
        question, note = texts[id(box)]
        widths[depth] = max(
            widths[depth], inches(question, _POINTS, bold=True), inches(note, _POINTS)
        )
    lefts = np.concatenate([[0], np.cumsum(widths + _GAP)])
    above, under = (_LINE * max(t[i].count("\n") + 1 for t in texts.values()) for i in (0, 1))
    pitch = above + under + _BAR + 0.2
    width = max(float(lefts[-1]), 3)
    height = leaves * pitch
    legend = 0.3 + 0.25 * -(-len(classes[:10]) // 2)
    if below and ax is None:
        width = max(width, 5)
        figure = canvas.new_figure(width + 1, height + below + legend + 0.8)
        axes: Axes = figure.subplots(2, height_ratios=(height, below))[0]
    else:
        axes = canvas.main_axes(ax, width + 0.2, height + legend)
    # On a user's axes the text shrinks until the tree fits.
    room = np.array(axes.get_window_extent().size) / axes.figure.dpi
    points = _POINTS * (1 if ax is None else min(1, room[0] / width, room[1] / height))
    colours = canvas.class_colours(max(len(classes), 1))
    next_leaf = iter(range(leaves))

    def draw(box: Box, depth: int) -> float:
        ends = [draw(child, depth + 1) for child in box.children]
        y = (ends[0] + ends[-1]) / 2 if ends else next(next_leaf) * pitch + above + 0.15
        left = lefts[depth]
        right = lefts[depth] + widths[depth]
        for end in ends:
            joint = right + _GAP / 2
            axes.plot(
                [right, joint, joint, right + _GAP], [y, y, end, end], color="#888888", lw=0.8
            )
        parts = widths[depth] * np.array(box.shares)
        starts = left + widths[depth] * box.start + parts.cumsum() - parts
        fill = canvas.ORANGE if parts[0] < 0 else colours
        axes.barh(y, parts, _BAR, left=starts, color=fill, zorder=2)
        axes.barh(y, widths[depth], _BAR, left=left, color="#e4e4e4", zorder=1)
        question, note = texts[id(box)]
        axes.text(
            left,
            y - _BAR * 0.7,
            question,
            va="bottom",
            fontsize=points,
            weight="bold",
            in_layout=False,
        )
        axes.text(left, y + _BAR * 0.8, note, va="top", fontsize=points, in_layout=False)
        return y

    draw(root, 0)
    canvas.class_legend(axes, list(axes.containers[0]), classes, owns_figure=ax is None)
    axes.set(xlim=(-0.05, width - 0.05), ylim=(height, 0))
    axes.set_axis_off()
    return axes
