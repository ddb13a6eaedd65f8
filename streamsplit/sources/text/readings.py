"""The ways in which a text cell may spell a value, each as SQL that tests and converts it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamsplit.engines.duckdb_connection import name_of
from streamsplit.errors import flag
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import BOOLEAN, DATE, FLOAT64, NULL, TEXT, Notation, ValueType

# In these expressions v is a trimmed cell, and NULL if it is empty.
MARKER = (
    r"lower(v) IN ('na', 'n/a', 'null', '\n', 'nan', '-nan', '?', '#n/a', '#div/0!', '#value!', "
    "'#ref!', '#name?', '#num!', '#null!', '#spill!', '#calc!')"
)


@dataclass(frozen=True)
class Reading:
    """One way to read a column."""

    type: ValueType
    fits: str = "true"
    value: str = "v"
    short: str | None = None
    """For a number that a direct cast may read: a test on the `raw` cell that proves it right."""
    any_case: bool = False
    merged: str | None = None
    """A number that is also written with a zero at its end, if there is one."""
    padded: str | None = None
    """A whole number that loses its leading zeros, if there is one."""
    notation: Notation = Notation()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Doubt:
    """Why a column cannot be read. The message is completed with the line that `example` is on."""

    example: str
    what: str
    advice: str
    holds_codes: bool = False
    """Whether so many cells are codes, such as `PC 17599`, that the numbers are codes too."""


AS_TEXT = Reading(TEXT)
AS_WRITTEN = Reading(TEXT, value="raw")
# Unlike in other text, a marker is missing here, as it would be among the numbers.
AS_CODES = Reading(TEXT, value="(v)")
EMPTY = Reading(NULL, "false", "NULL")
PADDED = "regexp_matches(v, '^(0[0-9]|[+])')"
ZERO_FIRST = "regexp_matches(v, '^-?0[0-9]')"
_EXPONENT = r"([eE][-+]?\d+)?"
_GAP = " '\u00a0\u202f"
_POINT = rf"(\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity)"
_GROUPED = rf"[1-9]\d{{0,2}}([,{_GAP}]\d{{3}})+(\.\d*)?|{_POINT}"
_COMMA = rf"((\d+|[1-9]\d{{0,2}}([.{_GAP}]\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}|(?i:inf|infinity)"


def matches(pattern: str) -> str:
    return f"regexp_full_match(v, {DUCKDB.quoted_text(pattern)})"


def first_cell(test: str) -> str:
    return f"arg_min(v, line) FILTER ({test})"


def _number(pattern: str, old: str = "", new: str = "") -> Reading:
    text = f"translate(v, {DUCKDB.quoted_text('−' + old)}, '-{new}')"
    return Reading(FLOAT64, matches(f"[-+−]?({pattern})"), text)


POINT = _number(_POINT)
GROUPED = replace(_number(_GROUPED, "," + _GAP), notation=Notation(decimal_comma=False))
COMMA = replace(_number(_COMMA, ",." + _GAP, "."), notation=Notation(decimal_comma=True))


def _with_symbol(pattern: str, plain: Reading, symbol: str) -> Reading:
    """Makes a reading of money or a percentage, as a spreadsheet formats it.

    Brackets mean a loss.
    """
    sign = re.escape(symbol)
    gap = f"[{_GAP}]*"
    number = f"({pattern})"
    shapes = [f"[-+−]?{number}{gap}{sign}", rf"\({number}{gap}{sign}\)"]
    if symbol != "%":
        shapes += [f"[-+−]?{sign}{gap}{number}", f"{sign}{gap}[-−]{number}"]
        shapes += [rf"\({sign}{gap}{number}\)", rf"{sign}{gap}\({number}\)"]
    bare = f"translate(v, {DUCKDB.quoted_text(f'({symbol}){_GAP}')}, '-')"
    value = plain.value.replace("(v,", f"({bare},")
    notation = replace(plain.notation, percent=symbol == "%" or None)
    return replace(plain, fits=matches("|".join(shapes)), value=value, notation=notation)


# For each symbol, the readings with a decimal point, with grouped digits and with a decimal comma.
WITH_SYMBOLS = {
    symbol: [
        _with_symbol(pattern, plain, symbol)
        for pattern, plain in ((_POINT, POINT), (_GROUPED, GROUPED), (_COMMA, COMMA))
    ]
    # With no symbol, it is the brackets that set a number apart.
    for symbol in (*"$£¥€%", "")
}
YES_OR_NO = Reading(TEXT, "lower(v) IN ('yes', 'no')", "lower(v)", any_case=True)
WORDS = [
    Reading(BOOLEAN, "lower(v) IN ('true', 'false')", "lower(v) = 'true'"),
    YES_OR_NO,
]


def _iso(value_type: ValueType, pattern: str) -> Reading:
    value = f"TRY_CAST(v AS {name_of(value_type)})"
    if value_type.zoned:
        # DuckDB wants seconds before an offset, and no space.
        value = value.replace(
            "(v", r"(regexp_replace(replace(v, ' UTC', 'Z'), '([ T]\d+:\d\d)([-+Z])', '\1:00\2')"
        )
    return Reading(
        value_type, f"CASE WHEN {matches(pattern)} THEN {value} IS NOT NULL ELSE false END", value
    )


def spelled(formats: Sequence[str], timed: bool, guard: str = "true") -> Reading:
    parsed = f"try_strptime(v, [{', '.join(map(DUCKDB.quoted_text, formats))}])"
    zoned = any("%z" in form.lower() for form in formats)
    value_type = ValueType("timestamp", zoned=zoned) if timed else DATE
    return Reading(
        value_type,
        f"CASE WHEN {guard} THEN {parsed} IS NOT NULL ELSE false END",
        f"CAST({parsed} AS {name_of(value_type)})",
    )


_DAY = r"\d{4}-\d\d?-\d\d?"
_CLOCKS = {"us": r"\d\d?:\d\d(:\d\d(\.\d{1,6})?)?", "ns": r"\d\d?:\d\d(:\d\d(\.\d{1,9})?)?"}
ISO = [_iso(DATE, _DAY)] + [
    _iso(replace(value_type, tick=unit), pattern)
    for unit, clock in _CLOCKS.items()
    for value_type, pattern in (
        (ValueType("timestamp"), f"{_DAY}([ T]{clock})?"),
        (ValueType("timestamp", zoned=True), rf"{_DAY}[ T]{clock}(Z| UTC|[-+]\d\d(:?\d\d)?)"),
        (ValueType("time"), clock),
    )
]
# As a workbook's durations are spelled.
DURATION = Reading(
    ValueType("duration", stored_as_integer=True),
    matches(r"-?PT\d{1,12}(\.\d{1,6})?S"),
    "CAST(CAST(translate(v, 'PTS', '') AS DECIMAL(30, 6)) * 1000000 AS BIGINT)",
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = [
    f.replace("%b", m)
    for m in ("%b", "%B")
    for f in ("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%b %d, %Y", "%b %d %Y")
]


def in_format(date_format: str) -> Reading:
    timed = any(f"%{letter}" in date_format.replace("%-", "%") for letter in "HIMST")
    return replace(spelled([date_format], timed), notation=Notation(date_format=date_format))


def _both_ways(days: Sequence[str], guard: str, day_first: bool | None = None) -> list[Reading]:
    """Makes readings as dates and as timestamps.

    The guard keeps %Y from taking a two-digit year.
    """
    timed = [day + time for day in days for time in _TIMES]
    both = [spelled(days, False, matches(guard)), spelled(timed, True, matches(guard))]
    return [replace(reading, notation=Notation(day_first=day_first)) for reading in both]


_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}.*"
DAY_FIRST = _both_ways(["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"], _YEAR_LAST, day_first=True)
MONTH_FIRST = _both_ways(["%m/%d/%Y", "%m-%d-%Y"], _YEAR_LAST, day_first=False)
OTHER_DATES = _both_ways(["%Y/%m/%d", "%Y.%m.%d"], r"\d{4}.*") + _both_ways(
    _NAMED_MONTHS, r".*\d{4}.*"
)
# Each stands for its first day. The guard keeps %Y from taking a two-digit year.
MONTHS = [
    replace(
        spelled([form], False, matches(r".*(1[89]|2[01])\d\d.*")),
        notation=Notation(date_format=form),
    )
    for form in ("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b-%Y", "%b %Y", "%b%Y", "%B %Y", "%Y-%b")
]
DATE_LIKE = Reading(
    TEXT,
    matches(
        r"\d{1,4}[-/](\d\d?|[A-Z][A-Za-z]{2})[-/]\d{2,4}([ T].*)?|\d\d\.\d\d\.\d\d(\d\d)?"
        r"|(?i:\d\d? ?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec) ?\d{2,4}([ :].*)?)"
    ),
)
DECORATED = Reading(TEXT, matches(r"\(?-?[$€£¥]? ?-?\d[\d,.]* ?[%$€£¥]?\)?"))
EITHER_MARK = f"give {flag('--decimal-comma')} or {flag('--no-decimal-comma')}"
RIVALS = (
    *(
        (
            grouped,
            comma,
            "whose comma may mark decimals or thousands",
            EITHER_MARK,
        )
        # Where prices are in dollars, pounds or yen, a comma before three digits marks thousands.
        for _, grouped, comma in (
            [POINT, GROUPED, COMMA],
            *map(WITH_SYMBOLS.__getitem__, ("€", "%", "")),
        )
    ),
    *(
        (
            day,
            month,
            "which may be day first or month first",
            f"give {flag('--date-format')}, such as %d/%m/%Y",
        )
        for day, month in zip(DAY_FIRST, MONTH_FIRST, strict=True)
    ),
)
