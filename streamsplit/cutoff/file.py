"""The saved form of a cut-off. docs/models.md describes it."""

from dataclasses import replace
from typing import Annotated, Any

from msgspec import UNSET, Meta

from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.goal_fields import (
    LimitFields,
    confusion_fields,
    goal_fields,
    read_confusion,
    read_goal,
)
from streamsplit.cutoff.objective import CutoffKind
from streamsplit.display.outcomes import Group
from streamsplit.modelfile.fields import (
    Count,
    Derived,
    FileFields,
    Finite,
    JsonValue,
    Positive,
    Proportion,
    decoded,
    read_ends,
    require,
)
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.modelfile.notes import Written, read_columns, written_fields
from streamsplit.options import Direction, Missing
from streamsplit.values.public import from_json, to_json
from streamsplit.values.types import Column

CUTOFF = ModelKind("cutoff", "a cut-off", newest_format=1, answer_first=True)


class CutoffFields(FileFields, kw_only=True):
    """A cut-off's own fields."""

    group: dict[str, JsonValue] | None = None
    feature: str
    target: Derived = UNSET
    positive: JsonValue
    kind: CutoffKind
    direction: Direction
    threshold: JsonValue
    lower: JsonValue
    upper: JsonValue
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
    spread: list[JsonValue] | None
    sql: Derived = UNSET
    reason: str | None = None
    cost_of_nothing: Count | None = None
    rows: Derived = UNSET
    dropped: Count
    limits: LimitFields
    missing: Missing
    cost_fp: Count | str | None = None
    cost_fn: Count | str | None = None
    beta: Count | None = None
    types: dict[str, str]
    missing_share: Proportion | None = None
    written: dict[str, Written] = {}
    design_effects: Annotated[list[Positive], Meta(min_length=3, max_length=3)] | None = None
    """With an entity: those of precision, recall and specificity."""


def cutoff_fields(finding: CutoffFinding, fit_info: FitInfo, sql: str | None) -> CutoffFields:
    column = finding.column
    options = finding.options
    counts = finding.confusion
    group = finding.group or Group()
    return CutoffFields(
        **goal_fields(options),
        group=finding.group.json if finding.group else None,
        feature=column.name,
        target=fit_info.outcome.column.name,
        positive=fit_info.outcome.json[finding.event],
        kind=finding.kind,
        direction=finding.direction,
        threshold=to_json(column.type, finding.threshold),
        lower=to_json(column.type, finding.lower),
        upper=to_json(column.type, finding.upper),
        value=finding.value,
        **confusion_fields(counts),
        spread=[to_json(column.type, end) for end in finding.spread] if finding.spread else None,
        sql=sql,
        reason=finding.reason,
        cost_of_nothing=finding.cost_of_nothing,
        dropped=finding.dropped,
        missing="drop" if options.drop_missing else "best",
        types={c.name: str(c.type) for c in (column, *group.columns)},
        missing_share=finding.missing_share,
        design_effects=list(counts.design_effects) if fit_info.outcome.evidence.entity else None,
        written=written_fields([(column, []), *zip(group.columns, zip(group.keys), strict=True)]),
    )


def _read_group(keys: dict[str, JsonValue], columns: dict[str, Column]) -> Group:
    require(keys and keys.keys() <= columns.keys(), "a group has no type")
    values = (None if k is None else from_json(columns[name].type, k) for name, k in keys.items())
    return Group(tuple(columns[name] for name in keys), tuple(values))


def read_cutoff(parsed: Any, fit_info: FitInfo) -> CutoffFinding:
    fields = decoded(parsed, CutoffFields)
    columns = read_columns(fields.types, fields.written, fit_info.na)
    require(fields.feature in columns, "its feature has no type")
    column = columns[fields.feature]
    threshold = lower = upper = None
    if fields.kind == "threshold":
        threshold, lower, upper = read_ends(column, fields.threshold, fields.lower, fields.upper)
    spread: Any = None
    if fields.spread is not None:
        spread = tuple(from_json(column.type, end) for end in fields.spread)
        require(
            len(spread) == 2 and spread[0] <= threshold <= spread[1],
            "its spread is not round its threshold",
        )
    is_none = fields.kind == "none"
    require((fields.reason if is_none else fields.value) is not None, "it has no value or reason")
    event = fit_info.read_event(fields.positive)
    return CutoffFinding(
        column=column,
        event=event,
        options=replace(read_goal(fields), drop_missing=fields.missing == "drop"),
        direction=fields.direction,
        kind=fields.kind,
        threshold=threshold,
        lower=lower,
        upper=upper,
        value=None if is_none else fields.value,
        confusion=read_confusion(fields, fit_info, event),
        missing_share=fields.missing_share,
        dropped=fields.dropped,
        cost_of_nothing=fields.cost_of_nothing,
        spread=spread,
        reason=fields.reason if is_none else None,
        group=None if fields.group is None else _read_group(fields.group, columns),
    )
