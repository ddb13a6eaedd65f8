"""Settles the two sides, and whether the target is a rate or a mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit import limits
from streamsplit.comparison.order import baseline_of
from streamsplit.display.outcomes import Classes
from streamsplit.errors import DataError, UsageError, flag
from streamsplit.search.terms import Listed
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.levels import levels
from streamsplit.table.opening import Table, no_rows
from streamsplit.table.vetting import check_spelling
from streamsplit.table.weighing import check_weights
from streamsplit.values.public import to_text
from streamsplit.values.types import Column, Plain

_MOST_LISTED = 8


def settle_sides(
    table: Table, baseline: Any, other: Any, is_summed: bool
) -> tuple[Table, Listed, float]:
    """Chooses the two sides.

    Returns the table, the sides, and all rows' weight. A target of 0 and 1 becomes classes, unless
    it `is_summed`.
    """
    [between] = table.by
    request = CrosstabRequest(
        keys=[between],
        most=limits.GROUPS + 1,
        weight=table.weight,
        measured=[table.target] if table.numeric else [],
    )
    crosstab = count_crosstab(table.engine, request)
    if not len(crosstab.rows):
        raise DataError(no_rows(table.settings))
    if len(crosstab.rows) == request.most:
        raise DataError(
            f"{between.name!r} has more than {limits.GROUPS:,} values; keep the two sides with "
            f"{flag('--where')}"
        )
    if table.weight and crosstab.weights:
        check_weights(table.weight, crosstab.weights, table.is_counted)
    values, place = levels(between, crosstab.keys[0])
    check_spelling(between, values)
    sides = _chosen(between, values, baseline, other)
    numeric = table.numeric
    if numeric and not is_summed:
        found = crosstab.measured[0][np.isin(place, [values.index(side) for side in sides])]
        is_a_flag = found.least.min() == 0 and found.greatest.max() == 1
        numeric = not is_a_flag or bool(np.nan_to_num(found.fraction).any())
    table = replace(table, by=(), numeric=numeric)
    return table, Listed(between, sides, skips_others=True), float(crosstab.weight.sum())


def _chosen(between: Column, values: list[Plain], baseline: Any, other: Any) -> tuple[Plain, ...]:
    texts = [to_text(between.type, value) for value in values]
    listed = ", ".join(texts[:_MOST_LISTED]) + ", ..." * (len(texts) > _MOST_LISTED)
    if len(values) < 2:
        raise DataError(f"{between.name!r} must have two sides, but has only {listed or 'gaps'}")

    def position(option: str, given: Any) -> int | None:
        try:
            return (
                None if given is None else Classes(between, classes=tuple(values)).position(given)
            )
        except UsageError:
            raise UsageError(
                f"{flag(option)} {given!r} is no value of {between.name!r}, which has {listed}"
            ) from None

    first = position("--baseline", baseline)
    second = position("--other", other)
    if None in (first, second) and len(values) > 2:
        raise UsageError(
            f"{between.name!r} has {len(values):,} values ({listed}); name the two sides with "
            f"{flag('--baseline')} and {flag('--other')}"
        )
    if first is None and second is None:
        first = baseline_of(between.type, values)
        if first is None:
            raise UsageError(
                f"it is not plain which of {texts[0]} and {texts[1]} comes first; name that side "
                f"with {flag('--baseline')}"
            )
    first = int(second == 0) if first is None else first
    second = 1 - first if second is None else second
    if first == second:
        raise UsageError(f"{flag('--baseline')} and {flag('--other')} are the same")
    return values[first], values[second]
