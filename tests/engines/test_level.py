"""What the kernel discards of a level is never the best split, and it stays inside its arrays."""

import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from tests import oracle
from tests.answers import answer

kernel = pytest.importorskip("streamsplit.engines.kernel", reason="there was no C compiler")

from streamsplit.engines.stored import array_file, array_store, copy  # noqa: E402
from streamsplit.engines.stored.level import fetching, narrowing, passes, siblings  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
ORDERED = ("x", "gaps", "few", "spread", "zeros", "wild", "constant", "ticks")


def noting(monkeypatch, owner, name):
    """Returns a list that gets the result of each call."""
    results, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: results.append(r := function(*given)) or r)
    return results


@pytest.fixture
def served(monkeypatch):
    """For each level, the features that the kernel screened."""
    return noting(monkeypatch, passes.Level, "screen")


@pytest.fixture(params=["one batch", "batches", "little room"])
def layout(request, monkeypatch, served):
    """With little room, buckets are divided again and rows are fetched in several passes."""
    if request.param != "one batch":
        monkeypatch.setattr(copy, "BATCH_ROWS", 64)
    if request.param == "little room":
        little_room(monkeypatch)
    yield
    assert sum(map(bool, served)) > len(served) / 2


def little_room(monkeypatch):
    monkeypatch.setattr(passes, "_TABLE_BYTES", 64)
    monkeypatch.setattr(passes, "_LEAST_BUCKETS", 4)
    monkeypatch.setattr(passes, "_ROWS_IN_A_BUCKET", 1)
    monkeypatch.setattr(passes, "_ROWS_WORTH_A_PASS", 0)
    monkeypatch.setattr(passes, "MOST_BYTES", 20_000)
    monkeypatch.setattr(fetching, "ROWS_IN_A_PASS", 60)


def table(seed, classes, most_rows=400):
    """Few rows, with twins, gaps and constants, so that many splits tie."""
    random = np.random.default_rng(seed)
    rows = int(random.integers(30, most_rows))
    x = random.normal(size=(5, rows))
    words = random.choice(list("abcdefghijklmnopqrst")[: random.integers(2, 21)], rows)
    signal = x[0] + x[3] + (x[4] > 1) + (words < "d") + random.normal(size=rows)
    wild = np.array([-np.inf, -1e308, -5e-324, -0.0, 0.0, 5e-324, 1.0, 1 + 2**-52, 1e308, np.inf])
    columns = {
        "x": x[0],
        "twin": -x[0],
        "gaps": np.where(x[3] > 0.5, np.nan, x[1].round(1)),
        "few": (2 * x[2]).astype(int),
        "spread": pl.Series((900 * x[3]).astype(int) - 7_000).scatter([0, rows - 1], None),
        "zeros": np.where(x[4] > 1, x[4], 0).astype(np.float32),
        "wild": wild[(4 + 2 * x[3]).clip(0, 9).astype(int)],
        "constant": np.where(random.random(rows) < 0.2, np.nan, 1),
        "ticks": 2**62 + (3 * x[0]).astype(int) + 10**9 * (x[1] > 0),
        "word": pl.Series(words).replace("a", None),
        "flag": x[1] > 0,
        "g": random.integers(0, 3, rows),
        "w": random.lognormal(sigma=2, size=rows),
        "n": random.integers(0, 4, rows),
        "y": signal.astype(int) % classes if classes else (8 * signal).round() + 1e6,
    }
    return pl.DataFrame(columns)


@pytest.mark.parametrize("criterion", ["entropy", "gini", "misclassification"])
@pytest.mark.parametrize("classes", [2, 3, 6])
def test_each_groups_threshold_is_the_oracles(layout, criterion, classes):
    for seed, feature in enumerate(ORDERED):
        rows = table(seed + 100 * classes, classes, most_rows=150)
        weight = (None, "w", "n")[seed % 3]
        options = {
            "criterion": criterion,
            "min_leaf": (None, 4)[seed // 2 % 2],
            "missing": ("best", "best", "best", "drop")[(seed + classes) % 4],
        }
        for split in ss.best_splits(rows, feature, "y", by="g", weight=weight, **options):
            own = rows.filter(g=split.group["g"])
            weights = own[weight].to_list() if weight else None
            best = oracle.best_threshold(own[feature], own["y"], weights, **options)
            assert (split.kind, split.lower, split.upper) == (best.kind, best.lower, best.upper)
            assert split.gain == pytest.approx(best.gain, abs=1e-12)


def test_each_groups_variance_is_the_oracles(layout):
    for seed, feature in enumerate(ORDERED):
        rows = table(seed, 0, most_rows=150)
        weight = (None, "w", "n")[seed % 3]
        least = (0, 4)[seed % 2]
        options = {"criterion": "variance", "weight": weight, "min_leaf": least or None}
        for split in ss.best_splits(rows, feature, "y", by="g", **options):
            own = rows.filter(g=split.group["g"])
            weights = own[weight].to_list() if weight else None
            best = oracle.best_by_variance(own[feature], own["y"], weights, least)
            assert bool(split) == bool(best)
            if best:
                assert (split.lower, split.upper) == best[1]
                assert split.gain == pytest.approx(float(best[0]), rel=1e-9)


def rounded(fields):
    """Sums of weights are added in another order, and so differ in their last digits."""
    if isinstance(fields, dict):
        return {name: rounded(value) for name, value in fields.items() if name != "id"}
    if isinstance(fields, list):
        return list(map(rounded, fields))
    return pytest.approx(fields, rel=1e-7, abs=1e-300) if isinstance(fields, float) else fields


def same_tree(found, expected):
    found = answer(found)
    del found["id"]
    return found == rounded(answer(expected))


TREES = [
    {},
    {"criterion": "gini", "min_leaf": 7},
    {"weight": "w", "min_leaf": "5%"},
    {"criterion": "misclassification"},
    {"criterion": "misclassification", "weight": "w"},
    {"criterion": "gain-ratio"},
    {"count": "n", "min_leaf": 10, "missing": "drop"},
    {"multiway": True, "max_leaves": 12},
    {"weight": "w", "criterion": "gini", "categorical": "few"},
]


@pytest.mark.parametrize("options", TREES, ids=str)
@pytest.mark.parametrize("classes", [2, 5])
def test_a_tree_is_that_of_duckdbs_counts(layout, options, classes):
    for seed in range(2):
        rows = table(seed + classes, classes)
        found = ss.grow_tree(rows, "y", max_depth=4, **options)
        assert same_tree(found, ss.grow_tree(rows, "y", max_depth=4, engine="duckdb", **options))


@pytest.mark.parametrize("options", [{}, {"weight": "w", "min_leaf": "3%"}], ids=str)
def test_a_tree_of_numbers_is_that_of_duckdbs_sums(layout, options):
    rows = table(1, 0)
    options = {"criterion": "variance", "max_depth": 4, **options}
    found = ss.grow_tree(rows, "y", **options)
    assert same_tree(found, ss.grow_tree(rows, "y", engine="duckdb", **options))


def test_few_edges_reach_python_and_the_largest_children_are_not_counted(monkeypatch):
    monkeypatch.setattr(copy, "BATCH_ROWS", 4_096)
    random = np.random.default_rng(0)
    x = random.normal(size=(4, 20_000))
    rows = pl.DataFrame({**dict(zip("abcd", x, strict=True)), "y": x[0] + x[1] > 2 * x[2] ** 3})
    edges = noting(monkeypatch, kernel, "find_edges")
    counted = noting(monkeypatch, siblings.Families, "counted_rows")
    tree = ss.grow_tree(rows, "y", max_depth=3)
    assert len(tree.leaves) == 8
    assert 7 <= sum(len(ends) for ends, _, _ in edges) < 30
    assert 0 < sum(map(len, counted)) <= 2 * len(rows) / 2


def best(rows, **options):
    [split] = ss.best_splits(rows.with_columns(g=0), "x", "y", by="g", **options)
    return split


@pytest.mark.parametrize("is_large", [False, True])
def test_noise_is_divided_and_fetched_in_passes_unless_that_is_slow(monkeypatch, served, is_large):
    little_room(monkeypatch)
    monkeypatch.setattr(passes, "MOST_BYTES", 4_000)
    monkeypatch.setattr(fetching, "ROWS_IN_A_PASS", 400)
    monkeypatch.setattr(copy, "BATCH_ROWS", 1_000)
    if is_large:
        monkeypatch.setattr(fetching, "_LARGE_TABLE", 0)
        monkeypatch.setattr(fetching, "_FEW_PASSES", 1)
    divided = noting(monkeypatch, narrowing.Narrowing, "divide")
    fetched = noting(monkeypatch, kernel, "find_edges")
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"x": random.normal(size=3_000), "y": random.integers(0, 8, 3_000)})
    assert best(rows) == best(rows, engine="duckdb")
    assert divided
    assert (bool(served[0]), len(fetched) > 2) == (not is_large, not is_large)


def test_when_very_many_edges_tie_the_rounds_take_over(monkeypatch, served):
    monkeypatch.setattr(passes, "_MOST_BUCKETS", 16)
    rows = pl.DataFrame({"x": np.repeat(np.arange(6_000) / 7, 2), "y": np.tile([0, 1], 6_000)})
    split = best(rows)
    assert (split.lower, split.upper, split.gain, served) == (0, 1 / 7, 0, [{}])


def test_light_rows_do_not_overfill_a_pass(monkeypatch, served):
    monkeypatch.setattr(fetching, "ROWS_IN_A_PASS", 200)
    random = np.random.default_rng(0)
    x = random.normal(size=3_000)
    features = {f"x{i}": x + random.normal(0, 1e-3, len(x)) for i in range(10)}
    rows = pl.DataFrame({**features, "y": x > 0, "w": np.where(abs(x) < 0.2, 1e-13, 1)})
    held, run = [], passes.Level._run
    added = noting(monkeypatch, fetching, "amounts_at")

    def note_rows(level, fetches):
        run(level, fetches)
        held.append(sum(len(amounts[0]) for amounts in added))
        added.clear()

    monkeypatch.setattr(passes.Level, "_run", note_rows)
    split = ss.grow_tree(rows, "y", weight="w", max_depth=1).root.split
    # Every cut among the light rows is the best but for rounding.
    assert abs(split.threshold) < 0.2
    assert 200 < max(held) <= 800
    assert len(served[0]) < len(features)


@pytest.mark.parametrize("free", [10**9, 600_000, 200_000])
def test_a_wide_file_is_ranked_in_little_temporary_space(tmp_path, monkeypatch, small_budget, free):
    monkeypatch.setattr(copy, "BATCH_ROWS", 1_000)
    monkeypatch.setattr(array_store, "MEMORY_BYTES", 0)
    monkeypatch.setattr("streamsplit.sources.choice.VALUES_FOR_KERNEL", 0)
    monkeypatch.setattr("streamsplit.engines.polars.engine._BYTES_IN_A_ROW_GROUP", 3 * 8 * 4_000)
    x = np.random.default_rng(0).normal(size=(40, 4_000))
    rows = pl.DataFrame({f"x{i}": own for i, own in enumerate(x)}).with_columns(y=x.sum(0) > 0)
    rows.write_parquet(path := tmp_path / "rows.parquet")
    expected = ss.rank_features(path, "y", engine="duckdb")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    places = noting(monkeypatch, array_file.ArrayFile, "put")
    assert ss.rank_features(path, "y") == expected
    # Later columns take the places of earlier ones.
    assert free < 10**9 or len(set(places)) < len(places) / 4


def int32(*numbers):
    return np.array(numbers, np.int32)


def goal(labels=2, in_parts=(False,), criterion="gini"):
    return kernel.Scoring(criterion, labels, in_parts, np.zeros(1), np.ones(1), False, False)


def refuses(call, *wrongs):
    for wrong in wrongs:
        with pytest.raises((IndexError, ValueError, TypeError)):
            call(**wrong)


def test_rows_outside_a_table_go_to_its_spare_cell():
    def count(size=5, buckets=2, codes=(0, 3, 9, 0), place=(0, 1, 0, -1), shift=1, amount=None):
        counts = np.zeros(size, np.uint32)
        codes = np.array(codes, np.uint8)
        kernel.count_codes(counts, buckets, codes, 0, shift, int32(*place), [amount], [False])
        return counts.tolist()

    assert count() == [1, 0, 0, 1, 2]
    refuses(count, {"size": 4}, {"size": 0}, {"buckets": 0}, {"codes": (0,)}, {"shift": 32})
    refuses(count, {"amount": np.ones(4)})

    def sift(onward=(-1, -1, -1, 7, -1), buckets=2, codes=(0, 3, 9, 0)):
        codes = np.array(codes, np.uint16)
        return kernel.sift(int32(*onward), buckets, codes, 0, 1, int32(0, 1, 0, -1)).tolist()

    assert sift() == [[1], [7], [1]]
    refuses(sift, {"onward": ()}, {"onward": (0, 0)}, {"buckets": 0}, {"codes": (0,)})


def test_tables_and_windows_that_lead_outside_are_refused():
    counts = np.array([[1.0, 0, 0], [0, 1, 0]])[:, :, None]
    summary = kernel.summarise(goal(), counts, np.zeros(1))
    assert summary.tolist() == [[1, 1, 0, 0, -np.inf, 1]]
    refuses(goal, {"labels": 0}, {"in_parts": (False, True)}, {"criterion": "variance"})

    def narrow(table=counts, buckets=2, slot=0, cost=2, summary=summary, slots=1):
        windows = (int32([slot, 0, 0]), np.zeros((1, cost)))
        return kernel.narrow(goal(), table, buckets, True, *windows, summary, np.zeros(slots))

    assert narrow()[0].tolist() == [[0, 0, 0], [0, 1, 1]]
    refuses(narrow, {"table": counts[:1]}, {"buckets": 4}, {"slot": 1}, {"slot": -1}, {"cost": 1})
    refuses(narrow, {"summary": np.zeros((1, 5))}, {"slots": 2})

    def find(place=(0, 1), keys=(-(2**63), 2**63 - 1), slot=0, only=1, amounts=(None,)):
        windows = (int32([slot, 0, 0]), np.zeros((1, 2)), np.zeros(only, np.int64))
        rows = (int32(*place), np.array(keys, np.int64), amounts)
        return kernel.find_edges(goal(), *windows, *rows, summary, np.zeros(1))

    assert find()[0].tolist() == [[0, -(2**63), 2**63 - 1]]
    refuses(find, {"place": (0, 2)}, {"place": (-1, 0)}, {"keys": (0,)}, {"slot": 1}, {"only": 0})
    refuses(find, {"amounts": (np.ones(1),)}, {"amounts": (None, None)})


def test_keys_that_halve_again_and_again_take_the_most_steps():
    keys = np.array([-(2**63), *(2**bit - 2**63 for bit in range(64))], np.int64)
    summary = np.array([[64.0, 1, 0, 0, 0, 0]])
    windows = (int32([0, 0, 0]), np.zeros((1, 2)), np.zeros(1, np.int64))
    rows = (int32(1, *[0] * 64), keys, [None])
    ends, _, _ = kernel.find_edges(goal(), *windows, *rows, summary, np.zeros(1))
    assert ends.tolist() == [[0, *keys[:2]]]


def test_numbers_are_narrowed_with_their_gaps():
    series = pl.concat([pl.Series([None] * 1_500, dtype=pl.Int64), pl.Series([5, None, -2])])[1:]
    assert kernel.find_ends(series, len(series)) == (-2, 5)
    assert kernel.find_ends(series[:9], 9) == ()
    kernel.copy_numbers(series, numbers := np.zeros(len(series), np.float32))
    np.testing.assert_array_equal(numbers[-4:], [np.nan, 5, np.nan, -2])
    with pytest.raises(ValueError, match="length"):
        kernel.copy_numbers(series, np.zeros(3, np.int8))
