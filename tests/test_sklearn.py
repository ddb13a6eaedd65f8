import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamsplit as ss
from streamsplit.sklearn import (
    ExactTreeClassifier,
    ExactTreeRegressor,
    ScorecardClassifier,
    WoeEncoder,
)


# One check takes a species of iris for its event, which the petals tell apart without fail.
@pytest.mark.filterwarnings("ignore:.*separates the classes:streamsplit.StreamsplitWarning")
@parametrize_with_checks([ExactTreeClassifier(), ExactTreeRegressor(), WoeEncoder()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("convert", [lambda f: f, pl.DataFrame.to_pandas, pl.DataFrame.rows])
def test_text_and_gaps_need_no_encoding(people, convert):
    X, y = convert(people.drop("y")), people["y"]
    scored = ss.grow_tree(people, "y").predict(people)
    fitted = pickle.loads(pickle.dumps(ExactTreeClassifier().fit(X, y)))
    assert fitted.predict(X).tolist() == scored["prediction"].to_list()
    assert fitted.predict_proba(X)[:, 1].tolist() == scored["share_1"].to_list()
    assert fitted.feature_importances_.sum() == pytest.approx(1)
    assert fitted.tree_.to_sql().startswith("CASE")

    woe = ss.bin_features(people, "y").predict(people).select("score_woe", "age_woe", "region_woe")
    encoder = pickle.loads(pickle.dumps(WoeEncoder().fit(X, y)))
    assert encoder.transform(X).tolist() == woe.to_numpy().tolist()


# These checks fit a few rows whose classes separate, so that no regression has an answer.
SEPARATING_CHECKS = [
    "check_classifiers_classes",
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_estimators_dtypes",
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_estimators_pickle",
    "check_f_contiguous_array_estimator",
    "check_fit2d_1feature",
    "check_fit2d_predict1d",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_pipeline_consistency",
    "check_positive_only_tag_during_fit",
    "check_readonly_memmap_input",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weights_not_overwritten",
    "check_sample_weights_shape",
]


@pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
@parametrize_with_checks(
    [ScorecardClassifier(min_iv=0, max_p=1)],
    expected_failed_checks=lambda _: dict.fromkeys(SEPARATING_CHECKS, "the classes separate"),
)
def test_scikit_learns_own_checks_of_the_scorecard(estimator, check):
    check(estimator)


@pytest.mark.parametrize("positive", [None, "bad"])
def test_the_scorecard_classifier(people, positive):
    rows = people.with_columns(y=pl.col("y").replace_strict({0: "good", 1: "bad"}))
    X, y = rows.drop("y").to_pandas(), rows["y"].to_numpy()
    fitted = pickle.loads(pickle.dumps(ScorecardClassifier(positive=positive, pdo=40).fit(X, y)))
    card = ss.fit_scorecard(rows, "y", positive=positive or "good", pdo=40)
    score, chance = rows.select(card.to_expr().alias("points"), card.to_expr("probability"))
    guessed = pytest.warns(ss.StreamsplitWarning, match="the event is taken to be")
    with nullcontext() if positive else guessed:
        assert fitted.predict_points(X).tolist() == score.to_list()
    assert fitted.predict_proba(X)[:, 0 if positive else 1] == pytest.approx(chance.to_numpy())
    assert fitted.score(X, y) > 0.7
    assert fitted.feature_importances_.argmax() == list(X).index("score")


def test_weights_and_named_output(people):
    X, y = people.drop("y").to_pandas(), people["y"].to_numpy()
    by_class = ExactTreeClassifier(class_weight={0: 1, 1: 5}).fit(X, y)
    by_row = ExactTreeClassifier().fit(X, y, sample_weight=1 + 4 * y)
    assert by_class.tree_.to_dict() == by_row.tree_.to_dict()
    assert by_class.tree_.root.counts == [(y == 0).sum(), 5 * y.sum()]
    encoder = WoeEncoder(min_iv=0.5).set_output(transform="pandas").fit(X, y)
    strong = [f"{name}_woe" for name in X if encoder.binning_[name].iv >= 0.5]
    assert list(encoder.transform(X)) == strong != list(X)


@pytest.mark.filterwarnings("ignore:.*chance alone")
@pytest.mark.slow
def test_in_a_pipeline_and_a_grid_search(shared):
    adult = pd.read_csv(shared / "adult.data", header=None, skipinitialspace=True, na_values="?")
    adult.columns = [f"column {number}" for number in adult]
    X, y = adult.iloc[:, :-1], adult.iloc[:, -1]
    scorecard = make_pipeline(WoeEncoder(), LogisticRegression()).fit(X[::2], y[::2])
    with pytest.warns(ss.StreamsplitWarning, match="never saw, such as 'Holand-Netherlands'"):
        assert scorecard.score(X[1::2], y[1::2]) > 0.84
    search = GridSearchCV(ExactTreeClassifier(), {"max_depth": [1, 4]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"max_depth": 4}
    assert search.best_score_ > 0.83


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: ss.grow_tree(X, y),
        lambda X, y: ss.bin_features(pd.DataFrame(X), pd.Series(y)),
        lambda X, y: ss.best_split({"x": X[:, 0], "y": y}, "x", "y", weight=y),
        lambda X, y: ss.rank_features(X, "y"),
    ],
)
def test_the_functions_point_arrays_to_the_estimators(call):
    with pytest.raises(ss.UsageError, match=r"ExactTreeClassifier.*streamsplit\.sklearn"):
        call(np.eye(2), np.arange(2))
