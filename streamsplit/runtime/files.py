"""Writes output whole or not at all, and never over a source."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

from streamsplit.errors import DataError, EngineError, UsageError
from streamsplit.options import PathLike
from streamsplit.runtime.workspace import Workspace
from streamsplit.values.text import harmless

if TYPE_CHECKING:
    import polars as pl

STDOUT = "-"
Write = Callable[["pl.DataFrame"], None]
_FORMATS = {
    ".json": "json",
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".sql": "sql",
    ".txt": "table",
}
# A spreadsheet runs a cell that starts like this, unless it is a number or a lone sign.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_INERT = r"^([-+]+|[-+](inf|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?))$"


def format_of(path: PathLike, allowed: tuple[str, ...] | None = None) -> str:
    known = {suffix: form for suffix, form in _FORMATS.items() if form in (allowed or (form,))}
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in known:
        raise UsageError(f"cannot tell what to write to {path}; end its name in {', '.join(known)}")
    return known[suffix]


def stream_format(path: PathLike) -> str:
    return "csv" if path == STDOUT else format_of(path, ("csv", "parquet"))


def check_output(output: PathLike | None, source: Any) -> None:
    """Called before the work, so that a long run does not end with nowhere to write."""
    from streamsplit.sources.paths import expand
    from streamsplit.sources.resolve import locations_of

    if output is None or output == STDOUT:
        return
    if os.path.isdir(output):
        raise UsageError(f"cannot write {output}: it is a folder")
    if not os.path.isdir(os.path.dirname(os.path.realpath(output))):
        raise UsageError(f"cannot write {output}: its folder does not exist")
    if not os.path.isfile(output):
        return
    target = os.stat(output)
    for location in locations_of(source) or ():
        if "://" not in location:
            files: list[Any] = [0] if location == "-" else [part.path for part in expand(location)]
            if any(os.path.samestat(os.stat(file), target) for file in files):
                raise UsageError(f"will not write over {output}: it is a source")


class _Terminal(io.BytesIO):
    """CSV and SQL hold users' text as it is, which a terminal must not act on."""

    def write(self, content: Any) -> int:
        lines = map(harmless, content.decode().split("\n"))
        return sys.stdout.buffer.write("\n".join(lines).encode())


@contextmanager
def whole_file(path: PathLike) -> Iterator[IO[bytes]]:
    if path == STDOUT:
        yield _Terminal() if sys.stdout.isatty() else sys.stdout.buffer
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".streamsplit-{os.urandom(6).hex()}")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device cannot be replaced.
            with open(path, "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise EngineError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            os.remove(draft)


def write_file(path: PathLike, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def frame_bytes(frame: "pl.DataFrame", form: str, header: bool = True) -> bytes:
    import polars as pl

    buffer = io.BytesIO()
    if form == "parquet":
        _for_parquet(frame).write_parquet(buffer)
        return buffer.getvalue()
    if header:
        _for_csv(pl.DataFrame([frame.columns], orient="row")).write_csv(
            buffer, include_header=False
        )
    _for_csv(frame).write_csv(buffer, include_header=False)
    return buffer.getvalue()


def _for_parquet(frame: "pl.DataFrame") -> "pl.DataFrame":
    """Parquet has no 128-bit integers, and only polars reads its own encoding of them."""
    import polars as pl

    return frame.cast({pl.Int128: pl.Decimal(38, 0), pl.UInt128: pl.Decimal(38, 0)})


def _for_csv(frame: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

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
) -> "pl.DataFrame | None":
    """Streams what `produce` writes to a Parquet or CSV file. With no file, returns it."""
    import polars as pl

    from streamsplit.runtime.polars_queries import Query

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
            _for_parquet(frame).write_ipc(pieces[-1], compression="lz4")

        run(spool)
        Query().run(
            lambda: pl.scan_ipc(pieces, glob=False, hive_partitioning=False).sink_parquet(file)
        )
    return None
