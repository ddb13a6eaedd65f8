"""Puts an Arrow table into each real engine, and runs SQL on it there."""

import json
import math
import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

_numbers = count()


@dataclass
class Loaded:
    source: object
    options: dict
    sql: object
    """Runs a query in which the table is called t."""

    def call(self, function, *arguments, **options):
        return function(self.source, *arguments, **self.options, **options)

    def rows(self, predicate, weight="1"):
        return self.sql(f"SELECT sum({weight}) FROM t WHERE {predicate}")[0][0] or 0

    def counts(self, predicate, classes, weight="1"):
        """The class counts of the rows that a predicate selects."""
        found = dict(self.sql(f"SELECT y, sum({weight}) FROM t WHERE {predicate} GROUP BY y"))
        return [found.get(label, 0) for label in classes]


class Files:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder

    def holds(self, kind):
        return True

    def write(self, table):
        path = self.folder / f"{next(_numbers)}.parquet"
        pq.write_table(table, path)
        return str(path)

    def load(self, table):
        path = self.write(table)

        def sql(query):
            scan = f"WITH t AS (FROM read_parquet('{path}', can_have_nan = true)) "
            return duckdb.sql(scan + query).fetchall()

        return Loaded(path, {"engine": self.name}, sql)


class SQLite(Files):
    def holds(self, kind):
        return kind in (pa.int64(), pa.float64(), pa.string(), pa.date32(), pa.timestamp("us"))

    def load(self, table):
        path = self.folder / f"{next(_numbers)}.sqlite"
        names = ", ".join('"' + name.replace('"', '""') + '"' for name in table.column_names)
        columns = [
            [str(v) if v and pa.types.is_temporal(column.type) else v for v in column.to_pylist()]
            for column in table.columns
        ]
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("PRAGMA synchronous = off")
            connection.execute(f"CREATE TABLE t ({names})")
            slots = ", ".join("?" * len(columns))
            connection.executemany(f"INSERT INTO t VALUES ({slots})", zip(*columns, strict=True))

        def sql(query):
            with closing(sqlite3.connect(path)) as connection:
                return connection.execute(query).fetchall()

        return Loaded(str(path), {"table": "t"}, sql)


class Postgres:
    name = "postgres"

    def __init__(self, url, connection):
        self.url, self.connection = url, connection

    def holds(self, kind):
        return self._type(kind) is not None

    def _type(self, kind):
        if pa.types.is_decimal(kind):
            return f"numeric({kind.precision},{kind.scale})"
        return {
            pa.int16(): "int2",
            pa.int32(): "int4",
            pa.int64(): "int8",
            pa.float32(): "float4",
            pa.float64(): "float8",
            pa.string(): "text",
            pa.bool_(): "bool",
            pa.binary(): "bytea",
            pa.date32(): "date",
            pa.time64("us"): "time",
            pa.timestamp("us"): "timestamp",
            pa.timestamp("us", "Asia/Tokyo"): "timestamptz",
            pa.duration("us"): "interval",
        }.get(kind)

    def load(self, table):
        name = f"t{next(_numbers)}"
        fields = ", ".join(
            '"{}" {}'.format(field.name.replace('"', '""'), self._type(field.type))
            for field in table.schema
        )
        self.connection.execute(f"CREATE UNLOGGED TABLE {name} ({fields})")
        with self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
                copy.write_row(row)

        def sql(query):
            return self.connection.execute(f"WITH t AS (TABLE {name}) {query}").fetchall()

        return Loaded(self.url, {"table": name}, sql)


def _as_t(query, table):
    """Puts a table behind the name t."""
    return f"WITH t AS (SELECT * FROM {table}) {query}"


class MySQL:
    name = "mysql"

    def __init__(self, url, connection):
        self.url, self.connection = url, connection

    def holds(self, kind):
        return self._type(kind) is not None

    def _type(self, kind):
        if pa.types.is_decimal(kind):
            return f"DECIMAL({kind.precision},{kind.scale})"
        if pa.types.is_integer(kind):
            name = {8: "TINYINT", 16: "SMALLINT", 32: "INT", 64: "BIGINT"}[kind.bit_width]
            return name if pa.types.is_signed_integer(kind) else f"{name} UNSIGNED"
        return {
            pa.float32(): "FLOAT",
            pa.float64(): "DOUBLE",
            pa.string(): "VARCHAR(200)",
            pa.binary(): "BLOB",
            pa.date32(): "DATE",
            pa.timestamp("ms"): "DATETIME(3)",
            pa.timestamp("us"): "DATETIME(6)",
        }.get(kind)

    def load(self, table):
        """MySQL has no NaN, which is stored as NULL, and no infinity."""
        name = f"t{next(_numbers)}"
        fields = ", ".join(
            f"`{f.name.replace('`', '``')}` {self._type(f.type) or _MYSQL_TOO[f.type]}"
            for f in table.schema
        )
        columns = [[v if v == v else None for v in c.to_pylist()] for c in table.columns]
        if any(isinstance(v, float) and math.isinf(v) for cells in columns for v in cells):
            pytest.skip("MySQL holds no infinity")
        with self.connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE {name} ({fields})")
            slots = ", ".join(["%s"] * len(columns))
            rows = list(zip(*columns, strict=True))
            cursor.executemany(f"INSERT INTO {name} VALUES ({slots})", rows)

        def sql(query):
            with self.connection.cursor() as cursor:
                cursor.execute(_as_t(query, name))
                return list(cursor.fetchall())

        return Loaded(self.url, {"table": name}, sql)


# What it stores, but hands back as another type.
_MYSQL_TOO = {pa.bool_(): "BOOLEAN"}


class ClickHouse:
    name = "clickhouse"

    def __init__(self, client):
        self.client = client
        self.url = f"chdb://{client.path}"

    def holds(self, kind):
        return self._type(kind) is not None

    def _type(self, kind):
        if pa.types.is_decimal(kind):
            return f"Decimal({kind.precision},{kind.scale})"
        if pa.types.is_integer(kind):
            return str(kind).replace("u", "U").replace("int", "Int")
        if pa.types.is_timestamp(kind):
            digits = 3 * ["s", "ms", "us", "ns"].index(kind.unit)
            return f"DateTime64({digits}, '{kind.tz}')" if kind.tz else f"DateTime64({digits})"
        return {
            pa.float32(): "Float32",
            pa.float64(): "Float64",
            pa.string(): "String",
            pa.bool_(): "Bool",
            pa.date32(): "Date32",
        }.get(kind)

    def load(self, table):
        name = f"t{next(_numbers)}"
        fields = ", ".join(
            '"{}" Nullable({})'.format(f.name.replace('"', '""'), self._type(f.type))
            for f in table.schema
        )
        self.client.command(f"CREATE TABLE {name} ({fields}) ENGINE = MergeTree ORDER BY ()")
        self.client.insert_arrow(name, table)

        def sql(query):
            return self.client.query(_as_t(query, name)).result_rows

        return Loaded(self.url, {"table": name}, sql)


class Trino:
    name = "trino"

    def __init__(self, server):
        self.url, self.connection = server.url(), server.connect()

    def holds(self, kind):
        return self._type(kind) is not None

    def _type(self, kind):
        if pa.types.is_decimal(kind):
            return f"DECIMAL({kind.precision},{kind.scale})"
        if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
            digits = 3 * ["s", "ms", "us", "ns"].index(kind.unit)
            zone = " WITH TIME ZONE" if getattr(kind, "tz", None) else ""
            return f"{'TIME' if pa.types.is_time(kind) else 'TIMESTAMP'}({digits}){zone}"
        return {
            pa.int8(): "TINYINT",
            pa.int16(): "SMALLINT",
            pa.int32(): "INTEGER",
            pa.int64(): "BIGINT",
            pa.float32(): "REAL",
            pa.float64(): "DOUBLE",
            pa.string(): "VARCHAR",
            pa.bool_(): "BOOLEAN",
            pa.binary(): "VARBINARY",
            pa.date32(): "DATE",
        }.get(kind)

    def run(self, sql):
        return [tuple(row) for row in self.connection.cursor().execute(sql).fetchall()]

    def _values(self, column):
        """An array of its cells. They travel as JSON text, which parses far faster than SQL."""
        if column.type == pa.binary():
            cells = [cell and cell.hex() for cell in column.to_pylist()]
            value = "from_hex(v)"
        else:
            cells = column.cast(pa.string()).to_pylist()
            value = f"CAST(v AS {self._type(column.type)})"
        if pa.types.is_floating(column.type):
            spelled = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
            cells = [spelled.get(cell, cell) for cell in cells]
        if getattr(column.type, "tz", None):
            cells = [
                c and re.sub(r"([-+]\d\d)(\d\d)$", r" \1:\2", c).replace("Z", " UTC") for c in cells
            ]
        listed = json.dumps(cells).replace("'", "''")
        return f"transform(CAST(json_parse('{listed}') AS ARRAY(VARCHAR)), v -> {value})"

    def load(self, table):
        name = f"t{next(_numbers)}"
        fields = ", ".join(
            '"{}" {}'.format(f.name.replace('"', '""'), self._type(f.type)) for f in table.schema
        )
        self.run(f"CREATE TABLE {name} ({fields})")
        for rows in table.to_batches(30_000 // table.num_columns):
            arrays = ", ".join(map(self._values, rows.columns))
            self.run(f"INSERT INTO {name} SELECT * FROM UNNEST({arrays})")
        return Loaded(self.url, {"table": name}, lambda query: self.run(_as_t(query, name)))


class Spark(Files):
    def __init__(self, session, folder):
        super().__init__("spark", folder)
        self.session = session

    def holds(self, kind):
        return getattr(kind, "unit", "us") != "ns" and not pa.types.is_time(kind)

    def load(self, table):
        if any(pa.types.is_duration(field.type) for field in table.schema):
            frame = self.session.createDataFrame(table)
        else:
            frame = self.session.read.parquet(self.write(table))

        def sql(query):
            # Cached, the rows escape the Parquet statistics that leave NaN out.
            frame.localCheckpoint().createOrReplaceTempView("t")
            return [tuple(row) for row in self.session.sql(query).collect()]

        return Loaded(frame, {}, sql)


def plain(frame):
    """A polars frame as Arrow, with the one type of text that every backend takes."""
    table = frame.to_arrow()
    fields = ((f.name, pa.string() if "string" in str(f.type) else f.type) for f in table.schema)
    return table.cast(pa.schema(fields))


def iceberg_table(folder, warehouse, frame):
    from pyiceberg.catalog.sql import SqlCatalog

    store = {"s3.endpoint": os.environ.get("AWS_ENDPOINT_URL"), "s3.region": "us-east-1"}
    settings = store if warehouse.startswith("s3:") else {}
    catalog = SqlCatalog("test", uri=f"sqlite:///{folder}/c.db", warehouse=warehouse, **settings)
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.rows", plain(frame).schema)
    table.append(plain(frame))
    return table
