"""What every database that takes output offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from streamsplit.engines.sql.link import Link, TableName
from streamsplit.errors import DataError, StreamsplitError, UsageError, flag
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import ValueType

Fields = dict[str, ValueType]
"""A table's columns, in order."""


@dataclass(frozen=True)
class TableColumn:
    """A column as the database declares it."""

    name: str
    type: str
    takes_null: bool
    has_default: bool
    replaces_zero: bool = False
    """Whether it stores a number of its own in place of 0."""


@dataclass(frozen=True)
class StagedRows:
    """New rows, in a temporary table whose types hold them as they are."""

    table: str
    """Its quoted name."""
    rows: int
    values: dict[str, str]
    """For each column to fill, the SQL for its value in a staged row."""


class Sink(ABC):
    """A database that is open for writing. docs/architecture.md has the steps of a write."""

    dialect: Dialect
    types: dict[str, str]
    """Its type for each of ours that it has, by our name or else by family."""
    takes_names_for_text = False
    """Whether a "name" may be read as text, so that a typo would be true of every row."""
    has_types = True
    """Whether a column's type limits what it holds."""
    has_zones = True
    """Whether the timestamps that it makes a table for keep their zone."""
    casts_as_it_stores = True
    """Whether a CAST to a column's type gives what the column would hold."""
    table_options = ""
    temporary_schema: TableName = ()

    def __init__(self, link: Link) -> None:
        self.link = link

    @abstractmethod
    def identity(self) -> Any:
        """Returns a value shared by all connections to the same tables, however spelled."""

    def may_be_replica(self) -> bool:
        """Tells whether its tables may be copies of those of a server with another `identity`."""
        return False

    def session(self) -> Any:
        """Returns a value shared by connections of one `identity` that read any SQL alike."""
        return None

    @abstractmethod
    def schema(self) -> str:
        """Returns the schema for a table whose name gives none."""

    @abstractmethod
    def tables(self) -> list[TableName]:
        """Lists the tables and views of every schema."""

    @abstractmethod
    def views(self) -> list[tuple[Any, ...]]:
        """Lists each name that stands for other tables' rows, with SQL that names those tables."""

    @abstractmethod
    def columns(self, name: TableName) -> list[TableColumn]:
        """Lists the columns of a table."""

    def staged_columns(self, name: TableName) -> list[TableColumn]:
        return self.columns(name)

    @abstractmethod
    def obstacle(self, name: TableName, deletes: bool) -> str | None:
        """Says why writing the table might be left half done, or change another table."""

    @abstractmethod
    def load(self, table: str, frame: pl.DataFrame) -> None:
        """Inserts rows that are as `stored` left them."""

    @abstractmethod
    def locked(self, name: TableName) -> AbstractContextManager[None]:
        """Waits for our other writers of the table, and makes the block one transaction."""

    def writing(self) -> AbstractContextManager[None]:
        """Prepares the connection for a whole write, and leaves it as it was."""
        return nullcontext()

    def in_utc(self) -> AbstractContextManager[None]:
        """Makes UTC the zone of the session, where storing a timestamp depends on that."""
        return nullcontext()

    def fields(self, select: str) -> Fields:
        return dict(self.link.describe(select))

    @contextmanager
    def between(self, begin: str, commit: str, *undo: str) -> Iterator[None]:
        self.link.execute(begin)
        try:
            yield
            self.link.execute(commit)
        except BaseException:
            for statement in undo:
                self.tidy(statement)
            raise

    def tidy(self, statement: str) -> None:
        """Runs a statement that a lost connection makes needless."""
        with suppress(StreamsplitError):
            self.link.execute(statement)

    def quoted(self, name: TableName) -> str:
        return ".".join(map(self.dialect.quote, name))

    def count(self, table: str, where: str | None = None) -> int:
        return int(self.link.rows(f"SELECT count(*) FROM {table}{where_clause(where)}")[0][0])

    def column_type(self, value_type: ValueType) -> str | None:
        if value_type.family == "integer" and value_type.wide:
            value_type = ValueType("decimal", precision=38, scale=0)
        known = self.types.get(str(value_type)) or self.types.get(value_type.family)
        return known and known.format(value_type.precision or 38, value_type.scale or 0)

    def cast(self, sql: str, value_type: ValueType) -> str:
        """Spells a cast, so that a column's type does not depend on the values a model has."""
        return f"CAST({sql} AS {self.column_type(value_type) or self.types['text']})"

    def converted(self, sql: str, given: TableColumn, held: TableColumn) -> str:
        """Spells a value of one column's type as it is to be inserted in another."""
        return f"CAST({sql} AS {held.type})" if self.casts_as_it_stores else sql

    def differs(self, one: str, other: str, value_type: ValueType) -> str:
        """Spells the test that two values of one type are not the very same."""
        return f"{one} IS DISTINCT FROM {other}"

    @contextmanager
    def temporary(self) -> Iterator[TableName]:
        """Yields a name for a table that only this connection sees, and drops that table."""
        name = (*self.temporary_schema, f"streamsplit_{os.urandom(6).hex()}")
        try:
            yield name
        finally:
            self.drop_temporary(self.quoted(name))

    def drop_temporary(self, table: str) -> None:
        self.tidy(f"DROP TABLE IF EXISTS {table}")

    def create_temporary(self, table: str, columns: dict[str, str]) -> None:
        """Creates a table from its columns' names and declared types."""
        listed = ", ".join(f"{self.dialect.quote(name)} {kind}" for name, kind in columns.items())
        self.link.execute(f"CREATE TEMPORARY TABLE {table} ({listed}) {self.table_options}")

    def can_run(self, select: str) -> bool:
        """Tells whether `stage` would get this SELECT right. Otherwise the rows pass through us."""
        return True

    def stage(self, table: str, select: str, added: Fields) -> None:
        """Creates a temporary table from a SELECT. `added` are the columns that were `cast`."""
        self.link.execute(f"CREATE TEMPORARY TABLE {table} {self.table_options} AS {select}")

    def create(self, name: TableName, staged: str) -> None:
        """Creates a table with the columns and rows of a staged one."""
        table = self.quoted(name)
        self.link.execute(f"CREATE TABLE {table} {self.table_options} AS SELECT * FROM {staged}")

    def insert(self, table: str, new: StagedRows) -> None:
        names = ", ".join(map(self.dialect.quote, new.values))
        values = ", ".join(new.values.values())
        with self.in_utc():
            self.link.execute(f"INSERT INTO {table} ({names}) SELECT {values} FROM {new.table}")

    def refill(self, name: TableName, new: StagedRows, deleted: str | None) -> None:
        """Deletes the rows for which `deleted` is true, if it is given, and adds the new ones."""
        table = self.quoted(name)
        if deleted:
            self.link.execute(f"DELETE FROM {table}{where_clause(deleted)}")
            if self.count(table, deleted):
                raise DataError(f"a trigger, rule or policy keeps the old rows of {name[-1]!r}")
        self.insert(table, new)
        if deleted and deleted != EVERY_ROW:
            # Counted in the table itself, as the SQL may name a column that a default fills.
            self.check_covered(table, new.rows, deleted)

    def check_covered(self, table: str, rows: int, deleted: str) -> None:
        """Refuses new rows that the next run would not delete."""
        if (outside := rows - self.count(table, deleted)) > 0:
            raise DataError(
                f"{flag('--replace-where')} is not true of {outside:,} of the {rows:,} new rows, "
                "so a second run would add them again; nothing is written"
            )


EVERY_ROW = "1 = 1"
IS_A_VIEW = "it is a view; name its table"
IS_REFERRED_TO = "a foreign key refers to it, so deleting its rows would reach another table"


def where_clause(sql: str | None) -> str:
    # The user's SQL may end in a comment.
    return f" WHERE (\n{sql}\n)" if sql else ""


def table_columns(rows: Sequence[tuple[Any, ...]]) -> list[TableColumn]:
    """Makes columns from rows that have the fields of `TableColumn`, in order."""
    return [TableColumn(name, kind, *map(bool, flags)) for name, kind, *flags in rows]


def refusal(name: TableName, why: str) -> UsageError:
    return UsageError(f"cannot write {name[-1]!r}: {why}")
