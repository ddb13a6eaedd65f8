import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time

import duckdb
import numpy as np
import polars as pl
import pytest

from streamsplit import best_split
from tests.servers import wait_until

XY = ("-x", "x", "-y", "y")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    random = np.random.default_rng(0)
    x = random.normal(size=6_000_000)
    path = tmp_path_factory.mktemp("large") / "large.parquet"
    pl.DataFrame({"x": x, "y": x + random.normal(size=len(x)) > 0}).write_parquet(
        path, compression="uncompressed"
    )
    return path


def one_line(result, message):
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


@pytest.mark.parametrize("engine", ["duckdb", "polars"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: data[:5] + bytes(len(data) - 13) + data[-8:], "bad.parquet"),
        (lambda data: data[:5] + bytes(500) + data[505:], "error"),
    ],
)
def test_damaged_files(cli, people, tmp_path, engine, damage, message):
    people.rename({"score": "x"}).write_parquet(tmp_path / "bad.parquet")
    (tmp_path / "bad.parquet").write_bytes(damage((tmp_path / "bad.parquet").read_bytes()))
    one_line(cli("best", "bad.parquet", *XY, "--engine", engine, status=1), message)


def test_files_that_cannot_be_opened(cli, tmp_path):
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.sqlite").write_text("not a database, whatever its name says")
    (tmp_path / "bad.duckdb").write_text("nor this")
    for name in ("none.csv", "loop.csv", "empty", "*.parquet"):
        one_line(cli("best", name, *XY, status=1), name)
    for name in ("bad.sqlite", "bad.duckdb"):
        one_line(cli("best", name, "--table", "t", *XY, status=1), "database")


def test_a_file_that_may_not_be_read(cli, tmp_path):
    (tmp_path / "private.csv").write_text("x,y\n1,0\n")
    (tmp_path / "private.csv").chmod(0)
    # Root reads anything unless it gives up its capabilities.
    prefix = ["setpriv", "--bounding-set=-all"] * (os.geteuid() == 0)
    command = [*prefix, sys.executable, "-m", "streamsplit", "best", "private.csv", *XY]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    one_line(result, "cannot read private.csv: Permission denied")


@pytest.mark.parametrize(
    "arguments",
    [
        ["best", *XY],
        ["best", "-", "-x", "typo", "-y", "y"],
        ["best", "-", *XY, "--criterion", "best"],
        ["best", "-", *XY, "--threads", "0"],
        ["best", "-", *XY, "--temp-dir", "nowhere"],
        ["best", "-", *XY, "-o", "nowhere/out.json"],
        ["best", "-", *XY, "-o", "out.xlsx"],
        ["rank", "-", "-y", "y", "--plot", "out.gif"],
        ["best", "https://example.invalid/a.csv", *XY],
        ["split"],
    ],
)
def test_a_wrong_call_exits_with_2(cli, tmp_path, arguments):
    assert cli.in_new_process(*arguments, stdin="x,y\n1,0\n", status=2).stdout == ""
    assert os.listdir(tmp_path) == ["scratch"]


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("matplotlib", ["curve", "-", "--plot", "a.png"], "plot"),
        ("psycopg", ["best", "postgresql://", "--table", "t"], "postgres"),
        ("pyspark", ["best", "--engine", "spark", "--table", "t"], "spark"),
    ],
    ids=["plot", "psycopg", "jvm"],
)
def test_a_missing_extra_gives_the_install_command(cli, tmp_path, module, arguments, extra):
    (tmp_path / f"{module}.py").write_text("raise ImportError")
    one_line(cli.in_new_process(*arguments, *XY, status=2), f'pip install ".[{extra}]"')


def test_output_never_replaces_a_source(cli, tmp_path):
    content = "x,y\n1,0\n2,1\n"
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text(content)
    (tmp_path / "link.csv").symlink_to("in/a.csv")
    cli("tree", "in", "-y", "y", "-o", "tree.csv", "--format", "json")
    for arguments in (
        ["best", "in/a.csv", *XY, "-o", "./in/a.csv"],
        ["counts", "in", *XY, "-o", "link.csv"],
        ["curve", "in/*.csv", *XY, "--all", "-o", "in/a.csv"],
        ["predict", "tree.csv", "link.csv", "-o", "in/a.csv"],
        ["predict", "tree.csv", "in", "-o", "tree.csv"],
    ):
        one_line(cli(*arguments, status=2), "it is a source")
    with open(tmp_path / "in/a.csv") as redirected:
        process = cli.start("best", "-", *XY, "-o", "in/a.csv", stdin=redirected)
        one_line(cli.finish(process), "it is a source")
    assert (tmp_path / "in/a.csv").read_text() == content


def file_size_limit(size):
    """Stands in for a full disk: a write past it fails."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.slow
def test_output_is_whole_or_not_at_all(cli, large, tmp_path, name):
    (tmp_path / name).write_text("earlier")
    result = cli(
        "counts",
        large,
        *XY,
        "--where",
        "x > 1",
        "-o",
        name,
        status=1,
        preexec_fn=file_size_limit(2_000_000),
    )
    one_line(result, "File too large")
    assert (tmp_path / name).read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == [name, "scratch"]


@pytest.mark.slow
def test_full_spills_under_a_memory_limit(cli, large, tmp_path):
    arguments = (
        "best",
        large,
        *XY,
        "--strategy",
        "full",
        "--memory-limit",
        "120MB",
        "--threads",
        2,
    )
    assert (
        json.loads(cli(*arguments, "--format", "json").stdout)
        == best_split(large, "x", "y").to_dict()
    )
    one_line(
        cli(*arguments, status=1, preexec_fn=file_size_limit(100_000)),
        "disk for temporary files is full",
    )
    assert os.listdir(tmp_path) == ["scratch"]


@pytest.mark.slow
def test_too_little_memory(cli, large):
    one_line(
        cli("best", large, *XY, "--strategy", "full", "--memory-limit", "2MB", status=1),
        "too little memory",
    )


@pytest.mark.slow
def test_a_closed_or_full_output(cli, large):
    process = cli.start("counts", large, *XY, "--where", "x > 1", "--format", "csv")
    assert process.stdout.readline() == "x,y,weight\n"
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (
        "streamsplit: the output pipe was closed\n",
        141,
    )
    assert not os.listdir(cli.scratch)
    with open("/dev/full", "w") as full:
        assert "No space left" in cli("judge", stdin="2 1 0 2 1", stdout=full, status=1).stderr


def signal_while_writing(cli, source, folder, engine, stop, inherited):
    process = cli.start(
        *("curve", source, *XY, "--all", "-o", "out.csv", "--engine", engine),
        # Set here, since the test run may itself be under nohup.
        preexec_fn=lambda: signal.signal(stop, inherited),
    )
    wait_until(lambda: any(file.stat().st_size > 1000 for file in folder.glob(".streamsplit*")))
    assert not (folder / "out.csv").exists()
    process.send_signal(stop)
    return cli.finish(process)


@pytest.mark.slow
def test_a_hang_up_under_nohup_is_ignored(cli, large, tmp_path):
    result = signal_while_writing(cli, large, tmp_path, "duckdb", signal.SIGHUP, signal.SIG_IGN)
    assert result.returncode == 0
    assert sorted(os.listdir(tmp_path)) == ["out.csv", "scratch"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("engine", ["duckdb", "polars"])
@pytest.mark.slow
def test_a_signal_while_writing(cli, large, tmp_path, stop, engine):
    result = signal_while_writing(cli, large, tmp_path, engine, stop, signal.SIG_DFL)
    assert result.returncode == 128 + stop
    words = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated", signal.SIGHUP: "hung up"}
    one_line(result, words[stop])
    assert os.listdir(tmp_path) == ["scratch"]


ENDLESS = (
    "WITH RECURSIVE r(x) AS (SELECT 1 UNION ALL SELECT x % 9 + 1 FROM r) "
    "SELECT x, 1 AS y FROM r WHERE x < 0"
)
# Several scans at once, so that DuckDB's own threads are at work and not just the caller's.
ENDLESS_SCANS = " UNION ALL ".join(
    f"SELECT range AS x, range % 2 AS y FROM range({10**15 + scan}) WHERE hash(range) = 1"
    for scan in range(4)
)
# The first rows come at once, and then no more.
STALLING = f"SELECT range AS x, range % 2 AS y FROM range({10**15}) WHERE x < 1e6 OR hash(x) = 1"


def signal_while_counting(process, stop):
    log = []
    for line in process.stderr:
        log.append(line)
        # A query that counts the rows, or hands them over.
        if "count(" in line or "AS output0" in line:
            break
    assert "count(" in log[-1] or "AS output0" in log[-1], log
    # A query is logged just before it starts.
    time.sleep(0.5)
    process.send_signal(stop)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("kind", "query"),
    [(duckdb, ENDLESS), (duckdb, ENDLESS_SCANS), (duckdb, STALLING), (sqlite3, ENDLESS)],
    ids=["duckdb", "duckdb scans", "duckdb stalls", "sqlite"],
)
@pytest.mark.slow
def test_a_signal_during_an_endless_query(cli, tmp_path, kind, query, stop):
    connection = kind.connect(str(tmp_path / "db"))
    connection.execute("CREATE TABLE t (n INT)")
    connection.close()
    threads = ("--threads", 4) if kind is duckdb else ()
    process = cli.start("best", "db", "--query", query, *XY, *threads, "-v")
    signal_while_counting(process, stop)
    assert cli.finish(process).returncode == 128 + stop


@pytest.mark.slow
def test_ctrl_c_leaves_a_callers_connection_and_handler_as_they_were():
    program = f"""
import logging, signal, duckdb, streamsplit
logging.basicConfig(level="INFO")
signal.signal(signal.SIGINT, signal.default_int_handler)
connection = duckdb.connect(config={{"threads": 4}})
connection.execute("BEGIN; CREATE TABLE t AS SELECT 7")
try:
    streamsplit.best_split(connection, "x", "y", query={ENDLESS_SCANS!r})
except KeyboardInterrupt:
    print(connection.sql("FROM t").fetchall(), signal.getsignal(signal.SIGINT).__name__)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            signal_while_counting(process, signal.SIGINT)
            stdout, stderr = process.communicate(timeout=180)
        finally:
            process.kill()
    assert stdout == "[(7,)] default_int_handler\n", stderr


def test_a_repeated_flag_is_not_dropped(cli):
    assert "given twice" in cli("best", "-", "-x", "a", *XY, stdin="x,y\n1,0\n", status=2).stderr


def test_standard_output_by_name_is_appended_to(cli, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        flags = ("-o", "/dev/stdout", "--format", "sql")
        cli("best", "-", *XY, *flags, stdin="x,y\n1,0\n3,1\n", stdout=log)
    assert (tmp_path / "log").read_text() == 'earlier\n"x" <= 2\n"x" > 2 OR "x" IS NULL\n'


@pytest.mark.parametrize(("closed", "status"), [(1, 1), (2, 0)])
def test_a_closed_stream(cli, closed, status):
    cli(
        "best",
        "-",
        *XY,
        stdin="x,y\n1,0\n3,1\n",
        preexec_fn=lambda: os.close(closed),
        status=status,
    )


def test_a_file_name_that_is_not_utf8(cli, tmp_path):
    name = os.fsdecode(b"caf\xe9.csv")
    (tmp_path / name).write_text("x,y\n1,0\n3,1\n")
    assert "x <= 2" in cli("best", name, *XY).stdout
