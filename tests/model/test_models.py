"""Saving, loading, showing, applying and checking, for every kind of model."""

import copy
import json
import logging
import math
from pathlib import Path

import polars as pl
import pytest

import streamsplit as ss
from tests.backends import plain

RELEASE = Path(__file__).parents[1] / "fixtures/b8fe380"
MAKERS = {
    "tree": lambda rows, **more: ss.grow_tree(rows, "y", max_depth=2, **more),
    "numeric tree": lambda rows, **more: ss.grow_tree(
        rows, "y", max_depth=2, criterion="variance", **more
    ),
    "cutoff": lambda rows, **more: ss.find_cutoff(
        rows,
        "score",
        "y",
        cost_fn="w" if more else "age",
        cost_fp=0.5 if more else 40,
        max_flagged="30%",
        **more,
    ),
    "cutoffs": lambda rows, **more: ss.find_cutoffs(
        rows, "score", "y", by="region", min_precision=0.8, **more
    ),
    "rules": lambda rows, **more: ss.find_rules(
        rows, "y", **{name: value for name, value in more.items() if name != "missing"}
    ),
    "comparison": lambda rows, **more: ss.compare(
        rows,
        "y",
        "region",
        baseline="east",
        other="north",
        min_leaf=5,
        alpha=1,
        **{name: value for name, value in more.items() if name != "missing"},
    ),
    "scorecard": lambda rows, **more: ss.fit_scorecard(
        rows,
        "y",
        ["score", "age", "region"],
        **{name: value for name, value in more.items() if name != "missing"},
    ),
    "bins": lambda rows, **more: ss.find_bins(rows, "score", "y", max_bins=3, **more),
    "binning": lambda rows, **more: ss.bin_features(
        rows, "y", special={"age": 30}, max_bins=2, **more
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore:there is already a column named 'score'")
each_model = pytest.mark.parametrize("kind", MAKERS)


@each_model
@pytest.mark.parametrize("options", [{}, {"missing": "drop", "na": 20, "weight": "w"}])
@pytest.mark.filterwarnings("ignore:.*that the model never saw")
def test_a_saved_model_is_the_same_and_its_own_rows_have_not_drifted(
    people, tmp_path, engine, kind, options, caplog
):
    rows = people.with_columns(w=pl.col("age") / 128) if options else people
    model = MAKERS[kind](rows, **options)
    model.save(tmp_path / "model.json")
    loaded = ss.load(tmp_path / "model.json")
    assert (type(loaded), loaded.to_json(), loaded.to_sql(), str(loaded)) == (
        type(model),
        model.to_json(),
        model.to_sql(),
        str(model),
    )
    model.predict(rows.to_arrow(), output=tmp_path / "out.parquet")
    assert loaded.predict(rows).equals(pl.read_parquet(tmp_path / "out.parquet"))
    rows.write_parquet(tmp_path / "rows.parquet")
    caplog.set_level(logging.INFO, "streamsplit")
    checks = loaded.check(tmp_path / "rows.parquet", engine=engine, weight=options.get("weight"))
    assert caplog.text.count("query:") == 1
    assert checks.psi == pytest.approx(0, abs=1e-20)
    assert all(
        part["rows_then"] == pytest.approx(part["rows_now"])
        for entry in checks
        for part in entry.parts
    )
    for entry, cut in zip(
        checks, {"cutoff": [model], "rules": [model], "cutoffs": model}.get(kind, []), strict=False
    ):
        names = ("tp", "fp", "fn", "tn", "precision", "recall", "value")
        per_row = (
            {"cost_per_row": cut.value / entry.rows, "cost_ratio": 1} if kind == "cutoff" else {}
        )
        assert entry.metrics == pytest.approx(
            {**{name: getattr(cut, name) for name in names}, "limits_met": True, **per_row}
        )


@each_model
@pytest.mark.parametrize("convert", ["clone", "lazy", "to_arrow", "to_pandas"])
def test_every_kind_of_frame_is_predicted_and_checked_alike(people, tmp_path, kind, convert):
    model, rows = MAKERS[kind](people), getattr(people, convert)()
    model.predict(people, output=tmp_path / "expected.parquet")
    expected = pl.read_parquet(tmp_path / "expected.parquet").drop(people.columns)
    predicted = model.predict(rows)
    added = predicted.collect() if convert == "lazy" else pl.DataFrame(predicted)
    assert added.drop(people.columns).to_dicts() == expected.to_dicts()
    assert model.check(rows).psi == 0


def test_a_tree_of_the_last_release_is_checked():
    tree = ss.load(RELEASE / "tree.json")
    [entry] = tree.check(RELEASE / "rows.csv")
    assert (entry.psi, [part["counts"] for part in entry.parts]) == (
        0,
        [leaf.counts for leaf in tree.leaves],
    )


def test_drift_by_group_and_without_a_target(backend):
    cut = ss.find_cutoff(
        {"x": [1] * 6 + [3] * 4, "y": [0] * 6 + [1] * 4}, "x", "y", min_precision=0.9
    )
    rows = pl.DataFrame(
        {"x": [1, 3, 3, None, 1, 1], "y": [0, 1, 0, 1, 0, 1], "month": list("aaaabb")}
    )
    first, second = backend.load(plain(rows)).call(cut.check, by="month")
    assert (first.group, first.rows, first.psi) == (
        {"month": "a"},
        4,
        pytest.approx(0.1 * math.log(1.25) - 0.1 * math.log(5 / 6)),
    )
    assert first.metrics == {
        "tp": 1,
        "fp": 1,
        "fn": 1,
        "tn": 1,
        "precision": 0.5,
        "recall": 0.5,
        "value": 0.5,
        "limits_met": False,
    }
    # The empty side counts half a row.
    assert second.psi == pytest.approx(
        (0.25 - 0.4) * math.log(0.25 / 0.4) + 0.4 * math.log(1 / 0.6)
    )
    [blind] = backend.load(plain(rows.drop("y"))).call(cut.check)
    assert (blind.rows, blind.metrics, "rate_now" in blind.parts[0]) == (6, {}, False)


def test_rows_that_fit_no_bin_and_groups_with_no_cutoff(people):
    new = people.with_columns(pl.col("region").replace("east", "abroad"))
    [entry] = ss.find_bins(people, "region", "y", method="optimal").check(new)
    assert (entry.parts[-1]["label"], entry.parts[-1]["rows_now"]) == (
        "(never seen)",
        (new["region"] == "abroad").sum(),
    )
    cutoffs = MAKERS["cutoffs"](people)
    with pytest.warns(ss.StreamsplitWarning, match="never saw, such as 'abroad'"):
        flagged = cutoffs.predict(new)["flagged"]
    assert flagged.is_null().to_list() == new["region"].eq_missing("abroad").to_list()
    with pytest.warns(ss.StreamsplitWarning, match="no cut-off for"):
        assert len(cutoffs.check(new)) == 4


def places(value, path=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:2])
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


@pytest.mark.slow
@each_model
def test_no_field_of_a_file_can_crash_the_loader_or_reach_the_sql(people, tmp_path, kind):
    fields, refused = json.loads(MAKERS[kind](people).to_json()), 0
    for number, (*path, last) in enumerate(places(fields)):
        for wrong in [None, "\ud800", 10**400, [], {"a": 1}, -1, "1); DROP TABLE t; --", True][
            number % 2 :: 2
        ]:
            edited = holder = copy.deepcopy(fields)
            for step in path:
                holder = holder[step]
            holder[last] = wrong
            (tmp_path / "model.json").write_text(json.dumps(edited))
            try:
                model = ss.load(tmp_path / "model.json")
                sql = model.to_sql()
            except ss.StreamsplitError:
                refused += 1
                continue
            assert sql.count("DROP") == sql.count("'1); DROP") + sql.count('"1); DROP')
            assert str(model).encode() and model.to_json()
    assert refused > 50


@pytest.mark.slow
def test_a_scorecard_from_end_to_end(cli, people, tmp_path):
    people.with_columns(pl.col("age").replace(18, -999)).write_parquet(tmp_path / "loans.parquet")
    people.with_columns(pl.col("score") + 1).write_parquet(tmp_path / "next.parquet")
    cli(
        "woe",
        "loans.parquet",
        "-y",
        "y",
        "--special",
        "-999",
        "--min-iv",
        "0.02",
        "-o",
        "bins.json",
        "--plot",
        "bins.png",
    )
    sql = cli("show", "bins.json", "--format", "sql", "--dialect", "postgres").stdout
    assert 'END AS "score_woe",' in sql and "DOUBLE PRECISION" in sql and '"age" = -999' in sql
    assert 'AS "age_bin"' in cli("show", "bins.json", "--format", "sql", "--value", "bin").stdout
    cli("predict", "bins.json", "next.parquet", "-o", "woe.parquet")
    assert pl.read_parquet(tmp_path / "woe.parquet").width == 7
    assert (
        "score" in cli("check", "bins.json", "next.parquet", "--max-psi", "0.25", status=3).stdout
    )
    cli("check", "bins.json", "loans.parquet", "--max-psi", "0")
    for arguments in (
        ["show", "bins.json", "-o", "bins.json"],
        ["check", "bins.json", "next.parquet", "-o", "bins.json"],
    ):
        assert "it is a source" in cli(*arguments, status=2).stderr
    cli("cutoff", "loans.parquet", "-x", "score", "-y", "y", "--by", "region", "-o", "cuts.json")
    assert cli("predict", "cuts.json", "next.parquet").stdout.startswith(
        "score,age,region,y,flagged\n"
    )
    cli("show", "cuts.json", "--format", "sql", "--value", "woe", status=2)
