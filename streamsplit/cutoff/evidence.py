"""Works out what each cut-off's rows are worth, once its two sides are known."""

from dataclasses import replace

import numpy as np

from streamsplit.cutoff.finding import PARTS, CutoffFinding
from streamsplit.cutoff.flagging import Flagging, event_tally
from streamsplit.display.outcomes import Outcome
from streamsplit.evidence.clusters import NO_LABEL
from streamsplit.table.evidence import target_request
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.sample_size import in_classes
from streamsplit.values.conditions import CutLookup, by_cuts


def with_evidence(
    table: Table, population: Population, findings: list[CutoffFinding]
) -> list[tuple[CutoffFinding, Outcome]]:
    """Returns each finding with its design effects, and the outcome with its group's evidence."""
    outcomes = list(map(population.outcome_in, range(len(findings))))
    if table.entities.candidates:
        findings, outcomes = _with_entity(table, population, findings, outcomes)
    return [(f, sized(f, outcome)) for f, outcome in zip(findings, outcomes, strict=True)]


def sized(finding: Flagging, outcome: Outcome) -> Outcome:
    """Fills in the effective rows of the outcome."""
    counts = finding.confusion
    whole = event_tally(outcome, finding.event, counts.tp + counts.fn, counts.fp + counts.tn)
    return replace(outcome, evidence=outcome.evidence.of_rows(counts.rows, whole.counts))


def _with_entity(
    table: Table, population: Population, findings: list[CutoffFinding], outcomes: list[Outcome]
) -> tuple[list[CutoffFinding], list[Outcome]]:
    first = findings[0]
    cuts = tuple(finding.flagging.group_cut(PARTS * slot) for slot, finding in enumerate(findings))
    route = by_cuts(CutLookup(table.by, first.column, cuts))
    request = replace(target_request(table.target, table.weight, None), routes=[route])
    rows = sum(finding.confusion.rows + finding.dropped for finding in findings)
    is_weighted = population.outcome.weighted
    sample = table.entities.sample(request, population.job.rows if is_weighted else rows, True)
    if sample is None:
        return findings, outcomes
    clusters = in_classes(sample, population.outcome)
    slot, part = np.divmod(clusters.part, PARTS)
    is_used = (clusters.label != NO_LABEL) & ((part < PARTS - 1) | (not first.options.drop_missing))
    order = np.flatnonzero(is_used)
    order = order[np.argsort(slot[order], kind="stable")]
    ends = np.searchsorted(slot[order], np.arange(len(findings) + 1))
    is_flagged = np.arange(PARTS)[:, None] == 0
    is_event = np.arange(len(population.outcome.classes)) == first.event
    measured = []
    for finding, outcome, start, end in zip(findings, outcomes, ends, ends[1:], strict=False):
        lines = order[start:end]
        of_group = clusters.take(lines, part[lines])
        effects = finding.confusion.effects_in(of_group, is_flagged, is_event)
        evidence = of_group.evidence(outcome.evidence, sample.column.name, of_group.mean_effect())
        confusion = replace(finding.confusion, design_effects=effects)
        measured.append(
            (replace(finding, confusion=confusion), replace(outcome, evidence=evidence))
        )
    return [finding for finding, _ in measured], [outcome for _, outcome in measured]
