import random
import subprocess
import sys

import pytest

from tests import oracle


@pytest.mark.parametrize(
    ("given", "printed"),
    [
        ("8 1 0 2 0 3 0 4 1 5 0 6 1 7 1 8 1", "3.5 0.548794941"),
        ("3 42 1 42 0 42 1", "-"),
        ("\ufeff2\r\n-1000000000 0\r\n1000000000 1\r\n", "0 1.000000000"),
        ("2 999999999 0 1000000000 1", "999999999.5 1.000000000"),
        ("2 1 1 2 1", "1.5 0.000000000"),
        # A lone row at the far edge does not win.
        ("7 1 0 2 0 3 0 4 1 5 1 6 1 1000000000 0", "3.5 0.521640636"),
        # Parting the two rows at 2 would gain a whole bit.
        ("4 1 0 2 0 2 1 3 1", "1.5 0.311278124"),
    ],
)
def test_output(cli, given, printed):
    result = cli("judge", stdin=given)
    assert (result.stdout, result.stderr) == (printed + "\n", "")


def test_against_the_oracle(cli):
    draw = random.Random(0)
    x = [draw.randint(-150, 150) for _ in range(2_000)]
    y = [int(value + draw.gauss(0, 100) > 20) for value in x]
    best = oracle.best_threshold(x, y)
    given = f"{len(x)}\n" + "\n".join(map("{} {}".format, x, y))
    threshold, gain = cli("judge", stdin=given).stdout.split()
    assert (float(threshold), gain) == ((best.lower + best.upper) / 2, f"{best.gain:.9f}")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "empty"),
        ("3 1 0 2 1 3", "short: n is 3, but it ends after number 6, before the y of pair 3"),
        ("1 1 0 2 1", "goes on at number 4"),
        ("2 1 0 2.5 1", "number 4 (the x of pair 2) is not a 64-bit integer: '2.5'"),
        ("2 1_0 0 2 1", "number 2 (the x of pair 1) is not"),
        ("2 1 0 " + "9" * 19 + " 1", "number 4 (the x of pair 2) is not"),
        ("2 1 0 - 1", "number 4 (the x of pair 2) is not"),
        ("2 1 0 2-3 1", "number 4 (the x of pair 2) is not"),
        ("2 1 0 2 2", "number 5 (the y of pair 2) must be 0 or 1; got 2"),
        ("0", "at least 1"),
    ],
)
def test_errors_give_the_position(cli, given, message):
    result = cli("judge", stdin=given, status=1)
    assert message in result.stderr
    assert result.stdout == ""


def test_no_heavy_import():
    command = [sys.executable, "-X", "importtime", "-m", "streamsplit", "judge"]
    report = subprocess.run(command, input="2 1 0 2 1", capture_output=True, text=True).stderr
    imported = {line.split("|")[-1].strip() for line in report.splitlines()}
    assert "numpy" in imported
    assert not imported & {"duckdb", "polars", "rich", "sqlglot", "pyarrow", "matplotlib"}
