"""Leads rows to their parts. A large tree is followed as a table, and not test by test."""

from itertools import islice

import numpy as np
import polars as pl

from streamsplit.engines.compiled import has_kernel
from streamsplit.values.conditions import Condition, Fork, Route, conditions_of
from streamsplit.values.polars import at_alias, slot_of

# polars tries every test on every row.
_MANY_TESTS = 64


def _is_large(route: Route) -> bool:
    return any(islice(conditions_of(route), _MANY_TESTS, None))


def _lists_own_values(test: Condition) -> bool:
    """Tells whether a test's categories need no converting, as they may for another source."""
    listed = (*(test.among or ()), *test.not_among)
    if test.column.type.family == "integer" and not test.column.type.wide:
        return all(isinstance(value, int) and abs(value) < 2**63 for value in listed)
    return test.column.type.textual or not listed


def part_of(route: Route) -> pl.Expr:
    """Returns each row's part, from columns that are named by alias."""
    if not (isinstance(route, Fork) and _is_large(route) and not route.lookup and has_kernel()):
        return slot_of(route, at_alias)
    from streamsplit.engines.polars.columns import FrameColumns
    from streamsplit.engines.stored.routing import NOWHERE, Router, fields_read_by

    if not (all(map(_lists_own_values, conditions_of(route))) and Router.suits([route])):
        return slot_of(route, at_alias)
    router = Router([route])

    def follow(rows: pl.Series) -> pl.Series:
        part = router.slots(FrameColumns(rows.struct.unnest()), np.zeros(len(rows), np.int8))
        return pl.Series(part)

    rows = pl.struct(field.alias(name) for name, field in fields_read_by(route).items())
    return rows.map_batches(follow, pl.Int32, is_elementwise=True).replace(NOWHERE, None)
