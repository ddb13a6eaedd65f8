"""Gives the rows of a stored batch their places, and keeps those for the rounds that follow."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import polars as pl

from streamsplit.engines.polars.rows import LabelledRows, Labeller
from streamsplit.engines.stored.array_store import StoredArray
from streamsplit.engines.stored.batch import StoredBatch, StoredColumns
from streamsplit.engines.stored.routing import NOWHERE, Router, continuations
from streamsplit.search.request import Groups, RowPlan
from streamsplit.values.conditions import Fork, conditions_of
from streamsplit.values.polars import at_alias, slot_of
from streamsplit.values.types import Array

# Where more of a batch's rows are wanted, passing over the others is quicker than picking them out.
_SHARE_WORTH_PICKING = 0.25

Remembered = tuple[object, StoredArray] | None


class SlotFinder:
    """Follows a route once for each batch, going on from where the last one left each row."""

    def __init__(self, route: Fork, slots: int, earlier: Fork | None) -> None:
        self.route = route
        self._slots = slots
        self._earlier = earlier
        self.aliases = {test.column.alias for test in conditions_of(route)}
        onward = continuations(earlier, route) if earlier else None
        self._onward = Router(onward) if onward and Router.suits(onward) else None

    @cached_property
    def _from_the_root(self) -> Router | pl.Expr:
        if Router.suits([self.route]):
            return Router([self.route])
        return slot_of(self.route, at_alias).fill_null(NOWHERE)

    def slots(self, batch: StoredBatch) -> Array:
        """Returns each row's slot, (rows,), with NOWHERE for the rows that are left out."""
        if batch.slots and batch.slots[0] is self.route:
            return np.asarray(batch.slots[1].get().astype(np.int32))
        columns = StoredColumns(batch, {})
        if batch.slots and batch.slots[0] is self._earlier and self._onward:
            slot = self._onward.slots(columns, batch.slots[1].get())
        elif isinstance(way := self._from_the_root, Router):
            slot = way.slots(columns, np.zeros(batch.rows, np.int8))
        else:
            slot = columns.evaluate(way).to_numpy()
        batch.slots = _remembered(batch, batch.slots, self.route, slot, self._slots)
        return slot


def _remembered(
    batch: StoredBatch, old: Remembered, owner: object, numbers: Array, limit: int
) -> Remembered:
    """Stores numbers under a limit in place of the old ones, if there is room."""
    if old:
        old[1].remove()
    narrow = numbers.astype(np.min_scalar_type(-limit))
    with suppress(OSError):
        return owner, batch.store.put_array(narrow)
    return None


def labelled_rows(
    batch: StoredBatch,
    plan: RowPlan,
    fields: dict[str, pl.Expr],
    test: pl.Expr | None,
    finder: SlotFinder | None,
    labeller: Labeller,
) -> LabelledRows:
    columns = StoredColumns(batch, fields)
    if batch.places and batch.places[0] is plan:
        return labeller.at_places(columns, batch.places[1].get().astype(np.int32))
    slot = finder.slots(batch) if finder else None
    wanted = np.ones(1, bool) if slot is None else slot != NOWHERE
    if test is not None:
        wanted = wanted & columns.evaluate(test.fill_null(False)).to_numpy()
    share = np.count_nonzero(wanted) / len(wanted)
    if share < 1 and (share < _SHARE_WORTH_PICKING or isinstance(plan.slot, Groups)):
        positions = np.flatnonzero(wanted)
        return labeller.rows(
            columns.take(positions), None if slot is None else slot.take(positions)
        )
    if share < 1 and test is not None:
        slot = np.where(wanted, 0 if slot is None else slot, NOWHERE).astype(np.int32)
    rows = labeller.rows(columns, slot)
    if plan.slots > 1:
        batch.places = _remembered(batch, batch.places, plan, rows.place, plan.slots * plan.labels)
    return rows
