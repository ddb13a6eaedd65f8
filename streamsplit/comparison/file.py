"""The saved form of a comparison. docs/compare.md describes it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.segment import Cell, Change, Segment, SegmentNode
from streamsplit.comparison.sum_cells import SumCell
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
from streamsplit.table.products import DD, PRODUCTS, YY, D
from streamsplit.tree.skeleton import check_depth, read_question
from streamsplit.values.public import from_json, to_json
from streamsplit.values.types import Column

COMPARISON = ModelKind("comparison", "a comparison", newest_format=2, answer_first=True)


class _SideFields(FileFields, kw_only=True):
    """One side's rows in a node."""

    rows: Count
    mean: Finite | UnsetType | None = UNSET
    std: Count | UnsetType = UNSET
    row_weight: Positive
    sums: Annotated[list[Finite], Meta(min_length=PRODUCTS, max_length=PRODUCTS)] | None = None
    """For a total or a ratio, in place of the mean and `std`."""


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


class _DaysFields(FileFields, kw_only=True):
    """The days of a table of totals."""

    column: str
    of_sides: Annotated[list[Annotated[int, Meta(gt=0)]], Meta(min_length=2, max_length=2)]


class ComparisonFields(FileFields, kw_only=True):
    """A comparison's own fields."""

    positive: JsonValue
    between: str
    baseline: JsonValue
    other: JsonValue
    metric: Literal["mean", "ratio", "total"] = "mean"
    per: str | None = None
    days: _DaysFields | None = None
    rows: Derived = UNSET
    per_total: Derived = UNSET
    mean: Derived = UNSET
    total: Derived = UNSET
    difference: Derived = UNSET
    relative: Derived = UNSET
    interval: Derived = UNSET
    rate_effect: Derived = UNSET
    mix_effect: Derived = UNSET
    volume_effect: Derived = UNSET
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
        metric="total" if finding.is_total else "ratio" if finding.is_summed else "mean",
        per=finding.per,
        days=finding.days and _DaysFields(column=finding.days[0], of_sides=list(finding.days[1])),
        **whole.figures(),
        segments=[{"leaf": s.leaf, "sql": s.sql, "words": s.words} | s.figures() for s in segments],
        dropped=finding.dropped,
        types={column.name: str(column.type) for column in (between, *finding.columns)},
        root=_node_fields(finding.root),
        seen=seen_fields(finding.columns, finding.seen),
        written=written_fields([*named, (between, finding.sides)]),
    )


def _side_fields(cell: Cell) -> _SideFields:
    if isinstance(cell, SumCell):
        return _SideFields(rows=cell.rows, row_weight=cell.row_weight, sums=list(cell.products))
    return _SideFields(**asdict(cell))


def _node_fields(node: SegmentNode) -> _SegmentNodeFields:
    sides = list(map(_side_fields, node.cells))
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
    is_summed = fields.metric != "mean"
    require((fields.metric == "ratio") == (fields.per is not None), "its per does not suit it")
    require(not (is_rate and is_summed), "it adds up classes")
    columns = read_columns(fields.types, fields.written, fit_info.na)
    between = columns.pop(fields.between)
    sides = tuple(from_json(between.type, side) for side in (fields.baseline, fields.other))
    require(sides[0] != sides[1], "it does not have two sides")
    finding = ComparisonFinding(
        root=_read_node(
            fields.root, columns, _read_sums if is_summed else partial(_read_cell, is_rate), 0
        ),
        fit_info=fit_info,
        between=between,
        sides=sides,
        event=fit_info.read_event(fields.positive) if is_rate else None,
        dropped=fields.dropped,
        seen=read_seen(fields.seen, columns),
        per=fields.per,
        days=(fields.days.column, fields.days.of_sides) if fields.days else None,
        is_total=fields.metric == "total",
    )
    for side in range(2):
        require(any(leaf.cells[side].rows for leaf in finding.leaves), "a side has no rows")
    return finding


def _read_sums(fields: _SideFields) -> Cell:
    sums = decoded(fields.sums, list[float])
    require(min(sums[D], sums[YY], sums[DD]) >= 0, "a sum is negative that cannot be")
    return SumCell.of(fields.rows, sums, fields.row_weight)


def _read_cell(is_rate: bool, fields: _SideFields) -> Cell:
    mean = decoded(fields.mean, float) if fields.rows else None
    require(not is_rate or 0 <= (mean or 0) <= 1, "a rate is not between 0 and 1")
    return Cell(fields.rows, mean, decoded(fields.std, float), fields.row_weight)


def _read_node(
    fields: _SegmentNodeFields,
    columns: dict[str, Column],
    read_cell: Callable[[_SideFields], Cell],
    depth: int,
) -> SegmentNode:
    check_depth(depth)
    cells = list(map(read_cell, fields.sides))
    require(len(cells) == 2 and any(cell.rows for cell in cells), "a segment lacks its sides")
    children = [_read_node(child, columns, read_cell, depth + 1) for child in fields.children]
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
