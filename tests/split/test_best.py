import logging
import math
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from streamsplit import DataError, UsageError, best_split, best_splits, limits
from tests import oracle

PAIRS = [0, 0, 1, 1]
CASES = {
    "beyond float32": ([1700000001, 1700000002, 1700000003, 1700000004], PAIRS, 1, 1700000002.5),
    "midpoint overflows": ([1e308, 1.2e308, 1.6e308, 1.7e308], PAIRS, 1, 1.2e308 / 2 + 0.8e308),
    "midpoint rounds up": (
        [1.0000000000000002] * 2 + [1.0000000000000004] * 2,
        PAIRS,
        1,
        1.0000000000000002,
    ),
    "repeated values": ([0.1, 0.1, 0.2, 0.2], PAIRS, 1, 0.15000000000000002),
    "small values": ([0.0011, 0.0012, 0.0016, 0.0017], PAIRS, 1, 0.0014),
    "constant plus missing": ([7, 7, 7, None, None], [0, 0, 0, 1, 1], 0.9709505944546687, None),
    "missing alone": ([1, 2, 3, None, None], [0, 0, 0, 1, 1], 0.9709505944546687, None),
    "missing label": ([1, 2, 3, 4, 5, 6], [*PAIRS, None, None], 1, 2.5),
    "pure halves": (list(range(1, 9)), [0] * 4 + [1] * 4, 1, 4.5),
    "missing is informative": (
        [1] * 4 + [None] * 4,
        [0, 0, 0, 1, 0, 1, 1, 1],
        0.18872187554086714,
        None,
    ),
    "rare tail": (list(range(1, 101)), [0] * 99 + [1], 0.08079313589591117, 99.5),
}


@pytest.mark.parametrize("strategy", ["auto", "prune", "full"])
@pytest.mark.parametrize("case", CASES)
def test_cases_that_other_finders_get_wrong(case, engine, strategy):
    x, y, gain, threshold = CASES[case]
    split = best_split({"x": x, "y": y}, "x", "y", engine=engine, strategy=strategy)
    expected = oracle.best_threshold(x, y)
    assert (split.kind, split.threshold) == ("threshold" if threshold else "missing", threshold)
    assert (split.lower, split.upper, split.dropped) == (
        expected.lower,
        expected.upper,
        y.count(None),
    )
    assert split.gain == pytest.approx(gain, abs=1e-15)
    if threshold:
        shown = Decimal(str(split).splitlines()[0].removeprefix("x <= "))
        assert split.lower <= type(threshold)(shown) < split.upper
        at_threshold = (
            f"SELECT {split.branches[0].sql} FROM (SELECT CAST('{threshold!r}' AS DOUBLE) AS x)"
        )
        assert duckdb.sql(at_threshold).fetchall() == [(True,)]


def test_the_documented_fields():
    split = best_split({"x": range(1, 9), "y": [0, 0, 0, 1, 0, 1, 1, 1]}, "x", "y")
    gain = pytest.approx(0.5487949406953986, abs=1e-15)
    assert split.to_dict() == {
        **{"feature": "x", "kind": "threshold", "criterion": "entropy", "missing": "right"},
        **{"threshold": 3.5, "lower": 3, "upper": 4, "gain": gain, "score": gain, "exact": True},
        **{"classes": [0, 1], "rows": 8, "dropped": 0},
        "branches": [
            {"sql": '"x" <= 3.5', "counts": [3, 0]},
            {"sql": '"x" > 3.5 OR "x" IS NULL', "counts": [1, 4]},
        ],
    }
    assert repr(split) == "Split(x <= 3.5, gain=0.548795, counts=[[3, 0], [1, 4]])"


def test_no_split_is_falsy_and_says_why():
    split = best_split({"x": [42] * 3, "y": [1, 0, 1]}, "x", "y")
    assert not split
    assert (split.kind, split.branches, split.rows) == ("none", [], 3)
    assert "constant" in split.to_dict()["reason"]
    assert "min_leaf" in best_split({"x": [1, 2], "y": [0, 1]}, "x", "y", min_leaf=2).reason
    assert "missing" in best_split({"x": [None, None], "y": [0, 1]}, "x", "y").reason


def test_one_class_is_a_split_with_no_gain():
    split = best_split({"x": [3, 1, 2], "y": ["a"] * 3}, "x", "y")
    assert (split.threshold, split.gain, split.classes) == (1.5, 0, ["a"])


def test_nats():
    assert best_split({"x": [1, 2], "y": [0, 1]}, "x", "y", unit="nats").gain == pytest.approx(
        math.log(2)
    )


@pytest.mark.parametrize("weight", [0.1, 3, 1e-9, 1e12])
def test_a_uniform_weight_and_row_order_change_nothing(people, engine, weight):
    plain = best_split(people, "score", "y")
    shuffled = people.sample(fraction=1, shuffle=True, seed=1).with_columns(w=pl.lit(weight))
    split = best_split(shuffled, "score", "y", weight="w", engine=engine)
    assert (split.threshold, split.gain) == (plain.threshold, plain.gain)
    assert split.rows == pytest.approx(plain.rows * weight)


def test_weights_past_32_bits_do_not_wrap(engine):
    data = pl.DataFrame(
        {"x": [1, 1, 2], "y": [0, 0, 1], "w": pl.Series([2**32 - 1, 5, 1], dtype=pl.UInt32)}
    )
    split = best_split(data, "x", "y", weight="w", engine=engine)
    assert [branch.counts for branch in split.branches] == [[2**32 + 4, 0], [0, 1]]


@pytest.mark.parametrize(
    ("weight", "message"),
    [(-1.0, "negative weight"), (None, "missing"), (math.nan, "missing"), (math.inf, "infinite")],
)
def test_bad_weights(engine, weight, message):
    data = {"x": [1, 2, 3, 4], "y": [0, 1, 0, 1], "w": [2.0, weight, 2.0, 3.0]}
    with pytest.raises(DataError, match=message):
        best_split(data, "x", "y", weight="w", engine=engine)


def test_groups_equal_one_call_each(people, engine, small_budget):
    people = people.with_columns(old=pl.col("age") > 50)
    found = best_splits(people, "score", "y", by=["region", "old"], engine=engine, min_leaf=5)
    groups = people.sort("region", "old", nulls_last=True).group_by(
        "region", "old", maintain_order=True
    )
    assert [split.to_dict() for split in found] == [
        {"group": {"region": region, "old": old}}
        | best_split(rows, "score", "y", min_leaf=5).to_dict()
        for (region, old), rows in groups
    ]


def test_groups_share_their_scans(people, engine, caplog):
    caplog.set_level(logging.INFO, "streamsplit")
    assert len(best_splits(people, "score", "y", by="age", engine=engine, strategy="prune")) == 62
    assert 0 < caplog.text.count("query:") < 15


def test_large_input_is_pruned_by_default(engine, caplog):
    random = np.random.default_rng(0)
    x = random.normal(size=300_000)
    data = pl.DataFrame({"x": x, "y": x + random.normal(size=len(x)) > 0})
    caplog.set_level(logging.INFO, "streamsplit")
    split = best_split(data, "x", "y", engine=engine)
    assert int(re.search(r"round 1, x: .* about (\d+) rows", caplog.text)[1]) < len(x) / 20
    assert split == best_split(data, "x", "y", engine=engine, strategy="full")


@pytest.mark.parametrize("by", [(), "g", "text"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64])
def test_values_that_repeat(by, dtype):
    """Enough of them that some share a hash, with every spelling of zero and of missing."""
    random, rows = np.random.default_rng(0), 200_000
    x = random.choice([*random.normal(0, 10**6, 2_000).round(), 0.0, -0.0, math.nan], rows)
    y, g = x + random.normal(0, 10**6, rows) > 0, random.integers(-1, 2, rows, dtype=np.int8)
    data = pl.DataFrame({"x": x, "y": y, "g": g}).with_columns(
        x=pl.when(pl.int_range(rows) % 50 > 0).then("x").cast(dtype, strict=False),
        text=pl.col("g").cast(pl.String),
    )
    found = best_splits(data, "x", "y", by=by, engine="polars")
    assert found == best_splits(data, "x", "y", by=by, engine="duckdb", strategy="full")


@pytest.mark.slow
def test_calls_from_several_threads(people, tmp_path):
    people.write_parquet(tmp_path / "p.parquet")
    people.write_csv(tmp_path / "p.csv")
    start, settings = threading.Barrier(6), pl.Config.state()

    def call(number):
        start.wait()
        source = (people, tmp_path / "p.parquet", tmp_path / "p.csv")[number % 3]
        return best_split(
            source, "score", "y", engine=("duckdb", "polars")[number % 2], strategy="prune"
        )

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, range(12))) == [best_split(people, "score", "y")] * 12
    assert pl.Config.state() == settings


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("scoer", "y"), {}, UsageError, "no column named 'scoer'; did you mean 'score'"),
        (("y", "y"), {}, UsageError, "is the target"),
        (("age", "y"), {"criterion": "gain"}, UsageError, "choose from entropy"),
        (("age", "y"), {"min_leaves": 2}, UsageError, "unknown option 'min_leaves'"),
        (("age", "y"), {"min_leaf": -1}, UsageError, "at least 0"),
        (("age", "y"), {"memory_limit": "lots"}, UsageError, "like 512MB"),
        (("age", "y"), {"dialect": "sequel"}, UsageError, "unknown dialect"),
        (("age", "y"), {"table": "t"}, UsageError, "for databases"),
        (("age", "y"), {"where": "nobody > 1"}, UsageError, "where=.*nobody"),
        (("age", "y"), {"where": "age > 200"}, DataError, "no rows match where="),
        (("age", "y"), {"weight": "region"}, DataError, "must be a number"),
        (("age", "score"), {}, DataError, "looks continuous.*1,000"),
    ],
)
def test_errors_name_the_cause(people, engine, arguments, options, error, message):
    with pytest.raises(error, match=message):
        best_split(people, *arguments, engine=engine, **options)


def test_no_rows(people, engine):
    with pytest.raises(DataError, match="no rows"):
        best_split(people.clear(), "age", "y", engine=engine)


def test_limits(engine, monkeypatch):
    ids = np.arange(2 * limits.GROUPS + 1)
    data = pl.DataFrame({"id": ids, "x": ids % 7, "y": ids % 2})
    with pytest.raises(DataError, match="more than 100,000 groups"):
        best_splits(data, "x", "y", by="id", engine=engine)
    with pytest.raises(DataError, match="more than 100,000 categories"):
        best_split(data, "id", "y", categorical="id", engine=engine)
    with pytest.raises(DataError, match="looks continuous"):
        best_split(data, "x", "id", engine=engine)
    monkeypatch.setattr(limits, "FEATURES", 1)
    with pytest.raises(UsageError, match="2 features and the limit is 1"):
        ss.rank_features(data, "y", engine=engine)
