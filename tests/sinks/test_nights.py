"""A night's job on a table that someone else owns: run twice, twice at once, and killed."""

import datetime as dt
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import duckdb
import polars as pl
import pytest

import streamsplit as ss
from streamsplit.databases.clickhouse import drafts
from streamsplit.sinks import rows as staging
from streamsplit.sinks.base import Sink
from tests.sinks.databases import only

MODEL = ss.find_cutoff({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "x", "y", resamples=0)
WITH_TRANSACTIONS = ("duckdb", "sqlite", "postgres", "mariadb", "mysql")


def night(month, rows=5):
    return pl.select(month=month, x=pl.int_range(rows))


@dataclass
class Owned:
    """A table with a further column, an index, a grant and a view, and two nights in it."""

    database: object
    name: str

    def write(self, rows, where=None, output=None):
        how = {"replace_where": where} if where else {"if_exists": "replace"}
        MODEL.predict(rows, output or self.database.url, output_table=self.name, **how)

    def nights(self):
        select = f"SELECT month, count(*) FROM {self.name}_view WHERE note = 'ours' GROUP BY month"
        return dict(self.database.run(select))

    def definition(self):
        name = self.name
        of_mysql = [f"SHOW CREATE TABLE {name}", f"SHOW GRANTS FOR {name}_reader"]
        queries = {
            "duckdb": ["SELECT sql FROM duckdb_tables()", "SELECT sql FROM duckdb_indexes()"],
            "sqlite": ["SELECT sql FROM sqlite_master"],
            "postgres": [f"SELECT oid, relacl FROM pg_class WHERE relname LIKE '{name}%'"],
            "clickhouse": [f"SHOW CREATE TABLE {name}"],
        }.get(self.database.name, of_mysql)
        return [sorted(self.database.run(sql)) for sql in queries], self.database.tables()


@pytest.fixture
def owned(database):
    fields = "month INT NOT NULL, x INT, flagged BOOLEAN, note VARCHAR(9) DEFAULT 'ours'"
    is_clickhouse = database.name == "clickhouse"
    fields += ", INDEX of_x x TYPE minmax" * is_clickhouse
    name = database.create(fields, "ReplacingMergeTree PARTITION BY month ORDER BY x")
    if not is_clickhouse:
        database.run(f"CREATE UNIQUE INDEX {name}_index ON {name} (month, x)")
    if database.name in ("postgres", "mariadb", "mysql"):
        database.run(f"CREATE USER {name}_reader")
        database.run(f"GRANT SELECT ON {name} TO {name}_reader")
    database.run(f"CREATE VIEW {name}_view AS SELECT * FROM {name}")
    table = Owned(database, name)
    for month in (1, 2):
        table.write(night(month), f"month = {month}")
    return table


def test_a_night_run_twice_is_there_once(owned):
    before = owned.definition()
    for _ in range(2):
        owned.write(night(2, 7), "month = 2 -- the second")
    assert owned.nights() == {1: 5, 2: 7}
    with pytest.raises(ss.DataError, match="is not true of 5 of the 10 new rows"):
        owned.write(pl.concat([night(2), night(3)]), "month = 2")
    assert owned.nights() == {1: 5, 2: 7}
    owned.write(night(4))
    assert owned.nights() == {4: 5}
    assert owned.definition() == before


def test_the_first_night_makes_the_table(database):
    table = Owned(database, database.new())
    with pytest.raises(ss.DataError, match="is not true of 5"):
        table.write(night(1), "month = 2")
    assert table.name not in database.tables()
    for month in (1, 2, 1):
        table.write(night(month), f"month = {month}")
    counts = database.run(f"SELECT month, count(*) FROM {table.name} GROUP BY month")
    assert dict(counts) == {1: 5, 2: 5}


@only(*WITH_TRANSACTIONS)
def test_a_night_run_twice_at_once_is_there_once(database, monkeypatch):
    both_staged = threading.Barrier(2, timeout=60)
    stage = staging.stage_frames

    def stage_and_wait(*arguments, **keywords):
        fields = stage(*arguments, **keywords)
        both_staged.wait()
        return fields

    monkeypatch.setattr(staging, "stage_frames", stage_and_wait)
    table = Owned(database, database.new())
    # Only one process or connection at a time can open a DuckDB file by its path.
    is_duckdb = database.name == "duckdb"
    outputs = [duckdb.connect(database.url) if is_duckdb else None for _ in range(2)]
    for month in (1, 2):
        with ThreadPoolExecutor(2) as pool:
            runs = [pool.submit(table.write, night(month), f"month = {month}", o) for o in outputs]
        assert [run.exception() for run in runs] == [None, None]
    counts = database.run(f"SELECT month, count(*) FROM {table.name} GROUP BY month")
    assert dict(counts) == {1: 5, 2: 5}


@only("postgres", "mariadb", "mysql", "sqlite")
def test_readers_see_the_old_rows_until_the_end(owned, monkeypatch):
    insert, seen = Sink.insert, []

    def insert_and_look(sink, table, new):
        insert(sink, table, new)
        seen.append(owned.nights())

    monkeypatch.setattr(Sink, "insert", insert_and_look)
    owned.write(night(3))
    assert seen[-1] == {1: 5, 2: 5}
    assert owned.nights() == {3: 5}


KILLED_AFTER = """
import os, signal, sys
import polars as pl
import streamsplit as ss
from streamsplit.databases.postgres.link import PostgresLink
from streamsplit.engines.sql.link import Link

model, url, table, last = sys.argv[1:]
for kind in (Link, PostgresLink):
    def execute(link, sql, execute=kind.execute):
        execute(link, sql)
        if sql.startswith(last) and (table in sql or "TEMP" in last):
            os.kill(os.getpid(), signal.SIGKILL)
    kind.execute = execute
rows = pl.select(month=2, x=pl.int_range(9))
ss.load(model).predict(rows, url, output_table=table, replace_where="month = 2")
"""


@pytest.mark.slow
@only(*WITH_TRANSACTIONS)
def test_a_killed_night_leaves_the_old_rows(owned, tmp_path):
    before = owned.definition()
    MODEL.save(tmp_path / "model.json")
    for last in ("CREATE TEMP", "DELETE", "INSERT"):
        arguments = [tmp_path / "model.json", owned.database.url, owned.name, last]
        killed = subprocess.run([sys.executable, "-c", KILLED_AFTER, *arguments])
        assert killed.returncode == -signal.SIGKILL
        assert owned.nights() == {1: 5, 2: 5}
    owned.write(night(2, 9), "month = 2")
    assert owned.nights() == {1: 5, 2: 9}
    assert owned.definition() == before


@only("clickhouse")
@pytest.mark.parametrize("last", ["CREATE TEMP", "CREATE TABLE", "INSERT", "ALTER"])
def test_a_night_that_stops_dead_in_clickhouse(owned, monkeypatch, last):
    """The embedded ClickHouse would die with the process, so the link goes dead in its place."""
    from streamsplit.databases.clickhouse.link import ClickHouseLink

    before = owned.definition()
    execute, sent = ClickHouseLink.execute, []

    def execute_until_dead(link, sql):
        if not any(earlier.startswith(last) for earlier in sent):
            sent.append(sql)
            execute(link, sql)
        if sent[-1].startswith(last):
            raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(ClickHouseLink, "execute", execute_until_dead)
        owned.write(night(2, 9), "month = 2")
    assert owned.nights() == {1: 5, 2: 9 if last == "ALTER" else 5}
    if last != "CREATE TEMP":
        with pytest.warns(match="was left by one that failed"):
            options = {"output_table": owned.name, "if_exists": "append"}
            MODEL.predict(night(3), owned.database.url, **options)
    owned.write(night(2, 9), "month = 2")
    assert owned.nights()[2] == 9
    assert owned.definition() == before


@only("clickhouse")
def test_of_two_nights_at_once_in_clickhouse_the_later_wins(owned, monkeypatch):
    last_step = drafts._last_step

    def overtaken(*arguments):
        statement = last_step(*arguments)
        monkeypatch.setattr(drafts, "_last_step", last_step)
        owned.write(night(3, 6), "month = 3")
        return statement

    monkeypatch.setattr(drafts, "_last_step", overtaken)
    with pytest.raises(ss.EngineError, match="another run is writing"):
        owned.write(night(3, 7), "month = 3")
    assert owned.nights() == {1: 5, 2: 5, 3: 6}


@only("clickhouse")
def test_what_clickhouse_cannot_do_whole_is_refused(owned):
    with pytest.raises(ss.UsageError, match="lie in 2 partitions"):
        owned.write(night(2), "month >= 1")
    view = f"{owned.name}_fed ENGINE = Memory AS SELECT x FROM {owned.name}"
    owned.database.run(f"CREATE MATERIALIZED VIEW {view}")
    with pytest.raises(ss.UsageError, match="a materialized view reads it"):
        MODEL.predict(night(3), owned.database.url, output_table=owned.name, if_exists="append")
    assert owned.nights() == {1: 5, 2: 5}


@pytest.mark.servers
def test_a_draft_shares_no_path_in_keeper():
    engine = "ReplicatedReplacingMergeTree('/a/{shard}/t', '{replica}', v) ORDER BY x"
    assert drafts.unreplicated(engine) == "ReplacingMergeTree(v) ORDER BY x"


def test_a_column_that_nothing_would_fill_is_refused(database):
    table = Owned(database, database.create("month INT, x INT, flagged BOOLEAN, k INT NOT NULL"))
    with pytest.raises(ss.DataError, match="only the table has 'k'"):
        table.write(night(1))


@only("sqlite", "postgres", "mariadb", "mysql")
def test_no_deletion_reaches_another_table(owned):
    key = f"FOREIGN KEY (m, x) REFERENCES {owned.name} (month, x) ON DELETE CASCADE"
    child = owned.database.create(f"m INT, x INT, {key}")
    owned.database.run(f"INSERT INTO {child} VALUES (1, 1)")
    for where in (None, "month = 1"):
        with pytest.raises(ss.UsageError, match="a foreign key refers to it"):
            owned.write(night(1), where)
    assert owned.database.run(f"SELECT * FROM {child}") == [(1, 1)]


@only("postgres")
def test_partitions_stay_attached(database):
    whole = Owned(database, database.new())
    fields = "(id SERIAL, month INT, x INT, flagged BOOLEAN)"
    database.run(f"CREATE TABLE {whole.name} {fields} PARTITION BY LIST (month)")
    for m in (1, 2):
        database.run(f"CREATE TABLE {whole.name}_{m} PARTITION OF {whole.name} FOR VALUES IN ({m})")
    for _ in range(2):
        whole.write(pl.concat([night(1), night(2)]))
    Owned(database, f"{whole.name}_2").write(night(2, 3))
    counts = database.run(f"SELECT tableoid::regclass::text, count(*) FROM {whole.name} GROUP BY 1")
    assert dict(counts) == {f"{whole.name}_1": 5, f"{whole.name}_2": 3}


@only("postgres", "mariadb", "mysql")
def test_a_writer_needs_no_right_to_create_or_drop(owned):
    run, user = owned.database.run, f"{owned.name}_writer"
    is_postgres = owned.database.name == "postgres"
    account = user if is_postgres else f"{user}@localhost"
    run(f"CREATE USER {account} {'PASSWORD' if is_postgres else 'IDENTIFIED BY'} 'word'")
    run(f"GRANT SELECT, INSERT, DELETE ON {owned.name} TO {account}")
    url = owned.database.server.url(f"{user}:word")
    if not is_postgres:
        with pytest.raises(ss.EngineError, match="CREATE TEMPORARY TABLES"):
            owned.write(night(2, 8), "month = 2", url)
        run(f"GRANT CREATE TEMPORARY TABLES ON test.* TO {account}")
    owned.write(night(2, 8), "month = 2", url)
    assert owned.nights() == {1: 5, 2: 8}
    made = ss.find_cutoff(url, "x", "flagged", table=owned.name).made
    assert made["source"] == [owned.database.server.url(user)]


@pytest.mark.slow
@only("sqlite")
def test_a_full_disk_leaves_sqlite_readable(owned, cli):
    owned.write(night(1, 60_000), "month = 1")
    night(2, 30_000).write_parquet(cli.folder / "night.parquet")
    MODEL.save(cli.folder / "model.json")
    size = (cli.folder / "out.sqlite").stat().st_size + 100_000

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    output = ["-o", "out.sqlite", "--output-table", owned.name, "--replace-where", "month = 2"]
    cli("predict", "model.json", "night.parquet", *output, status=1, preexec_fn=limit)
    assert not (cli.folder / "out.sqlite-journal").exists()
    assert owned.nights() == {1: 60_000, 2: 5}


def test_stamped_rows_from_here_and_from_there_share_a_table(database):
    source, scored = database.create("month INT, x INT"), database.new()
    database.run(f"INSERT INTO {source} VALUES (1, 1)")
    options = {"output_table": scored, "if_exists": "append", "stamp": True}
    MODEL.predict(database.url, database.url, table=source, **options)
    MODEL.predict(night(2, 1), database.url, **options)
    as_text = "toString(run_at)" if database.name == "clickhouse" else "concat(run_at, '')"
    time = "run_at" if database.name == "sqlite" else as_text
    rows = database.run(f"SELECT model_id, {time} FROM {scored} ORDER BY month")
    assert [model_id for model_id, _ in rows] == [MODEL.id] * 2
    there, here = (dt.datetime.fromisoformat(run_at) for _, run_at in rows)
    assert dt.timedelta(0) <= here - there < dt.timedelta(minutes=5)


def test_a_mistyped_name_in_quotes_is_not_true_of_every_row(owned):
    before = owned.nights()
    with pytest.raises(ss.StreamsplitError, match="mnth"):
        owned.write(night(6), "\"mnth\" >= '6'")
    assert owned.nights() == before


@pytest.mark.parametrize("where", [";", " ; ;\n", "-- nothing"])
def test_an_empty_filter_deletes_nothing(owned, where):
    before = owned.nights()
    with pytest.raises(ss.StreamsplitError):
        owned.write(night(6), where)
    assert owned.nights() == before
