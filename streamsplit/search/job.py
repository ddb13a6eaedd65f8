"""Sends requests to an engine, and turns its replies into ranges."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from streamsplit.errors import SourceChangedError
from streamsplit.search.budget import Budget
from streamsplit.search.key import MAX_LEVEL
from streamsplit.search.probes import Batch, Probe, Scope
from streamsplit.search.ranges import (
    Ranges,
    ValueStream,
    bucket_ranges,
    run_starts,
    split_missing,
    sum_by,
    value_ranges,
)
from streamsplit.search.request import Consume, Counter, Forecast, Lines, Request, UnlistedError
from streamsplit.values.types import Array

# Dense sums of one feature's values that may be held: 128 MB.
_MOST_HELD_SUMS = 1 << 24
# The totals of fractional weights come from a plain sum, whose rounding grows with the rows.
_TOTALS_SLACK = 1e-6


class MisjudgedError(Exception):
    """The rows do not fit a target that was guessed from a sample."""


@dataclass(frozen=True)
class Counted:
    """One probe's whole reply."""

    probe: Probe
    ranges: Ranges
    present: Array
    """(width, slots): the sums of the rows that have an x."""
    missing: Array
    """(width, slots): the sums of the rows that lack an x."""

    @staticmethod
    def of(probe: Probe, reply: Batch, scope: Scope) -> "Counted":
        rows, missing = split_missing(reply, scope)
        if probe.by_value:
            ranges = value_ranges(rows, scope.target)
        else:
            ranges = bucket_ranges(rows, scope.target, probe.extents)
        return Counted(probe, ranges, sum_by(ranges.slot, ranges.sums, scope.slots), missing)


@dataclass(frozen=True)
class Job:
    """Everything that the searches of one call, or of one tree level, have in common."""

    counter: Counter
    scope: Scope
    budget: Budget
    rows: int
    """About how many rows the source has."""
    totals: Array | None
    """(counts, slots): what each slot must have. None if the target was guessed from a sample."""

    @property
    def is_small(self) -> bool:
        return self.rows <= self.budget.small

    @property
    def deepest_level(self) -> int:
        """The finest level at which slot and bucket still share one signed 64-bit code."""
        return min(MAX_LEVEL, 62 - self.scope.slots.bit_length())

    def bits(self, windows: int, useful: float) -> int:
        """Returns `bits`, such that a round may cut each of `windows` into 2**bits buckets.

        It is 0 if the round cannot afford two. Every request for buckets gets its size here, so
        none passes `budget.most_sums`.
        """
        budget = self.budget
        sums = windows * self.scope.target.cost
        aim = max(budget.least_bits, int(min(budget.sums / sums, useful)).bit_length() - 1)
        return max(0, min(aim, (budget.most_sums // sums).bit_length() - 1))

    def count(
        self, probes: Sequence[Probe], forecast: Forecast | None = None
    ) -> list[Counted | None]:
        """Returns each probe's reply from one scan, or None where it is longer than its `most`."""
        held: list[list[Batch]] = [[] for _ in probes]
        sizes = [0] * len(probes)

        def too_long(position: int) -> bool:
            most = probes[position].most
            return most is not None and sizes[position] > most

        def hold(position: int, batch: Batch) -> None:
            sizes[position] += len(batch)
            held[position].append(batch)
            if too_long(position):
                held[position].clear()

        bounded = self.is_small or not any(
            probe.by_value and not probe.survivors for probe in probes
        )
        self._ask(probes, hold, bounded, forecast)
        return [
            None if too_long(position) else self._counted(probe, held[position])
            for position, probe in enumerate(probes)
        ]

    def count_buckets(self, probes: Sequence[Probe]) -> list[Counted]:
        return [counted for counted in self.count(probes) if counted]

    def _counted(self, probe: Probe, batches: list[Batch]) -> Counted | None:
        target = self.scope.target
        reply = Batch.joined(batches or [Batch.empty(len(target.amounts))])
        batches.clear()
        may_be_wide = probe.by_value and len(reply) * target.cost > _MOST_HELD_SUMS
        if may_be_wide and run_starts(reply.slot, reply.low).sum() * target.cost > _MOST_HELD_SUMS:
            return None
        counted = Counted.of(probe, reply, self.scope)
        if not probe.survivors:
            self.check_totals(counted.present + counted.missing)
        return counted

    def check_totals(self, totals: Array) -> None:
        """Raises unless a scan's sums (width, slots) are those that the job expects."""
        target = self.scope.target
        if self.totals is None:
            agrees = target.holds(totals)
        else:
            slack = 0 if target.count.whole else _TOTALS_SLACK
            trace = slack * _TOTALS_SLACK * self.totals.sum()
            gap = np.abs(target.counts(totals) - self.totals)
            agrees = bool((gap <= trace + slack * self.totals).all())
        if not agrees:
            raise self._misfit()

    def _misfit(self) -> Exception:
        return MisjudgedError() if self.totals is None else SourceChangedError()

    def _ask(
        self,
        probes: Sequence[Probe],
        consume: Callable[[int, Batch], None],
        bounded: bool,
        forecast: Forecast | None = None,
    ) -> None:
        request = Request(
            self.scope.plan,
            tuple(probe.grouping() for probe in probes),
            _purpose(probes),
            bounded,
            forecast=forecast,
        )

        def convert(position: int, lines: Lines) -> None:
            consume(position, probes[position].batch(lines))

        self.send(request, convert)

    def send(self, request: Request, consume: Consume) -> None:
        """Has the engine answer a request of this job's rows."""
        with self.counting():
            self.counter.count(request, consume)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Surrounds an engine's work, and says what it means if a row's class is not listed."""
        try:
            yield
        except UnlistedError:
            raise self._misfit() from None

    def stream(
        self,
        probes: Sequence[Probe],
        consumers: Sequence[Callable[[Ranges], None]],
        bounded: bool,
    ) -> None:
        """Hands each probe's distinct values to its consumer, in order and a few at a time."""
        streams = [ValueStream(self.scope.target, self.budget.batch, c) for c in consumers]

        def add(position: int, batch: Batch) -> None:
            streams[position].add(split_missing(batch, self.scope)[0])

        self._ask(probes, add, bounded)
        for stream in streams:
            stream.finish()


def _purpose(probes: Sequence[Probe]) -> str:
    names = [probe.column.name for probe in probes]
    subject = f"{len(names)} features" if len(names) > 2 else " and ".join(names)
    closer = all(probe.survivors for probe in probes)
    return f"looking closer at {subject}" if closer else f"scanning {subject}"
