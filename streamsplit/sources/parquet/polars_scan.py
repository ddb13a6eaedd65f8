"""A data set as polars scans it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from streamsplit.engines.polars.engine import Piece, PolarsEngine
from streamsplit.errors import UsageError, flag
from streamsplit.runtime.buckets import has_keys_in_environment
from streamsplit.runtime.polars_queries import collect
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.parquet.dataset import DataSet, Shape
from streamsplit.sources.partitions import Partition
from streamsplit.sources.stores import FilePart
from streamsplit.values.polars import dtype_of, series

# polars counts rows in 32 bits.
MOST_ROWS = 2**32 - 2
_SAMPLED_FILES = 32
_PATH = "streamsplit file"


def cloud_options(url: str) -> dict[str, Any]:
    return {"credential_provider": None} if "://" in url and has_keys_in_environment() else {}


def polars_engine(data: DataSet, workspace: Workspace) -> PolarsEngine:
    pieces = [
        _piece(data, shape, parts)
        for shape in data.shapes
        for parts in _within_32_bits(data, shape)
    ]
    return PolarsEngine(pieces, data.columns, workspace)


def _within_32_bits(data: DataSet, shape: Shape) -> Iterator[list[FilePart]]:
    parts: list[FilePart] = []
    total = 0
    for part in shape.parts:
        rows = data.sizes[part].rows if part in data.sizes else 0
        if rows > MOST_ROWS:
            raise UsageError(
                f"{part} has more rows than polars can count; use {flag('--engine duckdb')}"
            )
        if total + rows > MOST_ROWS:
            yield parts
            parts = []
            total = 0
        parts.append(part)
        total += rows
    yield parts


def _piece(data: DataSet, shape: Shape, parts: Sequence[FilePart]) -> Piece:
    from_folders = data.from_folders(shape)
    scan = pl.scan_parquet(
        [part.path for part in parts],
        glob=False,
        hive_partitioning=False,
        include_file_paths=_PATH if from_folders else None,
        **cloud_options(parts[0].path),
    )
    fields = {}
    for column in data.columns:
        stored = data.stored(shape, column)
        if stored:
            value = pl.nth(stored[0])
        elif column in from_folders:
            value = _partition_values(data.partitions[column.name], parts)
        else:
            value = pl.lit(None)
        is_nested = column.type.family == "nested"
        fields[f"streamsplit {column.alias}"] = (
            value if is_nested else value.cast(dtype_of(column.type))
        )
    renamed = [pl.col(name).alias(c.alias) for name, c in zip(fields, data.columns, strict=True)]
    frame = scan.with_columns(**fields).select(renamed)
    sizes = [data.sizes[part] for part in parts if part in data.sizes]
    if len(sizes) < len(parts):
        return Piece(frame, collect(scan.select(pl.len())).item())
    group_rows = max(-(-size.rows // size.row_groups) for size in sizes)
    few_files = None
    if len(parts) > 2 * _SAMPLED_FILES:
        few_files = _piece(data, shape, parts[:: len(parts) // _SAMPLED_FILES])
    return Piece(frame, sum(size.rows for size in sizes), group_rows, few_files)


def _partition_values(partition: Partition, parts: Sequence[FilePart]) -> pl.Expr:
    """Looks up each row's partition value by its file's path.

    polars' own Hive columns would also come from folders above the one that the user named.
    """
    values = series("", partition.type, [partition.of(part) for part in parts])
    position = {part.path: number for number, part in enumerate(parts)}

    def look_up(paths: pl.Series) -> pl.Series:
        # A batch is nearly always from one file.
        if len(paths) and paths[0] == paths[-1]:
            return values.new_from_index(position[paths[0]], len(paths))
        runs = paths.rle().struct.unnest()
        return values.gather(
            np.repeat([position[path] for path in runs["value"]], runs["len"]).astype(int)
        )

    return pl.col(_PATH).map_batches(look_up, return_dtype=values.dtype, is_elementwise=True)
