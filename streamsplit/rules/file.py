"""The saved form of a list of rules. docs/rules.md describes it."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import UNSET, Meta

from streamsplit.cutoff.goal_fields import (
    LimitFields,
    confusion_fields,
    goal_fields,
    read_confusion,
    read_goal,
)
from streamsplit.modelfile.fields import (
    Count,
    Derived,
    FileFields,
    Finite,
    JsonValue,
    Positive,
    Proportion,
    decoded,
    require,
)
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.modelfile.notes import (
    SeenFields,
    Written,
    read_columns,
    read_seen,
    seen_fields,
    written_fields,
)
from streamsplit.rules.finding import CountedRule, RulesFinding
from streamsplit.rules.text import rule_words
from streamsplit.values.conditions import Condition
from streamsplit.values.public import from_json, to_json
from streamsplit.values.types import Column

RULES = ModelKind("rules", "a list of rules", newest_format=1, answer_first=True)


class ConditionFields(FileFields, forbid_unknown_fields=True):
    """One condition. A test that this release does not know must not be ignored."""

    feature: str
    missing: bool
    above: JsonValue = None
    at_most: JsonValue = None
    among: list[JsonValue] | None = None
    not_among: list[JsonValue] = []


class RuleFields(FileFields, kw_only=True):
    """One rule."""

    sql: Derived = UNSET
    words: Derived = UNSET
    rows: Derived = UNSET
    events: Count
    others: Count
    precision: Derived = UNSET
    interval: Derived = UNSET
    lift: Derived = UNSET
    added_rows: Derived = UNSET
    added_events: Count
    added_others: Count
    conditions: Annotated[list[ConditionFields], Meta(min_length=1)]
    design_effect: Positive = 1.0


class RulesFields(FileFields, kw_only=True):
    """The own fields of a list of rules."""

    target: Derived = UNSET
    positive: JsonValue
    exact: bool
    objective: str
    value: Finite | None
    tp: Count
    fp: Count
    fn: Count
    tn: Count
    flagged: Derived = UNSET
    precision: Derived = UNSET
    recall: Derived = UNSET
    specificity: Derived = UNSET
    precision_interval: Derived = UNSET
    recall_interval: Derived = UNSET
    rules: list[RuleFields]
    sql: Derived = UNSET
    reason: str | None = None
    rows: Derived = UNSET
    dropped: Count
    limits: LimitFields
    cost_of_nothing: Count | None = None
    cost_fp: Count | str | None = None
    cost_fn: Count | str | None = None
    beta: Count | None = None
    types: dict[str, str]
    seen: dict[str, SeenFields]
    missing_share: Proportion
    written: dict[str, Written] = {}
    design_effects: Annotated[list[Positive], Meta(min_length=3, max_length=3)] | None = None
    """With an entity: those of precision, recall and specificity."""


def rule_fields(finding: RulesFinding, rule: CountedRule, fit_info: FitInfo) -> RuleFields:
    precision = finding.precision(rule)
    return RuleFields(
        sql=fit_info.dialect.all_of(rule.tests),
        words=rule_words(rule),
        rows=rule.events + rule.others,
        events=rule.events,
        others=rule.others,
        precision=precision.value,
        interval=finding.interval(rule),
        lift=finding.lift(rule),
        added_rows=rule.added_events + rule.added_others,
        added_events=rule.added_events,
        added_others=rule.added_others,
        conditions=list(map(_condition_fields, rule.tests)),
        design_effect=rule.design_effect,
    )


def _condition_fields(test: Condition) -> ConditionFields:
    def listed(values: Sequence[Any]) -> list[JsonValue]:
        return [to_json(test.column.type, value) for value in values]

    among = None if test.among is None else listed(test.among)
    above, at_most = listed([test.above, test.at_most])
    return ConditionFields(
        test.column.name, test.missing, above, at_most, among, listed(test.not_among)
    )


def rules_fields(finding: RulesFinding, fit_info: FitInfo, sql: str | None) -> RulesFields:
    columns = finding.columns
    counts = finding.confusion
    return RulesFields(
        **goal_fields(finding.options),
        **confusion_fields(counts),
        target=fit_info.outcome.column.name,
        positive=fit_info.outcome.json[finding.event],
        exact=False,
        value=finding.value,
        rules=[rule_fields(finding, rule, fit_info) for rule in finding.rules],
        sql=sql,
        reason=finding.reason,
        dropped=finding.dropped,
        cost_of_nothing=finding.cost_of_nothing,
        types={column.name: str(column.type) for column in columns},
        seen=seen_fields(columns, finding.seen),
        missing_share=finding.missing_share,
        written=written_fields((c, finding.seen[c.name].categories or ()) for c in columns),
        design_effects=list(counts.design_effects) if fit_info.outcome.evidence.entity else None,
    )


def _read_condition(fields: ConditionFields, columns: dict[str, Column]) -> Condition:
    require(fields.feature in columns, f"{fields.feature!a:.40} has no type")
    column = columns[fields.feature]

    def values(listed: Sequence[JsonValue]) -> tuple[Any, ...]:
        return tuple(from_json(column.type, value) for value in listed)

    above, at_most = (None if t is None else values([t])[0] for t in (fields.above, fields.at_most))
    require(column.type.ordered or above is at_most is None, f"{column.name!r} has no order")
    among = None if fields.among is None else values(fields.among)
    return Condition(column, above, at_most, among, values(fields.not_among), fields.missing)


def read_rules(parsed: Any, fit_info: FitInfo) -> RulesFinding:
    fields = decoded(parsed, RulesFields)
    columns = read_columns(fields.types, fields.written, fit_info.na)
    event = fit_info.read_event(fields.positive)
    require(fields.reason is not None or fields.value is not None, "it has no value or reason")
    require(not fields.exact, "it says that a search for rules is exact")
    require(fields.tp + fields.fn > 0, "it has no events")
    require(all(rule.events + rule.others for rule in fields.rules), "a rule has no rows")
    rules = [
        CountedRule(
            tests=tuple(_read_condition(test, columns) for test in rule.conditions),
            events=rule.events,
            others=rule.others,
            added_events=rule.added_events,
            added_others=rule.added_others,
            design_effect=rule.design_effect,
        )
        for rule in fields.rules
    ]
    return RulesFinding(
        rules=rules,
        event=event,
        options=read_goal(fields),
        value=fields.value,
        confusion=read_confusion(fields, fit_info, event),
        dropped=fields.dropped,
        missing_share=fields.missing_share,
        seen=read_seen(fields.seen, columns),
        cost_of_nothing=fields.cost_of_nothing,
        reason=fields.reason,
    )
