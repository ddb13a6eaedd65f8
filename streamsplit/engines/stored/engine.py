"""Counts from the copy. With no room for one, the reader counts each round itself."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from streamsplit import limits
from streamsplit.engines.kernel import CRITERIA
from streamsplit.engines.polars.carriers import carried, carrier_of
from streamsplit.engines.polars.columns import STORED_LEVEL
from streamsplit.engines.polars.engine import VALUES_WITH_KERNEL, PolarsEngine
from streamsplit.engines.polars.rows import LabelledRows, Labeller, fields_of, tests_of
from streamsplit.engines.polars.scan import KeptRows, Scan
from streamsplit.engines.protocol import Engine, OutOfMemoryError
from streamsplit.engines.stored.batch import StoredBatch, StoredColumns
from streamsplit.engines.stored.copy import Copy, NoRoomError
from streamsplit.engines.stored.level.codings import (
    BucketCodes,
    CategoryCodes,
    Coding,
    OffsetCodes,
    RankCodes,
)
from streamsplit.engines.stored.level.passes import Level
from streamsplit.engines.stored.level.siblings import LevelTables
from streamsplit.engines.stored.placing import SlotFinder, labelled_rows
from streamsplit.engines.stored.ranks import ranked_column, ranked_lines
from streamsplit.runtime import monitor
from streamsplit.runtime.polars_queries import to_array
from streamsplit.runtime.workspace import Workspace
from streamsplit.search import budget
from streamsplit.search.request import (
    Carried,
    Consume,
    Grouping,
    Lines,
    Request,
    RowDraw,
    RowPlan,
)
from streamsplit.search.screening import FeatureScreen, Screening
from streamsplit.values.conditions import Fork
from streamsplit.values.types import Array, Column

# A sample takes its rows from this many batches at most.
_SAMPLED_BATCHES = 16
# A sampled value costs as much as many rows do in a pass.
_ROWS_FOR_EACH_SAMPLED = 256
_LEAST_SAMPLE = 1 << 12
# A further pass over stored buckets costs less than scoring more of them.
_SUMS = 1 << 18
_ROWS_TO_TELL_AN_ID = 20_000


class StoredEngine:
    """Stands in front of a reader, whose rows it asks for once."""

    def __init__(
        self,
        reader: Engine,
        workspace: Workspace,
        reading: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """Stands in front of `reader`. `reading` surrounds each scan that fills the copy."""
        self.reader = reader
        self._file_reader = (
            reader if isinstance(reader, PolarsEngine) and reader.reads_files else None
        )
        self._reading = reading
        self.columns = reader.columns
        self.dialect = reader.dialect
        self.known_rows = reader.known_rows
        self.budget = replace(
            budget.LOCAL,
            values=min(budget.LOCAL.values, VALUES_WITH_KERNEL),
            sums=min(budget.LOCAL.sums, _SUMS),
            stored_level=STORED_LEVEL,
        )
        self._workspace = workspace
        self._copy: Copy | None = Copy(reader, workspace)
        self._finder: SlotFinder | None = None
        self._kept = KeptRows(workspace)
        self._dropped: set[str] = set()
        self._last_tables: LevelTables | None = None
        self._categories: dict[Column, CategoryCodes] = {}

    def set_aside(self, columns: Sequence[Column]) -> None:
        """Keeps columns out of the copy. From now on only `reader` can be asked about them."""
        unwanted = {column.index for column in columns}
        self.columns = [column for column in self.columns if column.index not in unwanted]

    def _copy_with(self, aliases: set[str]) -> Copy | None:
        """Reads the columns that are not stored yet. None if there is no room for them."""
        copy = self._copy
        if copy is None or (aliases <= copy.aliases and copy.aliases):
            return copy
        if self._file_reader:
            size = self._file_reader.columns_in_a_scan
            read = copy.aliases | self._dropped
            unread = [column for column in self._worth_copying if column.alias not in read]
            lacking = [c for c in self.columns if c.alias in aliases - copy.aliases] or unread[:1]
            # Those that will be wanted later fill what room the last scan has.
            taken = {column.alias for column in lacking}
            lacking += [c for c in unread if c.alias not in taken][: -len(lacking) % size]
        else:
            # Only files are sure to give their rows in the same order again.
            lacking = [column for column in self.columns if not column.flaw]
            size = len(lacking)
        try:
            with self._reading():
                for start in range(0, len(lacking), size):
                    copy.add(lacking[start : start + size])
        except (NoRoomError, OutOfMemoryError):
            self._give_up(copy)
            return None
        self.known_rows = copy.rows
        return copy

    @cached_property
    def _worth_copying(self) -> list[Column]:
        """The columns worth copying before they are asked for: not text that is like an id."""
        usable = [column for column in self.columns if not column.flaw]
        text = [column for column in usable if not column.type.ordered]
        if not text or (self.reader.known_rows or math.inf) <= limits.CATEGORIES:
            return usable
        sizes = self.reader.distinct_in_head(text, _ROWS_TO_TELL_AN_ID)
        ids = {c for c, size in zip(text, sizes, strict=True) if size > _ROWS_TO_TELL_AN_ID / 2}
        return [column for column in usable if column not in ids]

    def _give_up(self, copy: Copy) -> None:
        monitor.log.info("there is no room for a copy, so each round scans the source")
        copy.store.clear()
        self._copy = None

    def count(self, request: Request, consume: Consume) -> None:
        has_replied = False

        def reply(position: int, lines: Lines) -> None:
            nonlocal has_replied
            has_replied = True
            consume(position, lines)

        try:
            self._count_kept_or_stored(request, reply)
        except OSError:
            if has_replied or self._copy is None:
                raise
            # A sort found the disk full, and may fit without the copy.
            self._give_up(self._copy)
            self._count_by_reader(replace(request, forecast=None), consume)

    def _count_kept_or_stored(self, request: Request, consume: Consume) -> None:
        unserved = self._kept.count(request, consume)
        positions = list(unserved)
        if unserved:
            rest = replace(request, groupings=tuple(unserved.values()), forecast=None)
            self._count(rest, lambda position, lines: consume(positions[position], lines))

    def _labelling(
        self, plan: RowPlan, groupings: Sequence[Grouping], columns: Sequence[Column] = ()
    ) -> tuple[Copy | None, Callable[[StoredBatch], LabelledRows]]:
        """Returns the copy, with all that will be read, and what labels a batch of it."""
        fields = fields_of(
            replace(plan, slot=0) if isinstance(plan.slot, Fork) else plan, groupings
        )
        tests = tests_of(plan)
        aliases = {name for e in (*fields.values(), *tests) for name in e.meta.root_names()}
        aliases |= {column.alias for column in columns}
        finder = self._finder_for(plan)
        if finder:
            aliases |= finder.aliases
        labeller = Labeller(plan)
        test = pl.all_horizontal(tests) if tests else None

        def labelled(batch: StoredBatch) -> LabelledRows:
            return labelled_rows(batch, plan, fields, test, finder, labeller)

        return self._copy_with(aliases), labelled

    def screen(self, screening: Screening) -> dict[Column, FeatureScreen]:
        if screening.goal.criterion.measure not in CRITERIA:
            return {}
        if not (screening.is_last and self._file_reader):
            return self._screen(screening)
        # Each scan's columns make room for the next. Any that is wanted after all is read again.
        found: dict[Column, FeatureScreen] = {}
        size = self._file_reader.columns_in_a_scan
        for start in range(0, len(screening.columns), size):
            if self._copy and self._copy.batches[1:]:
                done = {c.alias for c in found} & self._copy.aliases
                self._copy.drop(done)
                self._dropped |= done
            columns = screening.columns[start : start + size]
            found |= self._screen(replace(screening, columns=columns))
        return found

    def _screen(self, screening: Screening) -> dict[Column, FeatureScreen]:
        copy, labelled = self._labelling(screening.scope.plan, (), screening.columns)
        if copy is None or not copy.batches:
            return {}
        codings = (self._coding(copy, column, screening) for column in screening.columns)
        level = Level(copy, screening, labelled, self._last_tables)
        self._last_tables = level.tables
        return level.screen(filter(None, codings))

    def _coding(self, copy: Copy, column: Column, screening: Screening) -> Coding | None:
        if not column.has_order:
            names = screening.categories[column]
            if column not in self._categories or self._categories[column].names is not names:
                self._categories[column] = CategoryCodes(column, names)
            return self._categories[column]
        if len(copy.batches) == 1:
            return RankCodes(column, copy.batches[0])
        if offsets := OffsetCodes.of(column, copy):
            return offsets
        return (
            BucketCodes(column, screening.key_of(column), copy)
            if BucketCodes.suits(column)
            else None
        )

    def _count(self, request: Request, consume: Consume) -> None:
        plan = request.plan
        copy, labelled = self._labelling(plan, request.groupings)
        if copy is None:
            return self._count_by_reader(request, consume)
        ranked = [ranked_column(plan, grouping) for grouping in request.groupings]
        done: list[int] = []
        with (
            monitor.doing(request.purpose),
            monitor.running(
                f"stored rows: {request.purpose}", lambda: sum(done) / (copy.rows or 1)
            ),
        ):
            if len(copy.batches) == 1 and all(ranked):
                rows = labelled(copy.batches[0]).placed()
                replies = ranked_lines(plan, rows, list(filter(None, ranked))) if len(rows) else ()
                for position, lines in enumerate(replies):
                    consume(position, lines)
                return
            groupings = dict(enumerate(request.groupings))
            scan = Scan(request, groupings, self._workspace, None, is_stored=True)

            def add(batch: StoredBatch) -> None:
                rows = labelled(batch)
                if len(rows):
                    scan.add(rows)
                done.append(batch.rows)

            copy.for_each(add)
        scan.finish(consume)
        self._kept.add(scan)

    def _count_by_reader(self, request: Request, consume: Consume) -> None:
        """Has the reader count, in turns: it may have memory for fewer columns than the copy."""
        size = self.reader.budget.features
        for start in range(0, len(request.groupings), size):

            def shifted(position: int, lines: Lines, start: int = start) -> None:
                consume(start + position, lines)

            part = replace(request, groupings=request.groupings[start : start + size])
            self.reader.count(part, shifted)

    def _finder_for(self, plan: RowPlan) -> SlotFinder | None:
        if not isinstance(plan.slot, Fork):
            return None
        if self._finder is None or self._finder.route is not plan.slot:
            earlier = self._finder.route if self._finder else None
            self._finder = SlotFinder(plan.slot, plan.slots, earlier)
        return self._finder

    def _copy_for_a_look(self, columns: Sequence[Column]) -> Copy | None:
        """Returns the copy if it has rows of these columns.

        A source that is not a file is copied first, as it is read only once.
        """
        aliases = {column.alias for column in columns}
        copy = self._copy if self._file_reader else self._copy_with(aliases)
        return copy if copy and copy.batches and aliases <= copy.aliases else None

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        wanted = min(wanted, max(rows // _ROWS_FOR_EACH_SAMPLED, _LEAST_SAMPLE))
        copy = self._copy_for_a_look([target, *features])
        if copy is None:
            return self.reader.sample(target, features, wanted, rows)
        count = min(len(copy.batches), _SAMPLED_BATCHES)
        chosen = [
            copy.batches[(2 * i + 1) * len(copy.batches) // (2 * count)] for i in range(count)
        ]
        # An odd step, so that rows which alternate are not all taken from one side.
        step = sum(batch.rows for batch in chosen) // wanted | 1
        pieces = [StoredColumns(batch, {}, np.arange(0, batch.rows, step)) for batch in chosen]
        with monitor.doing("sampling"):
            labels = pl.concat(piece.evaluate(carrier_of(target)) for piece in pieces)
            values = [
                np.concatenate([to_array(piece.numbers(column), np.float64) for piece in pieces])
                for column in features
            ]
        return carried(target, labels), values

    def draw_rows(self, draw: RowDraw) -> list[Carried]:
        return self.reader.draw_rows(draw)

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        copy = self._copy_for_a_look(columns)
        if copy is None:
            return self.reader.distinct_in_head(columns, rows)
        head = []
        for batch in copy.batches:
            if rows > 0:
                head.append(StoredColumns(batch, {}, np.arange(min(rows, batch.rows))))
            rows -= batch.rows
        return [
            pl.concat(piece.evaluate(carrier_of(column)) for piece in head).drop_nulls().n_unique()
            for column in columns
        ]

    def export(self, columns: Sequence[Column], consume: Callable[[pl.DataFrame], None]) -> None:
        self.reader.export(columns, consume)
