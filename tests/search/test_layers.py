import ast
import sys
from pathlib import Path

import streamsplit.search
from streamsplit import options
from streamsplit.search import criteria

ALLOWED = (
    "numpy",
    "streamsplit.search",
    "streamsplit.errors",
    "streamsplit.limits",
    "streamsplit.values.types",
    "streamsplit.values.conditions",
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_search_imports_no_engine():
    folder = Path(streamsplit.search.__file__).parent
    files = [
        *folder.glob("*.py"),
        folder.parent / "values/types.py",
        folder.parent / "values/conditions.py",
    ]
    imported = {name for path in files for name in imports(path)}
    standard = sys.stdlib_module_names - {"sqlite3"}
    assert "numpy" in imported
    assert [
        n for n in imported if n.split(".")[0] not in standard and not n.startswith(ALLOWED)
    ] == []


def test_the_command_offers_every_criterion():
    """The flags have their own list, so that --help need not import numpy."""
    assert (tuple(criteria.MASSES), tuple(criteria.UNITS)) == (options.CRITERIA, options.UNITS)
