"""Finds the best split of each feature in each slot, and dresses it for users."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from streamsplit.display.outcomes import Tally
from streamsplit.errors import UsageError, flag, for_caller, warn
from streamsplit.search import rounds
from streamsplit.search.categories import category_cuts, named_order
from streamsplit.search.criteria import Criterion
from streamsplit.search.job import Counted, Job
from streamsplit.search.pruning import BestEdge, forecaster
from streamsplit.search.screening import Screening, screen, screened_cuts
from streamsplit.search.splits import SplitGoal
from streamsplit.search.targets import NumberTarget, Target
from streamsplit.search.together import StackedSearch, stacks
from streamsplit.search.two_way import BEATEN, Cut, NoCut
from streamsplit.split.question import Question
from streamsplit.split.result import Split, SplitFinding
from streamsplit.table.first_round import FirstRound
from streamsplit.table.numbers import branch_moments
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.seen import Seen, missing_share
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.types import Array, Column, Problem


def min_leaf_counts(table: Table, population: Population) -> Array:
    """Returns `min_leaf` in counts, for each slot. One entry may serve them all."""
    size = table.settings.min_leaf
    if size is None:
        return np.zeros(1)
    if size.is_share:
        return np.asarray(size.amount * population.totals.sum(axis=0))
    least = np.asarray(size.amount / population.weighing.count_weight)
    if table.weight:
        _check_is_a_weight(size.amount, least, population)
    return least


def _check_is_a_weight(amount: float, least: Array, population: Population) -> None:
    """Refuses a `min_leaf` that makes sense only as a share, and warns if only as rows."""
    weighing = population.weighing
    totals = population.totals.sum(axis=0)
    rows = totals * population.rows_per_count
    advice = "for a share of the weight, write it as in 5%"
    if (2 * least > totals * (1 + 1e-9)).all() and (2 * amount <= rows).any():
        warn(
            f"{flag('--min-leaf')} is a weight, and {amount:g} is more than half of all the "
            f"weight, so nothing can be split; {advice}"
        )
    elif 0 < amount < 1 and (least <= weighing.least).all():
        raise UsageError(
            f"{flag('--min-leaf')} is a weight, and every row weighs at least {amount:g}, so it "
            f"changes nothing; {advice}"
        )


def seen_in(job: Job, first: Counted) -> Seen:
    """Returns what a feature holds, in a job of one slot."""
    column = first.probe.column
    present, missing = (job.scope.target.rows(sums)[0] for sums in (first.present, first.missing))
    names = None if column.has_order else tuple(named_order(first.ranges.low, column.type)[0])
    return Seen(missing_share(missing, present + missing), names)


class Splitter:
    """Searches the slots of a job, which are groups or a tree's nodes, for their splits."""

    def __init__(
        self,
        table: Table,
        population: Population,
        criterion: Criterion,
        drop_missing: bool,
        refuse_ids: bool = False,
    ) -> None:
        self.table = table
        self.population = population
        self.goal = SplitGoal(
            criterion, min_leaf_counts(table, population), drop_missing, table.settings.multiway
        )
        self.seen: dict[Column, Seen] = {}
        """What each feature held in the first job of one slot: at the root of a tree."""
        self._first = FirstRound(table, population, refuse_ids, focus=not table.settings.min_leaf)

    @cached_property
    def _rows_per_count(self) -> Array:
        """(slots,): how many rows a count is worth, by the weights alone."""
        population = self.population
        if population.row_weights is None:
            return population.rows_per_count
        slots = range(len(population.row_weights))
        worth = np.array(list(map(population.evidence_per_count, slots)))
        return np.asarray(worth * population.outcome.evidence.design_effect)

    def _note_seen(self, job: Job, column: Column, first: Counted) -> None:
        if job.scope.slots == 1 and column not in self.seen:
            self.seen[column] = seen_in(job, first)

    def cuts(
        self, job: Job, columns: Sequence[Column], rivals: bool = False
    ) -> dict[Column, list[Cut] | Problem]:
        """Finds each column's best cut of each slot.

        With `rivals`, only the best column's cut is sure to be its best.
        """
        goal = self.goal
        floor = np.full(job.scope.slots, -np.inf) if rivals else None
        found: dict[Column, list[Cut] | Problem] = dict(self._screened(job, columns, floor))
        for firsts in self._first.scans(
            job,
            [column for column in columns if column not in found],
            lambda probes: forecaster(job, probes, [goal], rivals),
        ):
            found |= {c: first for c, first in firsts.items() if isinstance(first, Problem)}
            counted = [first for first in firsts.values() if isinstance(first, Counted)]
            for first in counted:
                self._note_seen(job, first.probe.column, first)
            found |= self._cuts_of_one_scan(job, counted, floor)
        return {column: found[column] for column in columns}

    def _screened(
        self, job: Job, columns: Sequence[Column], floor: Array | None
    ) -> dict[Column, list[Cut]]:
        """Finds the cuts of the features that the engine screens. Categories are vetted first."""
        names = {c: seen.categories for c, seen in self.seen.items() if seen.categories is not None}
        known = [c for c in columns if not c.flaw and (c.has_order or c in names)]
        screening = Screening(
            job.scope,
            job.totals,
            self.goal,
            known,
            names,
            key_of=partial(self._first.key, job),
            rivals=floor is not None,
            is_last=not self.table.many_rounds,
        )
        found = screen(job, screening)
        for column, own in found.items() if job.scope.slots == 1 else ():
            if column not in self.seen:
                # The first amount is the count.
                missing, present = own.missing[0].sum(), own.present[0].sum()
                self.seen[column] = Seen(missing_share(missing, present + missing))
        rows_per_count = np.broadcast_to(self._rows_per_count, job.scope.slots)
        return screened_cuts(screening, found, rows_per_count, floor)

    def _cuts_of_one_scan(
        self, job: Job, firsts: list[Counted], floor: Array | None
    ) -> dict[Column, list[Cut]]:
        """Searches the cheapest first, so that they raise the floor that the others must reach."""
        target = job.scope.target
        ordered = [first for first in firsts if first.probe.column.has_order]
        found: dict[Column, list[Cut]] = {}
        for stack in stacks(job, [first for first in ordered if first.probe.by_value]):
            found |= self._cuts_among_values(job, stack, floor)

        def search_categories() -> None:
            rows_per_count = np.broadcast_to(self._rows_per_count, job.scope.slots)
            for first in firsts:
                column = first.probe.column
                if not column.has_order:
                    objective = self.goal.objective(target, first.present, first.missing)
                    found[column] = category_cuts(
                        first.ranges, objective, column.type, rows_per_count, floor
                    )

        searches = [BestEdge(f, self.goal, target, floor) for f in ordered if not f.probe.by_value]
        rounds.run(job, searches, meanwhile=search_categories)
        for search in searches:
            found[search.column] = search.objective.cuts(search.sweep, search.column.type, floor)
        return found

    def _cuts_among_values(
        self, job: Job, firsts: list[Counted], floor: Array | None
    ) -> dict[Column, list[Cut]]:
        search = StackedSearch(job, firsts, self.goal, floor)
        search.run()
        columns = [first.probe.column for first in firsts]
        cuts = [[BEATEN] * job.scope.slots for _ in columns]
        winners = search.sweep.winners()
        for stacked in search.objective.contenders(search.sweep, floor):
            feature, slot = divmod(stacked, job.scope.slots)
            winner = winners[stacked]
            cuts[feature][slot] = search.objective.best_cut(
                stacked,
                search.with_values(feature, winner) if winner else None,
                bool(search.sweep.varies[stacked]),
                columns[feature].type,
            )
        return dict(zip(columns, cuts, strict=True))

    def splits(
        self, job: Job, chosen: dict[int, tuple[Column, Cut]], dropped: Array
    ) -> dict[int, Split]:
        """Makes a `Split` of each slot's cut. `dropped` has the counts left out beforehand."""
        population = self.population
        goal = self.goal
        if not chosen:
            return {}
        weights = population.weighing.weights
        # The weights of all the branches of all the slots are worked out together.
        slots = np.array(list(chosen))
        cuts = [cut for _, cut in chosen.values()]
        sizes = [cut.branches.shape[1] for cut in cuts]
        starts = np.cumsum([0, *sizes]).tolist()
        spans = dict(zip(chosen, map(slice, starts, starts[1:]), strict=True))
        sums = np.concatenate([cut.branches for cut in cuts], axis=1)
        counts = job.scope.target.rows(sums)
        branch_slot = np.repeat(slots, sizes)
        branch_rows = weights(counts, branch_slot).tolist()
        rows = weights(np.add.reduceat(counts, starts[:-1]), slots).tolist()
        left_out = weights(dropped[slots] + [cut.dropped for cut in cuts], slots).tolist()
        questions = {
            slot: Question.of(column, cut, branch_rows[spans[slot]], goal.drop_missing)
            for slot, (column, cut) in chosen.items()
        }
        asking = {s: (q, chosen[s][1]) for s, q in questions.items() if q.kind != "none"}
        if isinstance(job.scope.target, NumberTarget):
            tallies = _number_tallies(job, asking) if asking else {}
        else:
            of_branches = list(map(Tally.of_classes, weights(sums, branch_slot).T.tolist()))
            tallies = {slot: of_branches[spans[slot]] for slot in asking}
        return {
            slot: Split.of(
                SplitFinding(
                    question=questions[slot],
                    tallies=tallies.get(slot, []),
                    criterion=goal.criterion,
                    gain=cut.gain,
                    score=cut.score,
                    rows=rows[position],
                    dropped=left_out[position],
                    exact=cut.exact,
                    reason=_reason(cut),
                    outcome=population.outcome,
                    dialect=self.table.dialect,
                    group=population.group(slot),
                )
            )
            for position, (slot, (_, cut)) in enumerate(chosen.items())
        }


def _number_tallies(job: Job, splits: dict[int, tuple[Question, Cut]]) -> dict[int, list[Tally]]:
    """Measures the mean and the spread of each branch, in one more scan."""
    forks = [_fork(question) for question, _ in splits.values()]
    moments = branch_moments(job, list(splits), forks, [cut.branches for _, cut in splits.values()])
    return {
        slot: [
            Tally(rows, mean=float(mean), std=float(np.sqrt(variance)))
            for rows, mean, variance in zip(question.rows, found.mean, found.variance, strict=True)
        ]
        for (slot, (question, _)), found in zip(splits.items(), moments, strict=True)
    }


def _fork(question: Question) -> Fork:
    """Leads each row to the number of its branch."""
    branches: list[tuple[Condition, int | None]] = [
        (t, i) for i, t in enumerate(question.conditions)
    ]
    if question.missing is None:
        branches.append((Condition.only_missing(question.column), None))
    return Fork(tuple(branches))


def _reason(cut: Cut) -> str | None:
    if isinstance(cut.reason, NoCut):
        return cut.reason.value
    return for_caller(cut.reason.reason) if cut.reason else None


def unused(target: Target, rows: float, problem: Problem) -> Cut:
    """Stands for a column that could not be searched, in a slot of this count."""
    sums = np.zeros((target.width, 1))
    # In every target, the first sum counts rows.
    sums[0] = rows
    return Cut("none", sums, reason=problem)
