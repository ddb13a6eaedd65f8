import datetime as dt
import math
from collections import Counter
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsplit as ss
from streamsplit import (
    DataError,
    SourceChangedError,
    StreamsplitError,
    StreamsplitWarning,
    best_split,
)
from streamsplit.search import rounds


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.fixture
def lake(tmp_path):
    """Under a folder that looks like a partition, and with the litter that Spark leaves."""
    root = tmp_path / "x=9" / "lake"
    write(root / "day=2024-01-01/rate=1.5/a.parquet", x=[1, 2], y=[0, 0])
    write(root / "day=2024-01-03/rate=10/b.parquet", x=[3, 4], y=[1, 1])
    write(root / "day=2024-01-03/rate=__HIVE_DEFAULT_PARTITION__/c.parquet", x=[5], y=[1])
    for litter in (
        "_temporary/0/part.parquet",
        ".hidden.parquet",
        "day=2024-01-01/.staging/d.parquet",
    ):
        write(root / litter, x=[0], y=[1])
    (root / "_SUCCESS").touch()
    return root


def test_folders_globs_and_lists(lake, engine):
    for source in (
        lake,
        lake / "**/*.parquet",
        [lake / "day=2024-01-01", lake / "day=2024-01-03", lake],
    ):
        split = best_split(source, "x", "y", engine=engine)
        assert (split.threshold, split.rows, split.gain > 0.97) == (2.5, 5, True)


def test_partitions_are_features_groups_and_filters(lake, engine):
    assert best_split(lake, "day", "y", engine=engine).threshold == dt.date(2024, 1, 2)
    assert best_split(lake, "rate", "y", engine=engine).threshold == 5.75
    groups = ss.best_splits(lake, "x", "y", by="rate", engine=engine)
    assert [(split.group["rate"], split.rows) for split in groups] == [(1.5, 2), (10, 2), (None, 1)]
    assert best_split(lake, "x", "y", where="rate > 2 OR x = 1", engine=engine).rows == 3


def test_a_filter_skips_partitions_unread(lake, engine):
    (lake / "day=2024-01-01/rate=1.5/a.parquet").write_bytes(b"PAR1\x15 broken")
    assert best_split(lake, "x", "y", where="day > '2024-01-02' AND x < 5", engine=engine).rows == 2
    with pytest.raises(DataError, match=r"a\.parquet is cut off"):
        best_split(lake, "x", "y", engine=engine)


@pytest.mark.parametrize(
    ("one", "other", "ends"),
    [
        (pa.array([1]), pa.array([1.4]), (1, 1.4)),
        (pa.array([-1], pa.int8()), pa.array([2**32 - 1], pa.uint32()), (-1, 2**32 - 1)),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64()), (-1, 2**64 - 1)),
        (pa.array([0.5], pa.float32()), pa.array([0.5000000001]), (0.5, 0.5000000001)),
        (
            pa.array([Decimal("1.5")]),
            pa.array([Decimal("10.255")]),
            (Decimal("1.5"), Decimal("10.255")),
        ),
        (
            pa.array([0], pa.timestamp("ms")),
            pa.array([1], pa.timestamp("us")),
            (dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, 0, 0, 0, 1)),
        ),
    ],
)
def test_types_widen_where_nothing_is_lost(tmp_path, engine, one, other, ends):
    write(tmp_path / "a.parquet", x=one, y=[0])
    write(tmp_path / "b.parquet", y=[1], x=other)
    split = best_split(tmp_path, "x", "y", engine=engine)
    assert (split.lower, split.upper) == ends


@pytest.mark.parametrize(
    ("one", "other"), [([1], ["2"]), ([2**53 + 1], [0.5]), ([dt.date.today()], [1])]
)
def test_types_that_clash_name_both_files(tmp_path, engine, one, other):
    write(tmp_path / "a.parquet", x=one, y=[0])
    write(tmp_path / "b.parquet", x=other, y=[1])
    with pytest.raises(DataError, match=r"a\.parquet.*b\.parquet"):
        best_split(tmp_path, "x", "y", engine=engine)


def test_an_absent_column_is_missing(tmp_path, engine):
    write(tmp_path / "a.parquet", y=[1, 1])
    write(tmp_path / "b.parquet", x=[1, 2], y=[0, 0])
    with pytest.warns(StreamsplitWarning, match=r"'x' is absent from .*a\.parquet"):
        assert best_split(tmp_path, "x", "y", engine=engine).kind == "missing"


def test_nan_that_statistics_leave_out(tmp_path, engine, tiny_budget):
    path = write(tmp_path / "a.parquet", x=[1.0, 2.0, math.nan], y=[0, 1, 1])
    assert [b.counts for b in best_split(path, "x", "y", engine=engine).branches] == [
        [1, 0],
        [0, 2],
    ]
    assert best_split(path, "x", "y", engine=engine, where="x <= 5").rows == 2


@pytest.mark.parametrize(
    "name", ["a[1].parquet", "a*.parquet", "it's 100%.parquet", "a?.parquet", "é\x1b[0m.parquet"]
)
def test_a_path_is_not_a_pattern(tmp_path, engine, name):
    write(tmp_path / "a1.parquet", x=[7, 8], y=[0, 1])
    assert (
        best_split(write(tmp_path / name, x=[1, 2], y=[0, 1]), "x", "y", engine=engine).to_dict()[
            "rows"
        ]
        == 2
    )
    assert best_split(tmp_path / name, "x", "y", engine=engine).threshold == 1.5


def test_names_that_engines_would_confuse(tmp_path, engine):
    names = ["x", "X", "*", "^x.*$", "c1", "file_row_number", "a.b"]
    path = write(
        tmp_path / "a.parquet", **{name: [i, i + 1] for i, name in enumerate(names)}, y=[0, 1]
    )
    for position, name in enumerate(names):
        assert best_split(path, name, "y", engine=engine).lower == position
    for name in ("user", "filename"):
        with pytest.raises(ss.UsageError, match="no column named"):
            best_split(path, name, "y", engine=engine)


def test_the_files_of_a_delta_table_are_refused(tmp_path):
    write(tmp_path / "a.parquet", x=[1], y=[0])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match="deleted rows"):
        best_split(tmp_path / "*.parquet", "x", "y")


def test_a_file_that_changes_between_rounds(tmp_path, people, small_budget, monkeypatch, engine):
    path, finish = tmp_path / "a.parquet", rounds._stream_edges
    people.write_parquet(path)

    def change_then_finish(*arguments):
        people.with_columns(pl.col("score") + 1e-9).write_parquet(path)
        finish(*arguments)

    monkeypatch.setattr(rounds, "_stream_edges", change_then_finish)
    with pytest.raises(SourceChangedError, match=r"a\.parquet changed"):
        best_split(path, "score", "y", engine=engine)


def test_a_query_whose_rows_change_between_rounds(small_budget):
    query = "SELECT random() AS x, range % 2 AS y FROM range(50000)"
    with pytest.raises(SourceChangedError):
        best_split(duckdb.connect(), "x", "y", query=query, engine="duckdb")


@pytest.mark.slow
def test_public_files_give_the_values_that_pyarrow_reads(shared, engine):
    may_refuse = {"byte_stream_split_extended.gzip.parquet", "int96_from_spark.parquet"}
    compared = 0
    for path in sorted((shared / "parquet").glob("*.parquet")):
        table = pq.read_table(path, coerce_int96_timestamp_unit="us")
        for name, column in zip(table.column_names, table.columns, strict=True):
            kinds = (
                pa.types.is_integer,
                pa.types.is_floating,
                pa.types.is_decimal,
                pa.types.is_temporal,
            )
            if not any(is_kind(column.type) for is_kind in kinds):
                continue
            try:
                found = ss.grow_tree({"x": [0], "y": [0]}, "y").predict(path, engine=engine)[name]
            except StreamsplitError:
                assert path.name in may_refuse, (path.name, name)
                continue
            if pa.types.is_timestamp(column.type):
                found, column = (
                    found.dt.epoch("us"),
                    column.cast(pa.timestamp("us")).cast(pa.int64()),
                )
            assert tally(found.to_list()) == tally(column.to_pylist()), (path.name, name)
            compared += 1
    assert compared > 80


def tally(values):
    return Counter(None if value != value else value for value in values)
