"""One typed set of Parquet files, as each engine scans it."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, StreamsplitError, UsageError, warn
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.parquet.schemas import Shape
from streamsplit.sources.partitions import Partition
from streamsplit.sources.paths import Part
from streamsplit.values.dialects import DUCKDB, SPARK
from streamsplit.values.types import Column, ValueType

if TYPE_CHECKING:
    import polars as pl

    from streamsplit.engines.duckdb_connection import Connection

_SAMPLE_BLOCKS = 32


@dataclass(frozen=True)
class DataSet:
    columns: list[Column]
    shapes: list[Shape]
    partitions: dict[str, Partition] = field(default_factory=dict)
    by_alias: bool = False
    """Whether the files name columns by alias, as our own temporary ones do."""
    any_case: frozenset[int] = frozenset()
    """Columns that a filter should match in any case."""

    def stored(self, shape: Shape, column: Column) -> tuple[int, ValueType] | None:
        """Where a column is in these files, and its type there."""
        name = column.alias if self.by_alias else column.name
        return next(
            ((i, value_type) for i, (n, value_type) in enumerate(shape.fields) if n == name), None
        )

    def by_partition(self, shape: Shape) -> list[list[Part]]:
        groups = defaultdict(list)
        used = [column.name for column in self.columns if column.name in self.partitions]
        for part in shape.parts:
            groups[tuple(map(part.partition.get, used))].append(part)
        return list(groups.values())


def staged(path: str, columns: list[Column], any_case: frozenset[int] = frozenset()) -> DataSet:
    """A temporary file that holds the columns under their aliases."""
    shape = Shape(tuple((column.alias, column.type) for column in columns), [Part(path)])
    return DataSet(columns, [shape], by_alias=True, any_case=any_case)


def open_scan(
    data: DataSet,
    engine: str,
    where: str | None,
    workspace: Workspace,
    connection: "Connection | None" = None,
) -> Engine:
    if engine == "polars":
        return _polars_engine(data, where, workspace)
    if engine == "spark":
        return _spark_engine(data, where, workspace)
    from streamsplit.engines.duckdb_connection import connect

    return _duckdb_engine(data, where, connection or connect(workspace))


def _duckdb_select(data: DataSet, shape: Shape, parts: Sequence[Part], rows: str = "") -> str:
    from streamsplit.engines.duckdb_connection import name_of, path_literal

    fields = []
    looked_up: list[Partition] = []
    for column in data.columns:
        stored = data.stored(shape, column)
        value = f"f{stored[0]}" if stored else "NULL"
        if not stored and column.name in data.partitions:
            value = f"p{len(looked_up)}"
            looked_up.append(data.partitions[column.name])
        if (not stored or stored[1] != column.type) and column.type.family != "nested":
            value = f"CAST({value} AS {name_of(column.type)})"
        fields.append(f"{value} AS {column.alias}")
    # Without can_have_nan, DuckDB trusts statistics that leave NaN out.
    options = "can_have_nan = true, hive_partitioning = false"
    names = [f"f{i}" for i in range(len(shape.fields))]
    join = ""
    if looked_up:
        options += ", filename = 'streamsplit_file'"
        values = ", ".join(
            f"({', '.join([DUCKDB.quoted_text(part.path), *(p.sql(part) for p in looked_up)])})"
            for part in parts
        )
        keys = ", ".join(f"p{i}" for i in range(len(looked_up)))
        join = f" JOIN (VALUES {values}) AS files(path, {keys}) ON path = streamsplit_file"
    files = ", ".join(path_literal(part.path) for part in parts)
    scan = f"read_parquet([{files}], {options}) AS f({', '.join(names)})"
    return f"SELECT {', '.join(fields)} FROM {scan}{join}{rows}"


def _duckdb_table(data: DataSet, selects: Sequence[str], where: str | None) -> str:
    from streamsplit.engines.sql.engine import aliased, filtered

    relation = " UNION ALL ".join(selects)
    if where:
        named = ", ".join(
            f"{c.alias}{' COLLATE NOCASE' * (c.index in data.any_case)} "
            f"AS {DUCKDB.quote(c.name or c.alias)}"
            for c in data.columns
        )
        relation = filtered(f"SELECT {named} FROM ({relation})", where)
    return f"({relation}) AS t({aliased(data.columns)})"


def _duckdb_engine(data: DataSet, where: str | None, connection: "Connection") -> Engine:
    from streamsplit.engines.duckdb_connection import path_literal
    from streamsplit.engines.sql.duckdb import DuckDBEngine

    table = _duckdb_table(data, [_duckdb_select(data, s, s.parts) for s in data.shapes], where)
    if where:
        check_filter(connection, table)
    files = [(shape, part) for shape in data.shapes for part in shape.parts]
    paths = ", ".join(path_literal(part.path) for _, part in files)
    sizes = dict(
        connection.rows(f"SELECT file_name, num_rows FROM parquet_file_metadata([{paths}])")
    )
    ends = np.cumsum([sizes[part.path] for _, part in files])

    def blocks(wanted: int) -> str:
        """Short runs of rows from all over, so that a sorted file does not mislead."""
        size, runs = max(1, wanted // _SAMPLE_BLOCKS), defaultdict(list)
        for start in np.linspace(0, ends[-1] - size, _SAMPLE_BLOCKS).astype(int):
            number = int(np.searchsorted(ends, start, side="right"))
            first = start - (ends[number - 1] if number else 0)
            runs[number].append(f"file_row_number BETWEEN {first} AND {first + size - 1}")
        selects = [
            _duckdb_select(
                data, files[number][0], [files[number][1]], f" WHERE {' OR '.join(tests)}"
            )
            for number, tests in runs.items()
        ]
        return _duckdb_table(data, selects, where)

    shadowed = any(n.lower() == "file_row_number" for s in data.shapes for n, _ in s.fields)
    rows = None if where else int(ends[-1])
    return DuckDBEngine(connection, table, data.columns, rows, None if shadowed else blocks)


def check_filter(connection: "Connection", table: str) -> None:
    try:
        connection.describe(f"SELECT * FROM {table}")
    except StreamsplitError as error:
        raise UsageError(f"cannot use --where: {error}") from error


def scan_parquet(paths: list[str]) -> "pl.LazyFrame":
    import polars as pl

    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, **cloud_options(paths[0]))


def cloud_options(url: str) -> dict[str, Any]:
    """With keys in the environment polars needs no boto3, which is slow to import."""
    return (
        {"credential_provider": None} if "://" in url and "AWS_ACCESS_KEY_ID" in os.environ else {}
    )


def _polars_engine(data: DataSet, where: str | None, workspace: Workspace) -> Engine:
    import polars as pl

    from streamsplit.runtime.polars_queries import collect
    from streamsplit.values.polars import dtype_of, series

    frames = []
    for shape in data.shapes:
        for parts in data.by_partition(shape):
            fields = []
            for column in data.columns:
                stored, partition = data.stored(shape, column), data.partitions.get(column.name)
                if stored:
                    value = pl.nth(stored[0])
                elif partition:
                    value = pl.lit(series("", partition.type, [partition.of(parts[0])])).first()
                else:
                    value = pl.lit(None)
                if (
                    not stored or stored[1] != column.type or data.shapes[1:]
                ) and column.type.family != "nested":
                    value = value.cast(dtype_of(column.type))
                fields.append(value.alias(f"streamsplit {column.alias}"))
            scan = scan_parquet([part.path for part in parts]).with_columns(fields)
            frames.append(scan.select(f"streamsplit {column.alias}" for column in data.columns))
    frame = pl.concat(frames)
    nanoseconds = [
        (column, pl.nth(i).cast(pl.Int64))
        for i, column in enumerate(data.columns)
        if (column.type.family, column.type.tick) == ("timestamp", "ns")
    ]
    for column, ticks in nanoseconds:
        # polars clamps an INT96 timestamp that does not fit, and says nothing.
        if collect(frame.select((ticks.cast(pl.Int128).abs() >= 2**63 - 1).any())).item():
            raise DataError(f"column {column.name!r} has timestamps outside the years 1678 to 2261")
    rows = collect(frame.select(pl.len().cast(pl.Int64))).item()
    return polars_engine(frame, data.columns, where, rows, workspace)


def polars_engine(
    frame: "pl.LazyFrame",
    columns: list[Column],
    where: str | None,
    rows: int | None,
    workspace: Workspace,
) -> Engine:
    import polars as pl

    from streamsplit.engines.polars.engine import PolarsEngine

    unmet = workspace.threads not in (None, pl.thread_pool_size()) or (
        workspace.memory_limit and "POLARS_OOC_MEMORY_BUDGET_MB" not in os.environ
    )
    if unmet:
        warn(
            "polars takes its limits once for the whole process, so memory_limit and threads do "
            "not bind it; set POLARS_OOC_MEMORY_BUDGET_MB and POLARS_MAX_THREADS before its import"
        )
    return PolarsEngine(frame, columns, where, rows)


def _spark_engine(data: DataSet, where: str | None, workspace: Workspace) -> Engine:
    from functools import reduce

    from streamsplit.engines.sql.spark import SparkEngine, name_of, translated_errors
    from streamsplit.sources.spark import session_for

    session, frames = session_for(None, workspace), []
    with translated_errors():
        for shape in data.shapes:
            for parts in data.by_partition(shape):
                fields = []
                for column in data.columns:
                    stored, partition = data.stored(shape, column), data.partitions.get(column.name)
                    plain = partition.of(parts[0]) if partition else None
                    value = "NULL" if plain is None else SPARK.literal(column.type, plain)
                    value, name = f"f{stored[0]}" if stored else value, name_of(column.type)
                    if column.type.tick == "ns" and not column.type.stored_as_integer:
                        raise DataError(f"Spark cannot read the nanoseconds in {column.name!r}")
                    fields.append(f"CAST({value} AS {name})" if name else value)
                paths = [re.sub(r"([*?\[\]{}\\])", r"\\\1", part.path) for part in parts]
                scan = session.read.option("recursiveFileLookup", "true").parquet(*paths)
                scan = scan.toDF(*(f"f{i}" for i in range(len(shape.fields))))
                frames.append(scan.selectExpr(*fields))
        frame = reduce(lambda one, other: one.union(other), frames)
        if where:
            frame = frame.toDF(*(column.name for column in data.columns)).filter(where)
        return SparkEngine(frame.toDF(*(column.alias for column in data.columns)), data.columns)
