"""Connections of other drivers and of SQLAlchemy, to real servers."""

import logging
from decimal import Decimal

import pytest

import streamsplit as ss
from tests.backends import MySQL, Postgres, plain

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def table(postgres, admin, people):
    return Postgres(postgres.url(), admin).load(plain(people)).options["table"]


def rules(tree):
    return [(rule, leaf.rows) for rule, leaf in zip(tree.rules("duckdb"), tree.leaves, strict=True)]


def test_adbc_is_read_once_and_counted_here(postgres, table, people, caplog):
    from adbc_driver_postgresql import dbapi

    caplog.set_level(logging.INFO, "streamsplit")
    with dbapi.connect(postgres.url()) as connection:
        with pytest.warns(ss.StreamsplitWarning, match="every row is fetched"):
            tree = ss.grow_tree(connection, "y", table=table, where="age::text > '3'")
        assert caplog.messages[-1] == f"1 scan, {(people['age'] >= 30).sum():,} rows received"
        assert rules(tree) == rules(ss.grow_tree(people, "y", where="age >= 30"))
        query = "SELECT * FROM (VALUES (9.5, 0), (10.25, 1), ('NaN', 1)) AS t(x, y)"
        with pytest.warns(ss.StreamsplitWarning, match="every row is fetched"):
            split = ss.best_split(connection, "x", "y", query=query)
        assert (split.lower, split.upper, split.missing) == (9.5, Decimal("10.25"), "right")
        with pytest.raises(ss.UsageError, match="a name as SQL spells it"):
            ss.best_split(connection, "x", "y", table="two words")
        with pytest.raises(ss.UsageError, match="typo"):
            ss.best_split(connection, "x", "y", table="typo")


class Unknown:
    """A driver of which only DB-API is known."""

    def __init__(self, connection):
        self.connection = connection

    def cursor(self):
        return self.connection.cursor()


@pytest.mark.filterwarnings("ignore:.*every row is fetched")
def test_plain_db_api_with_types_that_show_late(admin, monkeypatch):
    monkeypatch.setattr("streamsplit.databases.dbapi.ROWS_IN_A_PIECE", 2)
    query = "SELECT * FROM (VALUES (NULL, 0), (NULL, 0), (1, 0), (2, 0), (2.125, 1)) AS t(x, y)"
    split = ss.best_split(Unknown(admin), "x", "y", query=query)
    assert (split.lower, split.upper, split.missing) == (2, Decimal("2.125"), "left")


@pytest.mark.filterwarnings("ignore:.*every row is fetched")
def test_a_holdout_of_another_driver(admin, table, people):
    found = ss.grow_tree(Unknown(admin), "y", table=table, holdout="age % 4 = 0")
    assert (
        found.holdout.to_dicts()
        == ss.grow_tree(people, "y", holdout="age % 4 = 0").holdout.to_dicts()
    )


@pytest.mark.parametrize("autocommit", [False, True])
def test_psycopg2_counts_on_the_server(postgres, table, people, small_budget, autocommit):
    import psycopg2

    connection = psycopg2.connect(postgres.url())
    connection.autocommit = autocommit
    assert rules(ss.grow_tree(connection, "y", table=table)) == rules(ss.grow_tree(people, "y"))
    assert (connection.info.transaction_status, connection.autocommit) == (0, autocommit)
    connection.autocommit = False
    connection.cursor().execute(
        "CREATE TABLE draft AS SELECT n / 2.0 AS x, n > 1 AS y FROM generate_series(1, 3) n"
    )
    with pytest.raises(ss.UsageError, match="typo"):
        ss.best_split(connection, "x", "y", table="draft", where="typo")
    assert ss.best_split(connection, "x", "y", table="draft").threshold == 0.75
    connection.close()


def test_sqlalchemy(postgres, table, mariadb, maria_admin, people):
    import sqlalchemy

    in_maria = MySQL(mariadb.url(), maria_admin).load(plain(people)).options["table"]
    expected = rules(ss.grow_tree(people, "y"))
    for url, name, dialect in (
        (postgres.url().replace("://", "+psycopg://"), table, "postgres"),
        (mariadb.url().replace("://", "+pymysql://"), in_maria, "mysql"),
    ):
        engine = sqlalchemy.create_engine(url)
        with engine.connect() as connection:
            for source in (engine, connection):
                tree = ss.grow_tree(source, "y", table=name)
                assert (rules(tree), tree.to_dict()["dialect"]) == (expected, dialect)
        assert engine.pool.checkedout() == 0
        engine.dispose()
