"""Decides a text column's type from its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamsplit.errors import flag
from streamsplit.options import Settings
from streamsplit.sources.base import Needs
from streamsplit.sources.text.cells import HEAD_ROWS
from streamsplit.sources.text.readings import (
    AS_CODES,
    AS_TEXT,
    COMMA,
    DATE_LIKE,
    DAY_FIRST,
    DECORATED,
    DURATION,
    GROUPED,
    ISO,
    MONTH_FIRST,
    MONTHS,
    OTHER_DATES,
    POINT,
    RIVALS,
    WITH_SYMBOLS,
    WORDS,
    YES_OR_NO,
    ZERO_FIRST,
    Doubt,
    Reading,
    first_cell,
    in_format,
    matches,
)
from streamsplit.sources.text.sizes import Marks, narrowest, size_facts
from streamsplit.values.types import FLOAT64, INT64, NUMBERS, Notation

Measure = Callable[[Sequence[str], Sequence[int], bool], dict[int, tuple[Any, ...]]]
"""Aggregates over some columns' cells, or just their first, that are neither empty nor a marker."""


_FEW_CELLS = 10
# Where prices are in dollars, pounds or yen, a point marks decimals.
_WITH_POINTS = (POINT, WITH_SYMBOLS["€"][0], WITH_SYMBOLS[""][0])


@dataclass
class _Survey:
    """What the cells of one column look like."""

    cells: int
    with_digits: int
    example: str
    codes: int
    """How many cells start with a letter and have a digit."""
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
        first_cell("regexp_matches(v, '[,./-]')"),
        "count_if(regexp_matches(v, '^[A-Za-z].*[0-9]'))",
    ]
    for reading in readings:
        facts += [f"count_if({reading.fits})", first_cell(f"NOT ({reading.fits})")]
    return {
        column: _Survey(
            cells,
            digits,
            example,
            codes,
            dict(zip(readings, zip(rest[::2], rest[1::2], strict=True), strict=True)),
        )
        for column, (cells, digits, example, codes, *rest) in measure(facts, columns, few).items()
    }


def decide(
    measure: Measure,
    columns: Sequence[int],
    settings: Settings,
    marks: Marks,
    needs: Needs,
) -> dict[int, Reading | Doubt]:
    """Decides how to read each column that has a value.

    Rarer spellings are tried only if needed.
    """
    allowed = {None: slice(3), True: slice(2, 3), False: slice(2)}[settings.decimal_comma]
    with_symbols = [reading for styles in WITH_SYMBOLS.values() for reading in styles[allowed]]
    numbers = [POINT, GROUPED, COMMA][allowed] + with_symbols
    usual, *rarer = numbers
    given = [in_format(settings.date_format)] if settings.date_format else []
    either_way = [] if given else DAY_FIRST + MONTH_FIRST
    rarer += [*ISO, DURATION, *OTHER_DATES, *either_way, DATE_LIKE, DECORATED]
    surveys = _survey(measure, columns, [*given, usual, *WORDS])
    as_text = needs.labels | needs.categorical | needs.copied | needs.in_sql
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
    for column in (needs.features - as_text).intersection(unclear):
        if verdicts[column] is AS_TEXT:
            verdicts[column] = _as_months(measure, column)
    for column in set(needs.notations) & set(surveys):
        known = _in_notation(needs.notations[column], settings, numbers)
        for reading in _survey(measure, [column], known)[column].complete[:1] if known else ():
            # Between commas, and in JSON, a number's point is its own.
            has_points = _has_another_mark(verdicts[column], reading)
            if not (has_points and marks.delimiters <= {",", None}):
                verdicts[column] = reading
    for style in numbers:
        styled = [column for column, verdict in verdicts.items() if verdict is style]
        if styled:
            may_mark_thousands = style in _WITH_POINTS and settings.decimal_comma is None
            for column, facts in measure(size_facts(style), styled, False).items():
                is_known = needs.notations.get(column, Notation()).decimal_comma is False
                in_doubt = marks if may_mark_thousands and not is_known else None
                sized = narrowest(style, facts, column in needs.copied, in_doubt)
                verdicts[column] = _noted(sized, style, settings, marks.has_decimal_commas)
                if style in with_symbols and column in needs.copied | needs.categorical:
                    verdicts[column] = AS_TEXT
    _note_merges(measure, verdicts, needs)
    for column in (needs.labels | needs.categorical) & set(verdicts):
        verdict = verdicts[column]
        if isinstance(verdict, Reading) and verdict.type.family in NUMBERS:
            verdicts[column] = _as_labels(measure, column, verdict)
    for column in needs.copied & set(verdicts):
        if verdicts[column] is YES_OR_NO:
            verdicts[column] = replace(YES_OR_NO, value=AS_CODES.value)
    return verdicts


def _as_months(measure: Measure, column: int) -> Reading:
    """Reads a feature as months if all its cells are that, and otherwise as text."""
    hopeful = _survey(measure, [column], MONTHS, few=True)[column].complete[:1]
    complete = _survey(measure, [column], hopeful)[column].complete if hopeful else []
    return complete[0] if complete else AS_TEXT


def _has_another_mark(verdict: Reading | Doubt, remembered: Reading) -> bool:
    """Tells whether a column shows decimal points by itself, where the model's file had commas."""
    has_points = (
        isinstance(verdict, Reading)
        and verdict.type == FLOAT64
        and not verdict.notation.decimal_comma
    )
    return has_points and bool(remembered.notation.decimal_comma)


def _note_merges(measure: Measure, verdicts: dict[int, Reading | Doubt], needs: Needs) -> None:
    """Notes the columns in which two spellings would merge into one number.

    A program writes a number one way, so 5.1 beside 5.10 may be codes. A copy keeps them apart.
    """
    fractional = {
        column: verdict
        for column, verdict in verdicts.items()
        if column in (needs.features | needs.copied) - needs.categorical
        and isinstance(verdict, Reading)
        and verdict.type == FLOAT64
    }
    ends_in_zero = matches(r"\d+\.\d*[1-9]0+")
    head = f"line < {HEAD_ROWS}"
    twin = (
        f"list_min(list_intersect(list(DISTINCT rtrim(v, '0')) FILTER ({head} AND {ends_in_zero}), "
        f"list(v) FILTER ({head})))"
    )
    for column, (merged,) in measure([twin], list(fractional), False).items() if fractional else ():
        is_kept_apart = merged and column in needs.copied
        verdicts[column] = AS_TEXT if is_kept_apart else replace(fractional[column], merged=merged)


def _in_notation(notation: Notation, settings: Settings, numbers: list[Reading]) -> list[Reading]:
    """Returns the readings that a model's own file had, unless an option says otherwise."""
    if notation.decimal_comma is not None and settings.decimal_comma is None:
        return [r for r in numbers if bool(r.notation.decimal_comma) == notation.decimal_comma]
    if months := [reading for reading in MONTHS if reading.notation == notation]:
        return months
    if settings.date_format:
        return []
    if notation.date_format:
        return [in_format(notation.date_format)]
    return {None: [], True: DAY_FIRST, False: MONTH_FIRST}[notation.day_first]


def _noted(
    sized: Reading | Doubt, style: Reading, settings: Settings, decimal_commas_seen: bool
) -> Reading | Doubt:
    if isinstance(sized, Doubt) or sized is AS_TEXT:
        return sized
    notation = style.notation
    if settings.decimal_comma is not None:
        notation = replace(notation, decimal_comma=settings.decimal_comma)
    elif notation.decimal_comma is None and decimal_commas_seen and sized.type == INT64:
        # Whole numbers show neither mark, so the file's other columns speak for them.
        notation = replace(notation, decimal_comma=True)
    return replace(sized, notation=notation)


def _as_labels(measure: Measure, column: int, reading: Reading) -> Reading:
    """Reads labels as numbers, unless that would merge two spellings or lose a leading zero."""
    is_usual = f"CAST({reading.value} AS VARCHAR) = v"
    facts = [
        f"count(DISTINCT v) > count(DISTINCT {reading.value}) OR bool_or({ZERO_FIRST})",
        f"bool_and({is_usual})",
    ]
    would_lose, all_usual = measure(facts, [column], False)[column]
    if would_lose:
        return AS_CODES
    # Each number has one usual spelling, so later cells in that spelling cannot merge.
    fits = f"CASE WHEN {reading.fits} THEN {is_usual} ELSE false END"
    is_checkable = all_usual and reading.fits != "false"
    short = reading.short if reading.type == INT64 else None
    return replace(reading, fits=fits if is_checkable else "false", short=short)


def _verdict(found: _Survey) -> Reading | Doubt:
    fits = found.fits
    cells = found.cells
    example = found.example
    complete = found.complete
    for one, other, what, advice in RIVALS:
        if complete[:1] == [one] and other in complete and example:
            return Doubt(example, what, advice)
    if complete and complete[0] not in (DATE_LIKE, DECORATED):
        return complete[0]
    ordered = [reading for reading in fits if reading.type.ordered]
    best = max(ordered, key=lambda reading: fits[reading][0])
    count, stray = fits[best]
    vague = [r for r in (DATE_LIKE, DECORATED) if 2 * fits.get(r, (0, ""))[0] > cells]
    if 2 * count <= cells and not vague:
        return AS_TEXT
    if vague == [DATE_LIKE] and 2 * count <= cells:
        return Doubt(
            example,
            "in a date spelling that is not clear",
            f"give {flag('--date-format')}, such as %d/%m/%y",
        )
    return Doubt(
        stray,
        f"which is not {'a number' if best.type is FLOAT64 else 'a date or time'} like the rest"
        if 2 * count > cells
        else "which is a number with a unit, in a column that is not written one way throughout",
        f"give it to {flag('--na')} if it means missing, remove the line if it is a row of units "
        f"or totals, or give the column to {flag('--categorical')}",
        holds_codes=best.type is FLOAT64 and found.codes > max(_FEW_CELLS, cells / 10),
    )
