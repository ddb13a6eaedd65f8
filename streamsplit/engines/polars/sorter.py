"""Groups and sorts rows in bounded memory. polars would hold them all; DuckDB spills."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import polars as pl

from streamsplit.runtime.frame_files import for_parquet
from streamsplit.runtime.workspace import Workspace

Aggregation = Literal["sum", "min", "max"]
# Grouping this many rows of a few columns takes each thread about 70 MB.
ROWS_IN_MEMORY = 250_000


class Sorter:
    """A GROUP BY and ORDER BY over the frames that it is given. Several threads may add to it."""

    def __init__(
        self,
        keys: Sequence[str],
        aggregations: Mapping[str, Aggregation],
        workspace: Workspace,
        room: int = ROWS_IN_MEMORY,
        most: int | None = None,
    ) -> None:
        """Sets it up to hold about `room` rows.

        Past `most` distinct rows it gives up, with one more.
        """
        self._keys = list(keys)
        self._aggregations = aggregations
        self._workspace = workspace
        self._most = most
        # It can give up early only if it groups more than `most` rows at once.
        self._room = room if most is None else 2 * room
        self._held: list[pl.DataFrame] = []
        self._held_rows = 0
        self._files: list[str] = []
        self._schema = pl.Schema()
        self._too_many: pl.DataFrame | None = None
        self._lock = threading.Lock()

    @property
    def gave_up(self) -> bool:
        return self._too_many is not None

    def add(self, rows: pl.DataFrame) -> None:
        """Takes some rows, and groups or spills what it holds when that outgrows its room.

        No thread may wait for this one: it runs polars queries, which may need that thread.
        """
        if self.gave_up or not len(rows):
            return
        with self._lock:
            self._held.append(rows)
            self._held_rows += len(rows)
            if self._held_rows <= self._room:
                return
            held = self._held
            self._held = []
            self._held_rows = 0
        rows = pl.concat(held)
        if self._files:
            # Grouping has failed to shrink the rows before, and DuckDB will group them anyway.
            self._spill(rows)
            return
        rows = self._grouped(rows)
        if self._most is not None and len(rows) > self._most:
            self._too_many = rows.head(self._most + 1)
        elif len(rows) <= self._room // 2:
            self.add(rows)
        else:
            self._spill(rows)

    def finish(self, consume: Callable[[pl.DataFrame], None], merged: bool = True) -> None:
        """Streams the rows in order of their keys. Unless `merged`, a key may come in parts."""
        held = self._held
        self._held = []
        if self._too_many is not None:
            consume(self._too_many)
        elif self._files:
            if held:
                self._spill(pl.concat(held))
            held.clear()
            self._from_files(consume, merged)
        elif held:
            rows = self._grouped(pl.concat(held)) if merged else pl.concat(held)
            consume(rows.sort(self._keys, nulls_last=True))

    def _grouped(self, rows: pl.DataFrame) -> pl.DataFrame:
        totals = [getattr(pl.col(name), how)() for name, how in self._aggregations.items()]
        return rows.group_by(self._keys).agg(totals).select(rows.columns)

    def _spill(self, rows: pl.DataFrame) -> None:
        path = self._workspace.path(".parquet")
        with open(path, "wb") as file:
            for_parquet(rows).write_parquet(file, compression="lz4", statistics=False)
        self._files.append(str(path))
        self._schema = rows.schema

    def _from_files(self, consume: Callable[[pl.DataFrame], None], merged: bool) -> None:
        from streamsplit.engines.duckdb_connection import connect, path_literal

        fields = [
            f"CAST({self._aggregations[name]}({name}) AS DOUBLE) AS {name}"
            if merged and name in self._aggregations
            else name
            for name in self._schema
        ]
        files = ", ".join(map(path_literal, self._files))
        sql = f"SELECT {', '.join(fields)} FROM read_parquet([{files}], hive_partitioning = false)"
        if merged:
            sql += f" GROUP BY {', '.join(self._keys)}"
        sql += f" ORDER BY {', '.join(f'{key} NULLS LAST' for key in self._keys)}"
        if self._most is not None:
            sql += f" LIMIT {self._most + 1}"
        connection = connect(self._workspace)
        with connection.spilling_early():
            connection.frames(sql, lambda frame: consume(frame.cast(self._schema)))
