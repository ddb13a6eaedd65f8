"""What every model and every list of results promises."""

import inspect
from dataclasses import fields

import polars as pl
import pytest

import streamsplit as ss
from streamsplit import options
from streamsplit.features import FEATURES

MAKERS = {
    "tree": lambda rows: ss.grow_tree(rows, "y", max_depth=2),
    "numeric tree": lambda rows: ss.grow_tree(rows, "age", criterion="variance"),
    "cut-off": lambda rows: ss.find_cutoff(rows, "score", "y", min_precision=0.7),
    "cut-offs": lambda rows: ss.find_cutoffs(rows, "score", "y", by="region"),
    "rules": lambda rows: ss.find_rules(rows, "y"),
    "bins": lambda rows: ss.find_bins(rows, "score", "y"),
    "binning": lambda rows: ss.bin_features(rows, "y"),
    "scorecard": lambda rows: ss.fit_scorecard(rows, "y"),
    "comparison": lambda rows: ss.compare(rows, "y", "region", baseline="east", other="north"),
}
LISTS = {
    "ranking": lambda rows: ss.rank_features(rows, "y"),
    "impurities": lambda rows: ss.impurity_table(rows, "y", by="region"),
    "cut-offs": MAKERS["cut-offs"],
    "binning": MAKERS["binning"],
    "checks": lambda rows: MAKERS["tree"](rows).check(rows, by="region"),
    "curve": lambda rows: ss.gain_curve(rows, "age", "y", criterion=["gini", "entropy"]),
}


def test_every_kind_of_model_is_tried_here(people):
    made = {type(make(people[:600])).__name__ for make in MAKERS.values()}
    assert made >= {name for feature in FEATURES for name in feature.models}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_loaded_model_equals_the_saved_one_and_no_other(people, tmp_path, kind):
    model = MAKERS[kind](people)
    model.save(tmp_path / "model.json")
    loaded = ss.load(tmp_path / "model.json")
    assert loaded == model
    assert loaded != MAKERS[kind](people[1:])
    assert loaded.to_sql() == model.to_sql()
    assert people.select(loaded.to_expr()).equals(people.select(model.to_expr()))


@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind != "tree"])
def test_a_model_refuses_a_value_that_it_lacks(people, kind):
    model = MAKERS[kind](people)
    for method in (model.to_sql, model.to_expr):
        with pytest.raises(ss.UsageError):
            method(value="share")
        with pytest.raises(ss.UsageError, match="positive="):
            method(positive=1)


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("which", [slice(1, 3), slice(None, None, -2), slice(0)], ids=str)
def test_a_slice_keeps_its_kind(people, kind, which):
    whole = LISTS[kind](people)
    some = whole[which]
    assert type(some) is type(whole)
    assert list(some) == list(whole)[which]
    assert len(str(some)) < len(str(whole))
    if kind == "binning":
        names = some.to_polars().get_column("feature", default=pl.Series([]))
        assert set(names) == {bins.feature for bins in some}
    else:
        assert some.to_polars().rows() == whole.to_polars().rows()[which]


def test_help_shows_each_keyword_with_its_default():
    of_models = ("holdout", "require")
    for field in fields(options.Settings):
        shown = inspect.signature(ss.grow_tree if field.name in of_models else ss.best_split)
        assert shown.parameters[field.name].default == field.default
    assert "min_precision" in inspect.signature(ss.find_cutoffs).parameters
    assert "min_leaf" not in inspect.signature(ss.find_cutoffs).parameters


def test_a_message_respells_options_and_leaves_the_users_words():
    with pytest.raises(ss.DataError, match=r"no such file: sales --final copy\.csv"):
        ss.best_split("sales --final copy.csv", "x", "y")
    with pytest.raises(ss.UsageError, match="give table= or query=, not both"):
        ss.best_split("a.csv", "x", "y", table="t", query="SELECT 1")
