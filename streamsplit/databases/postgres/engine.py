"""Counting in PostgreSQL."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streamsplit.databases.postgres.dialect import POSTGRES
from streamsplit.databases.postgres.link import PostgresLink
from streamsplit.engines.sql.engine import Records, SqlEngine
from streamsplit.errors import DataError
from streamsplit.runtime import monitor
from streamsplit.search.key import Key
from streamsplit.search.request import Carried
from streamsplit.search.terms import Step
from streamsplit.values.types import Array, Column, ValueType

if TYPE_CHECKING:
    import polars as pl

# Rows of one page are alike, so a sample takes a few from each of many pages.
_PAGES_TO_SPARE = 4
# Past this share of them, picking pages is no cheaper than a scan.
_MOST_PAGES = 0.2
_COPIED_BYTES = 8 << 20


class PostgresEngine(SqlEngine):
    """Counts on the server, over a connection that its source opens and closes."""

    dialect = POSTGRES
    double_type = "DOUBLE PRECISION"
    text_type = "TEXT"
    stores_rows = True
    random = "random()"

    def __init__(self, link: PostgresLink, table: str, columns: Sequence[Column]) -> None:
        super().__init__(table, columns)
        self._link = link
        self.some_pages: Callable[[float], str] | None = None
        """For a table: the FROM item, over only this share of its pages."""

    def run(self, sql: str, bounded: bool) -> Generator[Records, None, None]:
        return self._link.run(sql, bounded)

    def copy_out(
        self, sql: str, columns: Sequence[Column], consume: Callable[["pl.DataFrame"], None]
    ) -> None:
        import polars as pl

        dtypes = {"double": pl.Float64, "bigint": pl.Int64}
        schema = {"one": pl.Int8} | {
            str(i): pl.String
            if c.type.family == "nested"
            else dtypes.get(c.type.carrier, pl.String)
            for i, c in enumerate(columns)
        }
        text = bytearray()

        def flush() -> None:
            if text:
                consume(pl.read_csv(bytes(text), has_header=False, schema=schema).drop("one"))
                text.clear()

        def take(row: bytes) -> None:
            text.extend(row)
            if len(text) > _COPIED_BYTES:
                flush()

        # The first cell keeps a row of NULLs from being an empty line.
        rows = f"SELECT 1, copied.* FROM ({sql}) AS copied"
        with monitor.running(sql), self._link.transaction(commits=False):
            # Every digit of a double, and the rows in one order.
            self._link.execute("SET LOCAL extra_float_digits = 3")
            self._link.execute("SET LOCAL max_parallel_workers_per_gather = 0")
            self._link.copy_out(f"COPY ({rows}) TO STDOUT (FORMAT csv, ENCODING 'UTF8')", take)
        flush()

    def sampled(self, share: float) -> str:
        return f"{self.table} WHERE random() < {share:.12f}"

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Seeds `random()`, so that a sample repeats.

        No rollback undoes a seed, so a random one follows.
        """
        [[later_seed]] = self.fetch("SELECT random()", [np.float64])
        self.fetch("SELECT 1 FROM setseed(0)", [np.int64])
        yield
        self.fetch(f"SELECT 1 FROM setseed({later_seed})", [np.int64])

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        pages = _PAGES_TO_SPARE * wanted / max(rows, 1)
        with self._seeded():
            if self.some_pages and pages < _MOST_PAGES:
                source = f"{self.some_pages(pages)} WHERE random() < {1 / _PAGES_TO_SPARE}"
                labels, values = self.sample_from(source, target, features, wanted, scans=0)
                if len(labels.values) >= wanted // 4:
                    return labels, values
            return super().sample(target, features, wanted, rows)

    def sample_and_estimate(
        self, target: Column, features: Sequence[Column], wanted: int
    ) -> tuple[Carried, list[Array]]:
        with self._seeded():
            return super().sample_and_estimate(target, features, wanted)

    def carrier(self, value_type: ValueType, x: str) -> str:
        microseconds = f"extract(epoch FROM {x}) * 1000000"
        match value_type.family:
            case "float":
                return f"NULLIF(CAST({x} AS DOUBLE PRECISION), 'NaN')"
            case "decimal":
                x = self.dialect.comparable(value_type, x)
                # Without a fixed scale, 1.0 and 1.00 are one value with two spellings.
                return f"NULLIF({x if value_type.precision else f'trim_scale({x})'}, 'NaN')"
            case "text" | "label":
                return f'(CAST({x} AS TEXT) COLLATE "C")'
            case "binary":
                return f"upper(encode({x}, 'hex'))"
            case "boolean":
                return f"CAST({x} AS INTEGER)"
            case "time":
                return f"CAST({microseconds} AS BIGINT)"
            case "duration":
                # Intervals compare with 360 days to a year, where epoch counts 365.25.
                return f"CAST({microseconds} - extract(year FROM {x}) * 453600000000 AS BIGINT)"
            case "date" | "timestamp":
                ticks = f"{x} - DATE '1970-01-01'" if value_type.family == "date" else microseconds
                return (
                    f"CASE WHEN {x} = 'infinity' THEN {value_type.infinity} WHEN {x} = '-infinity' "
                    f"THEN -{value_type.infinity} ELSE CAST({ticks} AS BIGINT) END"
                )
        return x

    def offset(self, column: Column, centre: float, width: float) -> str:
        if column.type.family != "float":
            return super().offset(column, centre, width)
        # PostgreSQL raises an error where IEEE arithmetic would overflow or underflow. This far
        # out, a term has long stopped changing.
        far = width * 2.0**70
        low, middle, high = map(self.dialect.double, (centre - far, centre, centre + far))
        return f"(least(greatest({column.alias}, {low}), {high}) - {middle})"

    def bucket(self, column: Column, key: Key, level: int, is_narrow: bool = False) -> str:
        bucket = super().bucket(column, key, level, is_narrow)
        if column.type.family != "float":
            return bucket
        return f"CASE WHEN {self.known(column)} <> 'NaN' THEN {bucket} END"

    def step(self, step: Step, operands: Sequence[str]) -> str:
        if step not in ("times", "times_or_zero"):
            return super().step(step, operands)
        # PostgreSQL raises an error where IEEE arithmetic would round a product to 0.
        tiny = self.dialect.double(sys.float_info.min)
        product, *factors = operands
        for factor in factors:
            size = f"abs({factor})"
            vanishes = (
                f"{size} < 1 AND abs({product}) < {tiny} / greatest(least({size}, 1), {tiny})"
            )
            product = f"(CASE WHEN {vanishes} THEN 0 ELSE {product} * {factor} END)"
        return super().step(step, [product])

    def is_member(self, code: str, codes: str) -> str:
        return f"{code} = ANY(CAST('{{{codes}}}' AS BIGINT[]))"

    def with_scale(self, column: Column) -> Column:
        """Gives a `numeric` column one scale, as a file needs. The server keeps one per value."""
        if column.type.family != "decimal" or column.type.precision:
            return column
        monitor.note(scans=1, rows=1)
        [scale] = self.fetch(
            f"SELECT max(min_scale({self.carried(column)})) FROM {self.table}", [np.int64]
        )
        if scale[0] > 38:
            raise DataError(f"column {column.name!r} has more than 38 decimal places; round it")
        return replace(column, type=replace(column.type, precision=38, scale=int(scale[0])))
