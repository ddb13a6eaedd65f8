"""Random small tables against brute force, with budgets so small that every round runs."""

import math

import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from streamsplit import best_split
from tests import oracle

CRITERIA = ["entropy", "gini", "misclassification"]
NUMBERS = st.sampled_from(
    [
        (pa.int64(), st.integers(-6, 6)),
        (pa.int64(), st.integers(2**63 - 9, 2**63 - 1) | st.integers(-(2**63), 2**63 - 1)),
        (pa.float64(), st.floats(-3, 3)),
        (pa.float64(), st.floats() | st.sampled_from([0.0, -0.0, math.inf, -math.inf])),
    ]
)
WORDS = st.just((pa.string(), st.sampled_from(["a", "b", "c", "d'", "e\n", ""])))
WEIGHTS = st.sampled_from(
    [None, None, st.integers(0, 3), st.sampled_from([0.0, 0.125, 0.5, 1.75, 1024.0])]
)


pytestmark = pytest.mark.filterwarnings("ignore:min_leaf= is a weight")


@st.composite
def problems(draw, features):
    kind, values = draw(features)
    rows = draw(st.integers(1, 36))

    def column(cells):
        return draw(st.lists(cells, min_size=rows, max_size=rows))

    x = column(st.one_of(values, values, values, st.none()) if draw(st.booleans()) else values)
    y = column(
        st.sampled_from(draw(st.sampled_from([[0, 1], [0, 1, None], [5, 1, 3], [0, 1, 2, 3, 4]])))
    )
    weights = draw(WEIGHTS)
    weights = None if weights is None else column(weights)
    assume(oracle.Rows(x, y, weights).classes)
    table = pa.table(
        {"x": pa.array(x, kind), "y": pa.array(y, pa.int64()), "w": weights or [1] * rows}
    )
    options = {
        "min_leaf": draw(st.sampled_from([None, None, 2, 5])),
        "missing": draw(st.sampled_from(["best", "best", "drop"])),
    }
    return table, (x, y, weights), options


def check_sql(loaded, split, total):
    assert split.rows + split.dropped == total
    for branch in split.branches:
        assert loaded.counts(branch.sql, split.classes, "w") == branch.counts


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("strategy", ["prune", "full"])
@settings(max_examples=50)
@given(problem=problems(NUMBERS))
def test_thresholds(local_backend, tiny_budget, strategy, criterion, problem):
    table, columns, options = problem
    loaded = local_backend.load(table)
    weight = "w" if columns[2] else None
    split = loaded.call(
        best_split, "x", "y", weight=weight, strategy=strategy, criterion=criterion, **options
    )
    expected = oracle.best_threshold(*columns, criterion, **options)
    assert (split.kind, split.lower, split.upper) == (expected.kind, expected.lower, expected.upper)
    assert [branch.counts for branch in split.branches] == expected.counts
    assert split.gain == pytest.approx(expected.gain, abs=1e-12)
    assert split.kind != "threshold" or split.lower <= split.threshold < split.upper
    check_sql(loaded, split, sum(table["w"].to_pylist()))


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=50)
@given(problem=problems(WORDS))
def test_subsets(local_backend, criterion, problem):
    table, columns, options = problem
    loaded = local_backend.load(table)
    weight = "w" if columns[2] else None
    split = loaded.call(best_split, "x", "y", weight=weight, criterion=criterion, **options)
    expected = oracle.best_subset(*columns, criterion, **options)
    assert (split.kind, split.exact) == (expected.kind, True)
    assert split.gain == pytest.approx(expected.gain, abs=1e-12)
    assert all(branch.rows >= (options["min_leaf"] or 0) for branch in split.branches)
    check_sql(loaded, split, sum(table["w"].to_pylist()))
