"""Says what format a file is in."""

import os
import re
from typing import Literal

from streamsplit.databases import registry
from streamsplit.databases.registry import Database
from streamsplit.errors import DataError
from streamsplit.sources.stores import FilePart

FileKind = Literal["parquet", "json", "csv", "excel"]

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_SUFFIXES: dict[FileKind, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq", ".parq"),
    "json": (".jsonl", ".ndjson", ".json"),
    "csv": (".csv", ".tsv"),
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
    """Tells whether nobody would expect a file of this name to hold rows."""
    return bool(_CLUTTER.search(path))


def is_parquet(magic: bytes) -> bool:
    return magic.startswith(b"PAR1\x15")


def format_of(part: FilePart) -> FileKind | Database:
    if part.is_remote:
        return "parquet"
    magic = part.head()
    if not magic:
        raise DataError(f"{part} is empty")
    if database := registry.of_first_bytes(magic):
        return database
    if is_parquet(magic):
        return "parquet"
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    by_name = registry.of_suffix(part.path) or suffix_format(part.path)
    return by_name or ("json" if magic.startswith(b'{"') else "csv")
