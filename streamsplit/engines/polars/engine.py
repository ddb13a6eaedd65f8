"""polars reads and decodes; the kernel, or else a GROUP BY, counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.polars.carriers import carried, carrier_of, double
from streamsplit.engines.polars.columns import FrameColumns
from streamsplit.engines.polars.rows import Labeller, planned, tests_of
from streamsplit.engines.polars.scan import KeptRows, Scan
from streamsplit.runtime import monitor
from streamsplit.runtime.polars_queries import collect, in_parallel, stream
from streamsplit.runtime.workspace import Workspace
from streamsplit.search import budget
from streamsplit.search.request import Carried, Consume, Draw, Grouping, Part, Request, RowDraw
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.polars import at_alias, pick, slot_of
from streamsplit.values.types import Array, Column

# Reading any rows of a row group costs nearly as much as reading it all. So a sample takes from
# one in this many of them, and from at most sixteen.
_GROUPS_FOR_EACH_SAMPLED = 10
# Each thread holds about two row groups, decoded, of every column in a scan.
_BYTES_IN_A_ROW_GROUP = 48 << 20
# With many threads, each has its share of this instead.
_BYTES_OVER_THREADS = 160 << 20
# Small row groups are gathered into batches of about this many rows.
_STREAMED_ROWS = 1 << 17
# Counting kept rows again needs no scan, so it pays to narrow them further.
VALUES_WITH_KERNEL = 1 << 16


@dataclass(frozen=True)
class Piece:
    """Part of a table. polars cannot count past 2**32 rows, so a larger table has several."""

    frame: pl.LazyFrame
    """With the engine's columns, named by alias."""
    rows: int | None = None
    group_rows: int | None = None
    """How many rows its reader decodes at a time, if it reads files."""
    few_files: "Piece | None" = None
    """Some of its many files. A slice of them all would open each one before it."""


class PolarsEngine:
    """Counts the rows of lazy frames, and keeps some between the rounds of a search."""

    dialect = DUCKDB

    def __init__(
        self, pieces: list[Piece], columns: Sequence[Column], workspace: Workspace
    ) -> None:
        self.columns = columns
        self.pieces = pieces
        self._workspace = workspace
        sizes = [piece.rows for piece in pieces if piece.rows is not None]
        self.known_rows = sum(sizes) if len(sizes) == len(pieces) else None
        self.group_rows = max(piece.group_rows or 1 for piece in pieces)
        decoded_rows = max(self.group_rows, min(self.known_rows or _STREAMED_ROWS, _STREAMED_ROWS))
        row_group_bytes = min(_BYTES_IN_A_ROW_GROUP, _BYTES_OVER_THREADS // workspace.thread_count)
        self.columns_in_a_scan = max(1, row_group_bytes // (8 * decoded_rows))
        features = min(budget.LOCAL.features, self.columns_in_a_scan)
        self.budget = replace(budget.LOCAL, features=features)
        if has_kernel():
            self.budget = replace(self.budget, values=min(self.budget.values, VALUES_WITH_KERNEL))
        self._kept = KeptRows(workspace)

    @property
    def reads_files(self) -> bool:
        """Whether the rows come from files.

        If so, each scan gives them in the same order, and reads only its own columns.
        """
        return all(piece.group_rows for piece in self.pieces)

    def count(self, request: Request, consume: Consume) -> None:
        unserved = self._kept.count(request, consume)
        if not unserved:
            return
        plan = request.plan
        groupings = list(unserved.values())
        labeller = Labeller(plan)
        scan = Scan(request, unserved, self._workspace, self.known_rows)
        sizes: list[int] = []

        def add(batch: pl.DataFrame) -> None:
            sizes.append(len(batch))
            scan.add(labeller.rows(FrameColumns(batch)))

        def fraction() -> float | None:
            return sum(sizes) / self.known_rows if self.known_rows else None

        with (
            monitor.doing(request.purpose),
            monitor.running(_described(request, groupings), fraction),
        ):
            for piece in self.pieces:
                in_parallel(planned(piece.frame, plan, groupings), add)
        if not (tests_of(plan) or plan.slot != 0 or groupings[0].survivors):
            self.known_rows = self.known_rows or sum(sizes)
        scan.finish(consume)
        self._kept.add(scan)

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        fields = [carrier_of(target), *map(double, features)]
        named = [field.alias(str(i)) for i, field in enumerate(fields)]
        per_piece = max(1, wanted // len(self.pieces))
        samples = [frame for piece in self.pieces for frame in _samples(piece, per_piece, rows)]
        with monitor.doing("sampling"), monitor.running("polars: sample"):
            labels, *values = collect(pl.concat(s.select(named) for s in samples)).get_columns()
        return carried(target, labels), [series.to_numpy() for series in values]

    def draw_rows(self, draw: RowDraw) -> list[Carried]:
        part = slot_of(draw.route, at_alias)
        weight = double(draw.weight) if draw.weight else pl.lit(1.0)
        fields = {str(i): carrier_of(column) for i, column in enumerate(draw.columns)}
        frames = []
        before = 0
        for piece in self.pieces:
            rows = piece.frame
            is_kept = part.is_not_null() & (weight > 0)
            if draw.rates:
                rows = rows.with_row_index("position")
                turns = (pl.col("position").cast(pl.Float64) + (before + 1)) * Draw.STEP
                is_kept &= turns - turns.floor() < pick(pl.Series(draw.rates), part) * weight
            frames.append(rows.filter(is_kept).select(**fields))
            before += piece.rows or 0
        with monitor.doing(draw.purpose), monitor.running(f"polars: {draw.purpose}"):
            drawn = collect(pl.concat(frames).head(draw.most))
        return list(map(carried, draw.columns, drawn))

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        counts = [
            carrier_of(c).drop_nulls().n_unique().alias(str(i)) for i, c in enumerate(columns)
        ]
        with monitor.running("polars: count the values in the first rows"):
            return list(collect(self.pieces[0].frame.head(rows).select(counts)).row(0))

    def export(self, columns: Sequence[Column], consume: Callable[[pl.DataFrame], None]) -> None:
        with monitor.doing("copying rows"), monitor.running("polars: read rows"):
            for piece in self.pieces:
                stream(piece.frame.select(column.alias for column in columns), consume)

    def export_in_parallel(
        self, columns: Sequence[Column], consume: Callable[[int, pl.DataFrame], None]
    ) -> None:
        """Like `export`, but threads hand over runs of rows in no order, each with its position."""
        sizes: list[int] = []

        def add(before: int, rows: pl.DataFrame) -> None:
            sizes.append(len(rows))
            consume(before + rows.drop_in_place("position")[0], rows)

        with monitor.doing("copying rows"), monitor.running("polars: read rows"):
            for piece in self.pieces:
                rows = piece.frame.select(column.alias for column in columns)
                in_parallel(
                    rows.with_row_index("position"), partial(add, sum(sizes)), gathers=False
                )


def _described(request: Request, groupings: list[Grouping]) -> str:
    """Describes a request for the log, in place of SQL."""
    keys = [key for grouping in groupings for key in grouping.keys]
    names = dict.fromkeys("part" if isinstance(key, Part) else key.column.name for key in keys)
    return f"polars: {request.purpose}, by {', '.join(names) or 'nothing'}"


def _samples(piece: Piece, wanted: int, rows: int) -> list[pl.LazyFrame]:
    if piece.few_files:
        return _samples(piece.few_files, wanted, rows)
    rows = piece.rows or rows
    if not piece.group_rows or rows < max(8 * wanted, 3 * piece.group_rows):
        return [piece.frame.gather_every(max(1, rows // wanted))]
    groups = rows // piece.group_rows
    blocks = min(max(groups // _GROUPS_FOR_EACH_SAMPLED, 1), 16)
    starts = ((np.arange(blocks) + 0.5) * groups / blocks).astype(int) * piece.group_rows
    return [piece.frame.slice(start, max(1, wanted // blocks)) for start in starts.tolist()]
