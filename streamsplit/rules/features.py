"""Chooses the columns that rules may test."""

from collections.abc import Sequence

import numpy as np

from streamsplit import limits
from streamsplit.errors import UsageError, flag
from streamsplit.rules.sample import HeldRows, RankedValues
from streamsplit.search.job import Job
from streamsplit.table import vetting
from streamsplit.table.opening import Table
from streamsplit.values.types import Column, Problem


def worth_sampling(table: Table, job: Job) -> list[Column]:
    """Leaves out the features that are unusable whatever their rows hold."""
    vetting.warn_of_ids(table, job.rows)
    columns = _without(table.features, {c: c.flaw for c in table.features if c.flaw})
    if len(columns) > limits.RULE_FEATURES:
        raise UsageError(
            f"there are {len(columns):,} features and rules take at most {limits.RULE_FEATURES}; "
            f"choose some with {flag('-x')}, such as the first that rank lists"
        )
    crowded = vetting.with_too_many_categories(table, job, [c for c in columns if not c.has_order])
    return _without(columns, dict.fromkeys(crowded, vetting.TOO_MANY))


def worth_searching(
    table: Table, columns: Sequence[Column], sample: HeldRows
) -> list[RankedValues]:
    """Leaves out the categories that the sample shows to be ids."""
    problems = {}
    for column in columns:
        values = sample.values[column]
        if not column.has_order and len(values):
            counts = sample.weight / sample.stands_for if table.is_counted else None
            sizes = np.bincount(values.rank, counts)[: len(values)]
            problem = vetting.vet_categories(column, values.keys, sizes, sizes.sum(), True)
            table.check_readable(column, problem)
            if problem:
                problems[column] = problem
    return [sample.values[column] for column in _without(columns, problems)]


def _without(columns: Sequence[Column], problems: dict[Column, Problem]) -> list[Column]:
    return vetting.without(columns, problems, "make rules from")
