"""Chooses how each feature is first counted, and counts many of them in one scan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamsplit import limits
from streamsplit.search.focus import likely_cut
from streamsplit.search.job import Counted, Job
from streamsplit.search.key import Key, fit_key
from streamsplit.search.probes import Probe
from streamsplit.search.request import Forecast
from streamsplit.table import vetting
from streamsplit.table.opening import SAMPLED_FEATURES, Table
from streamsplit.table.population import Population
from streamsplit.values.types import Column, Problem

# If fewer of a sample's rows than this have a value seen only once, few values were missed
# (Good and Turing).
_UNSEEN_SHARE = 0.05
# Finer buckets than this cost more to score than the rows that they would prune.
_ROWS_IN_A_BUCKET = 16
_COMMON_SHARE = 0.05
# Where the best cut stands out, this many buckets prune well and count faster. Where it is lost in
# noise, only finer ones than usual prune at all.
_BUCKETS_IF_LINKED = 1 << 13
_FINER_IF_UNLINKED = 8
# Over more slots and features than this, keeping the likely winners costs more than a scan.
_MOST_FORECASTS = 8
Forecaster = Callable[[Sequence[Probe]], Forecast]


@dataclass(frozen=True)
class SampleProfile:
    """What the sample says of a feature. It steers the work and never the answer."""

    key: Key
    values: float
    """About how many distinct values it has; infinite if the sample cannot tell."""
    has_a_common_value: bool
    """Whether one value is common. If so, its bucket's extents may save reading its rows again."""
    is_linked: bool | None
    """Whether the sample shows where its best cut is; None if that was not looked for."""

    def buckets(self, usual: int) -> int:
        if self.is_linked is None:
            return usual
        return min(usual, _BUCKETS_IF_LINKED) if self.is_linked else usual * _FINER_IF_UNLINKED


class FirstRound:
    """Round one of a table's searches. It samples and vets each feature once."""

    def __init__(
        self, table: Table, population: Population, refuse_ids: bool = False, focus: bool = False
    ) -> None:
        """Takes `focus` to make a lone feature's buckets finest near its likely best cut."""
        self._table = table
        self._population = population
        self._refuse_ids = refuse_ids
        self._focus = focus
        self._profiles: dict[Column, SampleProfile] = {}
        self._vetted: set[Column] = set()

    def scans(
        self,
        job: Job,
        columns: Sequence[Column],
        forecaster: Forecaster | None = None,
        extents: bool = False,
    ) -> Iterator[dict[Column, Counted | Problem]]:
        """Counts as many columns at a time as memory allows, and categories always by value."""
        if flawed := {column: column.flaw for column in columns if column.flaw}:
            yield dict(flawed)
        usable = [column for column in columns if not column.flaw]
        least_sums = job.scope.slots * job.scope.target.cost << job.budget.least_bits
        most = max(1, min(job.budget.features, job.budget.most_sums // least_sums))
        scans = -(-len(usable) // most)
        for number in range(scans):
            chunk = usable[number * len(usable) // scans : (number + 1) * len(usable) // scans]
            yield self._scan(job, chunk, forecaster, extents)

    def one(
        self, job: Job, column: Column, forecaster: Forecaster | None = None, extents: bool = False
    ) -> Counted:
        column.check_usable()
        found = self._scan(job, [column], forecaster, extents)[column]
        if isinstance(found, Problem):
            raise found.error(column)
        return found

    def _scan(
        self, job: Job, columns: list[Column], forecaster: Forecaster | None, extents: bool
    ) -> dict[Column, Counted | Problem]:
        fresh = [
            column for column in columns if not column.has_order and column not in self._vetted
        ]
        found: dict[Column, Counted | Problem] = dict.fromkeys(
            vetting.with_too_many_categories(self._table, job, fresh), vetting.TOO_MANY
        )
        waiting = [column for column in columns if column not in found]
        may_fetch_whole = True
        # A second turn is for the features that have more values than the sample showed.
        while waiting:
            probes = self._probes(job, waiting, may_fetch_whole, extents)
            forecast = forecaster(probes) if forecaster and self._can_foresee(job, probes) else None
            replies = job.count(probes, forecast)
            for column, counted in zip(waiting, replies, strict=True):
                if not column.has_order:
                    found[column] = (
                        self._vet(job, column, counted) if counted else vetting.TOO_MANY_COUNTS
                    )
                elif counted:
                    found[column] = counted
            waiting = [column for column in waiting if column not in found]
            may_fetch_whole = False
        return {column: found[column] for column in columns}

    def _can_foresee(self, job: Job, probes: list[Probe]) -> bool:
        """Tells whether the start of a scan is likely to show where the best cuts are."""
        if job.scope.slots > 1 and job.scope.slots * len(probes) > _MOST_FORECASTS:
            return False
        return not any(profile.is_linked is False for profile in self._profiles.values())

    def _probes(
        self, job: Job, columns: list[Column], may_fetch_whole: bool, extents: bool
    ) -> list[Probe]:
        strategy = self._table.settings.strategy
        scope = job.scope
        per_value = scope.slots * scope.target.labels
        most_categories = min(limits.COUNTS, (limits.CATEGORIES + 1) * per_value)
        most = {column: most_categories for column in columns if not column.has_order}
        if may_fetch_whole and strategy == "auto":
            for column in columns:
                if column in most:
                    continue
                if job.is_small:
                    most[column] = job.rows
                elif self._profile(job, column).values * per_value <= job.budget.held / 2:
                    most[column] = job.budget.held
        bucketed = max(1, len(columns) - len(most))
        profiles = {
            c: self._profile(job, c) for c in columns if c not in most and strategy != "full"
        }
        usual = job.budget.first_buckets
        wanted = max((profile.buckets(usual) for profile in profiles.values()), default=usual)
        useful = min(wanted, job.rows / scope.slots / _ROWS_IN_A_BUCKET)
        level = 0 if strategy == "full" else job.bits(bucketed * scope.slots, useful)
        probes = {column: Probe(column, by_value=True, most=size) for column, size in most.items()}
        for column, profile in profiles.items() if level else ():
            has_extents = extents or profile.has_a_common_value
            probes[column] = Probe(
                column, profile.key, level, extents=has_extents, exact_extents=extents
            )
        return [probes.get(c) or Probe(c, extents=extents, exact_extents=True) for c in columns]

    def key(self, job: Job, column: Column) -> Key:
        """Returns the bucket map of a feature with an order."""
        return self._profile(job, column).key

    def _profile(self, job: Job, column: Column) -> SampleProfile:
        if column not in self._profiles:
            self._take_sample(job, column)
        return self._profiles[column]

    def _take_sample(self, job: Job, wanted: Column) -> None:
        """Samples `wanted` and many other features at once, as that costs some engines a scan."""
        ordered = [c for c in self._table.features if c.has_order and not c.problem]
        start = [column.index for column in ordered].index(wanted.index)
        columns = ordered[start - start % SAMPLED_FEATURES :][:SAMPLED_FEATURES]
        labels, samples = self._table.sample(columns, job.rows)
        for column, x in zip(columns, samples, strict=True):
            focus = None
            is_linked = None
            # The best cut of the whole table says little about a group's.
            if (
                self._focus
                and len(ordered) == 1
                and not self._table.by
                and not labels.missing.all()
            ):
                y = labels.values[~labels.missing]
                y = (
                    y.astype(np.float64) > np.median(y.astype(np.float64))
                    if self._table.numeric
                    else y
                )
                focus = likely_cut(x[~labels.missing], np.unique(y, return_inverse=True)[1])
                is_linked = focus is not None
            distinct, repeats = np.unique(x[~np.isnan(x)], return_counts=True)
            is_settled = np.count_nonzero(repeats == 1) < _UNSEEN_SHARE * repeats.sum()
            self._profiles[column] = SampleProfile(
                key=fit_key(distinct, focus),
                values=len(distinct) if is_settled else np.inf,
                has_a_common_value=bool(repeats.max(initial=0) > _COMMON_SHARE * len(x)),
                is_linked=is_linked,
            )

    def _vet(self, job: Job, column: Column, counted: Counted) -> Counted | Problem:
        if column in self._vetted:
            return counted
        self._vetted.add(column)
        counts = job.scope.target.rows(counted.present)
        weighing = self._population.weighing
        rows = float(counts.sum())
        if not weighing.count.whole or self._table.is_counted:
            rows = float((counts * self._population.rows_per_count[: len(counts)]).sum())
        sizes = job.scope.target.rows(counted.ranges.sums)
        problem = vetting.vet_categories(column, counted.ranges.low, sizes, rows, self._refuse_ids)
        self._table.check_readable(column, problem)
        return problem or counted
