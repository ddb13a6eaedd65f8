"""The search alone against brute force. The sums that an engine would count are made here."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from streamsplit.search.categories import category_cuts
from streamsplit.search.criteria import criterion_named
from streamsplit.search.ranges import Ranges
from streamsplit.search.splits import SplitGoal
from streamsplit.search.sweep import EdgeWalk, Sweep
from streamsplit.search.targets import Amount, ClassTarget
from streamsplit.search.windows import Windows
from streamsplit.values.types import INT64, Column
from tests import oracle

each_criterion = pytest.mark.parametrize("criterion", ["entropy", "gini", "misclassification"])


class Problem:
    """Rows of x, y and weight, as the oracle takes them and as the search does."""

    def __init__(self, rows, criterion, min_leaf, missing):
        columns = [list(column) for column in zip(*rows, strict=True)]
        self.for_oracle = (*columns, criterion, min_leaf, missing)
        self.rows = oracle.Rows(*columns)
        assume(self.rows.values)
        values = np.array(self.rows.values)
        zeros = np.zeros_like(values)
        # (classes, values)
        sums = np.array([self.rows.counts([value]) for value in self.rows.values], float).T
        self.ranges = Ranges(slot=zeros, bucket=zeros, sums=sums, low=values, high=values)
        self.present = sums.sum(axis=1, keepdims=True)
        lacking = np.array([self.rows.counts([None])], float).T
        count = Amount(whole=all(weight % 1 == 0 for weight in columns[2]))
        self.target = ClassTarget(Column("y", 1, INT64), count, tuple(self.rows.classes))
        goal = SplitGoal(
            criterion_named(criterion), np.array([float(min_leaf)]), drop_missing=missing == "drop"
        )
        self.objective = goal.objective(self.target, self.present, lacking)


@st.composite
def problems(draw):
    x = st.integers(0, 6) | st.none() if draw(st.booleans()) else st.integers(0, 6)
    y = st.integers(0, draw(st.sampled_from([1, 2, 4])))
    weight = st.sampled_from(draw(st.sampled_from([[1], [1, 2, 7], [0.125, 1.75, 1024.0]])))
    return {
        "rows": draw(st.lists(st.tuples(x, y, weight), min_size=4, max_size=30)),
        "min_leaf": draw(st.sampled_from([0, 0, 2, 5])),
        "missing": draw(st.sampled_from(["best", "best", "drop"])),
    }


@each_criterion
@settings(max_examples=100)
@given(drawn=problems(), batch=st.integers(1, 7))
def test_a_sweep_finds_the_best_threshold_in_batches_of_any_size(criterion, drawn, batch):
    problem = Problem(criterion=criterion, **drawn)
    sweep = Sweep(problem.objective)
    walk = EdgeWalk(Windows.whole(problem.present), problem.target, sweep.add)
    for start in range(0, len(problem.ranges), batch):
        walk.add(problem.ranges[start : start + batch])
    [cut] = problem.objective.cuts(sweep, INT64)
    expected = oracle.best_threshold(*problem.for_oracle)
    assert (cut.kind, cut.lower, cut.upper) == (expected.kind, expected.lower, expected.upper)
    assert cut.gain == pytest.approx(expected.gain, abs=1e-12)
    assert cut.kind == "none" or cut.branches.T.tolist() == expected.counts


@each_criterion
@settings(max_examples=60)
@given(drawn=problems())
def test_the_best_subset_of_categories(criterion, drawn):
    problem = Problem(criterion=criterion, **drawn)
    [cut] = category_cuts(problem.ranges, problem.objective, INT64, np.ones(1))
    expected = oracle.best_subset(*problem.for_oracle)
    assert (cut.kind, cut.exact) == (expected.kind, True)
    assert cut.gain == pytest.approx(expected.gain, abs=1e-12)


@each_criterion
@settings(max_examples=60)
@given(drawn=problems())
def test_no_threshold_in_a_window_beats_its_bound(criterion, drawn):
    problem = Problem(criterion=criterion, **drawn)
    rows = oracle.Rows(*problem.for_oracle[:3], drawn["missing"])
    sums = problem.ranges.sums
    savings = {}
    for answer in oracle.thresholds(rows):
        sizes = [sum(branch) for branch in answer.counts]
        if min(sizes) >= drawn["min_leaf"]:
            saving = float(oracle.gain(answer.counts, criterion) * sum(sizes))
            edge = rows.values.index(answer.upper)
            savings[edge] = max(saving, savings.get(edge, 0))
    for start, end in itertools.combinations(range(len(rows.values) + 1), 2):
        window = Windows(
            level=0,
            slot=np.zeros(1, int),
            bucket=np.zeros(1, int),
            before=sums[:, :start].sum(axis=1, keepdims=True),
            sums=sums[:, start:end].sum(axis=1, keepdims=True),
            joined=np.zeros(1, bool),
        )
        [bound] = problem.objective.bound(window) * problem.objective.criterion.scale
        inside = [saving for edge, saving in savings.items() if start <= edge <= end]
        assert bound + 1e-9 >= max(inside, default=-np.inf)
