import datetime as dt
import sqlite3
from contextlib import closing

import duckdb
import pytest

import streamsplit as ss
from streamsplit import DataError, StreamsplitWarning, UsageError, best_split
from streamsplit.sources.formats import format_of
from streamsplit.sources.stores import FilePart

SETUP = "CREATE TABLE loans (x REAL, y INTEGER); INSERT INTO loans VALUES (1, 0), (2, 0), (4, 1);"


def sqlite_with(script, path=":memory:", **options):
    connection = sqlite3.connect(path, **options)
    connection.executescript(script)
    return connection


@pytest.fixture(params=["duckdb", "sqlite"])
def database(request, tmp_path):
    path = tmp_path / f"it's a #1 ?.{request.param}"
    if request.param == "sqlite":
        sqlite_with(SETUP, path).close()
    else:
        with duckdb.connect() as connection:
            quoted = str(path).replace("'", "''")
            connection.execute(f"ATTACH '{quoted}' AS d; USE d; {SETUP}")
    return path


def test_tables_and_queries_leave_the_file_alone(database):
    before = database.read_bytes()
    assert best_split(database, "x", "y", table="LOANS").threshold == 3
    assert best_split(database, "x", "y", table="main.loans", where="x > 1 -- recent").rows == 2
    assert best_split(database, "z", "y", query="SELECT -x AS z, y FROM loans;").threshold == -3
    assert best_split(database, "x", "y", table="loans", engine="polars").threshold == 3
    assert (database.read_bytes(), list(database.parent.iterdir())) == (before, [database])


@pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
@pytest.mark.parametrize("engine", ["duckdb", "polars"])
def test_the_sql_is_that_of_the_database_whichever_engine_counts(tmp_path, engine):
    path = tmp_path / "loans.sqlite"
    rows = "WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT "
    rows += "nullif(i % 10, 3) * 0.5 AS x, (i % 10 > 4) <> (i % 7 = 0) AS y, i FROM n"
    with closing(sqlite_with(f"CREATE TABLE loans AS {rows}", path)) as connection:
        options = {"table": "loans", "engine": engine}
        for branch in best_split(path, "x", "y", **options).branches:
            counted = connection.execute(f"SELECT count(*) FROM loans WHERE {branch.sql}")
            assert counted.fetchall() == [(branch.rows,)]
    bins = ss.bin_features(path, "y", ["x"], **options)
    for model in (
        ss.grow_tree(path, "y", ["x"], holdout="i % 3 = 0", **options),
        ss.fit_scorecard(path, "y", bins=bins, **options),
    ):
        assert model.to_dict()["dialect"] == "sqlite"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give table= or query=; there are 'loans'"),
        ({"table": "loan"}, "did you mean 'loans'"),
        ({"table": "loans", "where": '"typo" > 0'}, "typo"),
        ({"query": "DELETE FROM loans"}, "."),
        ({"query": "SELECT 1) AS a; DROP TABLE loans; SELECT * FROM (SELECT 1"}, "one"),
    ],
)
def test_wrong_calls(database, options, message):
    with pytest.raises(UsageError, match=message):
        best_split(database, "x", "y", **options)
    assert best_split(database, "x", "y", table="loans").rows == 3


@pytest.mark.parametrize("checksum", [bytes(8), b"name,x,y", b'{"\xe9":123', b"PAR1\x15abc"])
def test_a_duckdb_file_is_known_whatever_its_checksum(tmp_path, checksum):
    path = tmp_path / "loans.db"
    duckdb.connect(str(path)).close()
    with open(path, "r+b") as file:
        file.write(checksum)
    assert format_of(FilePart(str(path))).name == "duckdb"


@pytest.mark.parametrize("text", ["x,y,lameDUCK\n1,0,a\n3,1,b\n", "x,y\n1.0,DUCK\n3.0,HEN\n"])
def test_text_that_spells_duck_is_no_database(tmp_path, text):
    assert text[8:12] == "DUCK"
    (tmp_path / "birds").write_text(text)
    assert best_split(tmp_path / "birds", "x", "y").threshold == 2


def test_a_duckdb_connection_is_left_as_it_was():
    connection = duckdb.connect()
    connection.execute(SETUP + "SET threads = 1; BEGIN; INSERT INTO loans VALUES (3, 1)")

    def state():
        listings = ("FROM duckdb_settings()", "SELECT table_name FROM information_schema.tables")
        return [connection.sql(listing).fetchall() for listing in listings]

    before = state()
    for strategy in ("prune", "full"):
        assert best_split(connection, "x", "y", table="loans", strategy=strategy).threshold == 2.5
        assert best_split(connection.table("loans"), "x", "y", strategy=strategy).threshold == 2.5
    with pytest.raises(UsageError):
        best_split(connection.table("loans"), "typo", "y")
    assert state() == before
    connection.execute("ROLLBACK")
    assert connection.sql("SELECT count(*) FROM loans").fetchall() == [(3,)]


def test_duckdb_types():
    relation = duckdb.connect().sql(
        "SELECT CAST(e AS ENUM('b', 'a')) AS e, CAST(h AS HUGEINT) AS h, CAST(d AS DATE) AS d, "
        "CAST(s AS TIMESTAMP_S) AS s, CAST(s AS TIMESTAMP_MS) AS m, "
        "c COLLATE NOCASE AS c, y FROM (VALUES "
        f"('a', '{2**126}', '2020-01-01', '2020-01-01', 'k', 0), "
        f"('b', '{2**126 + 1}', 'infinity', '2020-01-03', 'K', 1)) AS t(e, h, d, s, c, y)"
    )
    for strategy in ("prune", "full"):
        found = {name: best_split(relation, name, "y", strategy=strategy) for name in "ehdsm"}
        assert [found[name].threshold for name in "hds"] == [
            2**126,
            dt.date(2020, 1, 1),
            dt.datetime(2020, 1, 2),
        ]
    with pytest.warns(StreamsplitWarning, match="only in case"):
        found["c"] = best_split(relation, "c", "y")
    assert best_split(relation, "y", "c", categorical="c").classes == ["K", "k"]
    for split in found.values():
        assert sorted(relation.filter(b.sql).select("y").fetchall() for b in split.branches) == [
            [(0,)],
            [(1,)],
        ]


def test_a_sqlite_connection_is_left_as_it_was():
    with closing(sqlite_with(SETUP)) as connection:
        connection.row_factory, connection.text_factory = sqlite3.Row, bytes
        assert best_split(connection, "x", "y", table="loans").threshold == 3
        assert not connection.in_transaction
        connection.execute("INSERT INTO loans VALUES (3, 1)")
        assert best_split(connection, "x", "y", table="loans").threshold == 2.5
        assert (connection.in_transaction, connection.row_factory, connection.text_factory) == (
            True,
            sqlite3.Row,
            bytes,
        )


@pytest.mark.parametrize("word", ["", "NA"])
def test_text_in_a_sqlite_number_column(word):
    connection = sqlite_with(f"{SETUP} INSERT INTO loans VALUES ('{word}', 1)")
    with closing(connection), pytest.raises(DataError, match=f"numbers, such as '{word}'"):
        best_split(connection, "x", "y", table="loans")


def test_sqlite_nocase_merges_no_labels():
    script = "CREATE TABLE t (x TEXT COLLATE NOCASE, y); INSERT INTO t VALUES ('a', 0), ('A', 1)"
    with closing(sqlite_with(script)) as connection:
        with pytest.warns(StreamsplitWarning, match="only in case"):
            split = best_split(connection, "x", "y", table="t")
        assert [
            connection.execute(f"SELECT y FROM t WHERE {b.sql}").fetchall() for b in split.branches
        ] == [[(1,)], [(0,)]]
