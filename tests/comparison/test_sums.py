"""Ratios and totals: their figures against sums by hand, and their cuts against brute force."""

import itertools
import json

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from tests.backends import plain
from tests.comparison.test_search import branches_to_try, goes_left

METRICS = {"ratio": {"per": "d"}, "total": {"total": True}}
FEATURES = ["country", "channel"]
MIN_LEAF = 60


def orders(seed, size=6_000, fall=0.8, users=0):
    """Draws rows whose y falls in DE. Some have a `d` of 0, and a few a negative y."""
    random = np.random.default_rng(seed)
    user = random.integers(users, size=size) if users else np.arange(size)
    side = random.integers(2, size=size)[user]
    country = random.choice(["DE", "FR", "UK", "US"], size)[user]
    x = random.normal(size=size).round(1)
    d = random.poisson(3, size)
    y = (d + 0.3) * random.gamma(9, 2, size)[user] + random.normal(0, 5, size)
    y *= np.where((side == 1) & (country == "DE"), fall, 1)
    channel = random.choice(["ads", "mail", "web"], size)
    columns = {"side": side, "country": country, "channel": channel, "x": x, "y": y.round(2)}
    rows = pl.DataFrame({**columns, "d": d, "w": random.choice([0, 0.5, 1, 2.25], size)})
    return rows.with_columns(user_id=user) if users else rows


def daily(seed, fall=0.8, days=14):
    """Draws totals by day, of countries and channels that differ in size and in their ratio."""
    random = np.random.default_rng(seed)
    cells = np.array(list(itertools.product(range(2 * days), range(5), range(3))))
    day, country, channel = cells.T
    d = random.poisson(300 * 2.0**country * 3.0**channel)
    y = random.poisson(d * 0.03 * 2.0**channel * np.where((day >= days) & (country == 1), fall, 1))
    names = {"country": [f"c{n}" for n in country], "channel": [f"h{n}" for n in channel]}
    return pl.DataFrame(
        {**names, "day": [f"d{n}" for n in day], "side": day // days, "y": y, "d": d}
    )


def level(rows, metric, weight=1):
    y, d = ((rows[name] * (rows["w"] if weight == "w" else 1)).sum() for name in "yd")
    return y / d if metric == "ratio" else y


def half_width(rows, metric, unit=None, weight=None):
    """Returns 1.96 standard errors of the difference, by the delta method."""
    influences = []
    for sign, side in zip((-1, 1), (rows.filter(side=0), rows.filter(side=1)), strict=True):
        w = side["w"] if weight else 1
        each = w * side["y"]
        if metric == "ratio":
            each = (each - level(side, metric, weight) * w * side["d"]) / (w * side["d"]).sum()
        influences.append(side.with_columns(each=sign * each))
    both = pl.concat(influences)
    return 1.96 * np.linalg.norm(
        (both.group_by(unit).agg(pl.sum("each")) if unit else both)["each"]
    )


def reach(interval):
    return (interval[1] - interval[0]) / 2


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("metric", METRICS)
def test_the_figures_are_the_sums(backend, metric, weight):
    rows = orders(0, size=3_000, fall=0.5)
    # Neither a row of no side nor one with no target needs a `d`.
    strays = rows[:2].with_columns(side=pl.Series([7, 0]), y=pl.Series([1.0, None]), d=None)
    loaded = backend.load(plain(pl.concat([rows, strays], how="vertical_relaxed")))
    options = {"baseline": 0, "other": 1, "weight": weight, "dialect": "duckdb", **METRICS[metric]}
    found = loaded.call(ss.compare, "y", "side", FEATURES, **options)
    assert found.segments[0].words == "country = DE"
    leaf = found.predict(rows)["leaf"]
    for change, own in [(found, rows), *((s, rows.filter(leaf == s.leaf)) for s in found.segments)]:
        pair = [level(own.filter(side=side), metric, weight) for side in (0, 1)]
        assert (change.total or change.mean) == pytest.approx(pair, rel=1e-13)
        assert change.relative == pytest.approx(pair[1] / pair[0] - 1)
        assert reach(change.interval) == pytest.approx(half_width(own, metric, None, weight), 0.01)
    assert sum(segment.effect for segment in found.segments) == pytest.approx(found.difference)
    [entry] = loaded.call(found.check)
    assert entry.metrics["difference"] == pytest.approx(found.difference)
    assert entry.intervals["difference"] == pytest.approx(found.interval, rel=1e-3)
    assert (entry.metrics["recurrence"], entry.verdict) == (pytest.approx(1), "holds")


@pytest.mark.parametrize("metric", METRICS)
def test_an_interval_allows_for_the_entity(engine, metric):
    rows = orders(1, users=600)
    found = ss.compare(rows, "y", "side", FEATURES, max_depth=0, engine=engine, **METRICS[metric])
    expected = half_width(rows, metric, "user_id")
    assert expected > 2 * half_width(rows, metric)
    assert reach(found.interval) == pytest.approx(expected, rel=0.03)
    assert reach(found.check(rows)[0].intervals["difference"]) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("metric", METRICS)
def test_a_count_gives_the_answer_of_its_rows(metric):
    counted = orders(2, size=1_500, fall=0.5).with_columns(n=(pl.col("w") * 2).cast(int))
    expanded = counted.select(pl.all().repeat_by("n").explode()).drop_nulls()
    one = ss.compare(counted, "y", "side", FEATURES, count="n", **METRICS[metric])
    other = ss.compare(expanded, "y", "side", FEATURES, **METRICS[metric])
    assert [s.words for s in one.segments] == [s.words for s in other.segments]
    assert one.interval == pytest.approx(other.interval)


def score(metric, left, side, y, d):
    if min(left.sum(), (~left).sum()) < MIN_LEAF:
        return -np.inf

    def sums(values):
        return np.array([[values[b & (side == s)].sum() for s in (0, 1)] for b in (left, ~left)])

    n, total, per, squares = map(sums, (np.ones(len(y)), y, d, y**2))
    if metric == "total":
        a, b = total.sum(axis=0)
        part = (a * total[0, 0] + b * total[0, 1]) / (a * a + b * b)
        noise = np.maximum(squares @ [b * b, a * a], abs(a * b) * squares.sum(axis=1))
        return (a * total[0, 1] - b * total[0, 0]) ** 2 / (noise @ [(1 - part) ** 2, part**2])
    rate = 0
    if n.min() >= MIN_LEAF / 4:
        rate = np.diff(np.diff(total / per).ravel())[0] ** 2 / (1 / per).sum()
    shift = np.diff(per[0] / per.sum(axis=0))[0]
    gap = np.diff(total.sum(axis=1) / per.sum(axis=1))[0]
    return rate + (shift * gap) ** 2 / (1 / per.sum(axis=0)).sum()


@pytest.mark.parametrize("strategy", ["prune", "full"])
@pytest.mark.parametrize("shift", [0, 45], ids=["gains", "losses too"])
@pytest.mark.parametrize("metric", METRICS)
def test_each_question_is_the_best_of_its_feature(engine, small_budget, metric, shift, strategy):
    y = (pl.col("y") - shift) * (1 + 3 * pl.col("side") * (pl.col("x") > 0.4))
    rows = orders(3, size=2_500, fall=0.1).with_columns(y=y, x=pl.when(pl.col("w") > 0).then("x"))
    options = {"min_leaf": MIN_LEAF, "max_depth": 2, "alpha": 0.5, "strategy": strategy}
    found = ss.compare(
        rows, "y", "side", ["x", "country"], engine=engine, **options, **METRICS[metric]
    )

    def checked(rows, node):
        if "children" not in node:
            return []
        arrays = [rows[name].to_numpy() for name in ("side", "y", "d")]
        left = goes_left(rows, node)
        best = max(score(metric, test, *arrays) for test in branches_to_try(rows[node["feature"]]))
        assert score(metric, left.to_numpy(), *arrays) == pytest.approx(best, rel=1e-9)
        below = map(checked, (rows.filter(left), rows.filter(~left)), node["children"])
        return [node["feature"], *itertools.chain(*below)]

    assert "x" in checked(rows, found.to_dict()["root"])


def test_a_country_that_lost_half_its_rows_is_blamed():
    rows = orders(4, fall=1)
    is_kept = (pl.col("country") != "FR") | pl.col("is_first")
    before = pl.concat([rows.with_columns(side=0, is_first=first) for first in (True, False)])
    both = pl.concat([before, before.filter(is_kept).with_columns(side=1)])
    found = ss.compare(both, "y", "side", FEATURES, total=True)
    assert found.summary.endswith("the fall in country = FR, mostly from fewer rows.")
    lost = found.segments[0]
    assert (lost.volume_effect, lost.relative) == pytest.approx((lost.difference, -0.5))
    fields = found.to_dict()
    for figures in (fields, fields["segments"][0]):
        assert {"total", "volume_effect", "relative"} <= figures.keys()
        assert not {"mean", "mix_effect"} & figures.keys()


def test_a_country_that_is_gone_is_all_volume():
    rows = orders(4, fall=1).filter((pl.col("side") == 0) | (pl.col("country") != "UK"))
    gone = ss.compare(rows, "y", "side", FEATURES, total=True).segments[0]
    assert (gone.words, gone.relative, gone.rate_effect) == ("country = UK", -1, 0)
    assert gone.volume_effect == gone.difference


@pytest.mark.parametrize("options", [{}, *METRICS.values()], ids=str)
def test_a_fall_that_all_share_blames_none(options):
    size = pl.col("channel").replace_strict({"ads": 1, "mail": 3, "web": 9})
    rows = orders(5, size=20_000, fall=1).with_columns(
        y=pl.col("y") * size * (1 - pl.col("side") / 5)
    )
    found = ss.compare(rows, "y", "side", FEATURES, **options)
    assert found.relative == pytest.approx(-0.2, abs=0.04)
    assert "about the same proportion" in found.summary
    assert "channel" not in found.summary
    halved = pl.when((pl.col("channel") == "web") & (pl.col("side") == 1)).then(0.5).otherwise(1)
    found = ss.compare(rows.with_columns(pl.col("y") * halved), "y", "side", FEATURES, **options)
    assert "the fall in channel = web" in found.summary


@pytest.mark.parametrize("metric", METRICS)
def test_a_fall_in_a_small_country_shows_in_daily_totals(backend, metric):
    found = backend.load(plain(daily(0))).call(ss.compare, "y", "side", FEATURES, **METRICS[metric])
    assert "country is not c1" in [segment.words for segment in found.segments]
    with pytest.warns(ss.StreamsplitWarning, match="'day' is left out"):
        with_days = ss.compare(daily(0), "y", "side", exclude="d", **METRICS[metric])
    assert with_days.to_polars()["words"].equals(found.to_polars()["words"])
    assert with_days.interval == pytest.approx(found.interval)
    assert len(ss.compare(daily(0, fall=1), "y", "side", FEATURES, **METRICS[metric]).segments) == 1


def test_shares_are_of_the_column_that_a_ratio_is_per():
    # The rows and each channel's ratio stay, but the channel with the least ratio grows.
    grown = pl.when((pl.col("side") == 1) & (pl.col("channel") == "h0")).then(6).otherwise(1)
    before = daily(1).filter(side=0)
    rows = pl.concat([before, before.with_columns(pl.col("side") + 1)])
    rows = rows.with_columns(pl.col("y", "d") * grown)
    found = ss.compare(rows, "y", "side", FEATURES, per="d")
    assert found.mix_effect == pytest.approx(found.difference, rel=1e-3)
    assert found.summary.endswith("channel = h0 went from 7.7% to 33.3% of d.")


def test_rows_with_none_of_per_count_toward_the_sums(engine):
    rows = orders(6, fall=1)
    is_free = (pl.col("country") == "UK") & (pl.col("side") == 1)
    rows = rows.with_columns(d=pl.when(is_free).then(0.0).otherwise(pl.col("d") / 10))
    found = ss.compare(rows, "y", "side", FEATURES, per="d", engine=engine)
    assert found.mean == pytest.approx([level(rows.filter(side=s), "ratio") for s in (0, 1)])
    assert found.rows == [len(rows.filter(side=s)) for s in (0, 1)]
    assert sum(segment.effect for segment in found.segments) == pytest.approx(found.difference)
    assert "country = UK" in found.summary


def test_a_flag_is_added_up(engine):
    rows = orders(7).with_columns(y=pl.col("y") > 60, d=pl.col("d") > 0)
    totals = [rows.filter(side=side)["y"].sum() for side in (0, 1)]
    assert ss.compare(rows, "y", "side", FEATURES, total=True, engine=engine).total == totals
    found = ss.compare(rows, "y", "side", FEATURES, per="d", engine=engine)
    assert found.mean[0] == totals[0] / rows.filter(side=0)["d"].sum()


@pytest.mark.parametrize("flags", ["--per d", "--total"])
def test_it_is_saved_held_out_and_drawn(cli, tmp_path, flags):
    rows = orders(8, size=12_000, fall=0.5)
    rows.write_csv(tmp_path / "rows.csv")
    made = f"compare rows.csv -y y --between side -x country --holdout 20% {flags}".split()
    cli(*made, "-o", "model.json", "--plot", "model.png")
    fields = json.loads((tmp_path / "model.json").read_text())
    model = ss.load(tmp_path / "model.json")
    assert (model.to_dict(), fields["format"], model.holdout.verdict) == (fields, 2, "holds")
    assert cli("show", "model.json").stdout == cli(*made).stdout
    assert flags in cli("show", "model.json", "--format", "command").stdout
    assert "relative" in model.to_polars().columns
    cli("check", "model.json", "rows.csv", "--by", "channel", "-o", "check.html")
    assert model.check(orders(9, size=12_000, fall=1)).verdict == "fails"
    assert model.check(rows.filter(side=0))[0].metrics["difference"] is None
    assert "cannot be compared" in str(model.check(rows.filter(side=0)))
    assert not model.check(rows.drop("y", "d"))[0].metrics


def test_a_mean_keeps_the_first_format_and_gains_relative():
    fields = ss.compare(orders(0), "y", "side", FEATURES).to_dict()
    assert (fields["format"], fields["relative"]) == (1, fields["difference"] / fields["mean"][0])


@pytest.mark.parametrize("value", [-1, None, float("inf")])
def test_a_bad_per_is_refused(engine, value):
    rows = orders(0, size=600)
    bad = rows.with_columns(d=pl.when(pl.col("x") > 2).then(value).otherwise(pl.col("d") * 1.0))
    with pytest.raises(ss.DataError, match=r"'d' has a (negative|missing or infinite) value"):
        ss.compare(bad, "y", "side", FEATURES, per="d", engine=engine)
    with pytest.raises(ss.DataError, match="'d' is negative, missing or infinite"):
        ss.compare(rows, "y", "side", FEATURES, per="d").check(bad, engine=engine)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "d", "total": True}, "not both"),
        ({"total": True, "positive": 1}, "a target of numbers"),
        ({"total": True, "target": "country"}, "must be a number"),
        ({"per": "country"}, "the divisor 'country' must be a number"),
        ({"per": "y"}, "can be no target"),
        ({"per": "d", "features": ["d", "x"]}, "can be no target, side or feature"),
        ({"per": "none"}, "adds up to 0 where side = 0"),
        ({"per": "huge"}, "too large"),
        ({"per": ["d", "w"]}, "one column"),
    ],
    ids=str,
)
def test_what_cannot_be_added_up_is_refused(options, message):
    rows = orders(0, size=300).with_columns(none="side", huge=1e200)
    with pytest.raises(ss.StreamsplitError, match=message):
        ss.compare(rows, **{"target": "y", "between": "side", "features": "x"} | options)


def with_good_days(rows, seed=0):
    """Multiplies all the rows of a day by one number."""
    days = rows["day"].rank("dense").to_numpy() - 1
    return rows.with_columns(pl.col("y") * np.random.default_rng(seed).uniform(0.5, 1.5, 99)[days])


@pytest.mark.parametrize("metric", METRICS)
def test_the_days_of_a_table_of_totals_are_its_units(metric, tmp_path):
    rows = with_good_days(daily(0))
    # A small combination has no row on some days, and the baseline is a day short.
    is_empty = (pl.col("country") == "c0") & (pl.col("channel") == "h0") & (pl.col("d") < 295)
    rows = rows.filter(~is_empty, pl.col("day") != "d0")
    found = ss.compare(rows, "y", "side", FEATURES, **METRICS[metric])
    assert "country is not c1" in [segment.words for segment in found.segments]
    assert "none is to blame" not in found.summary
    assert "measured from one day to the next" in str(found)
    days = rows.group_by("side", "day").agg(pl.col("y", "d").sum()).partition_by("side")
    if metric == "total":
        variance = sum(len(side) * side["y"].var() for side in days)
        assert "13 values of day, and 14" in str(found)
    else:
        errors = [(s["y"] - s["y"].sum() / s["d"].sum() * s["d"]) / s["d"].sum() for s in days]
        variance = sum(len(error) * error.var() for error in errors)
    assert reach(found.interval) >= 2 * variance**0.5
    assert reach(found.interval) <= 2.2 * variance**0.5 or metric == "ratio"
    found.save(tmp_path / "found.json")
    assert str(ss.load(tmp_path / "found.json")) == str(found)


def test_rows_that_each_have_their_own_moment_are_plain_rows():
    rows = orders(0).with_row_index("date")
    found = ss.compare(rows, "y", "side", FEATURES, total=True)
    assert (
        found.interval == ss.compare(rows.drop("date"), "y", "side", FEATURES, total=True).interval
    )


def test_the_cause_of_a_net_total_near_zero_is_named():
    rows = daily(0).with_columns(y=pl.col("y") * pl.when(channel="h2").then(-1).otherwise(1))
    gains, losses = (rows.filter(pl.col("y") * sign > 0, side=0)["y"].sum() for sign in (1, -1))
    rows = rows.with_columns(
        y=pl.when(channel="h2").then(pl.col("y") * gains / -losses).otherwise("y")
    )
    is_hit = (pl.col("side") == 1) & (pl.col("channel") == "h2")
    rows = rows.with_columns(y=pl.col("y") * pl.when(is_hit).then(1.5).otherwise(1.001))
    found = ss.compare(rows, "y", "side", ["channel"], total=True)
    assert "the fall in channel = h2" in found.summary
    assert found.segments[0].relative == pytest.approx(-0.5, abs=0.03)


def test_a_fall_is_blamed_though_the_days_differ_by_more():
    found = ss.compare(with_good_days(daily(0)), "y", "side", FEATURES, total=True)
    assert "the fall in country = c1" in found.summary
