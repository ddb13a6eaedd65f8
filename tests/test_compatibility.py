"""What each release offered, printed and saved. Things may be added, and nothing else.

Each folder of fixtures was written by that release's own code, and is never made again.
"""

import csv
import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest
import sqlglot

import streamsplit as ss
from tests.compatibility import FIXTURES, INTERVALS, ROUNDED, interface, still_holds, without_try

FIRST = FIXTURES / "b8fe380"
SECOND = FIXTURES / "ad37142"
THIRD = FIXTURES / "169071c"
RELEASES = (FIRST, SECOND, THIRD)
CALLS = [
    pytest.param(release, call, output, id=f"{release.name} {call}")
    for release in RELEASES
    for call, output in json.loads((release / "outputs.json").read_text()).items()
]
SAVED_MODELS = [
    pytest.param(release / name, attributes, id=f"{release.name} {name}")
    for release in (SECOND, THIRD)
    for name, attributes in json.loads((release / "attributes.json").read_text()).items()
]


def upgraded(call, status):
    """Takes the upgrade steps of the changelog."""
    if call.startswith("check") and not status:
        call += " --report-only"
    if call.startswith(("bins", "woe")) and "-y y" in call and "--positive" not in call:
        call += " --positive good"
    # A budget in rows now counts the held-out ones. This share is 200 of the 673 fitted rows.
    return call.replace("--max-flagged 200 --holdout", "--max-flagged 29.72% --holdout")


def refitted(then, now):
    """Checks a card whose small bins now get no points, and returns what that leaves unchanged."""
    assert set(then) <= set(now)
    assert now["metrics"] == pytest.approx(then["metrics"], abs=0.01)
    assert now["base_points"] == pytest.approx(then["base_points"], abs=1)
    for old, new in zip(then["left_out"], now["left_out"], strict=True):
        assert new["reason"].startswith(old.pop("reason"))
    for old, new in zip(then["features"], now["features"], strict=True):
        for name in ("coefficient", "standard_error", "iv"):
            assert new[name] == pytest.approx(old.pop(name), rel=0.02)
        for old_bin, new_bin in zip(old["bins"], new["bins"], strict=True):
            if old_bin["rows"] < 30:
                old_bin |= {"woe": 0.0, "iv": 0.0, "points": 0}
            else:
                assert new_bin["points"] == pytest.approx(old_bin.pop("points"), abs=1)
    moved = ("intercept", "intercept_standard_error", "base_points", "metrics", "scores", "holdout")
    return {name: then[name] for name in then if name not in moved} | {"format": 2}


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_names_keywords_and_flags(release):
    pinned = json.loads((release / "interface.json").read_text())
    for name in {"WoeEncoder", "ScorecardClassifier"} & set(pinned.get("estimators", ())):
        # A break of the changelog: the least bin now follows the feature, unless it is given.
        assert pinned["estimators"][name]["defaults"].pop("min_leaf") == "5%"
    still_holds(pinned, interface(pinned))


@pytest.mark.parametrize(("release", "call", "output"), CALLS)
def test_output_and_exit_status(cli, tmp_path, release, call, output):
    shutil.copytree(release, tmp_path, dirs_exist_ok=True)
    run = cli.in_new_process if output["status"] else cli
    then = output["stdout"]
    if "postgres" in call:
        # That release's bare 'NaN' was an error on a column of integers.
        then = then.replace("= 'NaN'", "= CAST('NaN' AS DOUBLE PRECISION)")
    if call.startswith("predict tree.json") and release == SECOND:
        # That release emptied a feature's cell if it was a value of --na.
        then = then.replace("\n-0.21,,west", "\n-0.21,-999,west")
    if "sqlite" in call:
        # That release's SQL misplaced a date that was stored as its midnight.
        then = then.replace('"day" <=', 'substr("day", 1, 10) <=')
    now = run(*upgraded(call, output["status"]).split(), status=output["status"]).stdout
    # That release's spread was too narrow where costs differ from row to row.
    mended = "spread" if "--cost-fn amount" in call and release == SECOND else None
    if not then:
        assert now == then
    elif call.endswith("json"):
        kept = json.loads(
            then, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k != mended}
        )
        if call.startswith("scorecard"):
            kept = refitted(kept, json.loads(now))
        if "--max-flagged 200 --holdout" in call:
            kept["limits"]["max_flagged"] = "29.72%"
        still_holds(kept, json.loads(now), exact=True)
    elif call.endswith("csv") or call.startswith("predict"):
        (names, *old), (new_names, *new) = (csv.reader(text.splitlines()) for text in (then, now))
        assert new_names[: len(names)] == names
        for old_row, new_row in zip(old, new, strict=True):
            for name, *cells in zip(names, old_row, new_row, strict=False):
                if mended and name.startswith(mended):
                    continue
                is_figure = cells[0] and (ROUNDED.fullmatch(name) or INTERVALS.fullmatch(name))
                still_holds(*(map(float, cells) if is_figure else cells), name)
    elif "tsql" in call:
        # That release nested its CASEs, which SQL Server allows only ten deep.
        assert now.count("CASE") == 1
        rows = duckdb.read_csv(release / "rows.csv", na_values=["", "NA"])
        old, new = (sqlglot.transpile(sql, read="tsql", write="duckdb")[0] for sql in (then, now))
        assert rows.select(new).fetchall() == rows.select(old).fetchall()
    else:
        assert without_try(now) == then


@pytest.mark.slow
def test_each_released_trend_is_still_taken(cli):
    released = json.loads((SECOND / "interface.json").read_text())["commands"]["woe"]["--trend"]
    assert len(released) > 3
    for trend in released:
        call = ("woe", str(SECOND / "rows.csv"), "-x", "score", "-y", "y", "--trend", trend)
        assert json.loads(cli(*call, "--format", "json").stdout)["features"]


@pytest.mark.parametrize(("path", "attributes"), SAVED_MODELS)
def test_a_saved_model_opens_whole(path, attributes):
    model = ss.load(path)
    still_holds(json.loads(path.read_text()), json.loads(model.to_json()), exact=True)
    assert [lost for lost in attributes if not hasattr(model, lost)] == []


def test_a_saved_tree_opens_whole():
    tree = ss.Tree.load(FIRST / "tree.json")
    saved = json.loads((FIRST / "tree.json").read_text())
    assert without_try(tree.to_dict()) == saved | {"id": tree.id}
    leaves = tree.predict(FIRST / "rows.csv")["leaf"].value_counts().sort("leaf")
    assert leaves["count"].to_list() == [leaf.rows for leaf in tree.leaves]


@pytest.mark.parametrize("name", ["counts.parquet", "counts.csv"])
def test_saved_counts_open_whole(name):
    from_counts = ss.best_split(FIRST / name, "score", "y", weight="weight")
    assert from_counts == ss.best_split(FIRST / "rows.csv", "score", "y")


@pytest.mark.parametrize(
    ("name", "driver"), [("output.sqlite", sqlite3), ("output.duckdb", duckdb)]
)
@pytest.mark.slow
def test_an_output_table_still_takes_appends(cli, tmp_path, name, driver):
    (tmp_path / name).write_bytes(gzip.decompress((THIRD / f"{name}.gz").read_bytes()))

    def rows_of(table):
        with closing(driver.connect(str(tmp_path / name))) as connection:
            return connection.execute(f"SELECT * FROM {table}").fetchall()

    kept = ("--where", "day = '2023-01-03'", "--keep", "day", "--keep", "age")
    calls = {
        "reports": ("check", THIRD / "tree.json", THIRD / "rows.csv", "--by", "half"),
        "scores": ("predict", THIRD / "scorecard.json", THIRD / "rows.csv", *kept),
    }
    for table, call in calls.items():
        before = rows_of(table)
        cli(*call, "-o", name, "--output-table", table, "--if-exists", "append")
        assert before
        assert rows_of(table) == [pytest.approx(row, abs=1e-14) for row in before * 2]
