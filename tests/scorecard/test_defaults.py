"""What a card keeps and leaves out by default, and what it tells a validator."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score
from statsmodels.stats.outliers_influence import variance_inflation_factor

import streamsplit as ss
from streamsplit.sklearn import ScorecardClassifier
from tests.bins.test_defaults import bureau
from tests.scorecard.test_scorecard import FEATURES, loans, regression


def kept(card):
    return [feature.feature for feature in card.features]


def reasons(card):
    return {entry["feature"]: entry["reason"] for entry in card.left_out}


def flagged(size, seed):
    """A flag on 3% of the rows, of which 43% are bad, against 4% of the others."""
    random = np.random.default_rng(seed)
    a = random.normal(size=size).round(1)
    flag = (random.random(size) < 0.03).astype(int)
    y = random.logistic(size=size) < -3.3 + 0.55 * a + 3 * flag
    return pl.DataFrame({"a": a, "flag": flag, "y": y.astype(int)})


def test_a_rare_strong_flag_gets_points():
    rows, later = flagged(20_000, 0), flagged(20_000, 1)
    card, as_given = (ss.fit_scorecard(rows, "y", min_leaf=least) for least in (None, "5%"))
    assert kept(card) == ["flag", "a"] and card.features[0].iv > 0.55
    assert reasons(as_given) == {"flag": "it has one bin; for more, lower min_leaf="}
    aucs = [roc_auc_score(later["y"], -c.predict(later)["score"]) for c in (card, as_given)]
    assert aucs[0] > 0.71 > 0.66 > aucs[1]
    assert ScorecardClassifier().fit(rows.drop("y"), rows["y"]).scorecard_.metrics == card.metrics


def with_random_columns(rows, columns, seed):
    random = np.random.default_rng(seed)
    return rows.with_columns(
        **{f"r{i}": random.integers(40, size=len(rows)) for i in range(columns)}
    )


def test_random_columns_are_left_out_unless_max_p_keeps_them():
    rows = with_random_columns(loans(600).drop("id"), 100, 0)
    card = ss.fit_scorecard(rows, "y")
    assert set(FEATURES) <= set(kept(card)) and len(card.features) <= 5
    assert all("max_p=" in reason for reason in reasons(card).values())
    assert sum("noise could give its IV" in reason for reason in reasons(card).values()) > 20
    assert "--max-p" in card.to_dict()["left_out"][0]["reason"]
    with pytest.warns(ss.StreamsplitWarning, match="no more than noise"):
        assert len(ss.fit_scorecard(rows, "y", max_p=1).features) > 20


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:monotone bins miss a turn")
def test_few_of_20_random_columns_join_real_applicants(shared):
    rows = pl.read_csv(shared / "german.data", separator=" ", has_header=False)
    rows = rows.with_columns(y=pl.last() == 2).drop(rows.columns[-1])
    cards = [ss.fit_scorecard(with_random_columns(rows, 20, seed), "y") for seed in range(10)]
    assert np.mean([sum(name.startswith("r") for name in kept(card)) for card in cards]) <= 2
    assert min(len(card.features) for card in cards) >= 9


def test_noise_gives_no_card(cli, tmp_path):
    rows = with_random_columns(loans(500).select("y"), 20, 0)
    with pytest.raises(ss.DataError, match=r"no feature beats chance.*best of 20.*max_p="):
        ScorecardClassifier().fit(rows.drop("y"), rows["y"])
    rows.write_csv(tmp_path / "noise.csv")
    call = ("scorecard", "noise.csv", "-y", "y")
    assert "raise --max-p" in cli(*call, status=1).stderr
    assert "p-value" in cli(*call, "--max-p", "1").stdout
    assert "from 0 to 1" in cli(*call, "--max-p", "5", status=2).stderr


def test_a_feature_that_adds_nothing_is_left_out_by_its_p_value():
    random = np.random.default_rng(3)
    a, b = random.integers(5, size=(2, 3_000))
    rows = pl.DataFrame({"a": a, "echo": a + b, "y": random.logistic(size=len(a)) < a + b / 30 - 3})
    both = ss.fit_scorecard(rows, "y", max_p=1)
    p = regression(rows, both, rows["y"].to_numpy()).pvalues[2]
    assert kept(both) == ["a", "echo"] and p > 0.05
    expected = f"its coefficient's p-value, {p:.3g}, is over 0.05; to keep it, raise max_p="
    assert reasons(ss.fit_scorecard(rows, "y")) == {"echo": expected}


def test_a_feature_is_tried_again_when_its_like_goes():
    random = np.random.default_rng(0)
    a, u, v = random.normal(size=(3, 30_000))
    # Beside `a`, `b` goes against the risk, and `c` with it.
    b, c = 0.7 * a + 0.7 * u, 0.4 * a + 0.75 * u + 0.35 * v
    y = random.logistic(size=len(a)) < 2 * a - 0.2 * u + 0.75 * v - 1
    rows = pl.DataFrame({"a": a, "b": b, "c": c}).select(pl.all().round(1), y=y)
    assert "correlates with that of b" in reasons(ss.fit_scorecard(rows, "y", ["b", "c"]))["c"]
    card = ss.fit_scorecard(rows, "y")
    assert kept(card) == ["a", "c"]
    assert "wrong sign" in reasons(card)["b"] and "without c, give" in reasons(card)["b"]


@pytest.mark.parametrize(("lacking", "has_points"), [(2, False), (29, False), (30, True)])
def test_a_small_missing_bin_gets_no_points(tmp_path, lacking, has_points):
    rows = loans().sort("y", descending=True, maintain_order=True)
    rows = rows.with_columns(pl.when(pl.int_range(pl.len()) >= lacking).then("age"))
    card = ss.fit_scorecard(rows, "y", FEATURES)
    [age] = (feature for feature in card.features if feature.feature == "age")
    assert (age.bins.bins[-1].rows, age.points[-1] != 0) == (lacking, has_points)
    fitted = regression(rows, card, rows["y"].to_numpy())
    assert card.predict(rows)["probability"].to_numpy() == pytest.approx(fitted.fittedvalues)
    assert card.to_dict()["format"] == (1 if has_points else 2)
    assert ("under 30 independent rows" in str(card)) != has_points
    for model in (card, age.bins):
        model.save(tmp_path / "model.json")
        assert ss.load(tmp_path / "model.json") == model
    assert ss.bin_features(rows, "y", ["age"])["age"].bins[-1].woe < -1
    counted = rows.group_by(*FEATURES, "y").len()
    assert ss.fit_scorecard(counted, "y", count="len").metrics == card.metrics


def test_a_small_bin_alone_makes_no_feature():
    rows = loans().sort("y", descending=True, maintain_order=True)
    rows = rows.with_columns(paid=pl.when(pl.int_range(pl.len()) >= 25).then(1))
    card = ss.fit_scorecard(rows, "y", ["age", "paid"], max_p=1, min_iv=0)
    assert "one bin, besides those of under 30 rows" in reasons(card)["paid"]


def test_the_best_ordinary_bin_is_never_a_reason():
    random = np.random.default_rng(0)
    rows = loans()
    is_bad = rows["y"].to_numpy()
    marks = random.poisson(0.3 + 0.7 * is_bad).astype(float)
    marks[random.random(len(rows)) < 0.2 - 0.17 * is_bad] = np.nan
    rows = rows.with_columns(marks=marks)
    card = ss.fit_scorecard(rows, "y", ["marks", "age"])
    [points] = (feature.points for feature in card.features if feature.feature == "marks")
    assert points[-1] > points[0] == max(points[:-1])
    named = card.predict(rows, reasons=2).select(
        pl.concat_list("^reason_.$").list.contains("marks")
    )
    assert named.to_series().to_list() == (marks > 0).tolist()


@pytest.mark.parametrize("kind", ["plain", "count", "weight", "entity"])
def test_p_values_vifs_and_correlations(kind):
    random = np.random.default_rng(0)
    rows = loans(900).with_columns(
        w=random.integers(1, 4, 900),
        near=pl.col("age") + random.integers(60, size=900) - 6 * pl.col("y"),
    )
    if kind == "entity":
        rows = rows[random.integers(900, size=2_000)]
    keyword = {"plain": {}, "entity": {"entity": "id"}}.get(kind, {kind: "w"})
    card = ss.fit_scorecard(rows, "y", [*FEATURES, "near"], max_p=0.5, **{"entity": ""} | keyword)
    names = {"count": "counts", "weight": "weights", "entity": "entities"}
    columns = {names[name]: rows[column].to_numpy() for name, column in keyword.items()}
    fitted = regression(rows, card, rows["y"].to_numpy(), **columns)
    assert len(card.features) == 4
    assert [f.p_value for f in card.features] == pytest.approx(fitted.pvalues[1:], rel=1e-3, abs=0)
    woes = rows.select(f.bins.to_expr("woe").alias(f.feature) for f in card.features).to_numpy()
    woes = woes.repeat(rows["w"] if "w" in keyword.values() else 1, axis=0)
    vifs = [variance_inflation_factor(sm.add_constant(woes), 1 + i) for i in range(4)]
    assert [f.vif for f in card.features] == pytest.approx(vifs, rel=1e-5)
    assert card.to_dict()["correlations"] == pytest.approx(np.corrcoef(woes.T), abs=1e-6)
    last = card.to_polars().row(-1, named=True)
    assert (last["p_value"], last["vif"]) == (card.features[-1].p_value, card.features[-1].vif)


@pytest.mark.parametrize("positive", [0, 1])
def test_calibration_and_strategy_are_those_of_the_scored_rows(tmp_path, positive):
    rows = loans(8_000)
    ss.fit_scorecard(rows, "y", FEATURES, holdout="id % 4 = 0", positive=positive).save(
        tmp_path / "card.json"
    )
    card = ss.load(tmp_path / "card.json")
    scored = card.predict(rows).with_columns(event=pl.col("y") == positive)
    fitted, held_out = (scored.filter((pl.col("id") % 4 == 0) == side) for side in (False, True))
    ends = np.unique(np.quantile(fitted["score"], np.arange(1, 10) / 10, method="inverted_cdf"))
    for side, bands, steps in (
        (fitted, card.calibration, card.strategy),
        (held_out, card.holdout_calibration, card.holdout_strategy),
    ):
        band = np.searchsorted(ends, side["score"])
        assert [b["rows"] for b in bands] == np.bincount(band).tolist()
        assert [b["observed"] for b in bands] == np.bincount(band, side["event"]).tolist()
        # They differ by the rounding of points.
        expected = np.bincount(band, side["probability"])
        assert [b["expected"] for b in bands] == pytest.approx(expected, rel=0.02)
        assert len(steps) == 20 and steps[0]["approved"] == 1
        for step in steps:
            approved = side.filter(pl.col("score") >= step["score"])["event"]
            avoided = 1 - approved.sum() / side["event"].sum()
            found = [step[name] for name in ("approved", "event_rate", "events_avoided")]
            assert found == pytest.approx([len(approved) / len(side), approved.mean(), avoided])
    seen, expected = (sum(b[n] for b in card.holdout_calibration) for n in ("observed", "expected"))
    assert seen / expected == pytest.approx(card.holdout[0].metrics["calibration"], rel=1e-5)
    assert json.loads(card.to_json())["strategy"] == card.strategy


def test_the_table_says_what_more_points_mean():
    rows = loans().with_columns(repaid=1 - pl.col("y") * (pl.col("id") % 2))
    with pytest.warns(ss.StreamsplitWarning, match="repaid=1, is the commoner class.*positive="):
        text = " ".join(str(ss.fit_scorecard(rows, "repaid", FEATURES)).split())
    assert "More points mean that repaid=1 is less likely" in text and "give 0 to positive=" in text
    assert "safer" not in text


def test_a_third_label_is_named_with_its_rows():
    rows = pl.DataFrame({"x": range(100), "y": ["good"] * 70 + ["bad"] * 29 + ["bda"]})
    with pytest.raises(ss.DataError, match=r"'good' \(70 rows\), 'bad' \(29 rows\), 'bda' \(1 row"):
        ss.fit_scorecard(rows, "y")


@pytest.mark.slow
@pytest.mark.parametrize("features", [1, 14])
def test_the_report_of_few_and_of_many_features(features):
    random = np.random.default_rng(0)
    x = random.integers(2, size=(6_000, features))
    rows = pl.DataFrame(x).with_columns(y=random.logistic(size=len(x)) < (x - 0.6).sum(axis=1))
    page = ss.fit_scorecard(rows, "y").render("html").decode()
    assert ("The 20 pairs" in page, "Correlations" in page) == (features > 1, features > 1)
    assert "No rows were held out" in page and "held out: " not in page


@pytest.mark.slow
def test_the_report_says_what_made_the_card(cli, tmp_path):
    loans().write_parquet(tmp_path / "loans.parquet")
    cli("scorecard", "loans.parquet", "-y", "y", "--max-p", "0.01", "-o", "card.json")
    card = ss.load(tmp_path / "card.json")
    page = card.render("html").decode()
    facts = (card.id, "loans.parquet", "option max_p", "p-value of at most 0.01")
    assert [fact for fact in facts if fact not in page] == []


@pytest.mark.slow
def test_clustered_errors_from_a_sample_of_the_entities():
    random = np.random.default_rng(0)
    user = random.integers(30_000, size=300_000)
    a, level = random.normal(size=(2, 30_000)).round(1)[:, user]
    y = (random.logistic(size=len(a)) < 0.6 * a + level - 2).astype(int)
    rows = pl.DataFrame({"a": a, "user_id": user, "y": y})
    card = ss.fit_scorecard(rows, "y")
    fitted = regression(rows, card, y, entities=user)
    assert card.features[0].standard_error == pytest.approx(fitted.bse[1], rel=0.03)


def test_a_code_for_unknown_gets_its_own_points():
    card = ss.fit_scorecard(bureau(6_000), "y", ["income", "arrears"])
    [income] = (feature for feature in card.features if feature.feature == "income")
    assert income.bins.bins[-1].categories == [99_999_999]
    assert income.points[-1] < -50 < min(income.points[:-1])


def test_a_flag_far_above_a_low_rate_does_not_separate():
    flag = np.repeat([0, 0, 1, 1], [30_000, 120, 43, 101])
    y = np.repeat([0, 1, 0, 1], [30_000, 120, 43, 101])
    [feature] = ss.fit_scorecard({"flag": flag, "y": y}, "y").features
    # One feature's own WoE gives its log-odds exactly.
    assert abs(feature.coefficient) == pytest.approx(1)


@pytest.mark.parametrize("entities", [2, 5])
def test_a_few_entities_never_narrow_an_error(entities):
    for seed in range(3):
        random = np.random.default_rng(seed)
        x = random.normal(size=2_000)
        rows = {
            "x": x,
            "shop": random.integers(0, entities, 2_000),
            "y": x + random.logistic(size=2_000) > 1,
        }
        plain, clustered = (
            ss.fit_scorecard(rows, "y", "x", cuts={"x": [0, 1]}, max_p=1, entity=entity).features[0]
            for entity in ("", "shop")
        )
        assert clustered.standard_error >= 0.98 * plain.standard_error
