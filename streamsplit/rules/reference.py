"""Rules as `check` sees them: a part for each rule, and one for the rows that none flags."""

from dataclasses import replace

from streamsplit.check.reference import Reference, ReferencePart, RowSet
from streamsplit.cutoff.flagging import event_tally, flagging_reference
from streamsplit.display.outcomes import Outcome
from streamsplit.display.words import CATEGORIES_SHOWN
from streamsplit.predict.unseen import UnseenRows
from streamsplit.rules.finding import RulesFinding
from streamsplit.rules.text import rule_words
from streamsplit.stats.leaks import parts_leak
from streamsplit.values.conditions import Condition, first_passed


def rules_reference(finding: RulesFinding, outcome: Outcome) -> Reference:
    counts = finding.confusion
    rows = [
        (f"rule {i}: {rule_words(rule, CATEGORIES_SHOWN)}", rule.added_events, rule.added_others)
        for i, rule in enumerate(finding.rules)
    ]
    parts = [
        ReferencePart(label, [i], event_tally(outcome, finding.event, *sizes), finding.event)
        for i, (label, *sizes) in enumerate([*rows, ("not flagged", counts.fn, counts.tn)])
    ]
    columns = finding.columns
    lacking = first_passed(list(map(Condition.only_missing, columns)), [0] * len(columns))
    unseen = unseen_rows(finding)
    seen = finding.seen.values()
    return replace(
        flagging_reference(finding, outcome, finding.route(), parts),
        has_rules=True,
        missing=RowSet(lacking, [0] * bool(columns)),
        unseen=RowSet(unseen.route, list(unseen.columns)),
        missing_then=finding.missing_share,
        choices=max(sum(len(rule.tests) for rule in finding.rules), 1),
        categories=sum(len(held.categories or ()) for held in seen),
        leak=leak_in(finding, outcome),
    )


def unseen_rows(finding: RulesFinding) -> UnseenRows:
    found = (finding.seen[column.name].unseen_test(column) for column in finding.columns)
    tests = list(filter(None, found))
    columns = dict(enumerate(test.column for test in tests))
    return UnseenRows(first_passed(tests, list(columns)), columns)


def leak_in(finding: RulesFinding, outcome: Outcome) -> str | None:
    """Names the feature of a rule of one condition that gives the label away."""
    counts = finding.confusion
    for rule in finding.rules:
        rest = (counts.tp + counts.fn - rule.events, counts.fp + counts.tn - rule.others)
        sides = [(rule.events, rule.others), (max(rest[0], 0), max(rest[1], 0))]
        tallies = [event_tally(outcome, finding.event, *side) for side in sides]
        if len(rule.tests) == 1 and parts_leak(outcome, tallies):
            return rule.tests[0].column.name
    return None
