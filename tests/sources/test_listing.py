"""No row or file is lost or added in silence."""

import polars as pl
import pytest

import streamsplit as ss

ROWS = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        ROWS.write_parquet(folder / name)


def groups(folder, **options):
    return [split.group["k"] for split in ss.best_splits(folder, "x", "y", by="k", **options)]


def test_a_stored_partition_column_decides(tmp_path, engine):
    rows = ROWS.join(pl.DataFrame({"k": ["", "a", "b"]}), how="cross")
    rows.write_parquet(tmp_path, partition_by="k")
    assert groups(tmp_path, where="k <> 'a'", engine=engine) == ["", "b"]


@pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
@pytest.mark.parametrize(
    ("written", "read"), [(["00501", "501"], ["00501", "501"]), (["1", "NULL"], [1, None])]
)
def test_partition_values(tmp_path, engine, written, read):
    write(tmp_path, *(f"k={value}/a.parquet" for value in written))
    assert groups(tmp_path, engine=engine) == read


def test_every_parquet_file_counts_whatever_its_name(tmp_path, engine):
    write(tmp_path, "a.parquet", "b.PARQUET", "c.parquet.gzip", "d.c000")
    assert ss.best_split(tmp_path, "x", "y", engine=engine).rows == 16


def test_a_damaged_file_is_named(tmp_path, engine):
    write(tmp_path, "a.parquet", "b.parquet", "c.parquet")
    data = (tmp_path / "b.parquet").read_bytes()
    (tmp_path / "b.parquet").write_bytes(data[:4] + bytes(40) + data[44:])
    with pytest.raises(ss.StreamsplitError, match=r"b\.parquet"):
        ss.best_split(tmp_path, "x", "y", engine=engine)


def test_a_hudi_table_is_refused(tmp_path):
    write(tmp_path, "a.parquet")
    (tmp_path / ".hoodie").mkdir()
    with pytest.raises(ss.StreamsplitError, match="Hudi"):
        ss.best_split(tmp_path / "*.parquet", "x", "y")


def test_no_output_joins_its_source(people, tmp_path):
    (tmp_path / "day=1").mkdir()
    people.write_parquet(tmp_path / "day=1/0.parquet")
    tree = ss.grow_tree(people, "y")
    for source in (tmp_path, tmp_path / "day=*", tmp_path / "*/*.parquet", tmp_path / "**"):
        with pytest.raises(ss.UsageError, match="would be read as part of it"):
            tree.predict(source, tmp_path / "day=1/scored.parquet")
    tree.predict(tmp_path / "*/*.parquet", tmp_path / "_scored.parquet")
    tree.predict(tmp_path, tmp_path / "day=1/_scored.parquet")
    assert len(tree.predict(tmp_path)) == len(people)
