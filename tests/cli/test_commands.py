import csv
import io
import json
import math
import os
import pty
import subprocess

import polars as pl
import pytest

import streamsplit as ss
from tests.answers import answer, without_made

XY = ("-x", "score", "-y", "y")


@pytest.fixture
def data(people, tmp_path):
    people.write_parquet(tmp_path / "people.parquet")
    return "people.parquet"


@pytest.mark.parametrize(
    ("flags", "function", "arguments", "options"),
    [
        (
            ["best", *XY, "--min-leaf", 600, "--unit", "nats"],
            ss.best_split,
            ["score", "y"],
            {"min_leaf": 600, "unit": "nats"},
        ),
        (
            ["best", *XY, "--by", "region", "--missing", "drop"],
            ss.best_splits,
            ["score", "y"],
            {"by": "region", "missing": "drop"},
        ),
        (
            ["rank", "-y", "y", "--exclude", "age", "--multiway"],
            ss.rank_features,
            ["y"],
            {"exclude": "age", "multiway": True},
        ),
        (
            ["curve", *XY, "--criterion", "gini"],
            ss.gain_curve,
            ["score", "y"],
            {"criterion": "gini"},
        ),
        (["impurity", "-y", "y", "--by", "region"], ss.impurity_table, ["y", "region"], {}),
        (
            ["bins", *XY, "--max-bins", 3, "--positive", 0],
            ss.find_bins,
            ["score", "y"],
            {"max_bins": 3, "positive": 0},
        ),
        (["tree", "-y", "y", "--max-leaves", 3], ss.grow_tree, ["y"], {"max_leaves": 3}),
    ],
)
def test_a_command_prints_what_its_function_returns(
    cli, data, people, tmp_path, flags, function, arguments, options
):
    result = function(people, *arguments, **options)
    printed = cli(*flags, data)
    assert (printed.stdout, printed.stderr) == (f"{result}\n", "")
    assert without_made(cli(*flags, data, "--format", "json").stdout) == answer(result)
    assert cli(*flags, data, "-o", "out.parquet").stdout == ""
    assert pl.read_parquet(tmp_path / "out.parquet").equals(result.to_polars())
    rows = list(csv.reader(io.StringIO(cli(*flags, data, "--format", "csv").stdout)))
    assert (rows[0], len(rows) - 1) == (result.to_polars().columns, len(result.to_polars()))


def test_sql(cli, data, people):
    assert cli(
        "best", data, "-x", "age", "-y", "y", "--format", "sql", "--dialect", "mysql"
    ).stdout == (
        "`age` <= {0} OR `age` IS NULL\n`age` > {0}\n".format(
            ss.best_split(people, "age", "y").threshold
        )
    )
    tree, bins = ss.grow_tree(people, "y"), ss.find_bins(people, "score", "y")
    assert (
        cli("tree", data, "-y", "y", "--format", "sql", "--value", "leaf").stdout
        == tree.to_sql(value="leaf") + "\n"
    )
    assert (
        cli("bins", data, *XY, "--format", "sql", "--value", "woe").stdout
        == bins.to_sql(value="woe") + "\n"
    )
    rules = cli("tree", data, "-y", "y", "--format", "rules").stdout.splitlines()
    assert all(rule in line for rule, line in zip(tree.rules(), rules, strict=True))


def test_no_split_is_an_answer(cli):
    arguments, constant = ("best", "-", "-x", "x", "-y", "y"), "x,y\n1,0\n1,1\n"
    assert "No split on x: constant" in cli(*arguments, stdin=constant).stdout
    assert cli(*arguments, "--format", "sql", stdin=constant).stdout == ""


def test_a_long_pipe(cli):
    rows = "".join(f"{n},{int(n > 250_000)}\n" for n in range(400_000))
    result = cli("best", "-", "--no-header", "-x", "c1", "-y", "c2", "--format", "json", stdin=rows)
    assert json.loads(result.stdout)["threshold"] == 250_000.5


def test_json_is_strict(cli):
    result = cli(
        "best", "-", "-x", "x", "-y", "y", "--format", "json", stdin="x,y\n-inf,0\ninf,1\n"
    )
    fields = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (fields["lower"], fields["upper"], math.isfinite(fields["threshold"])) == (
        "-inf",
        "inf",
        True,
    )


def test_counts_in_each_format(cli):
    def counts(*flags):
        return cli(
            "counts",
            "-",
            "-x",
            "x",
            "-y",
            "y",
            *flags,
            stdin="x,y\n2020-01-01,a\n,b\n2020-01-01,a\n",
        ).stdout

    assert counts("--format", "csv") == "x,y,weight\n2020-01-01,a,2\n,b,1\n"
    assert counts().split() == ["x", "y", "weight", "2020-01-01", "a", "2", "(missing)", "b", "1"]
    assert json.loads(counts("--format", "json")) == [
        {"x": "2020-01-01", "y": "a", "weight": 2},
        {"x": None, "y": "b", "weight": 1},
    ]


def test_tree_then_predict(cli, data, people, tmp_path):
    cli("tree", data, "-y", "y", "-o", "tree.json", "--plot", "tree.svg")
    expected = ss.grow_tree(people, "y").predict(people)
    cli("predict", "tree.json", data, "-o", "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(expected)
    assert pl.read_csv(cli("predict", "tree.json", data).stdout.encode()).equals(expected)
    assert "<svg" in (tmp_path / "tree.svg").read_text()


def test_a_whole_curve_with_its_picture(cli, data, people, tmp_path):
    cli("curve", data, *XY, "--all", "-o", "all.csv", "--plot", "curve.png")
    assert len(pl.read_csv(tmp_path / "all.csv")) == people["score"].count() - 1
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_verbose_logs_queries_and_survivors(cli, data):
    log = cli("best", data, *XY, "--strategy", "prune", "-v").stderr
    assert "query: SELECT" in log
    assert "round 1, score:" in log


def test_warnings_go_to_stderr(cli):
    result = cli("impurity", "-", "-y", "y", "--format", "json", stdin="x,y\n1,a\n2,A\n")
    assert result.stderr.startswith("streamsplit: warning: the target 'y' has 'A' and 'a'")
    assert json.loads(result.stdout)[0]["classes"] == ["A", "a"]


NASTY = 'x,"=y[/b]\x1b[2J"\n[bold]a,=1+1\n-2+3,@SUM(A1)\n\x1b]0;t\x07,-3.5\n'


def on_a_terminal(cli, *arguments, stdin="", stream="stdout"):
    screen, device = pty.openpty()
    process = cli.start(*arguments, env={"TERM": "xterm"}, **{stream: device})
    os.close(device)
    process.stdin.write(stdin)
    process.stdin.close()
    process.stdin, shown = None, b""
    with open(screen, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            shown += terminal.read(4096)
    assert cli.finish(process).returncode == 0
    return shown.decode()


@pytest.mark.slow
def test_text_stays_text_on_a_terminal(cli):
    arguments = ("best", "-", "-x", "x", "-y", "=y[/b]\x1b[2J", "--multiway")
    for shown in (cli(*arguments, stdin=NASTY).stdout, on_a_terminal(cli, *arguments, stdin=NASTY)):
        assert "x = [bold]a" in shown
        assert r"=y[/b]\x1b[2J=@SUM(A1)" in shown
        assert "\x1b[2J" not in shown
        assert "\x07" not in shown
    assert "\x1b" not in on_a_terminal(
        cli, "counts", *arguments[1:-1], "--format", "csv", stdin=NASTY
    )
    assert "\x1b" not in cli("best", "\x1b[2J.csv", *XY, status=1).stderr


def test_text_stays_text_in_a_spreadsheet(cli):
    printed = cli(
        "counts", "-", "-x", "x", "-y", "=y[/b]\x1b[2J", "--format", "csv", stdin=NASTY
    ).stdout
    assert list(csv.reader(io.StringIO(printed))) == [
        ["x", "'=y[/b]\x1b[2J", "weight"],
        ["\x1b]0;t\x07", "-3.5", "1"],
        ["'-2+3", "'@SUM(A1)", "1"],
        ["[bold]a", "'=1+1", "1"],
    ]


@pytest.mark.slow
def test_a_long_run_shows_progress_on_a_terminal(cli, tmp_path):
    os.mkfifo(tmp_path / "slow.csv")
    writer = subprocess.Popen("(sleep 3; echo x,y; echo 1,0) > slow.csv", shell=True, cwd=tmp_path)
    assert "0:00:0" in on_a_terminal(cli, "best", "slow.csv", "-x", "x", "-y", "y", stream="stderr")
    writer.wait()
