"""Works out what kind of source the user named."""

import os
import shutil
import sys
from typing import Any

from streamsplit.errors import DataError, UsageError, import_extra
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Source
from streamsplit.sources.frames import FrameSource, is_a


def locations_of(source: Any) -> list[str] | None:
    """The paths and URLs that a source names, or None if it is an object."""
    items = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None


def is_spark(source: object, *names: str) -> bool:
    return type(source).__module__.startswith("pyspark.") and type(source).__name__ in names


def resolve(source: Any, settings: Settings, workspace: Workspace, expected: str | None) -> Source:
    """`expected` is a column that the call needs, which helps to find a text file's header."""
    locations = locations_of(source)
    if locations is not None:
        return _resolve_locations(locations, settings, workspace, expected)
    if is_a(source, "duckdb", "DuckDBPyConnection"):
        return _database("duckdb", source, settings, workspace)
    if is_a(source, "sqlite3", "Connection"):
        return _database("sqlite", source, settings, workspace)
    if is_a(source, "psycopg", "Connection"):
        return _database("postgres", source, settings, workspace)
    if is_spark(source, "SparkSession"):
        return _database("spark", source, settings, workspace)
    _refuse_table(settings)
    if is_a(source, "duckdb", "DuckDBPyRelation"):
        return _database("duckdb", source, settings, workspace)
    if is_spark(source, "DataFrame"):
        return _database("spark", source, settings, workspace)
    return FrameSource(source, settings, workspace)


def _refuse_table(settings: Settings) -> None:
    if settings.table or settings.query:
        raise UsageError("--table and --query are for databases; filter other sources with --where")


def _database(kind: str, source: Any, settings: Settings, workspace: Workspace) -> Source:
    if kind == "postgres":
        import_extra("psycopg", "postgres")
        from streamsplit.sources.postgres import PostgresSource

        return PostgresSource(source, settings, workspace)
    if kind == "spark":
        from streamsplit.sources.spark import SparkSource

        return SparkSource(source, settings, workspace)
    from streamsplit.sources.databases import DuckDBSource, SQLiteSource

    return (DuckDBSource if kind == "duckdb" else SQLiteSource)(source, settings, workspace)


def _resolve_locations(
    locations: list[str], settings: Settings, workspace: Workspace, expected: str | None
) -> Source:
    schemes = {place.partition("://")[0] if "://" in place else "" for place in locations}
    if schemes & {"postgresql", "postgres"}:
        if len(locations) > 1:
            raise UsageError("a database must be the only source")
        return _database("postgres", locations[0], settings, workspace)
    if "sc" in schemes or (settings.engine == "spark" and "" not in schemes):
        return _database("spark", locations, settings, workspace)
    if not locations:
        raise UsageError("no source was given")
    if schemes == {"s3"}:
        from streamsplit.sources.parquet.source import ParquetSource, list_s3

        _refuse_table(settings)
        if settings.engine == "duckdb":
            raise UsageError("S3 is read by polars; leave out --engine duckdb")
        objects = {part.path: part for url in locations for part in list_s3(url)}
        return ParquetSource(list(objects.values()), settings, workspace)
    if "s3" in schemes:
        raise UsageError("S3 URLs cannot be mixed with other sources")
    return _resolve_files(locations, settings, workspace, expected)


def _resolve_files(
    locations: list[str], settings: Settings, workspace: Workspace, expected: str | None
) -> Source:
    from streamsplit.sources.paths import Part, expand_all, format_of

    parts = []
    for part in expand_all(place for place in locations if place != "-"):
        if os.path.isfile(part.path) or not os.path.exists(part.path):
            parts.append(part)
        else:
            with open(part.path, "rb") as pipe:
                parts.append(Part(_spool(pipe, workspace), label=str(part)))
    if "-" in locations:
        parts.append(Part(_spool(sys.stdin.buffer, workspace), label="standard input"))
    formats = {format_of(part): part for part in parts}
    if len(formats) > 1:
        one, other, *_ = formats.values()
        raise DataError(
            f"{one} and {other} differ in format; name one kind of file, as in '*.parquet'"
        )
    [kind] = formats
    if kind in ("duckdb", "sqlite"):
        if len(parts) > 1:
            raise UsageError("a database must be the only source")
        return _database(kind, parts[0].path, settings, workspace)
    _refuse_table(settings)
    workspace.watch(part.path for part in parts)
    if kind == "parquet":
        from streamsplit.sources.parquet.source import ParquetSource

        return ParquetSource(parts, settings, workspace)
    from streamsplit.sources.text.source import TextSource

    return TextSource(parts, kind == "json", settings, workspace, expected)


def _spool(pipe: Any, workspace: Workspace) -> str:
    """A pipe can be read only once."""
    path = workspace.path()
    with open(path, "wb") as file:
        shutil.copyfileobj(pipe, file, 1 << 20)
    return str(path)
