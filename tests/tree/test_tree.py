import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

from streamsplit import DataError, StreamsplitWarning, UsageError, grow_tree, rank_features


@pytest.fixture(scope="module")
def tie_free():
    random = np.random.default_rng(2)
    x = np.column_stack([random.permutation(8_000) for _ in range(4)]).astype(np.float32)
    signal = (x / 8_000) @ [3, 2, 1.5, 0] + random.normal(size=len(x))
    return x, np.digitize(signal, [2.7, 3.8])


def same_partition(one, other):
    return len(set(zip(one, other, strict=True))) == len(set(one)) == len(set(other))


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"min_leaf": 400}, {"min_samples_leaf": 400}),
        ({"max_leaves": 7}, {"max_leaf_nodes": 7}),
    ],
)
def test_leaves_equal_scikit_learns(tie_free, engine, small_budget, criterion, ours, theirs):
    x, y = tie_free
    data = pl.DataFrame(x).with_columns(y=y)
    tree = grow_tree(data, "y", max_depth=4, criterion=criterion, engine=engine, **ours)
    peer = DecisionTreeClassifier(criterion=criterion, max_depth=4, random_state=0, **theirs).fit(
        x, y
    )
    predicted = tree.predict(data)
    assert same_partition(predicted["leaf"], peer.apply(x))
    assert predicted["prediction"].to_list() == peer.predict(x).tolist()
    assert predicted.select("^share_.*$").to_numpy() == pytest.approx(peer.predict_proba(x))


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"multiway": True, "criterion": "misclassification"}]
)
@pytest.mark.slow
def test_each_node_takes_the_best_split_of_its_rows(people, small_budget, options):
    data = people.with_columns(w=pl.col("age") % 4 / 8)
    tree = grow_tree(data, "y", exclude="w", **options)

    def check(node, tests):
        if node.split:
            where = " AND ".join(tests)
            best = rank_features(data, "y", exclude="w", where=where, engine="duckdb", **options)[0]
            assert (node.split.feature, node.split.threshold) == (best.feature, best.threshold)
            assert [child.counts for child in node.children] == [b.counts for b in best.branches]
            for child, branch in zip(node.children, node.split.branches, strict=True):
                check(child, [*tests, f"({branch.sql})"])

    assert len(tree.leaves) > 2
    check(tree.root, ["true"])


def test_a_level_shares_its_scans(people, caplog):
    caplog.set_level(logging.INFO, "streamsplit")
    assert len(grow_tree(people, "y", ["score"], max_depth=6).leaves) > 30
    # A stored copy then fetches a few of its rows for each level, which is no scan.
    assert 0 < caplog.text.count("query:") - caplog.text.count("stored rows: looking closer") <= 8


def test_what_stops_growth(people):
    xor = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]}
    assert len(grow_tree(xor, "y").leaves) == 1
    assert len(grow_tree({"x": range(6), "y": [0, 0, 0, 1, 1, 1]}, "y").leaves) == 2
    assert len(grow_tree(people, "y", max_depth=0).leaves) == 1
    gain = grow_tree(people, "y").root.split.gain
    assert grow_tree(people, "y", min_gain=gain).root.split
    assert not grow_tree(people, "y", min_gain=gain * 1.001).root.split
    with pytest.raises(UsageError, match="the limit is 12"):
        grow_tree(people, "y", max_depth=13)


def test_gain_ratio_passes_over_features_below_average_gain():
    y = np.arange(100) % 2
    data = {
        "sliver": np.isin(np.arange(100), [1, 3, 5, 7]),
        "broad": np.where(np.arange(100) < 32, y, np.arange(100) // 2 % 2),
        "y": y,
    }
    assert rank_features(data, "y", criterion="gain-ratio")[0].feature == "sliver"
    assert grow_tree(data, "y", criterion="gain-ratio").root.split.feature == "broad"


def test_missing_drop_keeps_complete_rows(people):
    tree = grow_tree(people, "y", missing="drop")
    assert tree.root.split.dropped == len(people) - len(people.drop_nulls())
    assert tree.rules() == grow_tree(people.drop_nulls(), "y").rules()


def test_an_id_is_left_out(people):
    with pytest.warns(StreamsplitWarning, match="'id' is left out"):
        tree = grow_tree(people.with_columns(id=pl.format("c{}", pl.int_range(pl.len()))), "y")
    assert "id" not in tree.features


@pytest.fixture(scope="module")
def tree(people):
    return grow_tree(people, "y")


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow],
)
@pytest.mark.parametrize("rows", [0, 300])
def test_predict_returns_the_kind_of_frame_it_was_given(people, tree, convert, rows):
    given = convert(people.head(rows))
    result = tree.predict(given)
    assert type(result) is type(given)
    result = result.collect() if isinstance(result, pl.LazyFrame) else pl.DataFrame(result)
    assert result.columns == [*people.columns, "leaf", "prediction", "share_0", "share_1"]
    assert (
        result["prediction"].to_list()
        == people.head(rows).select(tree.to_expr())["prediction"].to_list()
    )


def test_predict_keeps_a_pandas_index(people, tree):
    frame = people.head(3).to_pandas().set_index(pd.Index(["c", "a", "a"]))
    assert list(tree.predict(frame).index) == ["c", "a", "a"]


def test_predict_with_a_tree_that_asks_nothing(people):
    stump = grow_tree(people, "y", max_depth=0)
    for source in (people, people.to_pandas(), people.to_dict()):
        assert list(stump.predict(source)["leaf"]) == [0] * len(people)
    assert (stump.to_sql(), stump.rules()) == ("0", ["1 = 1"])


def test_predict_on_other_types(people, tree):
    expected = tree.predict(people)["leaf"].to_list()
    for dtype in (pl.Float32, pl.Decimal(9, 2), pl.UInt8):
        assert (
            tree.predict(people.cast({"age": dtype, "region": pl.Categorical}))["leaf"].to_list()
            == expected
        )
    with pytest.raises(DataError, match="'age' is text here, but the model was made on int64"):
        tree.predict(people.cast({"age": pl.String}))
    with pytest.raises(UsageError, match="no column named 'age'"):
        tree.predict(people.drop("age"))


def test_predict_never_replaces_a_column(people, tree):
    with pytest.warns(StreamsplitWarning, match="the new one is 'leaf_'"):
        assert tree.predict(people.with_columns(leaf=-1))["leaf"].max() == -1


def test_predict_leaves_the_other_cells_of_a_csv_alone(tmp_path):
    tree = grow_tree({"code": ["007", "7"], "y": ["spy", "other"]}, "y")
    (tmp_path / "in.csv").write_text("zip,price,code\n01234,1.50,007\n00001,NA,7\n")
    tree.predict(tmp_path / "in.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "zip,price,code,leaf,prediction,share_other,share_spy",
        "01234,1.50,007,0,spy,0.0,1.0",
        "00001,NA,7,1,other,1.0,0.0",
    ]
