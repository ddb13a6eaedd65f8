"""What surrounds a command's work: polars' limits, the log and the progress bar."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import click

from streamsplit.errors import EngineError
from streamsplit.runtime import monitor
from streamsplit.runtime.workspace import Workspace
from streamsplit.values.text import harmless

_QUIET_SECONDS = 1.0
_READ_AHEAD_KB_PER_THREAD = 24 << 10


@contextmanager
def running(source: tuple[str, ...], options: dict[str, Any]) -> Iterator[None]:
    """Takes `verbose` out of the options, which are then the function's keywords."""
    if not source and options["engine"] != "spark":
        raise click.UsageError("Missing argument 'SOURCE...'.", click.get_current_context())
    with ExitStack() as stack:
        _limit_polars(stack, options)
        _keep_freed_memory()
        if options.pop("verbose"):
            _log_to_stderr()
            # Until the command ends, so that its line is the last.
            click.get_current_context().with_resource(monitor.metered())
        elif sys.stderr.isatty():
            stack.enter_context(_progress())
        yield


def _limit_polars(stack: ExitStack, options: dict[str, Any]) -> None:
    """polars reads these once, when it is imported; a command owns its process, so it may."""
    limits = Workspace(options["memory_limit"], options["threads"], options["temp_dir"])
    stack.enter_context(limits)
    try:
        os.environ["POLARS_OOC_SPILL_DIR"] = os.environ["POLARS_TEMP_DIR"] = str(limits.folder)
    except OSError as error:
        raise EngineError(
            f"cannot write in {limits.temp_dir or 'the temporary folder'}: {error.strerror}; name "
            "another folder with --temp-dir"
        ) from error
    # Each piece costs a call into Python, so fewer and larger ones are quicker.
    os.environ.setdefault("POLARS_IDEAL_MORSEL_SIZE", str(1 << 18))
    # Left unset, polars' read-ahead may grow to a sixteenth of all memory.
    read_ahead = _READ_AHEAD_KB_PER_THREAD * max(1, limits.thread_count)
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_KBYTES_BUDGET", str(read_ahead))
    # Rows that must come in order would otherwise wait four batches deep for each thread.
    os.environ.setdefault("POLARS_DEFAULT_LINEARIZER_BUFFER_SIZE", "1")
    os.environ.setdefault("POLARS_DEFAULT_DISTRIBUTOR_BUFFER_SIZE", "1")
    if limits.threads and limits.threads > 0:
        os.environ["POLARS_MAX_THREADS"] = str(limits.threads)
    if limits.memory_limit:
        os.environ["POLARS_OOC_MEMORY_BUDGET_MB"] = str(max(1, limits.memory_limit // 10**6))


def _keep_freed_memory() -> None:
    """glibc would hand each batch's arrays back to the system, and fault them in for the next."""
    import ctypes

    mmap_threshold = -3
    trim_threshold = -1
    with suppress(OSError, AttributeError, TypeError):
        library = ctypes.CDLL(None)
        library.mallopt(mmap_threshold, 4 << 20)
        library.mallopt(trim_threshold, 8 << 20)


class _Harmless(logging.Formatter):
    """Keeps users' text in the log from acting on the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Harmless("streamsplit: %(message)s"))
    monitor.log.addHandler(handler)
    monitor.log.setLevel(logging.INFO)


@contextmanager
def _progress() -> Iterator[None]:
    activity = monitor.Activity()
    done = threading.Event()

    def show() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import (
            BarColumn,
            Progress,
            TaskProgressColumn,
            TextColumn,
            TimeElapsedColumn,
        )

        described = TextColumn("{task.description}", markup=False)
        columns = (described, BarColumn(20), TaskProgressColumn(), TimeElapsedColumn())
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
            task = progress.add_task("reading", total=None)
            while not done.wait(0.1):
                measure = activity.fraction
                fraction = measure() if measure else None
                progress.tasks[0].total = None if fraction is None else 1
                progress.update(
                    task,
                    description=harmless(": ".join(activity.steps) or "reading"),
                    completed=min(fraction or 0, 0.99),
                )

    token = monitor.watcher.set(activity)
    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        monitor.watcher.reset(token)
