"""What every database that takes output offers, and the ways in which a table is written."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Protocol

import polars as pl

from streamsplit.engines.sql.link import Link, TableName
from streamsplit.errors import StreamsplitError
from streamsplit.sinks.losses import Loss
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import ValueType

Fields = dict[str, ValueType]
"""A table's columns, in order."""


class NewRows(Protocol):
    """Rows on their way into a table. `table` is quoted."""

    def create(self, table: str) -> None:
        """Makes a table that holds them."""

    def insert(self, table: str) -> None: ...


class Sink(ABC):
    """A database that is open for writing. One without transactions overrides `put`."""

    dialect: Dialect
    types: dict[str, str]
    """Its type for each of ours that it has, by our name or else by family."""
    has_types = True
    """Whether a column's type limits what it holds."""
    has_zones = True
    """Whether the timestamps that it makes a table for keep their zone."""
    refuses_overflow = True
    """Whether a number that is too large for its column is an error there."""
    table_options = ""

    def __init__(self, link: Link) -> None:
        self.link = link

    @abstractmethod
    def identity(self) -> Any:
        """Returns a value shared by all connections to the same tables, however spelled."""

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

    def fields(self, select: str) -> Fields:
        return dict(self.link.describe(select))

    @abstractmethod
    def load(self, table: str, frame: pl.DataFrame) -> None:
        """Inserts rows that are as `stored` left them."""

    def losses(self, name: TableName) -> dict[str, Loss]:
        """Returns a `Loss` for each column of a table that would change some values."""
        return {}

    def ask(self, sql: str) -> list[tuple[Any, ...]]:
        return self.link.rows(sql)

    def transaction(self) -> AbstractContextManager[None]:
        return self.between("BEGIN", "COMMIT", "ROLLBACK")

    @contextmanager
    def between(self, begin: str, commit: str, *undo: str) -> Iterator[None]:
        self.link.execute(begin)
        try:
            yield
            self.link.execute(commit)
        except BaseException:
            for statement in undo:
                # A lost connection undoes it all.
                with suppress(StreamsplitError):
                    self.link.execute(statement)
            raise

    def quoted(self, name: TableName) -> str:
        return ".".join(map(self.dialect.quote, name))

    def column_type(self, value_type: ValueType) -> str | None:
        if value_type.family == "integer" and value_type.wide:
            value_type = ValueType("decimal", precision=38, scale=0)
        known = self.types.get(str(value_type)) or self.types.get(value_type.family)
        return known and known.format(value_type.precision or 38, value_type.scale or 0)

    def create(self, table: str, fields: Fields) -> None:
        listed = ", ".join(
            f"{self.dialect.quote(n)} {self.column_type(t)}" for n, t in fields.items()
        )
        self.link.execute(f"CREATE TABLE {table} ({listed}) {self.table_options}")

    def cast(self, sql: str, value_type: ValueType) -> str:
        """Spells a cast, so that a column's type does not depend on the values a model has."""
        return f"CAST({sql} AS {self.column_type(value_type) or self.types['text']})"

    def create_from(self, table: str, select: str, added: Fields) -> None:
        """Creates a table from a SELECT. `added` are its columns that went through `cast`."""
        self.link.execute(f"CREATE TABLE {table} {self.table_options} AS {select}")

    def put(self, name: TableName, rows: NewRows, replaces: bool) -> None:
        with self.transaction():
            if replaces:
                self.link.execute(f"DROP TABLE {self.quoted(name)}")
            rows.create(self.quoted(name))

    def append(self, name: TableName, rows: NewRows) -> None:
        with self.transaction():
            rows.insert(self.quoted(name))

    @contextmanager
    def draft(self, beside: TableName) -> Iterator[str]:
        """Yields the quoted name of a table to fill out of sight, and drops what is left of it."""
        draft = self.quoted((*beside[:-1], f"streamsplit_{os.urandom(6).hex()}"))
        try:
            yield draft
        finally:
            with suppress(StreamsplitError):
                self.drop(draft)

    def drop(self, table: str) -> None:
        self.link.execute(f"DROP TABLE IF EXISTS {table}")
