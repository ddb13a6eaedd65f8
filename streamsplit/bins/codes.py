"""Finds codes for "unknown", such as -999, which would otherwise be binned as numbers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit.search.job import Counted, Job
from streamsplit.search.probes import Probe
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.opening import Table
from streamsplit.values.conditions import Condition, first_passed
from streamsplit.values.public import from_text, in_both_widths
from streamsplit.values.types import NUMBERS, Column, Plain

# Doubles hold up to 15 nines exactly. A plain 9 is too often a true count.
_WHOLE = ["9" * digits for digits in range(2, 16)]
_POSITIVE = [*_WHOLE, *(f"{whole}.{tail}" for whole in _WHOLE[:7] for tail in ("9", "99"))]
_NINES = ["-9", *_POSITIVE, *(f"-{text}" for text in _POSITIVE)]
# A code lies more than this many times as far from 0 as any other value on its side.
_FAR = 2
_SIZES = np.array([float(text) for text in _NINES])


def find_codes(
    table: Table, job: Job, firsts: Mapping[Column, Counted]
) -> dict[Column, tuple[Plain, ...]]:
    """Returns the repeated values of nines that lie far outside a feature's others, if it has any.

    `firsts` must have extents. Only a feature that ends in nines takes further scans.
    """
    suspects = {
        column: (first.probe.column, nines)
        for column, first in firsts.items()
        if column.has_order and column.type.family in NUMBERS and (nines := _nines_within(first))
    }
    if not suspects:
        return {}
    probes = [
        Probe(in_both_widths(replace(searched, na=(*searched.na, *nines)), nines), extents=True)
        for searched, nines in suspects.values()
    ]
    far = {}
    for (column, (_, nines)), others in zip(
        suspects.items(), job.count_buckets(probes), strict=True
    ):
        if len(others.ranges):
            least, most = _ends(others)
            low, high = _FAR * min(least, 0), _FAR * max(most, 0)
            far[column] = [value for value in nines if not low <= float(value) <= high]
    return _repeated(table, {column: values for column, values in far.items() if values})


def _ends(counted: Counted) -> tuple[float, float]:
    return float(counted.ranges.low[0]), float(counted.ranges.high[-1])


def _nines_within(first: Counted) -> list[Any]:
    """Lists the values of nines within a feature's range, if one of its ends is such a value."""
    if not len(first.ranges):
        return []
    least, most = _ends(first)
    if not np.isclose([[least], [most]], _SIZES, rtol=1e-7, atol=0).any():
        return []
    column = first.probe.column
    nines: Any = {from_text(column.type, text) for text in _NINES} - {None, *column.na}
    return sorted(value for value in nines if least <= float(value) <= most)


def _repeated(
    table: Table, values: Mapping[Column, list[Plain]]
) -> dict[Column, tuple[Plain, ...]]:
    """Keeps the values that more than one row has, in one scan."""
    if not values:
        return {}
    routes = [
        first_passed(
            [Condition(in_both_widths(column, listed), among=(value,)) for value in listed],
            range(len(listed)),
        )
        for column, listed in values.items()
    ]
    request = CrosstabRequest(
        keys=[],
        most=sum(len(listed) + 1 for listed in values.values()),
        weight=table.weight,
        required=[table.target],
        routes=routes,
    )
    crosstab = count_crosstab(table.engine, request)
    # One row's weight is all of the total. Rows of weight 0 add nothing.
    one_row = crosstab.weights.greatest if crosstab.weights and not table.is_counted else 1
    repeats = (crosstab.weight > one_row) & (crosstab.part >= 0)
    found = {
        column: tuple(
            listed[i] for i in np.sort(crosstab.part[repeats & (crosstab.route == route)])
        )
        for route, (column, listed) in enumerate(values.items())
    }
    return {column: codes for column, codes in found.items() if codes}
