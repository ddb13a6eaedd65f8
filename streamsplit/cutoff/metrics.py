"""How well a cut-off does on new rows, for `check`."""

import math
from typing import Any

import numpy as np

from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.model.confusion import Confusion
from streamsplit.model.parts import Observed


def cutoff_metrics(finding: CutoffFinding, now: Observed) -> dict[str, Any]:
    options = finding.options
    event = finding.event
    (tp, fp), (fn, tn) = ((t.counts[event], t.rows - t.counts[event]) for t in now.tallies)
    counts = Confusion(tp=tp, fp=fp, fn=fn, tn=tn)
    misses, false_alarms = _costs(options, now, counts)
    # The sums of an EventTarget, for one slot. Only the costs that are paid matter here.
    flagged = np.array([[tp], [fp], [0], [false_alarms]], float)
    total = np.array([[tp + fn], [fp + tn], [misses], [false_alarms]], float)
    goal = options.goal(
        finding.direction, np.array([counts.rows + now.left_out], float), np.ones(1)
    )

    value = float(goal.measure(options.objective, flagged, total)[0])
    if options.objective == "cost":
        value = -value
    meets = goal.within_limits(flagged, total, np.array([counts.flagged]), np.zeros(1, int))[0]
    # An empty set has no precision.
    is_unknown = math.isnan(value) or (options.objective == "precision" and not counts.flagged)
    return {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "precision": counts.precision.value,
        "recall": counts.recall.value,
        # Adding zero turns -0.0 into 0.0.
        "value": None if is_unknown else value + 0.0,
        "limits_met": bool(meets and (counts.flagged or "precision" not in options.least)),
    }


def _costs(options: CutoffOptions, now: Observed, counts: Confusion) -> tuple[float, float]:
    """Of the misses and the false alarms: a column's total, or else a count for the goal to price.

    NaN if the new rows lack the column.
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
