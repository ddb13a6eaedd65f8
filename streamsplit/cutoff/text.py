"""A cut-off as words and as a table, for people."""

import math

from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.display.figures import count_text, number_text, share_text
from streamsplit.display.outcomes import Outcome
from streamsplit.display.view import View
from streamsplit.display.words import in_words
from streamsplit.values.public import short_threshold, to_text


def rule_text(alert: CutoffFinding) -> str:
    if alert.kind == "threshold":
        return in_words(alert.test(short_threshold(alert.threshold, alert.lower, alert.upper)))
    return {
        "everything": f"every row that has {alert.column.name}",
        "nothing": "nothing",
        "none": "(none)",
    }[alert.kind]


def heading(alert: CutoffFinding, outcome: Outcome) -> str:
    if alert.kind == "none":
        return f"No cut-off on {alert.column.name}"
    return f"Flag {rule_text(alert)} as {outcome.class_names[alert.event]}"


def spread_text(alert: CutoffFinding) -> str:
    if not alert.spread:
        return ""
    low, high = alert.spread
    if isinstance(low, float) and isinstance(high, float) and 0 < high - low < math.inf:
        # Three digits of its width: an estimate deserves no more.
        decimals = 2 - math.floor(math.log10(high - low))
        low = round(low, decimals)
        high = round(high, decimals)
    return " to ".join(to_text(alert.column.type, end) for end in (low, high))


def value_text(alert: CutoffFinding) -> str:
    if alert.aim.objective in ("accuracy", "precision", "recall"):
        return share_text(alert.value)
    return number_text(alert.value)


def objective_name(aim: CutoffOptions) -> str:
    names = {"youden": "Youden index", "f1": f"F{aim.beta:g}"}
    return names.get(aim.objective, aim.objective)


def aim_text(aim: CutoffOptions) -> str:
    limits = [f"{name} at least {least * 100:.10g}%" for name, least in aim.least.items()]
    if most := aim.max_flagged:
        amount = f"{100 * most.amount:.10g}%" if most.is_share else count_text(most.amount)
        limits.append(f"at most {amount} flagged")
    goal = f"{'least' if aim.objective == 'cost' else 'largest'} {objective_name(aim)}"
    return f"{goal} with {' and '.join(limits)}" if limits else goal


def cutoff_view(alert: CutoffFinding, outcome: Outcome) -> View:
    counts = alert.confusion
    title = heading(alert, outcome)
    aim = aim_text(alert.aim)
    size = outcome.size_text(counts.rows)
    if alert.dropped:
        size += f", {count_text(alert.dropped)} dropped"
    if alert.kind == "none":
        return View((), (), above=[f"{title}: {alert.reason}", f"{aim}, {size}"])
    return View(
        ["", outcome.class_names[alert.event], "others", "all"],
        [
            ["flagged", *map(count_text, (counts.tp, counts.fp, counts.flagged))],
            ["not flagged", *map(count_text, (counts.fn, counts.tn, counts.not_flagged))],
        ],
        above=[title, f"{aim}: {value_text(alert)}; {size}"],
        details=[_metrics_view(alert)],
    )


def _metrics_view(alert: CutoffFinding) -> View:
    counts = alert.confusion
    shares = {
        "precision": counts.precision,
        "recall": counts.recall,
        "specificity": counts.specificity,
    }
    rows = [
        [name, share_text(share.value), " to ".join(map(share_text, share.interval))]
        for name, share in shares.items()
        if share.interval
    ]
    below = []
    if alert.spread:
        below.append(f"Spread of the cut (an estimate, from resampling): {spread_text(alert)}")
    if alert.cost_of_nothing is not None:
        below.append(f"Flagging nothing would cost {number_text(alert.cost_of_nothing)}.")
    return View(["", "value", "95% interval"], rows, below=below)
