"""A check fails when the model does, and its metrics are those of scikit-learn and SciPy."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import streamsplit as ss

WATCHED = ["psi <= 0.1", "missing <= 5%", "unseen <= 0.01", "dropped <= 0"]


def month(seed, rows=4_000):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    y = (random.logistic(size=rows) < 2.5 * x - 4).astype(int)
    return pl.DataFrame({"x": x, "other": random.normal(size=rows), "y": y})


def failed(model, rows, require):
    """The names of what fails on these rows, where an unchanged month passes."""
    unchanged = model.check(month(2), require=require)
    assert unchanged.failures == []
    assert str(unchanged).startswith("The model holds")
    checks = model.check(rows, require=require)
    assert checks.verdict in ("look", "fails")
    return [failure.split()[0] for failure in checks.failures]


def test_drift_shows_before_the_labels_arrive():
    bins = ss.find_bins(month(0), "x", "y")
    late = month(1, 990).with_columns(pl.col("x") + 3, y=pl.lit(None, pl.Int64))
    rows = pl.concat([month(1, 10), late])
    assert failed(bins, rows, WATCHED) == ["psi"]
    [entry] = bins.check(rows)
    assert (entry.rows, entry.labelled, entry.dropped) == (1_000, 10, 0)
    assert entry.psi == bins.check(rows.drop("y")).psi > 2


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (pl.col("x").clip(upper_bound=1), ["flagged_ratio", "limits_met", "precision"]),
        (
            pl.when(pl.col("other") > 1.3).then(4.0).otherwise("x"),
            ["flagged_ratio", "limits_met", "precision"],
        ),
    ],
    ids=["no alerts", "many alerts"],
)
def test_alerts_that_stop_or_flood(change, expected):
    cutoff = ss.find_cutoff(
        month(0), "x", "y", min_precision=0.5, maximize="precision", min_recall=0.2
    )
    require = ["flagged_ratio >= 0.5", "flagged_ratio <= 2", "precision >= 0.5"]
    rows = month(1).with_columns(x=change)
    assert "limits_met fails" in cutoff.check(rows, require="limits_met").failures
    assert set(failed(cutoff, rows, require)) == set(expected) - {"limits_met"}
    unlabelled = cutoff.check(rows.drop("y"), require=require[:2])
    assert len(unlabelled.failures) == 1


@pytest.mark.parametrize("make", [ss.grow_tree, ss.bin_features])
def test_flipped_labels(make):
    model = make(month(0), "y", "x")
    flipped = month(1).with_columns(y=1 - pl.col("y"))
    assert failed(model, flipped, [*WATCHED, "auc >= 0.7"]) == ["auc"]
    assert "ranking is reversed" in str(model.check(flipped))


@pytest.mark.parametrize("missing", ["best", "drop"])
def test_half_of_a_feature_gone(missing):
    gone = month(1).with_columns(x=pl.when(pl.int_range(pl.len()) % 2 == 0).then("x"))
    for model in (
        ss.grow_tree(month(0), "y", "x", missing=missing),
        ss.find_bins(month(0), "x", "y", missing=missing),
        ss.find_cutoff(month(0), "x", "y", missing=missing),
    ):
        assert "missing" in failed(model, gone, WATCHED)
        [entry] = model.check(gone)
        assert entry.missing == 0.5
        assert (entry.dropped, entry.unseen) == ((2_000, 0) if missing == "drop" else (0, 0.5))


def test_a_tree_counts_the_rows_that_it_drops(local_backend):
    tree = ss.grow_tree(month(0), "y", max_depth=1, missing="drop")
    rows = month(1, 100).with_columns(other=pl.when(pl.int_range(100) < 4).then("other"))
    [entry] = local_backend.load(rows.to_arrow()).call(tree.check)
    assert (entry.rows, entry.dropped, entry.missing) == (4, 96, 0.96)
    none_left = tree.check(rows[4:], require="psi < 1")
    assert (none_left[0].rows, none_left[0].psi, len(none_left.failures)) == (0, None, 1)


@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_agree_with_scikit_learn_and_scipy(weighted):
    rows = month(1).with_columns(w=pl.col("other").exp() if weighted else 1)
    y, weight = rows["y"].to_numpy(), rows["w"].to_numpy()
    tree = ss.grow_tree(month(0), "y", max_depth=5)
    bins = ss.find_bins(month(0), "x", "y")
    scored = tree.predict(rows)
    for model, risk in ((tree, scored["share_1"]), (bins, -bins.predict(rows)["x_woe"])):
        found = model.check(rows, weight="w")[0].metrics
        auc = metrics.roc_auc_score(y, risk, sample_weight=weight)
        false, true, _ = metrics.roc_curve(y, risk, sample_weight=weight)
        assert [found["auc"], found["gini"]] == pytest.approx([auc, 2 * auc - 1])
        assert found["ks"] == pytest.approx(np.abs(true - false).max())
        if not weighted:
            samples = (risk.to_numpy()[y == label] for label in (0, 1))
            assert found["ks"] == pytest.approx(stats.ks_2samp(*samples).statistic)
    found = tree.check(rows, weight="w")[0].metrics
    for name, score, guess in (
        ("log_loss", metrics.log_loss, scored["share_1"]),
        ("precision", metrics.precision_score, scored["prediction"]),
        ("recall", metrics.recall_score, scored["prediction"]),
    ):
        assert found[name] == pytest.approx(score(y, guess, sample_weight=weight))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.slow
def test_intervals_hold_the_true_figure_about_19_times_in_20(weighted):
    def population(seed, rows):
        frame = month(seed, rows)
        noise = np.random.default_rng(seed + 1).normal(size=rows)
        weight = (pl.col("other") * 0.7).exp() if weighted else 1
        return frame.with_columns(z=pl.col("x") + noise, w=weight, sample=pl.int_range(rows) % 200)

    rows = population(1, 200_000)
    own = population(0, 4_000)
    for model in (
        ss.grow_tree(own, "y", "x", min_leaf=300),
        ss.grow_tree(own, "z", "x", criterion="variance"),
        ss.find_bins(own, "x", "y", method="optimal"),
    ):
        truth = model.check(rows, weight="w")[0].metrics
        samples = model.check(rows, by="sample", weight="w")
        for name in samples[0].intervals.keys() - {"iv", "r2"}:
            held = [
                low <= truth[name] <= high for low, high in (e.intervals[name] for e in samples)
            ]
            assert 0.88 <= np.mean(held) < 1, name


def test_a_limit_in_rows_is_judged_as_a_share():
    cutoff = ss.find_cutoff(month(0), "x", "y", max_flagged=100)
    assert cutoff.check(pl.concat([month(0)] * 3))[0].metrics["limits_met"]
    few = month(0).sort("x").tail(200)
    assert not cutoff.check(few)[0].metrics["limits_met"]


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: ss.grow_tree(rows, "y"),
        lambda rows: ss.grow_tree(rows, "y", criterion="variance"),
        lambda rows: ss.find_cutoff(rows, "x", "y", cost_fn=5),
        lambda rows: ss.bin_features(rows, "y"),
    ],
)
def test_a_flat_report_has_the_same_columns_without_labels(make):
    model = make(month(0))
    labelled, unlabelled = (model.check(rows) for rows in (month(1), month(1).drop("y")))
    assert labelled.to_polars().schema == unlabelled.to_polars().schema
    assert {"labelled", "unseen", "missing", "flagged_ratio"} < set(labelled.to_polars().columns)
    assert "how well the model does is not known" in str(unlabelled)


@pytest.mark.parametrize(
    "text", ["acu >= 0.7", "auc = 0.7", "auc", "limits_met > 0", "auc > x", ""]
)
def test_a_wrong_requirement_is_refused_before_the_work(text):
    with pytest.raises(ss.UsageError, match="require="):
        ss.grow_tree("no such file.csv", "y", require=text)


def test_the_command_writes_its_report_and_then_fails(cli, tmp_path):
    month(0).write_csv(tmp_path / "own.csv")
    month(1).drop("y").write_csv(tmp_path / "new.csv")
    cli("tree", "own.csv", "-y", "y", "-x", "x", "--max-depth", 1, "-o", "tree.json")
    cli("check", "tree.json", "new.csv", "--require", "rows >= 4000")
    asked = ["--require", "auc >= 0.7", "--require", "rows > 4000", "--require", "iv > 0"]
    result = cli("check", "tree.json", "new.csv", *asked, "-o", "report.json", status=3)
    assert result.stderr.splitlines() == [
        "streamsplit: auc >= 0.7 cannot be judged: no row has a label",
        "streamsplit: rows > 4000 fails: it is 4,000",
        "streamsplit: iv > 0 cannot be judged: this model has no iv",
    ]
    assert json.loads((tmp_path / "report.json").read_text())[0]["labelled"] == 0


def test_groups_get_a_total_line_and_months_a_time_series():
    rows = month(0).with_columns(shop=pl.int_range(4_000) % 2, month=pl.int_range(4_000) % 9)
    cutoffs = ss.find_cutoffs(rows, "x", "y", by="shop")
    caught = f"{sum(cutoff.tp for cutoff in cutoffs):,}"
    for result in (cutoffs, cutoffs.check(rows)):
        [total] = [line for line in str(result).splitlines() if line.startswith("total")]
        assert caught in total.split()
    checks = ss.grow_tree(rows, "y", "x").check(rows, by="month")
    top, bottom = checks.plot().axes
    assert top.lines[0].get_xydata().tolist() == [[e.group["month"], e.psi] for e in checks]
    assert bottom.lines[0].get_ydata().tolist() == [e.metrics["auc"] for e in checks]


def test_a_rate_that_the_model_does_not_expect():
    card = ss.fit_scorecard(month(0), "y", "x")
    assert str(card.check(month(1))).startswith("The model holds")
    fewer_others = month(1, 12_000).filter((pl.col("y") == 1) | (pl.col("other") > 0.7))
    assert "the rate of y=1 is" in str(card.check(fewer_others))


def test_classes_that_the_model_never_saw_are_a_concern():
    rows = month(1).with_columns(y=pl.when(pl.col("other") > 0).then(-1).otherwise("y"))
    with pytest.warns(ss.StreamsplitWarning, match="never saw"):
        checks = ss.grow_tree(month(0), "y", "x", max_depth=2).check(rows)
    assert str(checks).startswith("The model does not hold")
    assert "of the labels are classes that it never saw" in str(checks)


def test_a_shift_of_only_the_unlabelled_rows_is_named_so():
    accepted = month(0).with_columns(y=pl.when(pl.col("x") > 0).then("y"))
    checks = ss.grow_tree(accepted, "y", "x", max_depth=2).check(accepted)
    assert "but only those with no label" in " ".join(str(checks).split())


def test_each_block_of_a_narrow_table_tells_its_rows_apart():
    rows = month(1).with_columns(half=pl.col("other") > 0)
    text = ss.fit_scorecard(month(0), "y", "x").check(rows, by="half").view().text(60)
    headers = [line for line in text.splitlines() if line.startswith("half ")]
    assert len(headers) > 1 and all(line.split()[1] == "feature" for line in headers)


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": "random() < 0.3"},
        {"holdout": "x IN (SELECT x FROM source USING SAMPLE 20%)"},
        {"holdout": "r < 0.3", "query": "SELECT *, RANDOM () AS r FROM source"},
    ],
)
def test_a_holdout_that_is_drawn_anew_is_refused(options):
    with pytest.raises(ss.UsageError, match="other rows in each scan"):
        ss.grow_tree(month(0), "y", **options)


def test_labels_that_come_only_for_events_cannot_be_judged():
    cutoff = ss.find_cutoff(month(0), "x", "y", min_precision=0.6)
    rows = month(1).with_columns(y=pl.when(pl.col("y") == 1).then("y"))
    checks = cutoff.check(rows, require=["limits_met", "precision >= 0.9", "psi <= 0.1"])
    reason = "cannot be judged: only rows with y=1 have a label"
    assert checks.failures == [f"limits_met {reason}", f"precision >= 0.9 {reason}"]
    assert cutoff.check(rows).verdict == "unknown"
    # A few labels of the common class are no such sign.
    few = month(1).with_columns(y=pl.when(pl.col("x") < -3).then("y"))
    assert cutoff.check(few, require=["rows > 0", "fp <= 0"]).failures == []


@pytest.mark.parametrize("rows", [50, 500])
def test_small_samples_of_unchanged_rows_raise_no_alarm(rows):
    card = ss.fit_scorecard(month(0), "y", min_iv=0)
    verdicts = [card.check(month(seed, rows)).verdict for seed in range(1, 21)]
    assert sum(verdict in ("holds", "unknown") for verdict in verdicts) > 17
    shifted = month(1, rows).with_columns(pl.col("x") + 2)
    assert str(card.check(shifted)).startswith("The model does not hold")


def test_months_without_labels_are_counted_once():
    rows = month(1).with_columns(month=pl.int_range(4_000) % 3)
    rows = rows.with_columns(y=pl.when(pl.col("month") == 0).then("y"))
    checks = ss.fit_scorecard(month(0), "y", "x").check(rows, by="month")
    assert "month=1 and 1 more: no row has a label yet." in str(checks)


def test_a_psi_above_the_limit_is_in_the_verdict(cli, tmp_path):
    ss.grow_tree(month(0), "y", "x").save(tmp_path / "tree.json")
    month(1).write_csv(tmp_path / "new.csv")
    result = cli("check", "tree.json", "new.csv", "--max-psi", 0.00001, status=3)
    assert result.stdout.startswith("A requirement is not met.\n- the largest PSI is")


def test_weights_that_are_all_negative_are_named():
    with pytest.raises(ss.DataError, match="'w' has a negative weight"):
        ss.grow_tree(month(0), "y", "x").check(month(1).with_columns(w=-1), weight="w")


@pytest.mark.parametrize("feature", ["x", "other"])
@pytest.mark.slow
def test_the_interval_of_auc_holds_with_a_handful_of_events(feature):
    bins = ss.find_bins(month(0), feature, "y", cuts={feature: [-1, -0.5, 0, 0.5, 1, 1.5]})
    rows = month(1, 40_000).with_columns(sample=pl.int_range(40_000) % 1_000)
    truth = bins.check(rows)[0].metrics["auc"]
    ends = [e.intervals["auc"] for e in bins.check(rows, by="sample") if "auc" in e.intervals]
    assert 0.93 <= np.mean([low <= truth <= high for low, high in ends]) < 0.99
