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
from streamsplit.cutoff.policy_fields import (
    BandFields,
    RivalFields,
    SharingFields,
    band_fields,
    ends_fields,
    read_band,
    read_cut,
    read_rival,
    read_sharing,
    read_spread,
    rival_fields,
    spread_fields,
)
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
    require,
)
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.modelfile.notes import Written, read_columns, written_fields
from streamsplit.options import Direction, Missing
from streamsplit.values.public import from_json
from streamsplit.values.types import Column

CUTOFF = ModelKind("cutoff", "a cut-off", newest_format=2, answer_first=True)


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
    review_threshold: JsonValue = UNSET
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
    flagged_of_all: Count | None = None
    best: RivalFields | None = None
    limits_met: bool | None = None
    shared: SharingFields | None = None
    exact: bool | None = None
    review: BandFields | None = None
    one_cut: RivalFields | None = None
    reason: str | None = None
    cost_of_nothing: Count | None = None
    rows: Derived = UNSET
    dropped: Count
    limits: LimitFields
    missing: Missing
    cost_fp: Count | str | None = None
    cost_fn: Count | str | None = None
    cost_review: Count | None = None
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
    sharing = finding.sharing
    return CutoffFields(
        **goal_fields(options),
        group=finding.group.json if finding.group else None,
        feature=column.name,
        target=fit_info.outcome.column.name,
        positive=fit_info.outcome.json[finding.event],
        direction=finding.direction,
        **ends_fields(column, finding),
        value=finding.value,
        **confusion_fields(counts),
        spread=spread_fields(column, finding.spread),
        sql=sql,
        flagged_of_all=finding.flagged_of_all,
        best=rival_fields(column, finding.best),
        limits_met=finding.limits_met,
        shared=SharingFields(sharing.value, sharing.bound, sharing.groups) if sharing else None,
        exact=sharing.exact if sharing else None,
        **(band_fields(column, finding.band) if finding.band else {}),
        cost_review=options.cost_review,
        one_cut=rival_fields(column, finding.one_cut),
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
    if fields.best:
        # A given threshold has no neighbours.
        require(fields.kind == "threshold" and column.type.ordered, "it has no threshold")
        cut: Any = {"kind": fields.kind, "threshold": from_json(column.type, fields.threshold)}
    else:
        cut = read_cut(column, fields, fields.threshold)
    is_none = fields.kind == "none"
    # A given threshold that flags nothing has no precision.
    has_value = fields.value is not None or not (fields.tp or fields.fp)
    require(fields.reason is not None if is_none else has_value, "it has no value or reason")
    event = fit_info.read_event(fields.positive)
    options = replace(
        read_goal(fields),
        drop_missing=fields.missing == "drop",
        is_shared=fields.shared is not None,
        cost_review=fields.cost_review,
    )
    finding = CutoffFinding(
        column=column,
        event=event,
        options=options,
        direction=fields.direction,
        **cut,
        value=None if is_none else fields.value,
        confusion=read_confusion(fields, fit_info, event),
        missing_share=fields.missing_share,
        dropped=fields.dropped,
        cost_of_nothing=fields.cost_of_nothing,
        spread=read_spread(column, fields.spread, cut["threshold"]),
        reason=fields.reason if is_none else None,
        group=None if fields.group is None else _read_group(fields.group, columns),
        flagged_of_all=fields.flagged_of_all,
        best=read_rival(column, fields.best),
        limits_met=fields.limits_met,
        sharing=read_sharing(fields.shared, fields.exact),
        band=read_band(column, fields.review, fields.review_threshold),
        one_cut=read_rival(column, fields.one_cut),
    )
    _check_policy(finding)
    return finding


def _check_policy(finding: CutoffFinding) -> None:
    options = finding.options
    band = finding.band
    policies = [bool(policy) for policy in (finding.best, finding.sharing, band)]
    require(sum(policies) <= 1, "it has more than one policy")
    require(
        bool(finding.one_cut) == any(policies[1:])
        and bool(band) == (options.cost_review is not None and options.objective == "cost")
        and (band or options.cost_review is None)
        and (not finding.sharing or (finding.group and options.max_flagged)),
        "it lacks a field of its policy",
    )
    if band:
        kinds = ("nothing", "threshold", "everything")
        require({finding.kind, band.kind} <= {*kinds}, "its band has no cut")
        is_outside = kinds.index(finding.kind) <= kinds.index(band.kind)
        if finding.kind == band.kind == "threshold":
            ends: Any = [band.threshold, finding.threshold]
            is_outside = ends == sorted(ends, reverse=finding.direction == "below")
        require(is_outside, "it declines rows beyond those that it reviews")


def format_of(finding: CutoffFinding) -> int:
    """Returns 2 for a policy, or a budget of further rows, which format 1 would take for less."""
    is_new = finding.best or finding.one_cut or finding.options.rows_read is not None
    return 2 if is_new else 1
