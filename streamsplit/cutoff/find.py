"""Finds the best cut-off of each group, and how sure it is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from streamsplit.cutoff.direction import DIRECTIONS, better_direction, first_buckets
from streamsplit.cutoff.event import event_job, event_position
from streamsplit.cutoff.evidence import with_evidence
from streamsplit.cutoff.finding import CutoffFinding, TriedThresholds
from streamsplit.cutoff.ladder import Ladder
from streamsplit.cutoff.objective import CutoffChoice, CutoffGoal, CutoffObjective
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.cutoff.other_rows import OtherRows
from streamsplit.cutoff.spread import shares_to_try, spread
from streamsplit.cutoff.unmet_limits import unmet_limits
from streamsplit.display.figures import count_text
from streamsplit.display.outcomes import Classes, Outcome
from streamsplit.options import Direction
from streamsplit.search import rounds
from streamsplit.search.job import Counted, Job
from streamsplit.search.pruning import BestEdge, forecaster
from streamsplit.search.quantiles import EdgesAt
from streamsplit.search.sweep import Edges
from streamsplit.search.threshold import midpoint
from streamsplit.stats.confusion import Confusion, weights_of_cells
from streamsplit.table.first_round import FirstRound
from streamsplit.table.opening import Table
from streamsplit.table.population import Population, count_population, surveyed
from streamsplit.table.sample_size import advise_on_weights
from streamsplit.table.seen import missing_share
from streamsplit.table.vetting import refuse_unlikely_event, warn_of_guessed_event
from streamsplit.values.conditions import Condition, first_passed
from streamsplit.values.public import nearest_plain
from streamsplit.values.types import Array, Plain

# Up to this many rows, a further scan is cheap, and makes the spread the same on every engine.
_ROWS_FOR_EXACT_EDGES = 100_000
Findings = list[tuple[CutoffFinding, Outcome]]
"""Each group's cut-off, and the target with that group's evidence."""


def find_cuts(
    table: Table,
    options: CutoffOptions,
    positive: Any,
    direction: Direction | None,
    policy: Callable[["CutoffFinder"], Findings],
) -> Findings:
    """Settles the event and the direction, and has `policy` choose each group's cut."""
    table.ordered_feature("a cut-off needs")
    pooled = None
    if table.by and (direction is None or options.is_shared):
        # One direction for all groups, so that the list is one rule with several thresholds.
        whole = replace(table, by=())
        asked = replace(options, is_shared=False)
        if not options.is_shared:
            whole = replace(whole, amounts={})
            asked = CutoffOptions(objective="youden", drop_missing=options.drop_missing)
        pooled = _start(whole, count_population(whole), asked, positive, direction)
        direction = pooled.direction

    def work(population: Population) -> Findings:
        finder = _start(table, population, options, positive, direction)
        finder.pooled = pooled
        found = policy(finder)
        advise_on_weights(table, population)
        return found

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
) -> "CutoffFinder":
    """Counts round one, and settles the direction."""
    event = event_position(population, positive)
    job = event_job(table, population, options, event)
    all_rows = np.array([float(job.rows)]) if job.totals is None else job.totals.sum(axis=0)
    likely = [
        options.goal(side, all_rows, population.weighing.count_weight)
        for side in ([direction] if direction else DIRECTIONS)
    ]
    first = FirstRound(table, population).one(
        job, table.features[0], lambda probes: forecaster(job, probes, likely, rivals=False)
    )
    direction = direction or better_direction(job, first, options.drop_missing)
    return CutoffFinder(table, population, job, first, options, event, direction)


class CutoffFinder:
    """Goes on from round one to each slot's cut-off, its spread and its picture's points."""

    def __init__(
        self,
        table: Table,
        population: Population,
        job: Job,
        first: Counted,
        options: CutoffOptions,
        event: int,
        direction: Direction,
    ) -> None:
        self.direction = direction
        self.job = job
        self.first = first
        self.options = options
        self.weighing = population.weighing
        self.others = OtherRows.of(table, population, options)
        self.pooled: CutoffFinder | None = None
        """The same for all the groups together, if it was needed."""
        self._table = table
        self._population = population
        self._event = event
        self._column = first.probe.column
        self._target = job.scope.target
        self._all_rows = self._target.rows(first.present + first.missing)
        self.fitted_weights = self._all_rows * self.weighing.count_weight
        self.ladder = self._ladder(direction)
        self._goal = self._goal_of(direction, self.ladder)
        self.objective = self._goal.objective(self._target, first.present, first.missing)

    def _ladder(self, direction: Direction) -> Ladder | None:
        if not (self.others and (most := self.options.max_flagged)):
            return None
        return Ladder(self.others, self.job, self.first, self.weighing, direction, most.amount)

    def _goal_of(self, direction: Direction, ladder: Ladder | None) -> CutoffGoal:
        goal = self.options.goal(direction, self._all_rows, self.weighing.count_weight)
        return replace(goal, max_flagged=ladder.most_counts) if ladder else goal

    @cached_property
    def _rows_read(self) -> Array:
        assert self.others
        anywhere = first_passed([Condition(self._column)], [0])
        return np.asarray(self.fitted_weights + self.others.weights(anywhere)[1])

    def _search(
        self, goals: list[CutoffGoal], beside: Sequence[rounds.Search] = ()
    ) -> list[tuple[CutoffObjective, list[CutoffChoice]]]:
        searches = [BestEdge(self.first, goal, self._target) for goal in goals]
        rounds.run(self.job, [*searches, *beside])
        return [(search.objective, search.objective.choices(search.sweep)) for search in searches]

    def chosen(
        self, beside: Sequence[rounds.Search] = ()
    ) -> tuple[list[CutoffChoice], list[CutoffFinding]]:
        """Finds each slot's best cut. The searches `beside` share its scans."""
        [(_, choices)] = self._search([self._goal], beside)
        findings = [self.finding(slot, choice) for slot, choice in enumerate(choices)]
        if unmet := [slot for slot, choice in enumerate(choices) if choice.kind == "none"]:
            reasons = self._reasons()
            for slot in unmet:
                findings[slot] = replace(findings[slot], reason=reasons[slot])
        return choices, findings

    def _reasons(self) -> dict[int, str]:
        reasons = unmet_limits(self._goal, self._search, self.first, self.weighing)
        other: Direction = "below" if self.direction == "above" else "above"
        [(_, reversed_choices)] = self._search([self._goal_of(other, self._ladder(other))])
        for slot, choice in enumerate(reversed_choices):
            if self.ladder:
                left = count_text(self.as_weight(self.ladder.most_fitted[slot]))
                reasons[slot] += f"; held-out and unlabelled rows leave {left} of the budget"
            # Under a ladder, flagging every fitted row may still take a threshold.
            if choice.kind == "threshold" or (self.ladder and choice.kind == "everything"):
                reasons[slot] += f"; the other direction, {other}, meets what was asked"
        return reasons

    def with_evidence(self, findings: list[CutoffFinding]) -> Findings:
        return with_evidence(self._table, self._population, findings)

    def best(self, resamples: int) -> Findings:
        """Finds each slot's best cut, with its spread and its picture's points."""
        choices, plain = self.chosen()
        edges = self._edges_to_try(choices)
        findings = []
        ends = np.searchsorted(edges.slot, np.arange(len(choices) + 1))
        for slot, (finding, outcome) in enumerate(self.with_evidence(plain)):
            slot_edges = edges[ends[slot] : ends[slot + 1]]
            if len(choices) == 1:
                finding = replace(finding, tried=self._tried(slot_edges))
            if choices[slot].edge and len(slot_edges) and resamples:
                worth = self._worth(finding, slot)
                if found := spread(self.objective, slot, slot_edges, worth, resamples):
                    low, high = self._thresholds(slot_edges[np.array(found)])
                    around: list[Any] = [low, high, finding.threshold]
                    finding = replace(finding, spread=(min(around), max(around)))
            findings.append((finding, outcome))
        return findings

    def tried(self, choices: list[CutoffChoice]) -> TriedThresholds | None:
        """Returns the picture's points, which only a lone cut-off has."""
        return self._tried(self._edges_to_try(choices)) if len(choices) == 1 else None

    def as_weight(self, weight: float) -> float:
        """Rounds a sum of weights, which each engine adds up in its own order."""
        is_whole = self.weighing.gives_integers and float(weight).is_integer()
        return int(weight) if is_whole else float(f"{weight:.10g}")

    def _worth(self, finding: CutoffFinding, slot: int) -> Array:
        """Returns how many independent rows a count of the events is worth, and one of the rest."""
        counts = finding.confusion
        weights = np.array(counts.row_weights[:2]) * counts.design_effects[1:]
        return np.asarray(self.weighing.weight_of_a_count(slot) / weights)

    def finding(self, slot: int, choice: CutoffChoice) -> CutoffFinding:
        """Dresses a slot's cut for users."""
        population = self._population
        objective = self.objective
        total = objective.total[:, slot]
        weighing = population.weighing
        is_cost = self.options.objective == "cost"
        tp, fp = weighing.weights(choice.flagged[:2], slot).tolist()
        fn, tn = weighing.weights((total - choice.flagged)[:2], slot).tolist()
        missing = self._target.rows(self.first.missing)[slot]
        left_out = missing if self.options.drop_missing else 0
        to_cost = -weighing.weight_of_a_count(slot)
        nothing = float(objective.goal.measure("cost", 0 * total, total)) * to_cost + 0.0
        weights = weights_of_cells(population.outcome_in(slot).evidence, self._event)
        finding = CutoffFinding(
            column=self._column,
            event=self._event,
            options=self.options,
            direction=self.direction,
            kind=choice.kind,
            value=None
            if choice.kind == "none"
            else float(choice.score * (to_cost if is_cost else 1)) + 0.0,
            confusion=Confusion(tp=tp, fp=fp, fn=fn, tn=tn, row_weights=weights),
            missing_share=missing_share(
                missing, missing + self._target.rows(self.first.present)[slot]
            ),
            dropped=weighing.weights(population.unlabelled[slot] + left_out, slot).item(),
            cost_of_nothing=nothing if is_cost else None,
            group=population.group(slot),
        )
        ends = None
        if choice.edge:
            plain = self._column.type.plain
            ends = plain(choice.edge.lower[0]), plain(choice.edge.upper[0])
        if self.ladder and choice.kind != "none":
            counts = self._target.rows(choice.flagged[:, None])
            [spent] = self.ladder.spent(np.array([slot]), counts)
            options = replace(self.options, rows_read=self.as_weight(self._rows_read[slot]))
            finding = replace(finding, options=options, flagged_of_all=self.as_weight(spent))
            if 0 < spent < np.inf:
                # Other rows may lie between two fitted ones, or beyond them all.
                ends = self.ladder.ends(slot, counts[0]) or ends
        if not ends:
            return finding
        threshold = midpoint(self._column.type, *ends)
        return replace(finding, kind="threshold", threshold=threshold, lower=ends[0], upper=ends[1])

    @property
    def _uses_buckets(self) -> bool:
        return bool(self.first.probe.key) and self.job.rows > _ROWS_FOR_EXACT_EDGES

    def _edges_to_try(self, choices: list[CutoffChoice]) -> Edges:
        """Returns a few hundred edges for each slot, for its spread and its picture.

        Those between buckets have bucket numbers for values.
        """
        rows = self._target.rows(self.first.present)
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
        search = EdgesAt(self.first, self._target, np.concatenate([np.zeros(0), *positions]))
        if self._uses_buckets:
            buckets = first_buckets(self.job, self.first)
            number = buckets.bucket
            search.add(
                Edges(buckets.slot, buckets.before, np.roll(number, 1), number)[buckets.joined]
            )
        elif positions:
            rounds.run(self.job, [search])
        return search.edges

    def _thresholds(self, edges: Edges) -> list[Plain]:
        value_type = self._column.type
        probe = self.first.probe
        if self._uses_buckets and probe.key:
            x = probe.key.around(probe.level, (edges.lower + 1 + edges.upper) / 2)[1]
            return [nearest_plain(value_type, position) for position in x.tolist()]
        ends = zip(
            map(value_type.plain, edges.lower), map(value_type.plain, edges.upper), strict=True
        )
        return [midpoint(value_type, lower, upper) for lower, upper in ends]

    def _tried(self, edges: Edges) -> TriedThresholds | None:
        if not len(edges):
            return None
        objective = self.objective
        flagged = objective.flagged(edges.slot, edges.left)
        goal = objective.goal
        value, precision, recall = (
            goal.measure(m, flagged, objective.total) for m in (goal.metric, "precision", "recall")
        )
        if goal.metric == "cost":
            value = -value * self.weighing.weight_of_a_count()
        admissible = objective.score(edges.slot, flagged) > -np.inf
        return TriedThresholds(self._thresholds(edges), value, admissible, precision, recall)
