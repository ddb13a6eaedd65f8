import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamsplit import DataError, UsageError, best_split, grow_tree

DATA = {"x": [4, 1, 3, 2], "y": [1, 0, 1, 0]}


@pytest.mark.parametrize("engine", ["auto", "duckdb", "polars"])
@pytest.mark.parametrize(
    "make",
    [
        dict,
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        pa.table,
        pa.record_batch,
        lambda data: pa.table(data).to_reader(),
        lambda data: pd.DataFrame(data, dtype=object),
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda data: {name: np.array(values) for name, values in data.items()},
        lambda data: duckdb.connect().from_arrow(pa.table(data)),
    ],
)
def test_every_kind_of_frame(make, engine):
    split = best_split(make(DATA), "x", "y", engine=engine)
    assert (split.lower, split.upper, split.gain, split.classes) == (2, 3, 1, [0, 1])


@pytest.mark.parametrize(
    ("x", "ends"),
    [
        (pd.Series([1] * 5_000 + [1.5], dtype=object), (1, 1.5)),
        ([1, 1, 1.5], (1, 1.5)),
        ([2**70, 2**70 + 1], (2**70, 2**70 + 1)),
        ([1, Decimal("1.25")], (1, Decimal("1.25"))),
        (pd.Series([1, pd.NA, 2], dtype="Int64"), (1, 2)),
        (np.ma.array([1, 9, 2], mask=[0, 1, 0]), (1, 2)),
        (np.array([1, np.nan, 2]), (1, 2)),
        (np.array([1, 2], dtype=np.float16), (1, 2)),
        (
            np.array(["2020-01-01", "2020-01-03"], dtype="datetime64[D]"),
            (dt.date(2020, 1, 1), dt.date(2020, 1, 3)),
        ),
        (pd.to_datetime([1, 2], unit="ns"), (np.datetime64(1, "ns"), np.datetime64(2, "ns"))),
        ([dt.timedelta(1), dt.timedelta(2)], (dt.timedelta(1), dt.timedelta(2))),
    ],
)
def test_values_are_not_cut_to_fit(x, ends, engine):
    split = best_split({"x": x, "y": np.arange(len(x)) // (len(x) - 1)}, "x", "y", engine=engine)
    assert (split.lower, split.upper) == ends


def test_plain_arrays_give_what_an_engine_gives():
    random = np.random.default_rng(0)
    x = np.where(random.random(500) < 0.1, np.nan, random.normal(size=500).round(1))
    for y in (random.integers(0, 3, 500), np.where(x > 1, np.nan, x > 0)):
        assert best_split({"x": x, "y": y}, "x", "y") == best_split(
            {"x": x, "y": y}, "x", "y", engine="duckdb"
        )


def test_pandas_categories_and_number_names():
    frame = pd.DataFrame({0: pd.Categorical(["a", "b", None]), 1: ["u", "v", "v"]})
    assert [b.counts for b in best_split(frame, 0, 1).branches] == [[1, 0], [0, 2]]


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ({"x": [1, "a"], "y": [0, 1]}, DataError, "no one type"),
        ({"x": [0.5, 2**53 + 1], "y": [0, 1]}, DataError, "too big for a float"),
        ({"x": [1], "y": [0, 1]}, DataError, "differ in length"),
        ({"x": 1, "y": [0]}, UsageError, "not a sequence"),
        (np.zeros((2, 2)), UsageError, "cannot read a ndarray"),
    ],
)
def test_bad_frames(source, error, message):
    with pytest.raises(error, match=message):
        best_split(source, "x", "y")


@pytest.mark.parametrize("form", [pd.DataFrame, dict, lambda own: {n: list(own[n]) for n in own}])
def test_a_gap_in_numpy_is_null_to_the_users_sql(form):
    rows = form({"age": np.array([10, 70, np.nan, np.nan, 80]), "y": np.array([0, 1, 0, 1, 0])})
    for test, size in (("age > 60", 2), ("age IS NULL", 2), ("age IS NOT NULL", 3)):
        assert best_split(rows, "age", "y", where=test).rows == size
        assert best_split(rows, "age", "y", query=f"FROM source WHERE {test}").rows == size
        assert grow_tree(rows, "y", holdout=test).holdout[0].rows == size
