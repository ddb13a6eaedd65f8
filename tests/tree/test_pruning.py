"""Choosing a tree's size, and saying when chance explains a tree or bins."""

import warnings
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import streamsplit as ss
from streamsplit.sklearn import ExactTreeClassifier, ExactTreeRegressor
from tests.backends import plain

CAR_FEATURES = ["cylinders", "displacement", "weight", "acceleration", "model_year"]


def noise(seed, rows=1_000):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(size=rows) for name in "abcde"}
    return pl.DataFrame({**columns, "y": random.integers(0, 2, rows)})


def four_leaves(seed, rows=6_000):
    frame = noise(seed, rows).with_columns(pl.col("a", "b", "c").round())
    a, b, c = (frame[name].to_numpy() > 0 for name in "abc")
    rate = np.where(a, np.where(b, 0.9, 0.6), np.where(c, 0.35, 0.1))
    return frame.with_columns(y=(np.random.default_rng(seed + 100).random(rows) < rate).astype(int))


@pytest.mark.slow
def test_the_subtrees_are_those_of_scikit_learn(shared):
    cars = pl.read_csv(shared / "mpg.csv").with_row_index("id")
    options = {"criterion": "variance", "max_depth": 4, "holdout": "id % 4 = 0"}
    tree = ss.grow_tree(cars, "mpg", CAR_FEATURES, prune=True, **options)
    fitted, held = cars.filter(pl.col("id") % 4 > 0), cars.filter(pl.col("id") % 4 == 0)
    X, y = fitted[CAR_FEATURES].to_numpy(), fitted["mpg"].to_numpy()
    path = DecisionTreeRegressor(max_depth=4, random_state=0).cost_complexity_pruning_path(X, y)
    assert [size.loss for size in tree.sizes[::-1]] == pytest.approx(path.impurities)
    errors = {}
    for alpha, size in zip(path.ccp_alphas * (1 + 1e-9), tree.sizes[::-1], strict=True):
        theirs = DecisionTreeRegressor(max_depth=4, ccp_alpha=alpha, random_state=0).fit(X, y)
        ours = ExactTreeRegressor(max_depth=4, ccp_alpha=alpha).fit(X, y)
        assert size.leaves == theirs.get_n_leaves() == len(ours.tree_.leaves)
        assert ours.predict(X) == pytest.approx(theirs.predict(X))
        errors[size.leaves] = (
            ours.predict(held[CAR_FEATURES].to_numpy()) - held["mpg"].to_numpy()
        ) ** 2
        assert size.holdout_loss == pytest.approx(errors[size.leaves].mean())
    assert len(tree.leaves) == smallest_within_an_error(errors) < tree.sizes[-1].leaves


def smallest_within_an_error(losses):
    best = min(losses.values(), key=np.mean)
    gaps = {leaves: own - best for leaves, own in losses.items()}
    return min(n for n, gap in gaps.items() if gap.mean() <= gap.std(ddof=1) / len(gap) ** 0.5)


@pytest.mark.slow
def test_log_losses_and_the_choice_against_rows():
    frame = four_leaves(0, 800).with_row_index("id")
    tree = ss.grow_tree(frame, "y", list("abcde"), max_depth=4, holdout="id % 3 = 0", prune=True)
    fitted, held = frame.filter(pl.col("id") % 3 > 0), frame.filter(pl.col("id") % 3 == 0)
    X, y = fitted[list("abcde")].to_numpy(), fitted["y"].to_numpy()
    options = {"criterion": "entropy", "max_depth": 4}
    path = DecisionTreeClassifier(**options, random_state=0).cost_complexity_pruning_path(X, y)
    losses = {}
    for alpha in path.ccp_alphas * (1 + 1e-9):
        subtree = ExactTreeClassifier(**options, ccp_alpha=alpha).fit(X, y)
        leaf = subtree.apply(X)
        rate = (np.bincount(leaf, y) + y.mean()) / (np.bincount(leaf) + 1)
        guess = rate[subtree.apply(held[list("abcde")].to_numpy())]
        losses[len(rate)] = -np.log(np.where(held["y"], guess, 1 - guess))
    assert {size.leaves: size.holdout_loss for size in tree.sizes} == pytest.approx(
        {leaves: own.mean() for leaves, own in losses.items()}
    )
    assert len(tree.leaves) == smallest_within_an_error(losses)


@pytest.mark.slow
def test_noise_is_pruned_to_one_leaf():
    trees = [ss.grow_tree(noise(seed), "y", holdout="30%", prune=True) for seed in range(20)]
    assert sum(len(tree.leaves) == 1 for tree in trees) >= 18


@pytest.mark.parametrize("seed", range(3))
def test_planted_leaves_are_kept(seed):
    tree = ss.grow_tree(four_leaves(seed), "y", max_depth=5, holdout="30%", prune=True)
    assert tree.rules_in_words() == [
        "a <= 0.5 and c <= 0.5",
        "a <= 0.5 and c > 0.5",
        "a > 0.5 and b <= 0.5",
        "a > 0.5 and b > 0.5",
    ]


def test_the_one_count_is_the_pruned_trees_check(local_backend, people, tmp_path):
    """Also in what is missing and unseen, which depend on the questions that are left."""
    is_held = pl.int_range(pl.len()) % 3 == 0
    rows = people.with_columns(
        held=is_held.cast(pl.Int64),
        age=pl.when(~is_held | (pl.col("age") % 7 > 0)).then("age"),
        extra=pl.when(~is_held).then(pl.int_range(pl.len()) % 11),
    )

    loaded = local_backend.load(plain(rows))
    options = {"exclude": "held", "max_depth": 6, "holdout": "held = 1"}
    whole = loaded.call(ss.grow_tree, "y", **options)
    tree = loaded.call(ss.grow_tree, "y", prune=True, **options)
    assert "extra" in set(whole.features) - set(tree.features)
    assert tree.holdout == loaded.call(tree.check, where="held = 1")
    assert 0 < tree.holdout[0].unseen < whole.holdout[0].unseen
    tree.save(tmp_path / "tree.json")
    saved = ss.load(tmp_path / "tree.json")
    assert saved == tree
    curve = saved.plot().axes[1].lines[1]
    assert curve.get_xydata().tolist() == [[s.leaves, s.holdout_loss] for s in tree.sizes]


def test_no_depth_means_the_limit():
    x = np.arange(40.0)
    tree = ExactTreeRegressor(max_depth=None).fit(x[:, None], 8.0**x).tree_
    assert max(len(path) for _, path in tree.root.walk()) == 12


def chance_warnings(make):
    with warnings.catch_warnings(record=True, action="always") as caught:
        make()
    return [str(warning.message) for warning in caught]


def test_a_tree_of_chance_gets_a_warning():
    [message] = chance_warnings(lambda: ss.grow_tree(noise(0), "y"))
    assert message.startswith("chance alone could give")
    assert "holdout= and prune=" in message
    assert chance_warnings(lambda: ss.grow_tree(noise(0), "e", list("abcd"), criterion="variance"))
    assert not chance_warnings(lambda: ss.grow_tree(noise(0), "y", holdout="20%"))
    assert not chance_warnings(lambda: ss.grow_tree(four_leaves(0), "y", max_depth=2))
    assert not chance_warnings(lambda: ExactTreeClassifier().fit(noise(0)[:, :5], noise(0)["y"]))


@pytest.mark.parametrize("trend", ["monotone", "any"])
@pytest.mark.slow
def test_an_iv_of_noise_gets_a_warning(trend):
    selected = named = 0
    for seed in range(8):
        frame = noise(seed).with_columns(
            c=(pl.col("c") * 3).round().cast(pl.String) + "x", e=pl.col("e") + pl.col("y")
        )
        binning = ss.bin_features(frame, "y", min_iv=0.02, trend=trend)
        call = partial(ss.bin_features, frame, "y", min_iv=0.02, trend=trend)
        message = "".join(chance_warnings(call))
        assert "'e'" not in message
        selected += len(binning.selected) - 1
        named += message.count("'") // 2
    assert selected > 10
    assert named >= 0.9 * selected
