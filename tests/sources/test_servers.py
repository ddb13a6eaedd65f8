"""What is particular to MariaDB, ClickHouse and Trino, each tried on the real one."""

import datetime as dt
import logging
import re
import signal
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import streamsplit as ss
from streamsplit.search import rounds
from tests import backends, servers
from tests.backends import plain

pytestmark = pytest.mark.servers
PASSWORD = "s3cret-word"
XY = ("-x", "x", "-y", "y")


def change_after_the_first_round(monkeypatch, change):
    narrow = rounds._narrow

    def change_then_narrow(job, replies, number, meanwhile):
        if number == 1:
            change()
        narrow(job, replies, number, meanwhile)

    monkeypatch.setattr(rounds, "_narrow", change_then_narrow)


def selects_its_rows(split, run, table):
    for branch in split.branches:
        found = run(f"SELECT count(*), sum(y) FROM {table} WHERE {branch.sql}")
        assert [tuple(row) for row in found] == [(branch.rows, branch.counts[1])]


@pytest.fixture
def maria(maria_admin):
    def run(sql):
        with maria_admin.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    return run


def test_mysql_needs_only_select_and_hides_the_password(mariadb, maria, cli):
    maria("CREATE TABLE allowed AS SELECT seq AS x, seq > 2 AS y FROM seq_1_to_4")
    maria("CREATE TABLE partly (x INT, y INT)")
    maria(f"CREATE USER reader@localhost IDENTIFIED BY '{PASSWORD}'")
    maria("GRANT SELECT ON allowed TO reader@localhost")
    reader = mariadb.url(f"reader:{PASSWORD}")
    for url, reading, status, message in (
        (reader, ["--table", "`test`.`allowed`"], 0, "3 scans, 10 rows received\n"),
        (reader, ["--query", "SELECT * FROM partly"], 1, "denied"),
        (reader, ["--table", "alowed"], 2, "did you mean 'allowed'"),
        (reader, ["--table", "allowed", "--where", "typo"], 2, "Unknown column 'typo'"),
        (mariadb.url(f"nobody:{PASSWORD}"), ["--table", "t"], 1, "cannot connect"),
        (mariadb.url(f"reader:a/{PASSWORD}"), ["--table", "t"], 2, "percent-encode"),
        (f"{reader}&password={PASSWORD}", ["--table", "t"], 2, "not valid"),
    ):
        result = cli("best", url, *reading, *XY, "-v", status=status)
        assert message in result.stderr
        assert PASSWORD not in result.stderr + result.stdout


def test_mysql_reads_one_snapshot(mariadb, maria_admin, maria, people, small_budget, monkeypatch):
    loaded = backends.MySQL(mariadb.url(), maria_admin).load(plain(people))
    before = loaded.call(ss.best_split, "score", "y")
    flip = f"UPDATE {loaded.options['table']} SET y = 1 - y"
    change_after_the_first_round(monkeypatch, lambda: maria(flip))
    assert loaded.call(ss.best_split, "score", "y") == before
    assert loaded.rows("y = 0") == people["y"].sum()


def test_a_mysql_connection_is_left_as_it_was(mariadb, maria):
    import pymysql

    maria("CREATE TABLE drafts (x INT, y INT)")
    with mariadb.connect(autocommit=False, cursorclass=pymysql.cursors.DictCursor) as connection:
        connection.query("SET sql_select_limit = 1")
        connection.query("INSERT INTO drafts VALUES (1, 0), (2, 1), (3, 1)")
        assert ss.best_split(connection, "x", "y", table="drafts").rows == 3
        cursor = connection.cursor()
        cursor.execute("SELECT @@in_transaction AS open, @@sql_select_limit AS most")
        assert cursor.fetchone() == {"open": 1, "most": 1}


@pytest.mark.filterwarnings("ignore:.*(look alike|differ only in case)")
def test_mysqls_own_types(mariadb, maria):
    long = "x" * 2_000
    for kind, cells, lower in (
        (
            "TIMESTAMP(1) NULL",
            ["'2024-01-01 05:30:00.5'", "'2024-01-01 05:30:00.7'"],
            dt.datetime(2024, 1, 1, 0, 0, 0, 500_000, dt.UTC),
        ),
        (
            "TIME(6)",
            ["'-30:00:00.000002'", "'-30:00:00.000001'"],
            -dt.timedelta(hours=30, microseconds=2),
        ),
        ("BIT(8)", ["3", "200"], 3),
        ("YEAR", ["2000", "2001"], 2000),
        ("DOUBLE(9,2)", ["0.01", "0.02"], 0.01),
        ("DECIMAL(60,30)", ["1e-30", "2e-30"], Decimal("1e-30")),
        ("VARCHAR(9) CHARACTER SET latin1", ["'é'", "'E'"], None),
        ("ENUM('b', 'a')", ["'a'", "'b'"], None),
        ("TEXT", [f"'{long}a'", f"'{long}b'"], None),
    ):
        maria(f"CREATE OR REPLACE TABLE typed (x {kind}, y INT)")
        maria("INSERT INTO typed VALUES ({0}, 0), ({1}, 1), ({0}, 0), ({1}, 1)".format(*cells))
        split = ss.best_split(mariadb.url(), "x", "y", table="typed")
        assert (split.gain, split.lower) == (1, lower), kind
        selects_its_rows(split, maria, "typed")
    for kind in ("DATE", "DATETIME", "TIMESTAMP NULL"):
        maria(f"CREATE OR REPLACE TABLE typed (x {kind}, y INT)")
        maria("INSERT INTO typed VALUES ('0000-00-00', 0), ('2024-01-01', 1)")
        with pytest.raises(ss.DataError, match="0000-00-00"):
            ss.best_split(mariadb.url(), "x", "y", table="typed")


def test_a_signal_cancels_the_query_in_mysql(mariadb, maria, cli):
    def is_running():
        others = "SELECT 1 FROM information_schema.processlist WHERE id <> connection_id()"
        return maria(f"{others} AND time > 0 AND info LIKE '%seq_1_to%'")

    endless = "SELECT seq AS x, seq % 2 AS y FROM seq_1_to_100000000000"
    process = cli.start("impurity", mariadb.url(), "--query", endless, "-y", "y")
    servers.wait_until(is_running)
    process.send_signal(signal.SIGINT)
    assert cli.finish(process).returncode == 130
    servers.wait_until(lambda: not is_running(), seconds=20)


@pytest.mark.parametrize("backend", ["clickhouse", "trino"], indirect=True)
def test_a_change_is_refused_where_there_is_no_snapshot(backend, people, small_budget, monkeypatch):
    loaded = backend.load(plain(people))
    double = "INSERT INTO {0} SELECT * FROM {0}".format(loaded.options["table"])
    run = backend.client.command if backend.name == "clickhouse" else backend.run
    change_after_the_first_round(monkeypatch, lambda: run(double))
    with pytest.raises(ss.SourceChangedError):
        loaded.call(ss.best_split, "score", "y")


def test_clickhouses_own_types(clickhouse):
    import clickhouse_connect

    with clickhouse_connect.get_client(
        interface="chdb", path=clickhouse.path, query_limit=1
    ) as client:
        for value, lower in (
            ("toLowCardinality(toString(number > 1 ? 'a' : 'b'))", None),
            ("CAST(number > 1, 'Enum8(\\'b\\' = 0, \\'a\\' = 1)')", None),
            ("toFixedString(number > 1 ? 'a' : 'bc', 3)", None),
            ("toDate('2024-01-01') + number", dt.date(2024, 1, 2)),
            ("toDateTime(number, 'Asia/Tokyo')", dt.datetime.fromtimestamp(1, dt.UTC)),
            ("toDateTime64(number / 10, 1, 'UTC')", dt.datetime.fromtimestamp(0.1, dt.UTC)),
            ("toInt128(number) + toInt128('1' || repeat('0', 30))", 10**30 + 1),
        ):
            query = f"SELECT {value} AS x, number > 1 AS y, 7 AS c0 FROM numbers(4)"
            split = ss.best_split(client, "x", "y", query=query, where="c0 = 7")
            assert (split.gain, split.lower) == (1, lower), value
            selects_its_rows(split, lambda sql: clickhouse.query(sql).result_rows, f"({query})")
        assert client.query_limit == 1
        with pytest.raises(ss.DataError, match="not UTF-8"):
            ss.best_split(client, "x", "y", query="SELECT unhex('ff') AS x, 1 AS y")
        with pytest.raises(ss.UsageError, match="typo"):
            ss.best_split(client, "x", "y", query="SELECT typo")


def test_rows_that_clickhouse_has_yet_to_replace_do_not_count(clickhouse):
    fields = "x SimpleAggregateFunction(max, Int64), y Int8"
    clickhouse.command(f"CREATE TABLE latest ({fields}) ENGINE = ReplacingMergeTree ORDER BY y")
    clickhouse.command("SYSTEM STOP MERGES latest")
    clickhouse.command("INSERT INTO latest VALUES (1, 0), (2, 1)")
    clickhouse.command("INSERT INTO latest VALUES (4, 1)")
    split = ss.best_split(clickhouse, "x", "y", table="latest", where="x > 0")
    assert (split.threshold, split.rows) == (2.5, 2)


def test_an_absent_embedded_clickhouse_is_not_made(tmp_path):
    with pytest.raises(ss.DataError, match="no chdb database"):
        ss.best_split(f"chdb://{tmp_path}/typo", "x", "y", table="t")
    assert not list(tmp_path.iterdir())


def test_trinos_own_types_and_errors(trino, cli):
    connection = trino.connect()
    run = backends.Trino(trino).run
    for value, lower in (
        ("CAST(IF(n > 1, 'a', 'bc') AS CHAR(3))", None),
        ("INTERVAL '0.001' SECOND * (n - 2)", dt.timedelta(milliseconds=-1)),
        ("from_unixtime(n, 'Asia/Tokyo')", dt.datetime.fromtimestamp(1, dt.UTC)),
    ):
        query = f"SELECT {value} AS x, n / 2 AS y FROM UNNEST(sequence(0, 3)) AS s(n)"
        split = ss.best_split(connection, "x", "y", query=query)
        assert (split.gain, split.lower) == (1, lower), value
        selects_its_rows(split, run, f"({query})")
    closed = f"trino://me:{PASSWORD}@127.0.0.1:{servers.free_port()}/a/b"
    for url, reading, status, message in (
        (trino.url(), ["--table", "system.runtime.node"], 2, "there are 'nodes'"),
        (trino.url(), ["--query", "SELECT typo"], 2, "Trino: Column 'typo' cannot be resolved"),
        (closed, ["--table", "t"], 1, "cannot reach Trino"),
    ):
        stderr = cli("best", url, *reading, *XY, "-v", status=status).stderr
        assert message in stderr
        assert PASSWORD not in stderr


def test_a_signal_cancels_the_query_in_trino(trino, cli):
    run = backends.Trino(trino).run
    listing = (
        "SELECT 1 FROM system.runtime.queries WHERE source = 'streamsplit' AND state = 'RUNNING'"
    )
    listing += " AND query LIKE '%GROUP BY%'"
    numbers = ", ".join(f"UNNEST(sequence(1, 10000)) AS {n}({n})" for n in "abc")
    endless = f"SELECT (a + b + c) % 2 AS y FROM {numbers}"
    process = cli.start("impurity", trino.url(), "--query", endless, "-y", "y")
    servers.wait_until(lambda: run(listing))
    process.send_signal(signal.SIGINT)
    assert cli.finish(process).returncode == 130
    servers.wait_until(lambda: not run(listing), seconds=20)


@pytest.mark.parametrize("backend", ["postgres", "mysql", "clickhouse"], indirect=True)
def test_a_search_takes_few_scans(backend, caplog, monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 170_000))
    y = (random.logistic(size=x.shape[1]) < x[0] + x[1] / 2 + x[2] / 2).astype(np.int64)
    table = pa.table({"a": x[0], "b": x[1], "c": x[2], "y": y})
    loaded = backend.load(table)
    caplog.set_level(logging.INFO, "streamsplit")

    def scans():
        return int(re.fullmatch(r"(\d+) scans, [\d,]+ rows received", caplog.messages[-1])[1])

    threshold = ss.best_split(table, "a", "y").threshold
    assert loaded.call(ss.best_split, "a", "y").threshold == threshold
    assert scans() == 3
    loaded.call(ss.rank_features, "y")
    assert scans() == 3
    if backend.name == "postgres":
        monkeypatch.setattr("streamsplit.table.opening._VALUES_WORTH_A_COPY", 1_000)
        rules = ss.grow_tree(table, "y").rules("duckdb")
        with pytest.warns(ss.StreamsplitWarning, match='engine="polars" copies the columns once'):
            assert loaded.call(ss.grow_tree, "y").rules("duckdb") == rules
        assert scans() == 7
        with pytest.warns(ss.StreamsplitWarning, match="copies the columns once"):
            binning = loaded.call(ss.bin_features, "y")
        assert scans() <= 5
        assert binning.to_sql("duckdb") == ss.bin_features(table, "y").to_sql()
