"""Finds a dialect by its name."""

from streamsplit.databases import registry
from streamsplit.databases.translated import TransactSQL, Translated
from streamsplit.errors import UsageError, warn
from streamsplit.values.dialects import Dialect


def dialect_named(name: str) -> Dialect:
    """Returns the dialect of a listed database, or else one that sqlglot writes."""
    if database := registry.named(name):
        return database.dialect
    from sqlglot.dialects.dialect import Dialects

    known = sorted(dialect.value for dialect in Dialects if dialect.value)
    if name not in known:
        raise UsageError(f"unknown dialect {name!r}; choose from {', '.join(known)}")
    return TransactSQL(name) if name in ("tsql", "fabric") else Translated(name)


def chosen_dialect(name: str | None, default: Dialect) -> Dialect:
    """Returns the dialect that a user asked for, with a warning if it is untested."""
    dialect = default if name is None else dialect_named(name)
    if name is not None and not registry.named(name):
        warn(
            f"SQL for {name} has never been run on that database, only parsed; check that it "
            "selects the rows that were counted"
        )
    return dialect
