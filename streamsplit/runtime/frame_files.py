"""Frames as CSV and Parquet."""

import io
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

import polars as pl

from streamsplit.errors import DataError, flag, warn
from streamsplit.options import PathLike
from streamsplit.runtime.files import stream_format, whole_file
from streamsplit.runtime.polars_queries import Query, check_can_run, translate
from streamsplit.runtime.workspace import Workspace
from streamsplit.values.types import INFINITE_DAYS, INFINITE_TICKS

Write = Callable[[pl.DataFrame], None]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
_ROWS_IN_A_PIECE = 1 << 17
# A spreadsheet runs a cell that starts like this, unless it is a figure or a lone sign: with no
# letter it can name no function, cell or program.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_TEXT = (pl.String, pl.Categorical, pl.Enum)
_INERT = r"^ *([-+]+|[-+](inf|(\d+\.?\d*|\.\d+)[eE][-+]?\d+|[-0-9 .,'()/%$€£¥\u00a0\u202f]+)) *$"


def frame_bytes(frame: pl.DataFrame, form: str, raw_csv: bool = False) -> bytes:
    buffer = io.BytesIO()
    if form == "parquet":
        for_parquet(frame).write_parquet(buffer)
    else:
        _CsvWriter(buffer, raw_csv).write(frame, header=True)
    return buffer.getvalue()


class _CsvWriter:
    """Writes CSV. Unless raw, it guards text that a spreadsheet would run, and says so once."""

    def __init__(self, file: IO[bytes], is_raw: bool) -> None:
        self._file = file
        self._is_raw = is_raw
        self._has_warned = False

    def write(self, frame: pl.DataFrame, header: bool) -> None:
        if header:
            self.write(pl.DataFrame([frame.columns], orient="row"), header=False)
        cells = as_cells(frame)
        cells = cells.with_columns(
            _with_infinities(column) for column in cells if has_infinities(column)
        )
        if not self._is_raw:
            cells = cells.with_columns(
                self._guarded(column)
                for column, dtype in zip(cells, frame.dtypes, strict=True)
                if dtype in _TEXT
            )
        buffer = io.BytesIO()
        cells.write_csv(buffer, include_header=False)
        self._file.write(buffer.getvalue())

    def _guarded(self, text: pl.Series) -> pl.Series:
        runs = (text.str.contains(_FORMULA) & ~text.str.contains(_INERT)).fill_null(False)
        if not runs.any():
            return text
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"text such as {text.filter(runs)[0][:40]!r} gets an apostrophe in front, so that "
                f"no spreadsheet runs it; for a program to read, give {flag('--raw-csv')}"
            )
        return ("'" + text).zip_with(runs, text).alias(text.name)


def _infinity(dtype: Any) -> int:
    return INFINITE_DAYS if dtype == pl.Date else INFINITE_TICKS


def has_infinities(column: pl.Series) -> bool:
    """Tells whether a column has infinite dates or timestamps.

    Databases have such values, and polars panics if it spells one.
    """
    if column.dtype not in (pl.Date, pl.Datetime):
        return False
    return (column.to_physical().abs() == _infinity(column.dtype)).any()


def _with_infinities(column: pl.Series) -> pl.Expr:
    ticks = pl.col(column.name).to_physical()
    words = pl.when(ticks > 0).then(pl.lit("infinity")).otherwise(pl.lit("-infinity"))
    is_finite = ticks.abs() != _infinity(column.dtype)
    finite = pl.when(is_finite).then(column.name).dt.to_string("iso:strict")
    return pl.when(~is_finite).then(words).otherwise(finite).alias(column.name)


def for_parquet(frame: Frame) -> Frame:
    """Casts 128-bit integers to decimals: Parquet has none, and only polars reads its own kind."""
    try:
        return frame.cast({pl.Int128: pl.Decimal(38, 0), pl.UInt128: pl.Decimal(38, 0)})
    except pl.exceptions.InvalidOperationError as error:
        raise translate(error) from error


def as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts text in place of what CSV cannot spell, and names the columns by position."""

    def cells(position: int, dtype: pl.DataType) -> pl.Expr:
        column = pl.nth(position)
        if dtype == pl.Duration:
            return column.dt.to_string("iso")
        if dtype == pl.Binary:
            return column.bin.encode("hex")
        if dtype.is_nested():
            encoded = pl.struct(v=column).struct.json_encode()
            return pl.when(column.is_not_null()).then(encoded.str.slice(5).str.head(-1))
        return column.cast(pl.String) if dtype in _TEXT else column

    return frame.select(cells(i, dtype).alias(str(i)) for i, dtype in enumerate(frame.dtypes))


def write_frames(
    produce: Callable[[Write], None],
    output: PathLike | None,
    workspace: Workspace,
    raw_csv: bool = False,
) -> pl.DataFrame | None:
    """Streams what `produce` writes to a Parquet or CSV file. With no file, returns it."""
    check_can_run()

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
            writer = _CsvWriter(file, raw_csv)
            run(lambda frame, number: writer.write(frame, header=not number))
            return None
        # polars cannot append to Parquet, so the pieces wait on disk.
        pieces: list[Any] = []

        def spool(frame: pl.DataFrame, _: int) -> None:
            pieces.append(workspace.path(".arrow"))
            piece = io.BytesIO()
            for_parquet(frame).write_ipc(piece, compression="lz4")
            pieces[-1].write_bytes(piece.getbuffer())

        run(spool)
        sink_parquet(pl.scan_ipc(pieces, glob=False, hive_partitioning=False), file)
    return None


def pieces_of(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Yields the rows of a Parquet file in pieces. A slice reads only its own row groups."""
    for start in range(0, max(1, rows.select(pl.len()).collect().item()), _ROWS_IN_A_PIECE):
        yield rows.slice(start, _ROWS_IN_A_PIECE).collect()


def sink_parquet(rows: pl.LazyFrame, file: IO[bytes]) -> None:
    # Snappy, as DuckDB and pyarrow write by default: zstd would take most of the time.
    with WatchedFile(file) as watched:
        Query().run(lambda: for_parquet(rows).sink_parquet(watched, compression="snappy"))


class WatchedFile(io.BytesIO):
    """A file that raises the error of a failed write on exit.

    A writer would report it as an error of the data.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._failure: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return self._file.write(content)
        except OSError as error:
            self._failure = error
            raise

    def __exit__(self, *_: object) -> None:
        if self._failure:
            raise self._failure from None
