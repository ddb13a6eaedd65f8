"""A guess that is likely to be wrong stops the call, and names the flag that settles it."""

import datetime as dt
from functools import partial

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import streamsplit as ss
from streamsplit.check.metrics import interval_text
from streamsplit.sklearn import ExactTreeClassifier, ScorecardClassifier, WoeEncoder

pytestmark = pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
N = np.arange(100)
ROWS = pl.DataFrame({"x": N, "side": N % 2, "y": (N >= 60).astype(int)})
MAKERS = {
    "tree": ss.grow_tree,
    "rules": ss.find_rules,
    "woe": ss.bin_features,
    "scorecard": ss.fit_scorecard,
    "compare": partial(ss.compare, between="side", min_leaf=10),
}


@pytest.mark.parametrize("maker", MAKERS)
def test_no_model_is_made_without_a_column_for_a_few_stray_cells(tmp_path, maker):
    noisy = ROWS.with_columns(y=(pl.col("y") == 1) ^ (pl.col("x") % 7 == 0), z=pl.col("x") // 50)
    rows = noisy.with_columns(x=pl.col("x").cast(pl.String).replace("7", "-"))
    rows.write_csv(tmp_path / "a.csv")
    make = MAKERS[maker]
    for source in (tmp_path / "a.csv", rows):
        with pytest.raises(ss.DataError, match=r"'x' has .*'-'.*na=.*exclude="):
            make(source, "y")
        assert make(source, "y", exclude="x") == make(noisy.drop("x"), "y")
    assert make(tmp_path / "a.csv", "y", na="-").check(tmp_path / "a.csv")[0].rows == 100


def test_text_that_holds_dates_or_numbers_is_not_dropped():
    days = [str(dt.date(2024, 1, 1) + dt.timedelta(n)) for n in range(100)]
    for cells in (days, [f"{n}.5" for n in N]):
        with pytest.raises(ss.DataError, match="cast the column"):
            ss.grow_tree(ROWS.with_columns(z=pl.Series(cells)), "y")


def test_codes_do_not_stop_a_model(tmp_path):
    tickets = [f"PC {n}" if n % 4 == 0 else str(1000 + n) for n in N]
    ROWS.with_columns(z=pl.Series(tickets)).write_csv(tmp_path / "a.csv")
    assert ss.grow_tree(tmp_path / "a.csv", "y").features == ["x"]
    postcodes = pl.Series([f"{n % 30:05}" for n in N])
    assert ss.grow_tree(ROWS.with_columns(z=postcodes), "y").features == ["x"]


@pytest.mark.parametrize("name", ["userid", "CLIENTNUM", "loan_id"])
def test_unique_integers_that_are_named_as_ids_are_no_feature(name):
    rows = ROWS.with_columns(pl.col("x").alias(name), x=(pl.col("y") == 1) ^ (pl.col("x") % 7 == 0))
    assert ss.grow_tree(rows, "y", exclude="side").features == ["x"]
    assert [feature.feature for feature in ss.fit_scorecard(rows, "y").features] == ["x"]


def test_the_row_numbers_that_pandas_saves_are_no_feature(tmp_path):
    ROWS.to_pandas().to_csv(tmp_path / "a.csv")
    assert [split.feature for split in ss.rank_features(tmp_path / "a.csv", "y")] == ["x", "side"]


@pytest.mark.parametrize("gap", ["NULL", "NA", r"\N"])
def test_a_missing_label_is_no_class(tmp_path, gap):
    (tmp_path / "a.csv").write_text(f"x,y\n1,good\n2,{gap}\n3,bad\n")
    with pytest.raises(ss.DataError, match=r"na=.*categorical="):
        ss.grow_tree(tmp_path / "a.csv", "y")
    assert ss.grow_tree(tmp_path / "a.csv", "y", na=gap).classes == ["bad", "good"]
    assert len(ss.grow_tree(tmp_path / "a.csv", "y", categorical="y").classes) == 3


def test_the_commoner_class_is_not_guessed_to_be_the_event():
    rows = ROWS.with_columns(y=pl.Series(np.where(N >= 80, "bad", "good")))
    for call in (
        lambda: ss.find_cutoff(rows, "x", "y"),
        lambda: ss.find_cutoffs(rows, "x", "y", by="side"),
        lambda: ss.compare(rows, "y", "side"),
        lambda: ss.find_bins(rows, "x", "y"),
        lambda: ss.bin_features(rows, "y"),
        lambda: ss.fit_scorecard(rows, "y"),
        lambda: ss.grow_tree(rows, "y").to_sql(value="share"),
    ):
        with pytest.raises(ss.UsageError, match="positive="):
            call()
    assert ss.find_cutoff(rows, "x", "y", positive="bad").flagged == 20
    for common, rare in [(1, 0), ("yes", "no"), (True, False)]:
        plain = ROWS.with_columns(y=pl.Series(np.where(N >= 80, rare, common)))
        assert ss.find_cutoff(plain, "x", "y").flagged == 80
    rare_last = ROWS.with_columns(y=pl.Series(np.where(N >= 80, "spam", "ham")))
    assert ss.find_cutoff(rare_last, "x", "y").flagged == 20


def test_the_estimators_take_the_last_class_for_the_event():
    y = np.where((N >= 70) ^ (N % 9 == 0), "bad", "good")
    assert WoeEncoder().fit(N[:, None], y).binning_.positive == "good"
    assert ScorecardClassifier().fit(N[:, None], y).scorecard_.positive == "good"


def test_a_tree_is_not_passed_for_the_recall_of_the_commoner_class():
    rows = ROWS.with_columns(y=pl.Series(np.where(N >= 80, "bad", "good")))
    tree = ss.grow_tree(rows, "y", require="auc >= 0.9")
    for call in (partial(ss.grow_tree, rows, "y"), partial(tree.check, rows)):
        with pytest.raises(ss.UsageError, match=r"recall is that of y=good.*query="):
            call(require="recall >= 0.9")
    assert not ss.grow_tree(ROWS, "y").check(ROWS, require="recall >= 0.9").failures


@pytest.mark.parametrize("name", ["m.json", "m.sql"])
def test_limits_that_cannot_be_met_leave_the_saved_model(cli, name):
    ROWS.write_csv(cli.folder / "a.csv")
    call = ("cutoff", "a.csv", "-x", "x", "-y", "y")
    cli(*call, "-o", name)
    saved = (cli.folder / name).read_text()
    limits = ("--min-recall", "0.9", "--max-flagged", "5")
    assert "cannot all be met" in cli(*call, *limits, "-o", name, status=3).stderr
    with pytest.raises(ss.RequirementError):
        ss.find_cutoff(ROWS, "x", "y", min_recall=0.9, max_flagged=5).save(cli.folder / name)
    assert (cli.folder / name).read_text() == saved
    assert '"kind": "none"' in cli(*call, *limits, "--format", "json").stdout


def test_no_split_does_not_empty_a_file_of_sql(cli):
    (cli.folder / "a.sql").write_text("x > 1")
    cli("best", "-", "-x", "x", "-y", "y", "-o", "a.sql", stdin="x,y\n1,0\n1,1\n", status=3)
    assert (cli.folder / "a.sql").read_text() == "x > 1"


def test_a_fraction_of_a_row_is_no_limit():
    with pytest.raises(ss.UsageError, match="write 5%"):
        ss.find_cutoff(ROWS, "x", "y", max_flagged=0.05)


def test_a_workbook_in_a_folder_is_not_skipped(tmp_path):
    ROWS.write_csv(tmp_path / "a.csv")
    (tmp_path / "b.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(ss.DataError, match=r"b\.xlsx holds rows.*'\*\.csv'"):
        ss.grow_tree(tmp_path, "y")


def test_pruning_or_a_number_of_leaves_sets_the_depth():
    x = np.arange(4_000)
    rows = {"x": x, "y": np.digitize(x, 4_000 * 0.7 ** np.arange(10)) % 2}
    assert len(ss.grow_tree(rows, "y").leaves) <= 8
    assert len(ss.grow_tree(rows, "y", prune=True, holdout="20%").leaves) == 10
    assert len(ss.grow_tree(rows, "y", max_leaves=9).leaves) == 9


@pytest.mark.parametrize(
    "query",
    [
        "SELECT x / 100 AS x, y FROM source",
        "SELECT * REPLACE (x / 100 AS x) FROM source",
        "WITH scaled AS (SELECT y, x / 100 X FROM source) SELECT * FROM scaled",
    ],
)
def test_a_query_that_changed_a_feature_cannot_be_forgotten(cli, query):
    ROWS.write_csv(cli.folder / "a.csv")
    cli("cutoff", "a.csv", "-x", "x", "-y", "y", "--query", query, "-o", "m.json")
    for command in ("predict", "check"):
        assert "--query" in cli(command, "m.json", "a.csv", status=2).stderr
    assert cli("predict", "m.json", "a.csv", "--query", query).stdout.count("true") == 40
    ROWS.with_columns(pl.col("x") / 100).write_csv(cli.folder / "b.csv")
    assert cli("predict", "m.json", "b.csv", "--query", "").stdout.count("true") == 40


@pytest.mark.parametrize("maker", MAKERS)
def test_every_model_remembers_such_a_query(tmp_path, maker):
    x = np.arange(4_000)
    rows = pl.DataFrame({"x": x, "side": x % 2, "y": ((x > 2_000) & (x % 2 > 0)) ^ (x % 7 == 0)})
    database = duckdb.connect()
    database.register("source", rows)
    query = "SELECT x / 100 AS x, side, y FROM source"
    MAKERS[maker](database, "y", query=query).save(tmp_path / "m.json")
    model = ss.load(tmp_path / "m.json")
    with pytest.raises(ss.UsageError, match="query="):
        model.predict(database, table="source")
    assert len(model.predict(database, table="source", query="")) == len(rows)


def test_a_query_that_made_a_new_column_or_only_filtered_is_not_needed_again():
    for query in ["SELECT x / 100 AS z, y FROM source", "SELECT x AS x, y FROM source WHERE x > 1"]:
        tree = ss.grow_tree(ROWS, "y", query=query)
        assert tree.predict(ROWS.with_columns(z=pl.col("x") / 100))["prediction"].sum() == 40


def test_a_query_that_changed_the_target_is_needed_by_check_alone():
    tree = ss.grow_tree(ROWS, "y", query="SELECT x, 1 - y AS y FROM source")
    assert tree.predict(ROWS)["prediction"].sum() == 60
    with pytest.raises(ss.UsageError, match="gave 'y' new values"):
        tree.check(ROWS)


@pytest.mark.parametrize("respelled", ["SÜD", "su\u0308d", "süd."])
def test_a_known_category_in_another_spelling_is_not_scored_as_new(respelled, engine):
    tree = ss.grow_tree({"x": ["nord", "nord", "ost", "süd"], "y": [0, 0, 0, 1]}, "y")
    rows = {"x": ["west", "west", respelled]}
    with pytest.raises(ss.DataError, match=r"knows only as 's\\xfcd'.*query="):
        tree.predict(rows, engine=engine)
    assert tree.predict(rows, query="", engine=engine)["prediction"].to_list() == [0, 0, 0]
    assert tree.predict({"x": ["west", "süd"]}, engine=engine)["prediction"].to_list() == [0, 1]


def test_an_estimator_takes_another_spelling_for_a_new_category():
    X = pl.DataFrame({"x": ["a", "a", "a", "b", "b"] * 20})
    y = [0, 0, 0, 1, 1] * 15 + [1, 0, 0, 0, 1] * 5
    for estimator in (ExactTreeClassifier(), ScorecardClassifier()):
        found = estimator.fit(X, y).predict_proba(pl.DataFrame({"x": ["B", "new"]}))
        assert found[0].tolist() == found[1].tolist()
    assert WoeEncoder().fit(X, y).transform(pl.DataFrame({"x": ["B"]})).tolist() == [[0]]


def test_bare_dates_are_midnights(tmp_path, engine):
    moments = [dt.datetime(2024, 1, day, 12) for day in (1, 2, 3, 4)]
    cutoff = ss.find_cutoff({"at": moments, "y": [0, 0, 1, 1]}, "at", "y")
    (tmp_path / "a.csv").write_text("at\n2024-01-02\n2024-01-03\n2024-01-04\n")
    flagged = cutoff.predict(tmp_path / "a.csv", engine=engine)["flagged"]
    assert flagged.to_list() == [False, False, True]


def test_nan_is_null_to_the_users_sql(tmp_path, engine):
    rows = ROWS.with_columns(x=pl.Series(np.where(N % 10 == 0, np.nan, N)))
    rows.write_parquet(tmp_path / "a.parquet")
    for source in (rows, rows.to_arrow(), tmp_path / "a.parquet"):
        for options, kept in [
            ({"where": "x > 49"}, 45),
            ({"where": "x IS NULL"}, 10),
            ({"holdout": "x > 49"}, 55),
            ({"query": "SELECT * FROM source WHERE x > 49"}, 45),
            ({"query": "SELECT coalesce(x, 'nan') AS x, y FROM source", "where": "x > 49"}, 45),
        ]:
            assert ss.grow_tree(source, "y", engine=engine, **options).root.rows == kept
        scored = ss.grow_tree(rows, "y").predict(source, where="x IS NULL", engine=engine)
        assert scored["x"].is_nan().sum() == 10


@pytest.mark.parametrize("nan_is_event", [False, True])
def test_sql_counts_the_same_on_a_plain_scan_of_parquet_with_nan(tmp_path, nan_is_event):
    path = tmp_path / "a.parquet"
    is_nan = N % 10 == 0
    rows = {"x": np.where(is_nan, np.nan, N), "y": np.where(is_nan, nan_is_event, N >= 60)}
    pl.DataFrame(rows).write_parquet(path, row_group_size=20, use_pyarrow=True)
    cutoff = ss.find_cutoff(path, "x", "y")
    tree = ss.grow_tree(path, "y")
    counted = {branch.sql: branch.rows for branch in ss.best_split(path, "x", "y").branches}
    counted |= {rule: leaf.rows for rule, leaf in zip(tree.rules(), tree.leaves, strict=True)}
    for sql, size in (counted | {cutoff.sql: cutoff.flagged}).items():
        assert duckdb.sql(f"SELECT count(*) FROM '{path}' WHERE {sql}").fetchall() == [(size,)]


def test_whole_numbers_get_whole_thresholds_in_words(tmp_path):
    rows = pl.DataFrame({"senior": [0, 0, 0, 1] * 5, "tenure": [0, 1, 2, 2] * 5})
    rows = rows.with_columns(y=pl.Series(["a", "a", "b", "c"] * 5))
    ss.grow_tree(rows, "y").save(tmp_path / "m.json")
    tree = ss.load(tmp_path / "m.json")
    words = ["tenure <= 1", "tenure > 1 and senior = 0", "tenure > 1 and senior = 1"]
    assert tree.rules_in_words() == words
    assert ("senior = 0" in str(tree), '"senior" <= 0.5' in tree.to_sql()) == (True, True)
    assert ss.grow_tree(rows, "y", "tenure").root.split.threshold == 1.5
    assert ss.grow_tree({"x": [0, 1, 2], "y": [0, 1, 1]}, "y").rules_in_words()[1] == "x > 0"
    assert ss.find_cutoff(ROWS, "x", "y").rule == "x > 59"


def test_an_interval_has_the_same_digits_at_both_ends():
    for name in ("rate", "precision"):
        low, high = interval_text(name, (0.925, 0.991)).split(" to ")
        assert len(low) == len(high)


def test_class_weights_and_log_loss_are_as_in_scikit_learn():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2))
    y = X[:, 0] + random.normal(size=400) > 1
    weights = np.where(y, 3, 1) * random.uniform(0.5, 2, 400)
    options = {"criterion": "log_loss", "class_weight": "balanced", "max_depth": 2}
    ours, theirs = (
        kind(**options).fit(X, y, weights).predict_proba(X)
        for kind in (ExactTreeClassifier, DecisionTreeClassifier)
    )
    np.testing.assert_allclose(ours, theirs)


def test_words_that_start_like_a_month_are_no_dates():
    markets = [f"Market {10 + row % 30}" for row in range(600)]
    tree = ss.grow_tree({"market": markets, "y": [row % 2 for row in range(600)]}, "y", max_depth=0)
    assert len(tree.leaves) == 1
