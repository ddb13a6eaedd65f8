"""Where a delimited file's header is, what separates its cells, and on which line a fault lies.

DuckDB parses the data. Its sniffer drops rows in silence, so the layout is settled here first.
"""

import csv
import gzip
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from streamsplit.errors import DataError, UsageError
from streamsplit.options import Settings
from streamsplit.sources.paths import Part

_HEAD_LINES = 200
_PIECE = 1 << 22
# In order of trust: commas and spaces also turn up inside numbers and labels.
_DELIMITERS = "\t;|, "
_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}


def compression_of(part: Part) -> str | None:
    with open(part.path, "rb") as file:
        magic = file.read(4)
    return "gzip" if magic[:2] == b"\x1f\x8b" else "zstd" if magic == b"\x28\xb5\x2f\xfd" else None


@contextmanager
def open_text(part: Part, encoding: str | None) -> Iterator[TextIO]:
    """Decompressed and decoded, with every line end as a line feed."""
    opener: Any = open
    damaged: tuple[type[Exception], ...] = (EOFError, gzip.BadGzipFile, zlib.error)
    compression = compression_of(part)
    if compression == "gzip":
        opener = gzip.open
    elif compression == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        opener, damaged = zstd.open, (EOFError, zstd.ZstdError)
    try:
        with opener(part.path, "rt", encoding=encoding or "utf-8-sig") as file:
            yield file
    except UnicodeError as error:
        raise DataError(_wrong_encoding(part, encoding)) from error
    except damaged as error:
        raise DataError(f"{part} is cut off or damaged: {error}") from error


def check_encoding(encoding: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError as error:
        raise UsageError(f"unknown --encoding {encoding!r}") from error


def _wrong_encoding(part: Part, encoding: str | None) -> str:
    return f"{part} is not {encoding or 'UTF-8'} text; give --encoding, such as cp1252 or utf-16"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    skip: int
    """Lines before the first row of data."""
    has_decimal_commas: bool


def _records(
    lines: Any, delimiter: str, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record that has any text, with its first and last line."""
    spaced = delimiter == " "
    source = (line.strip(" \n") + "\n" for line in lines) if spaced else lines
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
    """The commonest number of cells, and how many rows have it."""
    count, width = max(((n, w) for w, n in Counter(map(len, rows)).items()), default=(0, 0))
    return width, count


def _choose_delimiter(lines: list[str], settings: Settings, expected: str | None) -> str:
    if settings.delimiter is not None:
        delimiter = _DELIMITER_NAMES.get(settings.delimiter, settings.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise UsageError(f"--delimiter must be one character; got {settings.delimiter!r}")
        return delimiter

    def fit(delimiter: str) -> tuple[bool, bool, float]:
        rows = [cells for _, _, cells in _records(lines, delimiter)]
        width, count = _usual_width(rows)
        named = any(len(row) > 1 and _has_name(row, expected) for row in rows[:20])
        if width < 2 and not named:
            return False, False, 0.0
        if delimiter == " " and any(re.search(r"[,;|\t]$", cell) for cell in rows[-1][:-1]):
            return False, False, 0.0
        return named, delimiter != " " or len(rows[0]) == width, count / len(rows)

    best = max(_DELIMITERS, key=fit)
    one_column = expected and any(
        line.strip().strip('"').casefold() == expected for line in lines[:1]
    )
    return best if fit(best)[2] and not (one_column and not fit(best)[0]) else ","


def _has_name(cells: list[str], expected: str | None) -> bool:
    return expected is not None and expected in (cell.casefold() for cell in cells)


def read_layout(part: Part, settings: Settings, expected: str | None) -> Layout:
    """`expected` is a column that the call needs: the header is the first row that names it."""
    expected = None if settings.no_header or expected is None else expected.strip().casefold()
    with open_text(part, settings.encoding) as file:
        lines = [line for _ in range(_HEAD_LINES) if (line := file.readline(_PIECE))]
    if any("\0" in line for line in lines):
        raise DataError(_wrong_encoding(part, settings.encoding))
    delimiter = _choose_delimiter(lines, settings, expected)
    records = list(_records(lines, delimiter))
    if not records:
        raise DataError(f"{part} is empty")
    rows = [cells for _, _, cells in records]
    width = _usual_width(rows)[0]
    commas = any(re.fullmatch(r"-?[\d.]+,(\d{1,2}|\d{4,})", cell) for row in rows for cell in row)
    if settings.no_header:
        return Layout(delimiter, tuple(f"c{i + 1}" for i in range(width)), 0, commas)
    full = [i for i, row in enumerate(rows) if 2 * sum(map(bool, row)) > width]
    named = [i for i in full[:20] if _has_name(rows[i], expected)]
    position = (named or full or [0])[0]
    header = rows[position]
    while not header[-1] and not any(any(row[len(header) - 1 :]) for row in rows[position + 1 :]):
        header = header[:-1]
    names = tuple(name or f"c{i + 1}" for i, name in enumerate(header))
    return Layout(delimiter, names, records[position][1], commas)


def ends_with_totals(path: str, layout: Layout) -> bool:
    """Whether the last row starts with the word Total, and is not one of several that do."""
    with open(path, "rb") as file:
        file.seek(max(0, file.seek(0, 2) - (1 << 14)))
        lines = file.read().decode(errors="replace").splitlines()[1:]
    starts = [next(filter(None, cells)) for _, _, cells in _records(lines, layout.delimiter)]
    totals = [bool(re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", cell)) for cell in starts]
    return sum(totals) == 1 and totals[-1]


def plain_copy(part: Part, layout: Layout | None, encoding: str | None, target: Path) -> None:
    """The data as UTF-8 with line feeds, without the header or lines that are only blank."""
    with open_text(part, encoding) as file, open(target, "w", encoding="utf-8", newline="") as copy:
        for _ in range(layout.skip if layout else 0):
            file.readline()
        while piece := file.read(_PIECE) + file.readline():
            if layout and layout.delimiter == " " and re.search(r"  |^ | $", piece, re.MULTILINE):
                piece = re.sub(r'((?:"[^"\n]*"|[^ \n])++) +', r"\1 ", piece)
                piece = re.sub(r"(?m)^ +| +$", "", piece)
            copy.write(re.sub(r"\n[ \t,;\x1a]+(?=\n|\Z)", "\n", "\n" + piece)[1:])


def find_line(
    part: Part, layout: Layout, encoding: str | None, is_faulty: Callable[[list[str]], bool]
) -> tuple[int, list[str]] | None:
    """The first row of data with a known fault. Only a failing call pays for this pass."""
    with open_text(part, encoding) as file:
        rows = ((first, cells) for first, _, cells in _records(file, layout.delimiter))
        return next((row for row in rows if row[0] > layout.skip and is_faulty(row[1])), None)
