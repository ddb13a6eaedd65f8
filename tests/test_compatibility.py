"""What release b8fe380 offered, printed and saved. Things may be added, and nothing else."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

import streamsplit as ss
from tests.compatibility import interface

RELEASE = Path(__file__).parent / "fixtures/b8fe380"
OUTPUTS = json.loads((RELEASE / "outputs.json").read_text())
# numpy picks its logarithm by the CPU, so that release's own last digits of these vary by machine.
FROM_LOGARITHMS = re.compile(r"(.*/)?(gain|score|entropy|(left_|right_)?impurity|woe|iv)")


def still_holds(then, now, place="", exact=False):
    if isinstance(then, dict):
        for name, value in then.items():
            assert name in now, f"{place} lost {name}"
            still_holds(value, now[name], f"{place}/{name}", exact)
    elif isinstance(then, list):
        for position, pair in enumerate(zip(then, now, strict=True)):
            still_holds(*pair, f"{place}/{position}", exact)
    elif isinstance(then, float) and FROM_LOGARITHMS.fullmatch(place):
        assert (type(now), now) == (float, pytest.approx(then, rel=0, abs=1e-14)), place
    elif exact or then is not None:
        assert (type(now), now) == (type(then), then), place


def test_names_keywords_and_flags():
    still_holds(json.loads((RELEASE / "interface.json").read_text()), interface())


@pytest.mark.parametrize("call", OUTPUTS)
def test_output_and_exit_status(cli, tmp_path, call):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    then = OUTPUTS[call]["stdout"]
    now = cli(*call.split(), status=OUTPUTS[call]["status"]).stdout
    if not then:
        assert now == then
    elif call.endswith("json"):
        still_holds(json.loads(then), json.loads(now), exact=True)
    elif call.endswith("csv"):
        (names, *old), (new_names, *new) = (csv.reader(text.splitlines()) for text in (then, now))
        assert new_names[: len(names)] == names
        for old_row, new_row in zip(old, new, strict=True):
            for name, *cells in zip(names, old_row, new_row, strict=False):
                is_figure = cells[0] and FROM_LOGARITHMS.fullmatch(name)
                still_holds(*(map(float, cells) if is_figure else cells), name)
    else:
        assert now == then


def test_a_saved_tree_opens_whole():
    tree = ss.Tree.load(RELEASE / "tree.json")
    assert tree.to_dict() == json.loads((RELEASE / "tree.json").read_text())
    leaves = tree.predict(RELEASE / "rows.csv")["leaf"].value_counts().sort("leaf")
    assert leaves["count"].to_list() == [leaf.rows for leaf in tree.leaves]


@pytest.mark.parametrize("name", ["counts.parquet", "counts.csv"])
def test_saved_counts_open_whole(name):
    from_counts = ss.best_split(RELEASE / name, "score", "y", weight="weight")
    assert from_counts == ss.best_split(RELEASE / "rows.csv", "score", "y")
