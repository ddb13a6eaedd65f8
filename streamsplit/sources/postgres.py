"""A PostgreSQL table or query, read in one snapshot."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.postgres import PostgresEngine, translated_errors, type_of
from streamsplit.engines.sql.spelling import filtered
from streamsplit.errors import EngineError, UsageError, first_line
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source
from streamsplit.sources.databases import chosen_relation, counted_in_place, table_of
from streamsplit.values.types import Column, ValueType

# The planner takes each bucket key for a distinct value. It then expects millions of groups, and
# would neither hash them nor share the work. Compiling long expressions costs more than it saves.
_PLANNER = {"parallel_tuple_cost": "0", "enable_sort": "off", "jit": "off"}
# Every scan starts at the table's first row, so that a sample is the same each time.
_PLANNER |= {"synchronize_seqscans": "off"}


def _connect(url: str) -> psycopg.Connection[Any]:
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
    """A URL or a psycopg connection."""

    def __init__(self, database: Any, settings: Settings, workspace: Workspace) -> None:
        self._settings = settings
        self._workspace = workspace
        if isinstance(database, str):
            database = _connect(database)
            workspace.callback(database.close)
        self._connection: psycopg.Connection[Any] = database
        with translated_errors(self._connection):
            self._begin()
            self._relation = chosen_relation(settings, self._tables)
            fields = (
                self._execute(f"{filtered(self._relation, settings.where)} LIMIT 0").description
                or []
            )
            listed = ",".join(str(field.type_code) for field in fields)
            kinds = {
                oid: (name, category)
                for oid, name, category in self._execute(
                    "SELECT oid, CAST(typname AS TEXT), CAST(typcategory AS TEXT) "
                    f"FROM pg_catalog.pg_type WHERE oid = ANY('{{{listed}}}')"
                )
            }
        self.names = [field.name for field in fields]
        self._types = [type_of(*kinds[f.type_code], f.precision, f.scale) for f in fields]

    def _execute(self, sql: str) -> psycopg.Cursor[Any]:
        # The binary protocol also refuses a second statement in the user's SQL.
        cursor = psycopg.Cursor(self._connection, row_factory=tuple_row)
        return cursor.execute(sql, binary=True, prepare=False)

    def _begin(self) -> None:
        """Inside the user's own transaction this is a savepoint, and their snapshot rules apply."""
        idle = self._connection.info.transaction_status == TransactionStatus.IDLE
        self._workspace.enter_context(translated_errors(self._connection))
        self._workspace.enter_context(self._connection.transaction(force_rollback=True))
        self._execute(f"SET TRANSACTION {'ISOLATION LEVEL REPEATABLE READ, ' * idle}READ ONLY")
        planner = dict(_PLANNER)
        if self._workspace.threads:
            planner["max_parallel_workers_per_gather"] = str(self._workspace.threads - 1)
        if self._workspace.memory_limit:
            planner["work_mem"] = (
                f"'{min(max(64, self._workspace.memory_limit >> 10), 2**31 - 1)}kB'"
            )
        # From a SQL_ASCII database, text would otherwise come as bytes.
        planner["client_encoding"] = "UTF8"
        for name, value in planner.items():
            self._execute(f"SET LOCAL {name} = {value}")

    def _tables(self) -> list[tuple[str, ...]]:
        """Tables outside the search path are found only with their schema."""
        return self._execute(
            "SELECT CAST(nspname AS TEXT), CAST(relname AS TEXT) FROM pg_catalog.pg_class c "
            "JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "
            "WHERE relkind IN ('r', 'v', 'm', 'p', 'f') "
            "AND nspname NOT IN ('pg_catalog', 'information_schema') "
            "AND (pg_catalog.pg_table_is_visible(c.oid) OR "
            f"{'.' in (self._settings.table or '.')}) ORDER BY 1, 2"
        ).fetchall()

    def open(self, needs: Needs) -> Engine:
        table = table_of(self._relation, self._settings.where, len(self.names))
        columns = [Column(self.names[i], i, self._types[i]) for i in needs.columns]
        columns = [
            replace(c, type=ValueType("label")) if self._collated(c, table) else c for c in columns
        ]
        engine = PostgresEngine(self._connection, table, columns)
        if needs.exported or self._settings.engine != "auto":
            engine.columns = [engine.with_scale(column) for column in columns]
        return counted_in_place(engine, "postgres", self._settings, self._workspace)

    def _collated(self, column: Column, table: str) -> bool:
        """Whether its collation takes different strings for equal."""
        if column.type.family != "text":
            return False
        no_rows = f"(SELECT 1) AS one LEFT JOIN (SELECT * FROM {table} LIMIT 0) AS none ON false"
        collation = f"SELECT to_regcollation(pg_collation_for({column.alias})) FROM {no_rows}"
        with translated_errors(self._connection):
            found = self._execute(
                "SELECT 1 FROM pg_catalog.pg_collation "
                f"WHERE NOT collisdeterministic AND oid = ({collation})"
            )
            return bool(found.fetchall())
