"""Frames as CSV and Parquet."""

import io
from collections.abc import Callable
from typing import IO, Any, TypeVar

import polars as pl

from streamsplit.errors import DataError
from streamsplit.options import PathLike
from streamsplit.runtime.files import stream_format, whole_file
from streamsplit.runtime.polars_queries import Query
from streamsplit.runtime.workspace import Workspace

Write = Callable[[pl.DataFrame], None]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
# A spreadsheet runs a cell that starts like this, unless it is a number or a lone sign.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_INERT = r"^([-+]+|[-+](inf|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?))$"


def frame_bytes(frame: pl.DataFrame, form: str, header: bool = True) -> bytes:
    buffer = io.BytesIO()
    if form == "parquet":
        for_parquet(frame).write_parquet(buffer)
        return buffer.getvalue()
    if header:
        _for_csv(pl.DataFrame([frame.columns], orient="row")).write_csv(
            buffer, include_header=False
        )
    _for_csv(frame).write_csv(buffer, include_header=False)
    return buffer.getvalue()


def for_parquet(frame: Frame) -> Frame:
    """Parquet has no 128-bit integers, and only polars reads its own encoding of them."""
    return frame.cast({pl.Int128: pl.Decimal(38, 0), pl.UInt128: pl.Decimal(38, 0)})


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    def cells(position: int, dtype: pl.DataType) -> pl.Expr:
        column = pl.nth(position)
        if dtype == pl.Duration:
            return column.dt.to_string("iso")
        if dtype == pl.Binary:
            return column.bin.encode("hex")
        if dtype.is_nested():
            encoded = pl.struct(v=column).struct.json_encode()
            return pl.when(column.is_not_null()).then(encoded.str.slice(5).str.head(-1))
        if dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        text = column.cast(pl.String)
        runs = text.str.contains(_FORMULA) & ~text.str.contains(_INERT)
        return pl.when(runs).then(pl.lit("'") + text).otherwise(text)

    return frame.select(cells(i, dtype).alias(str(i)) for i, dtype in enumerate(frame.dtypes))


def write_frames(
    produce: Callable[[Write], None], output: PathLike | None, workspace: Workspace
) -> pl.DataFrame | None:
    """Streams what `produce` writes to a Parquet or CSV file. With no file, returns it."""

    def run(write: Callable[[pl.DataFrame, int], object]) -> None:
        written = 0

        def numbered(frame: pl.DataFrame) -> None:
            nonlocal written
            write(frame, written)
            written += 1

        produce(numbered)
        # Now, while the output can still be withheld.
        workspace.check_unchanged()
        if not written:
            raise DataError("no rows")

    if output is None:
        frames: list[pl.DataFrame] = []
        run(lambda frame, _: frames.append(frame))
        return pl.concat(frames)
    form = stream_format(output)
    with whole_file(output) as file:
        if form == "csv":
            run(lambda frame, number: file.write(frame_bytes(frame, form, header=not number)))
            return None
        # polars cannot append to Parquet, so the pieces wait on disk.
        pieces: list[Any] = []

        def spool(frame: pl.DataFrame, _: int) -> None:
            pieces.append(workspace.path(".arrow"))
            for_parquet(frame).write_ipc(pieces[-1], compression="lz4")

        run(spool)
        sink_parquet(pl.scan_ipc(pieces, glob=False, hive_partitioning=False), file)
    return None


def sink_parquet(rows: pl.LazyFrame, file: IO[bytes]) -> None:
    # Snappy, as DuckDB and pyarrow write by default: zstd would take most of the time.
    Query().run(lambda: for_parquet(rows).sink_parquet(file, compression="snappy"))
