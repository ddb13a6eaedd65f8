"""Tables fit the terminal, and say what a reader needs at a glance."""

import re

import polars as pl
import pytest

import streamsplit as ss

pytestmark = pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
FILES = {
    "bank.csv": ("duration", "y", "job", {}),
    "winequality-red.csv": ("alcohol", "quality", "free sulfur dioxide", {}),
    "adult.data": ("c3", "c15", "c7", {"no_header": True}),
}
RESULTS = {
    "best": lambda rows, x, y, by, **more: ss.best_split(rows, by, y, **more),
    "by": lambda rows, x, y, by, **more: ss.best_splits(rows, x, y, by=by, **more),
    "rank": lambda rows, x, y, by, **more: ss.rank_features(rows, y, **more),
    "impurity": lambda rows, x, y, by, **more: ss.impurity_table(rows, y, by=by, **more),
    "curve": lambda rows, x, y, by, **more: ss.gain_curve(rows, x, y, **more),
    "tree": lambda rows, x, y, by, **more: ss.grow_tree(rows, y, **more),
    "numeric tree": lambda rows, x, y, by, **more: ss.grow_tree(
        rows, x, criterion="variance", **more
    ),
    "cutoffs": lambda rows, x, y, by, **more: ss.find_cutoffs(rows, x, y, by=by, **more),
    "bins": lambda rows, x, y, by, **more: ss.find_bins(rows, x, y, **more),
    "check": lambda rows, x, y, by, **more: ss.grow_tree(rows, y, **more).check(rows, by, **more),
}


def numbers(text):
    return set(re.findall(r"\d[\d,]*\.?\d+", text))


@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_real_data_fits_80_columns_with_its_numbers_whole(shared, monkeypatch, name, kind):
    x, y, by, options = FILES[name]
    result = RESULTS[kind](shared / name, x, y, by, **options)
    monkeypatch.setenv("COLUMNS", "1000")
    wide = str(result)
    monkeypatch.setenv("COLUMNS", "80")
    assert max(map(len, str(result).splitlines())) <= 80
    assert set() < numbers(str(result)) <= numbers(wide)


@pytest.mark.parametrize("width", [60, 70, 80])
def test_no_word_of_a_heading_is_broken(people, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    table = str(ss.find_bins(people, "score", "y", trend="monotone"))
    assert {"range", "event", "rate", "WoE"} <= set(table.split())


@pytest.mark.parametrize(
    ("lower", "upper", "shown"),
    [
        (39514.77, 39514.78, "39514.775"),
        (1.23456781, 1.23456783, "1.23456782"),
        (0.1, 0.2, "0.15"),
        (1 / 3, 1.0, "0.666667"),
    ],
)
def test_a_threshold_is_shown_short_and_selects_the_same_rows(lower, upper, shown):
    split = ss.best_split({"x": [lower, upper], "y": [0, 1]}, "x", "y")
    printed = str(split).splitlines()[0].removeprefix("x <= ")
    assert lower <= float(printed) < upper
    assert printed == shown


def test_the_shorter_side_of_categories_is_named():
    rows = {"x": ["failure", "other", "success", "unknown"] * 9, "y": [0, 0, 1, 0] * 9}
    assert str(ss.best_split(rows, "x", "y")).startswith("x = success\n")
    assert re.search(r"x = success +36 +9 +100.0% +0.0%", str(ss.rank_features(rows, "y")))


def test_a_curve_says_where_the_missing_rows_went():
    curve = ss.gain_curve({"x": [1, 2, None], "y": [1, 0, 1]}, "x", "y")
    assert re.search(r"1\.5 +2 +1 +100.0% +0.0% .* left$", str(curve), re.M)


def test_a_split_that_gains_nothing_says_so():
    rows = {"x": [1, 1, 2, 2], "y": [0, 1, 0, 1]}
    assert "gains nothing" in str(ss.best_split(rows, "x", "y"))
    assert "gains nothing" in str(ss.rank_features(rows, "y"))


def test_weights_are_not_headed_rows(people):
    rows = people.with_columns(w=pl.lit(0.5))
    for result in (
        ss.best_split(rows, "age", "y", weight="w"),
        ss.rank_features(rows, "y", weight="w"),
        ss.find_bins(rows, "age", "y", weight="w"),
    ):
        assert "weight" in str(result)
        assert "rows" not in str(result)


def test_rules_in_words_merge_the_tests_of_a_feature():
    rows = {"x": [1.0, 1.0, 2.0, 3.0], "y": [0, 0, 1, 0]}
    assert ss.grow_tree(rows, "y").rules_in_words() == ["x <= 1.5", "1.5 < x <= 2.5", "x > 2.5"]
    whole = ss.grow_tree(rows | {"x": [1, 1, 2, 3]}, "y")
    assert whole.rules_in_words() == ["x <= 1", "x = 2", "x > 2"]


def test_a_trees_sql_gives_a_share(people):
    import duckdb

    tree = ss.grow_tree(people, "y")
    sql = f"SELECT {tree.to_sql(value='share', positive=0)} FROM people"
    assert [share for (share,) in duckdb.sql(sql).fetchall()] == list(
        tree.predict(people)["share_0"]
    )
