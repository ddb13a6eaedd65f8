"""Searches all the slots of a job for what may be their best splits, in a few passes.

One pass counts each feature's codes, and the kernel discards the buckets that cannot win. If many
rows are left, a pass divides their buckets. The last fetches the rest, and lists the best edges.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from streamsplit.engines import kernel
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.stored.array_store import Allowance
from streamsplit.engines.stored.batch import StoredBatch
from streamsplit.engines.stored.copy import Copy
from streamsplit.engines.stored.level import fetching
from streamsplit.engines.stored.level.codings import Coding, OrderedCoding
from streamsplit.engines.stored.level.fetching import Fetch, fetches_of, in_passes
from streamsplit.engines.stored.level.narrowing import COUNT, SLOT, CodeWindows, Layout, Narrowing
from streamsplit.engines.stored.level.shortlists import screened
from streamsplit.engines.stored.level.siblings import Families, LevelTables
from streamsplit.runtime import monitor
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.probes import Scope
from streamsplit.search.screening import FeatureScreen, Screening
from streamsplit.search.splits import SplitGoal
from streamsplit.search.targets import NumberTarget, of_slots
from streamsplit.values.types import Array, Column

# A feature's table aims for this many bytes, which stay in the CPU cache.
_TABLE_BYTES = 1 << 20
# The tables that one thread fills in a pass.
MOST_BYTES = 24 << 20
_LEAST_BUCKETS = 16
_MOST_BUCKETS = 1 << 13
# Finer buckets than this cost more to bound than the rows that they would discard.
_ROWS_IN_A_BUCKET = 8
# A further pass over the codes costs about as much as fetching this share of the rows.
_SHARE_WORTH_A_PASS = 0.06
_ROWS_WORTH_A_PASS = 1 << 16
_LEAST_USEFUL_BITS = 2


class Level:
    """The search of one job: a level of a tree, or the groups of a table."""

    def __init__(
        self,
        copy: Copy,
        screening: Screening,
        labelled: Callable[[StoredBatch], LabelledRows],
        earlier: LevelTables | None,
    ) -> None:
        """`earlier` are the `tables` of the level before."""
        scope = screening.scope
        self._copy = copy
        self._scope = scope
        self._labelled = labelled
        self._layout = _layout(scope, screening.goal)
        self._shared_floor = np.full(scope.slots, -np.inf) if screening.rivals else None
        only_counts = [measure.number for measure in scope.plan.sums] == [None]
        self._dtype = np.dtype(np.uint32 if only_counts and copy.rows < 2**32 else float)
        self._cell_bytes = self._layout.cost * self._dtype.itemsize
        self._families = Families.of(earlier, scope, screening.totals)
        is_whole = self._layout.cost == self._layout.labels
        self.tables = LevelTables(scope) if is_whole and copy.batches[1:] else None

    def screen(self, codings: Iterable[Coding]) -> dict[Column, FeatureScreen]:
        """Screens the features. One that would take too much memory is left out of the result."""
        found: dict[Column, FeatureScreen] = {}
        for features in self._in_turns(filter(None, map(self._started, codings))):
            self._count(features, is_first=True)
            while finer := [feature for feature in self._open(features) if self._divide(feature)]:
                for some in self._in_turns(finer):
                    self._count(some, is_first=False)
            failed = self._fetch(self._open(features))
            served = [feature for feature in features if feature not in failed]
            found |= screened(served, self._layout, self._shared_floor)
        return found

    def _started(self, coding: Coding) -> Narrowing | None:
        slots = self._scope.slots
        floor = np.full(slots, -np.inf) if self._shared_floor is None else self._shared_floor
        shift = 0
        if isinstance(coding, OrderedCoding):
            bits = self._bits(slots, self._copy.rows)
            shift = max(0, (coding.size - 1).bit_length() - bits)
        if self._families and coding.column in self._families.tables:
            shift = max(shift, self._families.tables[coding.column][0])
        feature = Narrowing(coding, self._layout, floor, shift)
        return feature if feature.table_size * self._dtype.itemsize <= MOST_BYTES else None

    def _bits(self, windows: int, rows: float) -> int:
        """Returns `bits`, such that each of some windows is best cut into 2**bits buckets."""
        size = windows * self._cell_bytes
        aim = min(max(_TABLE_BYTES // size, _LEAST_BUCKETS), MOST_BYTES // 2 // size, _MOST_BUCKETS)
        return max(0, int(min(aim, rows / windows / _ROWS_IN_A_BUCKET)).bit_length() - 1)

    def _in_turns(self, features: Iterable[Narrowing]) -> Iterator[list[Narrowing]]:
        turn: list[Narrowing] = []
        size = 0
        for feature in features:
            size += feature.table_size * self._dtype.itemsize
            if turn and size > MOST_BYTES:
                yield turn
                turn = []
                size = feature.table_size * self._dtype.itemsize
            turn.append(feature)
        if turn:
            yield turn

    @cached_property
    def _only_batch(self) -> LabelledRows:
        return self._labelled(self._copy.batches[0])

    def _each_batch(self, purpose: str, work: Callable[[LabelledRows], None]) -> None:
        copy = self._copy
        done: list[int] = []

        def add(batch: StoredBatch) -> None:
            work(self._only_batch if len(copy.batches) == 1 else self._labelled(batch))
            done.append(batch.rows)

        with (
            monitor.doing(purpose),
            monitor.running(f"stored rows: {purpose}", lambda: sum(done) / copy.rows),
        ):
            copy.for_each(add)

    def _count(self, features: list[Narrowing], is_first: bool) -> None:
        by_thread: dict[int, list[Array]] = {}
        families = self._families if is_first else None
        spared = [bool(families and f.coding.column in families.tables) for f in features]

        def add(rows: LabelledRows) -> None:
            thread = threading.get_ident()
            if thread not in by_thread:
                by_thread[thread] = [np.zeros(f.table_size, self._dtype) for f in features]
            fewer = families.counted_rows(rows) if families and any(spared) else rows
            for feature, table, is_spared in zip(features, by_thread[thread], spared, strict=True):
                feature.count(table, fewer if is_spared else rows)

        def narrow(position: int) -> None:
            feature = features[position]
            table, *others = (tables[position] for tables in by_thread.values())
            for other in others:
                table += other
            if is_first and self.tables:
                column = feature.coding.column
                by_slot = table[:-1].reshape(self._scope.slots, self._layout.labels, -1)
                if families and spared[position]:
                    families.complete(column, feature.shift, by_slot)
                self.tables.keep(column, feature.shift, by_slot)
            feature.narrow(table.astype(float, copy=False))

        self._each_batch(f"scanning {_subject(features)}", add)
        self._copy.in_threads(range(len(features)), narrow)

    @staticmethod
    def _open(features: list[Narrowing]) -> list[Narrowing]:
        """Drops the windows that a later feature has beaten, and lists the features with some."""
        for feature in features:
            feature.windows = feature.windows and feature.windows.reaching(feature.floor)
        return [feature for feature in features if feature.windows]

    def _rows_in(self, feature: Narrowing) -> Array:
        """Returns about how many rows lie in each window."""
        assert feature.windows
        counts = feature.windows.figures[:, COUNT]
        if self._scope.plan.sums[0].number is None:
            return counts
        layout = self._layout
        tallies = feature.summary[:, : 2 * layout.cost]
        scale = self._scope.target.count.scale
        total = (tallies[:, :: layout.cost // layout.labels].sum(axis=1) / scale).sum()
        scales = of_slots(scale, feature.windows.index[:, SLOT])
        return np.asarray(counts / scales / total * self._copy.rows)

    def _divide(self, feature: Narrowing) -> bool:
        """Divides the feature's windows, if they hold many rows and that may discard most."""
        rows = self._rows_in(feature)
        many = max(_SHARE_WORTH_A_PASS * self._copy.rows, _ROWS_WORTH_A_PASS)
        many = min(many, fetching.ROWS_IN_A_PASS)
        if not feature.shift or rows.sum() <= many:
            return False
        unknown = rows[~feature.lone_keys(rows)[0]].sum()
        bits = self._bits(len(rows), unknown / _ROWS_IN_A_BUCKET)
        if unknown <= many or bits < _LEAST_USEFUL_BITS:
            return False
        feature.divide(min(bits, feature.shift))
        return True

    def _fetch(self, features: list[Narrowing]) -> set[Narrowing]:
        """Gives each feature its edges, and returns those for which there was no room."""
        planned = {}
        for feature in features:
            rows = self._rows_in(feature)
            name = feature.coding.column.name
            monitor.log.info(
                "%s: %d buckets survive, with about %d rows", name, len(rows), rows.sum()
            )
            planned[feature] = fetches_of(feature, rows, self._copy.rows)
        fetches = [fetch for own in planned.values() for fetch in own or ()]
        for together in in_passes(fetches):
            self._run(together)
        failed = {feature for feature, own in planned.items() if own is None}
        return failed | {fetch.feature for fetch in fetches if fetch.has_failed}

    def _run(self, fetches: list[Fetch]) -> None:
        reading = [fetch for fetch in fetches if fetch.needs_rows]

        def add(rows: LabelledRows) -> None:
            for fetch in reading:
                fetch.add(rows)

        room = Allowance(fetching.MOST_OVERRUN * fetching.ROWS_IN_A_PASS)
        for fetch in reading:
            fetch.start(room)
        if reading:
            self._each_batch(f"looking closer at {_subject([f.feature for f in reading])}", add)
        layout = self._layout
        self._copy.in_threads(fetches, lambda f: f.finish(layout.scoring, len(layout.in_parts)))


def _subject(features: Sequence[Narrowing]) -> str:
    if len(features) > 2:
        return f"{len(features)} features"
    return " and ".join(feature.coding.column.name for feature in features)


def _layout(scope: Scope, goal: SplitGoal) -> Layout:
    target = scope.target
    in_parts = [measure.in_parts for measure in scope.plan.sums]
    cost = target.labels * (len(in_parts) + sum(in_parts))
    ones = np.ones(scope.slots)
    square_scale = ones
    if isinstance(target, NumberTarget):
        square_scale = ones * target.amounts[1].scale / target.amounts[2].scale
    min_leaf = ones * goal.min_leaf * (1 - LIMIT_SLACK)
    compiled = kernel.Scoring(
        goal.criterion.measure, target.labels, in_parts, min_leaf, square_scale,
        goal.drop_missing, goal.multiway,
    )  # fmt: skip
    return Layout(compiled, target.labels, in_parts, cost, CodeWindows.whole(scope.slots, cost))
