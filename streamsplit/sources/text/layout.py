"""Where a delimited file's header is, what separates its cells, and on which line a fault lies.

DuckDB parses the data. Its sniffer drops rows in silence, so the layout is settled here first.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from streamsplit.errors import DataError, UsageError, flag
from streamsplit.options import Settings
from streamsplit.sources.stores import FilePart
from streamsplit.sources.text.copies import PIECE, open_text, wrong_encoding

_HEAD_LINES = 200
_TAIL_BYTES = 1 << 14
# What R calls the column that its header has no cell for.
ROW_NAMES = "row.names"
_NOTE = re.compile(
    r"(?i)(\*|#|\(c\)|©|(sources?|notes?|n\.?b\.?)\b.?[: ]"
    r"|(generated|exported|printed|downloaded) )"
)
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})")
_DECIMAL_POINT = re.compile(r"-?(\d+\.(\d{1,2}|\d{4,})|0\.\d+)")
# In order of trust: commas and spaces also turn up inside numbers and labels.
_DELIMITERS = "\t;|, "
_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}


@dataclass(frozen=True)
class TextLayout:
    """What the first lines of a delimited file show."""

    delimiter: str
    names: tuple[str, ...]
    skip: int
    """Lines before the first row of data."""
    has_decimal_commas: bool
    starts_with_numbers: bool = False
    """Whether the first column holds no letters."""
    header: tuple[str, ...] = ()
    """The header's cells as they stand, empty ones included."""
    has_decimal_points: bool = False


def records_of(
    lines: Any, delimiter: str, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """Yields each record that has any text, with its first and last line."""
    spaced = delimiter == " "
    source = (line.strip(" \r\n") + "\n" for line in lines) if spaced else lines
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)
    first = 1
    try:
        for record in reader:
            cells = [cell.strip().strip("\ufeff") for cell in record]
            if any(cells):
                yield first, reader.line_num, cells
            first = reader.line_num + 1
    except csv.Error:
        return


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """Returns the commonest number of cells, and how many rows have it."""
    count, width = max(((n, w) for w, n in Counter(map(len, rows)).items()), default=(0, 0))
    return width, count


def _choose_delimiter(lines: list[str], settings: Settings, expected: str | None) -> str:
    if settings.delimiter is not None:
        delimiter = _DELIMITER_NAMES.get(settings.delimiter, settings.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise UsageError(
                f"{flag('--delimiter')} must be one character; got {settings.delimiter!r}"
            )
        return delimiter

    def fit(delimiter: str) -> tuple[bool, bool, float]:
        if not any(delimiter in line for line in lines):
            return False, False, 0.0
        rows = [cells for _, _, cells in records_of(lines, delimiter)]
        width, count = _usual_width(rows)
        named = any(len(row) > 1 and _has_name(row, expected) for row in rows[:20])
        if width < 2 and not named:
            return False, False, 0.0
        if delimiter == " " and any(re.search(r"[,;|\t]$", cell) for cell in rows[-1][:-1]):
            return False, False, 0.0
        return named, delimiter != " " or width - len(rows[0]) in (0, 1), count / len(rows)

    fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    one_column = expected and any(
        line.strip().strip('"').casefold() == expected for line in lines[:1]
    )
    return best if fits[best][2] and not (one_column and not fits[best][0]) else ","


def _has_name(cells: list[str], expected: str | None) -> bool:
    return expected is not None and expected in (cell.casefold() for cell in cells)


def read_layout(part: FilePart, settings: Settings, expected: str | None) -> TextLayout:
    """Works out a delimited file's layout from its first lines.

    `expected` is a column that the call needs: the header is the first row that names it.
    """
    expected = None if settings.no_header or expected is None else expected.strip().casefold()
    with open_text(part, settings.encoding) as file:
        lines = [line for _ in range(_HEAD_LINES) if (line := file.readline(PIECE))]
    if any("\0" in line for line in lines):
        raise DataError(wrong_encoding(part, settings.encoding))
    first = next((line for line in lines if line.strip() and not line.startswith("%")), "")
    if re.match(r"(?i)\s*@relation\s", first):
        raise DataError(f"{part} is in the ARFF format, which is not read; save it as CSV")
    delimiter = _choose_delimiter(lines, settings, expected)
    records = list(records_of(lines, delimiter))
    if not records:
        raise DataError(f"{part} is empty")
    rows = [cells for _, _, cells in records]
    width = _usual_width(rows)[0]
    distinct = set(chain.from_iterable(rows))
    commas = any(map(_DECIMAL_COMMA.fullmatch, distinct))
    points = any(map(_DECIMAL_POINT.fullmatch, distinct))
    if settings.no_header:
        names = tuple(f"c{i + 1}" for i in range(width))
        return TextLayout(delimiter, names, 0, commas, has_decimal_points=points)
    position = _header_position(records, _full_rows(rows, width) or [0], expected)
    header = rows[position]
    below = rows[position + 1 :]
    while not header[-1] and not any(any(row[len(header) - 1 :]) for row in below):
        header = header[:-1]
    if _has_row_names(header, below):
        header = [ROW_NAMES, *header]
    names = tuple(name or f"c{i + 1}" for i, name in enumerate(header))
    numbers = not any(re.search(r"[^\W\deE]", row[0]) for row in below if any(row[1:]))
    return TextLayout(
        delimiter, names, records[position][1], commas, numbers, tuple(header), points
    )


def _full_rows(rows: list[list[str]], width: int) -> list[int]:
    """Lists the rows that are too full for a title. Notes beside the table do not widen it."""
    filled = Counter(i for row in rows for i, cell in enumerate(row) if cell)
    used = [i for i, count in filled.items() if 2 * count > len(rows)]
    return [
        number
        for number, row in enumerate(rows)
        if 2 * sum(map(bool, row)) > width
        or (len(used) > 1 and all(any(row[i : i + 1]) for i in used))
    ]


def _header_position(
    records: list[tuple[int, int, list[str]]], full: list[int], expected: str | None
) -> int:
    """Finds the header row.

    It is the first full row, unless that is a title and a later one names the expected column.
    """
    rows = [cells for _, _, cells in records]
    named = next((i for i in full[:20] if _has_name(rows[i], expected)), full[0])
    if named == full[0]:
        return named
    column = [cell.casefold() for cell in rows[named]].index(expected or "")
    is_a_value = any(_has_name(row[column : column + 1], expected) for row in rows[named + 1 :])
    first = rows[full[0]]
    has_gap = records[named][0] - records[full[0]][1] > named - full[0]

    def has_numbers(row: list[str]) -> bool:
        return any(re.match(r"[-+]?\.?\d", cell) for cell in row)

    is_like_a_header = len(first) == len(rows[named]) and all(first[1:]) and not has_gap
    is_like_a_title = has_numbers(first) and not has_numbers(rows[named])
    repeats_header = rows[named] in rows[named + 1 :] and not has_numbers(rows[named])
    if is_like_a_header and not is_like_a_title:
        return full[0]
    return full[0] if is_a_value and not repeats_header else named


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Tells whether each row starts with a name that has no header cell, as in R's write.table."""
    return (
        len(rows) > 1
        and all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def last_lines(path: str) -> tuple[list[bytes], bool]:
    """Returns a file's last whole lines, and whether those are all that it has."""
    with open(path, "rb") as file:
        start = file.seek(max(0, file.seek(0, 2) - _TAIL_BYTES))
        return file.read().splitlines(keepends=True)[bool(start) :], not start


def notes_length(path: str, layout: TextLayout) -> int:
    """Counts the bytes at the end that are one-cell notes under the table, and not rows of it."""
    lines = last_lines(path)[0][1:]
    length = 0
    notes = 0
    if len(layout.names) < 2:
        return 0
    for line, above in zip(reversed(lines), reversed([b"x", *lines[:-1]]), strict=False):
        text = line.decode(errors="replace")
        length += len(line)
        cells = next(records_of([text], layout.delimiter), (0, 0, []))[2]
        if not cells:
            continue
        is_marked = bool(_NOTE.match(cells[0]))
        # A note that is not in quotes may hold the delimiter, but seldom as often as a row does.
        is_one_cell = not any(cells[1:]) or (is_marked and len(cells) != len(layout.names))
        if not is_one_cell or text.count('"') % 2 or not re.search(r"[^\W\d]{3}", cells[0]):
            break
        # A file that was cut off ends in a short line too, but with no line end.
        is_short = len(cells) == 1 and text.endswith(("\r", "\n"))
        is_prose = is_short and (layout.starts_with_numbers or len(cells[0].split()) > 2)
        if is_marked or is_prose or not above.strip(b" \t,;|\r\n"):
            notes = length
    return notes


def find_line(
    part: FilePart, layout: TextLayout, encoding: str | None, is_faulty: Callable[[list[str]], bool]
) -> tuple[int, list[str]] | None:
    """Finds the first row of data with a known fault. Only a failing call pays for this pass."""
    with open_text(part, encoding) as file:
        rows = ((first, cells) for first, _, cells in records_of(file, layout.delimiter))
        return next((row for row in rows if row[0] > layout.skip and is_faulty(row[1])), None)
