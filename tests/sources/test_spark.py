import json
import logging
import math
import re

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamsplit import (
    EngineError,
    StreamsplitError,
    StreamsplitWarning,
    UsageError,
    best_split,
    grow_tree,
)
from tests import servers

pytestmark = pytest.mark.servers


@pytest.fixture
def path(people, tmp_path):
    people.write_parquet(tmp_path / "people.parquet")
    return str(tmp_path / "people.parquet")


def essence(split):
    return split.threshold, split.gain, [branch.counts for branch in split.branches]


def test_paths_and_catalog_tables_use_the_active_session(spark, people, path, tmp_path):
    expected = essence(best_split(people, "score", "y", where="age > 30"))
    spark.read.parquet(path).createOrReplaceTempView("people")
    people.write_csv(tmp_path / "people.csv")
    people.write_parquet(tmp_path / "lake", partition_by="y")
    before = spark.catalog.listTables(), spark.conf.getAll
    for source, options in (
        (path, {}),
        (tmp_path / "people.csv", {}),
        (tmp_path / "lake", {}),
        ([], {"table": "people"}),
        (spark, {"query": "SELECT * FROM people"}),
    ):
        assert (
            essence(best_split(source, "score", "y", engine="spark", where="age > 30", **options))
            == expected
        )
    with pytest.raises(UsageError, match="nobody"):
        best_split([], "score", "y", engine="spark", table="nobody")
    assert (spark.catalog.listTables(), spark.conf.getAll) == before


def test_the_driver_receives_few_rows(spark, caplog):
    caplog.set_level(logging.INFO, "streamsplit")
    frame = spark.range(2_000_000).selectExpr("sin(id) AS x", "sin(id) + cos(id * 7) > 0.3 AS y")
    assert best_split(frame, "x", "y").rows == 2_000_000
    assert 0 < max(map(int, re.findall(r"received (\d+) rows", caplog.text))) <= 50_000


def test_nan_that_statistics_leave_out(spark, tmp_path, tiny_budget):
    pq.write_table(pa.table({"x": [1.0, 2.0, math.nan], "y": [0, 1, 1]}), tmp_path / "a.parquet")
    split = best_split(tmp_path / "a.parquet", "x", "y", engine="spark")
    frame = spark.read.parquet(str(tmp_path / "a.parquet"))
    assert (
        [frame.filter(b.sql).count() for b in split.branches]
        == [b.rows for b in split.branches]
        == [1, 2]
    )


def test_a_collation_merges_no_labels(spark):
    frame = spark.sql(
        "SELECT x COLLATE UTF8_LCASE AS x, y FROM VALUES ('a', 0), ('A', 0), ('A', 1) AS t(x, y)"
    )
    with pytest.warns(StreamsplitWarning, match="only in case"):
        split = best_split(frame, "x", "y")
    assert (
        [frame.filter(b.sql).count() for b in split.branches]
        == [b.rows for b in split.branches]
        == [2, 1]
    )


def test_nanoseconds_get_a_clear_error(spark, tmp_path):
    pq.write_table(
        pa.table({"x": pa.array([1, 2], pa.timestamp("ns")), "y": [0, 1]}), tmp_path / "a.parquet"
    )
    with pytest.raises(StreamsplitError, match=r"nanosecond|NANOS"):
        best_split(tmp_path / "a.parquet", "x", "y", engine="spark")


def test_predict_keeps_rows_on_the_cluster(spark, people, path):
    tree = grow_tree(people, "y")
    assert (
        pl.DataFrame(tree.predict(spark.read.parquet(path)).toArrow()).rows()
        == tree.predict(people).rows()
    )


def test_spark_connect(spark, spark_port, people, path, cli):
    query = f"SELECT * FROM parquet.`{path}`"
    result = cli.in_new_process(
        "best",
        f"sc://127.0.0.1:{spark_port}",
        "--query",
        query,
        "-x",
        "score",
        "-y",
        "y",
        "--strategy",
        "prune",
        "--format",
        "json",
    )
    assert json.loads(result.stdout) == best_split(people, "score", "y", dialect="spark").to_dict()
    assert result.stderr == ""


def test_a_refused_connection():
    with pytest.raises(EngineError, match="cannot connect"):
        best_split(f"sc://127.0.0.1:{servers.free_port()}", "x", "y", table="t")


def test_the_command_starts_a_local_session(people, path, cli, tmp_path):
    result = cli.in_new_process(
        "best",
        path,
        "--engine",
        "spark",
        "-x",
        "age",
        "-y",
        "y",
        "--format",
        "sql",
        env={"SPARK_LOCAL_IP": "127.0.0.1"},
    )
    assert result.stdout.strip() == best_split(people, "age", "y").to_sql("spark")
    assert sorted(item.name for item in tmp_path.iterdir()) == ["people.parquet", "scratch"]
