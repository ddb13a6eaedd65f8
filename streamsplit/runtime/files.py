"""Writes a file whole or not at all."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from streamsplit.errors import EngineError, UsageError, flag
from streamsplit.options import PathLike
from streamsplit.runtime.buckets import is_s3, upload
from streamsplit.values.text import harmless

STDOUT = "-"
_FORMATS = {
    ".json": "json",
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".sql": "sql",
    ".txt": "table",
    ".html": "html",
}


def other_scheme(path: PathLike) -> str | None:
    """Returns the scheme of a URL that is not S3's, or else None.

    A message names this alone, as the rest may hold a password.
    """
    scheme, is_url, _ = os.fspath(path).partition("://")
    return scheme if is_url and scheme != "s3" else None


def refuse_other_urls(path: PathLike) -> None:
    if (scheme := other_scheme(path)) is not None:
        raise UsageError(
            f"cannot write a file to a {scheme}:// URL; for a table, give {flag('--output-table')}"
        )


def format_of(path: PathLike, allowed: tuple[str, ...] | None = None) -> str:
    refuse_other_urls(path)
    known = {suffix: form for suffix, form in _FORMATS.items() if form in (allowed or (form,))}
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in known:
        raise UsageError(f"cannot tell what to write to {path}; end its name in {', '.join(known)}")
    return known[suffix]


def stream_format(path: PathLike) -> str:
    return "csv" if path == STDOUT else format_of(path, ("csv", "parquet"))


def check_raw_csv(raw_csv: bool, form: str | None) -> None:
    if raw_csv and form != "csv":
        raise UsageError(f"{flag('--raw-csv')} is for CSV output")


class _Terminal(io.BytesIO):
    """A writer that makes text harmless for a terminal.

    CSV and SQL hold users' text as it is, which a terminal must not act on.
    """

    def write(self, content: Any) -> int:
        lines = map(harmless, content.decode().split("\n"))
        return sys.stdout.buffer.write("\n".join(lines).encode())


def _descriptor(path: PathLike) -> int | None:
    """Returns the descriptor of the open file that a name such as /dev/stdout stands for."""
    name = os.path.abspath(path)
    # As many links as Linux follows.
    for _ in range(40):
        folder, last = os.path.split(name)
        if last.isdigit() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(last)
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


@contextmanager
def whole_file(path: PathLike) -> Iterator[IO[bytes]]:
    if path == STDOUT:
        yield _Terminal() if sys.stdout.isatty() else sys.stdout.buffer
        return
    if is_s3(path):
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            upload(str(path), file)
        return
    target = os.path.realpath(path)
    descriptor = _descriptor(path)
    draft = os.path.join(os.path.dirname(target), f".streamsplit-{os.urandom(6).hex()}")
    try:
        if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
            # A pipe or a device cannot be replaced, and what the shell opened must not be.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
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
