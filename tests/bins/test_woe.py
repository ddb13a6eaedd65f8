import json
import math

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from tests import oracle
from tests.backends import plain


def rows_of(counts, values=None):
    cells = [
        (x, y)
        for x, pair in zip(values or range(len(counts)), counts, strict=True)
        for y in (0, 1)
        for _ in range(pair[y])
    ]
    return pl.DataFrame(cells, ["x", "y"], orient="row")


@pytest.mark.parametrize("trend", ["monotone", "up", "down", "one-turn", "any"])
@pytest.mark.parametrize(("max_bins", "min_leaf"), [(10, 0), (3, 0), (10, 12), (2, 25)])
def test_against_every_binning(trend, max_bins, min_leaf):
    random = np.random.default_rng(max_bins + min_leaf)
    for _ in range(12):
        counts = [pair for pair in random.integers(0, 8, (9, 2)).tolist() if any(pair)]
        data = pl.concat(
            [rows_of(counts), rows_of([[3, 4]]).with_columns(x=pl.lit(None, pl.Int64))]
        )
        bins = ss.find_bins(data, "x", "y", trend=trend, max_bins=max_bins, min_leaf=min_leaf)
        totals = np.sum([*counts, [3, 4]], axis=0).tolist()
        assert bins.exact and len(bins.bins) <= max_bins + 1
        assert sum(b.iv for b in bins.bins[:-1]) == pytest.approx(
            oracle.largest_iv(counts, trend, max_bins, min_leaf, totals), abs=1e-10
        )


def test_the_two_worked_examples():
    bins = ss.bin_features(rows_of([[30, 10], [10, 20]]), "y")["x"]
    assert (len(bins.bins), round(bins.iv, 4), bins.trend, bins.exact) == (2, 0.7466, "up", True)
    assert "stopping rule" in str(ss.find_bins(rows_of([[30, 10], [10, 20]]), "x", "y"))
    for method in ("optimal", "mdl"):
        bins = ss.find_bins(rows_of([[40, 10], [10, 40]], ["b", "a"]), "x", "y", method=method)
        assert (bins.iv, [b.categories for b in bins.bins]) == (
            pytest.approx(1.2 * math.log(4)),
            [["b"], ["a"]],
        )


@pytest.fixture(scope="module")
def loans():
    random, rows = np.random.default_rng(0), 4_000
    score, grade = random.normal(size=rows), random.integers(0, 6, rows)
    months = np.where(random.random(rows) < 0.1, -999, random.integers(0, 60, rows))
    risk = score + grade / 3 + (months == -999) - months.clip(0) / 40 + random.logistic(size=rows)
    columns = {
        "score": score,
        "months": months,
        "grade": np.array(list("ABCDEF"))[grade],
        "w": random.random(rows),
    }
    frame = pl.DataFrame({**columns, "y": (risk > 1).astype(int)})
    return frame.with_columns(pl.when(pl.int_range(rows) % 19 > 0).then("score"))


@pytest.mark.parametrize("scale", [1e-7, 0.3, 1000])
def test_scaling_all_weights_changes_no_bin(loans, engine, scale):
    def cuts(frame, weight):
        return [
            (b.cuts, [x.categories for x in b.bins])
            for b in ss.bin_features(frame, "y", exclude="w", weight=weight, engine=engine)
        ]

    assert cuts(loans.with_columns(pl.col("w") * scale), "w") == cuts(loans, "w")
    assert cuts(loans.with_columns(w=pl.lit(scale)), "w") == cuts(loans, None)


@pytest.mark.filterwarnings("ignore:.*that the model never saw")
@pytest.mark.many_queries
def test_every_way_to_apply_bins_gives_each_row_the_same_woe(backend, loans, tmp_path):
    options = {"special": [-999, -1], "cuts": {"w": [0.25, 0.5, 7]}}
    with pytest.warns(ss.StreamsplitWarning, match="'w' leave bin 3 empty"):
        fitted = backend.load(plain(loans)).call(ss.bin_features, "y", **options)
    fitted.save(tmp_path / "bins.json")
    binning = ss.load(tmp_path / "bins.json")
    assert binning.to_dict() == fitted.to_dict() == json.loads((tmp_path / "bins.json").read_text())
    score, months = binning["score"], binning["months"]
    odd = {
        "score": [score.cuts[0], math.nan, math.inf, -1.0],
        "months": [-999, None, -1, 10**6],
        "grade": ["new", None, "A", "a"],
    }
    rows = (
        pl.concat([loans, pl.DataFrame({**odd, "w": [0.25, 8, None, 0.5], "y": [0] * 4})])
        .with_row_index("id")
        .cast({"id": pl.Int64})
    )
    names = [f"{bins.feature}_woe" for bins in binning]
    expected = fitted.predict(rows, query="").select(names)
    assert expected["score_woe"][-4:].to_list() == [
        score.bins[0].woe,
        score.bins[-1].woe,
        score.bins[-2].woe,
        0,
    ]
    assert expected["months_woe"][-4:-1].to_list() == [months.bins[-1].woe, 0, 0]
    assert expected["grade_woe"][-4:].to_list() == [0, 0, binning["grade"].bins[0].woe, 0]
    assert expected["w_woe"][-4:].to_list() == [
        binning["w"].bins[0].woe,
        0,
        0,
        binning["w"].bins[1].woe,
    ]
    assert rows.select(binning.to_expr()).equals(expected)
    loaded = backend.load(plain(rows))
    assert loaded.sql(f"SELECT {binning.to_sql()} FROM t ORDER BY id") == expected.rows()
    loaded.call(binning.predict, output=tmp_path / "out.parquet", query="")
    assert pl.read_parquet(tmp_path / "out.parquet").sort("id").select(names).equals(expected)
    trained = backend.load(plain(loans))
    assert [trained.counts(b.sql, [0, 1]) for b in months.bins] == [b.counts for b in months.bins]
    assert months.bins[-1].kind == "special"
    numbers = binning.predict(loans, value="bin")["months_bin"]
    assert np.bincount(numbers).tolist() == [b.rows for b in months.bins]
    assert [(c.feature, c.psi, c.metrics["iv"]) for c in trained.call(binning.check)] == [
        (b.feature, 0, pytest.approx(b.iv)) for b in binning
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:monotone bins miss a turn in the event rate of 'zeros'")
def test_many_values_give_the_same_bins_however_they_are_counted(engine):
    random = np.random.default_rng(0)
    x = random.normal(size=250_000)
    zeros = np.where(random.random(len(x)) < 0.8, 0, np.exp(x))
    data = pl.DataFrame(
        {"x": x, "zeros": zeros, "y": random.random(len(x)) < np.where(x > 0.7771, 0.9, 0.05)}
    )
    for method in ("optimal", "mdl"):
        found = ss.bin_features(data, "y", engine=engine, method=method, max_bins=4)
        full = ss.bin_features(
            data, "y", engine="duckdb", strategy="full", method=method, max_bins=4
        )
        assert found == full
        assert not found["x"].exact
        assert min(abs(cut - 0.7771) for cut in found["x"].cuts) < 5e-4


def test_a_postcode_cannot_fake_a_high_iv(loans):
    postcodes = (
        pl.Series(np.random.default_rng(1).integers(0, 800, len(loans))).cast(pl.String) + "X"
    )
    bins = ss.bin_features(loans.with_columns(postcode=postcodes), "y")["postcode"]
    assert bins.iv < 0.02 and not bins.exact


def test_a_column_that_cannot_be_used_stops_nothing(loans, tmp_path):
    data = loans.with_columns(
        one=1,
        name=pl.format("n{}", pl.int_range(pl.len())),
        nested=pl.concat_list("y"),
        empty=pl.lit(None, pl.Float64),
    )
    binning = ss.bin_features(data, "y", min_iv=0.05)
    assert [b.reason.split()[0] for b in binning if b.reason] == [
        "constant:",
        "nearly",
        "nested,",
        "every",
    ]
    assert binning.predict(data).columns[data.width :] == ["score_woe", "months_woe", "grade_woe"]
    assert "w_woe" not in binning.to_sql() and "left out: IV under 0.05" in str(binning)
    assert str(binning).startswith("The event is y=1")
    binning.save(tmp_path / "bins.json")
    assert ss.load(tmp_path / "bins.json").to_dict() == binning.to_dict()
    assert binning.to_polars()["feature"].n_unique() == len(binning) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"special": "typo=1"}, "names no feature"),
        ({"special": {"months": "x"}}, "no value of 'months'"),
        ({"cuts": {"grade": [1]}}, "holds categories"),
        ({"cuts": "score=1,a"}, "has 'a'"),
        ({"trend": "up", "method": "mdl"}, "needs the method optimal"),
        ({"max_bins": 101}, "from 1 to 100"),
        ({"features": []}, "is empty"),
    ],
)
def test_wrong_calls(loans, options, message):
    with pytest.raises(ss.UsageError, match=message):
        ss.bin_features(loans, "y", **options)
