"""The compiled loops against plain numpy. test_sanitizer.py runs these again."""

import logging
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import streamsplit as ss
from streamsplit.engines.polars import counters, engine, grouping, keeping, scan, sorter
from streamsplit.engines.polars.condensing import Condenser
from streamsplit.search.key import Key
from tests.answers import answer

kernel = pytest.importorskip("streamsplit.engines.kernel", reason="there was no C compiler")
NUMBERS = [
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "float32",
    "float64",
    "bool",
]


def awkward(values, nulls, kind=None):
    """Sliced off a byte's edge, in chunks of which one is empty."""
    mask = np.random.default_rng(1).random(len(values)) < nulls
    array = pa.array(values, kind, mask=mask if nulls else None)
    return pa.chunked_array([array[3:1500], array[:0], array[1501:]])


def numbers(dtype, nulls, spread=90):
    values = np.random.default_rng(0).integers(-spread, spread, 5_000).astype(dtype)
    if values.dtype.kind == "f":
        values[4_000:4_006] = [np.nan, np.inf, -np.inf, -0.0, 0.5, np.finfo(dtype).max]
    elif values.dtype.kind != "b":
        values[4_000:4_002] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return awkward(values, nulls)


@pytest.mark.parametrize("nulls", [0, 0.2])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_buckets_and_extents(dtype, nulls):
    column, key = numbers(dtype, nulls), Key(((0.25, 4.0), (-60.0, 0.5)))
    x = column.cast(pa.float64(), safe=False).to_numpy()
    found = np.empty(len(x), np.int32)
    kernel.find_buckets(column, np.array(key.terms), key.reach(9), 512, found)
    assert found.tolist() == np.nan_to_num(key.position(x, 9), nan=512).astype(int).tolist()
    extents = np.tile([np.inf, -np.inf], (513, 1, 1))
    expected = extents[:, 0].copy()
    kernel.widen_extents(extents, kernel.Cells(found, np.zeros_like(found)), column)
    np.fmin.at(expected[:, 0], found, x)
    np.fmax.at(expected[:, 1], found, x)
    assert extents[:, 0].tolist() == expected.tolist()


def texts(nulls):
    words = [
        "",
        "a",
        "A",
        "twelve bytes",
        "thirteen byte",
        *(f"a long label that ends in {n}" for n in range(300)),
    ]
    return awkward(np.random.default_rng(0).choice(words, 5_000).tolist(), nulls, pa.string_view())


@pytest.mark.parametrize("most", [5, 10**6])
@pytest.mark.parametrize("nulls", [0, 0.2])
@pytest.mark.parametrize("dtype", [*NUMBERS, "text", "spread"])
def test_codes_come_in_order_of_first_sight(dtype, nulls, most):
    column = (
        texts(nulls)
        if dtype == "text"
        else numbers("int64", nulls, 10**9)
        if dtype == "spread"
        else numbers(dtype, nulls)
    )
    known, expected = {}, []
    for value in (None if v != v else v for v in column.to_pylist()):
        if len(known) < most:
            known.setdefault(value, len(known))
        expected.append(known.get(value, -1))
    codebook, found = kernel.Codebook(), np.empty(len(column), np.int32)
    for limit in (most, 0):
        assert codebook.encode(column, limit, found) == expected.count(-1)
        assert (found.tolist(), codebook.size) == (expected, len(known))


def test_a_codebook_tells_values_apart_across_batches_of_different_widths():
    codebook, found = kernel.Codebook(), np.empty(2, np.int32)
    codebook.encode(pl.Series([0, 4095], dtype=pl.Int16), 9, found)
    codebook.encode(pl.Series([0, -1], dtype=pl.Int8), 9, found)
    assert found.tolist() == [0, 2]


def test_rows_outside_a_table_are_skipped_and_write_nothing():
    random = np.random.default_rng(0)
    code, place = random.integers(0, 7, (2, 5_000), np.int32)
    code[1_100::97], place[2_000::89] = random.choice([-1, 7, 2**31 - 1, -(2**31)], 41), -1
    inside, amount = (code >= 0) & (code < 7) & (place >= 0), random.random(5_000) * 9
    guarded, expected = np.zeros((9, 7, 3)), np.zeros((9, 7, 2))
    cells = kernel.Cells(code, place)
    kernel.add(guarded[1:-1], cells, [None, amount], [False, True])
    counts = np.zeros((9, 7, 1), np.uint32)
    kernel.count(counts[1:-1], cells)
    np.add.at(
        expected, (code[inside] + 1, place[inside]), np.column_stack([amount**0, amount])[inside]
    )
    assert guarded[:, :, 0].tolist() == counts[:, :, 0].tolist() == expected[:, :, 0].tolist()
    assert guarded[:, :, 1:].sum(axis=2) == pytest.approx(expected[:, :, 1], rel=1e-14)
    wanted, out = random.integers(0, 2, (7, 7), np.uint8), np.empty(5_000, np.uint32)
    chosen = np.flatnonzero(inside & (wanted[code.clip(0, 6), place] > 0))
    assert out[: kernel.select(wanted, cells, out)].tolist() == chosen.tolist()
    for first, end in ((0, 0), (0, 5), (20, 31), (40, 49), (0, 49)):
        run = np.zeros(49, np.uint8)
        run[first:end] = 1
        chosen = np.flatnonzero(inside & (first <= code * 7 + place) & (code * 7 + place < end))
        assert out[: kernel.select(run.reshape(7, 7), cells, out)].tolist() == chosen.tolist()


@pytest.mark.parametrize("codes", [3, 2_000])
def test_extents_pass_over_missing_values_and_rows_outside_the_table(codes):
    random = np.random.default_rng(0)
    code, x = random.integers(-1, codes + 1, 9_000, np.int32), random.normal(size=9_000)
    x[::7] = np.nan
    guarded = np.tile([np.inf, -np.inf], (codes + 2, 1, 1))
    expected = guarded.copy()
    inside = (code >= 0) & (code < codes)
    np.fmin.at(expected[:, 0, 0], code[inside] + 1, x[inside])
    np.fmax.at(expected[:, 0, 1], code[inside] + 1, x[inside])
    kernel.widen_extents(guarded[1:-1], kernel.Cells(code, 0 * code), pl.Series(x))
    assert guarded.tolist() == expected.tolist()


@pytest.mark.parametrize("size", [3, 40])
def test_a_batch_is_condensed_with_a_line_that_only_its_last_row_has(size):
    random = np.random.default_rng(0)
    line, x = random.integers(0, size - 2, 9_001, np.int32), random.normal(size=9_001)
    for last in (0, size - 1):
        line[-1] = last
        condenser = Condenser(line, size)
        filled = sorted(set(line.tolist()))
        assert condenser.filled.tolist() == line[condenser.examples()].tolist() == filled
        assert condenser.totals(x)[filled] == pytest.approx([x[line == k].sum() for k in filled])
        for which, extreme in (("min", min), ("max", max)):
            found = condenser.extremes(x, which)[filled]
            assert found.tolist() == [extreme(x[line == k]) for k in filled]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
def test_stored_codes_are_renumbered_shifted_and_windowed(dtype):
    random = np.random.default_rng(0)
    code, place = (
        random.integers(0, 220, 5_000).astype(dtype),
        random.integers(-1, 4, 5_000, np.int32),
    )
    numbers = random.integers(-1, 80, 200, np.int32)
    # Some windows lie partly or wholly outside the table.
    windows = random.choice([-1, 0, 1, 8, 9, 20, 2**31 - 1], (4, 3)).astype(np.int32)
    guarded, expected = np.zeros((14, 2, 1), np.uint32), np.zeros(28, int)
    kernel.count(guarded[1:-1], kernel.Cells(code, place, 4, numbers, windows, 2))
    for stored, own in zip(code.tolist(), place.tolist(), strict=True):
        number = int(numbers[stored]) if stored < 200 else -1
        if 0 <= number < 64 and 0 <= own < 3 and (first := int(windows[number // 16, own])) >= 0:
            cell = first + number // 4 % 4 * 2
            expected[2 + min(cell, 24)] += cell < 24
    assert guarded.ravel().tolist() == expected.tolist()
    assert expected.sum() > 500


def test_counts_go_on_in_doubles_before_they_could_overflow(people, monkeypatch, small_budget):
    expected = ss.rank_features(people, "y", engine="duckdb")
    monkeypatch.setattr("streamsplit.engines.stored.copy.BATCH_ROWS", 256)
    monkeypatch.setattr(counters, "_MOST_COUNTED", 600)
    assert ss.grow_tree(people, "y", max_depth=1).root.split.gain == expected[0].gain


def test_arrays_that_do_not_match_are_refused():
    three, four, terms = np.zeros(3, np.int32), np.zeros(4, np.int32), np.array([[0.0, 1.0]])
    column = pa.chunked_array([[1.0] * 4])
    for call in (
        lambda: kernel.find_buckets(column, terms, 1, 2, three),
        lambda: kernel.find_buckets(column[:2], terms, 1, 2, three),
        lambda: kernel.find_buckets(pa.chunked_array([["a"] * 3]), terms, 1, 2, three),
        lambda: kernel.Codebook().encode(column, 9, three),
        lambda: kernel.Codebook().encode(column.dictionary_encode(), 9, four),
        lambda: kernel.add(np.zeros((1, 1, 1)), kernel.Cells(three, four), [None], [False]),
        lambda: kernel.add(np.zeros((1, 1, 1)), kernel.Cells(three, three), [np.zeros(2)], [False]),
        lambda: kernel.add(np.zeros((1, 1, 1)), kernel.Cells(three, three), [np.zeros(3)], [True]),
        lambda: kernel.select(
            np.ones((1, 1), np.uint8), kernel.Cells(four, four), np.zeros(3, np.uint32)
        ),
        lambda: kernel.widen_extents(np.zeros((1, 1, 1)), kernel.Cells(four, four), column),
        lambda: kernel.Cells(three.astype(np.int8), three),
        lambda: kernel.Cells(three, three, 32),
        lambda: kernel.Cells(three, three, 1, None, np.zeros((1, 1), np.int32), 2),
        lambda: kernel.count(np.zeros((1, 1, 2), np.uint32), kernel.Cells(three, three)),
    ):
        with pytest.raises((ValueError, TypeError, IndexError)):
            call()


@pytest.fixture(scope="module")
def large():
    random, rows = np.random.default_rng(0), 1_500_000
    x, other = random.normal(size=(2, rows))
    columns = {
        "x": x,
        "mostly zero": np.where(other > 1, other, 0),
        "small": random.integers(0, 9, rows),
    }
    words = pl.Series(["a", "b", "a label of some length"]).gather(random.integers(0, 3, rows))
    return pl.DataFrame(
        {**columns, "word": words, "y": 2 * x + other + random.normal(size=rows) > 0.5}
    )


def scans(caplog):
    return sum(map(caplog.text.count, ("query: polars: scanning", "query: polars: looking")))


@pytest.mark.slow
def test_one_scan_serves_every_column_and_keeps_the_likely_winners(large, caplog, monkeypatch):
    monkeypatch.setattr(keeping, "KEPT_BYTES", 4 << 20)
    expected = ss.rank_features(large, "y", engine="duckdb", strategy="full")
    caplog.set_level(logging.INFO, "streamsplit")
    assert ss.best_split(large, "x", "y") == expected["x"]
    assert scans(caplog) == 1
    caplog.clear()
    assert ss.rank_features(large, "y") == expected
    assert "by x, mostly zero, small, word" in caplog.text
    assert scans(caplog) <= 2


@pytest.mark.slow
def test_a_forecast_that_misses_costs_only_a_scan(large, monkeypatch):
    monkeypatch.setattr(keeping, "KEPT_BYTES", 4 << 20)
    misleading = large.with_columns(
        y=pl.when(pl.int_range(pl.len()) < 500_000)
        .then(pl.col("x") > -1.5)
        .otherwise(pl.col("x") > 1)
    )
    for rows in (misleading, large.sort("x")):
        assert answer(ss.grow_tree(rows, "y", max_depth=2)) == answer(
            ss.grow_tree(rows, "y", max_depth=2, engine="duckdb")
        )


def test_what_does_not_fit_in_memory_spills_and_gives_the_same(people, monkeypatch, tmp_path):
    calls = [
        lambda: ss.best_splits(
            people, "score", "y", by="region", strategy="full", weight="age", engine="polars"
        ),
        lambda: ss.rank_features(people, "y", engine="polars"),
        lambda: answer(ss.grow_tree(people, "y", max_depth=2, engine="polars")),
        lambda: ss.class_counts(people, "score", "y", by="region", engine="polars").rows(),
        lambda: ss.impurity_table(people, "y", by=["age", "region"], weight="age", engine="polars"),
    ]
    expected, spilled, spill = [call() for call in calls], [], sorter.Sorter._spill
    monkeypatch.setattr(
        sorter.Sorter, "_spill", lambda self, rows: spilled.append(spill(self, rows))
    )
    monkeypatch.setattr(sorter.Sorter.__init__, "__defaults__", (50, None))
    monkeypatch.setattr(grouping, "ROWS_IN_MEMORY", 50)
    # A table of one batch is sorted in memory.
    monkeypatch.setattr("streamsplit.engines.stored.copy.BATCH_ROWS", 400)
    monkeypatch.setattr(counters, "_MOST_VALUE_SUMS", 60)
    monkeypatch.setattr("streamsplit.engines.stored.level.passes.MOST_BYTES", 0)
    for call, wanted in zip(calls, expected, strict=True):
        spilled.clear()
        assert call() == wanted
        assert spilled


def test_the_version_says_what_counts(cli):
    assert "counting with the compiled kernel" in cli("--version").stdout
    assert "no compiled kernel" in cli("--version", env={"STREAMSPLIT_NO_KERNEL": "1"}).stdout
    assert math.isfinite(
        float(cli("judge", stdin="2 1 0 2 1", env={"STREAMSPLIT_NO_KERNEL": "1"}).stdout.split()[0])
    )


@pytest.mark.slow
def test_no_thread_waits_for_one_that_groups_or_spills(large, monkeypatch):
    """Both are nested polars queries, which may need the very thread that waits."""
    monkeypatch.setattr(scan, "_MOST_WORKERS", 1)
    monkeypatch.setattr(grouping, "ROWS_IN_MEMORY", 50)
    # A table of one batch is sorted in memory.
    monkeypatch.setattr("streamsplit.engines.stored.copy.BATCH_ROWS", 400)
    spill, barrier, met = sorter.Sorter._spill, threading.Barrier(2, timeout=20), []

    def spill_together(self, rows):
        if not met:
            met.append(barrier.wait())
        spill(self, rows)

    def in_two_threads(frame, consume):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(consume, frame.collect().iter_slices(len(large) // 2)))

    monkeypatch.setattr(sorter.Sorter, "_spill", spill_together)
    monkeypatch.setattr(engine, "in_parallel", in_two_threads)
    assert ss.best_split(large, "x", "y", strategy="full") == ss.best_split(
        large, "x", "y", engine="duckdb"
    )
    assert met
