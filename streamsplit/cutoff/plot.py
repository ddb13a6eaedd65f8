"""What the picture of a cut-off shows."""

import numpy as np

from streamsplit.cutoff.drawing import CutMarks, TradeOff, draw_cutoff
from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.text import heading, objective_name
from streamsplit.display.canvas import Axes, Figure, positions
from streamsplit.display.outcomes import Outcome
from streamsplit.display.panels import Panel, Titles, draw_parts
from streamsplit.options import PathLike
from streamsplit.stats.estimates import Share


def plot_cutoff(
    finding: CutoffFinding, outcome: Outcome, path: PathLike | None, ax: Axes | None
) -> Figure:
    column = finding.column
    tried = finding.tried
    if tried is None:
        return _plot_sides(finding, outcome, path, ax)
    x = positions(column.type, tried.thresholds)
    is_given = finding.best is not None
    names = {"given" if is_given else "decline" if finding.band else "cut-off": finding.threshold}
    if finding.best:
        names["best"] = finding.best.threshold
    if finding.band and finding.band.rows:
        names["review"] = finding.band.threshold
    cuts = {n: float(positions(column.type, [t])[0]) for n, t in names.items() if t is not None}
    spread = positions(column.type, (finding.best or finding).spread or [])
    marks = CutMarks(cuts, spread, "spread of the best" if is_given else "its spread (estimate)")
    if finding.band and finding.band.rows:
        # A cut that flags nothing, or everything, lies at an end of the picture.
        near, far = (x[-1], x[0]) if finding.direction == "above" else (x[0], x[-1])
        band = np.array([cuts.get("decline", near), cuts.get("review", far)])
        marks = CutMarks(cuts, band, "reviewed", finding.value)
    is_cost = finding.options.objective == "cost"
    trade = TradeOff(x, tried.objective, is_cost, tried.admissible, tried.precision, tried.recall)
    title = heading(finding, outcome)
    objective = objective_name(finding.options)
    return draw_cutoff(column, trade, title, objective, marks, path, ax)


def _plot_sides(
    finding: CutoffFinding, outcome: Outcome, path: PathLike | None, ax: Axes | None
) -> Figure:
    counts = finding.confusion
    parts = {"flagged": (counts.tp, counts.fp), "not flagged": (counts.fn, counts.tn)}
    parts = finding.actions if finding.band else parts
    shares = [sum(part) / (counts.rows or 1) for part in parts.values()]
    rates = [Share(events, events + others).value for events, others in parts.values()]
    panel = Panel(finding.column.name, list(parts), [shares], [rates])
    wording = Titles(
        heading(finding, outcome),
        f"share of {outcome.size_word}",
        f"rate of {outcome.class_names[finding.event]}",
    )
    return draw_parts([panel], wording, path, ax)
