"""The manual is run, and must mention everything public."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsplit
from streamsplit import limits
from streamsplit import sklearn as estimators
from streamsplit.cli.group import cli
from tests.backends import Postgres

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(page.read_text() for page in PAGES.values())
# A block of `text` straight after an example is its output.
EXAMPLE = re.compile(
    r"^```(sh|python|sh postgres)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S
)


def write_demo_data(folder, rows):
    subprocess.run(
        [sys.executable, ROOT / "scripts/demo_data.py", folder / "data.parquet", str(rows)],
        check=True,
    )


def run(command, folder, **variables):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, **variables}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), command
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name, page in PAGES.items() if EXAMPLE.search(page.read_text())]
)
def test_examples(name, tmp_path):
    write_demo_data(tmp_path, 5_000_000 if name == "README.md" else 20_000)
    program = ""
    for language, code, shown in EXAMPLE.findall(PAGES[name].read_text()):
        if language == "python":
            program += code
            run([sys.executable, "-c", program], tmp_path)
        elif language == "sh":
            printed = run(["sh", "-ec", code], tmp_path)
            assert printed == shown or not shown


@pytest.mark.servers
def test_postgres_examples(postgres, admin, tmp_path):
    write_demo_data(tmp_path, 2_000)
    table = pq.read_table(tmp_path / "data.parquet")
    types = {"score": "f8", "age": "i8", "region": "str", "amount": "f8", "month": "i8"}
    table = table.cast(pa.schema(types | {"label": "i2"}))
    name = Postgres(postgres.url(), admin).load(table).options["table"]
    admin.execute(f"ALTER TABLE {name} RENAME TO loans")
    examples = [code for language, code, _ in EXAMPLE.findall(MANUAL) if language == "sh postgres"]
    printed = run(
        ["sh", "-ec", "".join(examples)], tmp_path, PGHOST=postgres.folder, PGUSER="postgres"
    )
    assert "score <= " in printed
    # The nightly job scored two months, and reported on each.
    months = "SELECT month, count(*) FROM {} WHERE month > 4 GROUP BY 1 ORDER BY 1"
    expected = admin.execute(months.format("loans")).fetchall()
    assert admin.execute(months.format("scores")).fetchall() == expected
    assert admin.execute("SELECT month, rows FROM reports ORDER BY 1").fetchall() == expected
    assert admin.execute((tmp_path / "scored.sql").read_text()).rowcount == len(table)
    assert (tmp_path / "segments.sql").read_text().startswith("CASE")
    # The scorecard that was made in the database is the one that the file gives.
    in_file = streamsplit.fit_scorecard(table, "label", ["score", "age"])
    assert streamsplit.load(tmp_path / "card.json").to_sql("duckdb") == in_file.to_sql()


@pytest.mark.slow
def test_every_help_has_an_example_that_runs(tmp_path):
    write_demo_data(tmp_path, 2_000)
    for command in ["", *cli.all_commands()]:
        *_, heading, example = run(
            ["streamsplit", *command.split(), "--help"], tmp_path
        ).splitlines()
        assert heading.strip() == "Example:"
        assert f"streamsplit {command}" in example
        run(["sh", "-ec", example], tmp_path)


@pytest.mark.slow
@pytest.mark.full
def test_the_python_examples_pass_mypy(tmp_path):
    for name, page in PAGES.items():
        blocks = [code for form, code, _ in EXAMPLE.findall(page.read_text()) if form == "python"]
        (tmp_path / f"{Path(name).stem.replace('-', '_')}.py").write_text("".join(blocks))
    checking = ["-m", "mypy", "--strict", "--config-file", ROOT / "pyproject.toml", "."]
    assert "no issues found" in run([sys.executable, *checking], tmp_path, MYPYPATH=str(ROOT))


def test_everything_public_is_documented():
    names = [*cli.all_commands(), *streamsplit.__all__, *estimators.__all__]
    for command in (cli, *cli.all_commands().values()):
        flags = (
            flag
            for parameter in command.params
            for flag in parameter.opts + parameter.secondary_opts
        )
        names += [flag for flag in flags if flag.startswith("-")]
    assert [name for name in names if not re.search(rf"`{name}(?![\w-])", MANUAL)] == []


def test_the_stated_limits_are_the_real_ones():
    rows = dict(re.findall(r"^\| (.+) \| ([\d,]+) \|$", PAGES["limits.md"].read_text(), re.M))
    beginnings = {
        "CLASSES": "classes",
        "CATEGORIES": "categories of",
        "CATEGORY_BYTES": "bytes of distinct text",
        "GROUPED_CATEGORIES": r"\[optimal bins.*in categories",
        "GROUPS": "groups$",
        "COUNTS": "groups or categories",
        "FEATURES": "features",
        "TREE_DEPTH": "depth",
        "TREE_NODES": "nodes",
        "OPTIMAL_BINS": "optimal bins",
        "RULES": "rules in",
        "RULE_CONDITIONS": "conditions in",
        "RULE_FEATURES": "columns that `rules`",
        "REASONS": "reasons",
        "SCORES": "points from",
        "RESAMPLES": "resamples",
        "CHECKED_PARTS": "in `check`",
        "CURVE_POINTS": "points of a curve",
        "BUDGET_VALUES": "values within",
        "ENUMERATED_CATEGORIES": r"\[a subset",
    }
    stated = {
        name: [size for what, size in rows.items() if re.match(beginning, what)]
        for name, beginning in beginnings.items()
    }
    assert stated == {name: [f"{size:,}"] for name, size in vars(limits).items() if name.isupper()}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[name].read_text()):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists()
        if anchor:
            assert re.search(
                rf"^#+ {anchor.replace('-', '[- ]')}$", target.read_text(), re.M | re.I
            )
