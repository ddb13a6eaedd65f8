"""Chooses how each feature is searched, and runs the searches in shared scans."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamsplit import limits
from streamsplit.errors import DataError, warn
from streamsplit.plan.population import Population, check_spelling
from streamsplit.plan.table import Table, flaw
from streamsplit.results.question import Question
from streamsplit.results.split import Split, Verdict, make_split
from streamsplit.search.categories import category_cuts
from streamsplit.search.criteria import Criterion
from streamsplit.search.focus import likely_cut
from streamsplit.search.key import Key, fit_key
from streamsplit.search.ranges import Ranges
from streamsplit.search.rounds import Job, find_thresholds, sweep_whole
from streamsplit.search.scoring import Cut, Goal, Scorer
from streamsplit.values.types import Array, Column

_NUMBER = re.compile(r"\s*[-+]?(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?\s*")
_FEATURES_IF_SMALL = 24
_TOO_MANY = f"has more than {limits.CATEGORIES:,} categories, which is the limit"


@dataclass(frozen=True)
class Outline:
    """What the sample says of a feature. It steers the work and never the answer."""

    key: Key
    values: float
    """About how many distinct values it has; infinite if the sample cannot tell."""


class Searcher:
    def __init__(
        self, table: Table, population: Population, criterion: Criterion, drop: bool
    ) -> None:
        settings, engine = table.settings, table.engine
        self.table, self.population = table, population
        min_leaf = (settings.min_leaf or 0) / population.unit
        goal = Goal(criterion, min_leaf, drop, settings.multiway, population.whole)
        self.job = Job(
            engine, population.scope, goal, engine.budget, population.rows, population.totals
        )
        self._outlines: dict[Column, Outline] = {}
        self._vetted: set[Column] = set()

    def cuts(
        self, columns: Sequence[Column], job: Job | None = None, floor: Array | None = None
    ) -> list[list[Cut]]:
        """Each column's best cut of each slot. `floor` is as for `find_thresholds`."""
        found = self.cuts_or_reasons(columns, job, floor)
        for column, cuts in found.items():
            if isinstance(cuts, str):
                raise DataError(f"column {column.name!r} {cuts}")
        return [cuts for column in columns if not isinstance(cuts := found[column], str)]

    def cuts_or_reasons(
        self,
        columns: Sequence[Column],
        job: Job | None = None,
        floor: Array | None = None,
        refuse_ids: bool = False,
    ) -> dict[Column, list[Cut] | str]:
        """Like `cuts`, but a column that cannot be used gets the reason."""
        job = job or self.job
        found: dict[Column, list[Cut] | str] = {}
        for column, counted in self.categories(job, columns, refuse_ids):
            found[column] = (
                counted if isinstance(counted, str) else category_cuts(*counted, column.type)
            )
        for chunk in self._chunks(job, [column for column in columns if column not in found]):
            for column, (ranges, scorer) in self.few_values(job, chunk).items():
                found[column] = sweep_whole(ranges, scorer, column, job.budget.batch)
            full = self.table.settings.strategy == "full"
            keys = {
                c: None if full else self.outlines(chunk)[c].key for c in chunk if c not in found
            }
            if keys:
                found.update(zip(keys, find_thresholds(job, keys, floor), strict=True))
        for cuts in found.values():
            if not isinstance(cuts, str) and not self.population.whole:
                cuts[:] = [
                    replace(cut, branches=self.population.cleaned(cut.branches)) for cut in cuts
                ]
        return found

    def split(self, column: Column, cut: Cut, dropped: float = 0.0, slot: int = 0) -> Split:
        """`dropped` is the count of rows left out before the search."""
        population, goal = self.population, self.job.goal
        counts = population.weights(cut.branches.T).tolist()
        verdict = Verdict(
            goal.criterion,
            cut.gain,
            cut.score,
            population.weights(cut.branches.sum()).item(),
            population.weights(dropped + cut.dropped).item(),
            cut.exact,
            cut.reason,
        )
        question = Question.of(column, cut, counts, goal.drop_missing)
        return make_split(
            question, verdict, population.classes, self.table.dialect, population.group(slot)
        )

    def _chunks(self, job: Job, columns: list[Column]) -> list[list[Column]]:
        tables = job.scope.slots * len(job.scope.classes)
        most = job.budget.features if job.rows > job.budget.small else _FEATURES_IF_SMALL
        size = max(1, min(most, job.budget.counts // tables))
        return [columns[start : start + size] for start in range(0, len(columns), size)]

    def few_values(
        self, job: Job, columns: list[Column], least: int = 0
    ) -> dict[Column, tuple[Ranges, Scorer]]:
        """The whole aggregates of those columns for which fetching it is the quickest way."""
        if self.table.settings.strategy != "auto":
            return {}
        budget, small = job.budget, job.rows <= job.budget.small
        most = job.rows if small else max(budget.values // 4, least * len(job.scope.classes))
        if not small:
            per_value = job.scope.slots * len(job.scope.classes)
            outlines = self.outlines(columns)
            columns = [c for c in columns if outlines[c].values * per_value <= most // 2]
        collected = job.collect_values(columns, most, bounded=small)
        return {column: found for column, found in zip(columns, collected, strict=True) if found}

    def outlines(self, columns: list[Column]) -> dict[Column, Outline]:
        unknown = [column for column in columns if column not in self._outlines]
        if unknown:
            labels, samples = self.table.sample(unknown, self.job.rows)
            # The best cut of the whole table says little about a group's.
            label = (
                None
                if self.table.by
                else np.unique(labels.values[~labels.missing], return_inverse=True)[1]
            )
            for column, x in zip(unknown, samples, strict=True):
                focus = (
                    None if label is None else likely_cut(x[~labels.missing], label, self.job.goal)
                )
                repeats = np.unique(x[~np.isnan(x)], return_counts=True)[1]
                # Values seen once hint at how many were never seen (Good and Turing).
                settled = np.count_nonzero(repeats == 1) < 0.05 * repeats.sum()
                self._outlines[column] = Outline(
                    fit_key(x, focus), len(repeats) if settled else np.inf
                )
        return self._outlines

    def categories(
        self, job: Job, columns: Sequence[Column], refuse_ids: bool
    ) -> Iterator[tuple[Column, tuple[Ranges, Scorer] | str]]:
        """For each column that gets no threshold: its counts per category, or why it has none."""
        yield from ((column, reason) for column in columns if (reason := flaw(column)))
        unordered = [c for c in columns if not flaw(c) and not self.table.has_order(c)]
        for chunk in self._chunks(job, unordered):
            fresh = [column for column in chunk if column not in self._vetted]
            if fresh and job.rows > limits.CATEGORIES:
                sizes = self.table.engine.distinct_in_head(fresh, 2 * limits.CATEGORIES)
                for column, size in zip(fresh, sizes, strict=True):
                    if size > limits.CATEGORIES:
                        chunk.remove(column)
                        yield column, _TOO_MANY
            most = min(
                limits.COUNTS, (limits.CATEGORIES + 1) * len(job.scope.classes) * job.scope.slots
            )
            collected = job.collect_values(chunk, most, bounded=job.rows <= job.budget.small)
            for column, counted in zip(chunk, collected, strict=True):
                if counted is None:
                    yield column, f"{_TOO_MANY}, or more than {limits.COUNTS:,} counts"
                else:
                    yield column, self._vet(column, *counted, refuse_ids) or counted

    def _vet(self, column: Column, ranges: Ranges, scorer: Scorer, refuse_ids: bool) -> str | None:
        """Why these categories should not be used. Warns of those that look like a mistake."""
        if column in self._vetted:
            return None
        self._vetted.add(column)
        names = sorted(set(ranges.low))
        if len(names) > limits.CATEGORIES:
            return _TOO_MANY
        asked_for = column.index in self.table.categorical
        if refuse_ids and not asked_for and column.type.family != "boolean":
            present = float(scorer.present.sum())
            if not self.population.whole:
                share = present / (scorer.rows.sum() + scorer.dropped.sum())
                present = max(present * self.population.unit, share * self.population.rows)
            if len(names) > max(20, present / 2) or len(names) >= max(5, 0.9 * present):
                return f"is nearly unique, like an id: {len(names):,} values in {present:,.0f} rows"
        check_spelling(column, names)
        if column.type.family == "text" and not asked_for:
            numbers = sum(map(bool, map(_NUMBER.fullmatch, names)))
            if numbers > max(2, len(names) / 2):
                warn(
                    f"column {column.name!r} is text that looks like numbers, so it is split by "
                    "categories; cast it for a threshold, or give it to --categorical"
                )
        return None
