"""Imports go one way, whether they stand at the top of a file or inside a function."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import streamsplit
from streamsplit.features import FEATURES

ROOT = Path(streamsplit.__file__).parent
# A feature may use those after it here, and never those before it. A new one may use any.
USED_BY_OTHERS = ["bins", "cutoff", "tree", "summary", "curve", "split"]
LAYERS = [
    *("__main__", "sklearn", "old_pickles"),
    *(feature.folder for feature in FEATURES if feature.folder not in USED_BY_OTHERS),
    *USED_BY_OTHERS,
    *("cli", "model", "check", "predict", "modelfile", "stats", "table", "display"),
    *("databases", "sinks", "sources", "engines", "databases.registry", "search", "runtime"),
    *(
        "evidence",
        "values",
        "keywords",
        "origin",
        "options",
        "limits",
        "errors",
        "passwords",
        "features",
        "__init__",
    ),
]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
    for path in ROOT.rglob("*.py")
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_modules(tree):
    for name in imported(tree):
        package, *steps = name.split(".")
        if package == "streamsplit":
            paths = (".".join(steps[:size]) for size in range(len(steps), 0, -1))
            known = (module for path in paths for module in (path, f"{path}.__init__"))
            yield next((m for m in known if m in TREES or m == "engines.kernel"), "__init__")


GRAPH = {module: set(own_modules(tree)) for module, tree in TREES.items()}


def test_imports_go_down_the_layers():
    def layer(module):
        return LAYERS.index(module if module in LAYERS else module.split(".")[0])

    assert "search.rounds" in GRAPH["search.pruning"]
    assert [(m, other) for m in GRAPH for other in GRAPH[m] if layer(other) < layer(m)] == []


def test_no_files_import_each_other():
    assert len(list(TopologicalSorter(GRAPH).static_order())) > 100


@pytest.mark.slow
def test_no_module_takes_anothers_private_names():
    taken = [(m, name) for m, tree in TREES.items() for name in imported(tree) if "._" in name]
    reached = [
        (module, node.attr)
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_"
        if ast.unparse(node.value) not in ("self", "super()", "os", "sys")
        # That is how a named tuple spells its public method.
        if node.attr != "_replace"
        if f"self.{node.attr} = " not in ast.unparse(tree)
        if not any(isinstance(f, ast.FunctionDef) and f.name == node.attr for f in ast.walk(tree))
    ]
    assert taken + reached == []


def test_each_class_has_a_name_of_its_own_and_a_docstring():
    nodes = [node for tree in TREES.values() for node in ast.walk(tree)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    names = [node.name.lstrip("_") for node in classes]
    assert [name for name in names if names.count(name) > 1] == []
    assert [node.name for node in classes if not ast.get_docstring(node)] == []


def test_the_search_needs_only_numpy():
    names = {
        n.split(".")[0]
        for m, tree in TREES.items()
        if m.startswith("search.")
        for n in imported(tree)
    }
    assert names - (sys.stdlib_module_names - {"sqlite3"}) == {"numpy", "streamsplit"}


@pytest.mark.slow
def test_a_small_job_imports_nothing_that_it_does_not_need(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,0\n2,1\n")
    program = "import sys, streamsplit as s; s.best_split('a.csv', 'x', 'y'); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    loaded = set(run.stdout.split())
    unwanted = {
        "polars",
        "sklearn",
        "pandas",
        "pyarrow",
        "sqlglot",
        "obstore",
        "deltalake",
        "fastexcel",
    }
    assert "duckdb" in loaded
    assert loaded & unwanted == set()
