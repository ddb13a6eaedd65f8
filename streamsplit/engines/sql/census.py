"""The SQL for a census."""

import sys
from typing import Any

import numpy as np

from streamsplit.engines.protocol import (
    NO_PART,
    SUMMARY_FIELDS,
    Carried,
    Census,
    CensusRequest,
    Summary,
    carrier_dtype,
)
from streamsplit.engines.sql.spelling import Spelling, choose, null_flag, where_all
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.types import Array, Column


def census_query(sql: Spelling, request: CensusRequest, table: str) -> tuple[str, list[Any]]:
    """The query, and the types of its columns, which `read_census` takes."""
    keys = {f"key{i}": sql.carried(column) for i, column in enumerate(request.keys)}
    if request.last_key_is_flag:
        last, carried = keys.popitem()
        keys[last] = f"CASE WHEN {carried} IS NOT NULL THEN 0 END"
    parts = [sql.dialect.case(route, str, _alias) for route in request.routes]
    if parts[1:]:
        table += f" CROSS JOIN {sql.lookup(['route'], list(map(str, range(len(parts)))), 'routes')}"
        keys |= {"route": "route", "part": choose("route", dict(enumerate(parts)))}
    elif isinstance(request.routes[0], Fork):
        keys["part"] = parts[0]
    outputs = [
        "route" if "route" in keys else "0",
        f"coalesce({'part' if 'part' in keys else parts[0]}, {NO_PART})",
        "count(*)",
    ]
    dtypes: list[Any] = [np.int64] * 3
    for i, column in enumerate(request.keys):
        outputs += [sql.on_wire(column.type, f"key{i}"), null_flag(f"key{i}")]
        dtypes += [carrier_dtype(column.type), np.int64]
    fields = [f"{value} AS {name}" for name, value in keys.items()]
    for i, column in enumerate(request.measured):
        value = sql.double(column)
        if request.centres:
            centres = list(map(sql.dialect.double, request.centres))
            value += f" - ({sql.dialect.case(request.routes[0], centres.__getitem__, _alias)})"
        if request.weight:
            value = f"CASE WHEN {sql.double(request.weight)} > 0 THEN {value} END"
        fields.append(f"{value} AS measured{i}")
        weight = "weight" if request.weight else None
        outputs += _summary(sql, f"measured{i}", weight, with_squares=bool(request.centres))
    if request.weight:
        fields.append(f"{sql.double(request.weight)} AS weight")
        outputs += _summary(sql, "weight", None, with_squares=False)
    dtypes += [np.float64] * (len(outputs) - len(dtypes))
    tests = sql.passing(list(map(Condition, request.required)))
    rows = f"SELECT {', '.join(fields) or '1'} FROM {table}{where_all(tests)}"
    named = ", ".join(f"{output} AS output{i}" for i, output in enumerate(outputs))
    grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
    return f"SELECT {named} FROM ({rows}) AS keyed{grouping} LIMIT {request.most}", dtypes


def _alias(column: Column) -> str:
    return column.alias


def _summary(sql: Spelling, value: str, weight: str | None, with_squares: bool) -> list[str]:
    weighted = f"{weight} * {value}" if weight else value
    counted = f"count(CASE WHEN {weight} > 0 THEN 1 END)" if weight else "count(*)"
    is_finite = f"abs({value}) <= {sql.dialect.double(sys.float_info.max)}"
    # From 2**52 on a double has no fraction, and some engines' floor would overflow.
    has_fraction = f"{value} > 0 AND {value} < {2**52}"
    fields = {
        "total": f"coalesce(sum({weighted}), 0)",
        "squares": f"coalesce(sum({weighted} * {value}), 0)" if with_squares else "0",
        "invalid": f"{counted} - count(CASE WHEN {is_finite} THEN 1 END)",
        "least": f"min({value})",
        "least_positive": f"min(CASE WHEN {value} > 0 THEN {value} END)",
        "greatest": f"max({value})",
        "fraction": f"max(CASE WHEN {has_fraction} THEN {value} - {sql.floor(value)} ELSE 0 END)",
    }
    return [fields[name] for name in SUMMARY_FIELDS]


def read_census(request: CensusRequest, arrays: list[Array]) -> Census:
    # With no keys, an empty table still gives a line.
    columns = iter(array[arrays[2] > 0] for array in arrays)
    route = next(columns)
    part = next(columns)
    rows = next(columns)
    keys = [Carried(next(columns), next(columns) == 1) for _ in request.keys]

    def summary() -> Summary:
        return Summary(**{name: next(columns) for name in SUMMARY_FIELDS})

    measured = [summary() for _ in request.measured]
    weights = summary() if request.weight else None
    return Census(route=route, part=part, keys=keys, rows=rows, weights=weights, measured=measured)
