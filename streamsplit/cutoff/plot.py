"""What the picture of a cut-off shows."""

from streamsplit.cutoff.drawing import TradeOff, draw_cutoff
from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.text import heading, objective_name
from streamsplit.display.canvas import Axes, Figure, positions
from streamsplit.display.outcomes import Outcome
from streamsplit.display.panels import Panel, Titles, draw_parts
from streamsplit.options import PathLike


def plot_cutoff(
    alert: CutoffFinding, outcome: Outcome, path: PathLike | None, ax: Axes | None
) -> Figure:
    column = alert.column
    tried = alert.tried
    if tried is None:
        return _plot_sides(alert, outcome, path, ax)
    x = positions(column.type, tried.thresholds)
    cut = positions(column.type, [] if alert.threshold is None else [alert.threshold])
    spread = positions(column.type, alert.spread or [])
    trade = TradeOff(x, tried.objective, tried.admissible, tried.precision, tried.recall)
    title = heading(alert, outcome)
    objective = objective_name(alert.aim)
    return draw_cutoff(column, trade, title, objective, cut, spread, path, ax)


def _plot_sides(
    alert: CutoffFinding, outcome: Outcome, path: PathLike | None, ax: Axes | None
) -> Figure:
    counts = alert.confusion
    shares = [rows / (counts.rows or 1) for rows in (counts.flagged, counts.not_flagged)]
    rates = [counts.precision.value, counts.events_among_not_flagged.value]
    panel = Panel(alert.column.name, ["flagged", "not flagged"], [shares], [rates])
    wording = Titles(
        heading(alert, outcome),
        f"share of {outcome.size_word}",
        f"rate of {outcome.class_names[alert.event]}",
    )
    return draw_parts([panel], wording, path, ax)
