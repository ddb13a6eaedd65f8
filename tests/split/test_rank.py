import numpy as np
import polars as pl
import pytest

from streamsplit import best_split, grow_tree, rank_features
from tests import oracle

FISH = {
    "no surfacing": [1, 1, 1, 0, 0],
    "flippers": [1, 1, 0, 1, 1],
    "class": ["yes", "yes", "no", "no", "no"],
}


@pytest.mark.parametrize(
    "options", [{}, {"multiway": True, "categorical": ["no surfacing", "flippers"]}]
)
def test_five_fish(options):
    ranked = rank_features(FISH, "class", criterion="gain-ratio", **options)
    assert [split.feature for split in ranked] == ["no surfacing", "flippers"]
    assert [split.gain for split in ranked] == pytest.approx([0.419973, 0.170951], abs=1e-6)
    assert [split.score for split in ranked] == pytest.approx([0.432538, 0.236797], abs=1e-6)
    tree = grow_tree(FISH, "class", **options)
    assert [tree.root.split.feature, tree.root.children[1].split.feature] == [
        "no surfacing",
        "flippers",
    ]
    assert tree.predict(FISH)["prediction"].to_list() == FISH["class"]


def test_the_earlier_column_wins_a_tie():
    data = {"z": [1, 2, 3, 4], "a": [10, 20, 30, 40], "y": [0, 0, 1, 1]}
    assert [split.feature for split in rank_features(data, "y", ["a", "z"])] == ["z", "a"]


def test_each_entry_is_that_features_best_split(people, engine, small_budget):
    ranked = rank_features(people, "y", engine=engine)
    assert ranked == [best_split(people, name, "y") for name in ("score", "region", "age")]


def test_unusable_columns_come_last_with_a_reason(people, engine):
    data = people.select(
        pl.format("c{}", pl.int_range(pl.len())).alias("name"),
        pl.concat_list("age").alias("list"),
        pl.lit(1).alias("same"),
        *("age", "score", "y"),
        w=1,
    )
    ranked = rank_features(data, "y", exclude="score", weight="w", engine=engine)
    reasons = {split.feature: split.reason and split.reason.split()[0] for split in ranked}
    assert list(reasons.items()) == [
        ("age", None),
        ("name", "nearly"),
        ("list", "nested,"),
        ("same", "constant:"),
    ]


def test_gain_ratio_places_the_cut_by_gain(people):
    by_gain, by_ratio = (
        best_split(people, "score", "y", criterion=c) for c in ("entropy", "gain-ratio")
    )
    assert (by_ratio.threshold, by_ratio.gain) == (by_gain.threshold, by_gain.gain)
    sizes = float(oracle.impurity([branch.rows for branch in by_gain.branches], "entropy"))
    assert by_ratio.score == pytest.approx(by_gain.gain / sizes)


def test_multiway_gives_missing_its_own_branch(people):
    split = best_split(people, "region", "y", multiway=True)
    assert [b.categories for b in split.branches] == [["east"], ["north"], ["south"], ["west"], []]
    rows = oracle.Rows(people["region"].to_list(), people["y"].to_list())
    branches = [rows.counts([value]) for value in (*rows.values, None)]
    assert [branch.counts for branch in split.branches] == branches
    assert split.gain == pytest.approx(float(oracle.gain(branches, "entropy")))


def test_only_many_classes_with_many_categories_are_inexact():
    random = np.random.default_rng(0)
    x = random.integers(0, 40, 4_000)
    noisy = np.where(
        random.random(len(x)) < 0.2, random.integers(0, 4, len(x)), np.maximum(x % 4, 1)
    )
    assert best_split({"x": x, "y": noisy % 2}, "x", "y", categorical="x").exact
    assert best_split({"x": x % 16, "y": noisy}, "x", "y", categorical="x").exact
    split = best_split({"x": x, "y": noisy}, "x", "y", categorical="x")
    assert not split.exact
    assert "not proved best" in str(split)
    assert split.branches[0].categories == [value for value in range(40) if value % 4 < 2]


def test_enums_and_booleans_are_categories(engine):
    data = pl.DataFrame(
        {
            "e": pl.Series(list("abcb"), dtype=pl.Enum(list("cba"))),
            "b": [True, False, True, False],
            "y": [0, 1, 0, 1],
        }
    )
    ranked = rank_features(data, "y", engine=engine)
    assert [[b.categories for b in s.branches] for s in ranked] == [
        [["a", "c"], ["b"]],
        [[False], [True]],
    ]
