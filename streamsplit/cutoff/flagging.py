"""Any model that flags rows, as `check` sees it: how well it does on new rows."""

import math
from functools import partial
from typing import Protocol

import numpy as np

from streamsplit.check.reference import Metrics, Observed, Reference, ReferencePart
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.stats.confusion import Confusion
from streamsplit.stats.estimates import Estimate
from streamsplit.stats.sums import PartSums
from streamsplit.values.conditions import Route
from streamsplit.values.types import Array

# How far the upper end of an interval is stretched for long tails. Found by simulation.
_LONG_TAILS = 0.25
_METRICS = ("tp", "fp", "fn", "tn", "precision", "recall", "value", "limits_met")


class Flagging(Protocol):
    """What was asked of a model that flags rows, and how it did on its own rows."""

    @property
    def event(self) -> int: ...
    @property
    def options(self) -> CutoffOptions: ...
    @property
    def value(self) -> float | None: ...
    @property
    def confusion(self) -> Confusion: ...
    @property
    def dropped(self) -> float: ...
    @property
    def cost_of_nothing(self) -> float | None: ...


class FlaggingFigures:
    """The attributes that such a model shows to users."""

    def __init__(self, finding: Flagging) -> None:
        counts = finding.confusion
        self.objective = finding.options.objective
        self.value = finding.value
        self.cost_of_nothing = finding.cost_of_nothing
        self.tp = counts.tp
        self.fp = counts.fp
        self.fn = counts.fn
        self.tn = counts.tn
        self.flagged = counts.flagged
        self.rows = counts.rows
        self.dropped = finding.dropped
        self.precision = counts.precision.value
        self.precision_interval = counts.precision.interval
        self.recall = counts.recall.value
        self.recall_interval = counts.recall.interval
        self.specificity = counts.specificity.value


def event_tally(outcome: Outcome, event: int, events: float, others: float) -> Tally:
    """Makes a tally in which one of the other classes stands for all, as files keep no more."""
    by_class = [0.0] * len(outcome.classes)
    by_class[event - 1] = others
    by_class[event] = events
    return Tally(events + others, by_class)


def flagging_reference(
    finding: Flagging, outcome: Outcome, route: Route, parts: list[ReferencePart]
) -> Reference:
    """Builds the reference of a model that flags the rows of every part but the last."""
    options = finding.options
    counts = finding.confusion
    fitted = {"precision": counts.precision.value, "recall": counts.recall.value}
    is_cost = options.objective == "cost"
    if is_cost:
        fitted["cost_per_row"] = (finding.value or 0.0) / (counts.rows or 1)
    elif options.objective not in fitted:
        fitted["value"] = finding.value
    most = _most_flagged(finding)
    return Reference(
        outcome=outcome,
        route=route,
        parts=parts,
        measure=partial(_metrics, finding),
        metric_names=(*_METRICS, "cost_per_row", "cost_ratio") if is_cost else _METRICS,
        headlines=("precision", "recall"),
        fitted=fitted,
        fitted_shares={n: getattr(counts, n) for n in ("precision", "recall", "specificity")},
        flags=True,
        cost_columns=options.cost_columns,
        limits=options.least | ({} if most is None else {"flagged": most}),
    )


def _is_flagged(now: Observed) -> Array:
    return ~now.sums.is_part(len(now.rows) - 1)


def _metrics(finding: Flagging, now: Observed) -> Metrics:
    options = finding.options
    counts = now.confusion(_is_flagged(now), finding.event)
    tp, fp, fn, tn = counts.tp, counts.fp, counts.fn, counts.tn
    costs = _costs(finding, now)
    misses, false_alarms, reviews = (float(cost[0].sum()) for cost in costs)
    review = options.cost_review or 0.0
    # The sums of an EventTarget, for one slot. Only the costs that are paid matter here.
    flagged = np.array([[tp], [fp], [0], [false_alarms]], float)
    total = np.array([[tp + fn], [fp + tn], [misses], [false_alarms]], float)
    goal = options.goal("above", np.ones(1), np.ones(1))
    found = float(goal.measure(options.objective, flagged, total)[0]) - review * reviews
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
        "specificity": counts.specificity.estimate,
        "value": Estimate(value),
        "limits_met": bool(meets) and _flags_few_enough(finding, now),
    }
    if options.objective == "cost":
        prices = (goal.cost_fn, goal.cost_fp, review)
        paid = sum(np.array([[[p]], [[p**2]]]) * c for p, c in zip(prices, costs, strict=True))
        per_row = Estimate(None) if value is None else _mean_cost(now.sums, value, np.asarray(paid))
        then = (finding.value or 0.0) / (finding.confusion.rows or 1)
        metrics["cost_per_row"] = per_row
        metrics["cost_ratio"] = (
            per_row.through(lambda cost: cost / then) if then else Estimate(None)
        )
    return metrics


def _most_flagged(finding: Flagging) -> float | None:
    """Returns `max_flagged` as a share of all rows, as the new rows may be more or fewer."""
    most = finding.options.max_flagged
    if most is None or finding.options.is_shared:
        return None
    rows_then = finding.confusion.rows
    if finding.options.drop_missing:
        rows_then += finding.dropped
    rows_then = finding.options.rows_read or rows_then
    return most.amount if most.is_share else most.amount / (rows_then or 1)


def _flags_few_enough(finding: Flagging, now: Observed) -> bool:
    """Tells whether `max_flagged` holds over all rows, labelled or not."""
    share = _most_flagged(finding)
    rows = sum(now.rows) + now.dropped
    return share is None or sum(now.rows[:-1]) <= share * rows * (1 + LIMIT_SLACK)


def _costs(finding: Flagging, now: Observed) -> list[Array]:
    """Returns the costs of misses, false alarms and reviews, each shaped as in `Observed.costs`.

    A cost that is no column is 1 here, for the goal to price. NaN if the new rows lack the column.
    """
    sums = now.sums
    is_flagged = _is_flagged(now)
    is_event = sums.is_class(finding.event)
    # A band for review is the second part.
    is_reviewed = sums.is_part(1) & (finding.options.cost_review is not None)
    costs = []
    for cost, applies in (
        (finding.options.cost_fn, ~is_flagged & is_event),
        (finding.options.cost_fp, is_flagged & ~is_reviewed & ~is_event),
        (finding.options.cost_review, is_reviewed),
    ):
        totals = np.array([sums.counts] * 2, float)
        if isinstance(cost, str) and cost not in now.costs:
            costs.append(totals * math.nan)
        else:
            costs.append(np.where(applies, now.costs[cost] if isinstance(cost, str) else totals, 0))
    return costs


def _mean_cost(sums: PartSums, total: float, paid: Array) -> Estimate:
    """Estimates the cost for each row. `paid` has each cell's total, and that of the squares."""
    rows = float(sums.counts.sum())
    mean = total / rows
    if not total:
        return Estimate(mean)
    scatter = np.fmax(paid[1] - 2 * mean * paid[0] + mean**2 * sums.counts, 0)
    of_cells = paid[0] / np.where(sums.counts > 0, sums.counts, 1)
    variance = float((scatter * sums.row_weights).sum()) * sums.effect(of_cells - mean)
    error = math.sqrt(variance) / total
    # For the logarithm. A few large costs make the mean skewed, and are mostly seen too seldom.
    even = float((of_cells**2 * sums.counts).sum())
    stretch = 1 + _LONG_TAILS * math.log(max(float(paid[1].sum()) / (even or 1), 1))
    return Estimate.within(
        mean, lambda z: [mean * math.exp(min(k * z * error, 50)) for k in (-1, stretch)]
    )
