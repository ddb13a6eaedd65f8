"""What output to DuckDB and to SQLite has in common: both are files."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, Self

from streamsplit.engines.sql.link import Link
from streamsplit.errors import EngineError, StreamsplitError, first_line


class EmbeddedLink(Link):
    """A connection to a database in this process."""

    title: str

    def translated(self, error: Exception) -> StreamsplitError:
        return EngineError(f"{self.title}: {first_line(error)}")

    @classmethod
    def opened_for_writing(
        cls, database: Any, connect: Callable[[str], Any], stack: ExitStack
    ) -> Self:
        """Takes a path, which `connect` opens, or an open connection."""
        if isinstance(database, str):
            stack.enter_context(_removed_on_failure(database))
            with cls(None).errors():
                database = stack.enter_context(closing(connect(database)))
        return cls(database)


def file_identity(path: str | None, connection: Any) -> Any:
    """Identifies a database file under any of its paths, or a database in memory."""
    if not path or not os.path.exists(path):
        return id(connection)
    status = os.stat(path)
    return status.st_dev, status.st_ino


@contextmanager
def _removed_on_failure(path: str) -> Iterator[None]:
    """Removes a new file on failure, so that none is left for a table which never came."""
    is_new = not os.path.exists(path)
    try:
        yield
    except BaseException:
        if is_new:
            with suppress(OSError):
                os.remove(path)
        raise
