"""Counting in DuckDB."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.engines.duckdb_connection import Connection
from streamsplit.engines.sql.engine import Records, SqlEngine
from streamsplit.engines.sql.query import CountQuery
from streamsplit.engines.sql.row_steps import aliases_in
from streamsplit.search import budget
from streamsplit.search.request import Carried, Request
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Array, Column, ValueType

if TYPE_CHECKING:
    import polars as pl


_LONG_LIST = 64


class _CountingDialect(Dialect):
    """DuckDB's spelling, for our own queries."""

    def members(self, value_type: ValueType, literals: str, size: int) -> str:
        # Inside a CASE, DuckDB compares each row with a whole list, but hashes a subquery.
        is_long = size > _LONG_LIST and value_type.family in ("text", "integer")
        return f"SELECT unnest([{literals}])" if is_long else literals


class DuckDBEngine(SqlEngine):
    """Counts in this process, so its replies come by column and may be large."""

    def __init__(
        self,
        connection: Connection,
        table: str,
        columns: Sequence[Column],
        known_rows: int | None = None,
        blocks: Callable[[int], str] | None = None,
        reads_files: bool = False,
        any_case: frozenset[int] = frozenset(),
        source_rows: int | None = None,
    ) -> None:
        """Wraps a table.

        `blocks(n)` gives a FROM item of about n rows, read without a full scan.
        """
        super().__init__(table, columns)
        self.budget = budget.LOCAL
        self.known_rows = known_rows
        self.source_rows = source_rows
        """How many rows a scan reads before any filter or query, if that is known."""
        self.connection = connection
        self._blocks = blocks
        self._reads_files = reads_files
        self.any_case = any_case
        """The columns that the user's SQL should match in any case."""
        self.dialect = _CountingDialect(durations_are_ticks=reads_files)

    def run(self, sql: str, bounded: bool) -> Generator[Records, None, None]:
        yield self.connection.rows(sql)

    def spilling_early(self) -> AbstractContextManager[None]:
        return self.connection.spilling_early()

    def fetch(self, sql: str, dtypes: Sequence[Any], bounded: bool = True) -> list[Array]:
        with self.connection.query(sql) as relation:
            columns = relation.fetchnumpy().values()
        return [_filled(column, dtype) for column, dtype in zip(columns, dtypes, strict=True)]

    def stream(
        self, sql: str, dtypes: Sequence[Any], consume: Callable[[list[Array]], None]
    ) -> None:
        from streamsplit.runtime.polars_queries import to_array

        def column(series: "pl.Series", dtype: Any) -> Any:
            return series if dtype is object else to_array(series, dtype)

        self.frames(sql, lambda frame: consume(list(map(column, frame, dtypes))))

    def frames(self, sql: str, consume: Callable[["pl.DataFrame"], None]) -> None:
        self.connection.frames(sql, consume)

    def carrier(self, value_type: ValueType, x: str) -> str:
        match value_type.family:
            case "float":
                return f"CASE WHEN NOT isnan({x}) THEN CAST({x} AS DOUBLE) END"
            case "label":
                return f"({self.dialect.comparable(value_type, x)})"
            case "null":
                return f"CAST({x} AS BIGINT)"
            case "binary":
                return f"hex({x})"
            case "boolean":
                return f"CAST({x} AS TINYINT)"
            case "time" | "duration" if value_type.family == "time" or not self._reads_files:
                return f"epoch_{value_type.tick}({x})"
            case "date" | "timestamp":
                # epoch_ms fails on TIMESTAMP_S and TIMESTAMP_MS.
                ticks = f"epoch_ns({x})" if value_type.tick == "ns" else f"epoch_us({x})"
                ticks += {"s": " // 1000000", "ms": " // 1000"}.get(value_type.tick, "")
                if value_type.family == "date":
                    ticks = f"{x} - DATE '1970-01-01'"
                return (
                    f"CASE WHEN {x} = 'infinity' THEN {value_type.infinity} "
                    f"WHEN {x} = '-infinity' THEN -{value_type.infinity} ELSE {ticks} END"
                )
        return x

    def double(self, column: Column) -> str:
        value_type = column.type
        if value_type.bits > 64 or (value_type.precision or 0) > 18:
            # The direct cast from 128 bits rounds twice, so it might swap two neighbours.
            return f"CAST(CAST({self.known(column)} AS VARCHAR) AS DOUBLE)"
        return super().double(column)

    def offset(self, column: Column, centre: float, width: float) -> str:
        if column.type.family != "float":
            return super().offset(column, centre, width)
        # NaN is left for TRY_CAST to turn into NULL, which costs nothing; a CASE would.
        return f"(CAST({self.known(column)} AS DOUBLE) - ({self.dialect.double(centre)}))"

    def as_integer(self, number: str, fits_16_bits: bool) -> str:
        # A key of few bits lets DuckDB count in an array instead of a hash table.
        return f"TRY_CAST({number} AS {'USMALLINT' if fits_16_bits else 'BIGINT'})"

    def is_member(self, code: str, codes: str) -> str:
        return f"{code} IN (SELECT unnest(CAST('[{codes}]' AS BIGINT[])))"

    def byte_length(self, text: str) -> str:
        return f"strlen({text})"

    def fingerprint(self, column: Column) -> str:
        value = self.carried(column)
        if not column.type.textual:
            return value
        return f"CASE WHEN {value} IS NOT NULL THEN hash({value}) END"

    def exported(self, column: Column) -> str:
        return column.alias if column.type.family == "nested" else super().exported(column)

    def counted(self, query: CountQuery, request: Request) -> str:
        if not (self._reads_files and query.has_branches_apart):
            return super().counted(query, request)
        # This measured four times faster than repeating each row for each grouping.
        branches = query.counted_apart("streamsplit AS t")
        used = ", ".join(aliases_in(branches, self.columns)) or "1"
        return f"WITH streamsplit AS NOT MATERIALIZED (SELECT {used} FROM {self.table}) {branches}"

    def sampled(self, share: float) -> str:
        return f"{self.table} USING SAMPLE {100 * share:.12f} PERCENT (bernoulli, 1)"

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        if self._blocks and rows > 8 * wanted:
            labels, values = self.sample_from(self._blocks(wanted), target, features, wanted, 0)
            if len(labels.values) >= wanted // 16:
                return labels, values
        return super().sample(target, features, wanted, rows)


def _filled(column: Any, dtype: Any) -> Array:
    if type(column) is np.ndarray:
        return column.astype(dtype, copy=False)
    return np.asarray(column.astype(dtype).filled(np.nan if dtype is np.float64 else 0))
