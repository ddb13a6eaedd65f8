"""Finds the table or query that a user named, in any database."""

import re
from collections.abc import Callable, Sequence

from streamsplit.engines.sql.link import TableName
from streamsplit.errors import UsageError, flag
from streamsplit.options import Settings
from streamsplit.sources.base import suggest
from streamsplit.values.dialects import DUCKDB, Dialect


def table_named(wanted: str, known: Sequence[TableName]) -> TableName | None:
    """Finds a table by the end of its name, exactly or else in any case and with any quotes."""
    for same in (str, lambda text: re.sub('["`]', "", text).casefold()):
        # The list is in search order, so the first match is the one the database would take.
        for name in known:
            if any(same(".".join(name[start:])) == same(wanted) for start in range(len(name))):
                return name
    return None


def chosen_table(settings: Settings, tables: Callable[[], list[TableName]]) -> TableName | None:
    """Returns the table that the user named, or None if they gave a query."""
    if settings.query:
        return None
    known = tables()
    names = [name[-1] for name in known]
    if settings.table is None:
        raise UsageError(f"give {flag('--table')} or {flag('--query')}; {suggest('', names)}")
    if found := table_named(settings.table, known):
        return found
    raise UsageError(f"no table named {settings.table!r}; {suggest(settings.table, names)}")


def relation_of(settings: Settings, table: TableName | None, dialect: Dialect = DUCKDB) -> str:
    """Returns the user's query, or a SELECT of their table."""
    if table is None:
        return (settings.query or "").strip().rstrip(";")
    return f"SELECT * FROM {'.'.join(map(dialect.quote, table))}"


def chosen_relation(settings: Settings, tables: Callable[[], list[TableName]]) -> str:
    return relation_of(settings, chosen_table(settings, tables))


def refuse_limits(settings: Settings, engine: str, keywords: Sequence[str], owner: str) -> None:
    """Refuses limits that cannot bind the database. They still bind another engine, if named."""
    if settings.engine in ("auto", engine):
        settings.refuse(keywords, f"cannot bind {owner}, which has settings of its own")
