"""One pass over a request's rows, in which polars' threads hand each batch to the counters."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from streamsplit.engines.polars.counters import (
    BucketTable,
    TableLender,
    ValueTable,
    counter_for,
)
from streamsplit.engines.polars.grouping import BucketedRows
from streamsplit.engines.polars.keeping import Keeper, Kept, SurvivorKeeper
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.engines.polars.survivors import SurvivorFilter
from streamsplit.runtime import monitor
from streamsplit.runtime.workspace import Workspace
from streamsplit.search.request import Consume, Grouping, Request

# Each has tables of its own, of up to 50 MB, as sharing them would thrash the CPU caches.
_MOST_WORKERS = 8


class Scan:
    """Counts some groupings of a request, from batches that come in any order.

    The threads' contract:

    - polars' own threads call `add`, many at once. The rest is called once they have all ended.
    - A thread writes to a dense table only while it holds that table's worker number. All else
      that threads change is under a lock.
    - Whoever holds a worker or a lock runs no polars query, as the query may need the very thread
      that is waiting. That rules out grouping, sorting, spilling and whatever a series does through
      an expression, such as `fill_nan`. numpy, the kernel, and taking columns or rows are safe.
    - A thread never waits for a second worker or lock while it holds one.
    """

    def __init__(
        self,
        request: Request,
        groupings: dict[int, Grouping],
        workspace: Workspace,
        rows: int | None,
        is_stored: bool = False,
    ) -> None:
        """Sets up a counter for each of the groupings, which are given by position.

        The table has about `rows`. Round one keeps the likely survivors only if that is given.
        """
        plan = request.plan
        workers = TableLender(min(workspace.thread_count, _MOST_WORKERS))
        self._counters = {
            position: counter_for(plan, grouping, workspace, len(groupings), workers, is_stored)
            for position, grouping in groupings.items()
        }
        tables = {
            i: counter
            for i, counter in self._counters.items()
            if isinstance(counter, BucketTable) and counter.takes_all_rows
        }
        filtered = {
            i: grouping.bucket
            for i, grouping in groupings.items()
            if grouping.bucket and grouping.survivors and i not in tables
        }
        self._filters = {i: SurvivorFilter(plan, bucket) for i, bucket in filtered.items()}
        buckets = {i: bucket for i, bucket in filtered.items() if not groupings[i].ordered}
        self._survivors = SurvivorKeeper(plan, buckets)
        keyed = {
            i: table
            for i, table in tables.items()
            if table.bucket.key and not table.bucket.survivors
        }
        self._keeper = None
        if keyed and rows and request.forecast:
            self._keeper = Keeper(plan, keyed, request.forecast, rows)

    @property
    def kept(self) -> list[Kept]:
        return self._survivors.kept + (self._keeper.kept if self._keeper else [])

    def add(self, rows: LabelledRows) -> None:
        buckets = {}
        placed = None
        for position, counter in self._counters.items():
            if position in self._filters:
                self._add_survivors(position, self._filters[position].add(rows))
            elif isinstance(counter, BucketTable):
                found = counter.add_all(rows)
                if self._keeper:
                    buckets[position] = found
            elif isinstance(counter, ValueTable):
                counter.add(BucketedRows(rows))
            else:
                placed = rows.placed() if placed is None else placed
                counter.add(BucketedRows(placed))
        if self._keeper:
            self._keeper.offer(rows, buckets)

    def add_pieces(self, pieces: list[LabelledRows]) -> None:
        """Adds kept pieces as one batch, which the calling thread joins."""
        self.add(LabelledRows.joined(pieces))

    def _add_survivors(self, position: int, found: BucketedRows | None) -> None:
        if found:
            self._survivors.offer(position, found.rows)
            self._counters[position].add(found)

    def finish(self, consume: Consume) -> None:
        for position, survivors in self._filters.items():
            self._add_survivors(position, survivors.rest())
        for position, counter in self._counters.items():
            counter.finish(partial(consume, position))


class KeptRows:
    """The rows that earlier scans kept, from which a later round may need no scan."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._kept: list[Kept] = []

    def add(self, scan: Scan) -> None:
        self._kept += scan.kept

    def count(self, request: Request, consume: Consume) -> dict[int, Grouping]:
        """Answers what it can from rows that were kept, and returns the other groupings."""
        unserved = {}
        still_useful = []
        for position, grouping in enumerate(request.groupings):
            bucket = grouping.bucket
            kept = next((k for k in self._kept if bucket and k.serves(request.plan, bucket)), None)
            if not kept:
                unserved[position] = grouping
                continue
            name = kept.bucket.column.name
            monitor.log.info("the survivors of %s were kept, and need no scan", name)
            scan = Scan(request, {position: grouping}, self._workspace, None)
            with ThreadPoolExecutor(self._workspace.thread_count) as pool:
                list(pool.map(scan.add_pieces, _in_batches(kept.pieces)))
            scan.finish(consume)
            still_useful += scan.kept
        if any(grouping.survivors for grouping in request.groupings):
            # A search that sits this round out may need its rows in the next.
            asked = {grouping.bucket.column for grouping in request.groupings if grouping.bucket}
            still_useful += [
                k for k in self._kept if k.codes is None or k.bucket.column not in asked
            ]
        self._kept = still_useful
        return unserved


def _in_batches(pieces: list[LabelledRows]) -> list[list[LabelledRows]]:
    """Groups kept pieces in batches: they may be tiny, and a call costs as much as 10,000 rows."""
    batches = []
    start = 0
    size = 0
    for end, piece in enumerate(pieces, 1):
        size += len(piece)
        if size >= 1 << 16 or end == len(pieces):
            batches.append(pieces[start:end])
            start = end
            size = 0
    return batches
