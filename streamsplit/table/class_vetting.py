"""Refuses a target or groups whose values were probably not meant as classes."""

import math
from collections.abc import Sequence

from streamsplit import limits
from streamsplit.errors import DataError, flag, warn
from streamsplit.table.levels import FOR_A_MEAN, check_classes, check_groups
from streamsplit.table.opening import Table
from streamsplit.table.vetting import alike_labels
from streamsplit.values.types import Column, Plain

# A target with more classes than this, of which some are fractions, is probably a measurement.
_MANY_CLASSES = 20
# How databases, R, pandas and spreadsheets write a missing label.
_GAPS = ("null", "\\n", "na", "n/a", "#n/a", "nan", "?")


def refuse_early(table: Table, by: Sequence[Column]) -> None:
    """Refuses most runaway columns by their first rows, before a full count grows."""
    columns = list(by) if table.numeric else [*by, table.target]
    if columns and (table.engine.known_rows or math.inf) > 2 * limits.GROUPS:
        found = table.engine.distinct_in_head(
            columns, 2 * limits.GROUPS if by else 10 * limits.CLASSES
        )
        classes = 1 if table.numeric else found[-1]
        groups = max(found[: len(by)], default=1)
        check_classes(table.target, classes)
        check_groups(groups, groups * classes)


def vet_classes(table: Table, classes: Sequence[Plain], rows: int) -> None:
    """Refuses classes that were probably not meant. A call that only lists them is warned."""
    target = table.target
    check_classes(target, len(classes))
    doubt = None if target.categorical else _doubt_about(table, classes, rows)
    if doubt and table.features:
        raise DataError(f"{doubt}; if its classes are right, give it to {flag('--categorical')}")
    if doubt:
        warn(doubt)


def _doubt_about(table: Table, classes: Sequence[Plain], rows: int) -> str | None:
    target = table.target
    subject = f"the target {target.name!r}"
    if alike := alike_labels(target, classes):
        return f"{subject} has {alike}; to join them, use {flag('--query')}"
    if target.type.textual and (gaps := [c for c in map(str, classes) if c.lower() in _GAPS]):
        return f"{subject} has the class {gaps[0]}; if it means missing, give it to {flag('--na')}"
    if target.type.family in ("float", "decimal") and len(classes) > _MANY_CLASSES:
        has_fractions = any(math.isfinite(value) and value % 1 for value in map(float, classes))
        if has_fractions or (len(classes) > rows / 2 and not table.weight):
            return f"{subject} looks continuous, but each of its values is a class; {FOR_A_MEAN}"
    return None
