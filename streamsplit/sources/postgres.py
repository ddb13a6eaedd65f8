"""A PostgreSQL table or query, read in one snapshot."""

import re
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.postgres import PostgresEngine, type_of
from streamsplit.engines.sql.postgres_links import PostgresLink, Psycopg2Link, PsycopgLink
from streamsplit.engines.sql.spelling import filtered
from streamsplit.errors import EngineError, UsageError, first_line, import_extra
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source, is_a
from streamsplit.sources.databases import chosen_table, counted_in_place, relation_of, table_of
from streamsplit.values.dialects import POSTGRES
from streamsplit.values.types import Column, ValueType

# The planner takes each bucket key for a distinct value. It then expects millions of groups, and
# would neither hash them nor share the work. Compiling long expressions costs more than it saves.
_PLANNER = {"parallel_tuple_cost": "0", "enable_sort": "off", "jit": "off"}
# Every scan starts at the table's first row, so that a sample is the same each time.
_PLANNER |= {"synchronize_seqscans": "off"}


def connect(database: Any, stack: ExitStack) -> PostgresLink:
    if isinstance(database, str):
        database = _connect(database)
        stack.callback(database.close)
    if is_a(database, "psycopg", "Connection"):
        return PsycopgLink(database)
    if database.encoding != "UTF8":
        raise UsageError("open the psycopg2 connection with client_encoding='UTF8'")
    return Psycopg2Link(database)


def described(link: PostgresLink, sql: str) -> list[tuple[str, ValueType]]:
    fields = link.fields(f"{sql} LIMIT 0")
    listed = ",".join(str(field.type_code) for field in fields)
    kinds = {
        oid: (name, category)
        for oid, name, category in link.rows(
            "SELECT oid, CAST(typname AS TEXT), CAST(typcategory AS TEXT) "
            f"FROM pg_catalog.pg_type WHERE oid = ANY('{{{listed}}}')"
        )
    }
    return [(f.name, type_of(*kinds[f.type_code], f.precision, f.scale)) for f in fields]


def tables(link: PostgresLink, is_qualified: bool) -> list[tuple[str, ...]]:
    """Tables outside the search path are found only with their schema."""
    return link.rows(
        "SELECT CAST(nspname AS TEXT), CAST(relname AS TEXT) FROM pg_catalog.pg_class c "
        "JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "
        "WHERE relkind IN ('r', 'v', 'm', 'p', 'f') "
        "AND nspname NOT IN ('pg_catalog', 'information_schema') "
        f"AND (pg_catalog.pg_table_is_visible(c.oid) OR {is_qualified}) ORDER BY 1, 2"
    )


def _connect(url: str) -> Any:
    import_extra("psycopg", "postgres")
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    # libpq quotes the URL in its errors, and takes the rest of a password for the host.
    credentials = re.match(r"[^/]*//[^:/?]*:(?!\d+(?:[/?,]|$))(.*)@", url)
    try:
        if credentials and re.search("[/@]", credentials[1]):
            raise psycopg.ProgrammingError
        parameters = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise UsageError(
            "the PostgreSQL URL is not valid; percent-encode any / @ or % in the password"
        ) from None
    try:
        return psycopg.connect(url, autocommit=True, fallback_application_name="streamsplit")
    except psycopg.Error as error:
        message = first_line(error)
        password = str(parameters.get("password") or "")
        for secret in filter(None, (password, unquote(password))):
            message = message.replace(secret, "***")
        raise EngineError(f"cannot connect to PostgreSQL: {message}") from None


class PostgresSource(Source):
    """A URL, or a connection of psycopg or psycopg2."""

    def __init__(self, database: Any, settings: Settings, workspace: Workspace) -> None:
        self._settings = settings
        self._workspace = workspace
        self._link = connect(database, workspace)
        self._begin()
        is_qualified = "." in (settings.table or ".")
        self._table = chosen_table(settings, lambda: tables(self._link, is_qualified))
        self._relation = relation_of(settings, self._table)
        self.relation = filtered(self._relation, settings.where)
        fields = described(self._link, self.relation)
        self.names = [name for name, _ in fields]
        self._types = [value_type for _, value_type in fields]

    def _begin(self) -> None:
        """Inside the user's own transaction this is a savepoint, and their snapshot rules apply."""
        link = self._link
        idle = link.is_idle
        self._workspace.enter_context(link.transaction(commits=False))
        link.execute(f"SET TRANSACTION {'ISOLATION LEVEL REPEATABLE READ, ' * idle}READ ONLY")
        planner = dict(_PLANNER)
        if self._workspace.threads:
            planner["max_parallel_workers_per_gather"] = str(self._workspace.threads - 1)
        if self._workspace.memory_limit:
            planner["work_mem"] = (
                f"'{min(max(64, self._workspace.memory_limit >> 10), 2**31 - 1)}kB'"
            )
        # From a SQL_ASCII database, text would otherwise come as bytes.
        planner["client_encoding"] = "UTF8"
        # psycopg2 gets doubles as text, which must have every digit.
        planner["extra_float_digits"] = "3"
        for name, value in planner.items():
            link.execute(f"SET LOCAL {name} = {value}")

    def open(self, needs: Needs) -> Engine:
        table = table_of(self._relation, self._settings.where, len(self.names))
        columns = [Column(self.names[i], i, self._types[i]) for i in needs.columns]
        columns = [
            replace(c, type=ValueType("label")) if self._collated(c, table) else c for c in columns
        ]
        engine = PostgresEngine(self._link, table, columns)
        if self._has_pages():
            engine.some_pages = self._some_pages
        if needs.exported or self._settings.engine != "auto":
            engine.columns = [engine.with_scale(column) for column in columns]
        return counted_in_place(engine, "postgres", self._settings, self._workspace)

    def _has_pages(self) -> bool:
        if self._table is None:
            return False
        name = POSTGRES.text(".".join(map(POSTGRES.quote, self._table)))
        stored = "relkind IN ('r', 'm', 'p')"
        return bool(
            self._link.rows(
                f"SELECT 1 FROM pg_catalog.pg_class WHERE oid = to_regclass({name}) AND {stored}"
            )
        )

    def _some_pages(self, share: float) -> str:
        relation = f"{self._relation} TABLESAMPLE SYSTEM ({100 * share:.12f}) REPEATABLE (0)"
        return table_of(relation, self._settings.where, len(self.names))

    def _collated(self, column: Column, table: str) -> bool:
        """Whether its collation takes different strings for equal."""
        if column.type.family != "text":
            return False
        no_rows = f"(SELECT 1) AS one LEFT JOIN (SELECT * FROM {table} LIMIT 0) AS none ON false"
        collation = f"SELECT to_regcollation(pg_collation_for({column.alias})) FROM {no_rows}"
        return bool(
            self._link.rows(
                "SELECT 1 FROM pg_catalog.pg_collation "
                f"WHERE NOT collisdeterministic AND oid = ({collation})"
            )
        )
