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


@pytest.mark.parametrize("codes", [["1.10", "1.1"], ["12E3", "7"], ["007", "7"]])
@pytest.mark.parametrize("query", [None, "SELECT sku, x + 0 AS x FROM source"])
def test_codes_that_a_number_would_change_stay_text(model, tmp_path, codes, query):
    (tmp_path / "a.csv").write_text("x,sku\n1,{}\n4,{}\n".format(*codes))
    model.predict(tmp_path / "a.csv", tmp_path / "a.parquet", query=query)
    assert pl.read_parquet(tmp_path / "a.parquet")["sku"].to_list() == codes


@pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
@pytest.mark.parametrize("where", [(), ("--where", "x IS NOT NULL OR y = 1")])
def test_text_to_text_returns_each_cell_as_it_was_written(cli, where):
    for cells in [
        ("02134", "02139", "10001", "NA"),
        ("0.50%", "1.00%", "7.25%", "9%"),
        ("01/02/2020", "13/02/2020", "01/03/2020", "02/03/2020"),
        (" No", "NO ", "Yes", "YES"),
    ]:
        others = ('"-1,200.50"', "-3.5%", "+44 20 7946 0958", " n/a ")
        lines = [f"{x},{y},{other}" for x, y, other in zip(cells, ROWS["y"], others, strict=True)]
        (cli.folder / "a.csv").write_text("\n".join(["x,y,other", *lines]))
        cli("tree", "a.csv", "-x", "x", "-y", "y", "--na", "n/a", "-o", "tree.json")
        scored = cli("predict", "tree.json", "a.csv", *where).stdout.splitlines()[1:]
        assert [line.rsplit(",", 4)[0] for line in scored] == lines
        assert [line.split(",")[-3] for line in scored] == ["0", "0", "1", "1"]


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_a_row_comes_out_for_each_that_goes_in(model, tmp_path):
    pl.DataFrame({"x": [1, None, 4, None]}).write_csv(tmp_path / "a.csv")
    assert model.predict(tmp_path / "a.csv")["flagged"].to_list() == [False, False, True, False]
    tree = ss.grow_tree({"a": [1, 1, 2, 2], "b": [1, 2, 1, 2], "y": [0, 1, 1, 1]}, "y")
    pl.DataFrame({"a": [1, None, 2], "b": [1, None, 2]}).write_csv(tmp_path / "b.csv")
    assert tree.predict(tmp_path / "b.csv")["a"].to_list() == [1, None, 2]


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
