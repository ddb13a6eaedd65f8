"""Opens a Delta or an Iceberg table at the version that was asked for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from streamsplit.errors import (
    DataError,
    StreamsplitError,
    UsageError,
    first_line,
    flag,
    import_extra,
)
from streamsplit.options import Settings
from streamsplit.runtime.polars_queries import check_can_run
from streamsplit.sources.lakehouse.table import LakeTable

# DuckDB takes this clause after any name, and ignores it there.
_TIME_TRAVEL = re.compile(r"(?i)\bAT\s*\(\s*(VERSION|TIMESTAMP)\s*=>")


def open_lake_table(kind: str, given: Any, settings: Settings) -> LakeTable:
    """Opens a table from its location, or from its own library's object."""
    if _TIME_TRAVEL.search(settings.query or ""):
        raise UsageError(f"{flag('--query')} cannot choose a version; give {flag('--snapshot')}")
    snapshot = _version_or_time(settings.snapshot)
    check_can_run()
    with reading(given if isinstance(given, str) else "that was given"):
        if kind == "delta":
            import_extra("deltalake", "delta")
            from streamsplit.sources.lakehouse.delta import Delta

            return Delta(given, snapshot)
        import_extra("pyiceberg.io.pyarrow", "iceberg")
        from streamsplit.sources.lakehouse.iceberg import Iceberg

        return Iceberg(given, snapshot)


def _version_or_time(given: object) -> int | datetime | None:
    if given is None:
        return None
    text = str(given).strip()
    try:
        if text.isdecimal():
            return int(text)
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(
            f"{flag('--snapshot')} takes a version, a snapshot id, or a time such as "
            f"2025-01-31T06:00; got {given!r}"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@contextmanager
def reading(location: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The two libraries, and those under them, have no common base for their errors.
        if isinstance(error, StreamsplitError) and not isinstance(error, DataError):
            raise
        raise DataError(f"cannot read the table {location}: {first_line(error)}") from error
