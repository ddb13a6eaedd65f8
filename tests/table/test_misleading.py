"""Where a default may mislead, the answer is right or comes with a warning that names the flag."""

import itertools
import math

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from streamsplit.sklearn import ExactTreeClassifier

Y = [0, 0, 1, 1]


def warns(pattern):
    return pytest.warns(ss.StreamsplitWarning, match=pattern)


def rows_of(values, sizes, events):
    x = [value for value, size in zip(values, sizes, strict=True) for _ in range(size)]
    y = [int(i < some) for size, some in zip(sizes, events, strict=True) for i in range(size)]
    return {"x": x, "y": y}


@pytest.mark.parametrize("labels", [("legit", "fraud"), ("Good", "Bad"), (2, 1)])
def test_a_guessed_event_is_named(labels):
    rows = {"x": [1, 2, 3, 4], "y": [labels[y] for y in Y]}
    with warns(f"y={labels[0]}.*positive="):
        assert ss.find_cutoff(rows, "x", "y").direction == "below"
    assert ss.find_cutoff(rows, "x", "y", positive=labels[1]).direction == "above"


@pytest.mark.parametrize("labels", [(0.0, 1.0), ("No", "Yes"), (False, True), ("0", "1")])
def test_a_plain_event_is_no_guess(labels):
    rows = {"x": [1, 2, 3, 4], "y": [labels[y] for y in Y]}
    assert ss.find_cutoff(rows, "x", "y").direction == "above"


def test_a_cutoff_of_one_class_needs_it_named():
    rows = {"x": [1, 2, 3], "y": [0, 0, 0]}
    with pytest.raises(ss.DataError, match=r"every row has y=0.*positive="):
        ss.find_cutoff(rows, "x", "y")
    assert ss.find_cutoff(rows, "x", "y", positive=0).kind == "everything"


def test_the_other_direction_is_offered():
    rows = rows_of([1, 2, 3], [100, 100, 10], [50, 10, 10])
    assert "other direction, above" in ss.find_cutoff(rows, "x", "y", min_precision=0.9).reason
    assert ss.find_cutoff(rows, "x", "y", min_precision=0.9, direction="above").threshold == 2.5


@pytest.mark.parametrize("values", [(0, 1), ("off", "on"), (True, False)])
@pytest.mark.parametrize(("sizes", "events"), [((920, 80), (20, 80)), ((900, 100), (0, 100))])
def test_a_leak_is_not_ranked_last_in_silence(values, sizes, events):
    with warns("'x' separates the classes, as a leak would"):
        ss.bin_features(rows_of(values, sizes, events), "y")


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"cuts": [1.5, 2.5], "trend": "up"}, "not up, as trend="),
        ({"cuts": [1.5, 2.5], "trend": "monotone"}, "not monotone"),
        ({"cuts": [2.5], "min_leaf": "20%"}, "bin 1 smaller than min_leaf="),
        ({"cuts": [1.2, 1.5]}, "bin 1 empty"),
        ({"special": {"x": [-999]}}, "no row has the special= value -999 in 'x'"),
    ],
)
def test_cuts_and_specials_that_the_rows_do_not_bear_out(options, pattern):
    rows = rows_of([1, 2, 3], [100, 100, 20], [50, 10, 10])
    with warns(pattern):
        ss.find_bins(rows, "x", "y", **options)
    assert ss.find_bins(rows, "x", "y", cuts=[1.5, 2.5], trend="one-turn").cuts == [1.5, 2.5]


def test_small_categories_at_both_ends_share_a_bin():
    rows = rows_of(["a", "main", "z"], [20, 940, 40], [1, 94, 30])
    bins = ss.find_bins(rows, "x", "y", method="optimal", min_leaf="5%")
    assert [part.categories for part in bins.bins] == [["main"], ["a", "z"]]
    assert (round(bins.iv, 3), bins.exact) == (0.486, True)


@pytest.mark.filterwarnings("ignore:.*(chance|leak):streamsplit.StreamsplitWarning")
@pytest.mark.parametrize("seed", range(8))
def test_a_few_categories_get_the_best_of_all_groupings(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(5, 90, 6)
    events = random.integers(0, sizes + 1)
    best = 0
    for labels in map(np.array, itertools.product(range(3), repeat=6)):
        parts = [
            (events[labels == k].sum(), (sizes - events)[labels == k].sum()) for k in {*labels}
        ]
        if all(e and o and e + o >= 60 for e, o in parts):
            shares = [(e / events.sum(), o / (sizes - events).sum()) for e, o in parts]
            best = max(best, sum((o - e) * math.log(o / e) for e, o in shares))
    rows = rows_of("abcdef", sizes, events)
    bins = ss.find_bins(rows, "x", "y", method="optimal", max_bins=3, min_leaf=60)
    assert bins.iv == pytest.approx(best)


@pytest.mark.slow
def test_the_spread_allows_for_uneven_costs():
    # A miss costs 1 on average, as a false alarm does, so the true cut is at 0.
    held = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        x = random.normal(size=2_000)
        y = (random.logistic(size=2_000) < 2 * x).astype(np.int64)
        rows = {"x": x, "y": y, "cost": random.lognormal(-2, 2, 2_000)}
        low, high = ss.find_cutoff(rows, "x", "y", cost_fn="cost").spread
        held += low <= 0 <= high
    assert held >= 45


@pytest.mark.parametrize("base", [2**62, -(2**63), 2**63 - 101, 2**53 + 1])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Decimal(38, 0)])
def test_a_target_past_doubles_keeps_its_last_digits(base, dtype, engine):
    rows = pl.DataFrame({"x": [1, 2, 3, 4], "y": [base, base, base, base + 100]}).cast({"y": dtype})
    split = ss.best_split(rows, "x", "y", criterion="variance", engine=engine)
    assert (split.threshold, split.gain) == (3.5, pytest.approx(1875))
    assert len(ss.grow_tree(rows, "y", criterion="variance", engine=engine).leaves) == 2


def test_categorical_may_be_a_mask():
    X = np.array([[0, 0, 1], [0, 0, 2], [0, 0, 3]] * 2)
    tree = ExactTreeClassifier(categorical=[False, False, True]).fit(X, [0, 1, 0] * 2).tree_
    assert tree.root.split.kind == "subset"
    with pytest.raises(ss.UsageError, match="mask of 2"):
        ExactTreeClassifier(categorical=[False, True]).fit(X, [0, 1, 0] * 2)


def test_min_leaf_is_a_weight():
    X = [[1], [2], [3], [4]]
    with warns("min_leaf= is a weight.*nothing can be split"):
        ExactTreeClassifier(min_leaf=2).fit(X, Y, [0.25] * 4)
    with pytest.raises(ss.UsageError, match=r"min_leaf= is a weight.*changes nothing"):
        ExactTreeClassifier(min_leaf=0.2).fit(X, Y, [1, 2, 1, 2])


def test_bins_do_not_advise_an_option_that_they_lack():
    rows = {"x": np.arange(2_000), "y": np.arange(2_000) / 7}
    with pytest.raises(ss.DataError, match="to best, rank or tree"):
        ss.find_bins(rows, "x", "y")


@pytest.mark.parametrize("command", ["bins", "woe"])
def test_bins_name_a_guessed_event_where_no_table_does(cli, command):
    (cli.folder / "a.csv").write_text("x,y\n1,good\n2,good\n3,bad\n4,bad\n")
    call = (command, "a.csv", "-x", "x", "-y", "y", "--format", "sql")
    assert "y=good" in cli(*call).stderr
    assert "--positive" not in cli(*call, "--positive", "bad").stderr
