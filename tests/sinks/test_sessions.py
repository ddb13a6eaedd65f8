"""Servers and connections whose settings are not the usual ones."""

import datetime as dt

import pytest

import streamsplit as ss
from tests import servers
from tests.sinks.databases import only


@only("mariadb", "mysql")
def test_the_hour_that_comes_twice(database):
    start = int(dt.datetime(2024, 11, 3, 4, tzinfo=dt.UTC).timestamp())
    name = database.create("k INT, seen TIMESTAMP NULL, y INT")
    scored = database.create("k INT, seen TIMESTAMP NULL, y INT, flagged BOOLEAN")
    values = (f"({k}, from_unixtime({start + 60 * k}), {int(k >= 135)})" for k in range(240))
    database.run(f"INSERT INTO {name} VALUES {', '.join(values)}")
    with database.server.connect(init_command="SET time_zone = 'SYSTEM'") as connection:
        model = ss.find_cutoff(connection, "seen", "y", table=name)
        assert (model.tp, model.fp, model.fn) == (105, 0, 0)
        for _ in range(2):
            model.predict(
                connection, connection, table=name, output_table=scored, replace_where="1"
            )
            found = database.run(f"SELECT unix_timestamp(seen), flagged FROM {scored} ORDER BY k")
            assert found == [(start + 60 * k, k >= 135) for k in range(240)]
        later = {"table": name, "where": "seen > '2024-11-03 00:29:30'"}
        if database.name == "mysql":
            with pytest.raises(ss.DataError, match="the hour that comes twice"):
                ss.find_cutoff(connection, "seen", "y", **later)
        else:
            assert ss.find_cutoff(connection, "seen", "y", **later).tn == 105
    later["where"] = "seen > '2024-11-03 04:29:30'"
    assert ss.find_cutoff(f"{database.url}&utc=true", "seen", "y", **later).tn == 105


@only("mariadb", "mysql")
def test_mysql_connections_are_left_as_they_were(database, tree, rows):
    source, scored = database.new(), database.new()
    tree.predict(rows, database.url, output_table=source)
    options = {"query": f"SELECT score, age, region FROM {source}", "output_table": scored}
    with database.server.connect(autocommit=False) as connection:
        tree.predict(connection, connection, **options)
        assert not connection.get_autocommit()
        with connection.cursor() as cursor:
            reply = " RETURNING id" * (database.name == "mariadb")
            cursor.execute(f"INSERT INTO {source} (id) VALUES (-1){reply}")
        with pytest.raises(ss.UsageError, match="would commit"):
            tree.predict(rows, connection, output_table=database.new())
    assert database.run(f"SELECT count(*) FROM {source}") == [(len(rows),)]
    assert database.run(f"SELECT count(*) FROM {scored}") == [(len(rows),)]


@only("mysql")
def test_mysql_that_requires_primary_keys(database, tree, rows):
    source = database.create("score DOUBLE(10,2), age INT, region TEXT")
    database.run(f"INSERT INTO {source} VALUES (0.07, 30, 'east'), (1.15, 60, NULL)")
    with database.server.connect(init_command="SET sql_require_primary_key = ON") as connection:
        for given, options in ((connection, {"table": source}), (rows.head(2), {})):
            name = database.new()
            for _ in range(2):
                tree.predict(given, connection, output_table=name, if_exists="append", **options)
            assert (
                database.run(f"SELECT * FROM {name}") == tree.predict(given, **options).rows() * 2
            )


@only("clickhouse")
@pytest.mark.parametrize(
    "settings",
    [
        {"max_rows_to_read": 100, "read_overflow_mode": "break", "max_block_size": 50},
        {"max_result_rows": 3, "result_overflow_mode": "break", "max_block_size": 2},
        {"max_rows_to_group_by": 2, "group_by_overflow_mode": "any", "max_block_size": 5},
        {"limit": 2},
        {"offset": 1},
        {"transform_null_in": 1},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_clickhouse_gives_all_rows_or_an_error(database, tree, rows, settings):
    import clickhouse_connect

    name = database.new()
    tree.predict(rows, database.url, output_table=name)
    features = ["score", "age", "region"]
    options = {"interface": "chdb", "path": database.server.path, "settings": settings}
    with clickhouse_connect.get_client(**options) as client:
        try:
            found = ss.grow_tree(client, "y", features, table=name)
        except ss.EngineError as error:
            assert len(settings) > 1 and "exceeded" in str(error)
            return
        assert str(found) == str(tree)
        if "transform_null_in" in settings:
            split = ss.best_split(client, "region", "score", table=name, criterion="variance")
            for branch in split.branches:
                count = client.query(f"SELECT count(score) FROM {name} WHERE {branch.sql}")
                assert count.result_rows == [(branch.rows,)]


@only("postgres")
def test_a_source_that_is_read_through_a_standby(database, tree, rows):
    name = database.new()
    tree.predict(rows, database.url, output_table=name)
    with servers.postgres_standby(database.server) as standby:
        options = {"query": f"SELECT id, score, age, region FROM {name} LIMIT 100"}
        with pytest.raises(ss.UsageError, match="the source reads"):
            tree.predict(
                standby.url(), database.url, output_table=name, if_exists="replace", **options
            )
    assert database.run(f"SELECT count(*) FROM {name}") == [(len(rows),)]
