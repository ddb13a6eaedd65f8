"""What the picture of a cut-off shows."""

from streamsplit.cutoff.drawing import TradeOff, draw_cutoff
from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.text import heading, objective_name
from streamsplit.display.canvas import Axes, Figure, positions
from streamsplit.display.outcomes import Outcome
from streamsplit.display.panels import Panel, Titles, draw_parts
from streamsplit.options import PathLike


def plot_cutoff(
    finding: CutoffFinding, outcome: Outcome, path: PathLike | None, ax: Axes | None
) -> Figure:
    column = finding.column
    tried = finding.tried
    if tried is None:
        return _plot_sides(finding, outcome, path, ax)
    x = positions(column.type, tried.thresholds)
    cut = positions(column.type, [] if finding.threshold is None else [finding.threshold])
    spread = positions(column.type, finding.spread or [])
    is_cost = finding.options.objective == "cost"
    trade = TradeOff(x, tried.objective, is_cost, tried.admissible, tried.precision, tried.recall)
    title = heading(finding, outcome)
    objective = objective_name(finding.options)
    return draw_cutoff(column, trade, title, objective, cut, spread, path, ax)


def _plot_sides(
    finding: CutoffFinding, outcome: Outcome, path: PathLike | None, ax: Axes | None
) -> Figure:
    counts = finding.confusion
    shares = [rows / (counts.rows or 1) for rows in (counts.flagged, counts.not_flagged)]
    rates = [counts.precision.value, counts.events_among_not_flagged]
    panel = Panel(finding.column.name, ["flagged", "not flagged"], [shares], [rates])
    wording = Titles(
        heading(finding, outcome),
        f"share of {outcome.size_word}",
        f"rate of {outcome.class_names[finding.event]}",
    )
    return draw_parts([panel], wording, path, ax)
