import math

import duckdb
import numpy as np
import polars as pl
import pytest

from streamsplit import UsageError, best_split, find_bins
from tests.answers import answer


def test_an_empty_class_adds_a_half():
    bins = find_bins({"x": range(1, 9), "y": [0] * 4 + [1] * 4}, "x", "y")
    assert bins.cuts == [4.5]
    assert [entry.woe for entry in bins.bins] == pytest.approx([math.log(9), -math.log(9)])


def test_missing_values_get_their_own_bin():
    data = {"x": [1] * 4 + [None] * 4, "y": [0, 0, 0, 1, 0, 1, 1, 1]}
    bins = find_bins(data, "x", "y")
    assert (bins.cuts, bins.iv) == ([], pytest.approx(math.log(3)))
    assert [entry.woe for entry in bins.bins] == pytest.approx([math.log(3), -math.log(3)])
    assert [entry.event_rate for entry in bins.bins] == [0.25, 0.75]
    assert find_bins(data, "x", "y", positive="0").bins[0].woe == pytest.approx(-math.log(3))
    assert len(find_bins(data, "x", "y", missing="drop").bins) == 1


@pytest.fixture(scope="module")
def steps():
    random = np.random.default_rng(0)
    x = random.integers(0, 100, 20_000)
    y = random.random(len(x)) < np.array([0.05, 0.2, 0.7, 0.8])[x // 25]
    return pl.DataFrame({"x": x, "y": y}).with_columns(
        x=pl.when(pl.int_range(len(x)) > 99).then("x")
    )


def test_max_bins_takes_the_best_cuts_first(steps, engine):
    cuts = [
        find_bins(steps, "x", "y", max_bins=most, engine=engine).cuts for most in (1, 2, 3, None)
    ]
    assert cuts == [[], [49.5], [24.5, 49.5], [24.5, 49.5, 74.5]]
    assert cuts[1] == [best_split(steps, "x", "y", missing="drop").threshold]


def test_min_leaf(steps):
    assert find_bins(steps, "x", "y", min_leaf=6_000).cuts == [49.5]


def test_counts_are_repeated_rows(steps):
    counted = steps.group_by("x", "y").len()
    expected = answer(find_bins(steps, "x", "y")) | {"weight": "len", "count": "len"}
    assert answer(find_bins(counted, "x", "y", count="len")) == expected


def test_sql_and_expression_agree_with_the_table(steps):
    bins = find_bins(steps, "x", "y")
    found = steps.select(bins.to_expr(), bins.to_expr("woe")).rows()
    assert (
        duckdb.sql(f"SELECT {bins.to_sql()}, {bins.to_sql(value='woe')} FROM steps").fetchall()
        == found
    )
    for position, entry in enumerate(bins.bins):
        assert found.count((position, entry.woe)) == entry.rows
        assert duckdb.sql(f"SELECT count(*) FROM steps WHERE {entry.sql}").fetchall() == [
            (entry.rows,)
        ]


def test_three_classes_have_no_woe():
    bins = find_bins({"x": range(60), "y": np.arange(60) // 20}, "x", "y")
    assert (bins.cuts, bins.iv, bins.bins[0].woe) == ([19.5, 39.5], None, None)
    with pytest.raises(UsageError, match="two classes"):
        bins.to_sql(value="woe")
    with pytest.raises(UsageError, match="the classes are 0, 1"):
        find_bins({"x": [1, 2], "y": [0, 1]}, "x", "y", positive="bad")
