"""A hold-out is a fit and a check in one call."""

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from tests import backends

MAKERS = {
    "tree": lambda source, **more: ss.grow_tree(source, "y", ["score", "region"], **more),
    "numeric tree": lambda source, **more: ss.grow_tree(
        source, "y", "age", criterion="variance", max_depth=2, **more
    ),
    "cut-off": lambda source, **more: ss.find_cutoff(source, "score", "y", **more),
    "cut-offs": lambda source, **more: ss.find_cutoffs(source, "score", "y", by="region", **more),
    "rules": lambda source, **more: ss.find_rules(source, "y", ["score", "region"], **more),
    "bins": lambda source, **more: ss.find_bins(source, "score", "y", **more),
    "binning": lambda source, **more: ss.bin_features(source, "y", ["age", "region"], **more),
}


def without_holdout(model):
    model.holdout = None
    return model


@pytest.mark.parametrize("kind", MAKERS)
def test_it_is_where_not_and_then_check_where(backend, people, kind, tmp_path):
    loaded = backend.load(backends.plain(people))
    model = loaded.call(MAKERS[kind], holdout="age % 4 = 0 -- a quarter", where="age > 20")
    model.save(tmp_path / "model.json")
    saved = ss.load(tmp_path / "model.json")
    assert saved == model
    assert str(saved) == str(model)
    assert "held out" in str(saved)
    expected = loaded.call(MAKERS[kind], where="age > 20 AND NOT (age % 4 = 0)")
    checks = loaded.call(expected.check, where="age > 20 AND age % 4 = 0")
    assert saved.holdout == model.holdout
    if kind == "numeric tree":
        assert model.holdout[0].metrics == pytest.approx(checks[0].metrics)
        assert model.rules() == expected.rules()
    else:
        assert model.holdout == checks
        assert without_holdout(model) == expected


def test_rows_for_which_it_is_null_are_fitted(people):
    tree = ss.grow_tree(people, "y", holdout="score > 0")
    held = (people["score"] > 0).sum()
    assert (tree.root.rows, tree.holdout[0].rows) == (len(people) - held, held)


@pytest.mark.parametrize("where", [None, "age > 30"])
@pytest.mark.slow
def test_a_share_is_the_same_rows_in_every_form_and_engine(people, tmp_path, where):
    people.write_csv(tmp_path / "a.csv")
    people.write_parquet(tmp_path / "a.parquet", row_group_size=100)
    (tmp_path / "parts").mkdir()
    people[:700].write_parquet(tmp_path / "parts/0.parquet")
    people[700:].cast({"age": pl.Int32}).write_parquet(tmp_path / "parts/1.parquet")
    expected = MAKERS["tree"](people, holdout="20%", where=where)
    rows = expected.root.rows + expected.holdout[0].rows
    assert rows == len(people.sql(f"SELECT * FROM self WHERE {where or 'true'}"))
    assert expected.holdout[0].rows / rows == pytest.approx(0.2, abs=0.03)
    for source in (people.to_pandas(), *(tmp_path / n for n in ("a.csv", "a.parquet", "parts"))):
        for options in ({}, {"engine": "duckdb"}, {"engine": "polars"}, {"memory_limit": "1GB"}):
            assert MAKERS["tree"](source, holdout="20%", where=where, **options) == expected
    stream = people.to_arrow().to_reader()
    assert MAKERS["tree"](stream, holdout="20%", where=where) == expected
    queried = MAKERS["tree"](people, holdout="20%", where=where, query="FROM source")
    assert queried == expected


def test_a_share_does_not_follow_a_period_in_the_rows():
    for period in (2, 5, 7, 24, 144):
        frame = pl.DataFrame({"c": np.arange(400 * period) % period}).with_columns(
            y=pl.col("c") % 2
        )
        bins = ss.find_bins(frame, "c", "y", cuts=list(range(period - 1)), holdout="25%")
        held = [part["rows_now"] for part in bins.holdout[0].parts]
        assert min(held) > 65
        assert max(held) < 135


def test_standard_input_is_read_once(cli, people):
    arguments = ["tree", "-", "-y", "y", "--holdout", "age > 70", "--max-depth", 1]
    printed = cli(*arguments, stdin=people.write_csv()).stdout
    assert f"Held out: {(people['age'] > 70).sum()} rows" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": "0.2"}, "a share, as in 20%"),
        ({"holdout": 0.2}, "a share, as in 20%"),
        ({"holdout": "100%"}, "between 0% and 100%"),
        ({"holdout": "age > 1000"}, "holds out no rows"),
        ({"holdout": "age > 0"}, "no rows are left beside holdout="),
        ({"holdout": "agee > 0"}, "holdout= is part of the filter"),
        ({"prune": True}, "give holdout="),
    ],
)
def test_wrong_calls(people, options, message):
    with pytest.raises(ss.StreamsplitError, match=message):
        ss.grow_tree(people, "y", **options)


def test_a_database_refuses_a_share(people, tmp_path):
    loaded = backends.SQLite("sqlite", tmp_path).load(backends.plain(people))
    with pytest.raises(ss.UsageError, match="id % 5 = 0"):
        loaded.call(ss.grow_tree, "y", holdout="20%")


@pytest.mark.parametrize("holdout", [[], ["--holdout", "30%"]])
def test_a_failed_requirement_leaves_the_old_model(cli, people, tmp_path, holdout):
    people.write_parquet(tmp_path / "a.parquet")
    fit = ["tree", "a.parquet", "-y", "y", "--max-depth", 2, *holdout, "-o", "tree.json"]
    cli(*fit, "--require", "auc >= 0.7")
    good = (tmp_path / "tree.json").read_bytes()
    assert (b'"holdout"' in good) == bool(holdout)
    result = cli(*fit, "-x", "age", "--require", "auc >= 0.7", "--plot", "tree.png", status=3)
    assert "auc >= 0.7 fails" in result.stderr
    assert (tmp_path / "tree.json").read_bytes() == good
    assert not (tmp_path / "tree.png").exists()


def test_python_gets_the_failures_and_the_model(people):
    with pytest.raises(ss.RequirementError) as raised:
        ss.find_cutoff(
            people, "age", "y", min_precision=0.99, min_recall=0.99, require="limits_met"
        )
    assert raised.value.failures[0].startswith("limits_met cannot be judged: there is no cut-off")
    assert raised.value.model.kind == "none"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda entry: entry.update(labelled=0), "metrics but no labels"),
        (lambda entry: entry["parts"][0]["counts"].pop(), "do not match its classes"),
    ],
)
def test_a_damaged_holdout_is_refused(people, damage, message):
    fields = ss.grow_tree(people, "y", max_depth=1, holdout="30%").to_dict()
    damage(fields["holdout"][0])
    with pytest.raises(ValueError, match=message):
        ss.Tree.from_dict(fields)
