"""What all SQL engines share. A subclass spells a few expressions and runs them."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.engines.protocol import carrier_dtype
from streamsplit.engines.sql.query import CountQuery
from streamsplit.engines.sql.row_steps import alias_of
from streamsplit.engines.sql.spelling import Spelling, null_flag, where_all
from streamsplit.runtime import monitor
from streamsplit.search import budget
from streamsplit.search.request import Bucket, Carried, Consume, Draw, Request, RowDraw, Value
from streamsplit.values.types import Array, Column

if TYPE_CHECKING:
    import polars as pl

Records = Sequence[Sequence[Any]]
ROWS_IN_A_PIECE = 1 << 15


def _select(outputs: Sequence[str]) -> str:
    return "SELECT " + ", ".join(f"{output} AS output{i}" for i, output in enumerate(outputs))


class SqlEngine(Spelling):
    """An engine that counts by SQL.

    `table` is a FROM item named t, whose columns have their aliases as names.
    """

    stores_rows = False
    """Whether it is a server that works row by row, and so counts many features slowly."""
    random: str | None = None
    """A number from 0 to 1 for each row, on an engine that takes a scan to count its rows."""

    row_position = "row_number() OVER ()"
    """Numbers the rows from 1, in the order in which they are read."""

    def __init__(self, table: str, columns: Sequence[Column]) -> None:
        self.table = table
        self.columns = columns
        self.budget = budget.REMOTE
        self.known_rows: int | None = None

    @abstractmethod
    def run(self, sql: str, bounded: bool) -> Generator[Records, None, None]:
        """Yields the result in pieces, and raises only this library's errors."""

    def sampled(self, share: float) -> str:
        """Returns what follows FROM to keep about this share of the rows, the same each time."""
        numbered = f"SELECT t.*, row_number() OVER () AS position FROM {self.table}"
        # An odd step, so that rows which alternate are not all taken from one side.
        return f"({numbered}) AS t WHERE (position - 1) % {round(1 / share) | 1} = 0"

    def spilling_early(self) -> AbstractContextManager[None]:
        """Surrounds a query whose groups may be as many as the rows."""
        return nullcontext()

    def fetch(self, sql: str, dtypes: Sequence[Any], bounded: bool = True) -> list[Array]:
        """Fetches a small result, by column. NULL comes as NaN in doubles, and 0 in integers."""
        with monitor.running(sql):
            pieces = [_by_column(rows, dtypes) for rows in self.run(sql, bounded)]
        return list(map(np.concatenate, zip(*pieces or [_by_column([], dtypes)], strict=True)))

    def stream(
        self, sql: str, dtypes: Sequence[Any], consume: Callable[[list[Array]], None]
    ) -> None:
        """Hands over what `fetch` would, in pieces. A text column may come as a polars series."""
        with monitor.running(sql), closing(self.run(sql, bounded=False)) as pieces:
            for rows in pieces:
                consume(_by_column(rows, dtypes))

    def frames(self, sql: str, consume: Callable[["pl.DataFrame"], None]) -> None:
        import polars as pl

        with monitor.running(sql), closing(self.run(sql, bounded=False)) as pieces:
            for rows in pieces:
                columns = enumerate(zip(*rows, strict=True))
                consume(pl.DataFrame([pl.Series(f"{i}", c, strict=False) for i, c in columns]))

    def count(self, request: Request, consume: Consume) -> None:
        query = CountQuery(self, request, self.columns)
        sql, dtypes = query.finished(self.counted(query, request))
        spilling = self.spilling_early() if _may_be_long(request) else nullcontext()

        def deliver(arrays: list[Array]) -> None:
            monitor.note(rows=len(arrays[0]))
            query.deliver(arrays, consume)

        monitor.note(scans=1)
        with monitor.doing(request.purpose), spilling:
            if request.bounded:
                deliver(self.fetch(sql, dtypes))
            else:
                self.stream(sql, dtypes, deliver)

    def counted(self, query: CountQuery, request: Request) -> str:
        return query.counted(self.table, range(len(request.groupings)))

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        return self.sample_from(self.sampled(wanted / max(rows, wanted)), target, features, wanted)

    def sample_and_estimate(
        self, target: Column, features: Sequence[Column], wanted: int
    ) -> tuple[Carried, list[Array]]:
        """Takes the rows that draw the least numbers. The greatest of those gives `known_rows`."""
        assert self.random
        numbers = [*map(self.double, features), self.random]
        rest = f"FROM {self.table} ORDER BY output{len(numbers) + 1} LIMIT {wanted}"
        labels, [*values, draws] = self._drawn(target, numbers, rest)
        self.known_rows = len(draws) if len(draws) < wanted else round(wanted / draws.max())
        return labels, values

    def sample_from(
        self, source: str, target: Column, features: Sequence[Column], wanted: int, scans: int = 1
    ) -> tuple[Carried, list[Array]]:
        """Samples from a FROM item. `scans` is 0 if that reads only some blocks of the table."""
        numbers = list(map(self.double, features))
        return self._drawn(target, numbers, f"FROM {source} LIMIT {2 * wanted}", scans)

    def _drawn(
        self, target: Column, numbers: list[str], rest: str, scans: int = 1
    ) -> tuple[Carried, list[Array]]:
        label = self.carried(target)
        fields = [self.on_wire(target.type, label), null_flag(label), *numbers]
        dtypes = [carrier_dtype(target.type), np.int64] + [np.float64] * len(numbers)
        with monitor.doing("sampling"):
            # As if unbounded, which rules out a parallel plan and so a changing order of rows.
            labels, flags, *values = self.fetch(f"{_select(fields)} {rest}", dtypes, bounded=False)
        monitor.note(scans=scans, rows=len(labels))
        return Carried(labels, flags == 1), values

    def draw_rows(self, draw: RowDraw) -> list[Carried]:
        fields = []
        dtypes = []
        for column in draw.columns:
            fields += [
                self.on_wire(column.type, self.carried(column)),
                null_flag(self.carried(column)),
            ]
            dtypes += [carrier_dtype(column.type), np.int64]
        source = self.table
        tests = [f"{self.double(draw.weight)} > 0"] if draw.weight else []
        if draw.rates:
            source = f"(SELECT t.*, {self.row_position} AS row_position FROM {source}) AS t"
            turns = f"(row_position * {self.dialect.double(Draw.STEP)})"
            rates = list(map(self.dialect.double, draw.rates))
            chance = self.dialect.case(draw.route, rates.__getitem__, alias_of)
            chance += f" * {self.double(draw.weight)}" if draw.weight else ""
            tests.append(f"{turns} - {self.floor(turns)} < {chance}")
        else:
            tests.append(f"({self.dialect.case(draw.route, str, alias_of)}) IS NOT NULL")
        sql = f"{_select(fields)} FROM {source}{where_all(tests)} LIMIT {draw.most}"
        with monitor.doing(draw.purpose):
            # As if unbounded, which rules out a parallel plan and so a changing order of rows.
            arrays = self.fetch(sql, dtypes, bounded=False)
        monitor.note(scans=1, rows=len(arrays[0]))
        return [Carried(x, flags == 1) for x, flags in zip(arrays[::2], arrays[1::2], strict=True)]

    def fingerprint(self, column: Column) -> str:
        """Returns SQL that tells the column's values apart, and is short if it can be."""
        return self.carried(column)

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        counts = _select([f"count(DISTINCT v{i})" for i in range(len(columns))])
        values = ", ".join(f"{self.fingerprint(c)} AS v{i}" for i, c in enumerate(columns))
        head = f"SELECT {values} FROM {self.table} LIMIT {rows}"
        found = self.fetch(f"{counts} FROM ({head}) AS head", [np.int64] * len(columns))
        return [int(count[0]) for count in found]

    def exported(self, column: Column) -> str:
        """Spells the column as its carrier, but NaN stays NaN and nested values become text."""
        if column.type.family == "nested":
            return f"CAST({column.alias} AS {self.text_type})"
        if column.type.family == "float":
            return f"CAST({column.alias} AS {self.double_type})"
        return self.carrier(column.type, column.alias)

    def export(self, columns: Sequence[Column], consume: Callable[["pl.DataFrame"], None]) -> None:
        outputs = [self.on_wire(column.type, self.exported(column)) for column in columns]

        def deliver(frame: "pl.DataFrame") -> None:
            monitor.note(rows=len(frame))
            consume(_restored(frame, columns))

        monitor.note(scans=1)
        with monitor.doing("copying rows"):
            self.copy_out(f"{_select(outputs)} FROM {self.table}", columns, deliver)

    def copy_out(
        self, sql: str, columns: Sequence[Column], consume: Callable[["pl.DataFrame"], None]
    ) -> None:
        """Streams a query of these columns' carriers, by the quickest way that the engine has."""
        self.frames(sql, consume)


def _may_be_long(request: Request) -> bool:
    """Tells whether the engine may have to hold about as many groups as there are rows."""
    for grouping in request.groupings:
        if sum(isinstance(key, Value) for key in grouping.keys) > 1:
            return True
        is_capped = grouping.most or all(isinstance(key, Bucket) for key in grouping.keys)
        if not is_capped and not request.bounded:
            return True
    return False


def _restored(frame: "pl.DataFrame", columns: Sequence[Column]) -> "pl.DataFrame":
    """Converts a frame of carriers to the columns' own types, named by alias."""
    import polars as pl

    from streamsplit.values.polars import from_carrier

    restored = []
    for column, series in zip(columns, frame, strict=True):
        is_native = column.type.family == "nested" and series.dtype != pl.Null
        restored.append(
            (series if is_native else from_carrier(column.type, series)).alias(column.alias)
        )
    return pl.DataFrame(restored)


def _by_column(rows: Records, dtypes: Sequence[Any]) -> list[Array]:
    monitor.log.info("received %d rows", len(rows))
    table = np.array(rows, dtype=object).reshape(len(rows), len(dtypes))
    for cells, dtype in zip(table.T, dtypes, strict=True):
        if dtype is np.int64:
            cells[np.equal(cells, np.array(None))] = 0
    return [cells.astype(dtype) for cells, dtype in zip(table.T, dtypes, strict=True)]
