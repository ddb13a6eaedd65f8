"""The saved form of bins. docs/scorecards.md describes it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta

from streamsplit import limits
from streamsplit.bins.layout import BinLayout
from streamsplit.bins.woe import Bin, BinKind
from streamsplit.modelfile.fields import (
    Count,
    Derived,
    FileFields,
    Finite,
    JsonValue,
    Positive,
    Proportion,
    require,
)
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.modelfile.notes import Written, read_columns, written_fields
from streamsplit.options import Missing, Trend
from streamsplit.values.public import from_json, to_json
from streamsplit.values.types import Plain

BINS = ModelKind("bins", "a set of bins", newest_format=3)
BINNING = ModelKind("binning", "a binning", newest_format=3)
_KINDS = get_args(BinKind)


def format_for(layouts: Sequence[BinLayout]) -> int:
    """Returns the file format that these layouts need.

    A release that knows nothing of merged or neutral bins must refuse them, and may read the rest.
    """
    if any(layout.neutral for layout in layouts):
        return 3
    return 2 if any(layout.merged for layout in layouts) else 1


class BinFields(FileFields, kw_only=True):
    """One bin. It has `points` in a scorecard."""

    range: Derived = UNSET
    sql: Derived = UNSET
    counts: list[Count]
    rows: Derived = UNSET
    share: Derived = UNSET
    event_rate: Derived = UNSET
    woe: Derived = UNSET
    iv: Derived = UNSET
    kind: BinKind
    categories: list[JsonValue] | None
    neutral: bool = False
    points: int | None = None


class _MergedFields(FileFields):
    """A special value, or null for the missing ones, and the bin that it joined."""

    value: JsonValue
    bin: int


class BinsFields(FileFields, kw_only=True):
    """The bins of one feature. It has `selected` in a binning."""

    feature: str
    classes: Derived = UNSET
    positive: JsonValue = UNSET
    cuts: list[JsonValue]
    bins: list[BinFields]
    iv: Derived = UNSET
    type: str
    method: Literal["mdl", "optimal", "given"]
    trend: Trend | None
    exact: bool
    neighbours: list[list[JsonValue]]
    unseen_specials: list[JsonValue]
    missing: Missing
    unseen_woe: Finite | None
    merged: list[_MergedFields] = []
    merged_missing_share: Proportion | None = None
    searched_parts: Annotated[int, Meta(ge=1, le=limits.CATEGORIES + 1)] | None = None
    iv_lost_to_trend: Positive | None = None
    reason: str | None = None
    written: dict[str, Written] = {}
    selected: Derived = UNSET


class BinningFields(FileFields):
    """A binning's own fields."""

    positive: JsonValue
    min_iv: Count
    features: list[BinsFields]


def layout_fields(layout: BinLayout, bins: Sequence[Bin]) -> dict[str, Any]:
    """Returns those fields of `BinsFields` that follow from the layout."""
    column = layout.column

    def listed(values: Sequence[Plain]) -> list[JsonValue]:
        return [to_json(column.type, value) for value in values]

    named = chain(*layout.groups, layout.all_specials)
    return {
        "feature": column.name,
        "cuts": listed(layout.cuts),
        "bins": [
            BinFields(
                **vars(replace(entry, categories=listed(test.among or ()) or None)),
                neutral=number in layout.neutral,
            )
            for number, (entry, test) in enumerate(zip(bins, layout.tests(), strict=True))
        ],
        "type": "null" if layout.reason else str(column.type),
        "method": layout.method,
        "trend": layout.trend,
        "exact": layout.exact,
        "neighbours": list(map(listed, layout.neighbours)),
        "unseen_specials": listed(layout.unseen_specials),
        "merged": [_MergedFields(to_json(column.type, v), number) for v, number in layout.merged],
        "merged_missing_share": layout.merged_missing_share if layout.merged else None,
        "searched_parts": layout.searched_parts,
        "iv_lost_to_trend": layout.iv_lost_to_trend,
        "reason": layout.reason,
        "written": {} if layout.reason else written_fields([(column, named)]),
    }


def keeps_sides(fields: BinsFields, event: int) -> bool:
    """Returns False for an older file in which half a row turned a bin's WoE round.

    A regression may have been fitted to that WoE, so the model goes on giving it.
    """
    return not any(
        isinstance(entry.woe, float)
        and entry.woe
        and len(entry.counts) == 2
        and not entry.counts[event if entry.woe < 0 else 1 - event]
        for entry in fields.bins
    )


def read_layout(fields: BinsFields, fit_info: FitInfo) -> BinLayout:
    [column] = read_columns({fields.feature: fields.type}, fields.written, fit_info.na).values()

    def values(listed: Sequence[JsonValue] | None) -> tuple[Any, ...]:
        return tuple(from_json(column.type, value) for value in listed or ())

    kinds = [entry.kind for entry in fields.bins]
    specials = [values(entry.categories) for entry in fields.bins if entry.kind == "special"]
    require(all(len(value) == 1 for value in specials), "a bin has the wrong values")
    layout = BinLayout(
        column=column,
        cuts=values(fields.cuts),
        neighbours=tuple(map(values, fields.neighbours)),
        groups=tuple(values(b.categories) for b in fields.bins if b.kind == "categories"),
        has_ranges="range" in kinds,
        specials=tuple(chain(*specials)),
        unseen_specials=values(fields.unseen_specials),
        has_missing="missing" in kinds,
        merged=tuple(
            (None if m.value is None else from_json(column.type, m.value), m.bin)
            for m in fields.merged
        ),
        merged_missing_share=fields.merged_missing_share or 0.0,
        counts=[fit_info.read_counts(entry.counts) for entry in fields.bins],
        method=fields.method,
        trend=fields.trend,
        exact=fields.exact,
        reason=fields.reason,
        searched_parts=fields.searched_parts,
        iv_lost_to_trend=fields.iv_lost_to_trend,
        neutral=tuple(number for number, entry in enumerate(fields.bins) if entry.neutral),
    )
    _check_layout(layout, kinds)
    return layout


def _check_layout(layout: BinLayout, kinds: list[BinKind]) -> None:
    cuts: Any = layout.cuts
    require(
        kinds == sorted(kinds, key=_KINDS.index) and kinds.count("missing") <= 1,
        "its bins are out of order",
    )
    require(
        all(0 <= number < len(kinds) for _, number in layout.merged),
        "a value joins a bin that is not there",
    )
    listed: list[Plain | None] = [*chain(*layout.groups), *layout.specials, *layout.unseen_specials]
    listed += [value for value, _ in layout.merged] + [None] * layout.has_missing
    require(len(set(listed)) == len(listed), "a value is in two bins")
    require(all(layout.groups), "a bin has the wrong values")
    require(
        kinds.count("range") in (len(cuts) + 1, *([] if cuts else [0])),
        "its cuts do not match its bins",
    )
    require(
        not layout.has_ranges or (layout.column.type.ordered and not layout.groups),
        "it has ranges but no order",
    )
    require(list(cuts) == sorted(set(cuts)), "its cuts are not in order")
    require(len(layout.neighbours) in (0, len(cuts)), "its cuts do not match their neighbours")
    for cut, (lower, upper) in zip(cuts, layout.neighbours, strict=False):
        require(lower <= cut < upper, "a cut is not between its neighbours")
    require(
        any(map(any, layout.counts)) != bool(layout.reason), "a feature has no rows, and no reason"
    )
