"""`id`, `made`, `--stamp` and `show --format command`; and that none of them has a password."""

import datetime as dt
import json
import shlex

import polars as pl
import pytest

import streamsplit as ss
from streamsplit.passwords import masked, without_password

COMMANDS = [
    "tree a.parquet -y y --max-depth 3 --min-leaf 10% --where \"region <> 'east'\"",
    "cutoff a.parquet -x score -y y --by region --min-precision 0.7 --resamples 0",
    "bins a.parquet -x age -y y --cuts age=30,50",
    "woe a.parquet -y y -x age -x region --groups 'region=east,west;south' --merge-small",
    "scorecard a.parquet -y y --holdout 30% --pdo 40 --entity ''",
    "compare a.parquet -y y --between region --baseline east --other south",
]


@pytest.fixture
def folder(cli, people):
    people.write_parquet(cli.folder / "a.parquet")
    return cli.folder


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_the_shown_command_makes_the_same_file(cli, folder, line):
    cli(*shlex.split(line), "-o", "first.json")
    _, *again = shlex.split(cli("show", "first.json", "--format", "command").stdout)
    cli(*again, "-o", "second.json")
    assert (folder / "first.json").read_text() == (folder / "second.json").read_text()
    saved = json.loads((folder / "first.json").read_text())
    first = saved[0] if isinstance(saved, list) else saved
    assert first["id"] == ss.load(folder / "first.json").id
    assert first["made"]["command"] == line.split()[0]


def test_made_has_what_was_given_and_no_more(cli, folder):
    cli(*shlex.split(COMMANDS[0]), "-o", "tree.json")
    assert ss.load(folder / "tree.json").made == {
        "version": ss.__version__,
        "command": "tree",
        "source": ["a.parquet"],
        "snapshot": None,
        "options": {"max_depth": 3, "min_leaf": "10%", "where": "region <> 'east'"},
    }
    cli("show", "tree.json", "-o", "tree.html")
    page = (folder / "tree.html").read_text()
    for text in (ss.load(folder / "tree.json").id, "a.parquet", "min_leaf", "Written on 20"):
        assert text in page


def test_mappings_become_flags(cli, folder, people):
    given = {"cuts": {"age": [30, 50]}, "groups": {"region": [["east", "west"], ["south"]]}}
    binning = ss.bin_features(people, "y", special={"age": [18, 19]}, **given)
    binning.save(folder / "bins.json")
    line = cli("show", "bins.json", "--format", "command").stdout
    cli(*shlex.split(line.replace("SOURCE", "a.parquet"))[1:], "-o", "again.json")
    assert ss.load(folder / "again.json") == binning


def test_the_id_follows_what_a_model_computes(folder, people):
    tree = ss.grow_tree(people, "y")
    same = ss.grow_tree(folder / "a.parquet", "y", engine="duckdb")
    assert (same, same.id) == (tree, tree.id) and same.made != tree.made
    assert ss.grow_tree(people, "y", max_depth=2).id != tree.id
    # Tables hold ids, so a later release must give the same.
    assert ss.find_cutoff({"x": [1, 2], "y": [0, 1]}, "x", "y").id == "aced0d47de5c"


def test_stamps(people):
    tree = ss.grow_tree(people, "y")
    start = dt.datetime.now(dt.UTC)
    for rows in (tree.predict(people, stamp=True), tree.check(people, stamp=True).to_polars()):
        [(model_id, run_at)] = rows.select("model_id", "run_at").unique().rows()
        assert model_id == tree.id
        assert start <= run_at <= dt.datetime.now(dt.UTC)
    assert rows.schema["run_at"] == pl.Datetime("us", "UTC")
    assert "model_id" not in tree.check(people).to_polars()


WITH_A_PASSWORD = [
    "host=db password=S3cret",
    "host=db password = 'my S3cret'",
    "postgresql:/etl:S3cret@db/risk",
    "postgresql//etl:S3cret@db/risk",
    "postgresql:etl:S3cret@db/risk",
    "etl:S3cret@db/risk",
    "oracle://etl:my S3cret@db/risk",
    "jdbc:postgresql://db/risk?user=etl&password=S3cret",
    "Server=db;Uid=etl;Pwd=S3cret",
]


@pytest.mark.parametrize("text", WITH_A_PASSWORD)
def test_no_message_has_a_password(cli, folder, people, text):
    ss.grow_tree(people, "y").save(folder / "tree.json")
    for arguments in (
        ["tree", text, "-y", "y", "-v"],
        ["show", "tree.json", text],
        ["show", text],
        [text],
        ["tree", "a.parquet", "-y", text],
        ["tree", "a.parquet", "-y", "y", "--max-depth", text],
        ["predict", "tree.json", "a.parquet", "-o", text],
        ["predict", "tree.json", "a.parquet", "-o", text, "--output-table", "t"],
    ):
        result = cli._in_this_process(arguments, "")
        assert result.returncode in (1, 2)
        assert "S3cret" not in result.stdout + result.stderr, arguments


def test_what_is_saved_has_no_password():
    assert without_password("mysql://etl:a%40b@db:3306/risk") == "mysql://etl@db:3306/risk"
    assert without_password("postgresql://db/r?password=x&user=a") == "postgresql://db/r?user=a"
    assert without_password("sc://db:15002/;token=x") == "sc://db:15002/"
    call = "SELECT * FROM mysql('db:3306', 'risk', 'loans', 'etl', 'S3cret') WHERE x > 1"
    assert masked(call) == "SELECT * FROM mysql('db:3306', ***) WHERE x > 1"
    assert masked("no file s3://lake/a@b, at 12:30") == "no file s3://lake/a@b, at 12:30"
