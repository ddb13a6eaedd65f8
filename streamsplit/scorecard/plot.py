"""A scorecard's pictures: the scores of each class, and expected against observed events."""

from collections.abc import Sequence

import numpy as np

from streamsplit.display import canvas
from streamsplit.display.canvas import Axes, Figure, label
from streamsplit.options import PathLike
from streamsplit.scorecard.card import Card, Scores
from streamsplit.scorecard.performance import Rows

_BARS = 40


def plot_scores(card: Card, scores: Scores, path: PathLike | None, ax: Axes | None) -> Figure:
    outcome = card.fit_info.outcome
    top, bottom = canvas.two_axes(ax, 7.5, 5.5, stacked=True)
    # Each bar holds equally many whole scores.
    step = -(-(int(np.ptp(scores.scores)) + 1) // _BARS)
    edges = np.arange(scores.scores[0], scores.scores[-1] + step + 1, step) - 0.5
    for position, colour in ((1 - card.event, canvas.BLUE), (card.event, canvas.ORANGE)):
        counts = scores.counts[:, position]
        shares = np.histogram(scores.scores, edges, weights=counts / counts.sum())[0]
        name = label(outcome.class_names[position], 40)
        top.stairs(shares, edges, fill=True, alpha=0.5, color=colour, label=name)
    top.legend(frameon=False, fontsize=9)
    top.set_ylabel("share of the class")
    top.set_title("The scores of each class", loc="left", fontsize=11)
    _draw_rates(bottom, card, scores)
    for axes in (top, bottom):
        canvas.as_percent(axes.yaxis)
    canvas.plain(top, bottom)
    return canvas.finished(top, path)


def _draw_rates(axes: Axes, card: Card, scores: Scores) -> None:
    scaling = card.scaling
    x = np.linspace(scores.scores[0], scores.scores[-1], 200)
    doublings = np.clip((x - scaling.points) / scaling.pdo, -500, 500)
    axes.plot(x, 1 / (1 + scaling.odds * 2**doublings), color=canvas.GREY, label="by the scale")
    band = np.searchsorted(scores.band_ends(), scores.scores)
    rows = scores.counts.sum(axis=1)
    sizes = np.bincount(band, rows)
    middles = np.bincount(band, rows * scores.scores) / sizes
    rates = np.bincount(band, scores.counts[:, card.event]) / sizes
    axes.plot(middles, rates, "o", color=canvas.ORANGE, label="seen in each tenth")
    axes.legend(frameon=False, fontsize=9)
    axes.set(xlabel="score", ylabel="event rate", ylim=(0, None))


def plot_calibration(
    fitted: Rows, held_out: Rows, intervals: Sequence[Sequence[float] | None]
) -> Figure:
    """Draws each tenth's event rate against the expected one. `intervals` are the held-out ones."""
    axes = canvas.main_axes(None, 6.0, 4.0)
    axes.axline((0, 0), slope=1, color=canvas.GREY, linewidth=1, label="as expected")
    for bands, colour, marker, name in (
        (fitted, canvas.BLUE, "o", "fitted"),
        (held_out, canvas.ORANGE, "D", "held out, with its 95% interval"),
    ):
        rates = [(b["expected"] / b["rows"], b["observed"] / b["rows"]) for b in bands if b["rows"]]
        if rates:
            axes.plot(*np.transpose(rates), marker, color=colour, markersize=5, label=name)
    for band, interval in zip(held_out, intervals, strict=True):
        if interval and band["rows"]:
            axes.plot([band["expected"] / band["rows"]] * 2, interval, color=canvas.ORANGE, lw=1)
    axes.legend(frameon=False, fontsize=9, loc="upper left")
    axes.set(xlabel="expected event rate", ylabel="observed event rate")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.set_title("Each tenth of the score", loc="left", fontsize=11)
    canvas.as_percent(axes.xaxis)
    canvas.as_percent(axes.yaxis)
    canvas.plain(axes)
    return canvas.finished(axes, None)
