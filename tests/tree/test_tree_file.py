import json
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from streamsplit import DataError, StreamsplitWarning, Tree, grow_tree
from tests.compatibility import without_try
from tests.engines.test_conformance import ORDERED

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "tree-format-1.json"


def test_a_format_1_file_opens_whole():
    tree = Tree.load(FORMAT_1)
    assert without_try(tree.to_dict()) == json.loads(FORMAT_1.read_text()) | {"id": tree.id}
    rows = pl.DataFrame(
        {"plan": ["free", "free", "paid", "paid", "new", None], "visits": [1.0, 9, 1, None, 1, 9]}
    )
    with pytest.warns(StreamsplitWarning, match="never saw"):
        predicted = tree.predict(rows)
    assert predicted["prediction"].to_list() == [
        "left",
        "stayed",
        "stayed",
        "left",
        "left",
        "stayed",
    ]


@pytest.mark.parametrize("name", [*ORDERED, "binary", "boolean"])
def test_every_type_survives_saving(name, tmp_path):
    values = (
        ORDERED | {"binary": pa.array([b"\\x00", b"\x00\xff"]), "boolean": pa.array([False, True])}
    )[name]
    data = pa.table({"x": values, "y": values})
    for options in ({}, {"categorical": "x"}):
        tree = grow_tree(data, "y", max_depth=6, **options)
        tree.save(tmp_path / "tree.json")
        loaded = Tree.load(tmp_path / "tree.json")
        assert (loaded.to_dict(), loaded.to_sql(), str(loaded)) == (
            tree.to_dict(),
            tree.to_sql(),
            str(tree),
        )
        assert loaded.predict(data)["prediction"].cast(values.type).combine_chunks() == values


def edited(tmp_path, path, value):
    fields = holder = json.loads(FORMAT_1.read_text())
    *parents, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    for step in parents:
        holder = holder[step]
    holder[last] = value
    (tmp_path / "tree.json").write_text(json.dumps(fields))
    return tmp_path / "tree.json"


def test_sql_in_the_file_is_never_used(tmp_path):
    tree = Tree.load(edited(tmp_path, "root.split.branches.0.sql", "1); DROP TABLE t; --"))
    assert tree.to_dict() == Tree.load(FORMAT_1).to_dict()


def test_a_newer_format_is_refused_by_name(tmp_path):
    with pytest.raises(DataError, match="format 3, and this release reads up to format 2"):
        Tree.load(edited(tmp_path, "format", 3))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("format", "1"),
        ("classes", ["b", "a"]),
        ("types.visits", "float64); DROP TABLE t"),
        ("dialect", "none"),
        ("root", []),
        ("root.counts", [1]),
        ("root.counts", [-1, 2]),
        ("root.prediction", "other"),
        ("root.children", []),
        ("root.split", None),
        ("root.split.kind", "formula"),
        ("root.split.feature", "other"),
        ("root.split.missing", None),
        ("root.split.threshold", "1 OR 1"),
        ("root.split.threshold", 1e9),
        ("root.split.threshold", float("nan")),
        ("root.children.0.split.branches.0.categories", [7]),
        ("root.children.0.split.branches.0.categories", ["paid"]),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, path, value):
    with pytest.raises(DataError, match="is not a saved tree"):
        Tree.load(edited(tmp_path, path, value))


@pytest.mark.parametrize("content", [b"", b"{}", b"\xff", b"[" * 100_000])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "tree.json").write_bytes(content)
    with pytest.raises(DataError, match="is not a saved tree"):
        Tree.load(tmp_path / "tree.json")
