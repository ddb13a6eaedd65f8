"""Works out how far the entity widens the intervals of finished rules."""

from dataclasses import replace

import numpy as np

from streamsplit.rules.counting import pattern_route
from streamsplit.rules.finding import RulesFinding
from streamsplit.table.evidence import target_request
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.sample_size import in_classes


def with_design_effects(
    finding: RulesFinding, table: Table, population: Population
) -> RulesFinding:
    if population.outcome.evidence.entity is None or not finding.rules:
        return finding
    route = pattern_route([rule.tests for rule in finding.rules])
    request = replace(target_request(table.target, table.weight, None), routes=[route])
    rows = finding.confusion.rows if table.is_counted else population.job.rows
    sample = table.entities.sample(request, rows, labelled=True)
    if sample is None:
        return finding
    clusters = in_classes(sample, population.outcome)
    patterns, part = np.unique(clusters.part, return_inverse=True)
    clusters = replace(clusters, part=part)
    is_event = np.arange(len(population.outcome.classes)) == finding.event
    rules = []
    for position, rule in enumerate(finding.rules):
        among = (patterns >> position & 1 == 1)[:, None]
        influence = among * (is_event - (finding.precision(rule).value or 0.0))
        rules.append(replace(rule, design_effect=clusters.effect(influence, among=among)))
    effects = finding.confusion.effects_in(clusters, (patterns > 0)[:, None], is_event)
    return replace(
        finding, rules=rules, confusion=replace(finding.confusion, design_effects=effects)
    )
