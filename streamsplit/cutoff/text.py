"""A cut-off as words and as a table, for people."""

import math

from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.flagging import Flagging
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.display.figures import count_text, number_text, share_range_text, share_text
from streamsplit.display.outcomes import Outcome
from streamsplit.display.view import View
from streamsplit.display.words import in_whole_numbers, in_words
from streamsplit.stats.confusion import Confusion
from streamsplit.values.public import short_threshold, to_text


def rule_text(finding: CutoffFinding, keeps_midpoint: bool = False) -> str:
    if finding.kind == "threshold":
        test = finding.test(short_threshold(finding.threshold, finding.lower, finding.upper))
        return in_words(test if keeps_midpoint else in_whole_numbers(test))
    return {
        "everything": f"every row that has {finding.column.name}",
        "nothing": "nothing",
        "none": "(none)",
    }[finding.kind]


def review_text(finding: CutoffFinding) -> str:
    """Says which rows are reviewed."""
    if not finding.band or not finding.band.rows:
        return "nothing"
    if finding.kind == "nothing":
        return rule_text(finding.flagging)
    return in_words(in_whole_numbers(finding.review_test(shown=True)))


def heading(finding: CutoffFinding, outcome: Outcome) -> str:
    if finding.kind == "none":
        return f"No cut-off on {finding.column.name}"
    if finding.band:
        return f"Decline {rule_text(finding)}, and review {review_text(finding)}"
    return f"Flag {rule_text(finding)} as {outcome.class_names[finding.event]}"


def spread_text(finding: CutoffFinding) -> str:
    if not finding.spread:
        return ""
    low, high = finding.spread
    if isinstance(low, float) and isinstance(high, float) and 0 < high - low < math.inf:
        # Three digits of its width: an estimate deserves no more.
        decimals = 2 - math.floor(math.log10(high - low))
        low = round(low, decimals)
        high = round(high, decimals)
    return " to ".join(to_text(finding.column.type, end) for end in (low, high))


def value_text(finding: Flagging) -> str:
    if finding.options.objective in ("accuracy", "precision", "recall"):
        return share_text(finding.value)
    return number_text(finding.value)


def objective_name(options: CutoffOptions) -> str:
    names = {"youden": "Youden index", "f1": f"F{options.beta:g}"}
    return names.get(options.objective, options.objective)


def options_text(options: CutoffOptions) -> str:
    limits = [f"{name} at least {least * 100:.10g}%" for name, least in options.least.items()]
    if most := options.max_flagged:
        amount = f"{100 * most.amount:.10g}%" if most.is_share else count_text(most.amount)
        limits.append(f"at most {amount} flagged")
    goal = f"{'least' if options.objective == 'cost' else 'largest'} {objective_name(options)}"
    if options.cost_review is not None:
        limits.append(f"a review at {count_text(options.cost_review)}")
    return f"{goal} with {' and '.join(limits)}" if limits else goal


def cutoff_view(finding: CutoffFinding, outcome: Outcome) -> View:
    counts = finding.confusion
    title = heading(finding, outcome)
    options = options_text(finding.options)
    if finding.best:
        options = f"given, where the aim is the {options}; its {objective_name(finding.options)}"
    size = outcome.size_text(counts.rows)
    if finding.dropped:
        size += f", {count_text(finding.dropped)} dropped"
    if finding.kind == "none":
        return View((), (), above=[f"{title}: {finding.reason}", f"{options}, {size}"])
    return View(
        ["", outcome.class_names[finding.event], "others", "all"],
        [
            ["flagged", *map(count_text, (counts.tp, counts.fp, counts.flagged))],
            ["not flagged", *map(count_text, (counts.fn, counts.tn, counts.not_flagged))],
        ],
        above=[title, f"{options}: {value_text(finding)}; {size}"],
        details=[metrics_view(counts, finding.cost_of_nothing, spread_text(finding))],
    )


def metrics_view(counts: Confusion, cost_of_nothing: float | None, spread: str = "") -> View:
    shares = {
        "precision": counts.precision,
        "recall": counts.recall,
        "specificity": counts.specificity,
    }
    rows = [
        [name, share_text(share.value), share_range_text(share.interval)]
        for name, share in shares.items()
        if share.interval
    ]
    below = []
    if spread:
        below.append(f"Spread of the cut (an estimate, from resampling): {spread}")
    if cost_of_nothing is not None:
        below.append(f"Flagging nothing would cost {number_text(cost_of_nothing)}.")
    return View(["", "value", "95% interval"], rows, below=below)
