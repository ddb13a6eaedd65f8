"""Counts by value on a table of one batch, where each column is sorted once for all rounds."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamsplit.engines import kernel
from streamsplit.engines.polars.counters import MOST_SUMS
from streamsplit.engines.polars.grouping import sums_of
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.stored.batch import StoredColumns
from streamsplit.search.request import Grouping, Lines, RowPlan, Value
from streamsplit.values.types import Column

# Up to this many cells for each row, a look at every cell is quicker than a sort of the rows.
_CELLS_FOR_EACH_ROW = 16


def ranked_column(plan: RowPlan, grouping: Grouping) -> Column | None:
    """Returns the column of a grouping that `ranked_lines` can answer."""
    if len(grouping.keys) != 1 or grouping.extremes or len(plan.sums) > MOST_SUMS:
        return None
    [key] = grouping.keys
    return key.column if isinstance(key, Value) else None


def ranked_lines(plan: RowPlan, rows: LabelledRows, columns: Sequence[Column]) -> Iterator[Lines]:
    """Yields all the lines of each column, in order of slot, value and label."""
    assert isinstance(rows.features, StoredColumns)
    labels = plan.labels
    slot, label = np.divmod(rows.place.astype(np.int64), labels)
    in_parts = [measure.in_parts for measure in plan.sums]
    only_place = np.zeros(len(rows), np.int32)
    for column in columns:
        distinct, rank = rows.features.ranks(column)
        values = len(distinct.missing)
        cell = (slot * values + rank) * labels + label
        if plan.slots * values * labels <= _CELLS_FOR_EACH_ROW * len(rows):
            occurs = np.zeros(plan.slots * values * labels, bool)
            occurs[cell] = True
            cells = np.flatnonzero(occurs)
            line_of_cell = np.empty(len(occurs), np.int32)
            line_of_cell[cells] = np.arange(len(cells), dtype=np.int32)
            line = line_of_cell.take(cell)
        else:
            cells, found = np.unique(cell, return_inverse=True)
            line = found.astype(np.int32)
        table = np.zeros((len(cells), 1, len(in_parts) + sum(in_parts)))
        kernel.add(table, kernel.Cells(line, only_place), rows.amounts, in_parts)
        # Floor division by a number is several times as quick as divmod.
        pair = cells // labels
        line_slot = pair // values
        yield Lines(
            slot=line_slot,
            label=cells - pair * labels,
            keys=[distinct[pair - line_slot * values]],
            sums=sums_of(table[:, 0].T, in_parts),
            extremes=[],
        )
