"""Delta and Iceberg tables. Their libraries say which rows are live, and polars reads those."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from streamsplit.engines.polars.engine import Piece, PolarsEngine
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError
from streamsplit.options import Settings
from streamsplit.runtime.frame_files import Write, write_frames
from streamsplit.runtime.polars_queries import Query, collect
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source, to_read
from streamsplit.sources.choice import Offer, choose_counting
from streamsplit.sources.lakehouse.opening import reading
from streamsplit.sources.lakehouse.table import LakeTable
from streamsplit.sources.parquet.opening import from_polars
from streamsplit.values.polars import type_of
from streamsplit.values.types import Column, ValueType

# What deltalake, pyiceberg and Spark write by default, or less. It only steers the work.
_GROUP_ROWS = 1 << 20
# polars counts rows in 32 bits.
_PIECE_ROWS = 1 << 31
# What polars makes of an INT96 timestamp that 64 bits of nanoseconds cannot hold.
_CLAMPED = datetime(2262, 4, 11, 23, 47, 16, 854775)


class LakehouseSource(Source):
    """One version of a Delta or an Iceberg table."""

    def __init__(self, table: LakeTable, settings: Settings, workspace: Workspace) -> None:
        self._table = table
        self._settings = settings
        self._workspace = workspace
        with reading(table.location):
            self._frame = self._table.scan()
            self._schema = Query().run(self._frame.collect_schema)
        self.names = self._schema.names()

    def open(self, needs: Needs) -> Engine:
        settings = self._settings
        where = settings.where
        columns = [self._column(index) for index in to_read(self.names, needs, where)]
        frame = self._frame.select(self._values(c, pl.nth(c.index)) for c in columns)
        wanted = pl.lit(True)
        if where:
            from streamsplit.sources.prefilter import prefilter

            wanted = prefilter(where, columns)
        with reading(self._table.location):
            if not self._table.suits_polars() or _has_clamped_timestamps(frame, columns, wanted):
                frame = self._copy(columns, wanted)
            pieces = [Piece(frame, None, _GROUP_ROWS)] if where else _counted_pieces(frame)
            reader = PolarsEngine(pieces, columns, self._workspace)
            offer = Offer("remote", lambda name: from_polars(reader, name, where, self._workspace))
            return choose_counting(offer, needs, settings, self._workspace)

    def _column(self, index: int) -> Column:
        name = self.names[index]
        is_uuid = name in self._table.uuids
        return Column(name, index, ValueType("label") if is_uuid else type_of(self._schema[name]))

    def _values(self, column: Column, stored: pl.Expr) -> pl.Expr:
        if column.name in self._table.uuids:
            digits = stored.ext.storage().bin.encode("hex")
            stored = digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
        return stored.alias(column.alias)

    def _copy(self, columns: Sequence[Column], wanted: pl.Expr) -> pl.LazyFrame:
        """Copies the live rows, as the format's own library finds them, to a temporary file."""
        schema = pl.Schema({column.name: self._schema[column.name] for column in columns})

        def produce(write: Write) -> None:
            def convert(batch: pl.DataFrame) -> None:
                values = (
                    self._values(c, series.cast(schema[c.name]))
                    for c in columns
                    for series in [pl.nth(batch.get_column_index(c.name))]
                )
                write(batch.select(values).filter(wanted))

            convert(pl.DataFrame(schema=schema))
            for batch in self._table.batches(schema.names()):
                convert(batch)

        path = self._workspace.path(".parquet")
        write_frames(produce, path, self._workspace)
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _has_clamped_timestamps(
    frame: pl.LazyFrame, columns: Sequence[Column], wanted: pl.Expr
) -> bool:
    tests = [
        pl.col(column.alias) == pl.lit(_CLAMPED).dt.replace_time_zone(zone)
        for column in columns
        if column.type.family == "timestamp" and column.type.tick == "us"
        for zone in ["UTC" if column.type.zoned else None]
    ]
    if not tests:
        return False
    is_clamped = pl.any_horizontal(tests)
    # The filter lets polars skip the files that the call will not read.
    return bool(collect(frame.filter(wanted | is_clamped).select(is_clamped.any())).item())


def _counted_pieces(frame: pl.LazyFrame) -> list[Piece]:
    try:
        return [Piece(frame, collect(frame.select(pl.len())).item(), _GROUP_ROWS)]
    except DataError as error:
        if "maximum length reached" not in str(error):
            raise
    pieces: list[Piece] = []
    while True:
        part = frame.slice(len(pieces) * _PIECE_ROWS, _PIECE_ROWS)
        rows = collect(part.select(pl.len())).item()
        if rows:
            pieces.append(Piece(part, rows, _GROUP_ROWS))
        if rows < _PIECE_ROWS:
            return pieces
