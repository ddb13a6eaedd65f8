"""The policies beside the best cut: a given threshold, a shared budget, and a band for review."""

import math
from dataclasses import replace
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np

from streamsplit.cutoff.band import BandSearch
from streamsplit.cutoff.find import CutoffFinder, Findings
from streamsplit.cutoff.finding import Band, CutoffFinding, RivalCut, Sharing
from streamsplit.cutoff.objective import CutoffChoice
from streamsplit.cutoff.shared_budget import GainCurves, allot
from streamsplit.errors import UsageError, flag
from streamsplit.search.job import Job
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.request import Grouping, Lines, Part, Request
from streamsplit.values.conditions import Condition, Route, first_passed
from streamsplit.values.public import from_text
from streamsplit.values.types import FLOAT64, Array, Column, Plain


def given_cuts(finder: CutoffFinder, threshold: Any, resamples: int) -> Findings:
    """Judges one threshold in each group, beside the best that the search finds."""
    column = finder.first.probe.column
    plain = parsed_threshold(column, threshold)
    is_above = finder.direction == "above"
    test = Condition(column, above=plain) if is_above else Condition(column, at_most=plain)
    route = first_passed([test], [0])
    flagged = _sums_of(finder.job, route)
    elsewhere = finder.others.weights(route)[0] if finder.others else np.zeros(flagged.shape[1])
    objective = finder.objective
    findings = []
    for slot, (best, _) in enumerate(finder.best(resamples)):
        choice = objective.choice("threshold", slot, flagged[:, slot])
        finding = finder.finding(slot, choice)
        is_met = objective.score(np.array([slot]), flagged[:, [slot]])[0] > -np.inf
        if finder.others and (most := finder.options.max_flagged):
            spent = finder.as_weight(finding.confusion.flagged + elsewhere[slot])
            finding = replace(finding, flagged_of_all=spent)
            is_met &= spent <= most.amount * (1 + LIMIT_SLACK)
        if finder.options.objective == "precision" and not finding.confusion.flagged:
            finding = replace(finding, value=None)
        has_limits = bool(finder.options.least or finder.options.max_flagged)
        findings.append(
            replace(
                finding,
                threshold=plain,
                lower=None,
                upper=None,
                best=RivalCut.of(best),
                limits_met=bool(is_met) if has_limits else None,
                tried=best.tried,
            )
        )
    return finder.with_evidence(findings)


def parsed_threshold(column: Column, threshold: Any) -> Plain:
    """Reads a threshold as a value of the feature's type, or as one between two of them."""
    value_type = column.type
    text = str(threshold)
    plain = from_text(value_type, text)
    number = from_text(FLOAT64, text)
    if plain is None and isinstance(number, float) and math.isfinite(number):
        if value_type.family == "integer" and from_text(value_type, str(number // 1)) is not None:
            plain = number
        elif value_type.family == "decimal" and value_type.scale is not None:
            # No value of the column lies between the two, so they flag the same rows.
            step = Decimal(1).scaleb(-value_type.scale)
            floor = Decimal(text).quantize(step, ROUND_FLOOR, Context(prec=400))
            plain = from_text(value_type, str(floor))
    if plain is None or (isinstance(number, float) and math.isinf(number)):
        raise UsageError(
            f"{flag('--threshold')} {threshold!r} is no finite value of {column.name!r}, which is "
            f"{value_type}"
        )
    return plain


def _sums_of(job: Job, route: Route) -> Array:
    """Returns the sums (width, slots) of the rows that a route leads somewhere."""
    target = job.scope.target
    amounts = np.zeros((len(target.amounts), 2, target.labels, job.scope.slots))

    def add(_: int, lines: Lines) -> None:
        place = (lines.keys[0].missing.astype(int), lines.label, lines.slot)
        for totals, sums in zip(amounts, lines.sums, strict=True):
            np.add.at(totals, place, np.nan_to_num(sums))

    job.send(Request(job.scope.plan, (Grouping((Part(route),)),), "counting the flagged rows"), add)
    flagged, rest = (target.fold(amounts[:, i], np.arange(job.scope.slots)) for i in range(2))
    job.check_totals(flagged + rest)
    return flagged


def shared_cuts(finder: CutoffFinder) -> Findings:
    """Spends one budget over all the groups, and sets that beside one cut for all."""
    options = finder.options
    assert options.max_flagged and finder.pooled
    budget = options.max_flagged.of_total(float(finder.fitted_weights.sum()))
    curves = GainCurves(finder.objective, finder.weighing, budget, finder.ladder)
    allotment = allot(finder.job, finder.first, curves)
    findings = [finder.finding(slot, choice) for slot, choice in enumerate(allotment.choices)]
    if options.objective == "cost":
        value = math.fsum(finding.value or 0.0 for finding in findings)
        bound = max(value - allotment.shortfall, 0.0)
    else:
        caught = math.fsum(finding.confusion.tp for finding in findings)
        events = caught + math.fsum(finding.confusion.fn for finding in findings)
        value, bound = (n / (events or 1) for n in (caught, caught + allotment.shortfall))
    [one_cut] = finder.pooled.chosen()[1]
    sharing = Sharing(value=value, bound=bound, exact=not allotment.shortfall, groups=len(findings))
    asked = replace(options, rows_read=one_cut.options.rows_read)
    return finder.with_evidence(
        [replace(f, options=asked, sharing=sharing, one_cut=RivalCut.of(one_cut)) for f in findings]
    )


def cuts_with_review(finder: CutoffFinder) -> Findings:
    """Finds each group's band for review, and sets that beside the best single cut."""
    assert finder.options.cost_review is not None
    search = BandSearch(finder.first, finder.objective, finder.options.cost_review)
    choices, singles = finder.chosen(beside=[search])
    tried = finder.tried(choices)
    findings = []
    for slot, (alone, single) in enumerate(zip(choices, singles, strict=True)):
        declining, stopping = search.choices(slot)
        cost = search.cost(slot, declining.flagged, stopping.flagged)
        if cost >= -alone.score - search.tolerance[slot]:
            declining, stopping, cost = alone, alone, -alone.score
        finding = _with_band(finder, slot, declining, replace(stopping, score=-cost))
        findings.append(replace(finding, one_cut=RivalCut.of(single), tried=tried))
    return finder.with_evidence(findings)


def _with_band(
    finder: CutoffFinder, slot: int, declining: CutoffChoice, stopping: CutoffChoice
) -> CutoffFinding:
    declined, stopped = (finder.finding(slot, choice) for choice in (declining, stopping))
    events, others = finder.weighing.weights((stopping.flagged - declining.flagged)[:2], slot)
    band = Band(
        kind=stopped.kind,
        threshold=stopped.threshold,
        lower=stopped.lower,
        upper=stopped.upper,
        events=events.item(),
        others=others.item(),
    )
    return replace(declined, value=stopped.value, confusion=stopped.confusion, band=band)
