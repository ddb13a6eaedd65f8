"""The two things that pruning rests on, and the bound on a round's size."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamsplit as ss
from streamsplit.search import criteria
from streamsplit.search.criteria import criterion_named
from streamsplit.search.job import Job
from streamsplit.search.key import MAX_LEVEL, fit_key
from streamsplit.search.ranges import sums_before
from tests.answers import answer
from tests.conftest import use_budget

FLOATS = st.floats(allow_nan=False)


@st.composite
def keys_and_values(draw):
    sample = draw(st.lists(FLOATS | st.floats(-3, 3), max_size=40))
    focus = draw(st.none() | st.sampled_from([0.0, *sample]))
    x = np.array([*sample, *draw(st.lists(FLOATS, min_size=1, max_size=20))])
    with np.errstate(over="ignore"):
        x = np.sort(np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)]))
    return fit_key(np.unique(sample), focus), x, draw(st.integers(1, MAX_LEVEL))


@settings(max_examples=300)
@given(keys_and_values(), st.integers(0, MAX_LEVEL))
@pytest.mark.slow
def test_a_key_keeps_order_stays_in_range_and_nests(problem, coarser):
    key, x, level = problem
    buckets = key.position(x, level).astype(np.int64)
    assert (np.diff(buckets) >= 0).all()
    assert buckets[0] >= 0 and buckets[-1] < 2**level
    coarser = min(coarser, level)
    assert (buckets >> (level - coarser) == key.position(x, coarser).astype(np.int64)).all()
    low, high = key.span(level, buckets[len(x) // 3], buckets[len(x) // 2])
    inside = x[(buckets >= buckets[len(x) // 3]) & (buckets <= buckets[len(x) // 2])]
    assert low <= inside.min() and inside.max() <= high


@pytest.mark.parametrize("name", ["entropy", "gini", "misclassification"])
@pytest.mark.parametrize("classes", [2, 3, 5, 70])
def test_no_way_to_share_a_bucket_beats_the_bound_for_classes(name, classes):
    random, criterion, size = np.random.default_rng(0), criterion_named(name), 3_000
    left, inside, right = (
        random.integers(0, 9, (classes, size)) * random.choice([0, 1, 50], (classes, size))
        for _ in range(3)
    )
    inside[0] += 1
    least = criterion.least_mass(left.astype(float), inside.astype(float), right.astype(float))
    slack = np.full(size, np.inf)
    for attempt in range(60):
        taken = (
            random.integers(0, inside + 1)
            if attempt % 2
            else inside * random.integers(0, 2, inside.shape)
        )
        mass = criterion.mass((left + taken).astype(float)) + criterion.mass(
            (right + inside - taken).astype(float)
        )
        slack = np.minimum(slack, mass - least)
    assert slack.min() > -1e-9
    assert classes > 2 or slack.max() < 1e-9


@settings(max_examples=300)
@given(*(st.lists(st.integers(-50, 50), min_size=least, max_size=5) for least in (0, 1, 0)))
def test_no_way_to_share_a_bucket_beats_the_bound_for_variance(left, inside, right):
    def sums(r):
        return np.array(
            [
                [len(r)],
                [sum(max(v, 0) for v in r)],
                [sum(max(-v, 0) for v in r)],
                [sum(v * v for v in r)],
            ],
            float,
        )

    least = criterion_named("variance").least_mass(sums(left), sums(inside), sums(right))[0]
    for sides in itertools.product((0, 1), repeat=len(inside)):
        parts = [
            [*outer, *(v for v, s in zip(inside, sides, strict=True) if s == side)]
            for side, outer in enumerate((left, right))
        ]
        assert -sum(sum(part) ** 2 / len(part) for part in parts if part) >= least - 1e-9


def test_one_runs_rounding_does_not_reach_the_next():
    sums, starts = np.array([[0.1, 0.2, 0.7, 1e-40, 3e-40, 1e-40]]), np.arange(6) % 3 == 0
    assert sums_before(sums, starts, whole=False).tolist() == [[0, 0.1, 0.1 + 0.2, 0, 1e-40, 4e-40]]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_no_round_asks_for_more_than_the_budget(monkeypatch, seed):
    random, rows, most = np.random.default_rng(seed), 6_000, 2_048
    use_budget(
        monkeypatch,
        sample=256,
        first_buckets=256,
        sums=1_024,
        most_sums=most,
        values=20,
        small=0,
        held=0,
    )
    classes, groups = random.choice([2, 9, 100, 400]), random.choice([1, 1, 7, 300])
    z = random.normal(size=rows)
    y = ((z * random.choice([0, 2]) + random.normal(size=rows)) * classes / 3).astype(int) % classes
    data = pl.DataFrame(
        {
            "a": z,
            "b": np.exp(9 * z),
            "c": 1e290 * (2 + random.random(rows)),
            "y": y,
            "g": random.integers(0, groups, rows),
        }
    )
    asked, count = [], Job.count

    def watched(job, probes, *forecast):
        plan = job.scope.plan
        keyed = [probe.grouping().bucket for probe in probes if probe.key and not probe.by_value]
        buckets = sum(bucket.most_filled(plan.slots) for bucket in keyed)
        asked.append(buckets * plan.labels * len(plan.sums))
        return count(job, probes, *forecast)

    monkeypatch.setattr(Job, "count", watched)
    for call in (
        lambda **options: ss.best_splits(data, "a", "y", by="g", **options),
        lambda **options: ss.grow_tree(data, "y", ["a", "b", "c"], **options),
    ):
        assert answer(call()) == answer(call(engine="duckdb", strategy="full"))
    assert asked and max(asked) <= most


@pytest.mark.parametrize("mass", [criteria.entropy, criteria.gini, criteria.misclassification])
def test_a_mass_of_many_classes_rounds_alike_in_any_array(mass):
    counts = np.random.default_rng(0).random((400, 20)) * 10**9
    alone = [mass(counts[:, [i]])[0] for i in range(20)]
    assert alone == mass(counts).tolist() == mass(np.asfortranarray(counts)).tolist()
