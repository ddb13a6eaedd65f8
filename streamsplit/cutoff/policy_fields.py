"""The parts of a cut-off's file that only a policy has."""

from typing import Any

from streamsplit.cutoff.finding import Band, RivalCut, Sharing
from streamsplit.cutoff.objective import CutoffKind
from streamsplit.modelfile.fields import (
    Count,
    FileFields,
    Finite,
    JsonValue,
    encoded,
    read_ends,
    require,
)
from streamsplit.values.public import from_json, to_json
from streamsplit.values.types import Column, Plain

ENDS = ("threshold", "lower", "upper")


class RivalFields(FileFields, kw_only=True):
    """The cut that a policy is measured against."""

    kind: CutoffKind
    threshold: JsonValue
    lower: JsonValue
    upper: JsonValue
    value: Finite | None
    tp: Count
    fp: Count
    spread: list[JsonValue] | None = None
    reason: str | None = None


class BandFields(FileFields, kw_only=True):
    """The rows that are reviewed, and the cut at their far end."""

    kind: CutoffKind
    lower: JsonValue
    upper: JsonValue
    events: Count
    others: Count


class SharingFields(FileFields):
    """The objective over all the groups, and a value that no other cuts pass."""

    value: Count
    bound: Count
    groups: int


def ends_fields(column: Column, cut: Any) -> dict[str, Any]:
    """Returns the kind of a cut, its threshold and the values either side."""
    return {"kind": cut.kind} | {name: to_json(column.type, getattr(cut, name)) for name in ENDS}


def read_cut(column: Column, fields: Any, threshold: JsonValue) -> dict[str, Any]:
    """Reads what `ends_fields` wrote."""
    ends = [None] * len(ENDS)
    if fields.kind == "threshold":
        ends = read_ends(column, threshold, fields.lower, fields.upper)
    return {"kind": fields.kind, **dict(zip(ENDS, ends, strict=True))}


def spread_fields(column: Column, spread: tuple[Plain, Plain] | None) -> list[Any] | None:
    return [to_json(column.type, end) for end in spread] if spread else None


def read_spread(column: Column, fields: list[JsonValue] | None, threshold: Any) -> Any:
    if fields is None:
        return None
    spread: Any = tuple(from_json(column.type, end) for end in fields)
    require(
        len(spread) == 2 and spread[0] <= threshold <= spread[1],
        "its spread is not round its threshold",
    )
    return spread


def rival_fields(column: Column, rival: RivalCut | None) -> RivalFields | None:
    if rival is None:
        return None
    fields = vars(rival) | ends_fields(column, rival)
    fields["spread"] = spread_fields(column, rival.spread)
    return RivalFields(**fields)


def read_rival(column: Column, fields: RivalFields | None) -> RivalCut | None:
    if fields is None:
        return None
    cut = read_cut(column, fields, fields.threshold)
    is_none = fields.kind == "none"
    require((fields.reason if is_none else fields.value) is not None, "a cut has no value")
    return RivalCut(
        **cut,
        value=fields.value,
        tp=fields.tp,
        fp=fields.fp,
        spread=read_spread(column, fields.spread, cut["threshold"]),
        reason=fields.reason,
    )


def band_fields(column: Column, band: Band) -> dict[str, Any]:
    """Returns the fields `review_threshold` and `review`."""
    cut = ends_fields(column, band)
    return {
        "review_threshold": cut.pop("threshold"),
        "review": BandFields(**cut, events=band.events, others=band.others),
    }


def read_band(column: Column, fields: BandFields | None, threshold: JsonValue) -> Band | None:
    if fields is None:
        return None
    return Band(**read_cut(column, fields, threshold), events=fields.events, others=fields.others)


def read_sharing(fields: SharingFields | None, exact: bool | None) -> Sharing | None:
    require((fields is None) == (exact is None), "it lacks a field of its shared budget")
    return None if fields is None else Sharing(**encoded(fields), exact=bool(exact))
