"""Each question of a comparison against a search of every threshold and subset, row by row."""

import itertools
import json

import duckdb
import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from tests.backends import plain

MIN_LEAF = 60
# A quarter of a least segment.
MIN_CELL = 15


def score(left, side, y, w):
    cells = [[branch & (side == s) for s in (0, 1)] for branch in (left, ~left)]
    n = np.array([[w[cell].sum() for cell in pair] for pair in cells])
    if n.sum(axis=1).min() < MIN_LEAF:
        return -np.inf
    rate = 0
    if n.min() >= MIN_CELL:
        means = np.array([[np.average(y[c], weights=w[c]) for c in pair] for pair in cells])
        rate = np.diff(np.diff(means).ravel())[0] ** 2 / (1 / n).sum()
    shift = n[0, 1] / n[:, 1].sum() - n[0, 0] / n[:, 0].sum()
    gap = np.average(y[left], weights=w[left]) - np.average(y[~left], weights=w[~left])
    return rate + (shift * gap) ** 2 / (1 / n.sum(axis=0)).sum()


def branches_to_try(x):
    missing = x.is_null().to_numpy()
    values = x.drop_nulls().unique().sort().to_list()
    if x.dtype == pl.String:
        subsets = (s for k in range(1, len(values)) for s in itertools.combinations(values, k))
        tests = [x.is_in(list(subset)) for subset in subsets]
    else:
        tests = [x <= value for value in values[:-1]]
    for test in tests:
        yield test.fill_null(False).to_numpy()
        yield test.fill_null(True).to_numpy()
    yield missing


def table(seed, kind, weights):
    random = np.random.default_rng(seed)
    size = 900
    side = random.integers(0, 2, size)
    x = (random.normal(0, 1, size) + 0.3 * side).round(2)
    group = random.choice(list("abcde"), size)
    signal = 0.5 * x + side * (2.5 * (x > 0.3) - 2.5 * np.isin(group, ["b", "e"]))
    y = signal + random.normal(0, 0.7, size)
    w = {"none": np.ones(size), "whole": random.integers(0, 4, size)}.get(weights)
    rows = pl.DataFrame(
        {
            "x": np.where(random.random(size) < 0.1, np.nan, x),
            "group": np.where(random.random(size) < 0.05, None, group).tolist(),
            "side": np.where(random.random(size) < 0.05, 7, side),
            "y": y + 1000
            if kind == "number"
            else np.array(["hi", "lo", "mid"])[(y < 1) + (y < -1) * 1],
            "w": random.uniform(0.3, 1.7, size) if w is None else w,
        }
    )
    unlabelled = pl.Series(random.random(size) < 0.03)
    return rows.with_columns(pl.col("x").fill_nan(None), y=pl.when(~unlabelled).then("y"))


def goes_left(rows, node):
    x = rows[node["feature"]]
    if node["kind"] == "missing":
        return x.is_not_null()
    test = x.is_in(node["categories"][0]) if node["categories"] else x <= node["threshold"]
    return test.fill_null(node["missing"] == "left")


def questions_checked(rows, node):
    side, y, w = (rows[name].to_numpy() for name in ("side", "y", "w"))
    for number, cell in enumerate(node["sides"]):
        own = side == number
        assert cell["rows"] == pytest.approx(w[own].sum())
        if own.any():
            assert cell["mean"] == pytest.approx(np.average(y[own], weights=w[own]), rel=1e-12)
    if "children" not in node:
        return 0
    left = goes_left(rows, node)
    best = max(score(test, side, y, w) for test in branches_to_try(rows[node["feature"]]))
    assert score(left.to_numpy(), side, y, w) == pytest.approx(best, rel=1e-9)
    if node["kind"] == "threshold":
        x = rows[node["feature"]]
        ends = (x.filter(x <= node["threshold"]).max(), x.filter(x > node["threshold"]).min())
        assert (node["lower"], node["upper"]) == ends
    below = (rows.filter(left), rows.filter(~left))
    return 1 + sum(map(questions_checked, below, node["children"]))


@pytest.mark.parametrize("strategy", ["auto", "prune", "full"])
@pytest.mark.parametrize(
    ("kind", "weights"),
    [("number", "none"), ("class", "whole"), ("number", "fractions"), ("class", "fractions")],
)
def test_each_question_is_the_best_of_its_feature(backend, strategy, kind, weights):
    rows = table(len(strategy), kind, weights)
    found = backend.load(plain(rows)).call(
        ss.compare,
        "y",
        "side",
        ["x", "group"],
        baseline=0,
        other=1,
        positive="hi" if kind == "class" else None,
        weight=None if weights == "none" else "w",
        min_leaf=MIN_LEAF,
        strategy=strategy,
        max_depth=2,
        alpha=0.5,
        dialect="duckdb",
    )
    kept = rows.filter(pl.col("side") < 2, pl.col("y").is_not_null(), pl.col("w") > 0)
    kept = kept.with_columns(y=(pl.col("y") == "hi") * 1.0) if kind == "class" else kept
    fields = json.loads(found.to_json())
    assert questions_checked(kept, fields["root"]) >= 2
    assert fields["dropped"] == pytest.approx(rows["w"].sum() - kept["w"].sum())
    assert sum(own.effect for own in found.segments) == pytest.approx(found.difference, abs=1e-10)
    assert found.rate_effect + found.mix_effect == pytest.approx(found.difference, abs=1e-10)
    for segment in found.segments:
        sizes = "sum(w * (1 - side)), sum(w * side)"
        selected = duckdb.from_arrow(kept.to_arrow()).filter(segment.sql).aggregate(sizes)
        assert list(selected.fetchall()[0]) == pytest.approx(segment.rows)


@pytest.mark.parametrize("seed", range(6))
def test_pruning_keeps_the_best_threshold_of_a_weak_change(seed):
    random = np.random.default_rng(seed)
    size = 60_000
    side = random.random(size) < 0.3
    x = random.exponential(1, size) * (1 + 0.03 * side)
    y = random.lognormal(0, 1, size) + 0.3 * side * (x < 0.7) + x
    rows = pl.DataFrame({"x": x, "side": side, "y": y if seed % 2 else y > 3})
    pruned, whole = (ss.compare(rows, "y", "side", strategy=s, alpha=1) for s in ("prune", "full"))
    assert [own.sql for own in pruned.segments] == [own.sql for own in whole.segments]
    assert len(whole.segments) > 1
