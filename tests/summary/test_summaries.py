import polars as pl
import pytest

from streamsplit import UsageError, best_split, best_splits, class_counts, impurity_table
from tests import oracle


def test_impurity_of_each_group_in_order(people, engine):
    table = impurity_table(people, "y", "region", weight="age", engine=engine)
    assert [entry.group["region"] for entry in table] == ["east", "north", "south", "west", None]
    for entry in table:
        rows = people.filter(pl.col("region").eq_missing(entry.group["region"]))
        assert entry.counts == [rows.filter(y=label)["age"].sum() for label in (0, 1)]
        for name in ("entropy", "gini", "misclassification"):
            assert getattr(entry, name) == pytest.approx(float(oracle.impurity(entry.counts, name)))


def test_impurity_overall():
    assert impurity_table({"y": ["a", "b", None]}, "y").to_dicts() == [
        {"group": {}, "rows": 2, "classes": ["a", "b"], "counts": [1, 1]}
        | {"entropy": 1.0, "gini": 0.5, "misclassification": 0.5}
    ]


def test_counts_are_sorted_with_missing_values_last(engine):
    data = {
        "x": [2.0, None, 1.0, 2.0, float("nan"), -0.0, 0.0],
        "y": ["b", "a", None, "b", "a", "a", "a"],
    }
    counts = class_counts(data, "x", "y", engine=engine)
    assert counts.schema == {"x": pl.Float64, "y": pl.String, "weight": pl.Int64}
    assert counts.rows() == [(0.0, "a", 2), (1.0, None, 1), (2.0, "b", 2), (None, "a", 2)]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("feature", ["score", "age"])
def test_nightly_counts_equal_the_raw_rows(people, engine, tmp_path, suffix, feature):
    for night, rows in enumerate(people.iter_slices(600)):
        class_counts(
            rows, feature, "y", by="region", output=tmp_path / f"{night}.{suffix}", engine=engine
        )
    pattern = tmp_path / f"*.{suffix}"
    assert best_split(pattern, feature, "y", weight="weight") == best_split(people, feature, "y")
    assert best_splits(pattern, feature, "y", by="region", weight="weight") == best_splits(
        people, feature, "y", by="region"
    )


def test_a_feature_named_weight():
    data = {"weight": [70, 80], "y": [0, 1]}
    with pytest.raises(UsageError, match="weight_name="):
        class_counts(data, "weight", "y")
    assert class_counts(data, "weight", "y", weight_name="n").columns == ["weight", "y", "n"]
