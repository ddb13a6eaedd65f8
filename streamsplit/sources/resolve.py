"""Works out what kind of source the user named."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from streamsplit.databases import registry
from streamsplit.databases.registry import Database
from streamsplit.errors import DataError, UsageError, flag
from streamsplit.options import Settings
from streamsplit.origin import Origin, note_origin
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Source, is_a
from streamsplit.sources.formats import FileKind, format_of, suffix_format
from streamsplit.sources.paths import (
    expand_all,
    is_iceberg,
    locations_of,
    refuse_table_files,
    table_refusal,
)
from streamsplit.sources.queries import effect_of
from streamsplit.sources.stores import DISK, S3, FilePart, Store
from streamsplit.values.text import is_unicode

SourceKind = FileKind | Database | Literal["delta", "iceberg", "frame"]
_MANY_FILES = 100
_CELLS = ("decimal_comma", "date_format")
# The options that only some kinds of source can honour, and those kinds.
_ONLY_FOR: dict[tuple[str, ...], tuple[tuple[SourceKind, ...], str]] = {
    ("table",): ((*registry.DATABASES, registry.OTHER), "is for databases"),
    ("sheet",): (("excel",), "is for Excel workbooks"),
    ("snapshot",): (("delta", "iceberg"), "is for Delta and Iceberg tables"),
    ("delimiter",): (("csv",), "is for CSV and TSV files"),
    ("no_header",): (("csv", "excel"), "is for CSV files and workbooks"),
    ("encoding",): (("csv", "json"), "is for text files"),
    _CELLS: (("csv", "json", "excel"), "is for text files and workbooks; other sources have types"),
}


def resolve(
    source: Any,
    settings: Settings,
    workspace: Workspace,
    expected: str | None,
    labels: Sequence[str],
) -> Source:
    """Turns what the user named into a `Source`.

    `expected` is a column that the call needs, which helps to find a text file's header. `labels`
    names its classes and groups, for a query to pass on.
    """
    for text in (
        settings.where,
        settings.holdout,
        settings.query,
        settings.table,
        settings.date_format,
        *settings.na,
    ):
        if text and not is_unicode(text):
            raise UsageError(f"{text!a} is not UTF-8 text")
    kind, found = _recognise(source, settings, workspace)
    for keywords, (kinds, why) in _ONLY_FOR.items():
        if kind not in kinds:
            settings.refuse(keywords, why)
    is_database = isinstance(kind, Database)
    if isinstance(kind, Database):
        reading = filter(None, (settings.table, settings.query, settings.where, settings.holdout))
        note_origin(Origin(None if kind.federates else kind.name, "\n".join(reading)))
    elif kind in ("delta", "iceberg"):
        from streamsplit.sources.lakehouse.opening import open_lake_table

        # Once, so that both sides of a hold-out are of one version.
        found = open_lake_table(kind, found, settings)
        note_origin(Origin(kind, "", found.snapshot))
    is_derived = settings.query and (not is_database or registry.of_table_object(source))

    def opener(side_settings: Settings) -> Source:
        if not is_derived:
            opened = _open(kind, found, side_settings, workspace, expected)
            if isinstance(kind, Database) and kind is not registry.OTHER:
                opened.database = kind.name
            if settings.query is not None:
                dialect = kind.name if isinstance(kind, Database) else "duckdb"
                opened.query = effect_of(settings.query, dialect, None)
            return opened
        from streamsplit.sources.derived import DerivedSource

        plain = replace(side_settings, query=None, where=None, engine="duckdb")
        return DerivedSource(
            _open(kind, found, plain, workspace, expected), side_settings, workspace, labels
        )

    if settings.holdout is None:
        return opener(settings)
    if settings.held_share and is_database:
        raise UsageError(
            f"a database's rows have no fixed order, so give {flag('--holdout')} SQL and not a "
            "share, as in 'id % 5 = 0' or 'month > 4'"
        )
    from streamsplit.sources.holdout import fitted_rows

    return fitted_rows(opener, settings, workspace)


def _open(
    kind: SourceKind, found: Any, settings: Settings, workspace: Workspace, expected: str | None
) -> Source:
    # Each is imported only if it is needed, as start-up is most of a small job.
    match kind:
        case Database():
            opened: Source = kind.load("source").open_source(found, settings, workspace)
            return opened
        case "parquet":
            from streamsplit.sources.parquet.source import ParquetSource

            return ParquetSource(found, settings, workspace)
        case "delta" | "iceberg":
            from streamsplit.sources.lakehouse.source import LakehouseSource

            return LakehouseSource(found, settings, workspace)
        case "frame":
            from streamsplit.sources.frames import FrameSource

            return FrameSource(found, settings, workspace)
    from streamsplit.sources.text.source import TextSource

    if kind == "excel":
        from streamsplit.sources.excel.sheets import sheet_as_csv

        found = [sheet_as_csv(part, settings, workspace, expected) for part in found]
        settings = replace(settings, delimiter=",")
    return TextSource(found, kind == "json", settings, workspace, expected, kind == "excel")


def _recognise(source: Any, settings: Settings, workspace: Workspace) -> tuple[SourceKind, Any]:
    """Returns the kind of source, and what its class takes."""
    locations = locations_of(source)
    if locations is not None:
        return _recognise_locations(locations, settings, workspace)
    if database := registry.of_table_object(source):
        settings.refuse(["table"], "is for databases, and this is one table already")
        return database, source
    if is_a(source, "deltalake", "DeltaTable"):
        return "delta", source
    if is_a(source, "pyiceberg.table", "Table"):
        return "iceberg", source
    if is_a(source, "pyarrow.dataset", "Dataset"):
        import polars as pl

        # Arrow's filters treat NaN otherwise than polars does.
        return "frame", pl.scan_pyarrow_dataset(source, allow_pyarrow_filter=False)
    source = registry.unwrapped(source, workspace)
    if database := registry.of_connection(source):
        return database, source
    if callable(getattr(type(source), "cursor", None)):
        return registry.OTHER, source
    if hasattr(source, "__arrow_c_stream__") and not hasattr(type(source), "columns"):
        return "frame", _read_whole(source)
    return "frame", source


def _read_whole(stream: Any) -> Any:
    """Reads an Arrow stream into memory, as it gives its rows only once."""
    if "pyarrow" in sys.modules:
        return sys.modules["pyarrow"].table(stream)
    import polars as pl

    return pl.DataFrame(stream)


def _recognise_locations(
    locations: list[str], settings: Settings, workspace: Workspace
) -> tuple[SourceKind, Any]:
    if not any(place.startswith("sc://") for place in locations):
        locations = [unquote(urlsplit(p).path) if p.startswith("file:/") else p for p in locations]
    schemes = {place.partition("://")[0] if "://" in place else "" for place in locations}
    database = next(filter(None, map(registry.of_url, locations)), None)
    if database and database is not registry.SPARK:
        return database, _alone(locations)
    if "iceberg" in schemes:
        return "iceberg", _alone(locations)
    # Spark takes paths after its URL, and reads remote paths itself.
    if database or (settings.engine == "spark" and "" not in schemes):
        return registry.SPARK, locations
    if not locations:
        raise UsageError("no source was given")
    if "s3" in schemes and schemes != {"s3"}:
        raise UsageError("S3 URLs cannot be mixed with other sources")
    store = S3() if "s3" in schemes else DISK
    for path in map(store.absolute, locations):
        if path.endswith(".metadata.json"):
            return "iceberg", _alone([path, *locations[1:]])
        if not store.is_file(path):
            if store.is_folder(f"{path.rstrip('/')}/_delta_log"):
                return "delta", _alone([path, *locations[1:]])
            if is_iceberg(path.rstrip("/"), store):
                raise table_refusal(path, "Iceberg")
    return _recognise_files(locations, store, workspace)


def _alone(items: list[Any]) -> Any:
    if len(items) > 1:
        raise UsageError("a database or a lakehouse table must be the only source")
    return items[0]


def _recognise_files(
    locations: list[str], store: Store, workspace: Workspace
) -> tuple[SourceKind, Any]:
    named = expand_all((place for place in locations if place != "-"), store)
    parts = [part if part.is_remote else _readable(part, workspace) for part in named]
    if "-" in locations:
        parts.append(FilePart(_spool(sys.stdin.buffer, workspace), label="standard input"))
    # Their footers are read anyway, so thousands of Parquet files need not be opened twice.
    are_parquet = len(parts) > _MANY_FILES and all(
        suffix_format(p.path) == "parquet" for p in parts
    )
    formats: dict[FileKind | Database, FilePart] = (
        {"parquet": parts[0]} if are_parquet else {format_of(part): part for part in parts}
    )
    if "parquet" in formats and named:
        refuse_table_files(named)
    if len(formats) > 1:
        one, other, *_ = formats.values()
        raise DataError(
            f"{one} and {other} differ in format; name one kind of file, as in '*.parquet'"
        )
    [kind] = formats
    if isinstance(kind, Database):
        return kind, _alone(parts).path
    workspace.watch(partial(store.stamps, [part.path for part in parts]))
    return kind, parts


def _readable(part: FilePart, workspace: Workspace) -> FilePart:
    """Returns the part as a file that an engine can open, and read more than once."""
    if not os.path.isfile(part.path) and os.path.exists(part.path):
        with open(part.path, "rb") as pipe:
            return FilePart(_spool(pipe, workspace), label=str(part))
    if is_unicode(part.path):
        return part
    link = workspace.path("".join(filter(str.isascii, os.path.basename(part.path)[-40:])))
    link.symlink_to(part.path)
    return replace(part, path=str(link), label=str(part))


def _spool(pipe: Any, workspace: Workspace) -> str:
    path = workspace.path()
    with open(path, "wb") as file:
        shutil.copyfileobj(pipe, file, 1 << 20)
    return str(path)
