"""The verdict, as data and as an exit status."""

import json

import numpy as np
import polars as pl
import pytest

import streamsplit as ss


def month(seed, rows=20_000, shift=0.0, slope=1.5):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return pl.DataFrame(
        {
            "x": x,
            "weak": random.normal(size=rows),
            "y": (slope * x - 3.2 + shift + random.logistic(size=rows) > 0).astype(int),
            "price": 100 + 20 * x + 7 * random.normal(size=rows),
            "loss": 30 * random.lognormal(size=rows),
        }
    )


MAKERS = {
    "tree": lambda rows, **options: ss.grow_tree(rows, "y", "x", **options),
    "scorecard": lambda rows, **options: ss.fit_scorecard(rows, "y", "x", **options),
}


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize(("shift", "verdict"), [(0, "holds"), (0.35, "look"), (1.1, "fails")])
def test_calibration(kind, shift, verdict):
    model = MAKERS[kind](month(0))
    rows = month(1, 100_000, shift)
    checks = model.check(rows)
    predicted = model.predict(rows)["share_1" if kind == "tree" else "probability"]
    expected = rows["y"].sum() / predicted.sum()
    assert checks[0].metrics["calibration"] == pytest.approx(expected, rel=0.01)
    assert (checks.verdict, bool(checks[0].reasons)) == (verdict, verdict != "holds")


def test_a_number_that_rose():
    tree = ss.grow_tree(month(0), "price", "x", criterion="variance")
    assert tree.check(month(1)).verdict == "holds"
    [entry] = tree.check(month(1).with_columns(pl.col("price") * 1.12))
    assert entry.metrics["calibration"] == pytest.approx(1.12, abs=0.005)
    assert entry.verdict in ("look", "fails")
    assert "the mean of price is 12% above what it predicts" in entry.reasons


@pytest.mark.parametrize(("factor", "verdict"), [(1, "holds"), (3, "look"), (20, "fails")])
def test_a_cost_that_rose(factor, verdict):
    cutoff = ss.find_cutoff(month(0), "x", "y", cost_fn="loss", cost_fp=5)
    rows = month(1).with_columns(pl.col("loss") * factor)
    [entry] = cutoff.check(rows)
    flagged = pl.col("x") > cutoff.threshold
    paid = rows.select(
        pl.when(pl.col("y") == 1).then(~flagged * pl.col("loss")).otherwise(flagged * 5).mean()
    )
    assert entry.metrics["cost_ratio"] == pytest.approx(paid.item() / (cutoff.value / cutoff.rows))
    assert entry.verdict == verdict


def test_a_limit_is_judged_beyond_chance():
    cutoff = ss.find_cutoff(month(0), "x", "y", min_precision=0.4)
    entries = [cutoff.check(month(seed, 5_000))[0] for seed in range(1, 9)]
    assert not all(entry.metrics["limits_met"] for entry in entries)
    assert "fails" not in [entry.verdict for entry in entries]
    [entry] = cutoff.check(month(1, shift=-0.8))
    assert (entry.verdict, entry.reasons[0][:33]) == ("fails", "its limits are not met: precision")


@pytest.mark.parametrize("kind", MAKERS)
def test_few_events_and_noise_never_hold(kind):
    model = MAKERS[kind](month(0))
    rows = month(1, 2_000)
    few = rows.filter((pl.col("y") == 0) | (pl.col("y").cum_sum() < 10))
    assert model.check(few).verdict == "unknown"
    noise = ss.grow_tree(month(0, slope=0), "y", "x", holdout="30%")
    assert noise.holdout.verdict == "look"
    assert any("no better than chance" in reason for reason in noise.holdout[0].reasons)


def test_a_feature_of_a_scorecard_can_only_raise_a_look():
    def rows(seed, slope):
        found = month(seed)
        odds = 1.5 * found["x"] + slope * found["weak"] - 2
        return found.with_columns(
            y=odds + np.random.default_rng(seed + 9).logistic(size=len(found)) > 0
        )

    checks = ss.fit_scorecard(rows(0, 0.3), "y", ["x", "weak"]).check(rows(1, -0.1))
    assert [entry.verdict for entry in checks] == ["holds", "holds", "look"]
    assert checks.verdict == "look"


def test_bins_that_saw_the_held_out_rows_prove_nothing():
    rows = month(0)
    for holdout, verdict in ((None, "unknown"), ("40%", "unknown"), ("20%", "holds")):
        bins = ss.bin_features(rows, "y", "x", holdout=holdout)
        assert ss.fit_scorecard(rows, "y", bins=bins, holdout="20%").holdout.verdict == verdict


def test_a_leak_needs_a_look():
    rows = month(0).with_columns(refund=pl.col("y") * pl.col("loss"))
    [entry] = ss.grow_tree(rows, "y", holdout="20%").holdout
    assert (entry.verdict, entry.reasons) == (
        "look",
        ["refund gives the label away, as a leak would"],
    )


def test_rare_events_in_a_tree():
    tree = ss.grow_tree(month(0, shift=-3), "y", "x", max_depth=1, min_leaf=500)
    lift = tree.leaves[1].counts[1] / tree.leaves[1].rows / (tree.root.counts[1] / tree.root.rows)
    words = tree.render("words").decode()
    assert f"have y=1, lift {lift:.{1 if lift >= 10 else 2}f})" in words
    for text in (words, str(tree)):
        assert "No leaf predicts y=1" in text


@pytest.mark.slow
def test_the_exit_status(cli, tmp_path):
    month(0).write_parquet(tmp_path / "then.parquet")
    month(1, shift=1.1).write_parquet(tmp_path / "now.parquet")
    fit = ("scorecard", "then.parquet", "-y", "y", "-x", "x", "--require", "holds", "--holdout")
    cli(*fit, "20%", "-o", "card.json")
    [score, _] = json.loads((tmp_path / "card.json").read_text())["holdout"]
    assert (score["verdict"], score["reasons"], score["requirements_met"]) == ("holds", [], True)
    assert "the verdict is" in cli(*fit, "x > 2", status=3).stderr
    call = ("check", "card.json", "now.parquet", "--require", "auc >= 0.75")
    assert "does not hold: the score: the rate of y=1" in cli(*call, status=3).stderr
    report = pl.read_csv(cli(*call, "--report-only", "--format", "csv").stdout.encode())
    assert report.select("verdict", "requirements_met").row(0) == ("fails", True)
    cli("check", "card.json", "then.parquet", "--require", "auc > 0.99", "--report-only")
