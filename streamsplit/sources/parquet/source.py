"""Parquet files, on disk or in S3, as one table."""

import os
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, EngineError, StreamsplitError, warn
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources import partitions
from streamsplit.sources.base import Needs, mentioned, to_read
from streamsplit.sources.parquet.scans import DataSet, cloud_options, open_scan
from streamsplit.sources.parquet.schemas import (
    Shape,
    check_complete,
    shapes_by_duckdb,
    shapes_by_polars,
    widen,
)
from streamsplit.sources.paths import Part, parts_below, pattern_root
from streamsplit.values.types import EXACT_IN_DOUBLE, INT64, NULL, Column

if TYPE_CHECKING:
    from streamsplit.engines.duckdb_connection import Connection

# From about here polars' quicker scans repay its slower start.
_BYTES_FOR_POLARS = 32 << 20
# DuckDB opens many small files faster.
_BYTES_PER_FILE_FOR_POLARS = 2 << 20


class ParquetSource:
    def __init__(self, parts: list[Part], settings: Settings, workspace: Workspace) -> None:
        self._settings, self._workspace = settings, workspace
        self._partitions = partitions.partitions_of(parts)
        self._parts = partitions.prune(parts, settings.where, workspace)
        self._remote = "://" in parts[0].path
        self._connection: Connection | None = None
        for part in () if self._remote else self._parts:
            check_complete(part)
        self._read_schemas(self._choose_engine())
        stored = [name for shape in self._shapes for name, _ in shape.fields]
        self.names = list(dict.fromkeys([*stored, *self._partitions]))

    def _choose_engine(self) -> str:
        settings = self._settings
        if self._remote or settings.engine != "auto":
            return "polars" if self._remote else settings.engine
        # DuckDB spills best and takes limits per call, and --where should mean one SQL at any size.
        if settings.where or settings.strategy == "full" or self._workspace.limited:
            return "duckdb"
        size = sum(os.path.getsize(part.path) for part in self._parts)
        large = size >= max(_BYTES_FOR_POLARS, _BYTES_PER_FILE_FOR_POLARS * len(self._parts))
        return "polars" if large else "duckdb"

    def _read_schemas(self, engine: str) -> None:
        self._engine = engine
        if engine == "polars":
            self._shapes = shapes_by_polars(self._parts)
        else:
            from streamsplit.engines.duckdb_connection import connect

            self._connection = connect(self._workspace)
            self._shapes = shapes_by_duckdb(self._connection, self._parts)

    def open(self, needs: Needs) -> Engine:
        where = self._settings.where
        indices = to_read(self.names, needs, where)
        if self._engine == "polars" and self._settings.engine == "auto" and not self._remote:
            used = {self.names[i] for i in indices}
            value_types = [
                value_type
                for shape in self._shapes
                for name, value_type in shape.fields
                if name in used
            ]
            # These might be INT96 or UUIDs, which only DuckDB reads in full.
            rare = any(
                k.family == "binary" or (k.family, k.tick) == ("timestamp", "ns")
                for k in value_types
            )
            # An export may sort every value, and polars would not spill until memory ran short.
            if rare or needs.exported:
                self._read_schemas("duckdb")
        if self._engine != "polars":
            self._find_durations({self.names[i] for i in needs.compared | needs.copied})
        columns = [self._column(index) for index in indices]
        for column in columns:
            if column.problem and (column.index in needs.copied or mentioned([column.name], where)):
                raise DataError(f"column {column.name!r} {column.problem}")
        return self._scan(columns, self._shapes, where)

    def _scan(self, columns: list[Column], shapes: list[Shape], where: str | None) -> Engine:
        data = DataSet(columns, shapes, self._partitions)
        return open_scan(data, self._engine, where, self._workspace, self._connection)

    def _find_durations(self, names: set[str]) -> None:
        """Parquet stores a duration as a bare integer; only the Arrow schema beside it tells."""
        from streamsplit.engines.duckdb_connection import path_literal

        assert self._connection
        for position, shape in enumerate(self._shapes):
            if any(value_type == INT64 and name in names for name, value_type in shape.fields):
                keys = f"parquet_kv_metadata({path_literal(shape.parts[0].path)})"
                if not self._connection.rows(f"SELECT 1 FROM {keys} WHERE key = 'ARROW:schema'"):
                    continue
                try:
                    arrow = dict(shapes_by_polars(shape.parts[:1])[0].fields)
                except DataError:
                    continue
                fields = [
                    (n, arrow[n] if arrow.get(n, k).family == "duration" else k)
                    for n, k in shape.fields
                ]
                self._shapes[position] = replace(shape, fields=tuple(fields))

    def _column(self, index: int) -> Column:
        name = self.names[index]
        holders, absent = [], []
        for shape in self._shapes:
            value_type = dict(shape.fields).get(name)
            if value_type:
                holders.append((value_type, shape))
            elif name in self._partitions:
                holders.append((self._partitions[name].type, shape))
                absent += [part for part in shape.parts if name not in part.partition]
            else:
                absent += shape.parts
        if absent:
            others = f" and {len(absent) - 1} other files" if absent[1:] else ""
            warn(f"column {name!r} is absent from {absent[0]}{others}; it counts as missing there")
        common = NULL
        for value_type, shape in holders:
            wider = widen(common, value_type)
            if wider is None:
                rival, other = next((h for h in holders if not widen(h[0], value_type)), holders[0])
                problem = f"is {rival} in {other.parts[0]} but {value_type} in {shape.parts[0]}"
                return Column(name, index, NULL, problem)
            common = wider
        if (common.precision or 0) > 38:
            return Column(name, index, NULL, f"has {common.precision} digits; the limit is 38")
        for value_type, shape in holders:
            if common.family == "float" and value_type.family == "integer" and value_type.bits > 32:
                part = self._too_big_for_doubles(Column(name, index, value_type), shape)
                if part:
                    floats = next(s for k, s in holders if k.family == "float").parts[0]
                    problem = f"has integers in {part} too big to mix with the floats in {floats}"
                    return Column(name, index, NULL, problem)
        return Column(name, index, common)

    def _too_big_for_doubles(self, column: Column, shape: Shape) -> Part | None:
        test = f'"{column.alias}" NOT BETWEEN -{EXACT_IN_DOUBLE} AND {EXACT_IN_DOUBLE}'
        engine = "duckdb" if self._connection else "polars"
        for part in shape.parts:
            position = [name for name, _ in shape.fields].index(column.name)
            fields = tuple(
                (column.alias if i == position else "", k) for i, (_, k) in enumerate(shape.fields)
            )
            alone = replace(column, name=column.alias)
            data = DataSet([alone], [Shape(fields, [part])])
            scan = open_scan(data, engine, test, self._workspace, self._connection)
            if scan.distinct_in_head([alone], 1)[0]:
                return part
        return None


def list_s3(url: str) -> list[Part]:
    """The Parquet objects that a key, a prefix or a pattern names."""
    # polars has no public way to list objects without opening them.
    from polars.io._expand_paths import _expand_paths

    from streamsplit.runtime.polars_queries import Query

    def matches(pattern: str) -> list[str]:
        try:
            listing = Query().run(lambda: _expand_paths(pattern, **cloud_options(url)).collect())
        except StreamsplitError as error:
            raise EngineError(f"cannot list {url}: {error}") from error
        return listing["path"].to_list()

    is_pattern = len(pattern_root(url)) < len(PurePath(url).parts)
    found = matches(url if is_pattern else url.rstrip("/") + "/**/*")
    if any("/_delta_log/" in path for path in found):
        raise DataError(f"{url} is a Delta table; open it with polars or Spark and pass the frame")
    parts = parts_below(pattern_root(url), found)
    parts = [
        part for part in parts if PurePath(part.path).suffix in ("", ".parquet", ".pq", ".parq")
    ]
    if not parts and (found or is_pattern or url.endswith("/")):
        raise DataError(f"no Parquet file matches {url}")
    return parts or [Part(url)]
