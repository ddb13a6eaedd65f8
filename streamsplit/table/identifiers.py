"""Finds the identifiers: columns such as `user_id`, which name a thing and measure nothing."""

import math
import re
from collections.abc import Sequence

import numpy as np

from streamsplit.engines.protocol import Engine
from streamsplit.errors import flag
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.values.types import NUMBERS, Cause, Column, Problem

LEAST_VALUES = 100
IDENTIFIER = Problem(Cause.LIKE_AN_ID, f"an identifier; {flag('-x')} would keep it")
_ROWS_TO_LOOK_AT = 20_000
_PEOPLE = "customer|cust|client|user|account|acct|patient|member|subject|visitor|borrower"
_THINGS = (
    f"{_PEOPLE}|loan|order|invoice|card|policy|contract|employee|student|person|applicant"
    "|application|case|claim|ticket|serial|phone|transaction|row|record|household|respondent"
)
_OTHER_THINGS = "session|device|merchant|product|item|store|shop|event|movie|player|anonymous"
_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|key)|id .*"
    rf"|(.* )?({_THINGS}) ?(id|key|num|number|no|nr|nbr|ref|hash)|(.* )?({_OTHER_THINGS})(id|key)"
    rf"|{_PEOPLE}|({_PEOPLE}) code|user ?name|e ?mail|index|idx|unnamed 0"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")


def is_named_like_one(name: str) -> bool:
    return bool(_NAME.fullmatch(" ".join(_WORD.findall(name)).lower()))


def identifiers_among(engine: Engine, columns: Sequence[Column]) -> list[Column]:
    """Keeps those of the columns that hold whole numbers or text, with enough values."""
    typed = list(filter(_may_be_one, columns))
    if not typed:
        return []
    is_all_seen = (engine.known_rows or math.inf) <= _ROWS_TO_LOOK_AT / 100
    sizes = engine.distinct_in_head(typed, _ROWS_TO_LOOK_AT)
    return [
        column
        for column, size in zip(typed, sizes, strict=True)
        if size >= LEAST_VALUES or (not is_all_seen and _has_enough_values(engine, column))
        if _is_whole(engine, column)
    ]


def _may_be_one(column: Column) -> bool:
    if column.type.textual:
        # Digits in some rows and letters in others are no fault in an identifier.
        return not column.problem or column.problem.cause is Cause.UNREADABLE
    return not column.problem and column.type.family in (*NUMBERS, "binary")


def _has_enough_values(engine: Engine, column: Column) -> bool:
    request = CrosstabRequest(keys=[column], required=[column], most=LEAST_VALUES)
    return len(count_crosstab(engine, request).rows) == LEAST_VALUES


def _is_whole(engine: Engine, column: Column) -> bool:
    # pandas turns whole numbers with gaps into floats.
    if column.type.family not in ("float", "decimal") or column.type.scale == 0:
        return True
    found = count_crosstab(engine, CrosstabRequest(keys=[], measured=[column], most=1))
    return not np.nan_to_num(found.measured[0].fraction).any()
