"""Rows that were streamed to Parquet, for a command that was asked for a table or JSON."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from streamsplit.display.result import Result
from streamsplit.display.view import View
from streamsplit.errors import flag
from streamsplit.runtime.frame_files import pieces_of
from streamsplit.values.polars import carrier, type_of
from streamsplit.values.public import to_json, to_text
from streamsplit.values.types import Plain, ValueType

_ROWS_IN_A_TABLE = 10_000


class CountsFile(Result):
    """The output of `counts`, read back from its temporary file."""

    def __init__(self, path: str) -> None:
        self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        self._schema = self._scan.collect_schema()

    def to_polars(self) -> pl.DataFrame:
        return self._scan.collect()

    def pieces(self) -> Iterator[pl.DataFrame]:
        return pieces_of(self._scan)

    def _cells(self, rows: pl.LazyFrame) -> list[list[tuple[ValueType, Plain | None]]]:
        value_types = list(map(type_of, self._schema.dtypes()))
        carried = rows.select(
            carrier(value_type, pl.nth(i)) for i, value_type in enumerate(value_types)
        ).collect()
        return [
            [
                (value_type, None if cell is None else value_type.plain(cell))
                for value_type, cell in zip(value_types, row, strict=True)
            ]
            for row in carried.iter_rows()
        ]

    def _json(self) -> Any:
        return [
            {name: to_json(*cell) for name, cell in zip(self._schema, row, strict=True)}
            for row in self._cells(self._scan)
        ]

    def view(self, most: int | None = None) -> View:
        rows = [
            [to_text(*cell) for cell in row]
            for row in self._cells(self._scan.head(_ROWS_IN_A_TABLE))
        ]
        more = self._scan.select(pl.len()).collect().item() - len(rows)
        below = (
            [
                f"... and {more:,} more rows; {flag('-o')} FILE or {flag('--format')} csv gives "
                "them all"
            ]
            if more
            else []
        )
        return View(self._schema.names(), rows, words=(), below=below)
