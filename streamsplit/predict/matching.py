"""Finds a model's columns in another source, and restates its routes in terms of those."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, UsageError, flag
from streamsplit.sources.base import Needs, Source, find_column
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.opening import open_columns
from streamsplit.values.conditions import (
    Condition,
    CutLookup,
    FirstMatch,
    Fork,
    Route,
    Total,
    conditions_of,
    first_match,
)
from streamsplit.values.public import from_text
from streamsplit.values.types import FLOAT64, NUMBERS, Column, Notation, Plain, Spellings, ValueType

_YES_AND_NO = frozenset(["yes", "no"])
_DAY = 86_400 * 10**9


def columns_of(routes: Sequence[Route]) -> list[Column]:
    return list(dict.fromkeys(test.column for route in routes for test in conditions_of(route)))


def _categories(routes: Sequence[Route]) -> dict[Column, set[Plain]]:
    """Returns each column of the routes, and the values of it that they name."""
    known: dict[Column, set[Plain]] = {}
    for route in routes:
        for test in conditions_of(route):
            known.setdefault(test.column, set()).update(test.among or (), test.not_among)
    return known


def text_needs(known: dict[int, set[Plain]]) -> Needs:
    """Says how to read a text file's columns so that they give the categories a model knows."""
    # Yes and no match in any case, if the reader is left to see them for what they are.
    kept = {index: names for index, names in known.items() if not names <= _YES_AND_NO}
    codes = {
        i for i, names in kept.items() if all(from_text(FLOAT64, str(n)) is not None for n in names)
    }
    padded = {i: [n for n in map(str, names) if n != n.strip()] for i, names in kept.items()}
    return Needs(
        (),
        categorical=frozenset(known),
        codes=frozenset(codes),
        text=frozenset(kept) - codes,
        padded=padded,
    )


def with_routes(opened: Source, routes: Sequence[Route], needs: Needs) -> Needs:
    """Adds the routes' columns to `needs`, to be read as the model's own were."""
    known = _categories(routes)
    places = {column: find_column(opened.names, column.name) for column in known}
    asked = frozenset(places.values())
    labels = {places[column]: names for column, names in known.items() if column.type.textual}
    text = text_needs(labels)
    # A reader leaves the case of a copied yes or no alone.
    retyped = asked - (frozenset(labels) - text.text - text.codes)
    return replace(
        needs,
        columns=tuple(sorted(asked | set(needs.columns))) or (0,),
        categorical=needs.categorical | text.categorical,
        codes=needs.codes | text.codes,
        text=(needs.text - asked) | text.text,
        copied=needs.copied - retyped,
        # With no other column to tell rows by, each must keep its place.
        keeps_empty_rows=len(asked) == len(opened.names) and bool(needs.copied),
        padded={**needs.padded, **text.padded},
        notations={**needs.notations, **{i: column.notation for column, i in places.items()}},
    )


def matched(
    opened: Source, routes: Sequence[Route], needs: Needs, na: Sequence[str]
) -> tuple[Engine, dict[int, Column], list[Route]]:
    """Opens the source for the routes' columns and for `needs`."""
    known = _categories(routes)
    places = {column: find_column(opened.names, column.name) for column in known}
    engine, found = open_columns(opened, with_routes(opened, routes, needs), na)
    columns: dict[Column, Column | None] = {}
    for trained, index in places.items():
        given = found[index]
        check_alike(trained.notation, given, opened)
        given.check_usable()
        if given.type.family != "null" and _comparable(trained.type, given.type):
            columns[trained] = replace(given, spellings=_spellings(trained, given, known[trained]))
        elif given.type.family == "null" or _is_all_missing(engine, given):
            # pandas and text files give an empty column whatever type they like.
            columns[trained] = None
        else:
            raise DataError(
                f"column {trained.name!r} is {given.type} here, but the model was made on "
                f"{trained.type}; cast it"
            )
    return engine, found, [_restated(route, columns) for route in routes]


def _spellings(trained: Column, given: Column, names: set[Plain]) -> Spellings:
    """Returns the model's spellings. Yes and no also match in any case, as in one text file."""
    if trained.type.family == "float" and given.type.family != "float":
        return {}
    spellings = dict(trained.spellings)
    if given.type.family == "float":
        spellings |= given.spellings
    folded = {str(name).lower() for name in names}
    if trained.type.textual and len(folded) == len(names) and folded <= _YES_AND_NO:
        for name in map(str, names):
            cases = map("".join, product(*zip(name.lower(), name.upper(), strict=True)))
            spellings[name] = (*spellings.get(name, ()), *cases)
    return spellings


def check_alike(then: Notation, given: Column, opened: Source) -> None:
    """Refuses a column whose values may be on another scale than the model's own were."""
    if_prepared = f"give an empty {flag('--query')}"
    if then.from_query and opened.query is None:
        raise UsageError(
            f"the model was made with a {flag('--query')} that gave {given.name!r} new values; "
            f"give it again (the model's file has it under made) or, if these rows are prepared "
            f"already, {if_prepared}"
        )
    is_vouched_for = given.notation.from_query or (opened.query and opened.query.is_empty)
    has_signs_once = then.percent != given.notation.percent and given.type.family in NUMBERS
    if has_signs_once and not is_vouched_for:
        has_signs = "here" if given.notation.percent else "in the model's own file"
        raise DataError(
            f"column {given.name!r} has % signs only {has_signs}, and 5% is read as 5; if the "
            f"other source holds that as 0.05, rescale the column with {flag('--query')}, and "
            f"if as 5, {if_prepared}"
        )


def _is_all_missing(engine: Engine, column: Column) -> bool:
    return not len(count_crosstab(engine, CrosstabRequest(keys=[], required=[column], most=1)).rows)


def _comparable(trained: ValueType, given: ValueType) -> bool:
    families = {trained.family, given.family}
    if families <= {*NUMBERS} or families <= {"text", "label"}:
        return True
    if _is_midnight(trained, given):
        return True
    return families == {"boolean", "integer"} or (
        len(families) == 1 and trained.zoned == given.zoned
    )


def _is_midnight(trained: ValueType, given: ValueType) -> bool:
    """Tells whether bare dates stand for timestamps, as programs write those at midnight."""
    return trained.family == "timestamp" and not trained.zoned and given.family == "date"


def _day_of(moment: Any) -> Any:
    """Returns the last date whose midnight is not after a timestamp."""
    return moment // _DAY if isinstance(moment, int) else moment


def _restated(route: Route, columns: dict[Column, Column | None]) -> Route:
    """Restates a route in the source's columns. A column of None is missing in every row."""
    if isinstance(route, Total):
        return Total(tuple(_restated(term, columns) for term in route.routes))
    if isinstance(route, FirstMatch):
        rules = (
            ([_moved(test, column) for test in tests if (column := columns[test.column])], part)
            for tests, part in route.rules
            if all(columns[test.column] or test.missing for test in tests)
        )
        return first_match(rules, route.otherwise)
    if not isinstance(route, Fork):
        return route
    branches = []
    for number, (test, onward) in enumerate(route.branches, 1):
        column = columns[test.column]
        if column:
            branches.append((_moved(test, column), _restated(onward, columns)))
        elif test.missing or number == len(route.branches):
            # Every row that is left comes this way, and a fork's last branch is not tested.
            if not branches:
                return _restated(onward, columns)
            branches.append((branches[0][0], _restated(onward, columns)))
            break
    return Fork(tuple(branches), route.lookup and _moved_lookup(route.lookup, columns))


def _moved_lookup(lookup: CutLookup, columns: dict[Column, Column | None]) -> CutLookup | None:
    """Restates a lookup in the source's columns.

    Returns None where keys or thresholds would need converting. The branches still say it all.
    """
    moved = []
    for trained in (*lookup.by, lookup.column):
        given = columns[trained]
        if not given or (given.type.family == "boolean") != (trained.type.family == "boolean"):
            return None
        if _is_midnight(trained.type, given.type):
            return None
        moved.append(given)
    cuts = lookup.cuts
    if _is_narrowed(lookup.column, moved[-1]):
        cuts = tuple(replace(cut, threshold=_as_float32(cut.threshold)) for cut in cuts)
    return replace(lookup, by=tuple(moved[:-1]), column=moved[-1], cuts=cuts)


def _is_narrowed(trained: Column, given: Column) -> bool:
    return trained.type == FLOAT64 and given.type == replace(FLOAT64, bits=32)


def _as_float32(threshold: Any) -> Any:
    """Raises a threshold, if need be, to the float32 that prints the same.

    A float32 that prints as 0.1 is a little more than that, and yet belongs in `x <= 0.1`.
    """
    if threshold is None:
        return None
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
    return max(threshold, float(single)) if float(str(single)) == threshold else threshold


def _moved(test: Condition, column: Column) -> Condition:
    if _is_midnight(test.column.type, column.type):

        def days(moments: Sequence[Any]) -> tuple[Plain, ...]:
            return tuple(_day_of(moment) for moment in moments if not moment % _DAY)

        test = replace(
            test,
            above=_day_of(test.above),
            at_most=_day_of(test.at_most),
            among=None if test.among is None else days(test.among),
            not_among=days(test.not_among),
        )
    if _is_narrowed(test.column, column):
        test = replace(test, above=_as_float32(test.above), at_most=_as_float32(test.at_most))
    if (test.column.type.family == "boolean") != (column.type.family == "boolean"):
        convert: Any = int if column.type.family == "integer" else bool

        def converted(values: Sequence[Any]) -> tuple[Plain, ...]:
            return tuple(convert(value) for value in values if value in (0, 1))

        if test.above is not None or test.at_most is not None:
            # A threshold on integers, met with true and false.
            low = test.above
            high = test.at_most
            ends: Any = (-1 if low is None else low, 1 if high is None else high)
            passing = [v for v in (0, 1) if ends[0] < v <= ends[1] and v not in test.not_among]
            return Condition(column, among=converted(passing), missing=test.missing)
        among = None if test.among is None else converted(test.among)
        test = replace(test, among=among, not_among=converted(test.not_among))
    return replace(test, column=column)
