"""Expands files, patterns and folders into a list of files, by the same rules on disk and in S3."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from streamsplit.databases.registry import urls_in_words
from streamsplit.errors import DataError, UsageError, warn
from streamsplit.sources.formats import is_clutter, is_parquet, suffix_format
from streamsplit.sources.stores import DISK, FilePart, Store, pattern_root
from streamsplit.values.text import is_unicode

_TABLES = re.compile(r"(?i)\.(xls[xmb]?|ods|avro|orc|arrow|feather)$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_ADVICE = {
    "Delta": "name the table's own folder, alone",
    "Iceberg": "name its newest *.metadata.json, or iceberg://CATALOG/NAMESPACE.TABLE",
    "Hudi": "open it with Spark and pass the frame",
}


def locations_of(source: Any) -> list[str] | None:
    """Returns the paths and URLs that a source names, or None if it is an object."""
    items = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    return [os.fsdecode(item) for item in items]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _parts_below(root: Sequence[str], paths: Iterable[str], store: Store) -> list[FilePart]:
    """Makes a part of each path that is not hidden, with its partition values.

    Only folders below the root that the user named are partitions, or can hide a file.
    """
    parts = []
    for path in sorted(paths):
        below = path.replace("://", "/").split(store.separator)[len(root) :]
        if any(map(is_hidden, below)):
            continue
        pairs = [folder.partition("=") for folder in below[:-1] if folder.find("=") > 0]
        values = {
            unquote(key): None
            if value in (_HIVE_NULL, "")
            else unquote(value, errors="surrogateescape")
            for key, _, value in pairs
        }
        if not all(is_unicode(f"{key}{value}") for key, value in values.items()):
            raise DataError(f"a partition in the path {path} is not UTF-8; rename its folder")
        parts.append(FilePart(path, values, store=store))
    return parts


def _data_files(parts: list[FilePart], location: str) -> list[FilePart]:
    """Picks a folder's files that hold rows. Hive and Spark give Parquet all sorts of names."""
    kept: list[FilePart] = []
    skipped: list[FilePart] = []
    for part in parts:
        readable = ("parquet",) if part.is_remote else ("parquet", "csv", "json")
        if suffix_format(part.path) in readable:
            kept.append(part)
        elif not is_clutter(part.path) and (magic := part.head()):
            (kept if is_parquet(magic) else skipped).append(part)
    unread = [p for p in skipped if suffix_format(p.path) or _TABLES.search(p.path)]
    if kept and unread:
        raise DataError(
            f"{unread[0]} holds rows, but cannot be read with the rest of {location}; convert it, "
            f"or name the other files with a pattern, as in '*{os.path.splitext(kept[0].path)[1]}'"
        )
    if kept and skipped:
        others = f" and {len(skipped) - 1} other files" if len(skipped) > 1 else ""
        warn(f"skipped {skipped[0]}{others} in {location}: not in a format that is read from there")
    return kept


def _listing(location: str, store: Store) -> tuple[list[FilePart], list[FilePart]]:
    """Returns the files that a location names itself, and those in the folders that it names."""
    path = store.absolute(location)
    # A name that exists is never taken for a pattern.
    if store.is_file(path):
        return [FilePart(path, label=location, store=store)], []
    if glob.has_magic(location) and not store.is_folder(path):
        root = store.absolute(pattern_root(location, "/" + store.separator))
        (files, inner) = store.matches(location)
    else:
        root = path
        files = []
        inner = store.walk(path, is_hidden)
    folders = root.replace("://", "/").rstrip(store.separator).split(store.separator)
    return _parts_below(folders, files, store), _parts_below(folders, inner, store)


def files_at(location: str, store: Store) -> list[str]:
    """Returns every file that a location might be read from."""
    return [part.path for parts in _listing(location, store) for part in parts]


def expand(location: str, store: Store) -> list[FilePart]:
    if "://" in location and store is DISK and not os.path.exists(location):
        scheme = location.partition("://")[0]
        raise UsageError(
            f"cannot read {scheme}:// URLs; use a path, s3://, iceberg://, {urls_in_words()}"
        )
    named, inner = _listing(location, store)
    parts = sorted(named + _data_files(inner, location), key=lambda part: part.path)
    if parts:
        return parts
    if store is DISK and store.is_folder(store.absolute(location)):
        raise DataError(f"the folder {location} has no Parquet, CSV, TSV or JSON Lines files")
    if glob.has_magic(location) or inner:
        raise DataError(f"no file matches {location}")
    raise DataError(f"no such file: {location}")


def expand_all(locations: Iterable[str], store: Store) -> list[FilePart]:
    """Lists the files at all the locations. A file that is named twice is listed once."""
    parts = [part for location in locations for part in expand(location, store)]
    unique: dict[str, FilePart] = {}
    for identity, part in zip(store.identities([part.path for part in parts]), parts, strict=True):
        unique.setdefault(identity, part)
    return list(unique.values())


def refuse_table_files(parts: Sequence[FilePart]) -> None:
    """Refuses the Parquet files of a Delta, Iceberg or Hudi table, which include deleted rows."""
    store = parts[0].store
    folders: set[str] = set()
    for part in parts:
        path = part.path
        while (path := store.parent(path)) and path not in folders:
            folders.add(path)
    for folder in sorted(folders):
        name = folder.rpartition(store.separator)[2]
        # A table's log lies above its partitions, so their folders need no look.
        for log, kind in _TABLE_LOGS.items() if "=" not in name else ():
            if store.is_folder(f"{folder}/{log}"):
                raise table_refusal(folder, kind)
        if name == "data" and is_iceberg(store.parent(folder), store):
            raise table_refusal(store.parent(folder), "Iceberg")


def is_iceberg(folder: str, store: Store) -> bool:
    metadata = f"{folder}/metadata"
    if not folder or not store.is_folder(metadata):
        return False
    return any(".metadata.json" in path for path in store.walk(metadata, is_hidden))


def table_refusal(folder: str, kind: str) -> DataError:
    return DataError(
        f"{folder} is a table in the {kind} format, whose files include deleted rows; "
        + _ADVICE[kind]
    )
