"""The saved form of a comparison. docs/compare.md describes it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

from msgspec import UNSET

from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.segment import Cell, Change, Segment, SegmentNode
from streamsplit.modelfile.fields import (
    Count,
    Derived,
    FileFields,
    Finite,
    JsonValue,
    Positive,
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
from streamsplit.split.question import MissingSide
from streamsplit.tree.skeleton import check_depth, read_question
from streamsplit.values.public import from_json, to_json
from streamsplit.values.types import Column

COMPARISON = ModelKind("comparison", "a comparison", newest_format=1, answer_first=True)


class _SideFields(FileFields):
    """One side's rows in a node."""

    rows: Count
    mean: Finite | None
    std: Count
    row_weight: Positive


class _SegmentNodeFields(FileFields, kw_only=True):
    """One node. A leaf has only its `sides`."""

    sides: list[_SideFields]
    feature: str | None = None
    kind: Literal["threshold", "subset", "missing"] | None = None
    threshold: JsonValue = UNSET
    lower: JsonValue = UNSET
    upper: JsonValue = UNSET
    categories: list[list[JsonValue]] | None = None
    missing: MissingSide | None = None
    missing_seen: bool | None = None
    children: list["_SegmentNodeFields"] = []


class ComparisonFields(FileFields, kw_only=True):
    """A comparison's own fields."""

    positive: JsonValue
    between: str
    baseline: JsonValue
    other: JsonValue
    rows: Derived = UNSET
    mean: Derived = UNSET
    difference: Derived = UNSET
    interval: Derived = UNSET
    rate_effect: Derived = UNSET
    mix_effect: Derived = UNSET
    segments: Derived = UNSET
    dropped: Count
    types: dict[str, str]
    root: _SegmentNodeFields
    seen: dict[str, SeenFields]
    written: dict[str, Written] = {}


def comparison_fields(
    finding: ComparisonFinding, whole: Change, segments: Sequence[Segment]
) -> ComparisonFields:
    between = finding.between
    named = [(column, finding.seen[column.name].categories or ()) for column in finding.columns]
    return ComparisonFields(
        positive=None if finding.event is None else finding.fit_info.outcome.json[finding.event],
        between=between.name,
        baseline=to_json(between.type, finding.sides[0]),
        other=to_json(between.type, finding.sides[1]),
        **asdict(whole),
        segments=[{"leaf": s.leaf, "sql": s.sql, "words": s.words} | asdict(s) for s in segments],
        dropped=finding.dropped,
        types={column.name: str(column.type) for column in (between, *finding.columns)},
        root=_node_fields(finding.root),
        seen=seen_fields(finding.columns, finding.seen),
        written=written_fields([*named, (between, finding.sides)]),
    )


def _node_fields(node: SegmentNode) -> _SegmentNodeFields:
    sides = [_SideFields(**asdict(cell)) for cell in node.cells]
    if not (question := node.question):
        return _SegmentNodeFields(sides=sides)
    value_type = question.column.type
    assert question.kind not in ("multiway", "none")
    return _SegmentNodeFields(
        sides=sides,
        feature=question.column.name,
        kind=question.kind,
        threshold=to_json(value_type, question.threshold),
        lower=to_json(value_type, question.lower),
        upper=to_json(value_type, question.upper),
        categories=[[to_json(value_type, n) for n in branch] for branch in question.categories],
        missing=question.missing,
        missing_seen=question.missing_seen,
        children=list(map(_node_fields, node.children)),
    )


def read_comparison(parsed: Any, fit_info: FitInfo) -> ComparisonFinding:
    fields = decoded(parsed, ComparisonFields)
    is_rate = bool(fit_info.outcome.classes)
    require(is_rate == (fields.positive is not None), "its event does not suit its classes")
    columns = read_columns(fields.types, fields.written, fit_info.na)
    between = columns.pop(fields.between)
    sides = tuple(from_json(between.type, side) for side in (fields.baseline, fields.other))
    require(sides[0] != sides[1], "it does not have two sides")
    finding = ComparisonFinding(
        root=_read_node(fields.root, columns, is_rate, 0),
        fit_info=fit_info,
        between=between,
        sides=sides,
        event=fit_info.read_event(fields.positive) if is_rate else None,
        dropped=fields.dropped,
        seen=read_seen(fields.seen, columns),
    )
    for side in range(2):
        require(any(leaf.cells[side].rows for leaf in finding.leaves), "a side has no rows")
    return finding


def _read_cell(fields: _SideFields, is_rate: bool) -> Cell:
    mean = decoded(fields.mean, float) if fields.rows else None
    require(not is_rate or 0 <= (mean or 0) <= 1, "a rate is not between 0 and 1")
    return Cell(fields.rows, mean, float(fields.std), fields.row_weight)


def _read_node(
    fields: _SegmentNodeFields, columns: dict[str, Column], is_rate: bool, depth: int
) -> SegmentNode:
    check_depth(depth)
    cells = [_read_cell(side, is_rate) for side in fields.sides]
    require(len(cells) == 2 and any(cell.rows for cell in cells), "a segment lacks its sides")
    children = [_read_node(child, columns, is_rate, depth + 1) for child in fields.children]
    if not children:
        require(fields.kind is None, "a segment has a question but no children")
        return SegmentNode(cells)
    if None in (fields.feature, fields.kind, fields.missing, fields.missing_seen):
        raise ValueError("a segment's question lacks its feature, kind, missing or missing_seen")
    assert fields.feature is not None and fields.kind and fields.missing
    question = read_question(
        columns[fields.feature],
        fields.kind,
        rows=[sum(cell.rows for cell in child.cells) for child in children],
        ends=(fields.threshold, fields.lower, fields.upper),
        categories=fields.categories or (),
        missing=fields.missing,
        missing_seen=bool(fields.missing_seen),
    )
    return SegmentNode(cells, question, children)
