"""The default least bin, codes for "unknown", turns, and the chance of a feature's bins."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency

import streamsplit as ss
from streamsplit.bins.chance import chance_of
from tests.backends import plain


def bureau(size, seed=0):
    """A score that 8% of the rows have, an amount that is mostly 0, and an income with a code."""
    random = np.random.default_rng(seed)
    score = np.where(random.random(size) < 0.08, random.normal(size=size), np.nan)
    arrears = np.where(random.random(size) < 0.1, random.exponential(size=size), 0)
    income = np.where(random.random(size) < 0.01, 99_999_999, random.integers(9_000, 99_000, size))
    risk = -2.5 - 3 * np.nan_to_num(score) + arrears + np.where(income > 1e6, 3.5, -income / 1e5)
    y = random.logistic(size=size) < risk
    columns = {"score": score, "arrears": arrears, "income": income, "y": y.astype(int)}
    return pl.DataFrame(columns).fill_nan(None)


@pytest.mark.filterwarnings("error::streamsplit.errors.LeakWarning")
@pytest.mark.parametrize("method", ["optimal", "mdl"])
def test_the_least_bin_is_a_share_of_the_rows_that_differ(method):
    rows = bureau(20_000)
    binning = ss.bin_features(rows, "y", method=method)
    assert binning["score"].iv > 0.2
    rests = {
        "score": rows["score"].count(),
        "arrears": (rows["arrears"] > 0).sum(),
        "income": 20_000,
    }
    for name, rest in rests.items():
        least = min(entry.rows for entry in binning[name].bins if entry.kind == "range")
        assert 0.048 * rest <= least and (least < 1_000) == (name != "income")
    given = ss.bin_features(rows, "y", ["score"], method=method, min_leaf="5%")
    assert len(given["score"].bins) == 2


@pytest.mark.parametrize(
    ("size", "rare", "bins"), [(2_000, 29, 1), (2_000, 30, 2), (400, 19, 1), (400, 20, 2)]
)
def test_the_least_bin_has_30_rows_unless_5_percent_is_fewer(size, rare, bins):
    place = np.arange(size)
    x = np.where(place < rare, "rare", "usual")
    rows = pl.DataFrame({"x": x, "y": np.where(place < rare, place % 4 > 0, place % 9 == 0)})
    assert len(ss.bin_features(rows, "y")["x"].bins) == bins
    weighted = ss.bin_features(rows.with_columns(w=0.3), "y", weight="w")
    assert len(weighted["x"].bins) == bins
    counted = ss.bin_features(rows.group_by("x", "y").len(), "y", count="len")
    assert len(counted["x"].bins) == bins


def test_heavy_rows_elsewhere_do_not_take_a_flags_bin():
    place = np.arange(2_000)
    weight = np.where(place >= 1_990, 100, 1.5)
    y = np.where(place < 60, place % 4 > 0, place % 9 == 0)
    rows = pl.DataFrame({"x": place < 60, "y": y, "w": weight})
    assert ss.bin_features(rows, "y", weight="w")["x"].iv > 0.1


@pytest.mark.many_queries
def test_every_engine_finds_the_same_codes_and_least_bins(backend):
    rows = bureau(3_000).with_columns(w=pl.int_range(pl.len()) % 3)
    expected = ss.bin_features(rows, "y", count="w")
    assert expected["income"].bins[-1].categories == [99_999_999]
    assert expected["income"].bins[-1].woe < -2
    for strategy in ("auto", "prune", "full"):
        found = backend.load(plain(rows)).call(
            ss.bin_features, "y", count="w", strategy=strategy, dialect="duckdb"
        )
        assert [b.bins for b in found] == [b.bins for b in expected]


@pytest.mark.filterwarnings("ignore:the IV of")
@pytest.mark.parametrize(
    ("others", "added", "dtype", "codes"),
    [
        (range(18, 70), [-999, -999, 9999, 9999, -9, -9], pl.Int32, [-999, -9, 9999]),
        (range(0, 500_000, 5_000), [-999] * 3, pl.Int64, [-999]),
        (range(40), [99, 99], pl.UInt8, [99]),
        (range(40), [-999.9, -999.9], pl.Float32, [float(np.float32(-999.9))]),
        (range(40), [9999.99, 9999.99], pl.Decimal(9, 2), [Decimal("9999.99")]),
        (range(40), [999], pl.Int64, []),
        (range(40), [998, 998], pl.Int64, []),
        (range(4), [9, 9], pl.Int64, []),
        (range(0, 999, 9), [999, 999], pl.Int64, []),
        (range(40), [999, 999, 5_000], pl.Int64, []),
        ([99, 999], [], pl.Int64, []),
    ],
)
@pytest.mark.parametrize("strategy", ["auto", "prune"])
def test_which_values_are_codes(engine, strategy, others, added, dtype, codes):
    x = pl.Series([*map(float, others)] * 5 + list(map(float, added))).cast(dtype)
    rows = pl.DataFrame({"x": x, "y": np.arange(len(x)) % 3 == 0})
    bins = ss.bin_features(rows, "y", engine=engine, strategy=strategy)["x"].bins
    assert [entry.categories[0] for entry in bins if entry.kind == "special"] == codes
    assert sum(entry.rows for entry in bins) == len(rows)


def test_codes_join_given_special_values_and_leave_given_cuts_alone():
    rows = bureau(3_000).with_columns(pl.col("income").clip(20_000))

    def specials(**options):
        bins = ss.bin_features(rows, "y", ["income"], **options)["income"].bins
        return [entry.categories for entry in bins if entry.kind == "special"]

    assert specials(special=20_000) == [[20_000], [99_999_999]]
    assert specials(cuts={"income": [30_000, 90_000]}) == specials(na="99999999") == []


def test_a_turn_gets_a_line_that_names_the_trend():
    random = np.random.default_rng(0)
    x = random.normal(size=6_000).round(1)
    rows = pl.DataFrame({"x": x, "y": random.logistic(size=len(x)) < 0.5 * x**2 - 2})
    turning = ss.bin_features(rows, "y", trend="one-turn")["x"].iv
    with pytest.warns(ss.StreamsplitWarning, match="turn in the event rate of 'x'.*trend="):
        card = ss.fit_scorecard(rows, "y")
    [bins] = card.to_dict()["features"]
    assert bins["iv"] + bins["iv_lost_to_trend"] == pytest.approx(turning, rel=0.15)
    assert bins["iv"] == ss.bin_features(rows, "y", trend="monotone")["x"].iv < 0.7 * turning


def test_the_chance_of_given_bins_is_the_likelihood_ratio_test():
    rows = bureau(1_000)
    for cuts in ([50_000], [30_000, 50_000, 70_000]):
        bins = ss.find_bins(rows, "income", "y", cuts=cuts, holdout="10%")
        table = [entry.counts for entry in bins.bins]
        test = chi2_contingency(table, correction=False, lambda_="log-likelihood")
        assert chance_of(bins) == pytest.approx(test.pvalue, rel=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the IV of")
@pytest.mark.parametrize("values", [2, 6, 300])
def test_the_chance_of_searched_bins_is_neither_too_small_nor_too_large(values):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(random.integers(values, size=(600, 500)))
    binning = ss.bin_features(rows.with_columns(y=random.random(600) < 0.3), "y")
    assert 0.02 <= np.mean([chance_of(bins) <= 0.05 for bins in binning]) <= 0.08


def test_an_escape_in_a_name_is_shown_as_text():
    rows = bureau(2_000).rename({"income": "z\x1b[31m"})
    for model in (ss.bin_features(rows, "y"), ss.fit_scorecard(rows, "y")):
        assert "\x1b" not in str(model) and "[31m" in str(model)
