"""Lists the databases, and tells which one a URL, a file or a connection leads to.

No driver is imported here. A database is the module or folder of its name in `databases/`, with:

- `DIALECT`, a `Dialect`; in a folder it is in `dialect.py`, which must need no driver;
- `open_source(given, settings, workspace)`, which returns a `Source` (`source.py`);
- `open_sink(given, stack)`, which returns a `Sink`, if it takes output (`sink.py`).
"""

import importlib
import os
import re
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from streamsplit.errors import EngineError, first_line, import_extra

if TYPE_CHECKING:
    from streamsplit.values.dialects import Dialect


@dataclass(frozen=True)
class Database:
    """How to recognise one kind of database, and where its code is."""

    name: str
    """The name of its module, its dialect and its extra."""
    title: str
    _: KW_ONLY
    schemes: tuple[str, ...] = ()
    """The schemes of its URLs that the help lists."""
    aliases: tuple[str, ...] = ()
    """Other names for its dialect."""
    other_schemes: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    signature: bytes = b""
    """A pattern for the first bytes of its files."""
    connections: tuple[str, ...] = ()
    """The classes of its open connections, each as `package.Class`."""
    tables: tuple[str, ...] = ()
    """The classes whose objects are one table already, and so take no `--table`."""
    driver: str | None = None
    """A module that must be installed before its source or sink can be imported."""
    writes: bool = False
    federates: bool = False
    """Whether its tables may lie in any other database."""

    def load(self, part: str) -> Any:
        """Imports one file of its folder, or its whole module."""
        if self.driver and part != "dialect":
            import_extra(self.driver, self.name)
        module = importlib.import_module(f"streamsplit.databases.{self.name}")
        is_folder = hasattr(module, "__path__")
        return importlib.import_module(f"{module.__name__}.{part}") if is_folder else module

    @property
    def dialect(self) -> "Dialect":
        dialect: Dialect = self.load("dialect").DIALECT
        return dialect


DATABASES = (
    Database(
        "duckdb",
        "DuckDB",
        suffixes=(".duckdb", ".ddb"),
        # A checksum of any bytes comes first. The version after it has a NUL, which text has not.
        signature=rb".{8}DUCK.{0,3}\0",
        connections=("duckdb.DuckDBPyConnection",),
        tables=("duckdb.DuckDBPyRelation",),
        writes=True,
    ),
    Database(
        "sqlite",
        "SQLite",
        suffixes=(".sqlite", ".sqlite3"),
        signature=b"SQLite format 3",
        connections=("sqlite3.Connection",),
        writes=True,
    ),
    Database(
        "postgres",
        "PostgreSQL",
        schemes=("postgresql",),
        other_schemes=("postgres",),
        aliases=("postgresql",),
        connections=("psycopg.Connection", "psycopg2.connection"),
        writes=True,
    ),
    Database(
        "mysql",
        "MySQL",
        schemes=("mysql",),
        other_schemes=("mariadb",),
        aliases=("mariadb",),
        connections=("pymysql.Connection",),
        driver="pymysql",
        writes=True,
    ),
    Database(
        "clickhouse",
        "ClickHouse",
        schemes=("clickhouse", "chdb"),
        connections=("clickhouse_connect.Client", "clickhouse_connect.Connection"),
        driver="clickhouse_connect",
        writes=True,
    ),
    Database(
        "trino",
        "Trino",
        schemes=("trino",),
        connections=("trino.Connection",),
        driver="trino",
        federates=True,
    ),
    Database(
        "spark",
        "Spark",
        schemes=("sc",),
        aliases=("databricks",),
        connections=("pyspark.SparkSession",),
        tables=("pyspark.DataFrame",),
        federates=True,
    ),
)
[SPARK] = (database for database in DATABASES if database.name == "spark")
# Any other connection is read through DB-API alone, and has no dialect.
OTHER = Database("dbapi", "a DB-API connection", federates=True)


def named(name: str) -> Database | None:
    return next((db for db in DATABASES if name in (db.name, *db.aliases)), None)


def of_url(url: str) -> Database | None:
    scheme, is_url, _ = url.partition("://")
    found = (db for db in DATABASES if is_url and scheme in (*db.schemes, *db.other_schemes))
    return next(found, None)


def of_suffix(path: str) -> Database | None:
    suffix = os.path.splitext(path)[1].lower()
    return next((db for db in DATABASES if suffix in db.suffixes), None)


def of_first_bytes(start: bytes) -> Database | None:
    found = (db for db in DATABASES if db.signature and re.match(db.signature, start, re.S))
    return next(found, None)


def of_connection(connection: Any) -> Database | None:
    classes = _class_names(connection)
    return next((db for db in DATABASES if classes.intersection(db.connections)), None)


def of_table_object(table: Any) -> Database | None:
    classes = _class_names(table)
    return next((db for db in DATABASES if classes.intersection(db.tables)), None)


def _class_names(value: Any) -> set[str]:
    """Names its class and bases. A compiled module, such as `_duckdb`, counts as its package."""
    return {
        f"{kind.__module__.partition('.')[0].lstrip('_')}.{kind.__name__}"
        for kind in type(value).__mro__
    }


def _any_of(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def urls_in_words() -> str:
    return _any_of([f"{scheme}://" for db in DATABASES for scheme in db.schemes])


def files_in_words() -> str:
    return f"a {_any_of([db.suffixes[0] for db in DATABASES if db.suffixes])} file"


def outputs_in_words() -> str:
    servers = [db.title for db in DATABASES if db.writes and db.schemes]
    return f"{', '.join(servers)}, or {files_in_words()}"


def unwrapped(database: Any, stack: ExitStack) -> Any:
    """Returns the driver's own connection inside SQLAlchemy's, and anything else as it is."""
    if "sqlalchemy.Engine" in _class_names(database):
        try:
            database = stack.enter_context(database.connect())
        except Exception as error:
            message = first_line(error).replace(database.url.password or "\0", "***")
            raise EngineError(f"cannot connect to {database.name}: {message}") from None
    if "sqlalchemy.Connection" in _class_names(database):
        return database.connection.driver_connection
    return database
