"""Decides a text column's type from its cells, and writes the SQL that converts them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamsplit.engines.duckdb_connection import name_of
from streamsplit.options import Settings
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import BOOLEAN, DATE, FLOAT64, INT64, NULL, TEXT, ValueType

# In these expressions v is a trimmed cell, and NULL if it is empty.
MARKER = "lower(v) IN ('na', 'n/a', '#n/a', 'null', 'nan', '-nan', '?')"
Measure = Callable[[Sequence[str], Sequence[int], bool], dict[int, tuple[Any, ...]]]
"""Aggregates over some columns' cells, or just their first, that are neither empty nor a marker."""


@dataclass(frozen=True)
class Reading:
    """One way to read a column."""

    type: ValueType
    fits: str = "true"
    value: str = "v"
    short: str | None = None
    """For a number that a direct cast may read: a test on the `raw` cell that proves it right."""
    any_case: bool = False


@dataclass(frozen=True)
class Doubt:
    """Why a column cannot be read. The message is completed with the line that `example` is on."""

    example: str
    what: str
    advice: str


AS_TEXT = Reading(TEXT)
_PADDED = "regexp_matches(v, '^(0[0-9]|[+])')"
_EXPONENT = r"([eE][-+]?\d+)?"
_GAP = " '\u00a0\u202f"
_POINT = rf"(\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity)"
_GROUPED = rf"[1-9]\d{{0,2}}([,{_GAP}]\d{{3}})+(\.\d*)?|{_POINT}"
_COMMA = rf"((\d+|[1-9]\d{{0,2}}([.{_GAP}]\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}|(?i:inf|infinity)"


def _matches(pattern: str) -> str:
    return f"regexp_full_match(v, {DUCKDB.quoted_text(pattern)})"


def _number(pattern: str, old: str = "", new: str = "") -> Reading:
    text = f"translate(v, {DUCKDB.quoted_text('−' + old)}, '-{new}')"
    return Reading(FLOAT64, _matches(f"[-+−]?({pattern})"), text)


POINT = _number(_POINT)
GROUPED = _number(_GROUPED, "," + _GAP)
COMMA = _number(_COMMA, ",." + _GAP, ".")
_WORDS = [
    Reading(BOOLEAN, "lower(v) IN ('true', 'false')", "lower(v) = 'true'"),
    Reading(TEXT, "lower(v) IN ('yes', 'no')", "lower(v)", any_case=True),
]


def _iso(kind: ValueType, pattern: str) -> Reading:
    value = f"TRY_CAST(v AS {name_of(kind)})"
    if kind.zoned:
        # DuckDB wants seconds before an offset, and no space.
        value = value.replace(
            "(v", r"(regexp_replace(replace(v, ' UTC', 'Z'), '([ T]\d+:\d\d)([-+Z])', '\1:00\2')"
        )
    return Reading(
        kind, f"CASE WHEN {_matches(pattern)} THEN {value} IS NOT NULL ELSE false END", value
    )


def _spelled(formats: Sequence[str], timed: bool, guard: str = "true") -> Reading:
    parsed = f"try_strptime(v, [{', '.join(map(DUCKDB.quoted_text, formats))}])"
    zoned = any("%z" in form.lower() for form in formats)
    kind = ValueType("timestamp", zoned=zoned) if timed else DATE
    return Reading(
        kind,
        f"CASE WHEN {guard} THEN {parsed} IS NOT NULL ELSE false END",
        f"CAST({parsed} AS {name_of(kind)})",
    )


_DAY = r"\d{4}-\d\d?-\d\d?"
_CLOCKS = {"us": r"\d\d?:\d\d(:\d\d(\.\d{1,6})?)?", "ns": r"\d\d?:\d\d(:\d\d(\.\d{1,9})?)?"}
_ISO = [_iso(DATE, _DAY)] + [
    _iso(ValueType(kind, tick=unit, zoned=zoned), pattern)
    for unit, clock in _CLOCKS.items()
    for kind, zoned, pattern in (
        ("timestamp", False, f"{_DAY}([ T]{clock})?"),
        ("timestamp", True, rf"{_DAY}[ T]{clock}(Z| UTC|[-+]\d\d(:?\d\d)?)"),
        ("time", False, clock),
    )
]
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = [
    f.replace("%b", m)
    for m in ("%b", "%B")
    for f in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
]


def _both_ways(days: Sequence[str], guard: str) -> list[Reading]:
    """As dates and as timestamps. The guard keeps %Y from taking a two-digit year."""
    timed = [day + time for day in days for time in _TIMES]
    return [_spelled(days, False, _matches(guard)), _spelled(timed, True, _matches(guard))]


_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}.*"
_DAY_FIRST = _both_ways(["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"], _YEAR_LAST)
_MONTH_FIRST = _both_ways(["%m/%d/%Y", "%m-%d-%Y"], _YEAR_LAST)
_OTHER_DATES = _both_ways(["%Y/%m/%d", "%Y.%m.%d"], r"\d{4}.*") + _both_ways(
    _NAMED_MONTHS, r".*\d{4}.*"
)
_DATE_LIKE = Reading(
    TEXT, _matches(r"\d{1,4}[-/](\d\d?|[A-Z][a-z]{2})[-/]\d{2,4}([ T].*)?|\d\d\.\d\d\.\d\d(\d\d)?")
)
_DECORATED = Reading(TEXT, _matches(r"\(?-?[$€£¥]? ?-?\d[\d,.]* ?[%$€£¥]?\)?"))
_RIVALS = (
    (
        GROUPED,
        COMMA,
        "whose comma may mark decimals or thousands",
        "give --decimal-comma or --no-decimal-comma",
    ),
    *(
        (
            day,
            month,
            "which may be day first or month first",
            "give --date-format, such as %d/%m/%Y",
        )
        for day, month in zip(_DAY_FIRST, _MONTH_FIRST, strict=True)
    ),
)


def _first(test: str) -> str:
    return f"arg_min(v, line) FILTER ({test})"


@dataclass
class _Survey:
    cells: int
    with_digits: int
    example: str
    fits: dict[Reading, tuple[int, str]]
    """How many cells each reading fits, and the first that it does not."""

    @property
    def complete(self) -> list[Reading]:
        return [reading for reading, (count, _) in self.fits.items() if count == self.cells]


def _survey(
    measure: Measure, columns: Sequence[int], readings: Sequence[Reading], few: bool = False
) -> dict[int, _Survey]:
    facts = [
        "count(*)",
        "count_if(regexp_matches(v, '[0-9]'))",
        _first("regexp_matches(v, '[,./-]')"),
    ]
    for reading in readings:
        facts += [f"count_if({reading.fits})", _first(f"NOT ({reading.fits})")]
    return {
        column: _Survey(
            cells,
            digits,
            example,
            dict(zip(readings, zip(rest[::2], rest[1::2], strict=True), strict=True)),
        )
        for column, (cells, digits, example, *rest) in measure(facts, columns, few).items()
    }


def decide(
    measure: Measure,
    columns: Sequence[int],
    settings: Settings,
    decimal_commas_seen: bool,
    exact_text: frozenset[int],
) -> dict[int, Reading | Doubt]:
    """A verdict for each column that has a value. The rarer spellings are tried only if needed."""
    numbers = {None: [POINT, GROUPED, COMMA], True: [COMMA], False: [POINT, GROUPED]}
    usual, *rarer = numbers[settings.decimal_comma]
    given = []
    if settings.date_format:
        timed = any(f"%{letter}" in settings.date_format.replace("%-", "%") for letter in "HIMST")
        given = [_spelled([settings.date_format], timed)]
    rarer += (
        _ISO
        + _OTHER_DATES
        + ([] if given else _DAY_FIRST + _MONTH_FIRST)
        + [_DATE_LIKE, _DECORATED]
    )
    surveys = _survey(measure, columns, [*given, usual, *_WORDS])
    unclear = [
        c
        for c, found in surveys.items()
        if not found.complete and 2 * found.with_digits > found.cells
    ]
    # A date that fails to parse is slow, so only what suits the first cells is tried on them all.
    for column, trial in _survey(measure, unclear, rarer, few=True).items() if unclear else ():
        if trial.cells < surveys[column].cells:
            hopeful = [r for r, (count, _) in trial.fits.items() if 2 * count > trial.cells]
            if any(reading.type.ordered for reading in trial.complete):
                hopeful = trial.complete
            trial = _survey(measure, [column], hopeful)[column]
        surveys[column].fits |= trial.fits
    verdicts = {column: _verdict(found) for column, found in surveys.items()}
    for style in numbers[settings.decimal_comma]:
        styled = [column for column, verdict in verdicts.items() if verdict is style]
        if styled:
            doubt_points = style is POINT and decimal_commas_seen and settings.decimal_comma is None
            for column, facts in measure(_size_facts(style), styled, False).items():
                verdicts[column] = _sized(style, facts, column in exact_text, doubt_points)
    return verdicts


def _verdict(found: _Survey) -> Reading | Doubt:
    fits, cells, example, complete = found.fits, found.cells, found.example, found.complete
    for one, other, what, advice in _RIVALS:
        if complete[:1] == [one] and other in complete and example:
            return Doubt(example, what, advice)
    if complete and complete[0] not in (_DATE_LIKE, _DECORATED):
        return complete[0]
    ordered = [reading for reading in fits if reading.type.ordered]
    best = max(ordered, key=lambda reading: fits[reading][0])
    count, stray = fits[best]
    vague = [r for r in (_DATE_LIKE, _DECORATED) if 2 * fits.get(r, (0, ""))[0] > cells]
    if 2 * count <= cells and not vague:
        return AS_TEXT
    if vague == [_DATE_LIKE] and 2 * count <= cells:
        return Doubt(
            example, "in a date spelling that is not clear", "give --date-format, such as %d/%m/%y"
        )
    return Doubt(
        stray,
        f"which is not {'a number' if best.type is FLOAT64 else 'a date or time'} like the rest"
        if 2 * count > cells
        else "which is a number with a unit or a sign round it",
        "give it to --na if it means missing, remove the line if it is a row of units or totals, "
        "or give the column to --categorical",
    )


def _significant(text: str) -> str:
    return f"trim(regexp_replace(regexp_replace({text}, '[eE].*', ''), '[^0-9]', '', 'g'), '0')"


def _loses_digits(text: str) -> str:
    """True where a double is too coarse: printing it back does not give these digits."""
    back = _significant(f"CAST(TRY_CAST({text} AS DOUBLE) AS VARCHAR)")
    safe = "length(v) <= 15 OR contains(lower(v), 'e')"
    return f"CASE WHEN {safe} THEN false ELSE {_significant(text)} <> {back} END"


def _size_facts(style: Reading) -> list[str]:
    text = style.value
    thousands = _matches(r"-?[1-9]\d{0,2}\.\d{3}")
    return [
        f"bool_and(regexp_full_match({text}, '[-+]?[0-9]+'))",
        f"bool_and(TRY_CAST({text} AS BIGINT) IS NOT NULL)",
        f"max(length(ltrim(split_part({text}, '.', 1), '+-0')))",
        f"max(length(split_part({text}, '.', 2)))",
        "bool_or(regexp_matches(v, '[eEfF]'))",
        _first(_loses_digits(text)),
        f"bool_or({_PADDED})",
        f"CASE WHEN bool_and({thousands} OR NOT contains(v, '.')) THEN {_first(thousands)} END",
    ]


def _sized(
    style: Reading, facts: tuple[Any, ...], exact_text: bool, doubt_points: bool
) -> Reading | Doubt:
    """The narrowest type that holds every number exactly."""
    whole, small, digits, scale, exponents, inexact, padded, thousands = facts
    text, direct = style.value, style is POINT
    if padded and exact_text:
        return AS_TEXT
    if thousands and doubt_points:
        what = "whose point may mark thousands, since other columns have decimal commas"
        return Doubt(thousands, what, "give --decimal-comma or --no-decimal-comma")
    if whole and small:
        fits = (
            f"{style.fits} AND NOT regexp_matches({text}, '[.eE]') "
            f"AND TRY_CAST({text} AS BIGINT) IS NOT NULL"
        )
        fits += f" AND NOT {_PADDED}" * exact_text
        return Reading(
            INT64, fits, f"CAST({text} AS BIGINT)", "strlen(raw) = 1" if direct else None
        )
    if (whole or inexact) and not exponents and digits + scale <= 38:
        kind = ValueType("decimal", precision=min(38, digits + scale + 1), scale=scale)
        # A longer value further on would be rounded, so this is never guessed from the head.
        return Reading(kind, "false", f"CAST({text} AS {name_of(kind)})")
    # Up to 17 digits beside exponents is how programs print doubles; more is more than we can hold.
    if (inexact and sum(map(str.isdigit, inexact.lstrip("-+0.,"))) > 17 + 3 * exponents) or whole:
        return Doubt(
            inexact or "",
            "whose digits neither a double nor a 38-digit decimal can hold",
            "round the column",
        )
    short = "strlen(raw) <= 15 AND NOT contains(raw, '_')"
    fits = f"{style.fits} AND NOT {_loses_digits(text)}"
    return replace(
        style, fits=fits, value=f"CAST({text} AS DOUBLE)", short=short if direct else None
    )


EMPTY = Reading(NULL, "false", "NULL")
