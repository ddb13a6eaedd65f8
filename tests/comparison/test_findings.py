"""Planted changes are found and named rightly, and chance is not taken for one."""

import json
import re

import duckdb
import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from tests.backends import plain

SIZE = 60_000


def traffic(rate, paid=(0.2, 0.2), seed=0):
    """`rate` is a polars expression."""
    random = np.random.default_rng(seed)
    week = random.integers(41, 43, SIZE)
    rows = pl.DataFrame(
        {
            "week": week,
            "country": random.choice(["DE", "FR", "US"], SIZE),
            "platform": random.choice(["android", "ios", "web"], SIZE),
            "paid": random.random(SIZE) < np.where(week == 41, *paid),
            "age": random.uniform(18, 80, SIZE),
        }
    )
    return rows.with_columns(bought=(pl.Series(random.random(SIZE)) < rate).cast(pl.Int8))


def by(test, then, otherwise):
    return pl.when(test).then(then).otherwise(otherwise)


LATER = pl.col("week") == 42
BROKEN = LATER & (pl.col("country") == "DE") & (pl.col("platform") == "android")


@pytest.fixture(scope="module")
def broken():
    return traffic(by(BROKEN, 0.02, 0.15))


def test_a_fall_in_a_segment_of_two_features(broken):
    found = ss.compare(broken, "bought", "week")
    first = found.segments[0]
    assert sorted(first.words.split(" and ")) == ["country = DE", "platform = android"]
    assert (first.leaf, len(found.segments)) == (0, 3)
    segment = broken.filter(country="DE", platform="android")
    rates = segment.group_by("week").agg(pl.mean("bought")).sort("week")["bought"]
    assert first.difference == pytest.approx(rates[1] - rates[0])
    assert abs(first.mix_effect) < 0.05 * -first.rate_effect
    assert found.summary.startswith("bought fell from 1")
    assert found.summary.endswith(f"is the fall in {first.words}.")
    assert str(found).startswith("bought fell") and "optimistic" in str(found)


def test_the_effects_are_those_of_the_formula(broken):
    found = ss.compare(broken, "bought", "week")
    means = found.predict(broken).group_by("leaf", "week").agg(pl.len(), pl.mean("bought"))
    n, m = (
        means.sort("leaf", "week")[name].to_numpy().reshape(-1, 2) for name in ("len", "bought")
    )
    share = n / n.sum(axis=0)
    overall = (share * m).sum(axis=0)
    rate = share.mean(axis=1) * (m[:, 1] - m[:, 0])
    mix = (share[:, 1] - share[:, 0]) * (m.mean(axis=1) - overall.mean())
    assert [own.rate_effect for own in found.segments] == pytest.approx(rate)
    assert [own.mix_effect for own in found.segments] == pytest.approx(mix)
    assert found.mean == pytest.approx(overall)
    reach = 1.96 * np.sqrt((overall * (1 - overall) / n.sum(axis=0)).sum())
    assert np.diff(found.interval)[0] / 2 == pytest.approx(reach, rel=1e-3)


def test_a_pure_change_of_mix():
    found = ss.compare(traffic(by("paid", 0.05, 0.3), paid=(0.2, 0.4)), "bought", "week")
    assert found.features == ["paid"]
    assert found.mix_effect == pytest.approx(-0.05, abs=0.005)
    assert abs(found.rate_effect) < 0.01
    assert "is a change of mix, as paid = true went from 2" in found.summary


def test_simpsons_paradox():
    rate = by("paid", 0.05, 0.4) + 0.03 * LATER
    found = ss.compare(traffic(rate, paid=(0.2, 0.6)), "bought", "week")
    assert found.difference < 0 < min(own.difference for own in found.segments)
    assert "all of that and more is a change of mix" in found.summary
    assert "Within segments, on average, it rose" in found.summary


def test_a_category_on_one_side_only():
    is_new = LATER & (pl.col("age") < 30)
    rows = traffic(by(is_new, 0.05, 0.2)).with_columns(age=by(is_new, pl.lit("v3"), pl.lit("v2")))
    found = ss.compare(rows.rename({"age": "version"}), "bought", "week")
    [new] = [own for own in found.segments if own.words == "version = v3"]
    assert (new.rows[0], new.mean[0], new.difference, new.rate_effect) == (0, None, None, 0)
    assert new.mix_effect == pytest.approx(found.difference, rel=0.25)
    assert sum(own.effect for own in found.segments) == pytest.approx(found.difference)
    assert "change of mix" in found.summary


@pytest.mark.filterwarnings("ignore:.*text that looks like numbers")
@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
def test_a_new_version_is_not_lumped_with_an_old_one(kind):
    is_new = LATER & (pl.col("age") < 27)
    for seed in range(3):
        rows = traffic(by(is_new, 0.1, 0.2), seed=seed)
        version = by(is_new, 5, 1 + pl.col("age").cast(pl.Int64) % 4).cast(kind)
        found = ss.compare(rows.select("week", "bought", version=version), "bought", "week")
        assert [own.rows[0] for own in found.segments] == [0, found.rows[0]]
        assert "is a change of mix" in found.summary and "it rose" not in found.summary


@pytest.mark.parametrize("paid", [(0.2, 0.8), (0, 0.6)])
@pytest.mark.slow
def test_rows_that_moved_are_not_blamed_for_a_fall_that_all_share(paid):
    tables = (traffic(0.2 - 0.04 * LATER, paid, seed) for seed in range(10))
    found = [ss.compare(rows, "bought", "week", "paid") for rows in tables]
    assert sum(len(own.segments) > 1 for own in found) <= 1


@pytest.mark.many_queries
def test_a_mean_is_checked_beside_rows_of_neither_side(backend, broken):
    rows = broken.head(3_000).select("age", "country", week=by(pl.col("age") > 70, 40, "week"))
    found = ss.compare(rows, "age", "week", "country", baseline=41, other=42)
    [entry] = backend.load(plain(rows)).call(found.check)
    assert entry.metrics["difference"] == pytest.approx(found.difference)
    assert entry.dropped == (rows["week"] == 40).sum()


def test_a_check_by_group_names_the_group_that_it_shows(broken):
    checks = ss.compare(broken, "bought", "week").check(broken, by="paid")
    assert re.search(r"\npaid=(true|false):\nbought fell", str(checks))


def test_a_change_beyond_a_threshold():
    found = ss.compare(traffic(by(LATER & (pl.col("age") > 65), 0.3, 0.1)), "bought", "week")
    assert found.features == ["age"]
    assert found.to_dict()["root"]["threshold"] == pytest.approx(65, abs=0.3)
    assert "the rise in age > 6" in found.summary


def test_no_segment_stands_out_of_a_change_that_all_share():
    found = ss.compare(traffic(0.2 + 0.05 * LATER), "bought", "week")
    assert found.summary.endswith(". No segment stands out.")
    assert [own.words for own in found.segments] == ["any row"]
    assert found.predict(traffic(0.2).head(2))["difference"].to_list() == [found.difference] * 2


@pytest.mark.parametrize("target", ["rare event", "heavy tail", "uneven weights"])
@pytest.mark.slow
def test_sides_assigned_at_random_seldom_split(target):
    splits = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        size = 4_000
        x = random.normal(0, 1, size)
        y = random.random(size) < 0.01 * np.exp(0.5 * x)
        rows = {
            "x": x,
            "kind": random.choice(list("abcdef"), size),
            "side": random.random(size) < 0.4,
        }
        if target == "heavy tail":
            y = random.lognormal(0.3 * x, 2)
        if target == "uneven weights":
            y = random.random(size) < 0.2
            rows["w"] = np.where(x > 1, 30.5, 1) * np.where(y, 3, 1)
        found = ss.compare(
            {**rows, "y": y}, "y", "side", weight="w" if "w" in rows else None, max_depth=1
        )
        splits += len(found.segments) > 1
    assert splits <= 10


def test_the_womens_email_moves_those_who_bought_womens_goods(shared):
    arms = {"between": "treatment", "baseline": "No E-Mail", "exclude": ["conversion", "spend"]}
    path = shared / "hillstrom.parquet"
    found = ss.compare(path, "visit", other="Womens E-Mail", **arms)
    assert found.to_dict()["root"]["feature"] == "womens"
    assert [round(100 * own.difference, 1) for own in found.segments] == [7.3, 1.1]
    assert "No segment stands out" in ss.compare(path, "visit", other="Mens E-Mail", **arms).summary


def test_a_feature_that_only_tells_the_sides_apart(broken):
    day = pl.col("week") * 7 + pl.col("age").cast(pl.Int64) % 7
    rows = broken.with_columns(day=day, named=day.cast(pl.String) + "th")
    with pytest.warns(ss.StreamsplitWarning, match="only tells the two sides apart") as caught:
        found = ss.compare(rows, "bought", "week")
    assert len(caught) == 2
    assert found == ss.compare(broken, "bought", "week")


def test_the_held_out_figures_lead(broken, tmp_path):
    rows = broken.with_row_index("n")
    found = ss.compare(rows, "bought", "week", exclude="n", holdout="n % 3 = 0")
    held = rows.filter(pl.col("n") % 3 == 0)
    [entry] = found.holdout
    assert found.holdout == found.check(held)
    means = found.predict(held).filter(leaf=0).group_by("week").agg(pl.mean("bought")).sort("week")
    assert entry.parts[0]["mean"] == pytest.approx(means["bought"].to_list())
    assert entry.intervals["recurrence"][0] < 1 < entry.intervals["recurrence"][1]
    assert f"{entry.metrics['other_mean']:.2%}" in found.summary
    found.save(tmp_path / "model.json")
    loaded = ss.load(tmp_path / "model.json")
    assert (loaded, str(loaded), loaded.summary) == (found, str(found), found.summary)


def test_flat_output_has_the_held_out_differences(broken):
    found = ss.compare(broken, "bought", "week", holdout="50%")
    flat = found.to_polars().select("^holdout_.*$").rows()
    assert flat == [(part["difference"], *part["interval"]) for part in found.holdout[0].parts]
    assert flat[0][0] != found.segments[0].difference


def compared(sides, **options):
    return ss.compare({"s": [*sides] * 2, "x": [1] * 4, "y": [0, 1] * 2}, "y", "s", **options)


def test_sides_whose_order_is_plain():
    for sides in [
        *[("before", "after"), ("Pre-launch", "Post-launch"), ("old_page", "new_page")],
        *[("control", "banner"), ("A", "B"), ("No", "Yes"), ("false", "true"), (False, True)],
        *[("W9", "W10"), ("2024-9", "2024-10"), ("2023-Q4", "2024-Q1"), (0, 1), (2019, 2024)],
    ]:
        assert compared(sides).difference == 1, sides


def test_sides_whose_order_is_a_guess_are_refused():
    for sides in [(52, 1), (12, 1), ("W52", "W01"), ("Mar", "Apr"), ("Q4 2023", "Q1 2024")]:
        with pytest.raises(ss.UsageError, match="baseline="):
            compared(sides)
        assert compared(sides, baseline=sides[0]).difference == 1
        assert compared(sides, other=sides[1]).difference == 1


def test_a_check_says_whether_the_pattern_recurs(broken):
    found = ss.compare(broken, "bought", "week")
    mended = traffic(0.15, seed=1).with_columns(pl.col("week") + 2)
    checks = found.check(mended, baseline=43, other=44, require="recurrence > 0.5")
    assert checks[0].metrics["recurrence"] == pytest.approx(0, abs=0.25)
    assert checks.failures and "does not hold" in str(checks)
    assert "none has week = 41 or 42" in " ".join(str(found.check(mended)).split())
    again = traffic(by(BROKEN, 0.02, 0.15), seed=2)
    assert "The model holds" in str(found.check(again))
    assert "one side has no rows" in str(found.check(again.filter(LATER)))
    assert found.check(again.drop("bought"))[0].metrics == {}


def test_sql_and_predict_agree_without_the_sides(broken):
    found = ss.compare(broken, "bought", "week")
    rows = broken.select("country", "platform")
    predicted = found.predict(rows).select("leaf", "difference")
    sql = f"{found.to_sql(value='leaf')}, {found.to_sql()}"
    assert duckdb.from_arrow(rows.to_arrow()).project(sql).fetchall() == predicted.rows()
    assert rows.select(found.to_expr("leaf"), found.to_expr()).equals(predicted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": "country"}, r"3 values \(DE, FR, US\); name the two sides"),
        ({"baseline": 40}, "40 is no value of 'week', which has 41, 42"),
        ({"baseline": 41, "other": "41"}, "are the same"),
        ({"features": ["week", "age"]}, "can be no feature"),
        ({"where": "week = 41"}, "must have two sides, but has only 41"),
        ({"alpha": 5}, "alpha= must be"),
        ({"missing": "drop"}, "unknown option"),
    ],
)
def test_refusals(broken, options, message):
    with pytest.raises(ss.StreamsplitError, match=message):
        ss.compare(broken.head(500), "bought", **{"between": "week", **options})


@pytest.mark.slow
def test_the_command(cli, broken, tmp_path):
    broken.write_csv(tmp_path / "rows.csv")
    call = ("compare", "rows.csv", "-y", "bought", "--between", "week", "--baseline", "42")
    cli(*call, "-o", "model.json", "--plot", "fall.png")
    fields = json.loads((tmp_path / "model.json").read_text())
    assert (fields["model"], fields["baseline"], fields["other"]) == ("comparison", 42, 41)
    assert fields["difference"] > 0
    assert cli("show", "model.json", "--format", "csv").stdout.startswith("leaf,words,")
    assert "bought rose" in cli("check", "model.json", "rows.csv").stdout
    assert (
        "bought fell"
        in cli("check", "model.json", "rows.csv", "--baseline=41", "--other=42", status=3).stdout
    )
    assert (tmp_path / "fall.png").stat().st_size > 10_000


@pytest.mark.parametrize("weight", [1e-5, 1000.5])
def test_the_scale_of_fractional_weights_changes_no_judgement_of_the_mix(weight):
    rows = traffic(by(pl.col("paid"), 0.05, 0.3), paid=(0.2, 0.4))
    weighted = rows.with_columns(w=weight)
    plain = ss.compare(rows, "bought", "week")
    found = ss.compare(weighted, "bought", "week", weight="w")
    assert "a change of mix" in plain.summary
    assert found.summary == plain.summary
    expected = plain.check(rows)[0].intervals["recurrence"]
    for checks in (found.check(weighted), found.check(rows, weight="")):
        assert checks[0].intervals["recurrence"] == pytest.approx(expected)
        assert "a change of mix" in str(checks)


@pytest.mark.parametrize("field", ["feature", "kind", "missing", "missing_seen"])
def test_a_question_that_lacks_a_field_is_refused(broken, field):
    fields = ss.compare(broken, "bought", "week").to_dict()
    del fields["root"][field]
    with pytest.raises(ValueError, match="question lacks"):
        ss.Comparison.from_dict(fields)
