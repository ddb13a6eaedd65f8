"""Opens a text file, and makes the copies that DuckDB needs of some."""

import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from streamsplit.errors import DataError, UsageError, flag
from streamsplit.sources.stores import FilePart

PIECE = 1 << 22
# Stands for a quoted cell while the text around it is tidied. No decoded text holds it.
_QUOTED = "\ud800"


def compression_of(part: FilePart) -> str | None:
    with open(part.path, "rb") as file:
        magic = file.read(4)
    return "gzip" if magic[:2] == b"\x1f\x8b" else "zstd" if magic == b"\x28\xb5\x2f\xfd" else None


@contextmanager
def open_text(part: FilePart, encoding: str | None) -> Iterator[TextIO]:
    """Opens a file as text, decompressed and decoded.

    Line ends stay as they are, since a quoted cell may hold one.
    """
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
        opener = zstd.open
        damaged = (EOFError, zstd.ZstdError)
    try:
        with opener(part.path, "rt", encoding=encoding or "utf-8-sig", newline="") as file:
            yield file
    except UnicodeError as error:
        raise DataError(wrong_encoding(part, encoding)) from error
    except damaged as error:
        raise DataError(f"{part} is cut off or damaged: {error}") from error


def check_encoding(encoding: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError as error:
        raise UsageError(f"unknown {flag('--encoding')} {encoding!r}") from error


def wrong_encoding(part: FilePart, encoding: str | None) -> str:
    return (
        f"{part} is not {encoding or 'UTF-8'} text; give {flag('--encoding')}, such as cp1252 or "
        "utf-16"
    )


def decoded_copy(part: FilePart, encoding: str | None, skip: int, target: Path) -> None:
    """Copies the text as UTF-8, without its first `skip` lines."""
    with open_text(part, encoding) as file, open(target, "w", encoding="utf-8", newline="") as copy:
        for _ in range(skip):
            file.readline()
        shutil.copyfileobj(file, copy, PIECE)


def tidy_copy(path: str, delimiter: str | None, target: Path) -> None:
    """Rewrites a decoded copy with line feeds and no blank lines. Quoted cells are left alone."""
    # With no delimiter it is JSON, whose strings hold no line end.
    quoted = (
        rf'((?<![^{re.escape(delimiter)}\r\n]) *"(?:[^"]|"")*+(?:"|\Z))' if delimiter else "(?!)"
    )
    with (
        open_text(FilePart(path), None) as file,
        open(target, "w", encoding="utf-8", newline="") as copy,
    ):
        open_cell = ""
        while more := file.read(PIECE) + file.readline():
            parts = re.split(quoted, open_cell + more)
            # A piece ends with a line end, so a cell that reaches its end goes on in the next.
            goes_on = len(parts) > 1 and not parts[-1] and more.endswith(("\r", "\n"))
            open_cell = parts[-2] if goes_on and len(parts[-2]) < PIECE else ""
            if open_cell:
                parts[-2] = ""
            parts[::2] = _tidied(_QUOTED.join(parts[::2]), delimiter).split(_QUOTED)
            if delimiter == " ":
                parts[1::2] = map(str.lstrip, parts[1::2])
            copy.write("".join(parts))
        copy.write(open_cell)


def _tidied(text: str, delimiter: str | None) -> str:
    text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n")
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +$|(?<= ) +", "", text)
    return re.sub(r"\n[ \t,;\x1a]+(?=\n|\Z)", "\n", text)[1:]
