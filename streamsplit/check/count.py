"""Counts new rows in each part of a model, in the engine and in one scan."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from streamsplit import limits
from streamsplit.check.lines import CheckLines, CountedRows
from streamsplit.check.reference import Reference
from streamsplit.check.result import Checks
from streamsplit.errors import DataError, UsageError, flag, warn
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import Names, Settings, as_names
from streamsplit.predict.matching import check_alike, columns_of, matched, text_needs
from streamsplit.sources.base import Source
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.evidence import EntityQuestion
from streamsplit.table.opening import check_numbers, find_columns, no_rows, open_source
from streamsplit.table.products import check_per, product_numbers
from streamsplit.table.weighing import check_weights, warn_of_whole_weights
from streamsplit.values.conditions import Condition, first_passed
from streamsplit.values.types import Notation


def check(
    references: list[Reference], fit_info: FitInfo, source: Any, by: Names, settings: Settings
) -> Checks:
    settings = settings.with_na(fit_info.na)
    outcome = fit_info.outcome
    expected = next((column.name for column in columns_of([references[0].route])), None)
    label_names = [*map(str, as_names(by)), *([outcome.column.name] if outcome.classes else [])]
    with open_source(source, settings, expected, label_names) as (opened, _):
        lines = count_parts(references, fit_info, opened, by, settings)
    if lines is None:
        raise DataError(no_rows(settings))
    return lines.checks(references)


def count_parts(
    references: list[Reference], fit_info: FitInfo, opened: Source, by: Names, settings: Settings
) -> CheckLines | None:
    """Counts the rows in each part of the references. Returns None if there are no rows."""
    outcome = fit_info.outcome
    # Only the first routes, which lead to the parts, are counted for each entity too.
    of_parts = {id(reference.route): reference.route for reference in references}
    routes = list((of_parts | {id(r): r for each in references for r in each.routes}).values())
    groups = find_columns(opened, by)
    weights = _weights(opened, fit_info, settings)
    labels = list(_present(opened, [outcome.column.name]).values())
    if not labels and (near := get_close_matches(outcome.column.name, opened.names, 1, 0.75)):
        warn(f"the target {outcome.column.name!r} is absent; was it renamed to {near[0]!r}?")
    if set(labels) & set(groups):
        raise UsageError(f"{outcome.column.name!r} is the target; it can be no group")
    costs = _present(opened, references[0].cost_columns if labels else ())
    per = find_columns(opened, references[0].per if labels else None)
    required = list(_present(opened, fit_info.required).values())
    text = text_needs({i: set(outcome.classes) for i in labels if outcome.column.type.textual})
    needs = replace(
        text,
        columns=(*groups, *weights, *labels, *costs.values(), *per, *required),
        labels=frozenset(groups),
        categorical=text.categorical | frozenset(find_columns(opened, settings.categorical)),
        notations={
            i: fit_info.notations[n] for n, i in _present(opened, [*fit_info.notations]).items()
        },
    )
    entity = settings.entity
    if entity is None and (remembered := outcome.evidence.entity):
        entity = next(iter(_present(opened, [remembered])), None)
    question = EntityQuestion.of(
        opened, entity, {*groups, *weights, *labels, *costs.values(), *per}
    )
    engine, columns, restated = matched(opened, routes, question.added_to(needs), settings.na)
    for name, index in _present(
        opened, [outcome.column.name, *costs, *(opened.names[i] for i in per)]
    ).items():
        if index in columns:
            check_alike(fit_info.notations.get(name, Notation()), columns[index], opened)
    if weights and settings.weight_or_count in (None, fit_info.weight):
        then = fit_info.notations.get(fit_info.weight or "", Notation())
        check_alike(then, columns[weights[0]], opened)
    is_given = settings.weight_or_count is not None
    is_counted = bool(settings.count) if is_given else fit_info.is_counted
    for index in (*groups, *labels, *required):
        columns[index].check_usable()
    numbers = [] if outcome.classes else labels
    for role, indices in (
        ("weight", weights),
        ("cost", costs.values()),
        ("target", numbers),
        ("divisor", per),
    ):
        for index in indices:
            check_numbers(role, columns[index])
    lacking = [Condition.only_missing(columns[index]) for index in required]
    request = CrosstabRequest(
        keys=[columns[index] for index in (*groups, *labels)],
        most=limits.CHECKED_PARTS + 1,
        weight=columns[weights[0]] if weights else None,
        routes=restated,
        joint=[first_passed(lacking, [0] * len(lacking))] if lacking else (),
        measured=[columns[index] for index in numbers or costs.values()],
        centres=_centres(references[0]) if numbers else (),
        with_squares=bool(costs),
        last_key_is_flag=bool(numbers),
    )
    divisor = columns[per[0]] if per else None
    if references[0].is_summed and labels:
        products = product_numbers(columns[labels[0]], divisor, request.weight, not is_counted)
        request = replace(request, further=products)
    crosstab = count_crosstab(engine, request)
    if divisor:
        is_used = (crosstab.route == 0) & ~np.isin(crosstab.part, references[0].dropped)
        check_per(divisor, crosstab.further[:, is_used & ~crosstab.keys[-1].missing])
    if request.weight and crosstab.weights and len(crosstab.rows):
        is_whole = not np.nan_to_num(crosstab.weights.fraction).any()
        # A model from before 0.2.0 takes its weights for counts only if they are whole.
        is_counted = is_counted and (is_whole or is_given or not outcome.weighted)
        check_weights(request.weight, crosstab.weights, is_counted)
        is_new = settings.weight and settings.weight != fit_info.weight
        if is_new and is_whole and crosstab.weights.greatest.max() > 1:
            warn_of_whole_weights(request.weight)
    if not (crosstab.weight > 0).any():
        return None
    if len(crosstab.rows) == request.most:
        raise DataError(
            f"groups times parts times classes is more than {limits.CHECKED_PARTS:,}, which is the "
            "limit"
        )
    rows = (crosstab.weight if is_counted else crosstab.rows)[crosstab.route == 0].sum()
    of_entities = replace(
        request, routes=restated[: len(of_parts)], measured=request.measured if numbers else ()
    )
    entities = question.answer(engine, settings.na, is_counted)[1]
    return CheckLines(
        CountedRows(
            request=request,
            crosstab=crosstab,
            sample=entities.sample(of_entities, float(rows), labelled=bool(labels)),
            routes=routes,
            outcome=replace(outcome, weighted=bool(weights) and not is_counted),
            by=len(groups),
            costs=list(costs),
        )
    )


def _present(opened: Source, names: Sequence[str]) -> dict[str, int]:
    """Returns the positions of those of `names` that the source has."""
    folded = {name.strip().casefold() for name in opened.names}
    present = [name for name in names if name.strip().casefold() in folded]
    return {name: find_columns(opened, name)[0] for name in present}


def _weights(opened: Source, fit_info: FitInfo, settings: Settings) -> list[int]:
    """Finds the weight or count: the model's, unless another is given, or none by an empty name."""
    if settings.weight_or_count is not None:
        return find_columns(opened, settings.weight_or_count or None)
    found = list(_present(opened, [fit_info.weight] if fit_info.weight else []).values())
    if fit_info.outcome.weighted and not found:
        warn(
            "the model was made on weighted rows, and these count once each; give "
            f"{flag('--weight')} a column, or an empty name if that is right"
        )
    return found


def _centres(reference: Reference) -> list[float]:
    """Returns, for each number of the reference's route, the mean that the model gives it."""
    means = {number: part.level or 0.0 for part in reference.parts for number in part.numbers}
    last = max([*means, *reference.dropped])
    return [means.get(number, 0.0) for number in range(last + 1)]
