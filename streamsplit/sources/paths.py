"""Expands files, globs and folders into a list of files, and says what each file is."""

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from urllib.parse import unquote

from streamsplit.errors import DataError, UsageError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_COMPRESSED = (".gz", ".zst", ".zstd")
_SUFFIXES = {
    "parquet": (".parquet", ".pq", ".parq"),
    "json": (".jsonl", ".ndjson", ".json"),
    "csv": (".csv", ".tsv"),
    "duckdb": (".duckdb", ".ddb"),
    "sqlite": (".sqlite", ".sqlite3"),
}


@dataclass(frozen=True)
class Part:
    path: str
    partition: dict[str, str | None] = field(default_factory=dict, compare=False)
    label: str = ""
    """What messages call it, if not its path."""

    def __str__(self) -> str:
        return self.label or self.path


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def parts_below(root: Sequence[str], paths: Iterable[str]) -> list[Part]:
    """Only folders below the root that the user named are partitions, or can hide a file."""
    parts = []
    for path in sorted(paths):
        below = PurePath(path).parts[len(root) :]
        if not any(map(is_hidden, below)):
            pairs = (folder.partition("=") for folder in below[:-1])
            values = {
                unquote(key): None if value in (_HIVE_NULL, "") else unquote(value)
                for key, equals, value in pairs
                if key and equals
            }
            parts.append(Part(path, values))
    return parts


def pattern_root(pattern: str) -> Sequence[str]:
    folders = PurePath(pattern).parts
    return folders[: next((i for i, f in enumerate(folders) if glob.has_magic(f)), len(folders))]


def _suffix_format(path: str) -> str | None:
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _COMPRESSED:
        suffix = os.path.splitext(stem)[1]
    return next((name for name, known in _SUFFIXES.items() if suffix in known), None)


def format_of(part: Part) -> str:
    try:
        with open(part.path, "rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise DataError(f"cannot read {part}: {error.strerror}") from error
    if not magic:
        raise DataError(f"{part} is empty")
    if magic.startswith(b"PAR1\x15"):
        return "parquet"
    if magic.startswith(b"SQLite format 3"):
        return "sqlite"
    if magic[8:12] == b"DUCK" and not magic[:12].decode("latin-1").isprintable():
        return "duckdb"
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DataError(f"{part} is a spreadsheet or a zip archive; save it as CSV or Parquet")
    return _suffix_format(part.path) or ("json" if magic.startswith(b'{"') else "csv")


def _walk(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise DataError(f"cannot read {error.filename}: {error.strerror}")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if {"_delta_log", ".hoodie"} & set(folders) or is_iceberg(parent, folders):
            raise DataError(
                f"{parent} is a Delta, Iceberg or Hudi table, whose files include deleted rows; "
                "open it with polars or Spark and pass the frame"
            )
        folders[:] = [name for name in folders if not is_hidden(name)]
        found += [os.path.join(parent, name) for name in files if not is_hidden(name)]
    # Hive writes Parquet files with no suffix.
    return [
        path
        for path in found
        if (_suffix_format(path) in ("parquet", "csv", "json"))
        or (
            not PurePath(path).suffix
            and os.path.getsize(path)
            and format_of(Part(path)) == "parquet"
        )
    ]


def is_iceberg(parent: str, folders: list[str]) -> bool:
    return "metadata" in folders and bool(glob.glob("metadata/*.metadata.json", root_dir=parent))


def expand(location: str) -> list[Part]:
    """A name that exists is never taken for a pattern."""
    path = os.path.abspath(os.path.expanduser(location))
    if os.path.isdir(path):
        parts = parts_below(PurePath(path).parts, _walk(path))
        if not parts:
            raise DataError(f"the folder {location} has no Parquet, CSV, TSV or JSON Lines files")
        return parts
    if os.path.exists(path):
        return [Part(path, label=location)]
    if "://" in location:
        scheme = location.partition("://")[0]
        raise UsageError(f"cannot read {scheme}:// URLs; use a path, s3://, postgresql:// or sc://")
    if not glob.has_magic(location):
        raise DataError(f"no such file: {location}")
    pattern = os.path.expanduser(location)
    root = PurePath(os.path.abspath(os.path.join(".", *pattern_root(pattern)))).parts
    matches = map(os.path.abspath, glob.glob(pattern, recursive=True))
    files = {
        file for match in matches for file in (_walk(match) if os.path.isdir(match) else [match])
    }
    parts = parts_below(root, files)
    if not parts:
        raise DataError(f"no file matches {location}")
    return parts


def expand_all(locations: Iterable[str]) -> list[Part]:
    """A file that is named twice is read once."""
    unique: dict[str, Part] = {}
    for location in locations:
        for part in expand(location):
            unique.setdefault(os.path.realpath(part.path), part)
    return list(unique.values())
