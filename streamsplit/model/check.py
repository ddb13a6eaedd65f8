"""Counts new rows in each part of a model, in the engine and in one scan."""

from dataclasses import replace
from typing import Any

from streamsplit import limits
from streamsplit.errors import DataError, UsageError
from streamsplit.model.check_lines import CheckLines
from streamsplit.model.check_result import Checks
from streamsplit.model.matching import columns_of, matched, text_needs
from streamsplit.model.parts import Baseline, Basis
from streamsplit.options import Names, Settings, as_names
from streamsplit.sources.base import Source
from streamsplit.table.census import CensusRequest, take_census
from streamsplit.table.opening import check_numbers, find_columns, no_rows, open_source
from streamsplit.table.weighing import check_amounts


def _optional(opened: Source, name: str | None) -> int | None:
    present = name is not None and name.casefold() in (n.strip().casefold() for n in opened.names)
    return find_columns(opened, name)[0] if present else None


def check(
    comparisons: list[Baseline], basis: Basis, source: Any, by: Names, settings: Settings
) -> Checks:
    settings = replace(settings, na=tuple(dict.fromkeys([*basis.na, *settings.na])))
    outcome = basis.outcome
    routes = list({id(c.route): c.route for c in comparisons}.values())
    expected = next((column.name for column in columns_of(routes)), None)
    label_names = [*map(str, as_names(by)), *([outcome.column.name] if outcome.plains else [])]
    with open_source(source, settings, expected, label_names) as (opened, _):
        groups = find_columns(opened, by)
        weights = find_columns(opened, settings.weight)
        label = _optional(opened, outcome.column.name)
        if label in groups:
            raise UsageError(f"{outcome.column.name!r} is the target; it can be no group")
        costs = {
            n: i
            for n in comparisons[0].cost_columns
            if label is not None and (i := _optional(opened, n)) is not None
        }
        required = [i for name in basis.required if (i := _optional(opened, name)) is not None]
        labels = [] if label is None else [label]
        text = text_needs({i: set(outcome.plains) for i in labels if outcome.column.type.textual})
        needs = replace(
            text,
            columns=(*groups, *weights, *labels, *costs.values(), *required),
            labels=frozenset(groups),
            categorical=text.categorical | frozenset(find_columns(opened, settings.categorical)),
        )
        engine, columns, restated = matched(opened, routes, needs, settings.na)
        for index in (*groups, *labels, *required):
            columns[index].check_usable()
        numbers = {
            "weight": weights,
            "cost": costs.values(),
            "target": [] if outcome.plains else labels,
        }
        for role, indices in numbers.items():
            for index in indices:
                check_numbers(role, columns[index])
        is_numeric = bool(numbers["target"])
        request = CensusRequest(
            keys=[columns[index] for index in (*groups, *labels)],
            most=limits.CHECKED_PARTS + 1,
            weight=columns[weights[0]] if weights else None,
            required=[columns[index] for index in required],
            routes=restated,
            measured=[columns[index] for index in (labels if is_numeric else costs.values())],
            centres=[part.level or 0.0 for part in comparisons[0].parts] if is_numeric else (),
            last_key_is_flag=is_numeric,
        )
        census = take_census(engine, request)
    if not (census.weight > 0).any():
        raise DataError(no_rows(settings))
    if len(census.rows) == request.most:
        raise DataError(
            f"groups times parts times classes is more than {limits.CHECKED_PARTS:,}, which is the "
            "limit"
        )
    if request.weight and census.weights:
        check_amounts(request.weight, census.weights, "weight")
    target = columns[label] if label is not None else None
    outcome = replace(outcome, weighted=bool(weights))
    lines = CheckLines(request, census, outcome, target, len(groups), list(costs))
    numbered = {id(route): number for number, route in enumerate(routes)}
    slots = range(len(lines.groups.keys))
    checks = Checks(entry for slot in slots for entry in lines.entries(slot, comparisons, numbered))
    if not checks:
        raise DataError("no rows: the model covers none of them")
    return checks
