"""Finds a last row that sums up a table, and is no row of it."""

import math
import re
from typing import NamedTuple

from streamsplit.errors import DataError
from streamsplit.sources.stores import FilePart
from streamsplit.sources.text.doubts import NO_RESULT
from streamsplit.sources.text.layout import TextLayout, last_lines, records_of

_SUMMARY = re.compile(
    r"(?i)((grand |sub-? ?|overall )?totals?|total[et]|totaal|total g[eé]n[eé]ral|sum|summe"
    r"|gesamt(summe|ergebnis)?|average|mean) ?:?"
)
_AVERAGE = re.compile(r"(?i)(average|mean) ?:?")
_SUBTOTAL = re.compile(r"(?i).+ total|total .+")
_FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?-?\d[\d.,' \u00a0\u202f]*[%$€£¥]?\)?")
# Totals are often shown with fewer digits than the cells have.
_ROUNDING = 1e-3
_LEAST_ROWS_IF_UNLABELLED = 3


class Totals(NamedTuple):
    """The row of totals that ends a file."""

    length: int = 0
    """Its bytes, or 0 if there is none."""
    label: tuple[int, str] | None = None
    """The position and the text of the cell that calls it totals."""


def find_totals(path: str, layout: TextLayout, part: FilePart) -> Totals:
    """Finds the row of totals that ends a file, if one does.

    A row that is labelled as totals, but may as well be data, is an error.
    """
    lines, is_whole = last_lines(path)
    width = len(layout.names)
    text = (line.decode(errors="replace") for line in lines)
    records = [record for record in records_of(text, layout.delimiter) if len(record[2]) >= width]
    if width < 2 or len(records) < 2:
        return Totals()
    *above, last = (cells for _, _, cells in records)
    if last[0] and not _SUMMARY.fullmatch(last[0]):
        return Totals()
    header = list(layout.header)
    above = [row for row in above if not header or row[: len(header)] != header]
    ordinary = [row for row in above if not _SUMMARY.fullmatch(_label(row))]
    columns = [(last[i], [row[i] for row in ordinary]) for i in range(width)]
    has_gap = any(not cell and all(cells) for cell, cells in columns)
    are_sums = [_is_sum(*column, is_whole) for column in columns if _FIGURE.fullmatch(column[0])]
    formulas = sum(cell.startswith(NO_RESULT) for cell in last)
    words = sum(map(bool, last)) - len(are_sums) - formulas
    length = sum(map(len, lines[records[-1][0] - 1 :]))
    label = _label(last)
    if not _SUMMARY.fullmatch(label):
        is_bare = not (last[0] or words or formulas) and len(above) >= _LEAST_ROWS_IF_UNLABELLED
        return Totals(length if is_bare and has_gap and all(are_sums) else 0)
    labels = list(map(_label, above))
    has_subtotals = len(ordinary) < len(above) or any(map(_SUBTOTAL.fullmatch, labels))
    adds_up = bool(are_sums) and all(are_sums) and not _AVERAGE.fullmatch(label)
    if not has_subtotals and (adds_up or (words == 1 and (has_gap or formulas))):
        return Totals(length, (last.index(label), label))
    if not (has_gap or any(are_sums)) and (words > 1 or label in labels):
        return Totals()
    raise DataError(
        f"the last row of {part} starts with {label!r}, and may sum up the others; remove all "
        "totals and subtotals or, if it is data, move it up"
    )


def _label(row: list[str]) -> str:
    return next(filter(None, row))


def _is_sum(total: str, cells: list[str], is_whole: bool) -> bool:
    """Tells whether a figure is the sum of a column, of which `cells` are all or the last."""
    figures = list(filter(_FIGURE.fullmatch, cells))
    for mark in ".,":
        found, *numbers = (_number(cell, mark) for cell in (total, *figures))
        added = sum(numbers)
        is_enough = math.isclose(found, added, rel_tol=_ROUNDING) or (
            found > added and not is_whole
        )
        if is_enough and len(numbers) > 1 and added > max(numbers):
            return True
    return False


def _number(cell: str, mark: str) -> float:
    """Reads a figure whose decimal mark is `mark`; NaN if it cannot be that."""
    whole, *fraction = re.sub(rf"[^\d{mark}]", "", cell).split(mark)
    if len(fraction) > 1 or re.search(rf"(?![{mark}])[.,](?!\d{{3}}(?!\d))", cell):
        return math.nan
    return float(f"{whole}.{''.join(fraction)}") * (-1 if re.search("[-−(]", cell) else 1)
