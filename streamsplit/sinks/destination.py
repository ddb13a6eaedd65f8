"""A table that output goes to: which database it is in, and whether it may be written."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from string import whitespace
from typing import TYPE_CHECKING, Any

from streamsplit.databases import registry
from streamsplit.databases.registry import Database
from streamsplit.errors import DataError, UsageError, flag
from streamsplit.options import IfExists, check_choice
from streamsplit.origin import Origin
from streamsplit.runtime import monitor
from streamsplit.sinks.guard import refuse_source
from streamsplit.sources.paths import locations_of
from streamsplit.values.dialects import names_in_backticks

if TYPE_CHECKING:
    import polars as pl

    from streamsplit.engines.sql.link import TableName
    from streamsplit.sinks.base import Fields, Sink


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
    replace_where: str | None = None
    features: Collection[str] = ()
    """The columns that the model reads, by which a source's table can be told."""

    @staticmethod
    def of(
        output: Any, table: str | None, if_exists: IfExists | None, replace_where: str | None
    ) -> "Destination | None":
        """Makes the destination from the user's options, or returns None if it is no table."""
        if table is None:
            is_named = output is None or isinstance(output, str | os.PathLike)
            name = str(output) if is_named else ""
            if not is_named or registry.of_url(name) or registry.of_suffix(name):
                raise UsageError(f"the output is a database, so give {flag('--output-table')}")
            if if_exists is not None or replace_where is not None:
                given = flag("--replace-where" if if_exists is None else "--if-exists")
                raise UsageError(f"{given} goes with {flag('--output-table')}")
            return None
        if output is None or (isinstance(output, str) and output == "-"):
            raise UsageError(f"{flag('--output-table')} needs a database as {flag('-o')}")
        if not isinstance(table, str) or not all(_parts(table)) or len(_parts(table)) > 2:
            raise UsageError(f"{flag('--output-table')} takes a name, or a schema and a name")
        check_choice("if_exists", if_exists or "fail", IfExists)
        if replace_where is None:
            return Destination(output, table, if_exists or "fail")
        if if_exists is not None:
            raise UsageError(f"give {flag('--if-exists')} or {flag('--replace-where')}, not both")
        if not isinstance(replace_where, str) or not replace_where.strip(whitespace + ";"):
            raise UsageError(f"{flag('--replace-where')} takes SQL, as in 'month = 5'")
        return Destination(output, table, "replace", replace_where.strip(whitespace + ";"))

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
            name, exists = self._located(sink)
            if exists:
                self._check_table(sink, name)
            origin = _plain(source, stack)
            if registry.of_table_object(origin) == kind:
                # Nothing tells which database it is of.
                refuse_source(sink, name, [origin.sql_query()])
            if (origin_kind := database_kind(origin)) != kind:
                if origin_kind.federates if origin_kind else hasattr(origin, "cursor"):
                    # It may well reach the output's database.
                    refuse_source(sink, name, reading)
                return False
            may_be_same, is_at_hand = _compared(sink, database, origin, stack)
            if may_be_same:
                refuse_source(sink, name, reading)
            return is_at_hand

    def write_frames(
        self,
        frames: Iterable["pl.DataFrame"],
        origins: Sequence[Origin] = (),
        optional: Collection[str] = (),
    ) -> None:
        """Writes frames to the table. `origins` stand in for `check` once the source is gone."""
        from streamsplit.sinks.rows import stage_frames

        with self._opened() as sink:
            if reading := [
                origin.sql for origin in origins if origin.kind in (None, sink.dialect.name)
            ]:
                refuse_source(sink, self._located(sink)[0], reading)
            self._write(sink, partial(stage_frames, frames=frames), optional)

    def write_select(self, select: Callable[["Sink"], str], added: "Fields") -> bool:
        """Writes the rows of a SELECT that runs there. Returns False if it cannot be trusted to."""
        from streamsplit.sinks.rows import stage_select

        with self._opened() as sink:
            sql = select(sink)
            if can_run := sink.can_run(sql):
                self._write(sink, partial(stage_select, select=sql, added=added))
            return can_run

    @contextmanager
    def _opened(self) -> Iterator["Sink"]:
        with monitor.doing("writing the table"), ExitStack() as stack:
            yield _open(_plain(self.database, stack), stack)

    def _write(
        self, sink: "Sink", stage: Callable[["Sink", str], "Fields"], optional: Collection[str] = ()
    ) -> None:
        """Stages the rows, which keeps the scoring outside the lock, and then moves them."""
        from streamsplit.sinks.base import EVERY_ROW
        from streamsplit.sinks.fitting import fitted

        name, _ = self._located(sink)
        where = self.replace_where
        if where and sink.takes_names_for_text:
            where = names_in_backticks(where)
        with sink.writing(), sink.temporary() as staged:
            rows = sink.quoted(staged)
            fields = stage(sink, rows)
            with sink.locked(name):
                # Another run may have made it meanwhile.
                name, exists = self._located(sink)
                if not exists:
                    if where:
                        sink.check_covered(rows, sink.count(rows), where)
                    sink.create(name, rows)
                    return
                self._check_table(sink, name, fields)
                deleted = where or EVERY_ROW if self.if_exists == "replace" else None
                sink.refill(name, fitted(sink, name, staged, fields, optional), deleted)

    def _check_table(self, sink: "Sink", name: "TableName", fields: "Fields | None" = None) -> None:
        """Refuses a table that cannot be written safely. `fields` are those of the new rows."""
        from streamsplit.sinks.base import refusal

        deletes = self.if_exists == "replace"
        if why := sink.obstacle(name, deletes):
            raise refusal(name, why)
        # No name gives away a source that is read through a function or a replica.
        for column in sink.columns(name) if deletes and fields else ():
            if column.name in self.features and column.name not in (fields or ()):
                raise refusal(
                    name,
                    f"it has the feature {column.name!r}, which the new rows lack, so it may be "
                    f"the source; add that to {flag('--keep')}, or write another table",
                )

    def _located(self, sink: "Sink") -> tuple["TableName", bool]:
        """Returns the table's schema and name, and whether it exists.

        As for a source, case matters last.
        """
        parts = _parts(self.table)
        wanted = tuple(parts) if len(parts) == 2 else (sink.schema(), *parts)
        alike = [name for name in sink.tables() if _folded(name) == _folded(wanted)]
        if alike and self.if_exists == "fail":
            raise DataError(
                f"the table {self.table!r} exists; give {flag('--replace-where')}, or "
                f"{flag('--if-exists')} append or replace"
            )
        return (wanted if wanted in alike or not alike else alike[0]), bool(alike)


def _parts(table: str) -> list[str]:
    """Splits a table's name at its dots. A dot within quotes is part of a name."""
    pieces = re.split(r'\.(?=(?:[^"`]*["`][^"`]*["`])*[^"`]*$)', table)
    return [re.sub(r'^(["`])(.*)\1$', r"\2", piece, flags=re.S) for piece in pieces]


def _folded(name: Iterable[str]) -> list[str]:
    return [part.casefold() for part in name]


def _compared(sink: "Sink", database: Any, origin: Any, stack: ExitStack) -> tuple[bool, bool]:
    """Tells whether a source of the sink's kind may have its tables, and reads SQL as it does."""
    if origin is database or (isinstance(origin, str) and origin == database):
        return True, True
    are_named = isinstance(origin, str) and isinstance(database, str)
    if isinstance(origin, str) and "://" not in origin:
        # It is only a source, so it is not opened for writing.
        status = os.stat(origin) if os.path.exists(origin) else None
        is_same = bool(status and sink.identity() == (status.st_dev, status.st_ino))
        return is_same, is_same and are_named
    other = _open(origin, stack)
    if other.identity() != sink.identity():
        return other.may_be_replica(), False
    # An open connection may have temporary tables, or a transaction, that no other sees.
    return True, are_named and other.session() == sink.session()
