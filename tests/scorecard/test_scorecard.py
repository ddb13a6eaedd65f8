"""A scorecard against statsmodels, scikit-learn and SciPy, and against its own SQL."""

import json
import math

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import streamsplit as ss
from streamsplit.scorecard import combinations
from tests.backends import plain


def loans(size=4_000, seed=0):
    random = np.random.default_rng(seed)
    income = random.normal(0, 1, size).round(2)
    age = random.integers(18, 70, size)
    grade = random.choice(["a", "b", "it's c"], size)
    risk = -1.2 - income - (age - 40) / 25 + 0.9 * (grade == "b")
    return pl.DataFrame(
        {
            "id": np.arange(size),
            "income": pl.Series(np.where(random.random(size) < 0.08, np.nan, income)).fill_nan(
                None
            ),
            "age": age,
            "grade": grade,
            "y": (random.logistic(size=size) < risk).astype(int),
        }
    )


FEATURES = ["income", "age", "grade"]


@pytest.fixture(scope="module")
def card():
    return ss.fit_scorecard(loans(), "y", FEATURES)


def regression(rows, card, events, weights=None, counts=None, entities=None):
    woes = rows.select(own.bins.to_expr("woe").alias(own.feature) for own in card.features)
    design = sm.add_constant(woes.to_numpy())
    model = sm.GLM(events, design, sm.families.Binomial(), freq_weights=counts, var_weights=weights)
    if entities is not None:
        return model.fit(tol=1e-13, cov_type="cluster", cov_kwds={"groups": entities})
    return model.fit(tol=1e-13, cov_type="nonrobust" if weights is None else "HC0")


def assert_agrees(card, fitted):
    assert [card.intercept, *(f.coefficient for f in card.features)] == pytest.approx(
        fitted.params, rel=1e-7
    )
    assert [f.standard_error for f in card.features] == pytest.approx(fitted.bse[1:], rel=1e-5)


@pytest.mark.parametrize("weights", ["none", "counts", "whole", "fractions"])
@pytest.mark.parametrize("name", ["german.data", "telco.csv"])
def test_the_fit_and_its_metrics_on_public_data(shared, name, weights):
    if name == "telco.csv":
        rows = pl.read_csv(shared / name, null_values=" ").drop("customerID")
        rows = rows.with_columns(y=pl.col("Churn") == "Yes").drop("Churn")
    else:
        rows = pl.read_csv(shared / name, separator=" ", has_header=False)
        rows = rows.with_columns(y=pl.last() == 2).drop(rows.columns[-1])
    random = np.random.default_rng(0)
    w = {"whole": random.integers(1, 5, len(rows)), "fractions": random.uniform(0.1, 3, len(rows))}
    w = w.get({"counts": "whole"}.get(weights, weights))
    y = rows["y"].to_numpy()
    if w is None:
        card = ss.fit_scorecard(rows, "y")
    else:
        keyword = "count" if weights == "counts" else "weight"
        card = ss.fit_scorecard(rows.with_columns(w=w), "y", **{keyword: "w"})
    fitted = regression(rows, card, y, **{"counts" if weights == "counts" else "weights": w})
    assert_agrees(card, fitted)
    assert len(card.features) > 6 and max(own.coefficient for own in card.features) < 0
    scored = card.predict(rows)
    score = scored["score"].to_numpy()
    assert scored["probability"].to_numpy() == pytest.approx(fitted.fittedvalues, rel=1e-7)
    auc = roc_auc_score(y, -score, sample_weight=w)
    assert (card.metrics["auc"], card.metrics["gini"]) == pytest.approx((auc, 2 * auc - 1))
    if weights != "fractions":
        times = 1 if w is None else w
        score, y = np.repeat(score, times), np.repeat(y, times)
        assert card.metrics["ks"] == pytest.approx(ks_2samp(score[y], score[~y]).statistic)


def test_many_pieces_many_keys_and_a_start_from_a_sample(monkeypatch):
    monkeypatch.setattr(combinations, "_LINES_IN_A_SAMPLE", 1_000)
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 14))
    y = random.logistic(size=len(x)) < 0.3 * x.sum(axis=1)
    rows = pl.DataFrame(x.round(1)).with_columns(y=y)
    card = ss.fit_scorecard(rows, "y")
    assert len(card.features) == 14
    assert_agrees(card, regression(rows, card, y))


def test_each_engine_gives_the_same_card_and_its_sql_the_same_scores(backend, card):
    loaded = backend.load(plain(loans()))
    own = loaded.call(ss.fit_scorecard, "y", FEATURES, dialect="duckdb")
    assert [f.points for f in own.features] == [f.points for f in card.features]
    assert own.metrics == card.metrics
    assert own.intercept == pytest.approx(card.intercept, rel=1e-9)
    new = loans(300, 1).with_columns(pl.col("grade").replace("a", "new"), pl.col("age").shift(3))
    with pytest.warns(ss.StreamsplitWarning, match="never saw"):
        expected = card.predict(new, reasons=2)
    loaded = backend.load(plain(new))
    dialect = "duckdb" if backend.name == "polars" else backend.name
    sql = f"{card.to_sql(dialect)}, {card.to_sql(dialect, value='probability')}"
    scores, chances = zip(*loaded.sql(f"SELECT {sql} FROM t ORDER BY id"), strict=True)
    assert list(scores) == expected["score"].to_list()
    assert chances == pytest.approx(expected["probability"].to_list())
    [entry, *features] = loaded.call(card.check)
    assert entry.metrics["auc"] == pytest.approx(roc_auc_score(new["y"], -expected["score"]))
    assert [own.feature for own in features] == [own.feature for own in card.features]
    is_unseen = (new["grade"] == "new") | new["age"].is_null()
    assert (entry.feature, entry.unseen) == (None, pytest.approx(is_unseen.mean()))


@pytest.mark.parametrize(("points", "odds", "pdo"), [(600, 50, 20), (100, 1, 45.5)])
@pytest.mark.parametrize("positive", [0, 1])
def test_a_score_is_within_rounding_of_its_probability(points, odds, pdo, positive):
    rows = loans()
    scale = {"points": points, "odds": odds, "pdo": pdo}
    card = ss.fit_scorecard(rows, "y", FEATURES, positive=positive, **scale)
    scored = card.predict(rows)
    chance = scored["probability"].to_numpy()
    exact = points + pdo * np.log2((1 - chance) / chance / odds)
    assert np.abs(scored["score"].to_numpy() - exact).max() <= 0.5 * (1 + len(card.features))
    assert chance.mean() == pytest.approx((rows["y"] == positive).mean())
    assert card.metrics["auc"] == pytest.approx(
        roc_auc_score(rows["y"] == positive, -scored["score"])
    )


def test_reasons_are_the_largest_losses(card):
    import duckdb

    from streamsplit.values.dialects import DUCKDB

    rows = loans(500)
    scored = card.predict(rows, reasons=4)
    names = [f"reason_{n}" for n in range(1, 5)]
    bins = rows.select(own.bins.to_expr().alias(own.feature) for own in card.features)
    expected = []
    for row in bins.iter_rows():
        pairs = zip(card.features, row, strict=True)
        losses = {own.feature: max(own.points) - own.points[number] for own, number in pairs}
        worst = sorted(filter(losses.get, losses), key=lambda name: -losses[name])
        expected.append((*worst, *[None] * (4 - len(worst))))
    assert scored.select(names).rows() == expected
    sql = ", ".join(column.sql(DUCKDB) for column in card.reason_columns(4))
    assert duckdb.from_arrow(rows.to_arrow()).project(sql).fetchall() == expected
    with pytest.raises(ss.UsageError, match="reasons= is for a scorecard"):
        card.features[0].bins.predict(rows, reasons=1)


def test_what_is_left_out_and_why():
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 8_000))
    # Alone, `shadow` follows the risk. Beside `a`, it goes against it.
    shadow = 0.7 * a + 0.7 * b
    y = random.logistic(size=len(a)) < 1.5 * a - 0.5 * shadow
    rows = {"a": a, "twin": a + 0.3 * c, "shadow": shadow, "noise": c.round(), "one": 0 * a, "y": y}
    card = ss.fit_scorecard(rows, "y")
    assert [own.feature for own in card.features] == ["a"]
    reasons = {own["feature"]: own["reason"] for own in card.left_out}
    assert "correlates with that of a (0.9" in reasons["twin"]
    assert "wrong sign" in reasons["shadow"]
    assert "is under 0.02" in reasons["noise"]
    assert "constant" in reasons["one"]
    copies = ss.fit_scorecard({"a": a, "copy": a, "y": y}, "y", max_correlation=1)
    assert "follows from" in copies.left_out[0]["reason"]


@pytest.mark.filterwarnings("ignore:.*separates the classes")
def test_classes_that_separate_are_an_error():
    rows = loans()
    with pytest.raises(ss.DataError, match="separate: 'leak' tells them apart"):
        ss.fit_scorecard(
            rows.with_columns(leak=pl.col("y") * 5 + pl.col("id") % 3), "y", ["leak", "age"]
        )
    only_if_bad = pl.when((pl.col("y") == 0) | (pl.col("id") % 3 > 0)).then(1)
    with pytest.raises(ss.DataError, match="separate: in some rows the bins of 'paid'"):
        ss.fit_scorecard(rows.with_columns(paid=only_if_bad), "y", ["paid", "age"])
    with pytest.raises(ss.DataError, match="no scorecard: no feature has bins with an IV"):
        ss.fit_scorecard(rows, "y", FEATURES, min_iv=9)


def test_saved_bins_are_taken_as_they_are(card, tmp_path):
    ss.bin_features(loans(), "y", FEATURES).save(tmp_path / "bins.json")
    assert ss.fit_scorecard(loans(), "y", bins=tmp_path / "bins.json") == card
    later = loans(3_000, 5).with_columns(w=pl.col("id") % 7 / 3 + 0.1)
    later.write_csv(tmp_path / "later.csv")
    options = {"bins": tmp_path / "bins.json", "weight": "w", "holdout": "id % 4 = 0"}
    refit = ss.fit_scorecard(tmp_path / "later.csv", "y", exclude="grade", **options)
    assert refit.holdout.verdict == "unknown"
    assert [own.bins.cuts for own in refit.features] == [f.bins.cuts for f in card.features[:2]]
    kept = later.filter(pl.col("id") % 4 > 0)
    assert_agrees(refit, regression(kept, refit, kept["y"].to_numpy(), kept["w"].to_numpy()))
    refit.save(tmp_path / "refit.json")
    assert ss.load(tmp_path / "refit.json") == refit
    for wrong in ({"trend": "up"}, {"min_leaf": 9}, {"positive": 0}, {"na": 3}, {"alpha": 0.1}):
        with pytest.raises(ss.UsageError, match="bins="):
            ss.fit_scorecard(later, "y", bins=tmp_path / "bins.json", **wrong)
    with pytest.raises(ss.DataError, match="other classes than"):
        ss.fit_scorecard(later.with_columns(y=pl.col("id") % 3), "y", bins=tmp_path / "bins.json")


def test_check_watches_the_tenths_of_the_score(card):
    new = loans(seed=2).with_columns(pl.col("income") - 0.6)
    then, now = (card.predict(rows)["score"].to_numpy() for rows in (loans(), new))
    ends = np.unique(np.quantile(then, np.arange(1, 10) / 10, method="inverted_cdf"))
    before, after = (np.bincount(np.searchsorted(ends, own)) / len(own) for own in (then, now))
    checks = card.check(new, require=["auc > 0.7", "psi < 0.1"])
    assert checks[0].psi == pytest.approx(((after - before) * np.log(after / before)).sum())
    assert [failure.split(":")[0] for failure in checks.failures] == ["the score", "income"]


def test_the_verdict_on_its_own_rows_and_on_rows_of_one_class():
    rows = (
        loans()
        .rename({"y": "y "})
        .with_columns(
            pl.when(pl.col("id") % 3 > 0).then("income"), pl.when(pl.col("id") % 50 > 0).then("age")
        )
    )
    card = ss.fit_scorecard(rows, "y ", FEATURES, merge_small=True)
    assert str(card.check(rows)).startswith("The model holds")
    assert card.check(rows.with_columns(pl.col("y ") * 0)).verdict == "unknown"
    with pytest.raises(ss.UsageError, match="gives every row a score"):
        ss.fit_scorecard(rows, "y ", FEATURES, missing="drop")


def test_edited_points_are_refused(card, tmp_path):
    fields = card.to_dict()
    assert fields["base_points"] == round(600 - 20 / math.log(2) * (card.intercept + math.log(50)))
    fields["features"][0]["bins"][0]["points"] += 5
    (tmp_path / "card.json").write_text(json.dumps(fields))
    with pytest.raises(ss.DataError, match="points cannot be edited"):
        ss.load(tmp_path / "card.json")


@pytest.mark.slow
def test_the_command(cli, tmp_path):
    loans().write_csv(tmp_path / "loans.csv")
    call = ("scorecard", "loans.csv", "-y", "y", "--exclude", "id", "--holdout", "25%")
    cli(*call, "--require", "auc > 0.99", "-o", "card.json", status=3)
    assert not (tmp_path / "card.json").exists()
    cli(*call, "--max-bins", "4", "--max-bins", "age=2", "--trend", "age=down", "-o", "card.json")
    assert [len(own.points) for own in ss.load(tmp_path / "card.json").features] == [5, 2, 3]
    scored = cli("predict", "card.json", "loans.csv", "--reasons", "1").stdout
    assert scored.startswith("id,income,age,grade,y,score,probability,reason_1\n")
    assert "held out" in cli("show", "card.json", "--plot", "card.png").stdout
    assert cli("show", "card.json", "--format", "csv").stdout.startswith("feature,bin,range,points")


@pytest.mark.parametrize("weights", [None, "w"])
def test_standard_errors_allow_for_the_entity(engine, weights):
    random = np.random.default_rng(0)
    rows = loans(600).rename({"id": "customer"})[random.integers(0, 600, 3_000)]
    rows = rows.with_columns(
        y=pl.col("y") ^ (random.random(3_000) < 0.1).astype(int), w=random.uniform(1, 3, 3_000)
    )
    card = ss.fit_scorecard(rows, "y", FEATURES, weight=weights, engine=engine)
    columns = {name: rows[name].to_numpy() for name in ("y", "w", "customer")}
    fitted = regression(rows, card, columns["y"], columns.get(weights), None, columns["customer"])
    assert card.entity == "customer"
    errors = [feature.standard_error for feature in card.features]
    assert errors == pytest.approx(fitted.bse[1:], rel=1e-3 if weights else 1e-5)
