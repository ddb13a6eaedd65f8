"""Sets a policy beside the cut that it is measured against, for people."""

from collections.abc import Sequence
from dataclasses import replace

from streamsplit.cutoff.finding import CutoffFinding, RivalCut
from streamsplit.cutoff.text import (
    cutoff_view,
    objective_name,
    rule_text,
    spread_text,
    value_text,
)
from streamsplit.display.figures import count_text, number_text, share_text
from streamsplit.display.outcomes import Outcome
from streamsplit.display.view import View
from streamsplit.stats.confusion import Confusion


def as_finding(finding: CutoffFinding, rival: RivalCut, whole: Confusion) -> CutoffFinding:
    """Dresses a rival as a cut-off of the rows that `whole` counts."""
    fn = max(whole.tp + whole.fn - rival.tp, 0)
    tn = max(whole.fp + whole.tn - rival.fp, 0)
    names = ("kind", "threshold", "lower", "upper", "value", "spread", "reason")
    counts = Confusion(tp=rival.tp, fp=rival.fp, fn=fn, tn=tn)
    return replace(finding, band=None, confusion=counts, **{n: getattr(rival, n) for n in names})


def policy_view(finding: CutoffFinding, outcome: Outcome) -> View:
    """Builds the table of one cut-off, with what its policy gains."""
    view = cutoff_view(finding, outcome)
    if finding.band:
        view = replace(_actions_view(finding, outcome), above=view.above, details=view.details)
    last = view.details[-1] if view.details else view
    last.below += budget_lines([finding])
    if finding.best:
        view.details.append(_beside_the_best(finding, finding.best))
    if finding.band:
        last.below += review_lines([finding])
    return view


def _actions_view(finding: CutoffFinding, outcome: Outcome) -> View:
    rows = [
        [action, *map(count_text, (events, others, events + others))]
        for action, (events, others) in finding.actions.items()
    ]
    below = ["The rows that are declined or reviewed count as flagged."]
    return View(["", outcome.class_names[finding.event], "others", "all"], rows, below=below)


def review_lines(findings: Sequence[CutoffFinding]) -> list[str]:
    """Says what the reviews save, over all these groups."""
    cost = sum(finding.value or 0.0 for finding in findings)
    alone = sum(f.one_cut.value or 0.0 for f in findings if f.one_cut)
    first = findings[0]
    best = "each group's best cut"
    if len(findings) == 1 and first.one_cut:
        best = f"the best cut, {rule_text(as_finding(first, first.one_cut, first.confusion))},"
    if cost >= alone:
        return [f"No review is worth its cost: {best} does as well."]
    saving = _saving(alone, cost)
    return [f"With no review, {best} would cost {number_text(alone)}. Reviews save {saving}."]


def _saving(before: float, after: float) -> str:
    return f"{number_text(before - after)} ({share_text(1 - after / before)})"


def budget_lines(findings: Sequence[CutoffFinding]) -> list[str]:
    """Says how much of the budget is spent, where it is for more than the fitted rows."""
    spent = [f.flagged_of_all for f in findings if f.flagged_of_all is not None]
    if not spent:
        return []
    return [f"With the held-out and unlabelled rows, it flags {count_text(sum(spent))}."]


def _side_by_side(named: Sequence[tuple[str, str, CutoffFinding]], below: list[str]) -> View:
    options = named[0][2].options
    has_value = options.objective not in ("precision", "recall")
    rows = [
        [
            name,
            rule,
            *[value_text(cut)] * has_value,
            *map(count_text, (cut.confusion.flagged, cut.confusion.tp)),
            *(share_text(share.value) for share in (cut.confusion.precision, cut.confusion.recall)),
        ]
        for name, rule, cut in named
        if cut.kind != "none"
    ]
    headers = ["", "flag", *[objective_name(options)] * has_value]
    return View([*headers, "flagged", "caught", "precision", "recall"], rows, (0, 1), below=below)


def _beside_the_best(finding: CutoffFinding, rival: RivalCut) -> View:
    best = as_finding(finding, rival, finding.confusion)
    below = given_lines([finding])
    if best.spread:
        below.append(f"Spread of the best (an estimate, from resampling): {spread_text(best)}")
    named = [("given", rule_text(finding), finding), ("best", rule_text(best), best)]
    return _side_by_side(named, below)


def given_lines(findings: Sequence[CutoffFinding]) -> list[str]:
    """Says what the best cuts would gain over the given threshold."""
    pairs = [(f, as_finding(f, f.best, f.confusion)) for f in findings if f.best]
    unmet = sum(finding.limits_met is False for finding in findings)
    where = f" in {unmet:,} of {len(findings):,} groups" * (len(findings) > 1)
    lines = [f"The given threshold does not meet the limits{where}."] * bool(unmet)
    given, best = pairs[0]
    if len(pairs) == 1 and best.kind == "none":
        return [*lines, f"There is no best: {best.reason}."]
    pairs = [pair for pair in pairs if pair[1].kind != "none"]
    subject = "On these rows the best" + " of each group" * (len(findings) > 1)
    now, then = (sum(pair[side].value or 0.0 for pair in pairs) for side in range(2))
    if pairs and all(a.confusion.flagged == b.confusion.flagged for a, b in pairs):
        return [*lines, "It flags the same rows as the best."]
    if given.options.objective == "cost" and then < now:
        return [*lines, f"{subject} would save {_saving(now, then)}."]
    if len(findings) == 1 and given.value is not None:
        name = objective_name(given.options)
        return [
            *lines,
            f"{subject} would take {name} from {value_text(given)} to {value_text(best)}.",
        ]
    caught, flagged = (
        _more(sum(getattr(b.confusion, n) - getattr(a.confusion, n) for a, b in pairs))
        for n in ("tp", "flagged")
    )
    return lines + [f"{subject} would flag {flagged}, and catch {caught}."] * bool(pairs)


def _more(change: float) -> str:
    return f"{count_text(abs(change))} {'more' if change > 0 else 'fewer'}" if change else "as many"


def shared_view(first: CutoffFinding, whole: Confusion) -> View:
    """Sets the cuts of a shared budget, whose rows `whole` counts, beside one cut for all."""
    sharing = first.sharing
    assert sharing and first.one_cut
    shared = replace(first, value=sharing.value, confusion=whole)
    single = as_finding(first, first.one_cut, whole)
    gain = f"catches {_more(whole.tp - single.confusion.tp)}"
    if first.options.objective == "cost":
        alone = single.value or 0.0
        gain = (
            f"saves {_saving(alone, sharing.value)}" if sharing.value < alone else "saves nothing"
        )
    proof = "No other thresholds do better within the budget."
    if not sharing.exact:
        limit = f"{objective_name(first.options)} {value_text(replace(first, value=sharing.bound))}"
        proof = f"It is not proved best, but no other thresholds do better than {limit}."
    below = [f"On these rows, a cut for each group {gain}. {proof}"]
    named = [("shared", "by group", shared), ("one cut", rule_text(single), single)]
    return _side_by_side(named, below)
