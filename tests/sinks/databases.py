"""Each real database that takes output, with its own driver to read back what was written."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import duckdb
import pytest

_numbers = count()
_FIXTURES = {
    "postgres": ("postgres", "admin"),
    "mariadb": ("mariadb", "maria_admin"),
    "mysql": ("mysql", "mysql_admin"),
}


def cases(*names):
    files = ("duckdb", "sqlite")
    return [
        pytest.param(name, marks=[] if name in files else pytest.mark.servers) for name in names
    ]


def only(*names):
    return pytest.mark.parametrize("database", cases(*names), indirect=True)


@dataclass
class Database:
    name: str
    url: str
    run: object
    server: object = None

    def new(self):
        return f"out{next(_numbers)}"

    def create(self, fields, storage="MergeTree ORDER BY tuple()"):
        name = self.new()
        engine = f" ENGINE = {storage}" * (self.name == "clickhouse")
        self.run(f"CREATE TABLE {name} ({fields}){engine}")
        return name

    def tables(self):
        listing = {
            "sqlite": "SELECT name FROM sqlite_master",
            "clickhouse": "SHOW TABLES",
        }.get(self.name, "SELECT table_name FROM information_schema.tables")
        return {name for (name,) in self.run(listing)}


def opened(request, folder):
    name = request.param
    path = str(folder / f"out.{name}")
    if name in ("duckdb", "sqlite"):

        def run(sql):
            options = {"isolation_level": None} if name == "sqlite" else {}
            driver = duckdb if name == "duckdb" else sqlite3
            with closing(driver.connect(path, **options)) as connection:
                return connection.execute(sql).fetchall()

        return Database(name, path, run)
    if name == "clickhouse":
        client = request.getfixturevalue("clickhouse")

        def run(sql):
            gives_rows = sql.startswith(("SELECT", "SHOW"))
            return client.query(sql).result_rows if gives_rows else client.command(sql)

        return Database(name, f"chdb://{client.path}", run, client)
    server, connection = map(request.getfixturevalue, _FIXTURES[name])

    def run(sql):
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    return Database(name, server.url(), run, server)
