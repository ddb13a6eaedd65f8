"""The same questions on every engine."""

import datetime as dt
import math
from decimal import Decimal
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import streamsplit as ss
from tests import oracle
from tests.answers import answer
from tests.backends import plain
from tests.shapes import hard_shapes

SHAPES = hard_shapes()
F32 = np.float32(0.15)
NOON = dt.datetime(2024, 3, 10, 12)
MICRO = dt.timedelta(microseconds=1)
# Each list is sorted, and its neighbours are as close as the type allows or as far.
ORDERED = {
    "int8": pa.array([-128, -127, 126, 127], pa.int8()),
    "int16": pa.array([-(2**15), -1, 0, 2**15 - 1], pa.int16()),
    "int32": pa.array([-(2**31), 1700000001, 1700000002, 2**31 - 1], pa.int32()),
    "int64": pa.array([-(2**63), -(2**63) + 1, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    "uint8": pa.array([0, 254, 255], pa.uint8()),
    "uint32": pa.array([0, 2**32 - 2, 2**32 - 1], pa.uint32()),
    "uint64": pa.array([0, 2**63, 2**64 - 2, 2**64 - 1], pa.uint64()),
    "float32": pa.array(
        [-np.inf, np.nextafter(F32, 0), F32, np.nextafter(F32, 1), 3e38, np.inf], pa.float32()
    ),
    "float64": pa.array(
        [-math.inf, -1.7e308, 0.0, 5e-324, 0.1, math.nextafter(0.1, 1), 1.7e308, math.inf]
    ),
    "decimal": pa.array(map(Decimal, ["-9999.99", "-0.01", "0.00", "0.01"]), pa.decimal128(6, 2)),
    "decimal30": pa.array(
        [Decimal(f"{10**19}.{n:010}") for n in (0, 1, 2, 9)], pa.decimal128(30, 10)
    ),
    "decimal38": pa.array(
        [Decimal(n) for n in (1 - 10**38, 1, 2, 10**38 - 2, 10**38 - 1)], pa.decimal128(38, 0)
    ),
    "date": pa.array(
        [dt.date(1, 1, 1), dt.date(1969, 12, 31), dt.date(1970, 1, 1), dt.date(9999, 12, 31)]
    ),
    "time": pa.array([dt.time(0), dt.time(0, 0, 0, 1), dt.time(12), dt.time(23, 59, 59, 999999)]),
    "time ns": pa.array([0, 1, 2, 86_400 * 10**9 - 1], pa.time64("ns")),
    "timestamp": pa.array(
        [
            dt.datetime(1969, 12, 31, 23, 59, 59, 999999),
            NOON,
            NOON + MICRO,
            NOON.replace(second=2),
            NOON.replace(second=4),
        ]
    ),
    "timestamp ms": pa.array([-1, 0, 1, 1_700_000_000_001], pa.timestamp("ms")),
    "timestamp ns": pa.array(
        [-1, 1_700_000_000 * 10**9 + 1, 1_700_000_000 * 10**9 + 2, 2**62], pa.timestamp("ns")
    ),
    "zoned": pa.array(
        [0, 1_700_000_000 * 10**6, 1_700_000_000 * 10**6 + 1], pa.timestamp("us", "Asia/Tokyo")
    ),
    "zoned ns": pa.array(
        [1, 1_700_000_000 * 10**9, 1_700_000_000 * 10**9 + 1], pa.timestamp("ns", "UTC")
    ),
    "duration": pa.array(
        [-MICRO, 0 * MICRO, MICRO, dt.timedelta(days=400), dt.timedelta(days=400) + MICRO]
    ),
    "duration ns": pa.array([-1, 0, 1, 10**18], pa.duration("ns")),
}


def storable(backend, values):
    """MySQL has no infinity, so there the largest number stands in for it."""
    if backend.name != "mysql" or not pa.types.is_floating(values.type):
        return values
    most = float(np.finfo(values.type.to_pandas_dtype()).max)
    cells = values.to_pylist()
    return pa.array(
        [math.copysign(most, v) if v and math.isinf(v) else v for v in cells], values.type
    )


def python_values(array):
    if getattr(array.type, "unit", "") != "ns":
        return array.to_pylist()
    kind = np.datetime64 if pa.types.is_timestamp(array.type) else np.timedelta64
    return [kind(ticks, "ns") for ticks in array.cast(pa.int64()).to_pylist()]


@pytest.mark.many_queries
@pytest.mark.slow
def test_ordered_types_are_exact(backend, tiny_budget):
    """One group for each pair of neighbours, so that one call tries every boundary of a type."""
    held = {name: storable(backend, v) for name, v in ORDERED.items() if backend.holds(v.type)}
    assert len(held) >= 4
    for name, values in held.items():
        size, known = len(values), python_values(values)
        table = pa.table(
            {
                "x": pa.concat_arrays([values, pa.nulls(1, values.type)] * (size - 1)),
                "y": [int(row > cut) for cut in range(size - 1) for row in range(size + 1)],
                "cut": [cut for cut in range(size - 1) for _ in range(size + 1)],
            }
        )
        loaded = backend.load(table)
        found = loaded.call(ss.best_splits, "x", "y", by="cut", strategy="prune")
        assert found == loaded.call(ss.best_splits, "x", "y", by="cut", strategy="full"), name
        tests, expected = [], []
        for cut, split in enumerate(found):
            assert (split.lower, split.upper) == (known[cut], known[cut + 1]), name
            assert split.lower <= split.threshold < split.upper, name
            assert [b.counts for b in split.branches] == [[cut + 1, 0], [0, size - cut]], name
            tests += split.to_sql().splitlines()
            expected += [cut + 1, size - cut]
        sums = ", ".join(f"sum(CASE WHEN {test} THEN 1 ELSE 0 END)" for test in tests)
        assert loaded.sql(f"SELECT {sums} FROM t") == [tuple(expected)], name


@pytest.mark.many_queries
@pytest.mark.slow
def test_counts_keep_types_and_missing_values(backend, tmp_path):
    for name, values in ORDERED.items():
        if backend.holds(values.type):
            values = storable(backend, values)
            x = pa.concat_arrays([values, values, pa.nulls(1, values.type)])
            loaded = backend.load(pa.table({"x": x, "y": [0] + [1] * (len(x) - 1)}))
            loaded.call(ss.class_counts, "x", "y", output=tmp_path / "counts.parquet")
            again = ss.best_split(tmp_path / "counts.parquet", "x", "y", weight="weight")
            direct = loaded.call(ss.best_split, "x", "y")
            assert summary(again) == summary(direct), name
            assert again.rows == len(x)


def summary(split):
    counts = [branch.counts for branch in split.branches]
    return split.kind, split.threshold, split.lower, split.upper, split.missing, split.gain, counts


@cache
def full_search(shape):
    table, options = SHAPES[shape]
    return summary(ss.best_split(table, "x", "y", strategy="full", engine="duckdb", **options))


@pytest.mark.parametrize("shape", SHAPES)
def test_pruning_equals_the_full_search(backend, small_budget, shape):
    table, options = SHAPES[shape]
    pruned = backend.load(table).call(ss.best_split, "x", "y", strategy="prune", **options)
    *cut, gain, counts = full_search(shape)
    if "weight" in options:
        # Sums of fractions round in their last digit.
        gain, counts = pytest.approx(gain, rel=1e-13), [pytest.approx(c, rel=1e-13) for c in counts]
    assert summary(pruned) == (*cut, gain, counts)


def test_nan_is_missing_and_zero_has_no_sign(backend):
    x = storable(backend, pa.array([-0.0, 0.0, 1.0, 2.0, math.nan, None, math.inf]))
    loaded = backend.load(pa.table({"x": x, "y": [0, 0, 1, 1, 0, 0, 1]}))
    split = loaded.call(ss.best_split, "x", "y")
    assert (repr(split.lower), split.missing) == ("0.0", "left")
    assert [loaded.counts(b.sql, [0, 1]) for b in split.branches] == [[4, 0], [0, 3]]
    split = loaded.call(ss.best_split, "x", "y", missing="drop")
    assert [loaded.counts(b.sql, [0, 1]) for b in split.branches] == [[2, 0], [0, 3]]


@pytest.mark.parametrize("multiway", [False, True])
def test_awkward_names_and_labels_stay_text(backend, multiway):
    name = "x\"; --'%s {a} `[*]"
    labels = [
        "a",
        "A",
        "it's",
        'say "hi"',
        "back\\slash",
        "%s",
        "${x}",
        "two\nlines",
        "é",
        "",
        "a ",
        None,
    ]
    y = ["é'\\" if position % 3 else "%{no}" for position in range(len(labels))]
    loaded = backend.load(pa.table({name: labels, "y": y}))
    with pytest.warns(ss.StreamsplitWarning, match="'A' and 'a' and 'a ', which look alike"):
        split = loaded.call(ss.best_split, name, "y", multiway=multiway)
    assert split.gain == pytest.approx(float(oracle.impurity([4, 8], "entropy")))
    assert len(split.to_sql().splitlines()) == (12 if multiway else 2)
    assert [loaded.counts(b.sql, split.classes) for b in split.branches] == [
        b.counts for b in split.branches
    ]


@pytest.mark.many_queries
def test_classes_and_categories_of_any_type(backend):
    others = [pa.array([False, True]), pa.array([b"\x00\xff", b"a'"]), pa.array([-0.5, math.inf])]
    for pair in [
        *others,
        *(ORDERED[name][-2:] for name in ("int64", "uint64", "decimal38", "date", "zoned")),
    ]:
        if backend.holds(pair.type):
            pair = storable(backend, pair)
            values = pair.take([0, 0, 1, None])
            loaded = backend.load(
                pa.table({"x": values, "g": values, "label": values, "y": [0, 0, 1, 1]})
            )
            split = loaded.call(ss.best_split, "y", "label")
            assert (split.classes, split.dropped) == (pair.to_pylist(), 1)
            assert [branch.counts for branch in split.branches] == [[2, 0], [0, 1]]
            split = loaded.call(ss.best_split, "x", "y", categorical="x")
            assert [loaded.counts(b.sql, [0, 1]) for b in split.branches] == [[2, 0], [0, 2]]
            groups = loaded.call(ss.best_splits, "x", "y", by="g")
            assert [(s.group["g"], s.rows) for s in groups] == list(
                zip([*pair.to_pylist(), None], [2, 1, 1], strict=True)
            )


def without_sql(value):
    if isinstance(value, dict):
        return {
            key: without_sql(item) for key, item in value.items() if key not in ("sql", "dialect")
        }
    return list(map(without_sql, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        (ss.rank_features, ["y"], {}),
        (
            ss.rank_features,
            ["y"],
            {"where": "age > 30", "weight": "age", "criterion": "gain-ratio"},
        ),
        (ss.best_splits, ["score", "y"], {"by": "region"}),
        (ss.impurity_table, ["y"], {"by": ["region", "age"]}),
        (ss.gain_curve, ["score", "y"], {}),
        (ss.find_bins, ["score", "y"], {}),
        (ss.grow_tree, ["y"], {}),
        (ss.find_cutoff, ["score", "y"], {"min_precision": 0.8}),
        (ss.find_cutoffs, ["score", "y"], {"by": "region", "cost_fn": "age", "cost_fp": 30}),
        (ss.bin_features, ["y"], {"special": {"age": 18}, "trend": "one-turn"}),
        (ss.bin_features, ["y"], {"method": "mdl", "cuts": {"age": [30.5, 55]}, "na": 19}),
    ],
)
def test_every_function_agrees(backend, people, request, function, arguments, options):
    expected = answer(function(people, *arguments, **options))
    request.getfixturevalue("small_budget")
    found = backend.load(plain(people)).call(function, *arguments, **options)
    assert without_sql(answer(found)) == without_sql(expected)


@pytest.mark.parametrize("multiway", [False, True])
def test_sql_predict_and_a_saved_tree_agree_on_every_leaf(backend, people, tmp_path, multiway):
    tree = ss.grow_tree(people, "y", max_depth=4, multiway=multiway)
    tree.save(tmp_path / "tree.json")
    unseen = people.head(200).with_columns(
        region=pl.lit("abroad"),
        age=pl.when(pl.col("age") % 2 == 0).then("age"),
        score=pl.col("score").fill_null(math.nan),
    )
    rows = pl.concat([people, unseen]).with_row_index("id").cast({"id": pl.Int64})
    expected = rows.select(tree.to_expr("leaf"))["leaf"].to_list()
    assert np.bincount(expected[: len(people)]).tolist() == [leaf.rows for leaf in tree.leaves]

    loaded = backend.load(plain(rows))
    dialect = "duckdb" if backend.name == "polars" else backend.name
    by_sql = loaded.sql(
        f"SELECT {tree.to_sql(dialect, 'leaf')}, {tree.to_sql(dialect)} FROM t ORDER BY id"
    )
    assert by_sql == [(leaf, tree.leaves[leaf].prediction) for leaf in expected]
    sums = ", ".join(f"sum(CASE WHEN {rule} THEN 1 ELSE 0 END)" for rule in tree.rules(dialect))
    assert loaded.sql(f"SELECT {sums} FROM t") == [tuple(np.bincount(expected).tolist())]

    with pytest.warns(ss.StreamsplitWarning, match="never saw"):
        loaded.call(ss.Tree.load(tmp_path / "tree.json").predict, output=tmp_path / "out.parquet")
    predicted = pl.read_parquet(tmp_path / "out.parquet").sort("id")
    assert predicted["leaf"].to_list() == expected
    assert predicted["age"].to_list() == rows["age"].to_list()
