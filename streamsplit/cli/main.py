"""Runs a command. The one place where errors and signals become messages and exit codes."""

import errno
import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any, NoReturn

from streamsplit import errors
from streamsplit.errors import (
    RequirementError,
    StreamsplitError,
    StreamsplitWarning,
    UsageError,
    VerdictError,
)
from streamsplit.passwords import masked
from streamsplit.runtime import panics
from streamsplit.runtime.signals import STOPS

_MOST_FAILURES = 20


def main() -> NoReturn:
    # Nothing here multiplies large matrices, and a pool of BLAS threads is slow to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and long results make many objects and next to no cycles, so collecting is in vain.
    gc.set_threshold(1_000_000)
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        # A second signal must not cut the clean-up short.
        if len(received) == 1:
            raise KeyboardInterrupt

    for number in STOPS:
        # Under nohup, a hang-up is to be ignored.
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    _fill_closed_streams()
    errors.speaks_of_flags = True
    panics.owns_process = True
    try:
        status = run(sys.argv[1:])
    except BaseException as error:
        # An engine may wrap the interrupt in an error of its own.
        if not received and not isinstance(error, KeyboardInterrupt):
            _exit(report(error))
        stopped_by = received[0] if received else signal.SIGINT
        _say(STOPS[stopped_by])
        os._exit(128 + stopped_by)
    _exit(status)


def _exit(status: int) -> NoReturn:
    """An engine's threads may still be at work, and a normal exit would wait or abort."""
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def _fill_closed_streams() -> None:
    """Else the next file to be opened would take the closed one's number, and get its output."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # A closed stdout stays unwritable, so that a lost answer is an error.
            os.dup2(os.open(os.devnull, os.O_WRONLY if name == "stderr" else os.O_RDONLY), number)
            mode = "r" if name == "stdin" else "w"
            setattr(sys, name, open(number, mode, errors="backslashreplace", closefd=False))  # noqa: SIM115


def run(arguments: list[str]) -> int:
    """The command's exit status. What it raises is for `report`."""
    import click

    from streamsplit.cli.group import cli

    warnings.showwarning = _show_warning
    warnings.simplefilter("default", StreamsplitWarning)
    try:
        with cli.make_context("streamsplit", arguments) as context:
            cli.invoke(context)
    except click.exceptions.Exit as done:
        sys.stdout.flush()
        return done.exit_code
    except click.ClickException as error:
        # It may quote any argument.
        vars(error)["message"] = masked(error.message)
        error.show()
        return error.exit_code
    sys.stdout.flush()
    return 0


def report(error: BaseException) -> int:
    """Says what went wrong, and gives the exit status. A bug is raised again."""
    if isinstance(error, VerdictError):
        _say(str(error))
        return 3
    if isinstance(error, RequirementError):
        for failure in error.failures[:_MOST_FAILURES]:
            _say(failure)
        if len(error.failures) > _MOST_FAILURES:
            _say(f"and {len(error.failures) - _MOST_FAILURES:,} more failures")
        if error.model is not None:
            _say("the model is not written")
        return 3
    if isinstance(error, StreamsplitError):
        _say(f"error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    if isinstance(error, MemoryError):
        _say("error: too little memory; set --memory-limit so that the work spills to disk")
        return 1
    if not isinstance(error, OSError):
        raise error
    if isinstance(error, BrokenPipeError):
        _say("the output pipe was closed")
        return 141
    if error.errno == errno.EBADF:
        _say("error: standard output is closed; give -o FILE")
        return 1
    _say(f"error: {error.strerror or error}")
    return 1


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, StreamsplitWarning):
        _say(f"warning: {message}")


def _say(message: str) -> None:
    from streamsplit.values.text import harmless

    with suppress(OSError):
        print(f"streamsplit: {harmless(message)}", file=sys.stderr, flush=True)
