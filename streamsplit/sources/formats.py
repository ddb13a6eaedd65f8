"""Says what format a file is in."""

import os
import re
from typing import Literal

from streamsplit.errors import DataError
from streamsplit.sources.stores import FilePart

FileKind = Literal["parquet", "json", "csv", "excel", "duckdb", "sqlite"]

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_SUFFIXES: dict[FileKind, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq", ".parq"),
    "json": (".jsonl", ".ndjson", ".json"),
    "csv": (".csv", ".tsv"),
    "duckdb": (".duckdb", ".ddb"),
    "sqlite": (".sqlite", ".sqlite3"),
}
_CLUTTER = re.compile(
    r"(?i)(readme|license|notice)[^/]*$|thumbs\.db$|\$folder\$$"
    r"|\.(md|rst|crc|sha256|log|png|jpe?g|svg|pdf|html|py|ipynb|r|sh|sql|ya?ml|toml)$"
)


def suffix_format(path: str) -> FileKind | None:
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _COMPRESSED:
        suffix = os.path.splitext(stem)[1]
    return next((name for name, known in _SUFFIXES.items() if suffix in known), None)


def is_clutter(path: str) -> bool:
    """Whether nobody would expect a file of this name to hold rows."""
    return bool(_CLUTTER.search(path))


def is_parquet(magic: bytes) -> bool:
    return magic.startswith(b"PAR1\x15")


def format_of(part: FilePart) -> FileKind:
    if part.is_remote:
        return "parquet"
    magic = part.head()
    if not magic:
        raise DataError(f"{part} is empty")
    # A checksum, which may be any bytes, comes first. The version after it has a NUL; text has not.
    if magic[8:12] == b"DUCK" and b"\0" in magic[12:16]:
        return "duckdb"
    if is_parquet(magic):
        return "parquet"
    if magic.startswith(b"SQLite format 3"):
        return "sqlite"
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    return suffix_format(part.path) or ("json" if magic.startswith(b'{"') else "csv")
