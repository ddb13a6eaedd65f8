"""Puts an Arrow table into each real engine, and runs SQL on it there."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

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
