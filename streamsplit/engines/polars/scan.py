"""One pass over a request's rows, in which polars' threads hand each batch to the counters."""

from functools import partial

from streamsplit.engines.polars.counters import (
    BucketTable,
    SurvivorFilter,
    Workers,
    counter_for,
)
from streamsplit.engines.polars.grouping import BucketedRows
from streamsplit.engines.polars.keeping import Keeper, Kept, SurvivorKeeper
from streamsplit.engines.polars.rows import LabelledRows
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
        keeps: bool = True,
    ) -> None:
        """The groupings are given by position, and the table has about `rows`.

        With `keeps`, it holds on to the rows that the next round is likely to ask for.
        """
        plan = request.plan
        workers = Workers(min(workspace.thread_count, _MOST_WORKERS))
        self._counters = {
            position: counter_for(plan, grouping, workspace, len(groupings), workers)
            for position, grouping in groupings.items()
        }
        self._filters = {
            position: SurvivorFilter(plan, grouping.bucket)
            for position, grouping in groupings.items()
            if grouping.bucket and grouping.survivors
        }
        tables = {i: own for i, own in self._counters.items() if isinstance(own, BucketTable)}
        buckets = {i: own.bucket for i, own in groupings.items() if own.bucket and not own.ordered}
        self._survivors = SurvivorKeeper(plan, buckets if keeps else {})
        keyed = {i: own for i, own in tables.items() if own.bucket.key and not own.bucket.survivors}
        self._keeper = None
        if keeps and keyed and rows and request.forecast:
            self._keeper = Keeper(plan, keyed, request.forecast, rows)

    @property
    def kept(self) -> list[Kept]:
        return self._survivors.kept + (self._keeper.kept if self._keeper else [])

    def add(self, rows: LabelledRows) -> None:
        buckets = {}
        for position, counter in self._counters.items():
            found = BucketedRows(rows)
            if position in self._filters:
                found = self._filters[position].find(rows)
                self._survivors.offer(position, found.rows)
            elif isinstance(counter, BucketTable):
                buckets[position] = rows.features.buckets(counter.bucket, counter.bucket.level)
                found = BucketedRows(rows, buckets[position])
            counter.add(found)
        if self._keeper:
            self._keeper.offer(rows, buckets)

    def finish(self, consume: Consume) -> None:
        for position, counter in self._counters.items():
            counter.finish(partial(consume, position))
