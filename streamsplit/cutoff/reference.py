"""A cut-off as `check` sees it: its two sides, and how well it does on new rows."""

import math
from functools import partial

import numpy as np

from streamsplit.check.reference import Metrics, Observed, Reference, ReferencePart, RowSet
from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.cutoff.text import rule_text
from streamsplit.display.outcomes import Group, Tally
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.stats.confusion import Confusion
from streamsplit.stats.estimates import Estimate
from streamsplit.values.conditions import Route

# A cut-off leads rows to three parts: flagged, not flagged, and those that lack x.
PARTS = 3
FLAGS = [True, False, False]
_METRICS = ("tp", "fp", "fn", "tn", "precision", "recall", "value", "limits_met")


def cutoff_reference(finding: CutoffFinding, classes: int, route: Route, first: int) -> Reference:
    """Builds a cut-off's reference, for a route that numbers its parts from `first`."""
    flagged, not_flagged, lacking = range(first, first + PARTS)
    options = finding.options
    counts = finding.confusion

    def part(label: str, numbers: list[int], events: float, others: float) -> ReferencePart:
        # Its file does not tell the other classes apart, so one of them stands for all.
        by_class = [0.0] * classes
        by_class[finding.event - 1] = others
        by_class[finding.event] = events
        return ReferencePart(label, numbers, Tally(events + others, by_class), finding.event)

    unflagged = [not_flagged] if options.drop_missing else [not_flagged, lacking]
    fitted = {"precision": counts.precision.value, "recall": counts.recall.value}
    is_cost = options.objective == "cost"
    if is_cost:
        fitted["cost_per_row"] = (finding.value or 0.0) / (counts.rows or 1)
    elif options.objective not in fitted:
        fitted["value"] = finding.value
    missing_is_unseen = finding.missing_share == 0 and not options.drop_missing
    return Reference(
        route=route,
        parts=[
            part(f"flagged: {rule_text(finding)}", [flagged], counts.tp, counts.fp),
            part("not flagged", unflagged, counts.fn, counts.tn),
        ],
        measure=partial(_metrics, finding),
        metric_names=(*_METRICS, "cost_per_row") if is_cost else _METRICS,
        headlines=("precision", "recall"),
        fitted=fitted,
        dropped=[lacking] if options.drop_missing else [],
        missing=RowSet(route, [lacking]),
        unseen=RowSet(route, [lacking] if missing_is_unseen else []),
        missing_then=finding.missing_share,
        flags=True,
        feature=finding.column.name,
        group=finding.group or Group(),
        cost_columns=options.cost_columns,
    )


def _metrics(finding: CutoffFinding, now: Observed) -> Metrics:
    options = finding.options
    event = finding.event
    (tp, fp), (fn, tn) = ((t.counts[event], t.rows - t.counts[event]) for t in now.tallies)
    counts = Confusion.of(now.outcome, event, tp=tp, fp=fp, fn=fn, tn=tn)
    misses, false_alarms = _costs(options, now, counts)
    # The sums of an EventTarget, for one slot. Only the costs that are paid matter here.
    flagged = np.array([[tp], [fp], [0], [false_alarms]], float)
    total = np.array([[tp + fn], [fp + tn], [misses], [false_alarms]], float)
    goal = options.goal(finding.direction, np.ones(1), np.ones(1))
    found = float(goal.measure(options.objective, flagged, total)[0])
    # Adding zero turns -0.0 into 0.0.
    value: float | None = (-found if options.objective == "cost" else found) + 0.0
    # An empty set has no precision.
    if math.isnan(found) or (options.objective == "precision" and not counts.flagged):
        value = None
    [meets] = goal.within_limits(flagged, total, np.zeros(1), np.zeros(1, int))
    meets &= bool(counts.flagged) or "precision" not in options.least
    metrics: Metrics = {
        "tp": Estimate(tp),
        "fp": Estimate(fp),
        "fn": Estimate(fn),
        "tn": Estimate(tn),
        "precision": counts.precision.estimate,
        "recall": counts.recall.estimate,
        "value": Estimate(value),
        "limits_met": bool(meets) and _flags_few_enough(finding, now),
    }
    if options.objective == "cost":
        metrics["cost_per_row"] = Estimate(None if value is None else value / counts.rows)
    return metrics


def _flags_few_enough(finding: CutoffFinding, now: Observed) -> bool:
    """Tells whether `max_flagged` holds over all rows, labelled or not.

    A limit in rows is taken as a share, as the new rows may be more or fewer.
    """
    most = finding.options.max_flagged
    if most is None:
        return True
    rows_then = finding.confusion.rows
    if finding.options.drop_missing:
        rows_then += finding.dropped
    share = most.amount if most.is_share else most.amount / (rows_then or 1)
    return now.rows[0] <= share * (sum(now.rows) + now.dropped) * (1 + LIMIT_SLACK)


def _costs(options: CutoffOptions, now: Observed, counts: Confusion) -> tuple[float, float]:
    """Returns the costs of the misses and of the false alarms.

    Each is a column's total, or else a count for the goal to price. NaN if the new rows lack the
    column.
    """
    unknown = [(math.nan, math.nan)] * 2
    misses = counts.fn
    false_alarms = counts.fp
    if isinstance(options.cost_fn, str):
        _flagged, not_flagged = now.costs.get(options.cost_fn, unknown)
        misses, _others = not_flagged
    if isinstance(options.cost_fp, str):
        flagged, _not_flagged = now.costs.get(options.cost_fp, unknown)
        _events, false_alarms = flagged
    return misses, false_alarms
