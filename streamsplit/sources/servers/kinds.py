"""Tells which server a URL or an open connection leads to, without importing any driver."""

from contextlib import ExitStack
from typing import Any, Literal

from streamsplit.errors import EngineError, first_line, import_extra
from streamsplit.sources.base import is_a

ServerKind = Literal["postgres", "mysql", "clickhouse", "trino"]

_SCHEMES: dict[str, ServerKind] = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "clickhouse": "clickhouse",
    "chdb": "clickhouse",
    "trino": "trino",
}
_CONNECTIONS: dict[tuple[str, str], ServerKind] = {
    ("psycopg", "Connection"): "postgres",
    ("psycopg2.extensions", "connection"): "postgres",
    ("pymysql.connections", "Connection"): "mysql",
    ("clickhouse_connect.driver.client", "Client"): "clickhouse",
    ("trino.dbapi", "Connection"): "trino",
}
# Each comes with the extra of the server's name.
_DRIVERS = {
    "mysql": "pymysql",
    "clickhouse": "clickhouse_connect",
    "trino": "trino",
}


def server_kind(database: Any) -> ServerKind | None:
    if isinstance(database, str):
        return _SCHEMES.get(database.partition("://")[0]) if "://" in database else None
    return next((kind for where, kind in _CONNECTIONS.items() if is_a(database, *where)), None)


def import_driver(kind: ServerKind) -> None:
    import_extra(_DRIVERS[kind], kind)


def unwrapped(database: Any, stack: ExitStack) -> Any:
    """The driver's own connection inside a wrapper, such as SQLAlchemy's. Else what was given."""
    if is_a(database, "sqlalchemy.engine", "Engine"):
        try:
            database = stack.enter_context(database.connect())
        except Exception as error:
            message = first_line(error).replace(database.url.password or "\0", "***")
            raise EngineError(f"cannot connect to {database.name}: {message}") from None
    if is_a(database, "sqlalchemy.engine", "Connection"):
        database = database.connection.driver_connection
    if is_a(database, "clickhouse_connect.dbapi.connection", "Connection"):
        database = database.client
    return database
