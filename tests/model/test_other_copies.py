"""A model remembers how its own file was read, and says what it never saw."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamsplit as ss
from tests import backends


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def reloaded(model, folder):
    model.save(folder / "model.json")
    return ss.load(folder / "model.json")


@pytest.fixture
def yes_or_no(tmp_path):
    path = written(tmp_path, "a.csv", "c,y\nYes,0\nYes,0\nYes,0\nNo,1\nNo,1\n")
    return path, reloaded(ss.grow_tree(path, "y"), tmp_path)


def test_yes_and_no_in_a_frame_and_in_sql(yes_or_no):
    path, tree = yes_or_no
    frame = pd.read_csv(path)
    assert tree.predict(frame)["prediction"].tolist() == [0, 0, 0, 1, 1]
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("t", connection)
        found = connection.execute(f"SELECT {tree.to_sql('sqlite')} FROM t").fetchall()
    assert found == [(0,), (0,), (0,), (1,), (1,)]
    assert tree.rules_in_words() == ["c = No", "c = Yes"]


def test_yes_and_no_beside_another_word(yes_or_no, tmp_path):
    other = written(tmp_path, "b.csv", "id,c\n1,Yes\n2,No\n3,Unknown\n4,NO\n")
    with pytest.warns(ss.StreamsplitWarning, match="1 row has .*'c'.* such as 'Unknown'"):
        scored = yes_or_no[1].predict(other)
    assert scored.select("c", "prediction").rows() == [
        ("Yes", 0),
        ("No", 1),
        ("Unknown", 0),
        ("NO", 1),
    ]


def test_a_model_that_was_saved_in_lower_case_matches_any_case():
    tree = ss.grow_tree({"c": ["yes", "yes", "no"], "y": ["no", "no", "yes"]}, "y")
    frame = pl.DataFrame({"c": ["No", "Yes"], "y": ["Yes", "No"]})
    assert tree.predict(frame)["prediction"].to_list() == ["yes", "no"]
    assert tree.check(frame)[0].metrics["accuracy"] == 1


def test_what_stood_for_missing_in_the_file_is_missing_in_a_frame(tmp_path):
    path = written(tmp_path, "a.csv", "c,y\n a,0\n a,0\n b,0\n b,0\n b,0\n ?,1\n ?,1\n")
    tree = reloaded(ss.grow_tree(path, "y", na="?"), tmp_path)
    assert tree.predict(pd.read_csv(path))["prediction"].tolist() == [0, 0, 0, 0, 0, 1, 1]


@pytest.mark.slow
def test_a_real_file_through_pandas(shared):
    binning = ss.bin_features(shared / "telco.csv", "Churn", exclude=["customerID", "TotalCharges"])
    checks = binning.check(pd.read_csv(shared / "telco.csv"))
    assert (len(checks), checks.psi) == (18, 0)


@pytest.mark.parametrize(
    ("own", "options"),
    [("1200,5;0\n1700,5;1\n", {"decimal_comma": True}), ("1200,5;0\n1700,5;1\n", {})],
    ids=["given", "found"],
)
@pytest.mark.slow
def test_the_decimal_comma_is_remembered(tmp_path, own, options):
    cutoff = ss.find_cutoff(written(tmp_path, "a.csv", f"x;y\n{own}"), "x", "y", **options)
    cutoff = reloaded(cutoff, tmp_path)
    thousands = written(tmp_path, "b.csv", "id;x\n1;2.500\n2;12.000\n")
    assert cutoff.predict(thousands)["flagged"].to_list() == [True, True]
    assert cutoff.predict(thousands, decimal_comma=False)["flagged"].to_list() == [False, False]
    points = written(tmp_path, "c.csv", "id,x\n1,2.5\n2,2000.25\n")
    assert cutoff.predict(points)["flagged"].to_list() == [False, True]


@pytest.mark.parametrize(
    ("days", "options", "later"),
    [
        (("01/02/20", "01/06/20"), {"date_format": "%d/%m/%y"}, "02/12/20"),
        (("13/02/2020", "13/06/2020"), {}, "02/12/2020"),
        (("02/13/2020", "06/13/2020"), {}, "12/02/2020"),
    ],
)
@pytest.mark.slow
def test_the_spelling_of_dates_is_remembered(tmp_path, days, options, later):
    own = written(tmp_path, "a.csv", f"x,y\n{days[0]},0\n{days[1]},1\n")
    cutoff = reloaded(ss.find_cutoff(own, "x", "y", **options), tmp_path)
    assert cutoff.predict(written(tmp_path, "b.csv", f"id,x\n1,{later}\n"))["flagged"].item()
    assert not cutoff.predict(written(tmp_path, "c.csv", "id,x\n1,2020-02-12\n"))["flagged"].item()


def test_percentages_on_one_side_only_are_refused(tmp_path):
    fractions = {"x": [0.05, 0.1, 0.4, 0.5], "y": [0, 0, 1, 1]}
    percentages = written(tmp_path, "a.csv", "x,y\n5%,0\n10%,0\n40%,1\n50%,1\n")
    with pytest.raises(ss.DataError, match="% signs only here"):
        ss.find_cutoff(fractions, "x", "y").predict(percentages)
    cutoff = reloaded(ss.find_cutoff(percentages, "x", "y"), tmp_path)
    assert cutoff.predict(percentages)["flagged"].to_list() == [False, False, True, True]
    with pytest.raises(ss.DataError, match="% signs only in the model's own file"):
        cutoff.check(fractions)
    assert cutoff.check(fractions, query="SELECT 100 * x AS x, y FROM source").psi == 0
    assert cutoff.predict({"x": [5, 50]}, query="")["flagged"].to_list() == [False, True]


def test_sql_of_floats_runs_on_integers(backend):
    frame = pl.DataFrame({"x": [1, 2, None, 8, 9], "y": [0, 0, 1, 1, 1]})
    tree = ss.grow_tree(frame.cast({"x": pl.Float64}), "y")
    sql = tree.to_sql("duckdb" if backend.name == "polars" else backend.name)
    assert backend.load(backends.plain(frame)).rows(f"({sql}) = y") == 5


def test_the_weight_is_remembered(tmp_path):
    frame = pl.DataFrame({"x": [1, 1, 2, 2], "y": [0, 0, 1, 1], "w": [9, 9, 1, 1]})
    tree = reloaded(ss.grow_tree(frame, "y", weight="w"), tmp_path)
    assert tree.check(frame).psi == 0
    assert tree.check(frame, weight="").psi == pytest.approx(0.4 * np.log(9))
    with pytest.warns(ss.StreamsplitWarning, match="made on weighted rows.*weight="):
        tree.check(frame.drop("w"))


@pytest.mark.parametrize("make", [ss.grow_tree, ss.bin_features])
def test_unseen_values_are_counted_and_shown(engine, make, tmp_path):
    own = {"sex": ["female", "male"] * 20, "age": range(40), "y": [1, 0] * 19 + [0, 1]}
    model = reloaded(make(own, "y", ["sex"]), tmp_path)
    new = written(tmp_path, "b.csv", "sex,age\nFemale,1\nFemale,2\nmale,3\nother,4\n")
    with pytest.warns(ss.StreamsplitWarning, match="^3 rows have .*'sex'.* such as 'Female'$"):
        model.predict(new, engine=engine, query="")
    assert model.check(new, engine=engine)[0].unseen == 0.75
    with pytest.warns(ss.StreamsplitWarning, match="1 row has .*it is missing there"):
        model.predict(pd.read_csv(io.StringIO("sex,age\n,1\nmale,3\n")))


def test_a_row_is_unseen_only_in_a_feature_that_it_is_asked_about():
    own = {"x": [1] * 6 + [2] * 4, "c": list("aaabbb") + list("aazz"), "y": [0] * 8 + [1, 1]}
    own["c"][2:4] = "zz"
    tree = ss.grow_tree(own, "y")
    assert [node.split.feature for node, _ in tree.root.walk() if node.split] == ["x", "c"]
    # b was seen, though not where the tree asks.
    [entry] = tree.check({"x": [1, 2, 2, 2], "c": ["new", "new", "b", "a"]})
    assert entry.unseen == 0.25


@pytest.mark.slow
def test_many_groups_are_looked_up(backend):
    random = np.random.default_rng(0)
    groups = 1_100 if backend.name == "sqlite" else 90
    rows = 8 * groups
    frame = pl.DataFrame(
        {
            "shop": pl.Series(np.arange(rows) % (groups // 2)).cast(pl.String).replace("0", None),
            "kind": np.arange(rows) // (groups // 2) % 2,
            "x": pl.Series(random.integers(0, 9, rows)).replace(0, None),
            "y": random.integers(0, 2, rows),
        }
    )
    options = {"by": ["shop", "kind"], "maximize": "accuracy", "resamples": 0}
    cutoffs = ss.find_cutoffs(frame, "x", "y", **options)
    assert {cutoff.kind for cutoff in cutoffs} == {"threshold", "nothing", "everything"}
    loaded = backend.load(backends.plain(frame))
    expected = [(c.tp, c.fp, c.fn, c.tn) for c in cutoffs]
    checks = loaded.call(cutoffs.check)
    assert [tuple(e.metrics[n] for n in ("tp", "fp", "fn", "tn")) for e in checks] == expected
    flagged = cutoffs.predict(frame).group_by("shop", "kind").agg(pl.col("flagged").sum())
    assert {(s, k): n for s, k, n in flagged.rows()} == {
        tuple(c.group.values()): c.flagged for c in cutoffs
    }
    sql = cutoffs.to_sql("duckdb" if backend.name == "polars" else backend.name)
    assert loaded.rows(sql) == sum(c.flagged for c in cutoffs)
    with pytest.warns(ss.StreamsplitWarning, match="such as 'new'"):
        new = cutoffs.predict(pl.DataFrame({"shop": ["new"], "kind": [0], "x": [5]}))
    assert new["flagged"].item() is None


def test_dates_that_pandas_wrote_to_sqlite_as_midnights(tmp_path):
    path = written(tmp_path, "a.csv", "day,y\n2024-01-01,0\n2024-01-02,0\n2024-01-03,1\n")
    with closing(sqlite3.connect(":memory:")) as connection:
        pd.read_csv(path, parse_dates=["day"]).to_sql("t", connection)
        sql = f"SELECT {ss.grow_tree(path, 'y').to_sql('sqlite')} FROM t"
        assert connection.execute(sql).fetchall() == [(0,), (0,), (1,)]


@pytest.mark.parametrize(
    ("name", "text"),
    [("b.csv", "id,x\n1,1.125\n2,12.375\n"), ("b.jsonl", '{"x":1.125}\n{"x":12.375}')],
)
def test_a_remembered_decimal_comma_does_not_multiply_a_files_own_decimals(tmp_path, name, text):
    cutoff = ss.find_cutoff(written(tmp_path, "a.csv", "x;y\n2,5;0\n10,5;1\n"), "x", "y")
    scored = cutoff.predict(written(tmp_path, name, text))
    assert scored.select("x", "flagged").rows() == [(1.125, False), (12.375, True)]
    with pytest.raises(ss.DataError, match="decimal_comma="):
        cutoff.predict(written(tmp_path, "c.csv", "id,x\n1,850\n2,1.200\n"))


def test_a_value_at_a_cut_stays_in_its_bin_as_a_float32(backend):
    rows = pl.DataFrame({"x": [0.1, 0.1, 0.1, 0.2, 0.2, 0.2], "y": [0, 0, 1, 1, 1, 0]})
    bins = ss.find_bins(rows, "x", "y", cuts={"x": [0.1]})
    narrow = rows.cast({"x": pl.Float32})
    assert bins.predict(narrow, value="bin")["x_bin"].to_list() == [0, 0, 0, 1, 1, 1]
    if backend.name != "sqlite":
        assert backend.load(narrow.to_arrow()).call(bins.check).psi == 0
