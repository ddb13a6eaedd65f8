"""What a result was read from: for `save`, which must leave that alone, and for `made`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    """A source in a database or a lake. It has no URL or connection, as it may be pickled."""

    kind: str | None
    """Which database; None if it may reach any."""
    sql: str
    snapshot: int | None = None
    """The version of a Delta or Iceberg table that was read."""


_origins: ContextVar[list[Origin]] = ContextVar("origins")


@contextmanager
def noted_origins() -> Iterator[list[Origin]]:
    """Yields a list that collects the origins of the sources opened within the block."""
    origins: list[Origin] = []
    token = _origins.set(origins)
    try:
        yield origins
    finally:
        _origins.reset(token)
        # One public function may call another.
        _origins.get([]).extend(origins)


def note_origin(origin: Origin) -> None:
    _origins.get([]).append(origin)
