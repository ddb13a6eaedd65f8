"""Finds rules in five scans: the classes, a sample, the rows near the cuts, and two counts."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from streamsplit.cutoff.event import event_job, event_position
from streamsplit.cutoff.other_rows import OtherRows
from streamsplit.display.figures import count_text, share_text
from streamsplit.display.outcomes import Classes, Outcome
from streamsplit.errors import DataError, UsageError, flag, warn
from streamsplit.evidence.clusters import NO_ENTITY
from streamsplit.rules import features, refit
from streamsplit.rules.chance import Chance
from streamsplit.rules.coding import CodedRows
from streamsplit.rules.counting import FeaturesSeen, Patterns, count_patterns, pattern_route
from streamsplit.rules.evidence import with_design_effects
from streamsplit.rules.finding import CountedRule, RulesFinding
from streamsplit.rules.goal import RulesGoal
from streamsplit.rules.options import MIN_LEAF, RulesOptions
from streamsplit.rules.refit import Refit, Tests, Zone
from streamsplit.rules.sample import HeldRows, RowReader
from streamsplit.rules.search import RuleSearch
from streamsplit.runtime import monitor
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.targets import EventTarget
from streamsplit.stats.confusion import Confusion, weights_of_cells
from streamsplit.table.opening import Table
from streamsplit.table.population import Population, count_population
from streamsplit.table.sample_size import with_evidence
from streamsplit.table.vetting import refuse_unlikely_event, warn_of_guessed_event
from streamsplit.values.conditions import first_match
from streamsplit.values.types import NUMBERS, Array, Column

# A target of numbers with more values than this is a measurement.
_MOST_CLASSES = 20
# While the rules flag too many of all the rows, the search gets less of the budget: what should
# just fit, times each of these in turn.
_TIGHTENING = (1.0, 0.99, 0.97, 0.9, 0.7, 0.4, 0.0)


def best_rules(table: Table, options: RulesOptions, positive: Any) -> tuple[RulesFinding, Outcome]:
    """Returns the rules, and the target with its evidence."""
    _refuse_a_number(table)
    population = count_population(table)
    event = event_position(population, positive)
    population = with_evidence(table, population)
    finder = _RuleFinder(table, population, options, event)
    if positive is None:
        assert isinstance(population.outcome, Classes)
        refuse_unlikely_event(population.outcome, *finder.totals)
        warn_of_guessed_event(population.outcome)
    return with_design_effects(finder.find_within_budget(), table, population), population.outcome


def _refuse_a_number(table: Table) -> None:
    target = table.target
    if target.type.family in NUMBERS and not target.categorical:
        [values] = table.engine.distinct_in_head([target], 10_000)
        if values > _MOST_CLASSES:
            raise UsageError(
                f"rules flag one class, and the target {target.name!r} is a number with many "
                f"values; make a class of it in {flag('--query')}, give it to "
                f"{flag('--categorical')} if those are classes, or grow a tree with "
                f"{flag('--criterion variance')}"
            )


class _RuleFinder:
    """Takes one table from its classes to its counted rules."""

    def __init__(
        self, table: Table, population: Population, options: RulesOptions, event: int
    ) -> None:
        self._table = table
        self._population = population
        self._options = options
        self._event = event
        self._job = event_job(table, population, options.flagging, event)
        self._to_weight = population.weighing.weight_of_a_count()
        assert self._job.totals is not None
        self.totals = self._job.totals[:, 0] * self._to_weight
        """The weights of the events and of the others."""
        if not self.totals.all():
            name = population.outcome.class_names[event]
            raise DataError(f"every row has {name}, so there is nothing to tell apart")
        weight = float(self.totals.sum())
        self._wanted = options.flagging.goal("above", np.array([weight]), np.ones(1))
        # By default it is in rows, whatever they weigh.
        least = MIN_LEAF * self._to_weight / float(population.rows_per_count[0])
        if table.settings.min_leaf:
            least = table.settings.min_leaf.of_total(weight)
        self._least = max(least * (1 - LIMIT_SLACK), weight * 1e-14)

    def find_within_budget(self) -> RulesFinding:
        """Finds rules that stay within a budget in rows on held-out and unlabelled rows too."""
        options = self._options.flagging
        others = OtherRows.of(self._table, self._population, options)
        if not (others and options.max_flagged):
            return self.find()
        budget = options.max_flagged.amount
        fitted = float(self.totals.sum())
        rows_read = float(f"{fitted + others.weights(0)[1][0]:.10g}")
        allowed = budget * fitted / rows_read
        for factor in _TIGHTENING:
            self._wanted = replace(self._wanted, max_flagged=np.array([allowed * factor]))
            finding = self.find()
            flagged = finding.confusion.flagged
            route = first_match(((rule.tests, 0) for rule in finding.rules), None)
            spent = flagged + (others.weights(route)[0][0] if finding.rules else 0)
            if spent <= budget * (1 + LIMIT_SLACK):
                break
            allowed = flagged * budget / spent
        return replace(finding, options=replace(options, rows_read=rows_read))

    @cached_property
    def _prepared(self) -> tuple[RowReader, CodedRows, Chance, RuleSearch]:
        """Draws the sample, once for all the budgets that are tried."""
        target = self._job.scope.target
        assert isinstance(target, EventTarget)
        reader = RowReader(self._table, target, self._options.flagging)
        columns = features.worth_sampling(self._table, self._job)
        entity = self._entity()
        sample = reader.sample([*columns, *filter(None, [entity])], self.totals, self._job.rows)
        coded = CodedRows(sample, features.worth_searching(self._table, columns, sample))
        chance = Chance(sample, _entity_numbers(sample, entity) if entity else None)
        return reader, coded, chance, RuleSearch(coded, chance, self._options, self._least)

    def find(self) -> RulesFinding:
        reader, coded, chance, search = self._prepared
        sample = coded.rows
        with monitor.doing("searching for rules"):
            found = search.best(RulesGoal(self._wanted, sample.sums.sum(axis=1)))
        entity = self._entity()
        names = {feature.values.column.name for feature in coded.features}
        if entity and (search.has_set_rules_aside or entity.name in names):
            warn(
                f"rows with the same {entity.name!r} are not taken as independent, so no rule may "
                f"rest on a few of its values; to allow that, give {flag('--entity')} ''"
            )
        rules = list(map(coded.conditions, found))
        held = FeaturesSeen()
        if rules:
            rules, held = self._refitted(rules, sample, reader, chance)
        return self._finding(rules, count_patterns(self._job, pattern_route(rules))[0], held)

    def _entity(self) -> Column | None:
        name = self._population.outcome.evidence.entity
        return next((c for c in self._table.entities.candidates if c.name == name), None)

    def _refitted(
        self, rules: list[Tests], sample: HeldRows, reader: RowReader, chance: Chance
    ) -> tuple[list[Tests], FeaturesSeen]:
        columns = list(dict.fromkeys(test.column for tests in rules for test in tests))
        zone = Zone.around(rules, sample)
        core, held = count_patterns(self._job, zone.core_route, columns)
        core = core.scaled(self._to_weight)
        if rows := reader.all_in(columns, zone.route, refit.MOST_ROWS):
            goal = RulesGoal(self._wanted, core.sums.sum(axis=1))
            rules = Refit(zone, rows, core.of([0]), goal, chance, self._least).of(rules)
        return rules, held

    def _finding(self, rules: list[Tests], counts: Patterns, held: FeaturesSeen) -> RulesFinding:
        weighing = self._population.weighing
        total = counts.sums.sum(axis=1)
        weights = counts.scaled(self._to_weight)
        goal = RulesGoal(self._wanted, total * self._to_weight)
        kept = weights.worth_keeping(len(rules), goal, self._least)
        reason = None
        if goal.shortfall(weights.of(kept)[:, None])[0]:
            reason = _unmet(goal, weights.of(kept))
            kept = []
        counted = []
        for position, rule in enumerate(kept):
            events, others = weighing.weights(counts.of([rule])[:2]).tolist()
            added = weighing.weights(counts.of([rule], kept[:position])[:2]).tolist()
            counted.append(
                CountedRule(
                    tests=rules[rule],
                    events=events,
                    others=others,
                    added_events=added[0],
                    added_others=added[1],
                )
            )
        tp, fp = weighing.weights(counts.of(kept)[:2]).tolist()
        fn, tn = weighing.weights((total - counts.of(kept))[:2]).tolist()
        row_weights = weights_of_cells(self._population.outcome.evidence, self._event)
        is_cost = self._wanted.metric == "cost"
        # Adding zero turns -0.0 into 0.0.
        value = float(goal.value(weights.of(kept))) * (-1 if is_cost else 1) + 0.0
        # Each engine adds up the costs in its own order.
        value, of_nothing = (float(f"{n:.12g}") for n in (value, 0.0 - goal.value(0 * total)))
        used = {test.column.name for rule in counted for test in rule.tests}
        seen = {name: each for name, each in held.seen.items() if name in used}
        return RulesFinding(
            rules=counted,
            event=self._event,
            options=self._options.flagging,
            value=None if reason else value,
            confusion=Confusion(tp=tp, fp=fp, fn=fn, tn=tn, row_weights=row_weights),
            dropped=weighing.weights(self._population.unlabelled[0]).item(),
            seen=seen,
            missing_share=min(held.missing, sum(each.missing for each in seen.values())),
            cost_of_nothing=of_nothing if is_cost else None,
            reason=reason,
        )


def _entity_numbers(sample: HeldRows, entity: Column) -> Array:
    values = sample.values[entity]
    # Empty text names nobody.
    is_nobody = np.append(values.keys == "" if entity.type.textual else [False] * len(values), True)
    return np.where(is_nobody.astype(bool)[values.rank], NO_ENTITY, values.rank)


def _unmet(goal: RulesGoal, nearest: Array) -> str:
    rows = float(nearest[:2].sum())
    if not rows:
        return "the search found no rule that beats chance within the limits"
    names = dict.fromkeys(["precision", "recall", *goal.wanted.least])
    figures = ", ".join(f"{n} {share_text(float(goal.measure(n, nearest)))}" for n in names)
    return (
        f"the search found none within the limits; the nearest flag {count_text(rows)} rows, with "
        f"{figures}; more rules or conditions may help"
    )
