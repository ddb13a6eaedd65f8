"""Output to a table in each real database. What was written is read back by its own driver."""

import datetime as dt
import logging
from contextlib import nullcontext
from decimal import Decimal

import duckdb
import polars as pl
import pytest

import streamsplit as ss
from tests.sinks.databases import only


def loaded(database, tree, rows):
    name = database.new()
    tree.predict(rows, database.url, output_table=name, keep=rows.columns)
    view = database.new()
    database.run(f"CREATE VIEW {view} AS SELECT id, score, age, region, y FROM {name}")
    return name, view


def test_fail_append_and_replace(database, tree, rows):
    name = database.new()
    expected = tree.predict(rows).select("id", "score", "region", "leaf", "share_1").rows()
    read = f"SELECT id, score, region, leaf, share_1 FROM {name} ORDER BY id"
    tree.predict(rows.head(900), database.url, output_table=name)
    with pytest.raises(ss.DataError, match="exists"):
        tree.predict(rows, database.url, output_table=name)
    tree.predict(rows.slice(900), database.url, output_table=name.upper(), if_exists="append")
    assert database.run(read) == expected
    for mode in ("append", "replace"):
        with pytest.raises(ss.DataError, match=r"only the new rows have 'more'.*keep=") as raised:
            wider = rows.with_columns(more=1)
            tree.predict(wider, database.url, output_table=name, if_exists=mode)
        assert "replace" not in str(raised.value)
    tree.predict(rows.head(5), database.url, output_table=name, if_exists="replace")
    assert database.run(read) == expected[:5]
    assert not [table for table in database.tables() if table.startswith("streamsplit_")]


def test_predict_within_a_database_moves_no_rows(database, tree, rows, caplog):
    _, view = loaded(database, tree, rows)
    name = database.new()
    caplog.set_level(logging.INFO, "streamsplit")
    for where, mode in (("id < 700", "fail"), ("id >= 700", "append")):
        options = {"table": view, "where": where, "keep": "id", "if_exists": mode}
        tree.predict(database.url, database.url, output_table=name, **options)
        assert int(caplog.messages[-1].split()[2]) < 10
    expected = tree.predict(rows, keep="id").rows()
    assert database.run(f"SELECT * FROM {name} ORDER BY id") == expected
    # Rows from elsewhere fit the same table.
    tree.predict(rows, database.url, output_table=name, keep="id", if_exists="append")
    select = tree.predict(database.url, table=view, keep="id", format="sql")
    assert sorted(database.run(select)) == expected


def test_a_sources_own_table_is_never_touched(database, tree, rows, cli):
    name, view = loaded(database, tree, rows)
    for reading in (["--table", name], ["--table", view], ["--query", f"SELECT * FROM {name}"]):
        for mode in ("append", "replace"):
            output = ["-o", database.url, "--output-table", name.upper(), "--if-exists", mode]
            result = cli("rank", database.url, "-y", "y", *reading, *output, status=2)
            assert "the source reads a table of that name" in result.stderr
    with pytest.raises(ss.UsageError, match="the source reads"):
        tree.predict(database.url, database.url, table=name, output_table=name, if_exists="replace")
    ranked = ss.rank_features(database.url, "y", table=view, exclude="id")
    for result in (ranked, ranked[:1], tree.check(database.url, table=name)):
        with pytest.raises(ss.UsageError, match="the source reads"):
            result.save(database.url, output_table=name, if_exists="replace")
    ranked.save(database.url, output_table=database.new())
    assert database.run(f"SELECT count(*) FROM {name}") == [(len(rows),)]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_failure_leaves_the_table_as_it_was(database, tree, rows, monkeypatch, mode):
    monkeypatch.setattr("streamsplit.runtime.frame_files._ROWS_IN_A_PIECE", 500)
    name = database.new()
    whole = rows.with_columns(seen=(pl.col("id").cast(pl.Int64) * 1000).cast(pl.Datetime("ns")))
    tree.predict(whole.head(7), database.url, output_table=name)
    before = database.tables()
    spoilt = whole.with_columns(pl.col("seen") + pl.duration(nanoseconds=pl.col("id") // 1400))
    with pytest.raises(ss.DataError, match="nanoseconds"):
        tree.predict(spoilt, database.url, output_table=name, if_exists=mode)
    assert database.run(f"SELECT count(*) FROM {name}") == [(7,)]
    assert database.tables() == before


def test_values_and_names_arrive_as_they_were(database, tree, rows):
    odd = "a\"b`c %s 'd'"
    cells = {
        odd: ["", None, "é\\n\n'\"😀,", "\\."],
        "large": [2**63 - 1, -(2**63), None, 0],
        "tiny": [5e-324, 0.1, None, 1.7e308],
        "money": [Decimal("1.10"), None, Decimal("-99999.99"), Decimal("0.01")],
        "day": [dt.date(1950, 1, 2), None, dt.date(2030, 3, 4), dt.date(1970, 1, 1)],
        "seen": [dt.datetime(2024, 3, 10, 2, 30, 0, n) for n in range(4)],
        "flag": [True, False, None, True],
    }
    further = {
        "zoned": pl.Series(cells["seen"]).dt.replace_time_zone("Asia/Tokyo"),
        "clock": [dt.time(1, 2, 3, 4)] * 4,
        "span": [dt.timedelta(hours=-30, microseconds=1)] * 4,
        "bytes": [b"\x00\xff"] * 4,
        "list": [[1, 2]] * 4,
        "nothing": [None] * 4,
    }
    name = database.new()
    source = rows.head(4).hstack(pl.DataFrame(cells | further))
    for mode in ("fail", "append"):
        options = {"keep": ["id", *cells, *further], "if_exists": mode}
        tree.predict(source, database.url, output_table=name, **options)
    columns = "* EXCLUDE (zoned)" if database.name == "duckdb" else "*"
    found = list(zip(*database.run(f"SELECT {columns} FROM {name} ORDER BY id")[::2], strict=True))
    for (column, given), stored in zip(cells.items(), found[1:], strict=False):
        if database.name == "sqlite" and column in ("money", "day", "seen"):
            parse = {"money": lambda v: Decimal(str(v)), "day": dt.date.fromisoformat}
            stored = [v and parse.get(column, dt.datetime.fromisoformat)(v) for v in stored]
        assert list(stored) == given, column


def test_results_keep_their_columns_from_night_to_night(database, tree, rows, cli):
    rows.write_parquet(cli.folder / "labelled.parquet")
    rows.drop("y").write_parquet(cli.folder / "bare.parquet")
    tree.save(cli.folder / "tree.json")
    output = ["-o", database.url, "--if-exists", "append", "--output-table"]
    report = database.new()
    for night in ("bare.parquet", "labelled.parquet"):
        cli("check", "tree.json", night, *output, report)
    assert sorted(database.run(f"SELECT labelled, auc IS NULL FROM {report}")) == [
        (0, True),
        (len(rows), False),
    ]
    cuts = database.new()
    for x in ([1, 3], [1, 2]):
        split = ss.best_split({"x": x, "y": [0, 1]}, "x", "y")
        split.save(database.url, output_table=cuts, if_exists="append")
    assert sorted(database.run(f"SELECT DISTINCT threshold FROM {cuts}")) == [(1.5,), (2,)]
    counts = database.new()
    cli("counts", "labelled.parquet", "-x", "age", "-y", "y", *output, counts)
    assert database.run(f"SELECT sum(weight) FROM {counts}") == [(len(rows),)]


def test_an_append_never_rounds(database, tree, rows):
    if database.name == "sqlite":
        pytest.skip("its columns hold any number")
    name = database.new()
    tree.predict(rows, database.url, output_table=name)
    with pytest.raises(ss.DataError, match=r"'age' is \S+, and would round"):
        halves = rows.with_columns(pl.col("age") + 0.5)
        tree.predict(halves, database.url, output_table=name, if_exists="append")


def test_wrong_calls_are_refused_without_the_password(cli, rows, tree):
    rows.write_parquet(cli.folder / "a.parquet")
    tree.save(cli.folder / "tree.json")
    url = f"postgresql://me:s3cret@/db?host={cli.folder}"
    for command in (["rank", "a.parquet", "-y", "y"], ["predict", "tree.json", "a.parquet"]):
        for flags, message in (
            (["-o", url], "give --output-table"),
            (["-o", "a.duckdb"], "give --output-table"),
            (["--output-table", "t"], "needs a database"),
            (["-o", "a.csv", "--if-exists", "append"], "goes with --output-table"),
            (["-o", "a.csv", "--output-table", "t"], "must be PostgreSQL"),
            (["-o", "a.sqlite", "--output-table", "t", "--format", "sql"], "has no format"),
            (["-o", "a.sqlite", "--output-table", "t", "--raw-csv"], "is for CSV"),
        ):
            stderr = cli(*command, *flags, status=2).stderr
            assert message in stderr
            assert "s3cret" not in stderr
    assert (
        "in a database"
        in cli("predict", "tree.json", "a.parquet", "--format", "sql", status=2).stderr
    )
    assert {path.name for path in cli.folder.iterdir()} == {"a.parquet", "tree.json", "scratch"}


MOMENT = dt.datetime(2024, 1, 1, 23, 59, 59)
LATER = MOMENT + dt.timedelta(seconds=0.7)
UUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"
OF_MYSQL = [
    ("DATETIME", MOMENT, LATER),
    ("DOUBLE(5,2)", 0.25, 0.004),
    ("DOUBLE", 7, 2**53 + 1),
    ("DECIMAL(5,2)", 0.25, 0.004),
    ("ENUM('north')", "north", "NORTH"),
    ("CHAR(5)", "a", "a "),
    ("INT AUTO_INCREMENT, KEY (cell)", 5, 0),
]
# A column's type, a value that it holds, and one that it would change.
NARROW = {
    "postgres": [
        ("timestamp(0)", MOMENT, LATER),
        ("numeric(10,-2)", 1200, 1234),
        ("varchar(2)", "ab", "ab  "),
        ("real", 0.25, 0.1),
    ],
    "mysql": OF_MYSQL,
    "mariadb": OF_MYSQL,
    "sqlite": [("INTEGER", "n/a", "007"), ("REAL", 7, 2**53 + 1)],
    "clickhouse": [
        ("Date", dt.date(2024, 1, 1), dt.date(1960, 1, 1)),
        ("Int8", 7, 300),
        ("Nullable(UUID)", None, "none"),
        ("Nullable(UUID)", None, UUID.upper()),
    ],
    "duckdb": [("TIMESTAMP_S", MOMENT, LATER), ("FLOAT", 0.25, 0.1)],
}


def test_an_append_never_changes_a_value_to_suit_a_narrow_column(database, rows):
    model = ss.find_bins(rows, "age", "y")
    for kind, fitting, other in NARROW[database.name]:
        name = database.create(f"cell {kind}, age_bin BIGINT")
        appending = {"output_table": name, "keep": "cell", "if_exists": "append", "value": "bin"}
        for cell in [other] if fitting is None else [fitting, other]:
            night = pl.DataFrame({"age": [30], "cell": [cell]})
            staged = database.new()
            model.predict(night, database.url, output_table=staged)
            query = f"SELECT age, cell FROM {staged}"
            for source, options in ((night, {}), (database.url, {"query": query})):
                with pytest.raises(ss.StreamsplitError) if cell == other else nullcontext():
                    model.predict(source, database.url, **appending, **options)
        assert database.run(f"SELECT cell FROM {name}") == ([(fitting,)] * 2 if fitting else [])


def test_an_empty_night_replaces_nothing(database, tree, rows):
    _, view = loaded(database, tree, rows)
    name = database.new()
    options = {"table": view, "output_table": name, "if_exists": "replace"}
    tree.predict(database.url, database.url, **options)
    with pytest.raises(ss.DataError, match="no rows"):
        tree.predict(database.url, database.url, where="id < 0", **options)
    assert database.run(f"SELECT count(*) FROM {name}") == [(len(rows),)]


def test_a_first_night_with_no_split_leaves_room_for_the_next(database):
    name = database.new()
    for days in ([1, 1], [1, 3]):
        rows = pl.DataFrame({"x": [dt.date(2024, 1, day) for day in days], "y": [0, 1]})
        ss.best_split(rows, "x", "y").save(database.url, output_table=name, if_exists="append")
    assert database.run(f"SELECT count(*), sum(left_rows) FROM {name}") == [(2, 1)]


@only("clickhouse")
def test_a_table_behind_a_merged_one_is_never_touched(database, tree, rows):
    name, _ = loaded(database, tree, rows)
    query = f"SELECT * FROM merge(currentDatabase(), '^[o]{name[1:]}$') WHERE id < 100"
    options = {"query": query, "output_table": name, "if_exists": "replace"}
    with pytest.warns(match="already a column"), pytest.raises(ss.DataError, match="only the new"):
        tree.predict(database.url, database.url, **options)
    with pytest.raises(ss.UsageError, match="so it may be the source"):
        tree.predict(database.url, database.url, keep="id", **options)
    assert database.run(f"SELECT count(*) FROM {name}") == [(len(rows),)]


@only("postgres")
def test_the_guard_knows_schemas_and_distrusts_other_connections(database, tree, rows):
    from adbc_driver_postgresql import dbapi

    name, _ = loaded(database, tree, rows)
    with dbapi.connect(database.url) as other, pytest.raises(ss.UsageError, match="source reads"):
        tree.predict(other, database.url, table=name, output_table=name, if_exists="replace")
    database.run("CREATE SCHEMA scored")
    options = {"output_table": f"scored.{name}", "if_exists": "append", "keep": "id"}
    model = ss.find_bins(rows, "age", "y")
    with pytest.raises(ss.UsageError, match="the source reads"):
        model.predict(database.url, database.url, table=name, **options)
    for _ in range(2):
        model.predict(database.url, database.url, table=f"public.{name}", **options)
    assert database.run(f"SELECT count(*) FROM scored.{name}") == [(2 * len(rows),)]


@only("mariadb", "mysql")
def test_what_is_particular_to_mysql(database, tree, rows):
    name, view = loaded(database, tree, rows)
    model = ss.find_bins(rows, "age", "y")
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)
    night = pl.DataFrame({"age": [30], "seen": [noon]})
    database.run("CREATE TABLE moments (seen TIMESTAMP NULL, age_bin INT, UNIQUE KEY (age_bin))")
    options = {"output_table": "moments", "keep": "seen", "value": "bin", "if_exists": "append"}
    model.predict(night, database.url, **options)
    assert database.run("SELECT unix_timestamp(seen) FROM moments") == [(noon.timestamp(),)]
    with pytest.raises(ss.DataError, match="cannot hold"):
        model.predict(night.with_columns(seen=noon.replace(tzinfo=None)), database.url, **options)
    database.run("CREATE TABLE child (bin INT, FOREIGN KEY (bin) REFERENCES moments (age_bin))")
    for table, why in ((view, "it is a view"), ("moments", "a foreign key")):
        with pytest.raises(ss.UsageError, match=why):
            model.predict(night, database.url, output_table=table, if_exists="replace")
    # An open writer holds up no scoring.
    with database.server.connect(autocommit=False) as writer:
        writer.query(f"UPDATE {name} SET age = 0")
        for _ in range(2):
            options = {"table": view, "output_table": "unlocked", "if_exists": "append"}
            model.predict(database.url, database.url, **options)
    assert database.run("SELECT count(*) FROM unlocked WHERE age > 0") == [(2 * len(rows),)]


@only("postgres")
def test_what_is_particular_to_postgres(database, tree, rows):
    name, view = loaded(database, tree, rows)
    database.run(f"DROP VIEW {view}")
    select = f"SELECT score, age, region FROM {name}"
    database.run(f"CREATE TABLE scored_row AS {select} LIMIT 0")
    database.run(
        "CREATE FUNCTION hidden() RETURNS SETOF scored_row LANGUAGE plpgsql "
        f"AS $$ BEGIN RETURN QUERY EXECUTE reverse('{select[::-1]}'); END $$"
    )
    options = {"query": "SELECT * FROM hidden()", "if_exists": "replace", "keep": "age"}
    with pytest.raises(ss.UsageError, match="so it may be the source"):
        tree.predict(database.url, database.url, output_table=name, **options)
    assert database.run(f"SELECT count(*) FROM {name}") == [(len(rows),)]
    with pytest.raises(ss.UsageError, match="at most 63 bytes"):
        tree.predict(rows.rename({"id": "é" * 32}), database.url, output_table=database.new())
    with pytest.raises(ss.DataError, match="the time 24:00"):
        tree.predict(database.url, query=f"SELECT *, TIME '24:00' AS t FROM ({select}) AS own")


def test_values_that_no_table_holds_are_named(database, tree, rows):
    connection = duckdb.connect()
    connection.register("people", rows.to_arrow())
    for value in (
        "DATE 'infinity'",
        "TIMESTAMP '-infinity'",
        "170141183460469231731687303715884105727",
    ):
        source = connection.sql(f"SELECT *, {value} AS odd FROM people")
        with pytest.raises(ss.DataError, match="column 'odd'"):
            tree.predict(source, database.url, output_table=database.new())


def test_a_source_in_the_models_place_is_refused_without_the_password(cli):
    result = cli("check", "postgresql://reader:secret@/db", "model.json", status=2)
    assert "not a postgresql:// URL" in result.stderr and "secret" not in result.stderr
