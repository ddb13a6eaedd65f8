"""Hands a table to the engine that is to count it.

DuckDB applies every `--where` on files and frames, and reads what another engine would read
differently. Where an engine needs another's help, the rows pass through temporary Parquet.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from streamsplit.databases import registry
from streamsplit.engines.protocol import Engine
from streamsplit.errors import flag, warn
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.parquet.dataset import DataSet, Shape, staged
from streamsplit.sources.stores import S3, FilePart
from streamsplit.values.types import Column

if TYPE_CHECKING:
    from streamsplit.engines.duckdb_connection import Connection
    from streamsplit.engines.polars.engine import PolarsEngine

# Engines are imported where they are chosen, as start-up is most of a small job.


def open_dataset(
    data: DataSet,
    engine: str,
    where: str | None,
    workspace: Workspace,
    connection: "Connection | None" = None,
) -> Engine:
    is_remote = data.parts[0].is_remote
    only_polars = is_remote or any(shape.schema.needs_polars for shape in data.shapes)
    if data.suits_polars and (only_polars or (engine == "polars" and not where)):
        from streamsplit.sources.parquet.polars_scan import polars_engine

        return from_polars(polars_engine(data, workspace), engine, where, workspace)
    if engine == "spark" and not where:
        spark: Engine | None = registry.SPARK.load("parquet").open_files(data, workspace)
        if spark:
            return spark
    from streamsplit.engines.duckdb_connection import connect
    from streamsplit.sources.parquet.duckdb_scan import duckdb_engine

    local = _downloaded(data, workspace) if is_remote else data
    reader = duckdb_engine(local, where, connection or connect(workspace))
    return reader if engine == "duckdb" else restage(reader, engine, None, workspace)


def from_polars(
    reader: "PolarsEngine", engine: str, where: str | None, workspace: Workspace
) -> Engine:
    """Opens a table that only polars can read on the named engine, with the filter applied."""
    if where:
        from streamsplit.sources.prefilter import prefilter

        test = prefilter(where, reader.columns)
        reader.pieces = [replace(piece, frame=piece.frame.filter(test)) for piece in reader.pieces]
    if where or engine != "polars":
        return restage(reader, engine, where, workspace)
    import polars as pl

    has_budget = "POLARS_OOC_MEMORY_BUDGET_MB" in os.environ
    if workspace.threads not in (None, pl.thread_pool_size()) or (
        workspace.memory_limit and not has_budget
    ):
        warn(
            f"polars takes its limits once for the whole process, so {flag('--memory-limit')} and "
            f"{flag('--threads')} do not bind it; set POLARS_OOC_MEMORY_BUDGET_MB and "
            "POLARS_MAX_THREADS before its import"
        )
    return reader


def restage(reader: Engine, engine: str, where: str | None, workspace: Workspace) -> Engine:
    return open_dataset(copied(reader, workspace), engine, where, workspace)


def copied(reader: Engine, workspace: Workspace) -> DataSet:
    """Copies the reader's columns to a temporary file, with the rows in their order."""
    import polars as pl

    from streamsplit.engines.polars.engine import PolarsEngine
    from streamsplit.runtime.frame_files import Write, sink_parquet, write_frames
    from streamsplit.values.polars import dtype_of

    path = workspace.path(".parquet")
    columns = reader.columns

    def uniform(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.cast({c.alias: dtype_of(c.type) for c in columns if c.type.family != "nested"})

    def produce(write: Write) -> None:
        pieces = 0

        def counted(frame: pl.DataFrame) -> None:
            nonlocal pieces
            pieces += 1
            write(frame)

        reader.export(columns, counted)
        if not pieces:
            write(pl.DataFrame(schema={column.alias: dtype_of(column.type) for column in columns}))

    if isinstance(reader, PolarsEngine):
        with open(path, "wb") as file:
            sink_parquet(pl.concat(uniform(piece.frame) for piece in reader.pieces), file)
    else:
        write_frames(produce, path, workspace)
    return _as_polars_wrote(str(path), columns)


def _as_polars_wrote(path: str, columns: Sequence[Column]) -> DataSet:
    """Describes a temporary file that polars wrote.

    polars has no durations of whole seconds, so it holds them as milliseconds.
    """
    data = staged(path, columns)
    [shape] = data.shapes
    fields = tuple(
        replace(field, type=replace(field.type, tick="ms")) if field.type.tick == "s" else field
        for field in shape.schema.fields
    )
    return replace(data, shapes=[Shape(replace(shape.schema, fields=fields), shape.parts)])


def _downloaded(data: DataSet, workspace: Workspace) -> DataSet:
    """Downloads the files: DuckDB reads S3 only with an extension that it would have to fetch."""

    def download(part: FilePart) -> FilePart:
        assert isinstance(part.store, S3)
        path = workspace.path(".parquet")
        with open(path, "wb") as file:
            part.store.download(part.path, file)
        return FilePart(str(path), part.partition, str(part))

    shapes = [Shape(shape.schema, list(map(download, shape.parts))) for shape in data.shapes]
    return replace(data, shapes=shapes, sizes={})
