"""What all SQL engines share. A subclass spells a few expressions and runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.engines.protocol import WEIGHT, Carried, Census, WeightSummary, carrier_dtype
from streamsplit.engines.sql.counts import CountQuery, null_flag, where_all
from streamsplit.runtime import monitor
from streamsplit.search import budget
from streamsplit.search.key import Key
from streamsplit.search.request import Batch, Request
from streamsplit.values.conditions import Condition
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Array, Column, ValueType

if TYPE_CHECKING:
    import polars as pl

Rows = Sequence[Sequence[Any]]
_LARGEST = 1.7976931348623157e308


def aliased(columns: Sequence[Column]) -> str:
    return ", ".join(column.alias for column in columns)


def filtered(relation: str, where: str | None) -> str:
    """The line breaks keep a trailing comment in the user's SQL from swallowing ours."""
    return f"SELECT * FROM (\n{relation}\n) AS source" + (f" WHERE (\n{where}\n)" if where else "")


class SqlEngine(ABC):
    """`table` is a FROM item named t, whose columns have their aliases as names."""

    dialect: Dialect
    double_type = "DOUBLE"
    text_type = "VARCHAR"

    def __init__(self, table: str, columns: Sequence[Column]) -> None:
        self.table = table
        self.columns = columns
        self.budget = budget.REMOTE
        self.known_rows: int | None = None

    @abstractmethod
    def run(self, sql: str, bounded: bool) -> Generator[Rows, None, None]:
        """Yields the result in pieces, and raises only this library's errors."""

    @abstractmethod
    def carrier(self, value_type: ValueType, x: str) -> str:
        """The carrier form, with NaN as NULL. A wide type stays as it is."""

    @abstractmethod
    def sampled(self, share: float, rows: int) -> str:
        """What follows FROM to keep about this share of the rows."""

    def is_member(self, code: str, codes: str) -> str:
        return f"{code} IN ({codes})"

    def floor(self, number: str) -> str:
        """For numbers from 0 to 2**53."""
        return f"floor({number})"

    def lookup(self, names: Sequence[str], rows: Sequence[str]) -> str:
        return f"(VALUES {', '.join(f'({row})' for row in rows)}) AS g({', '.join(names)})"

    def double(self, column: Column) -> str:
        value = self.carrier(column.type, column.alias)
        return value if column.type.family == "float" else f"CAST({value} AS {self.double_type})"

    def keyed_double(self, column: Column) -> str:
        """What the bucket key is computed from."""
        return self.double(column)

    def compared_double(self, column: Column) -> str:
        """In a form that the engine can push down to its reader or an index."""
        return column.alias if column.type.family == "float" else self.double(column)

    def cell(self, column: Column, key: Key, level: int, few: bool = False) -> str:
        """`Key.position`, rounded down; NULL for a missing value."""
        x, number = self.keyed_double(column), self.dialect.double
        reach = key.reach(level)
        terms = [number(reach * len(key.terms))]
        for centre, width in key.terms:
            offset = f"({x} - ({number(centre)}))"
            swing = f"{number(reach)} - {number(reach * width)} / (abs({offset}) + {number(width)})"
            terms.append(f"{self.sign(offset)} * ({swing})")
        return self.whole_cell(self.floor(" + ".join(terms)), few and level <= 16)

    def sign(self, number: str) -> str:
        return f"sign({number})"

    def whole_cell(self, cell: str, small: bool) -> str:
        return f"CAST({cell} AS BIGINT)"

    def fetch(self, sql: str, dtypes: Sequence[Any]) -> list[Array]:
        """A small result, by column. NULL comes as NaN in doubles, and as 0 in integers."""
        with monitor.running(sql):
            return _by_column(list(chain.from_iterable(self.run(sql, bounded=True))), dtypes)

    def stream(
        self, sql: str, dtypes: Sequence[Any], consume: Callable[[list[Array]], None]
    ) -> None:
        """Like `fetch`, in pieces."""
        with monitor.running(sql), closing(self.run(sql, bounded=False)) as pieces:
            for rows in pieces:
                consume(_by_column(rows, dtypes))

    def frames(self, sql: str, consume: Callable[["pl.DataFrame"], None]) -> None:
        import polars as pl

        with monitor.running(sql), closing(self.run(sql, bounded=False)) as pieces:
            for rows in pieces:
                columns = enumerate(zip(*rows, strict=True))
                consume(pl.DataFrame([pl.Series(f"{i}", c, strict=False) for i, c in columns]))

    def on_wire(self, value_type: ValueType, carried: str) -> str:
        return f"CAST({carried} AS {self.text_type})" if value_type.wide else carried

    def census(
        self, keys: Sequence[Column], weight: Column | None, required: Sequence[Column], most: int
    ) -> Census:
        names = [f"k{i}" for i in range(len(keys))]
        fields = [
            f"{self.carrier(c.type, c.alias)} AS {n}" for c, n in zip(keys, names, strict=True)
        ]
        outputs, dtypes = [], []
        for column, name in zip(keys, names, strict=True):
            outputs += [self.on_wire(column.type, name), null_flag(name)]
            dtypes += [carrier_dtype(column.type), np.int64]
        outputs.append("count(*)")
        if weight:
            fields.append(f"{self.double(weight)} AS w")
            outputs += [
                "sum(w)",
                f"count(*) - count(CASE WHEN abs(w) <= {self.dialect.double(_LARGEST)} THEN 1 END)",
                "min(w)",
                "min(CASE WHEN w > 0 THEN w END)",
                "max(w)",
                f"max(CASE WHEN w > 0 AND w < 9e15 THEN w - {self.floor('w')} ELSE 0 END)",
            ]
        dtypes += [np.int64] + [np.float64] * (6 if weight else 0)
        rows = f"SELECT {', '.join(fields)} FROM {self.table}{where_all(self.having(required))}"
        arrays = self.fetch(
            f"SELECT {', '.join(outputs)} FROM ({rows}) AS r "
            f"GROUP BY {', '.join(names)} LIMIT {most}",
            dtypes,
        )
        carried = [Carried(arrays[2 * i], arrays[2 * i + 1] == 1) for i in range(len(keys))]
        counts, *weights = arrays[2 * len(keys) :]
        return Census(carried, counts, WeightSummary(*weights) if weight else None)

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        return self.sample_from(
            self.sampled(wanted / max(rows, wanted), rows), target, features, wanted
        )

    def sample_from(
        self, source: str, target: Column, features: Sequence[Column], wanted: int
    ) -> tuple[Carried, list[Array]]:
        label = self.carrier(target.type, target.alias)
        fields = [self.on_wire(target.type, label), null_flag(label), *map(self.double, features)]
        labels, flags, *values = self.fetch(
            f"SELECT {', '.join(fields)} FROM {source} LIMIT {2 * wanted}",
            [carrier_dtype(target.type), np.int64] + [np.float64] * len(features),
        )
        return Carried(labels, flags == 1), values

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        counts = ", ".join(f"count(DISTINCT {self.carrier(c.type, c.alias)})" for c in columns)
        head = f"SELECT {aliased(columns)} FROM {self.table} LIMIT {rows}"
        found = self.fetch(f"SELECT {counts} FROM ({head}) AS r", [np.int64] * len(columns))
        return [int(count[0]) for count in found]

    def exported(self, column: Column) -> str:
        """Like the carrier, but NaN stays NaN and nested values become text."""
        if column.type.family == "nested":
            return f"CAST({column.alias} AS {self.text_type})"
        if column.type.family == "float":
            return f"CAST({column.alias} AS {self.double_type})"
        return self.carrier(column.type, column.alias)

    def export(
        self,
        columns: Sequence[Column],
        consume: Callable[["pl.DataFrame"], None],
        tally: Column | bool = False,
    ) -> None:
        import polars as pl

        from streamsplit.values.polars import from_carrier

        names = [f"k{i}" for i in range(len(columns))]
        fields = [
            f"{self.carrier(c.type, c.alias) if tally else self.exported(c)} AS {name}"
            for c, name in zip(columns, names, strict=True)
        ]
        outputs = [self.on_wire(c.type, name) for c, name in zip(columns, names, strict=True)]
        tail = ""
        if tally:
            if isinstance(tally, Column):
                fields.append(f"{self.double(tally)} AS w")
            outputs.append("sum(w)" if isinstance(tally, Column) else "count(*)")
            order = ", ".join(f"r.{name} NULLS LAST" for name in names)
            tail = f" GROUP BY {', '.join(names)} ORDER BY {order}"

        def typed(frame: pl.DataFrame) -> None:
            series = frame.get_columns()
            restored = [
                (
                    s
                    if c.type.family == "nested" and s.dtype != pl.Null
                    else from_carrier(c.type, s)
                ).alias(c.alias)
                for c, s in zip(columns, series, strict=False)
            ]
            consume(pl.DataFrame(restored + ([series[-1].alias(WEIGHT)] if tally else [])))

        named = ", ".join(f"{output} AS o{i}" for i, output in enumerate(outputs))
        self.frames(
            f"SELECT {named} FROM (SELECT {', '.join(fields)} FROM {self.table}) AS r{tail}", typed
        )

    def count(self, request: Request, consume: Callable[[Batch], None]) -> None:
        sql, dtypes = CountQuery(self, request, self.table).finished(self.counted(request))

        def send(arrays: list[Array]) -> None:
            probe, slot, cell, label, total, *ends = arrays
            ends = ends or [cell]
            consume(Batch(probe, slot, cell, label, total, ends[0], ends[-1]))

        if request.bounded:
            send(self.fetch(sql, dtypes))
        else:
            self.stream(sql, dtypes, send)

    def counted(self, request: Request) -> str:
        return CountQuery(self, request, self.table).together()

    def having(self, columns: Sequence[Column]) -> list[str]:
        return [f"({self.dialect.predicate(Condition(c), c.alias)})" for c in columns]


def _by_column(rows: Rows, dtypes: Sequence[Any]) -> list[Array]:
    monitor.log.info("received %d rows", len(rows))
    table = np.array(rows, dtype=object).reshape(len(rows), len(dtypes))
    for cells, dtype in zip(table.T, dtypes, strict=True):
        if dtype is np.int64:
            cells[np.equal(cells, np.array(None))] = 0
    return [cells.astype(dtype) for cells, dtype in zip(table.T, dtypes, strict=True)]
