"""Runs a command. The one place where errors and signals become messages and exit codes."""

import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any, NoReturn

from streamsplit.errors import StreamsplitError, StreamsplitWarning, UsageError

_STOPS: dict[int, str] = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}


def main() -> NoReturn:
    # Nothing here multiplies large matrices, and a pool of BLAS threads is slow to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting during imports, and again on the way out, is a quarter of a small job.
    gc.set_threshold(100_000)
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        # A second signal must not cut the clean-up short.
        if len(received) == 1:
            raise KeyboardInterrupt

    for number in _STOPS:
        signal.signal(number, stop)
    try:
        status = _run()
    except BaseException as error:
        # An engine may wrap the interrupt in an error of its own.
        if not received and not isinstance(error, KeyboardInterrupt):
            sys.exit(_report(error))
        stopped_by = received[0] if received else signal.SIGINT
        _say(_STOPS[stopped_by])
        # An engine's threads may still be at work, and a normal exit would wait for them.
        os._exit(128 + stopped_by)
    gc.freeze()
    sys.exit(status)


def _run() -> int:
    import click

    from streamsplit.cli.commands import cli

    warnings.showwarning = _show_warning
    warnings.simplefilter("default", StreamsplitWarning)
    try:
        with cli.make_context("streamsplit", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    sys.stdout.flush()
    return 0


def _report(error: BaseException) -> int:
    if isinstance(error, StreamsplitError):
        _say(f"error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    if isinstance(error, MemoryError):
        _say("error: too little memory; set --memory-limit so that the work spills to disk")
        return 1
    if not isinstance(error, OSError):
        raise error
    # Python would try once more to flush what cannot be written.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if isinstance(error, BrokenPipeError):
        _say("the output pipe was closed")
        return 141
    _say(f"error: {error.strerror or error}")
    return 1


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, StreamsplitWarning):
        _say(f"warning: {message}")


def _say(message: str) -> None:
    from streamsplit.values.text import harmless

    with suppress(OSError):
        print(f"streamsplit: {harmless(message)}", file=sys.stderr, flush=True)
