"""Numeric targets, against brute force in exact arithmetic."""

import json
import math
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeRegressor

import streamsplit as ss
from tests import oracle
from tests.backends import plain

ROWS = 60
VARIANCE = {"criterion": "variance"}


def targets():
    random = np.random.default_rng(0)
    x = random.integers(0, 25, ROWS)
    noise, high = random.normal(size=ROWS), x > 14
    return x, {
        "normal": noise + high,
        "heavy-tailed": np.exp(7 * noise),
        "mostly zero": np.where(high & (noise > 0), noise * 50, 0.0),
        "integer": (3 * noise).astype(int) + high,
        "mirrored": np.abs(x - 12) // 5,
        "decimal": [Decimal(100_000 + int(10 * v)) / 100 for v in noise + high],
        "constant": np.full(ROWS, 0.1),
        "1e9 plus noise": 1e9 + noise + high,
        "branches 1e9 apart": 1e9 * high + noise,
    }


X, TARGETS = targets()


def check(split, expected):
    gain, ends, branches = expected
    assert (split.lower, split.upper) == ends or split.kind == "subset"
    assert split.gain == pytest.approx(float(gain), rel=1e-9, abs=0)
    for branch, (rows, mean, variance) in zip(split.branches, branches, strict=True):
        assert branch.rows == pytest.approx(float(rows), rel=1e-13)
        assert branch.mean == pytest.approx(float(mean), rel=1e-12, abs=1e-9 * math.sqrt(variance))
        assert branch.std == pytest.approx(math.sqrt(variance), rel=1e-7, abs=0)


@pytest.mark.parametrize("strategy", ["prune", "full"])
def test_thresholds(backend, tiny_budget, strategy):
    """Each target is a group, so their means are 10⁹ apart as well."""
    floats = {name: y for name, y in TARGETS.items() if name != "decimal"}
    x = [None if i % 13 == 0 else int(v) for i, v in enumerate(X)]
    weights = [[0.1, 0.0, 2.5, 1.0][i % 4] for i in range(ROWS)]
    y = {
        name: [None if i == 7 else float(v) for i, v in enumerate(values)]
        for name, values in floats.items()
    }
    table = pa.table(
        {
            "x": x * len(y),
            "y": [v for values in y.values() for v in values],
            "w": weights * len(y),
            "g": np.repeat(list(y), ROWS),
        }
    )
    loaded = backend.load(table)
    for weight, options in ((None, {}), ("w", {"min_leaf": 9}), (None, {"missing": "drop"})):
        for split in loaded.call(
            ss.best_splits,
            "x",
            "y",
            by="g",
            weight=weight,
            strategy=strategy,
            **options,
            **VARIANCE,
        ):
            check(
                split,
                oracle.best_by_variance(x, y[split.group["g"]], weight and weights, **options),
            )
    test = f"y IS NOT NULL AND {split.to_sql().splitlines()[0]}"
    assert loaded.rows(test) == split.branches[0].rows


@pytest.mark.parametrize("strategy", ["auto", "prune", "full"])
@pytest.mark.parametrize("name", TARGETS)
def test_each_kind_of_target_alone(local_backend, tiny_budget, name, strategy):
    table = pa.table({"x": X, "y": TARGETS[name]})
    if local_backend.holds(table["y"].type):
        split = local_backend.load(table).call(
            ss.best_split, "x", "y", strategy=strategy, **VARIANCE
        )
        check(split, oracle.best_by_variance(X.tolist(), table["y"].to_pylist()))
    else:
        pytest.skip("SQLite has no decimals")


@pytest.mark.parametrize("min_leaf", [0, 25])
@pytest.mark.parametrize("name", ["normal", "heavy-tailed", "1e9 plus noise"])
def test_categories(backend, name, min_leaf):
    x, y = [None if v == 3 else "abcdef"[v % 6] for v in X], TARGETS[name].tolist()
    split = backend.load(pa.table({"x": x, "y": y})).call(
        ss.best_split, "x", "y", min_leaf=min_leaf, **VARIANCE
    )
    assert split.exact
    assert split.gain == pytest.approx(
        float(oracle.best_by_variance(x, y, min_leaf=min_leaf, subsets=True)[0]), rel=1e-9
    )


@pytest.fixture(scope="module")
def spend(people):
    noise = np.random.default_rng(1).normal(size=len(people))
    return people.with_columns(y=1e9 * (pl.col("age") > 70) + 9 * pl.col("y") + pl.Series(noise))


def test_a_tree_agrees_with_its_rows_everywhere(backend, spend, small_budget, tmp_path):
    loaded = backend.load(plain(spend))
    loaded.call(ss.grow_tree, "y", **VARIANCE).save(tmp_path / "tree.json")
    tree = ss.load(tmp_path / "tree.json")
    assert tree.to_dict() == json.loads((tmp_path / "tree.json").read_text())
    assert (tree.to_dict()["format"], tree.classes, len(tree.leaves)) == (2, [], 8)
    scored = tree.predict(spend)
    assert scored.columns[-2:] == ["leaf", "prediction"]
    for leaf in tree.leaves:
        y = scored.filter(leaf=leaf.leaf)["y"].to_numpy()
        assert (leaf.rows, leaf.prediction, leaf.std) == pytest.approx(
            (len(y), y.mean(), y.std()), rel=1e-7
        )
    found = loaded.sql(f"SELECT {tree.to_sql()} AS p, count(*) FROM t GROUP BY 1")
    assert dict(found) == {leaf.prediction: leaf.rows for leaf in tree.leaves}
    [entry] = loaded.call(tree.check)
    errors = (scored["y"] - scored["prediction"]).to_numpy()
    assert entry.psi == 0
    assert entry.metrics == pytest.approx(
        {"rmse": np.sqrt(np.mean(errors**2)), "r2": 1 - errors.var() / spend["y"].var(ddof=0)}
        | {"calibration": 1}
    )


def test_rank_curve_and_impurity(people, engine):
    data = people.drop("y")
    ranked = ss.rank_features(
        data.with_columns(z=pl.col("age") % 7), "score", engine=engine, **VARIANCE
    )
    assert [s.gain for s in ranked] == sorted((s.gain for s in ranked), reverse=True)
    assert set(ranked[0].to_dict()["branches"][0]) >= {"sql", "rows", "mean", "std"}
    curve = ss.gain_curve(data, "age", "score", engine=engine, **VARIANCE)
    assert (curve.best.threshold, curve.best.gain) == (
        ranked["age"].threshold,
        pytest.approx(ranked["age"].gain),
    )
    assert [p.impurity + p.gain for p in curve] == pytest.approx([data["score"].var(ddof=0)] * 61)
    found = ss.impurity_table(data, "score", by="region", engine=engine, **VARIANCE).to_polars()
    score = pl.col("score")
    expected = data.group_by("region").agg(
        rows=score.count(), mean=score.mean(), variance=score.var(ddof=0)
    )
    assert found.drop("region").to_numpy() == pytest.approx(
        expected.sort("region", nulls_last=True).drop("region").to_numpy()
    )


def test_a_far_value_that_the_sample_misses(engine):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 300_000))
    y[123_457] = 1e30
    found, full = (
        ss.best_split({"x": x, "y": y}, "x", "y", engine=engine, strategy=s, **VARIANCE)
        for s in ("auto", "full")
    )
    assert found.threshold == full.threshold
    assert min(branch.std for branch in found.branches) == pytest.approx(1, abs=0.02)


def test_the_leaves_of_scikit_learns_regression_tree(shared):
    cars = pl.read_csv(shared / "mpg.csv").drop("origin", "name")
    leaves = ss.grow_tree(cars, "mpg", **VARIANCE).predict(cars)["leaf"]
    X = cars.drop("mpg").to_numpy()
    theirs = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, cars["mpg"]).apply(X)
    assert len(set(zip(leaves, theirs, strict=True))) == leaves.n_unique() == len(set(theirs)) == 8


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.0, math.inf], "infinite"),
        (["a", "b"], "must be a number"),
        ([-1e300, 1e300], "too widely"),
    ],
)
def test_targets_that_have_no_variance(engine, y, message):
    with pytest.raises(ss.DataError, match=message):
        ss.best_split({"x": [1, 2], "y": y}, "x", "y", engine=engine, **VARIANCE)


def test_a_continuous_target_names_the_criterion(people, cli, tmp_path):
    with pytest.raises(ss.DataError, match='criterion="variance"'):
        ss.best_split(people, "age", "score")
    people.write_csv(tmp_path / "p.csv")
    assert (
        "--criterion variance" in cli("best", "p.csv", "-x", "age", "-y", "score", status=1).stderr
    )
