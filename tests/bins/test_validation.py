"""Limits that a validator asks of bins, against a search of every set of cuts."""

import itertools

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency

import streamsplit as ss


def information(bins):
    shares = bins / bins.sum(axis=0)
    return ((shares[:, 0] - shares[:, 1]) * np.log(shares[:, 0] / shares[:, 1])).sum()


def is_admissible(bins, trend, alpha, min_leaf):
    if not bins.all() or bins.sum(axis=1).min() < min_leaf:
        return False
    signs = np.sign(np.diff(bins[:, 1] / bins.sum(axis=1)))
    turns = np.count_nonzero(np.diff(signs))
    follows = {"up": (signs >= 0).all(), "down": (signs <= 0).all(), "monotone": turns == 0}
    if not {**follows, "one-turn": turns <= 1, "any": True}[trend]:
        return False
    pairs = (bins[i : i + 2] for i in range(len(bins) - 1))
    return all(chi2_contingency(pair, correction=False).pvalue <= alpha for pair in pairs)


def counted(seed, values=9):
    random = np.random.default_rng(seed)
    sizes = random.integers(20, 120, values)
    rates = np.clip(0.35 + np.cumsum(random.normal(0, 0.1, values)), 0.05, 0.95)
    events = random.binomial(sizes, rates)
    counts = np.column_stack([sizes - events, events])
    x = np.repeat(np.arange(values), 2)
    return counts, pl.DataFrame({"x": x, "y": [0, 1] * values, "n": counts.ravel()})


@pytest.mark.filterwarnings("ignore:monotone bins miss a turn in the event rate of 'z'")
@pytest.mark.parametrize("trend", ["up", "down", "monotone", "one-turn", "any"])
@pytest.mark.parametrize("seed", range(5))
def test_neighbours_that_differ(seed, trend):
    counts, rows = counted(seed)
    alpha, most = [(0.05, 5), (0.3, 3)][seed % 2]
    cuts = (c for size in range(most) for c in itertools.combinations(range(1, len(counts)), size))
    every = (np.add.reduceat(counts, [0, *own]) for own in cuts)
    best = max(information(bins) for bins in every if is_admissible(bins, trend, alpha, 30))
    limits = {"alpha": alpha, "min_leaf": 30, "trend": {"x": trend}, "max_bins": {"x": most}}
    found = ss.bin_features(rows.with_columns(z=pl.col("x")), "y", count="n", **limits)["x"]
    assert (found.iv, found.exact) == (pytest.approx(best, abs=1e-9), True)
    assert is_admissible(np.array([own.counts for own in found.bins]), trend, alpha, 30)


def partitions(items):
    if not items:
        yield []
        return
    first, *rest = items
    for groups in partitions(rest):
        yield [[first], *groups]
        for i, group in enumerate(groups):
            yield [*groups[:i], [first, *group], *groups[i + 1 :]]


@pytest.mark.parametrize("seed", range(12))
def test_groups_of_categories_that_differ(seed):
    counts, rows = counted(seed, 6)
    best = 0
    for groups in partitions(list(range(6))):
        bins = np.array([counts[group].sum(axis=0) for group in groups])
        bins = bins[np.argsort(bins[:, 1] / bins.sum(axis=1))]
        if information(bins) > best and is_admissible(bins, "any", 0.05, 70):
            best = information(bins)
    found = ss.find_bins(rows, "x", "y", count="n", categorical="x", alpha=0.05, min_leaf=70)
    assert is_admissible(np.array([own.counts for own in found.bins]), "any", 0.05, 70)
    assert (found.iv, found.exact) == (pytest.approx(best, abs=1e-9), True)


def test_the_best_groups_that_differ_need_not_be_runs_of_the_rate():
    counts = np.array([[60, 20], [4, 2], [50, 40], [3, 6], [20, 50]])
    random = np.random.default_rng(0)
    gains = []
    for _ in range(40):
        own = counts + random.integers(0, 12, counts.shape)
        rows = pl.DataFrame({"x": np.repeat(list("abcde"), 2), "y": [0, 1] * 5, "n": own.ravel()})
        found = ss.find_bins(rows, "x", "y", count="n", alpha=0.02, min_leaf=45)
        every = (np.array([own[g].sum(axis=0) for g in gs]) for gs in partitions(list(range(5))))
        every = (bins[np.argsort(bins[:, 1] / bins.sum(axis=1))] for bins in every)
        better = [bins for bins in every if information(bins) > found.iv + 1e-9]
        assert not any(is_admissible(bins, "any", 0.02, 45) for bins in better)
        names = [
            name for entry in found.bins for name in sorted(entry.categories, key=rate_of(own))
        ]
        gains.append(bool(better) and names != sorted(names, key=rate_of(own)))
    assert any(gains)


def rate_of(counts):
    return dict(zip("abcde", counts[:, 1] / counts.sum(axis=1), strict=True)).get


def test_neighbours_differ_among_many_values_whatever_the_scale_of_the_weights():
    random = np.random.default_rng(0)
    x = random.normal(size=5_000)
    rows = pl.DataFrame({"x": x, "y": random.logistic(size=len(x)) < x / 3, "w": 0.001})
    free = ss.find_bins(rows, "x", "y", method="optimal")
    found = ss.find_bins(rows, "x", "y", alpha=0.01)
    assert not is_admissible(np.array([own.counts for own in free.bins]), "up", 0.01, 250)
    assert is_admissible(np.array([own.counts for own in found.bins]), "up", 0.01, 250)
    assert ss.find_bins(rows, "x", "y", alpha=0.01, weight="w").cuts == found.cuts != []


def test_a_trend_and_a_cap_for_each_feature(people):
    found = ss.bin_features(people, "y", trend=["any", "score=down"], max_bins=[4, "age=2"])
    alone = ss.find_bins(people, "age", "y", trend="any", max_bins=2)
    assert (found["age"].cuts, found["score"].cuts) == (alone.cuts, [])
    with pytest.raises(ss.UsageError, match="'region' holds categories"):
        ss.bin_features(people, "y", trend={"region": "up"})
    with pytest.raises(ss.UsageError, match="given twice for age"):
        ss.bin_features(people, "y", max_bins=["age=2", "age=3"])


@pytest.mark.parametrize("groups", ["kind=a, c;d", {"kind": [["c", "a"], ["d"]]}])
def test_ones_own_groups(groups):
    rows = pl.DataFrame({"kind": [*"abcdeabcdeaad", None], "y": [0] * 5 + [1] * 9})
    found = ss.bin_features(rows, "y", groups=groups, categorical="kind")["kind"]
    assert [(own.categories, own.counts) for own in found.bins] == [
        (["a", "c"], [2, 4]),
        (["d"], [1, 2]),
        (["b", "e"], [2, 2]),
        (None, [0, 1]),
    ]
    with pytest.warns(ss.StreamsplitWarning, match="no row has the groups= value 'z'"):
        ss.find_bins(rows, "kind", "y", groups="a,z")
    with pytest.raises(ss.UsageError, match="also in another group"):
        ss.find_bins(rows, "kind", "y", groups="a,b;b")


@pytest.mark.parametrize("categorical", [(), "x"])
def test_small_bins_join_the_nearest_rate(tmp_path, categorical):
    counts = {1: (90, 10), 2: (50, 50), 3: (20, 80), -9: (1, 3), -8: (60, 40), None: (5, 1)}
    rows = pl.DataFrame(
        [(x, y) for x, pair in counts.items() for y, size in enumerate(pair) for _ in range(size)],
        schema={"x": pl.Int64, "y": pl.Int64},
        orient="row",
    )
    options = {"special": [-9, -8], "merge_small": True, "categorical": categorical}
    ss.bin_features(rows, "y", **options).save(tmp_path / "bins.json")
    binning = ss.load(tmp_path / "bins.json")
    found = binning["x"]
    assert [own.counts for own in found.bins] == [[95, 11], [50, 50], [21, 83], [60, 40]]
    assert found.labels[0].endswith("or missing") and found.labels[2].endswith(", or x = -9")
    assert binning.to_dict()["format"] == 2
    numbers = {1: 0, None: 0, 2: 1, 3: 2, -9: 2, -8: 3}
    assert found.predict(rows, value="bin")["x_bin"].to_list() == [numbers[x] for x in rows["x"]]
    table = duckdb.from_arrow(rows.to_arrow())
    assert table.project(found.to_sql()).fetchall() == [(numbers[x],) for x in rows["x"]]
    assert [len(table.filter(own.sql).fetchall()) for own in found.bins] == [106, 100, 104, 100]
    [entry] = binning.check(rows)
    assert (entry.psi, entry.unseen, entry.missing) == (0, 0, 6 / 410)


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        ("age", {"cuts": [30, 40, 50], "max_bins": 2}, "more bins than max_bins="),
        ("age", {"cuts": [50, 51], "alpha": 0.001}, "do not differ at alpha="),
        ("region", {"groups": "east", "min_leaf": "45%"}, "smaller than min_leaf="),
        ("region", {"trend": "down"}, "changes nothing for categories"),
    ],
)
def test_a_limit_that_cannot_hold_gets_a_warning(people, feature, options, message):
    with pytest.warns(ss.StreamsplitWarning, match=message):
        ss.find_bins(people, feature, "y", **options)
