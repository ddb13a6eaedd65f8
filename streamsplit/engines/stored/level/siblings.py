"""Spares counting the largest child of each node: its table is its parent's less its siblings'.

Only whole counts are left exact by a subtraction.
"""

from dataclasses import dataclass, field

import numpy as np

from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.stored.routing import continuations
from streamsplit.search.probes import Scope
from streamsplit.search.request import Groups
from streamsplit.values.conditions import Fork
from streamsplit.values.types import Array, Column

_MOST_BYTES = 32 << 20


@dataclass
class LevelTables:
    """The first table of each feature in one level, for as many as fit."""

    scope: Scope
    by_column: dict[Column, tuple[int, Array]] = field(default_factory=dict)
    """Each one's shift, and its table: (slots, labels, buckets), with missing values last."""
    _bytes: int = 0

    def keep(self, column: Column, shift: int, table: Array) -> None:
        self._bytes += table.nbytes
        if self._bytes <= _MOST_BYTES:
            self.by_column[column] = (shift, table)


class Families:
    """The slots of a level that share a parent, and all of whose siblings are slots too."""

    def __init__(self, earlier: LevelTables, children: dict[int, list[int]], rows: Array) -> None:
        """Takes each parent's children, and each slot's rows."""
        self.tables = earlier.by_column
        by_size = [sorted(slots, key=rows.__getitem__) for slots in children.values()]
        self._parents = np.array(list(children))
        self._largest = np.array([slots[-1] for slots in by_size])
        self._siblings = np.concatenate([slots[:-1] for slots in by_size])
        self._starts = np.cumsum([0, *(len(slots) - 1 for slots in by_size[:-1])])
        is_counted = np.ones((len(rows) + 1, earlier.scope.target.labels), bool)
        # The last entries serve the negative places of the rows that are left out.
        is_counted[[*self._largest, -1]] = False
        self._is_counted = is_counted.ravel()

    @staticmethod
    def of(earlier: LevelTables | None, scope: Scope, totals: Array | None) -> "Families | None":
        """Returns None unless the scope divides the earlier one's slots, and is else the same."""
        if not earlier or totals is None or not isinstance(scope.grouping, Fork):
            return None
        old = earlier.scope
        is_alike = (old.target, old.weight, old.required) == (
            scope.target,
            scope.weight,
            scope.required,
        )
        if not is_alike or isinstance(old.grouping, Groups):
            return None
        children = {}
        for parent, onward in enumerate(continuations(old.grouping, scope.grouping) or ()):
            ends = [end for _, end in onward.branches] if isinstance(onward, Fork) else []
            slots = [end for end in ends if isinstance(end, int)]
            if len(slots) == len(ends) > 1:
                children[parent] = slots
        return Families(earlier, children, totals.sum(axis=0)) if children else None

    def counted_rows(self, rows: LabelledRows) -> LabelledRows:
        return rows.take(np.flatnonzero(self._is_counted.take(rows.place)))

    def complete(self, column: Column, shift: int, table: Array) -> None:
        """Fills in a table's largest children. Its buckets are no finer than the parents'."""
        old_shift, old = self.tables.pop(column)
        parents = old[self._parents]
        if shift > old_shift:
            # Buckets are lined up at the top, where that of the missing values starts.
            step = 1 << shift - old_shift
            starts = np.arange(1 - table.shape[2], 1) * step + old.shape[2] - 1
            parents = np.add.reduceat(parents, starts.clip(0), axis=2, dtype=table.dtype)
        siblings = table[self._siblings]
        if len(siblings) > len(parents):
            siblings = np.add.reduceat(siblings, self._starts, axis=0, dtype=table.dtype)
        table[self._largest] = parents - siblings
