"""Sets aside columns of long and varied text, such as notes, before an engine holds them."""

from dataclasses import replace

from streamsplit import limits
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.parquet.dataset import DataSet
from streamsplit.sources.parquet.footers import read_footer
from streamsplit.sources.parquet.thrift import bytes_in_first_group
from streamsplit.values.types import Cause, Column, Problem

# How much text is looked at, as a multiple of the limit.
_HEAD_IN_LIMITS = 3
_TOO_LONG = Problem(
    Cause.TOO_MANY_CATEGORIES,
    f"more than {limits.CATEGORY_BYTES // 10**6} MB of distinct text, which is the limit",
)


def with_long_text_marked(
    data: DataSet, features: frozenset[int], where: str | None, workspace: Workspace
) -> list[Column]:
    """Returns the data set's columns, with a problem noted on text features that are too long.

    Only a column that its first footer shows to be bulky is looked at.
    """
    columns = list(data.columns)
    first = data.parts[0]
    texts = [c for c in columns if c.index in features and c.type.family in ("text", "binary")]
    if not texts or first.is_remote or first not in data.sizes:
        return columns
    sizes = bytes_in_first_group(read_footer(first))
    size = data.sizes[first]
    rows = min(sum(file.rows for file in data.sizes.values()), limits.CATEGORIES)
    for column in texts:
        bytes_in_a_row = sizes.get(column.name, 0) * size.row_groups / max(size.rows, 1)
        if bytes_in_a_row * rows <= limits.CATEGORY_BYTES:
            continue
        head = int(_HEAD_IN_LIMITS * limits.CATEGORY_BYTES / bytes_in_a_row) + 1
        if _distinct_bytes(data, column, head, where, workspace) > limits.CATEGORY_BYTES:
            columns[columns.index(column)] = replace(column, problem=_TOO_LONG)
    return columns


def _distinct_bytes(
    data: DataSet, column: Column, rows: int, where: str | None, workspace: Workspace
) -> int:
    """Measures the bytes of a column's distinct values in the first `rows`.

    Unlike polars, DuckDB need not decode their whole row group.
    """
    from streamsplit.engines.duckdb_connection import connect
    from streamsplit.sources.parquet.duckdb_scan import duckdb_engine

    engine = duckdb_engine(data, where, connect(workspace))
    length = "strlen" if column.type.family == "text" else "octet_length"
    head = (
        f"SELECT hash({column.alias}) AS code, {length}({column.alias}) AS size "
        f"FROM {engine.table} LIMIT {rows}"
    )
    [(total,)] = engine.connection.rows(f"SELECT sum(size) FROM (SELECT DISTINCT * FROM ({head}))")
    return int(total or 0)
