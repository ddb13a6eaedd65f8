"""Finds a model's columns in another source, and restates its routes in terms of those."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError
from streamsplit.sources.base import Needs, Source, find_column
from streamsplit.table.census import CensusRequest, take_census
from streamsplit.table.opening import open_columns
from streamsplit.values.conditions import Condition, Fork, Route, conditions_of
from streamsplit.values.public import from_text
from streamsplit.values.types import FLOAT64, NUMBERS, Column, Plain, ValueType


def columns_of(routes: Sequence[Route]) -> list[Column]:
    return list(dict.fromkeys(test.column for route in routes for test in conditions_of(route)))


def text_needs(known: dict[int, set[Plain]]) -> Needs:
    """How to read columns of a text file so that they give the categories that a model knows."""
    # Yes and no match in any case, if the reader is left to see them for what they are.
    kept = {index: names for index, names in known.items() if not names <= {"yes", "no"}}
    codes = {
        i for i, names in kept.items() if all(from_text(FLOAT64, str(n)) is not None for n in names)
    }
    return Needs(
        (), categorical=frozenset(known), codes=frozenset(codes), text=frozenset(kept) - codes
    )


def matched(
    opened: Source, routes: Sequence[Route], needs: Needs, na: Sequence[str]
) -> tuple[Engine, dict[int, Column], list[Route]]:
    """Opens the source for the routes' columns and for `needs`."""
    places = {column: find_column(opened.names, column.name) for column in columns_of(routes)}
    known: dict[int, set[Plain]] = {places[c]: set() for c in places if c.type.textual}
    for test in (test for route in routes for test in conditions_of(route)):
        if test.column.type.textual:
            known[places[test.column]] |= {*(test.among or ()), *test.not_among}
    asked = frozenset(places.values())
    text = text_needs(known)
    needs = replace(
        needs,
        columns=tuple(sorted(asked | set(needs.columns))) or (0,),
        categorical=needs.categorical | text.categorical,
        codes=needs.codes | text.codes,
        text=(needs.text - asked) | text.text,
        copied=needs.copied - asked,
    )
    engine, found = open_columns(opened, needs, na)
    columns: dict[Column, Column | None] = {}
    for trained, index in places.items():
        given = found[index]
        given.check_usable()
        if given.type.family != "null" and _comparable(trained.type, given.type):
            columns[trained] = given
        elif given.type.family == "null" or _is_all_missing(engine, given):
            # pandas and text files give an empty column whatever type they like.
            columns[trained] = None
        else:
            raise DataError(
                f"column {trained.name!r} is {given.type} here, but the model was made on "
                f"{trained.type}; cast it"
            )
    return engine, found, [_restated(route, columns) for route in routes]


def _is_all_missing(engine: Engine, column: Column) -> bool:
    return not len(take_census(engine, CensusRequest(keys=[], required=[column], most=1)).rows)


def _comparable(trained: ValueType, given: ValueType) -> bool:
    families = {trained.family, given.family}
    if families <= {*NUMBERS} or families <= {"text", "label"}:
        return True
    return families == {"boolean", "integer"} or (
        len(families) == 1 and trained.zoned == given.zoned
    )


def _restated(route: Route, columns: dict[Column, Column | None]) -> Route:
    """A column of None is missing in every row."""
    if not isinstance(route, Fork):
        return route
    column = columns[route.branches[0][0].column]
    if column is None:
        taken = next(
            (onward for test, onward in route.branches if test.missing), route.branches[-1][1]
        )
        return _restated(taken, columns)
    return Fork(
        tuple((_moved(test, column), _restated(onward, columns)) for test, onward in route.branches)
    )


def _moved(test: Condition, column: Column) -> Condition:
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
