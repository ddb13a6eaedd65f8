"""A table that output goes to: which database it is in, and whether it may be written."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from streamsplit.databases import registry
from streamsplit.databases.registry import Database
from streamsplit.errors import DataError, UsageError, flag
from streamsplit.options import IfExists, check_choice
from streamsplit.origin import Origin
from streamsplit.runtime import monitor
from streamsplit.sources.base import mentioned
from streamsplit.sources.paths import locations_of

if TYPE_CHECKING:
    import polars as pl

    from streamsplit.engines.sql.link import TableName
    from streamsplit.sinks.base import Fields, Sink
    from streamsplit.sinks.rows import FrameRows, SelectedRows


def database_kind(database: Any) -> Database | None:
    """Tells which database a URL, a path or a driver's own connection leads to."""
    if not isinstance(database, str):
        return registry.of_connection(database)
    if "://" in database:
        return registry.of_url(database)
    if not os.path.isfile(database) or not os.path.getsize(database):
        return registry.of_suffix(database)
    with open(database, "rb") as file:
        return registry.of_first_bytes(file.read(16))


def _plain(database: Any, stack: ExitStack) -> Any:
    locations = locations_of(database)
    if locations is None:
        return registry.unwrapped(database, stack)
    return os.path.expanduser(locations[0]) if len(locations) == 1 else None


def _open(database: Any, stack: ExitStack) -> "Sink":
    kind = database_kind(database)
    if not kind or not kind.writes:
        raise UsageError(
            f"with {flag('--output-table')}, the output must be {registry.outputs_in_words()}"
        )
    sink: Sink = kind.load("sink").open_sink(database, stack)
    return sink


@dataclass(frozen=True, repr=False)
class Destination:
    """A table to write.

    `database` is a URL, which may hold a password; a path; or an open connection.
    """

    database: Any
    table: str
    if_exists: IfExists

    @staticmethod
    def of(output: Any, table: str | None, if_exists: IfExists | None) -> "Destination | None":
        """Makes the destination from the user's options, or returns None if it is no table."""
        if table is None:
            is_named = output is None or isinstance(output, str | os.PathLike)
            name = str(output) if is_named else ""
            if not is_named or registry.of_url(name) or registry.of_suffix(name):
                raise UsageError(f"the output is a database, so give {flag('--output-table')}")
            if if_exists is not None:
                raise UsageError(f"{flag('--if-exists')} goes with {flag('--output-table')}")
            return None
        if output is None or (isinstance(output, str) and output == "-"):
            raise UsageError(f"{flag('--output-table')} needs a database as {flag('-o')}")
        if not isinstance(table, str) or not all(_parts(table)) or len(_parts(table)) > 2:
            raise UsageError(f"{flag('--output-table')} takes a name, or a schema and a name")
        check_choice("if_exists", if_exists or "fail", IfExists)
        return Destination(output, table, if_exists or "fail")

    def check(self, source: Any, reading: Iterable[str | None]) -> bool:
        """Checks, before the work, that the table can be written and is not the source.

        `reading` has the source's table and all the user's SQL. Returns True if that SQL means the
        same over the output's connection, so no row need cross.
        """
        with ExitStack() as stack:
            database = _plain(self.database, stack)
            kind = database_kind(database)
            if kind and kind.suffixes and isinstance(database, str):
                if not os.path.isdir(os.path.dirname(os.path.abspath(database))):
                    raise UsageError(f"cannot write {database}: its folder does not exist")
                if not os.path.exists(database):
                    return False
            sink = _open(database, stack)
            name, _ = self._located(sink)
            origin = _plain(source, stack)
            if registry.of_table_object(origin) == kind:
                # Nothing tells which database it is of.
                _refuse_source(sink, name, [origin.sql_query()])
            if (origin_kind := database_kind(origin)) != kind:
                if origin_kind.federates if origin_kind else hasattr(origin, "cursor"):
                    # It may well reach the output's database.
                    _refuse_source(sink, name, reading)
                return False
            is_same, shares_session = _same_database_and_session(sink, database, origin, stack)
            if is_same:
                _refuse_source(sink, name, reading)
            return is_same and shares_session

    def write_frames(
        self,
        frames: Iterable["pl.DataFrame"],
        origins: Sequence[Origin] = (),
        optional: Collection[str] = (),
    ) -> None:
        """Writes frames to the table. `origins` stand in for `check` once the source is gone."""
        from streamsplit.sinks.rows import FrameRows

        with self._opened() as sink:
            if reading := [
                origin.sql for origin in origins if origin.kind in (None, sink.dialect.name)
            ]:
                _refuse_source(sink, self._located(sink)[0], reading)
            self._write(sink, FrameRows(sink, frames, optional))

    def write_select(self, select: Callable[["Sink"], str], added: "Fields") -> None:
        from streamsplit.sinks.rows import SelectedRows

        with self._opened() as sink:
            rows = SelectedRows(sink, select(sink), added)
            rows.refuse_if_empty()
            self._write(sink, rows)

    @contextmanager
    def _opened(self) -> Iterator["Sink"]:
        with monitor.doing("writing the table"), ExitStack() as stack:
            yield _open(_plain(self.database, stack), stack)

    def _write(self, sink: "Sink", rows: "FrameRows | SelectedRows") -> None:
        name, exists = self._located(sink)
        if exists and self.if_exists == "append":
            rows.check_fit(sink.fields(f"SELECT * FROM {sink.quoted(name)}"), name)
            sink.append(name, rows)
        else:
            sink.put(name, rows, replaces=exists)

    def _located(self, sink: "Sink") -> tuple["TableName", bool]:
        """Returns the table's schema and name, and whether it exists.

        As for a source, case matters last.
        """
        parts = _parts(self.table)
        wanted = tuple(parts) if len(parts) == 2 else (sink.schema(), *parts)
        alike = [name for name in sink.tables() if _folded(name) == _folded(wanted)]
        if alike and self.if_exists == "fail":
            raise DataError(
                f"the table {self.table!r} exists; give {flag('--if-exists')} append or replace"
            )
        return (wanted if wanted in alike or not alike else alike[0]), bool(alike)


def _parts(table: str) -> list[str]:
    """Splits a table's name at its dots. A dot within quotes is part of a name."""
    pieces = re.split(r'\.(?=(?:[^"`]*["`][^"`]*["`])*[^"`]*$)', table)
    return [re.sub(r'^(["`])(.*)\1$', r"\2", piece, flags=re.S) for piece in pieces]


def _folded(name: Iterable[str]) -> list[str]:
    return [part.casefold() for part in name]


def _same_database_and_session(
    sink: "Sink", database: Any, origin: Any, stack: ExitStack
) -> tuple[bool, bool]:
    """Tells whether a source of the sink's kind is the same database, and the same session."""
    if origin is database or (isinstance(origin, str) and origin == database):
        return True, True
    are_named = isinstance(origin, str) and isinstance(database, str)
    if isinstance(origin, str) and "://" not in origin:
        # It is only a source, so it is not opened for writing.
        status = os.stat(origin) if os.path.exists(origin) else None
        return bool(status and sink.identity() == (status.st_dev, status.st_ino)), are_named
    other = _open(origin, stack)
    # An open connection may have temporary tables, or a transaction, that no other sees.
    return other.identity() == sink.identity(), are_named and other.session() == sink.session()


def _refuse_source(sink: "Sink", name: "TableName", reading: Iterable[str | None]) -> None:
    """Refuses to write a table that the source reads.

    It goes by the words of the SQL and of the views behind it, so it may refuse more than it must.
    """
    views = sink.views()
    known = sink.tables()

    def behind(text: str) -> str:
        """Returns the text, with that of every view that it leads to."""
        waiting = views
        while found := set(mentioned([view for view, _ in waiting], text)):
            text = "\n".join([text, *(waiting[i][1] or "" for i in found)])
            waiting = [view for i, view in enumerate(waiting) if i not in found]
        return text

    read = behind("\n".join(filter(None, reading)))
    for schema, table in known:
        if table == name[-1] and schema.casefold() != name[0].casefold():
            # Named with its schema, it is plainly another table.
            other = r'["`]?\.["`]?'.join(map(re.escape, (schema, table)))
            read = re.sub(rf"(?i)(?<!\w){other}(?!\w)", " ", read)
    # Rows that are put in a view go to its tables.
    tables = [table[-1] for table in known]
    is_view = any(view == name[-1] for view, _ in views)
    written = [tables[i] for i in mentioned(tables, behind(name[-1]))] if is_view else []
    # Even a new table could hide the source's from later runs, or be refused in them.
    if mentioned([*written, name[-1]], read):
        raise UsageError(
            f"will not write to {name[-1]!r}: the source reads a table of that name, or its SQL "
            "has that word; choose another name"
        )
