"""What a `--query` does to the columns that it reads, as far as its text shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class QueryEffect:
    """What is known of a call's query. Names are in lower case."""

    redefined: frozenset[str] = frozenset()
    """The columns that get new values under their old names."""
    is_empty: bool = False
    """Whether it is '', by which the user says that the rows are prepared already."""


def effect_of(query: str, dialect: str, stored: Sequence[str] | None) -> QueryEffect:
    """Finds the redefined columns. `stored` are the names before the query, if they are known."""
    if not query.strip():
        return QueryEffect(is_empty=True)
    from sqlglot import exp

    if (tree := _parsed(query, dialect)) is None:
        made = set(re.findall(r'\bas\s+["`\[]?(\w+)', query.casefold()))
        read = set(re.findall(r"\w+", re.sub(r"\bas\s+\S+", "", query.casefold())))
    else:
        aliases = [alias for alias in tree.find_all(exp.Alias) if not _only_selects(alias)]
        made = {alias.alias.casefold() for alias in aliases}
        read = {c.name.casefold() for alias in aliases for c in alias.find_all(exp.Column)}
        if any(not _only_selects(every) for every in tree.find_all(exp.Columns)):
            made |= {name.casefold() for name in stored or ()}
    old = read if stored is None else {name.casefold() for name in stored}
    return QueryEffect(frozenset(made & old))


def only_selected(query: str, stored: Sequence[str]) -> set[str]:
    """Returns the stored columns that a DuckDB query at most passes on, and never looks into."""
    from sqlglot import exp

    tree = _parsed(query, "duckdb")
    if tree is None or tree.find(exp.Columns, exp.SetOperation, exp.PositionalColumn):
        return set()
    used = {
        name.name.casefold()
        for name in tree.find_all(exp.Identifier)
        if not (isinstance(name.parent, exp.Column) and _only_selects(name.parent))
    }
    return {name for name in stored if name.casefold() not in used}


def _only_selects(node: Any) -> bool:
    """Tells whether a node is a column that a SELECT lists under its own name."""
    from sqlglot import exp

    if isinstance(node, exp.Alias):
        return isinstance(node.this, exp.Column) and (
            node.this.name.casefold() == node.alias.casefold()
        )
    return isinstance(node.parent, exp.Select) and node.arg_key == "expressions"


def _parsed(query: str, dialect: str) -> Any:
    """Parses a query; None if only its own engine can."""
    import sqlglot

    try:
        return sqlglot.parse_one(query.strip().rstrip(";"), read=dialect)
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        return None
