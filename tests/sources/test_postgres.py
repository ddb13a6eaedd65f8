import logging
import re
import signal

import pytest

from streamsplit import EngineError, UsageError, best_split, class_counts, find_cutoff
from streamsplit.search import rounds
from tests import servers

pytestmark = pytest.mark.servers
PASSWORD = "s3cret-word"
SLOW = "SELECT 1 AS x, 1 AS y FROM pg_sleep(100)"


@pytest.fixture(scope="module")
def reader(postgres, admin):
    """The URL of a role that may only SELECT."""
    admin.execute(
        """CREATE SCHEMA IF NOT EXISTS risk; DROP TABLE IF EXISTS risk.loans, risk.secret CASCADE;
        CREATE TABLE risk.loans AS SELECT sin(n) AS x, (sin(n) + cos(n * 7) > 0.3) AS y
            FROM generate_series(1, 300000) AS n;
        CREATE VIEW risk."Recent" AS SELECT * FROM risk.loans WHERE x > 0;
        CREATE TABLE risk.secret (x int, y int);
        REVOKE TEMP ON DATABASE postgres FROM PUBLIC"""
    )
    if not admin.execute("SELECT FROM pg_roles WHERE rolname = 'reader'").rowcount:
        admin.execute(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
    admin.execute(
        'GRANT USAGE ON SCHEMA risk TO reader; GRANT SELECT ON risk.loans, risk."Recent" TO reader'
    )
    return postgres.url(f"reader:{PASSWORD}")


def sleeping(connection):
    activity = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    return connection.execute(activity).rowcount


def test_select_is_enough_and_few_rows_cross_the_wire(reader, caplog):
    caplog.set_level(logging.INFO, "streamsplit")
    split = best_split(reader, "x", "y", table="risk.loans")
    assert 0 < sum(map(int, re.findall(r"received (\d+) rows", caplog.text))) < split.rows / 5
    assert PASSWORD not in caplog.text
    assert split == best_split(reader, "x", "y", table="risk.loans", strategy="full")
    assert best_split(reader, "x", "y", table='risk."Recent"', where="x::text LIKE '0%'").lower > 0


def test_variables_and_pgpass(reader, postgres, tmp_path, monkeypatch):
    (tmp_path / "pgpass").write_text(f"*:*:*:reader:{PASSWORD}\n")
    (tmp_path / "pgpass").chmod(0o600)
    variables = {"PGHOST": postgres.folder, "PGUSER": "reader", "PGDATABASE": "postgres"}
    for name, value in (variables | {"PGPASSFILE": str(tmp_path / "pgpass")}).items():
        monkeypatch.setenv(name, value)
    assert best_split("postgresql://", "x", "y", table="risk.loans").rows == 300_000


def test_rows_inserted_during_a_run_do_not_count(postgres, reader, admin, monkeypatch):
    admin.execute("CREATE TABLE growing AS TABLE risk.loans")
    before, finish = best_split(postgres.url(), "x", "y", table="growing"), rounds._stream_edges

    def insert_then_finish(*arguments):
        admin.execute("INSERT INTO growing SELECT x, NOT y FROM risk.loans")
        finish(*arguments)

    monkeypatch.setattr(rounds, "_stream_edges", insert_then_finish)
    assert best_split(postgres.url(), "x", "y", table="growing") == before
    assert admin.execute("SELECT count(*) FROM growing").fetchone() == (600_000,)


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_connection_is_left_as_it_was(postgres, reader, autocommit):
    import psycopg

    with psycopg.connect(
        postgres.url(), autocommit=autocommit, row_factory=psycopg.rows.dict_row
    ) as connection:
        assert best_split(connection, "x", "y", table="risk.loans")
        assert connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        with connection.transaction(force_rollback=True):
            connection.execute("INSERT INTO risk.secret VALUES (1, 0), (2, 1)")
            settings = connection.execute("SHOW ALL").fetchall()
            assert best_split(connection, "x", "y", table="risk.secret", strategy="full").rows == 2
            with pytest.raises(UsageError):
                best_split(connection, "x", "y", table="risk.secret", where="typo")
            assert connection.execute("SHOW ALL").fetchall() == settings
            assert connection.execute("DELETE FROM risk.secret").rowcount == 2


def test_the_spread_repeats_and_the_connection_stays_random(postgres, reader):
    import psycopg

    spreads, draws = set(), set()
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        for _ in range(3):
            spreads.add(tuple(find_cutoff(connection, "x", "y", table="risk.loans").spread))
            draws.add(connection.execute("SELECT random()").fetchone())
    assert (len(spreads), len(draws)) == (1, 3)


def test_the_transaction_is_read_only(postgres, admin):
    admin.execute("CREATE SEQUENCE ticket")
    with pytest.raises(UsageError, match="read-only"):
        best_split(postgres.url(), "x", "y", query="SELECT nextval('ticket') AS x, 1 AS y")


def test_numeric_of_any_size(postgres):
    cells = f"('1.0'::numeric, 0), (1.00, 0), ('NaN', 1), (1.{'0' * 45}1, 1), (1e50, 1)"
    for strategy in ("prune", "full"):
        split = best_split(
            postgres.url(),
            "x",
            "y",
            query=f"SELECT * FROM (VALUES {cells}) AS t(x, y)",
            strategy=strategy,
        )
        assert split.to_dict()["threshold"] == f"1.{'0' * 46}5"
    counts = class_counts(
        postgres.url(), "x", "y", query="SELECT * FROM (VALUES (1.5, 0), (2.255, 1)) AS t(x, y)"
    )
    assert list(map(str, counts["x"])) == ["1.500", "2.255"]


def test_errors_name_the_cause_and_hide_the_password(reader, postgres, cli, tmp_path):
    for url, table, status, message in (
        (reader, "risk.secret", 1, "needs SELECT"),
        (reader, "risk.loan", 2, "did you mean 'loans'"),
        (postgres.url(f"nobody:{PASSWORD}"), "t", 1, "authentication failed"),
        (f"postgresql://reader:{PASSWORD}@/postgres?host={tmp_path}", "t", 1, "cannot connect"),
        (reader + "&typo=1", "t", 2, "not valid"),
        (postgres.url(f"reader:a@{PASSWORD}"), "t", 2, "percent-encode"),
    ):
        result = cli("best", url, "--table", table, "-x", "x", "-y", "y", "-v", status=status)
        assert message in result.stderr
        assert PASSWORD not in result.stderr + result.stdout


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_query_on_the_server(postgres, admin, cli, stop):
    process = cli.start("best", postgres.url(), "--query", SLOW, "-x", "x", "-y", "y")
    servers.wait_until(lambda: sleeping(admin))
    process.send_signal(stop)
    assert cli.finish(process).returncode == 128 + stop
    servers.wait_until(lambda: not sleeping(admin), seconds=20)


def test_a_killed_server(cli):
    import psycopg

    with servers.postgres_server() as server:
        process = cli.start("best", server.url(), "--query", SLOW, "-x", "x", "-y", "y")
        with psycopg.connect(server.url(), autocommit=True) as connection:
            servers.wait_until(lambda: sleeping(connection))
    result = cli.finish(process)
    assert result.returncode == 1
    assert result.stderr.startswith("streamsplit: error: lost the connection to PostgreSQL")
    assert result.stderr.count("\n") == 1
    with pytest.raises(EngineError, match="cannot connect"):
        best_split(server.url(), "x", "y", table="t")


@pytest.mark.filterwarnings("ignore:.*differ only in case")
def test_a_collation_that_ignores_case(postgres, admin):
    admin.execute(
        "CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', "
        "deterministic = false);"
        "CREATE TABLE cased (x text COLLATE any_case, price money, y int);"
        "INSERT INTO cased VALUES ('a', 1, 0), ('a', 2, 0), ('A', 3, 1), ('b', 4, 1)"
    )
    for feature in ("x", "price"):
        for branch in best_split(postgres.url(), feature, "y", table="cased").branches:
            query = f"SELECT count(*), sum(y) FROM cased WHERE {branch.sql}"
            assert admin.execute(query).fetchone() == (2, branch.counts[1])


def test_a_database_without_an_encoding(postgres, admin):
    admin.execute("CREATE DATABASE old ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    url = postgres.url().replace("/postgres?", "/old?")
    query = "SELECT * FROM (VALUES (1, 'a'), (3, 'b')) AS t (x, y)"
    assert best_split(url, "x", "y", query=query).classes == ["a", "b"]


def test_a_numeric_target_neither_underflows_nor_loses_digits(postgres):
    def split(values, kind):
        rows = ", ".join(f"({x}, CAST({y} AS {kind}))" for x, y in enumerate(values, 1))
        query = f"SELECT * FROM (VALUES {rows}) AS t(x, y)"
        return best_split(postgres.url(), "x", "y", query=query, criterion="variance")

    assert split([-1, 1e-200, 0, 1], "float8").gain == pytest.approx(1 / 3)
    assert split([2**62] * 3 + [2**62 + 100], "bigint").threshold == 3.5
