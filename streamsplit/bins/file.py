"""The saved form of one feature's bins. docs/models.md describes it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, get_args

from streamsplit.bins.evidence import BinKind
from streamsplit.bins.layout import BinLayout
from streamsplit.modelfile import fields as read
from streamsplit.modelfile.fields import require, typed
from streamsplit.modelfile.header import Basis
from streamsplit.modelfile.notes import notes_field, read_columns
from streamsplit.options import Missing, Trend
from streamsplit.values.public import from_json, to_json

FORMAT = 2
_KINDS = get_args(BinKind)


def format_for(layouts: Sequence[BinLayout]) -> int:
    """A release that knows nothing of merged bins must refuse them, and may read all others."""
    return FORMAT if any(layout.merged for layout in layouts) else 1


def layout_fields(
    layout: BinLayout, drops_missing: bool, unseen_woe: float | None
) -> dict[str, Any]:
    value_type = layout.column.type
    named = chain(*layout.groups, layout.all_specials)
    merged = [{"value": to_json(value_type, value), "bin": own} for value, own in layout.merged]
    return {
        "type": "null" if layout.reason else str(value_type),
        "method": layout.method,
        "trend": layout.trend,
        "exact": layout.exact,
        "neighbours": [[to_json(value_type, end) for end in ends] for ends in layout.neighbours],
        "unseen_specials": [to_json(value_type, value) for value in layout.unseen_specials],
        "missing": "drop" if drops_missing else "best",
        "unseen_woe": unseen_woe,
        **(
            {"merged": merged, "merged_missing_share": layout.merged_missing_share}
            if merged
            else {}
        ),
        **({"reason": layout.reason} if layout.reason else notes_field([(layout.column, named)])),
    }


def keeps_sides(fields: Any, event: int) -> bool:
    """False for an older file in which half a row turned a bin's WoE round.

    A regression may have been fitted to that WoE, so the model goes on giving it.
    """
    for entry in fields["bins"]:
        woe = entry.get("woe")
        if (
            isinstance(woe, float)
            and woe
            and len(entry["counts"]) == 2
            and not entry["counts"][event if woe < 0 else 1 - event]
        ):
            return False
    return True


def read_layout(fields: Any, basis: Basis) -> tuple[BinLayout, bool, float | None]:
    """The file's SQL, shares, WoE and IV are worked out anew, from its counts."""
    [column] = read_columns(
        {typed(fields, dict)["feature"]: fields["type"]}, fields, basis
    ).values()

    def values(listed: Any) -> tuple[Any, ...]:
        return tuple(from_json(column.type, value) for value in typed(listed, list))

    bins = [typed(entry, dict) for entry in typed(fields["bins"], list)]
    kinds = [read.one_of(entry["kind"], _KINDS, "kind of bin") for entry in bins]
    require(
        kinds == sorted(kinds, key=_KINDS.index) and kinds.count("missing") <= 1,
        "its bins are out of order",
    )
    groups, specials = (
        [values(b["categories"]) for b in bins if b["kind"] == kind] for kind in _KINDS[1:3]
    )
    cuts = values(fields["cuts"])
    neighbours = tuple(map(values, typed(fields["neighbours"], list)))
    unseen_specials = values(fields["unseen_specials"])
    merged = tuple(
        (
            None if own["value"] is None else from_json(column.type, own["value"]),
            typed(own["bin"], int),
        )
        for own in (typed(entry, dict) for entry in typed(fields.get("merged", []), list))
    )
    require(all(0 <= own < len(bins) for _, own in merged), "a value joins a bin that is not there")
    listed = list(chain(*groups, *specials, unseen_specials, (value for value, _ in merged)))
    listed += [None] * kinds.count("missing")
    require(len(set(listed)) == len(listed), "a value is in two bins")
    require(
        all(groups) and all(len(value) == 1 for value in specials), "a bin has the wrong values"
    )
    require(
        kinds.count("range") in (len(cuts) + 1, *([] if cuts else [0])),
        "its cuts do not match its bins",
    )
    require(
        "range" not in kinds or (column.type.ordered and not groups), "it has ranges but no order"
    )
    require(list(cuts) == sorted(set(cuts)), "its cuts are not in order")
    require(len(neighbours) in (0, len(cuts)), "its cuts do not match their neighbours")
    for cut, (lower, upper) in zip(cuts, neighbours, strict=False):
        require(lower <= cut < upper, "a cut is not between its neighbours")
    layout = BinLayout(
        column=column,
        cuts=cuts,
        neighbours=neighbours,
        groups=tuple(groups),
        has_ranges="range" in kinds,
        specials=tuple(chain(*specials)),
        unseen_specials=unseen_specials,
        has_missing="missing" in kinds,
        merged=merged,
        merged_missing_share=read.number(fields.get("merged_missing_share", 0.0), 0, 1),
        counts=[read.read_counts(entry["counts"], basis) for entry in bins],
        method=read.one_of(fields["method"], ("mdl", "optimal", "given"), "method"),
        trend=read.one_of(fields["trend"], (None, *get_args(Trend)), "trend"),
        exact=typed(fields["exact"], bool),
        reason=typed(fields["reason"], str) if "reason" in fields else None,
    )
    require(
        any(map(any, layout.counts)) != bool(layout.reason), "a feature has no rows, and no reason"
    )
    drops_missing = (
        read.one_of(fields["missing"], get_args(Missing), "way with missing values") == "drop"
    )
    return (
        layout,
        drops_missing,
        None if fields["unseen_woe"] is None else float(read.number(fields["unseen_woe"])),
    )
