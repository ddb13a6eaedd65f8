"""What `predict` only copies stays as it was."""

import os
import uuid

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsplit as ss

ROWS = {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}


@pytest.fixture
def model(cli):
    cutoff = ss.find_cutoff(ROWS, "x", "y")
    cutoff.save(cli.folder / "cutoff.json")
    return cutoff


@pytest.mark.parametrize("options", [{}, {"engine": "polars"}, {"where": "x > 0"}])
def test_parquet_columns_keep_their_types(model, tmp_path, options):
    numbers = [1, 2, None, 4]
    kept = {
        "paris": pa.array(numbers, pa.timestamp("us", "Europe/Paris")),
        "offset": pa.array(numbers, pa.timestamp("ms", "+05:30")),
        "naive": pa.array(numbers, pa.timestamp("ms")),
        "clock": pa.array(numbers, pa.time32("ms")),
        "wait": pa.array(numbers, pa.duration("s")),
        "half": pa.array(numbers, pa.float32()).cast(pa.float16()),
        "kind": pa.array(["a", "b", None, "a"]).dictionary_encode(),
        "code": pa.array([b"ab", b"cd", None, b"ef"], pa.binary(2)),
        "id": pa.array([n and uuid.UUID(int=n).bytes for n in numbers], pa.uuid()),
        "visits": pa.array([[1]] * 4, pa.list_(pa.timestamp("us", "Asia/Tokyo"))),
        "last": pa.array([{"at": 1}] * 4, pa.struct({"at": pa.timestamp("us", "Asia/Tokyo")})),
        "pair": pa.array([[1, 2]] * 4, pa.list_(pa.int8(), 2)),
    }
    pq.write_table(pa.table(ROWS | kept), tmp_path / "in.parquet")
    model.predict(tmp_path / "in.parquet", tmp_path / "out.parquet", **options)
    before, after = (pq.read_table(tmp_path / name) for name in ("in.parquet", "out.parquet"))
    for name in kept:
        assert after[name].type == before[name].type
        assert after[name].to_pylist() == before[name].to_pylist()
    assert after["flagged"].to_pylist() == [False, False, True, True]


def test_a_filter_sees_types_where_the_copy_is_as_written(model, cli):
    (cli.folder / "rows.csv").write_text("x,age\n1,007\n\n2,100\n3,9.50\n4,NA\n")
    done = cli("predict", "cutoff.json", "rows.csv", "--where", "age<24")
    assert done.stdout == "x,age,flagged\n1,007,false\n3,9.50,true\n"


@pytest.mark.parametrize(
    "command",
    [
        ("predict", "cutoff.json", "rows.csv"),
        ("counts", "rows.csv", "-x", "key", "-y", "y", "--format", "csv"),
        ("impurity", "rows.csv", "-y", "y", "--by", "key", "--format", "csv"),
    ],
)
def test_the_guard_is_announced_and_can_be_turned_off(model, cli, command):
    (cli.folder / "rows.csv").write_text("key,x,y\n-Nx1a,1,0\nb,4,1\n")
    guarded = cli(*command)
    assert "'-Nx1a" in guarded.stdout
    assert guarded.stderr.count("--raw-csv") == 1
    raw = cli(*command, "--raw-csv")
    assert (raw.stdout, raw.stderr) == (guarded.stdout.replace("'", ""), "")


def test_raw_csv_is_refused_for_parquet(model, tmp_path):
    with pytest.raises(ss.UsageError, match="is for CSV"):
        model.predict(ROWS, tmp_path / "a.parquet", raw_csv=True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_no_damaged_file(model, tmp_path, engine):
    pq.write_table(pa.table({"x": range(100_000)}), tmp_path / "in.parquet")
    (tmp_path / "out.parquet").symlink_to("/dev/full")
    with pytest.raises(ss.EngineError, match=r"cannot write .*out.parquet: No space"):
        model.predict(tmp_path / "in.parquet", tmp_path / "out.parquet", engine=engine)


def test_codes_that_one_number_would_merge_get_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("x,sku\n1,1.10\n4,1.1\n")
    cutoff = ss.find_cutoff({"x": [1, 4], "y": [0, 1]}, "x", "y")
    with pytest.warns(ss.StreamsplitWarning, match="'sku' has 1.1 with and without a zero"):
        cutoff.predict(tmp_path / "a.csv")
    assert cutoff.predict(tmp_path / "a.csv", categorical="sku")["sku"].to_list() == ["1.10", "1.1"]


def test_a_column_that_is_not_kept_takes_no_name():
    cutoff = ss.find_cutoff({"x": [1, 4], "y": [0, 1]}, "x", "y")
    assert cutoff.predict({"x": [1], "flagged": [1]}, keep="x").columns == ["x", "flagged"]


@pytest.mark.parametrize(
    ("kind", "finite"), [("DATE", "2020-01-02"), ("TIMESTAMP", "2020-01-02T03:04:05.000000")]
)
def test_infinite_dates_pass_through_to_csv(tmp_path, kind, finite):
    cutoff = ss.find_cutoff({"x": [1, 4], "y": [0, 1]}, "x", "y")
    cells = ["infinity", "-infinity", finite, None]
    listed = ", ".join("NULL" if cell is None else f"'{cell}'" for cell in cells)
    source = duckdb.sql(f"SELECT 1 AS x, CAST(unnest([{listed}]) AS {kind}) AS until")
    cutoff.predict(source, tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["until"].to_list() == cells
