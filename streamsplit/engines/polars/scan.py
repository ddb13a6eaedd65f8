"""One pass over a request's rows, in which polars' threads hand each batch to the counters."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from queue import LifoQueue

from streamsplit.engines.polars.counters import (
    BucketedRows,
    BucketTable,
    SurvivorFilter,
    counter_for,
    dense_buckets,
)
from streamsplit.engines.polars.keeping import Keeper, Kept, SurvivorKeeper
from streamsplit.engines.polars.rows import LabelledRows
from streamsplit.runtime.workspace import Workspace
from streamsplit.search.request import Consume, Probe, Request

# Each has tables of its own, of up to 50 MB, as sharing them would thrash the CPU caches.
_MOST_WORKERS = 8


class Scan:
    def __init__(
        self, request: Request, probes: dict[int, Probe], workspace: Workspace, rows: int | None
    ) -> None:
        """Counts these probes of the request, given by position, in a table of about `rows`."""
        scope = request.scope
        self._counters = {
            i: counter_for(scope, p, workspace, len(probes)) for i, p in probes.items()
        }
        self._filters = {i: SurvivorFilter(scope, p) for i, p in probes.items() if p.survivors}
        self._survivors = SurvivorKeeper(scope, probes)
        keyed = {
            position: counter
            for position, counter in self._counters.items()
            if isinstance(counter, BucketTable)
            and counter.probe.key
            and not counter.probe.survivors
        }
        self._keeper = None
        if keyed and rows and (request.forecast or request.revisited):
            self._keeper = Keeper(scope, keyed, request.forecast, rows)
        self._idle: LifoQueue[int] = LifoQueue()
        for worker in range(min(workspace.thread_count, _MOST_WORKERS)):
            self._idle.put(worker)

    @property
    def kept(self) -> list[Kept]:
        return self._survivors.kept + (self._keeper.kept if self._keeper else [])

    def add(self, rows: LabelledRows) -> None:
        """Several threads may call it at once."""
        buckets = {}
        for position, counter in self._counters.items():
            probe = counter.probe
            found = BucketedRows(rows)
            if position in self._filters:
                found = self._filters[position].find(rows)
                self._survivors.offer(position, found.rows)
            elif isinstance(counter, BucketTable):
                buckets[position] = dense_buckets(rows, probe.column, probe.key, probe.level)
                found = BucketedRows(rows, buckets[position])
            with self._worker() as worker:
                counter.add(worker, found)
            counter.make_room()
        if self._keeper:
            self._keeper.offer(rows, buckets)

    def finish(self, consume: Consume) -> None:
        for position, counter in self._counters.items():
            counter.finish(partial(consume, position))

    @contextmanager
    def _worker(self) -> Iterator[int]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)
