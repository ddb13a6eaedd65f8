"""What all pictures share: figures, labels, colours and saving."""

import io
import os
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamsplit.errors import UsageError, import_extra
from streamsplit.options import PathLike
from streamsplit.runtime.files import write_file
from streamsplit.values.text import harmless
from streamsplit.values.types import Array, Plain, ValueType

import_extra("matplotlib", "plot")
from matplotlib import colormaps, dates  # noqa: E402
from matplotlib.axes import Axes  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.font_manager import FontProperties  # noqa: E402
from matplotlib.textpath import TextToPath  # noqa: E402
from matplotlib.ticker import MaxNLocator, PercentFormatter  # noqa: E402

__all__ = ["Axes", "Figure"]
BLUE = "#1f77b4"
ORANGE = "#d55e00"
GREEN = "#009e73"
PINK = "#cc79a7"
DARK = "#222222"
GREY = "#b5b5b5"
_LEGEND_CLASSES = 10


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return picture_bytes(self, "png")


def picture_format(path: PathLike) -> str:
    form = os.path.splitext(path)[1][1:].lower()
    if form not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise UsageError(
            f"cannot tell what to draw in {path}; end its name in .png, .svg, .pdf or .jpg"
        )
    return form


def picture_bytes(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, which says so better than a warning each.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format=form, dpi=130)
    return buffer.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return Picture(figsize=(width, height), layout="constrained")


def main_axes(ax: Axes | None, width: float, height: float) -> Axes:
    return new_figure(width, height).subplots() if ax is None else ax


def two_axes(ax: Axes | None, width: float, height: float, stacked: bool) -> tuple[Axes, Axes]:
    """Returns two axes. A user's become the first, and give some of their room to the second."""
    if ax is None:
        figure = new_figure(width, height)
        if stacked:
            first, second = figure.subplots(2, sharex=True, height_ratios=(3, 2))
        else:
            first, second = figure.subplots(1, 2, sharey=True)
        return first, second
    from mpl_toolkits.axes_grid1 import make_axes_locatable

    divider = make_axes_locatable(ax)
    if stacked:
        ax.tick_params(labelbottom=False)
        return ax, divider.append_axes("bottom", "66%", pad=0.2, sharex=ax)
    second = divider.append_axes("right", "100%", pad=0.3, sharey=ax)
    second.tick_params(labelleft=False)
    return ax, second


def finished(axes: Axes, path: PathLike | None) -> Figure:
    figure: Any = axes.get_figure(root=True)
    if path is not None:
        write_file(path, picture_bytes(figure, picture_format(path)))
    whole: Figure = figure
    return whole


def label(text: str, width: int = 70, lines: int = 1) -> str:
    """Wraps text or cuts it short at a space, and escapes $, as matplotlib reads $...$ as maths."""
    parts = textwrap.wrap(
        harmless(text), width, max_lines=lines, placeholder=" …", break_on_hyphens=False
    )
    return "\n".join(parts).replace("$", r"\$")


def inches(text: str, points: float, bold: bool = False) -> float:
    """Returns how wide a label is drawn, with a little to spare for hinting."""
    font = FontProperties(size=points, weight="bold" if bold else "normal")
    measure = TextToPath()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        widths = [
            measure.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")
        ]
    return float(max(widths)) / 72 * 1.08


def plain(*panels: Axes) -> None:
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)


def as_percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1))


def class_colours(classes: int) -> list[Any]:
    return [colormaps["tab10"](k % 10) for k in range(classes)]


def class_legend(
    axes: Axes, handles: Sequence[Any], names: Sequence[str], owns_figure: bool
) -> None:
    """Adds a legend of the classes, under the picture or, on a user's axes, inside them."""
    if 0 < len(names) <= _LEGEND_CLASSES:
        labels = [label(name, 30) for name in names]
        style: dict[str, Any] = {"frameon": not owns_figure, "fontsize": 9}
        if owns_figure:
            figure: Any = axes.figure
            fitting = int(figure.get_figwidth() / (0.7 + max(inches(text, 9) for text in labels)))
            figure.legend(
                handles, labels, loc="outside lower center", ncols=max(1, fitting), **style
            )
        else:
            axes.legend(handles, labels, **style)


def positions(value_type: ValueType, values: Sequence[Plain]) -> Array:
    """Places values on an axis: numbers as they are, moments as dates, other times in seconds."""
    x = np.array([float(value) for value in values])
    x[np.abs(x) > 1e300] = np.nan
    if value_type.family in ("date", "timestamp"):
        days = x if value_type.family == "date" else x / 86_400e9
        # matplotlib knows the years 1 to 9999, and wants a margin.
        return np.where((days > -600_000) & (days < 2_500_000), days, np.nan)
    return x / 1e9 if value_type.family in ("time", "duration") else x


def feature_axis(axes: Axes, name: str, value_type: ValueType) -> None:
    axes.set_xlabel(
        label(f"{name} (seconds)" if value_type.family in ("time", "duration") else name)
    )
    if value_type.family in ("date", "timestamp"):
        clock: Any = dates
        locator = clock.AutoDateLocator(maxticks=8)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(clock.ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=value_type.family == "integer"))
