"""Plain counts of the rows under some keys, with summaries of columns of numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from streamsplit.engines.protocol import carrier_dtype
from streamsplit.search.request import (
    Carried,
    Counter,
    Draw,
    Grouping,
    GroupKey,
    Lines,
    Part,
    Request,
    RowPlan,
    Value,
    is_missing,
)
from streamsplit.search.terms import SQUARED_SIZES, Extreme, Formula, Listed, Number, PerPart, Sum
from streamsplit.values.conditions import Condition, Route, first_passed
from streamsplit.values.types import Array, Column


@dataclass(frozen=True)
class Summary:
    """The totals and extremes of one column of numbers. Each array is (lines,)."""

    total: Array
    squares: Array
    """The total of squares, for weights or where the request asked for it; otherwise 0."""
    cubes: Array
    fourths: Array
    """The total of fourth powers. Like `cubes`, it is there only with centres."""
    invalid: Array
    """How many are missing, NaN or infinite."""
    least: Array
    least_positive: Array
    """The least value above 0; only for weights."""
    greatest: Array
    fraction: Array
    """The largest fractional part; 0 for a column that is also the flagged key."""

    def __getitem__(self, which: Array) -> "Summary":
        return Summary(**{name: array[which] for name, array in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class CrosstabRequest:
    """Counts the rows of each combination of keys, in one scan."""

    keys: Sequence[Column]
    most: int
    """The reply is cut short at this many lines."""
    weight: Column | None = None
    required: Sequence[Column] = ()
    """Rows that lack one of these are left out."""
    tests: Sequence[Condition] = ()
    """Rows that fail one of these are left out."""
    routes: Sequence[Route] = (0,)
    """Each row is counted once for each of these, under the part that it leads to."""
    joint: Sequence[Route] = ()
    """The parts of these are further keys, beside each of `routes`."""
    measured: Sequence[Column] = ()
    """Summarised over the rows whose weight is not 0. Their totals are weighted."""
    centres: Sequence[float] = ()
    """For each part of the first route, what to subtract from the measured values first."""
    with_squares: bool = False
    """Whether the measured values' squares are wanted, though there are no centres."""
    further: Sequence[Number] = ()
    """Numbers to add up as they are, with no weight."""
    draw: Draw | None = None
    ordered: bool = False
    """Whether a reply that is cut short must have the first keys in order."""
    last_key_is_flag: bool = False
    """If so, only whether that key is missing tells lines apart, and not its value."""


@dataclass(frozen=True, kw_only=True)
class Crosstab:
    """One line for each route, part and combination of keys. Each array is (lines,)."""

    route: Array
    part: Array
    """The part that the route leads to; NO_PART where it leads nowhere."""
    joint: list[Array]
    """The part of each joint route, likewise."""
    keys: list[Carried]
    rows: Array
    weights: Summary | None = None
    measured: Sequence[Summary] = ()
    further: Array
    """(numbers, lines): the totals of the request's `further`."""

    @property
    def weight(self) -> Array:
        return self.weights.total if self.weights else self.rows

    @property
    def row_weight(self) -> Array:
        """What one row of each line weighs as evidence: Σw² / Σw."""
        if not self.weights:
            return np.ones(len(self.rows))
        total = self.weights.total
        squares = self.weights.squares
        # Weights too large or small to be squared give 0, so their mean must do.
        mean = total / np.maximum(self.rows, 1)
        is_squared = (squares > 0) & (self.weights.greatest < SQUARED_SIZES[1])
        return np.asarray(np.divide(squares, total, out=mean, where=is_squared))


def by_sides(request: CrosstabRequest, sides: Listed) -> CrosstabRequest:
    """Keeps the rows of two sides, and makes each side a part."""
    tests = [Condition(sides.column, among=(side,)) for side in sides.values]
    return replace(
        request,
        tests=[Condition(sides.column, among=sides.values)],
        routes=[first_passed(tests, range(2))],
    )


def count_crosstab(engine: Counter, request: CrosstabRequest) -> Crosstab:
    summaries = [_column_measures(column, request) for column in request.measured]
    if request.weight:
        squares = Sum(Formula("square", request.weight))
        least_positive = Extreme("min", Formula("if_positive", request.weight, request.weight))
        summaries.append(
            _measures(request.weight) | {"least_positive": least_positive, "squares": squares}
        )
    measures = [measure for summary in summaries for measure in summary.values()]
    sums = (Sum(), *(m for m in measures if isinstance(m, Sum)), *map(Sum, request.further))
    extremes = tuple(measure for measure in measures if isinstance(measure, Extreme))
    keys: list[GroupKey] = [Value(column) for column in request.keys]
    if request.last_key_is_flag:
        keys[-1] = is_missing(request.keys[-1])
    keys += map(Part, request.joint)
    is_routed = list(request.routes) != [0]
    keys_by_route = (
        [(*keys, Part(route)) for route in request.routes] if is_routed else [tuple(keys)]
    )
    names = ", ".join(column.name for column in (*request.keys, *request.measured))
    route, lines = _gathered(
        engine,
        Request(
            RowPlan(sums, (*map(Condition, request.required), *request.tests), draw=request.draw),
            tuple(
                Grouping(route_keys, extremes, ordered=request.ordered, most=request.most)
                for route_keys in keys_by_route
            ),
            f"counting the rows of {'each part' if is_routed else names}",
            most=request.most,
        ),
    )
    arrays = dict(zip((*sums, *extremes), (*lines.sums, *lines.extremes), strict=True))
    blank = {field.name: np.zeros(len(lines)) for field in fields(Summary)}
    found = [
        Summary(**blank | {name: arrays[measure] for name, measure in summary.items()})
        for summary in summaries
    ]
    return Crosstab(
        route=route,
        part=lines.keys[-1].values if is_routed else np.zeros_like(route),
        joint=[key.values for key in lines.keys[len(request.keys) : len(keys)]],
        keys=lines.keys[: len(request.keys)],
        rows=lines.sums[0].astype(np.int64),
        weights=found[-1] if request.weight else None,
        measured=found[: len(request.measured)],
        further=lines.sums[len(sums) - len(request.further) :],
    )


def stream_totals(
    engine: Counter,
    keys: Sequence[GroupKey],
    weight: Column | None,
    consume: Callable[[Lines], None],
    further: Sequence[Sum] = (),
) -> None:
    """Streams each combination of keys once, with its rows or weight, in bounded memory.

    The lines come in order of their value keys, and have any `further` sums after the first.
    """
    is_ordered = any(isinstance(key, Value) for key in keys)
    grouping = Grouping(tuple(keys), ordered=is_ordered)
    request = Request(
        RowPlan((Sum(weight), *further)), (grouping,), "counting values", bounded=False
    )
    engine.count(request, lambda _, lines: consume(lines))


def _measures(value: Number) -> dict[str, Sum | Extreme]:
    """Returns the measures of a value, by the field of a `Summary` that each fills."""
    return {
        "total": Sum(Formula("times_or_zero", value)),
        "invalid": Sum(Formula("is_invalid", value)),
        "least": Extreme("min", value),
        "greatest": Extreme("max", value),
        "fraction": Extreme("max", Formula("fraction", value)),
    }


def _column_measures(column: Column, request: CrosstabRequest) -> dict[str, Sum | Extreme]:
    value: Number = column
    if request.centres:
        value = Formula("minus", column, PerPart(request.routes[0], tuple(request.centres)))
    measures = _measures(value)
    weighted = [value]
    if request.weight:
        invalid = Formula("if_positive", request.weight, Formula("is_invalid", value))
        value = Formula("if_positive", request.weight, value)
        weighted = [request.weight, value]
        measures = _measures(value)
        measures["total"] = Sum(Formula("times_or_zero", *weighted))
        measures["invalid"] = Sum(Formula("times_or_zero", invalid))
    if request.last_key_is_flag and column == request.keys[-1]:
        # This is a numeric target, whose fractions nobody needs.
        del measures["fraction"]
    if request.centres or request.with_squares:
        measures["squares"] = Sum(Formula("times_or_zero", *weighted, value))
    if request.centres:
        square = Formula("square", value)
        measures["cubes"] = Sum(Formula("times_or_zero", *weighted, square))
        measures["fourths"] = Sum(
            Formula("times_or_zero", *weighted[:-1], Formula("square", square))
        )
    return measures


def _gathered(engine: Counter, request: Request) -> tuple[Array, Lines]:
    """Collects the reply to groupings of one shape, cut at `request.most`.

    Returns each line's grouping, and the lines.
    """
    first = request.groupings[0]
    none = np.zeros(0, np.int64)
    dtypes = [
        carrier_dtype(k.column.type) if isinstance(k, Value) else np.int64 for k in first.keys
    ]
    keys = [Carried(np.zeros(0, dtype), np.zeros(0, bool)) for dtype in dtypes]
    sums = np.zeros((len(request.plan.sums), 0))
    extremes = [np.zeros(0) for _ in first.extremes]
    pieces = [Lines(slot=none, label=none, keys=keys, sums=sums, extremes=extremes)]
    positions = [none]
    held = 0

    def hold(position: int, lines: Lines) -> None:
        nonlocal held
        if request.most is None or held < request.most:
            pieces.append(lines)
            positions.append(np.full(len(lines), position))
            held += len(lines)

    engine.count(request, hold)
    sums = np.concatenate([piece.sums for piece in pieces], axis=1)
    # With no keys, SQL gives a line even for no rows.
    kept = np.flatnonzero(sums[0])[: request.most]

    def joined(arrays: Sequence[Array]) -> Array:
        return np.asarray(np.concatenate(arrays)[kept])

    keys = [
        Carried(joined([key.values for key in same]), joined([key.missing for key in same]))
        for same in zip(*(piece.keys for piece in pieces), strict=True)
    ]
    extremes = list(map(joined, zip(*(piece.extremes for piece in pieces), strict=True)))
    zeros = np.zeros_like(kept)
    lines = Lines(slot=zeros, label=zeros, keys=keys, sums=sums[:, kept], extremes=extremes)
    return joined(positions), lines
