"""Gives a text column of numbers the narrowest type that holds them."""

from dataclasses import dataclass, replace
from typing import Any

from streamsplit.engines.duckdb_connection import name_of
from streamsplit.sources.text.readings import (
    AS_TEXT,
    EITHER_MARK,
    PADDED,
    POINT,
    ZERO_FIRST,
    Doubt,
    Reading,
    first_cell,
)
from streamsplit.values.types import INT64, ValueType


@dataclass(frozen=True)
class Marks:
    """What a table's files show of their decimal mark."""

    delimiters: frozenset[str | None]
    """None stands for JSON."""
    has_decimal_commas: bool
    has_decimal_points: bool

    def may_group_by_points(self, beside_whole: bool, ends_in_zero: bool) -> bool:
        """Tells whether points that always have three digits after them may mark thousands.

        A program that writes 850 with no point would write 1.200 as 1.2.
        """
        if self.has_decimal_commas or self.has_decimal_points:
            return self.has_decimal_commas
        has_commas_to_spare = not self.delimiters <= {",", None}
        return ";" in self.delimiters or (beside_whole and (ends_in_zero or has_commas_to_spare))


def _significant(text: str) -> str:
    return f"trim(regexp_replace(regexp_replace({text}, '[eE].*', ''), '[^0-9]', '', 'g'), '0')"


def _loses_digits(text: str) -> str:
    """Spells the test that a double is too coarse: printing it back does not give these digits."""
    back = _significant(f"CAST(TRY_CAST({text} AS DOUBLE) AS VARCHAR)")
    safe = "length(v) <= 15 OR contains(lower(v), 'e')"
    return f"CASE WHEN {safe} THEN false ELSE {_significant(text)} <> {back} END"


def size_facts(style: Reading) -> list[str]:
    text = style.value
    thousands = rf"regexp_full_match({text}, '[-+]?[1-9]\d{{0,2}}\.\d{{3}}')"
    return [
        f"bool_and(regexp_full_match({text}, '[-+]?[0-9]+'))",
        f"bool_and(TRY_CAST({text} AS BIGINT) IS NOT NULL)",
        f"max(length(ltrim(split_part({text}, '.', 1), '+-0')))",
        f"max(length(split_part({text}, '.', 2)))",
        "bool_or(regexp_matches(v, '[eEfF]'))",
        first_cell(_loses_digits(text)),
        f"bool_or({PADDED})",
        first_cell(ZERO_FIRST),
        f"CASE WHEN bool_and({thousands} OR NOT contains(v, '.')) THEN {first_cell(thousands)} END",
        f"bool_or(NOT contains(v, '.') AND {text} <> '0')",
        f"bool_or(contains(v, '.') AND ends_with({text}, '0'))",
        "bool_and(regexp_full_match(v, '[0-9]+([eE][0-9]+)?'))",
    ]


def narrowest(
    style: Reading, facts: tuple[Any, ...], exact_text: bool, marks: Marks | None
) -> Reading | Doubt:
    """Gives a reading the narrowest type that holds every number exactly.

    `marks` is None if a point surely marks decimals.
    """
    whole, small, digits, scale, exponents, inexact, padded, zeros, *more = facts
    thousands, beside_whole, ends_in_zero, is_bare = more
    text = style.value
    direct = style is POINT
    # 12E3 among whole numbers is a code, as no program writes a number so.
    if exact_text and (padded or (exponents and is_bare)):
        return AS_TEXT
    if thousands and marks and marks.may_group_by_points(beside_whole, ends_in_zero):
        return Doubt(thousands, "whose point may mark decimals or thousands", EITHER_MARK)
    if whole and small:
        fits = (
            f"{style.fits} AND NOT regexp_matches({text}, '[.eE]') "
            f"AND TRY_CAST({text} AS BIGINT) IS NOT NULL"
        )
        if exact_text or not zeros:
            fits += f" AND NOT {PADDED if exact_text else ZERO_FIRST}"
        short = "strlen(raw) = 1" if direct else None
        return Reading(INT64, fits, f"CAST({text} AS BIGINT)", short, padded=zeros)
    if (whole or inexact) and not exponents and digits + scale <= 38:
        value_type = ValueType("decimal", precision=min(38, digits + scale + 1), scale=scale)
        # A longer value further on would be rounded, so this is never guessed from the head.
        return Reading(value_type, "false", f"CAST({text} AS {name_of(value_type)})", padded=zeros)
    # Up to 17 digits beside exponents is how programs print doubles; more is more than we can hold.
    if (inexact and sum(map(str.isdigit, inexact.lstrip("-+0.,"))) > 17 + 3 * exponents) or whole:
        return Doubt(
            inexact or "",
            "whose digits neither a double nor a 38-digit decimal can hold",
            "round the column",
        )
    short = "strlen(raw) <= 15 AND NOT contains(raw, '_')"
    fits = f"{style.fits} AND NOT {_loses_digits(text)}"
    if thousands and marks and not beside_whole:
        # A whole number further on would put the points in doubt.
        short += " AND contains(raw, '.')"
        fits += " AND contains(v, '.')"
    if exact_text:
        short += " AND NOT regexp_matches(raw, '^[0+][0-9]')"
        fits += f" AND NOT {PADDED}"
    return replace(
        style, fits=fits, value=f"CAST({text} AS DOUBLE)", short=short if direct else None
    )
