"""Every type that Parquet, Arrow and pandas store means the same on each engine."""

import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsplit as ss

Y = [0, 0, 1, 1]
NUMBERS, WORDS = [60, 120, 121, 127], ["a", "a", "b", "c"]
MOMENTS = [datetime(2024, 1, 1, hour) for hour in range(4)]
ARROW = [
    *(pa.array(NUMBERS, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    pa.array([2**64 - n for n in (4, 3, 2, 1)], pa.uint64()),
    *(pa.array(np.array([0.1, 0.2, 0.3, 0.4], kind)) for kind in ("f2", "f4", "f8")),
    *(
        pa.array([Decimal(n) / 100 for n in NUMBERS], kind(9, 2))
        for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    ),
    pa.array([False, False, True, True]),
    *(pa.array(WORDS, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    pa.array(WORDS).dictionary_encode(),
    pa.array(NUMBERS).dictionary_encode(),
    *(pa.array(WORDS, kind) for kind in (pa.binary(), pa.large_binary(), pa.binary(1))),
    pa.array([uuid.UUID(int=n // 2).bytes for n in range(4)], pa.uuid()),
    pa.array(["1", "1", "2", "2"], pa.json_()),
    *(pa.array([date(1969, 12, 20 + n) for n in range(4)], k) for k in (pa.date32(), pa.date64())),
    *(
        pa.array([time(n) for n in range(4)], kind)
        for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"))
    ),
    *(
        pa.array(MOMENTS, pa.timestamp(unit, zone))
        for unit in ("s", "ms", "us", "ns")
        for zone in (None, "Asia/Tokyo", "+05:30")
    ),
    *(pa.array(NUMBERS, pa.duration(unit)) for unit in ("s", "ms", "us")),
    pa.array([n * 1_000 for n in NUMBERS], pa.duration("ns")),
]
PANDAS = {
    "nullable": pd.array([1, 2, 3, None], "Int64"),
    "text": pd.array(WORDS, "string"),
    "bands": pd.cut([1, 2, 8, 9], [0, 5, 10]),
    "coded": pd.Categorical([1, 3, 2, 2]),
    "period": pd.period_range("2024-01", periods=4, freq="M"),
    "zoned": pd.DatetimeIndex(MOMENTS, tz="+05:30"),
    "gap": pd.to_timedelta(NUMBERS, "s"),
}
UNUSABLE = [pa.nulls(4), pa.array([[1]] * 4), pa.array([{"a": 1}] * 4)]
ENGINES = ("duckdb", "polars")


def stored(folder, column, **options):
    table = pa.table({"x": column, "plain": [1, 2, 3, 4], "y": Y})
    pq.write_table(table, folder / "rows.parquet", **options)
    return table, folder / "rows.parquet"


@pytest.mark.parametrize("column", ARROW, ids=lambda column: str(column.type))
def test_arrow_types(tmp_path, column, capfd):
    table, path = stored(tmp_path, column)
    found = [ss.best_split(path, "x", "y", engine=engine) for engine in ENGINES]
    assert found[0].to_dict() == found[1].to_dict()
    assert sorted(branch.counts for branch in found[0].branches) == [[0, 2], [2, 0]]
    rows = duckdb.read_parquet(str(path))
    for branch in found[0].branches:
        assert rows.filter(branch.sql).sum("y").fetchall() == [(branch.counts[1],)]
        assert rows.filter(branch.sql).count("*").fetchall() == [(2,)]
    for engine in ENGINES:
        tree = ss.grow_tree(table, "y", features="x", engine=engine)
        assert tree.predict(path)["prediction"].to_list() == Y
        assert tree.predict(table)["prediction"].to_pylist() == Y
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("column", ARROW + UNUSABLE, ids=lambda column: str(column.type))
def test_an_unused_column_never_matters(tmp_path, column, engine, capfd):
    for source in stored(tmp_path, column):
        assert ss.best_split(source, "plain", "y", engine=engine).threshold == 2.5
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_types(tmp_path, name, engine):
    frame = pd.DataFrame({"x": PANDAS[name], "y": Y})
    split = ss.best_split(frame, "x", "y", engine=engine)
    assert split.gain == 1
    assert list(ss.grow_tree(frame, "y", engine=engine).predict(frame)["prediction"]) == Y
    # pandas cannot write its own bands to Parquet.
    if name != "bands":
        frame.to_parquet(tmp_path / "rows.parquet")
        on_each = [ss.best_split(tmp_path / "rows.parquet", "x", "y", engine=e) for e in ENGINES]
        assert on_each[0] == on_each[1]


def test_seconds_are_seconds(tmp_path, engine):
    _, path = stored(tmp_path, pa.array([60, 120, 180, 240], pa.duration("s")))
    assert ss.best_split(path, "x", "y", engine=engine).threshold == timedelta(seconds=150)


def test_int96_holds_the_end_of_time(tmp_path, engine):
    moments = pa.array([*MOMENTS[:3], datetime(9999, 12, 31)])
    _, path = stored(tmp_path, moments, use_deprecated_int96_timestamps=True, store_schema=False)
    assert ss.best_split(path, "x", "y", engine=engine).threshold == datetime(2024, 1, 1, 1, 30)


def test_where_has_one_meaning(engine):
    frame = pl.DataFrame({"f": [2.5, 3, 4, 1], "y": Y})
    for threads in (None, 1):
        options = {"engine": "auto" if threads else engine, "threads": threads}
        assert ss.best_split(frame, "f", "y", where="round(f) > 2", **options).rows == 3


def test_predict_takes_a_batch_whose_column_is_wholly_missing(people):
    tree = ss.grow_tree(people, "y")
    batch = people.head(5).with_columns(
        score=pl.lit(None, pl.Float64), region=pl.lit(None, pl.String)
    )
    untyped = batch.to_pandas().assign(score=None, region=np.nan)
    assert list(tree.predict(untyped)["leaf"]) == list(tree.predict(batch)["leaf"])
