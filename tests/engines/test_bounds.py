"""The kernel's bounds on a whole level drop features, and never change a tree."""

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from streamsplit.split import find

kernel = pytest.importorskip("streamsplit.engines.kernel", reason="there was no C compiler")
pytestmark = pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")


def table(seed, classes):
    """Few rows, with twins, gaps and constants, so that many splits tie."""
    random = np.random.default_rng(seed)
    rows = int(random.integers(30, 400))
    x = random.normal(size=(4, rows))
    words = random.choice(list("abcdefghijklmnopqrst")[: random.integers(2, 21)], rows)
    columns = {
        "x": x[0],
        "twin": -x[0],
        "gaps": np.where(x[3] > 0.5, np.nan, x[1].round(1)),
        "few": (2 * x[2]).astype(int),
        "constant": np.where(random.random(rows) < 0.2, np.nan, 1),
        "word": pl.Series(words).replace("a", None),
        "flag": x[1] > 0,
        "w": random.lognormal(sigma=2, size=rows),
        "n": random.integers(0, 4, rows),
        "y": (x[0] + x[3] + (words < "d") + random.normal(size=rows)).astype(int) % classes,
    }
    return pl.DataFrame(columns)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "gini", "min_leaf": 7},
        {"weight": "w", "min_leaf": "5%"},
        {"criterion": "misclassification"},
        {"count": "n", "min_leaf": 10, "missing": "drop"},
        {"multiway": True, "max_leaves": 12},
        {"weight": "w", "criterion": "gini", "categorical": "few"},
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 4])
def test_the_same_tree_with_fewer_features_counted(monkeypatch, options, classes):
    beaten, dropped = find.beaten, []

    def noted(*arguments):
        dropped.append(beaten(*arguments))
        return dropped[-1]

    for seed in range(4):
        rows = table(seed, classes)
        monkeypatch.setattr(find, "beaten", noted)
        tree = ss.grow_tree(rows, "y", max_depth=5, **options)
        monkeypatch.setattr(find, "beaten", lambda *_: {})
        assert tree == ss.grow_tree(rows, "y", max_depth=5, **options)
    assert sum(map(len, dropped)) > 10


def test_arrays_that_lead_outside_are_refused():
    def bound(rank=(0, 1), values=2, slot=(0, 0), label=(0, 1), labels=2, weights=None):
        upper, lower = np.zeros((1, 1)), np.zeros(1)
        places = (np.array(numbers, np.int32) for numbers in (slot, label))
        features = [(np.array(rank, np.uint8), values, False, True)]
        kernel.bound_savings(features, *places, weights, labels, 1, 0, 0, False, upper, lower)
        return upper[0, 0], lower[0]

    assert bound() == (1, 1)
    for wrong in (
        {"rank": (0, 2)},
        {"rank": (0,)},
        {"slot": (0, 1)},
        {"slot": (-1, 0)},
        {"label": (0, 2)},
        {"labels": 33},
        {"weights": np.ones(1)},
    ):
        with pytest.raises((IndexError, ValueError)):
            bound(**wrong)
