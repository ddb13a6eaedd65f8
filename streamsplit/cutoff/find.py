"""Finds the best cut-off of each group, and how sure it is."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit.cutoff.event import event_job, event_position
from streamsplit.cutoff.evidence import with_evidence
from streamsplit.cutoff.finding import CutoffFinding, TriedThresholds
from streamsplit.cutoff.objective import CutoffChoice, CutoffGoal, CutoffObjective
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.cutoff.spread import shares_to_try, spread
from streamsplit.cutoff.unmet_limits import unmet_limits
from streamsplit.display.outcomes import Classes, Outcome
from streamsplit.options import Direction
from streamsplit.search import rounds
from streamsplit.search.job import Counted, Job
from streamsplit.search.pruning import BestEdge, forecaster
from streamsplit.search.quantiles import EdgesAt
from streamsplit.search.sweep import Edges
from streamsplit.search.threshold import midpoint
from streamsplit.search.windows import Placer, Windows
from streamsplit.stats.confusion import Confusion, weights_of_cells
from streamsplit.table.first_round import FirstRound
from streamsplit.table.opening import Table
from streamsplit.table.population import Population, count_population, surveyed
from streamsplit.table.seen import missing_share
from streamsplit.table.vetting import refuse_unlikely_event, warn_of_guessed_event
from streamsplit.values.public import nearest_plain
from streamsplit.values.types import Array, Plain

# Up to this many rows, a further scan is cheap, and makes the spread the same on every engine.
_ROWS_FOR_EXACT_EDGES = 100_000
_DIRECTIONS: tuple[Direction, ...] = ("above", "below")


def best_cutoffs(
    table: Table, options: CutoffOptions, positive: Any, direction: Direction | None, resamples: int
) -> list[tuple[CutoffFinding, Outcome]]:
    """Returns each group's cut-off, and the target with that group's evidence."""
    table.ordered_feature("a cut-off needs")
    if direction is None and table.by:
        # One direction for all groups, so that the list is one rule with several thresholds.
        plain = CutoffOptions(objective="youden", drop_missing=options.drop_missing)
        pooled = replace(table, by=(), amounts={})
        direction = _start(pooled, count_population(pooled), plain, positive, None).direction

    def work(population: Population) -> list[tuple[CutoffFinding, Outcome]]:
        return _start(table, population, options, positive, direction).findings(table, resamples)

    # A class that the user names may be one that a sample misses.
    found = surveyed(table, work, needs_totals=positive is not None)
    outcome = found[0][1]
    if positive is None:
        assert isinstance(outcome, Classes)
        counts = [finding.confusion for finding, _ in found]
        refuse_unlikely_event(
            outcome, sum(c.tp + c.fn for c in counts), sum(c.fp + c.tn for c in counts)
        )
        warn_of_guessed_event(outcome)
    return found


def _start(
    table: Table,
    population: Population,
    options: CutoffOptions,
    positive: Any,
    direction: Direction | None,
) -> "_CutoffFinder":
    """Counts round one, and settles the direction."""
    event = event_position(population, positive)
    job = event_job(table, population, options, event)
    all_rows = np.array([float(job.rows)]) if job.totals is None else job.totals.sum(axis=0)
    likely = [
        options.goal(side, all_rows, population.weighing.count_weight)
        for side in ([direction] if direction else _DIRECTIONS)
    ]
    first = FirstRound(table, population).one(
        job, table.features[0], lambda probes: forecaster(job, probes, likely, rivals=False)
    )
    direction = direction or _better_direction(job, first, options.drop_missing)
    return _CutoffFinder(population, job, first, options, event, direction)


def _buckets(job: Job, first: Counted) -> Windows:
    return Placer(Windows.whole(first.present), first.probe.level, job.scope.target).place(
        first.ranges
    )


def _better_direction(job: Job, first: Counted, drop_missing: bool) -> Direction:
    """Returns the direction with the larger Youden index; above, if they tie."""
    goals = [CutoffGoal(direction=d, drop_missing=drop_missing) for d in _DIRECTIONS]
    searches = [BestEdge(first, goal, job.scope.target) for goal in goals]
    above, below = (search.objective for search in searches)
    margin = 2 * above.tolerance[0]
    if first.probe.key and len(first.ranges):
        # Nearly always, round one's edges in one direction pass its bounds in the other.
        buckets = _buckets(job, first)
        for one, other in ((above, below), (below, above)):
            reached = one.scores(buckets.slot, buckets.before).max()
            if reached > max(other.bound(buckets).max(), other.edgeless()[0]) + margin:
                return one.goal.direction
    rounds.run(job, searches)
    best_above, best_below = (s.objective.choices(s.sweep)[0].score for s in searches)
    return "below" if best_below > best_above + margin else "above"


class _CutoffFinder:
    """Goes on from round one to each slot's cut-off, its spread and its picture's points."""

    def __init__(
        self,
        population: Population,
        job: Job,
        first: Counted,
        options: CutoffOptions,
        event: int,
        direction: Direction,
    ) -> None:
        self.direction = direction
        self._population = population
        self._job = job
        self._first = first
        self._options = options
        self._event = event
        self._column = first.probe.column
        self._target = job.scope.target
        all_rows = self._target.rows(first.present + first.missing)
        self._goal = options.goal(direction, all_rows, population.weighing.count_weight)

    def _search(self, goals: list[CutoffGoal]) -> list[tuple[CutoffObjective, list[CutoffChoice]]]:
        searches = [BestEdge(self._first, goal, self._target) for goal in goals]
        rounds.run(self._job, searches)
        return [(search.objective, search.objective.choices(search.sweep)) for search in searches]

    def findings(self, table: Table, resamples: int) -> list[tuple[CutoffFinding, Outcome]]:
        [(objective, choices)] = self._search([self._goal])
        reasons = {}
        if any(choice.kind == "none" for choice in choices):
            reasons = unmet_limits(self._goal, self._search, self._first, self._population.weighing)
            other: Direction = "below" if self.direction == "above" else "above"
            [(_, reversed_choices)] = self._search([replace(self._goal, direction=other)])
            for slot, choice in enumerate(reversed_choices):
                if choice.kind == "threshold":
                    reasons[slot] += f"; the other direction, {other}, meets what was asked"
        edges = self._edges_to_try(choices)
        findings = []
        ends = np.searchsorted(edges.slot, np.arange(len(choices) + 1))
        plain = [self._finding(objective, slot, choice) for slot, choice in enumerate(choices)]
        for slot, (finding, outcome) in enumerate(with_evidence(table, self._population, plain)):
            choice = choices[slot]
            slot_edges = edges[ends[slot] : ends[slot + 1]]
            if choice.kind == "none":
                finding = replace(finding, reason=reasons[slot])
            if len(choices) == 1 and len(slot_edges):
                finding = replace(finding, tried=self._tried(objective, slot_edges))
            if choice.edge and len(slot_edges) and resamples:
                found = spread(objective, slot, slot_edges, self._worth(finding, slot), resamples)
                if found:
                    low, high = self._thresholds(slot_edges[np.array(found)])
                    around: list[Any] = [low, high, finding.threshold]
                    finding = replace(finding, spread=(min(around), max(around)))
            findings.append((finding, outcome))
        return findings

    def _worth(self, finding: CutoffFinding, slot: int) -> Array:
        """Returns how many independent rows a count of the events is worth, and one of the rest."""
        counts = finding.confusion
        weights = np.array(counts.row_weights[:2]) * counts.design_effects[1:]
        return np.asarray(self._population.weighing.weight_of_a_count(slot) / weights)

    def _finding(
        self, objective: CutoffObjective, slot: int, choice: CutoffChoice
    ) -> CutoffFinding:
        population = self._population
        total = objective.total[:, slot]
        weighing = population.weighing
        is_cost = self._options.objective == "cost"
        tp, fp = weighing.weights(choice.flagged[:2], slot).tolist()
        fn, tn = weighing.weights((total - choice.flagged)[:2], slot).tolist()
        missing = self._target.rows(self._first.missing)[slot]
        left_out = missing if self._options.drop_missing else 0
        to_cost = -weighing.weight_of_a_count(slot)
        nothing = float(objective.goal.measure("cost", 0 * total, total)) * to_cost + 0.0
        weights = weights_of_cells(population.outcome_in(slot).evidence, self._event)
        finding = CutoffFinding(
            column=self._column,
            event=self._event,
            options=self._options,
            direction=self.direction,
            kind=choice.kind,
            value=None
            if choice.kind == "none"
            else float(choice.score * (to_cost if is_cost else 1)) + 0.0,
            confusion=Confusion(tp=tp, fp=fp, fn=fn, tn=tn, row_weights=weights),
            missing_share=missing_share(
                missing, missing + self._target.rows(self._first.present)[slot]
            ),
            dropped=weighing.weights(population.unlabelled[slot] + left_out, slot).item(),
            cost_of_nothing=nothing if is_cost else None,
            group=population.group(slot),
        )
        if not choice.edge:
            return finding
        lower, upper = map(self._column.type.plain, (choice.edge.lower[0], choice.edge.upper[0]))
        return replace(
            finding, threshold=midpoint(self._column.type, lower, upper), lower=lower, upper=upper
        )

    @property
    def _uses_buckets(self) -> bool:
        return bool(self._first.probe.key) and self._job.rows > _ROWS_FOR_EXACT_EDGES

    def _edges_to_try(self, choices: list[CutoffChoice]) -> Edges:
        """Returns a few hundred edges for each slot, for its spread and its picture.

        Those between buckets have bucket numbers for values.
        """
        rows = self._target.rows(self._first.present)
        positions = []
        for slot, choice in enumerate(choices):
            if rows[slot] and (choice.edge or len(choices) == 1):
                share = (
                    float(self._target.rows(choice.edge.left)[0] / rows[slot])
                    if choice.edge
                    else None
                )
                positions.append(
                    slot
                    + shares_to_try(share, rows[slot] * self._population.evidence_per_count(slot))
                )
        search = EdgesAt(self._first, self._target, np.concatenate([np.zeros(0), *positions]))
        if self._uses_buckets:
            buckets = _buckets(self._job, self._first)
            number = buckets.bucket
            search.add(
                Edges(buckets.slot, buckets.before, np.roll(number, 1), number)[buckets.joined]
            )
        elif positions:
            rounds.run(self._job, [search])
        return search.edges

    def _thresholds(self, edges: Edges) -> list[Plain]:
        value_type = self._column.type
        probe = self._first.probe
        if self._uses_buckets and probe.key:
            x = probe.key.around(probe.level, (edges.lower + 1 + edges.upper) / 2)[1]
            return [nearest_plain(value_type, position) for position in x.tolist()]
        ends = zip(
            map(value_type.plain, edges.lower), map(value_type.plain, edges.upper), strict=True
        )
        return [midpoint(value_type, lower, upper) for lower, upper in ends]

    def _tried(self, objective: CutoffObjective, edges: Edges) -> TriedThresholds:
        flagged = objective.flagged(edges.slot, edges.left)
        goal = objective.goal
        value, precision, recall = (
            goal.measure(m, flagged, objective.total) for m in (goal.metric, "precision", "recall")
        )
        if goal.metric == "cost":
            value = -value * self._population.weighing.weight_of_a_count()
        admissible = objective.score(edges.slot, flagged) > -np.inf
        return TriedThresholds(self._thresholds(edges), value, admissible, precision, recall)
