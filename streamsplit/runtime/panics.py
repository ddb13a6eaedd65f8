"""Keeps the report of a Rust panic off the command's standard error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# The command sets this. A library must leave its caller's file descriptors alone.
owns_process = False


@contextmanager
def unreported() -> Iterator[None]:
    """Hides the report that a Rust panic prints. The panic still arrives, as an exception."""
    if not owns_process:
        yield
        return
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
