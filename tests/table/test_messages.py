"""An option works or is refused, and a figure that would mislead comes with a warning."""

import inspect
import multiprocessing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamsplit as ss
from streamsplit.runtime import workspace

Y = [0, 0, 1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: ss.rank_features(rows, "y", features=[]),
        lambda rows: ss.best_split(rows, "age", "y", unit="bogus"),
        lambda rows: ss.grow_tree(rows, "y").predict(rows, table="nope"),
        lambda rows: ss.best_split(rows, "age", "y", by="region"),
        lambda rows: ss.best_split(rows, "age", "y", delimiter=";"),
        lambda rows: ss.best_split(rows, "age", "y", sheet="one"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(people, call):
    with pytest.raises(ss.UsageError):
        call(people)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: ss.grow_tree(x, y),
        lambda x, y: ss.grow_tree(x.to_numpy(), y.to_numpy()),
        lambda x, y: ss.grow_tree(x, "y", weight=y.to_numpy()),
    ],
)
def test_arrays_are_pointed_to_the_estimators(people, call):
    with pytest.raises(ss.UsageError, match=r"streamsplit\.sklearn"):
        call(people, people["y"])


def test_a_warning_names_keywords_and_points_at_the_caller(people):
    with pytest.warns(ss.StreamsplitWarning, match="max_depth=") as caught:
        ss.grow_tree(people, "y", max_leaves=20, max_depth=3)
    assert (caught[0].filename, "--" in str(caught[0].message)) == (__file__, False)


def test_help_shows_every_keyword():
    parameters = inspect.signature(ss.best_split).parameters
    assert [parameters[name].default for name in ("criterion", "engine", "where")] == [
        "entropy",
        "auto",
        None,
    ]
    assert "Literal" in str(parameters["criterion"].annotation)


def test_na_works_everywhere_and_reaches_the_sql(backend):
    loaded = backend.load(
        pa.table({"x": [-999.0, 1, 2, 3, 4, 5] * 20, "y": [1, 0, 0, 1, 1, 1] * 20})
    )
    assert loaded.call(ss.best_split, "x", "y", na="-999", missing="drop").dropped == 20
    bins = loaded.call(ss.find_bins, "x", "y", na=-999)
    found = loaded.sql(f"SELECT {bins.to_sql()}, count(*) FROM t GROUP BY 1 ORDER BY 1")
    assert found == [(0, 40), (1, 60), (2, 20)]


def test_groups_of_moments_are_selected_by_their_sql(backend):
    moments = pd.to_datetime(["2024-01-01"] * 4 + ["2024-01-02"] * 4).as_unit("us")
    loaded = backend.load(pa.table({"x": [1, 2, 3, 4] * 2, "y": Y * 2, "g": moments}))
    predicates = loaded.call(ss.best_splits, "x", "y", by="g").to_sql().splitlines()
    assert [loaded.rows(predicate) for predicate in predicates] == [2] * 4


def test_a_line_break_in_a_name_leaves_one_line_for_each_predicate():
    rows = pa.table({"a\nb": [1, 2, 3, 4], "y": Y})
    lines = ss.best_split(rows, "a\nb", "y").to_sql().splitlines()
    assert [len(duckdb.from_arrow(rows).filter(line)) for line in lines] == [2, 2]


def test_a_connection_that_sorts_downwards(people, small_budget):
    connection = duckdb.connect(config={"default_order": "DESC"})
    connection.register("t", people.to_arrow())
    for strategy in ("full", "prune"):
        found = ss.rank_features(connection, "y", table="t", strategy=strategy)
        assert found.to_dicts() == ss.rank_features(people, "y").to_dicts()


def test_one_group_s_rounding_does_not_reach_another(engine):
    weights = [0.1, 0.2, 0.3, 0.7, *[1e-40] * 4]
    rows = pl.DataFrame({"x": [1, 2, 3, 4] * 2, "y": Y * 2, "w": weights, "g": sorted(Y * 2)})
    found = ss.best_splits(rows, "x", "y", by="g", weight="w", engine=engine)
    assert [split.threshold for split in found] == [2.5, 2.5]


def _threshold_or_error(path, engine, answers):
    try:
        answers.put(ss.best_split(path, "age", "y", engine=engine).threshold)
    except ss.StreamsplitError as error:
        answers.put(str(error))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_does_not_hang(people, tmp_path, engine):
    people.write_parquet(path := tmp_path / "rows.parquet")
    expected = ss.best_split(path, "age", "y", engine=engine).threshold
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=_threshold_or_error, args=(path, engine, answers := fork.Queue()))
    child.start()
    try:
        found = answers.get(timeout=60)
    finally:
        child.kill()
    assert found == expected or "spawn" in found


def test_row_numbers_and_identifiers(people, tmp_path):
    rows = people.sort("y").to_pandas()
    rows.drop(index=[3, 5]).to_parquet(tmp_path / "rows.parquet")
    assert len(ss.rank_features(tmp_path / "rows.parquet", "y")) == 3
    with pytest.warns(ss.StreamsplitWarning, match="loan_id.*exclude"):
        ss.rank_features(rows.assign(loan_id=range(len(rows)))[::25], "y")


def test_a_gain_that_chance_explains(people):
    names = np.array([f"n{n}" for n in np.random.default_rng(0).integers(0, 500, len(people))])
    with pytest.warns(ss.StreamsplitWarning, match="chance"):
        ss.rank_features(people.with_columns(name=names), "y")


def test_a_number_taken_as_classes(people):
    with pytest.raises(ss.DataError, match="variance"):
        ss.best_split(people.with_columns(fare=pl.col("score").round(2)), "age", "fare")


def test_one_bin_says_why():
    rows = pl.DataFrame({"x": [1, 1, 2, 2], "y": [0, 1, 0, 1], "w": [30, 10, 10, 20]})
    assert "stopping rule" in " ".join(str(ss.find_bins(rows, "x", "y", weight="w")).split())


def test_a_ranking_can_be_sliced_and_looked_up(people):
    ranked = ss.rank_features(people, "y")
    assert (type(ranked[:2]), ranked["age"].feature) == (ss.Splits, "age")
    assert list(ranked[:2].to_pandas()["feature"]) == [split.feature for split in ranked[:2]]
    assert "└" not in ss.grow_tree(people, "y")._repr_html_()


def test_threads_reach_the_engine(people):
    query = "SELECT age, current_setting('threads') AS y FROM source"
    for threads in (1, 3):
        assert ss.impurity_table(people, "y", query=query, threads=threads)[0].classes == [threads]


def test_a_container_s_cpu_limit_counts(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert workspace.usable_cores(str(tmp_path)) == 1
