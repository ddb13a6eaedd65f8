"""A data set as DuckDB scans it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamsplit.engines.duckdb_connection import Connection, name_of, path_literal
from streamsplit.engines.sql.duckdb import DuckDBEngine
from streamsplit.engines.sql.spelling import aliased, filtered
from streamsplit.errors import StreamsplitError, UsageError, flag
from streamsplit.sources.parquet.dataset import DataSet, Shape
from streamsplit.sources.parquet.footers import Field
from streamsplit.sources.stores import FilePart
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import Column, tick_ratio

_SAMPLE_BLOCKS = 32


def duckdb_engine(data: DataSet, where: str | None, connection: Connection) -> DuckDBEngine:
    table = _table(data, [_select(data, shape, shape.parts) for shape in data.shapes], where)
    if where:
        try:
            connection.describe(f"SELECT * FROM {table}")
        except StreamsplitError as error:
            raise UsageError(f"cannot use {flag('--where')}: {error}") from error
    files = [(shape, part) for shape in data.shapes for part in shape.parts]
    rows = {part.path: size.rows for part, size in data.sizes.items()}
    untold = ", ".join(path_literal(part.path) for _, part in files if part.path not in rows)
    if untold:
        rows |= connection.rows(
            f"SELECT file_name, num_rows FROM parquet_file_metadata([{untold}])"
        )
    ends = np.cumsum([rows[part.path] for _, part in files])

    def blocks(wanted: int) -> str:
        """Selects short runs of rows from all over, so that a sorted file does not mislead."""
        size = max(1, wanted // _SAMPLE_BLOCKS)
        runs = defaultdict(list)
        for start in np.linspace(0, ends[-1] - size, _SAMPLE_BLOCKS).astype(int):
            number = int(np.searchsorted(ends, start, side="right"))
            first = start - (ends[number - 1] if number else 0)
            runs[files[number][1]].append(f"file_row_number BETWEEN {first} AND {first + size - 1}")
        selects = [
            f"{_select(data, shape, [part])} WHERE {' OR '.join(runs[part])}"
            for shape, part in files
            if part in runs
        ]
        return _table(data, selects, where)

    names = {field.name.lower() for shape in data.shapes for field in shape.schema.fields}
    return DuckDBEngine(
        connection,
        table,
        data.columns,
        known_rows=None if where else int(ends[-1]),
        blocks=None if "file_row_number" in names else blocks,
        reads_files=True,
        any_case=data.any_case,
        source_rows=int(ends[-1]),
    )


def _typed(column: Column, value: str, field: Field | None) -> str:
    """Casts a value to its column's type. Over files, a duration is always a number of ticks."""
    if column.type.family == "duration":
        if field and not field.is_plain:
            value = f"epoch_us({value})"
        times, over = tick_ratio(field.type if field else column.type, column.type)
        return f"CAST({value} AS BIGINT) * {times} // {over}"
    return value if column.type.family == "nested" else f"CAST({value} AS {name_of(column.type)})"


def _select(data: DataSet, shape: Shape, parts: Sequence[FilePart]) -> str:
    from_folders = data.from_folders(shape)
    fields = []
    for column in data.columns:
        stored = data.stored(shape, column)
        if stored:
            value = _typed(column, f"field{stored[0]}", stored[1])
        else:
            value = _typed(
                column, f"files.{column.alias}" if column in from_folders else "NULL", None
            )
        fields.append(f"{value} AS {column.alias}")
    # Without can_have_nan, DuckDB trusts statistics that leave NaN out.
    options = "can_have_nan = true, hive_partitioning = false"
    join = ""
    if from_folders:
        options += ", filename = 'streamsplit_file'"
        partitions = [data.partitions[column.name] for column in from_folders]
        values = ", ".join(
            f"({', '.join([DUCKDB.quoted_text(part.path), *(p.sql(part) for p in partitions)])})"
            for part in parts
        )
        join = (
            f" JOIN (VALUES {values}) AS files(path, {aliased(from_folders)}) "
            "ON path = streamsplit_file"
        )
    files = ", ".join(path_literal(part.path) for part in parts)
    names = ", ".join(f"field{i}" for i in range(len(shape.schema.fields)))
    return f"SELECT {', '.join(fields)} FROM read_parquet([{files}], {options}) AS f({names}){join}"


def _table(data: DataSet, selects: Sequence[str], where: str | None) -> str:
    relation = " UNION ALL ".join(selects)
    if where:
        relation = passing(relation, data.columns, where, data.any_case)
    return f"({relation}) AS t({aliased(data.columns)})"


def passing(
    relation: str, columns: Sequence[Column], where: str, any_case: frozenset[int] = frozenset()
) -> str:
    """Selects the rows that pass the user's filter, from a relation whose columns have aliases."""
    # The filter sees NaN as NULL, but the rows that pass keep it.
    floats = [column for column in columns if column.type.family == "float"]
    stored = "".join(f", {column.alias} AS streamsplit_{column.alias}" for column in floats)
    rows = filtered(f"SELECT {by_name(columns, any_case)}{stored} FROM ({relation})", where)
    names = [f"seen_{c.alias}" if c.type.family == "float" else c.alias for c in columns]
    names += [column.alias for column in floats]
    return f"SELECT {aliased(columns)} FROM ({rows}) AS passed({', '.join(names)})"


def by_name(columns: Sequence[Column], any_case: frozenset[int] = frozenset()) -> str:
    """Returns a select list of the columns as the user's SQL knows them: by name, NaN as NULL."""

    def seen(column: Column) -> str:
        if column.type.family == "float":
            return f"CASE WHEN NOT isnan({column.alias}) THEN {column.alias} END"
        return column.alias + " COLLATE NOCASE" * (column.index in any_case)

    return ", ".join(f"{seen(c)} AS {DUCKDB.quote(c.name or c.alias)}" for c in columns)
