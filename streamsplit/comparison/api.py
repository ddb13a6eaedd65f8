"""The segments that explain a difference."""

import math
from typing import Any, Unpack

from streamsplit import limits
from streamsplit.check.requirements import requirements_for_a_fit
from streamsplit.comparison.days import DAY_NAME
from streamsplit.comparison.find import SEPARATION, SegmentFinder
from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.gauge import Gauge
from streamsplit.comparison.mean_gauge import MeanGauge
from streamsplit.comparison.model import Comparison
from streamsplit.comparison.sides import settle_sides
from streamsplit.comparison.sum_gauge import sum_gauge
from streamsplit.comparison.target import SidedTarget
from streamsplit.display.outcomes import Classes
from streamsplit.errors import UsageError, flag, warn
from streamsplit.keywords import public
from streamsplit.model.holdout import validated
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import CompareOptions, Names, Settings, as_names, check_number
from streamsplit.search.targets import EventTarget, NumberTarget
from streamsplit.search.terms import Listed
from streamsplit.table import vetting
from streamsplit.table.opening import Table, chosen_features, find_columns, open_table
from streamsplit.table.population import Population, count_population
from streamsplit.table.sample_size import with_evidence
from streamsplit.tree.flags import with_flags
from streamsplit.values.conditions import Condition


@public
def compare(
    source: Any,
    target: str,
    between: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    baseline: Any = None,
    other: Any = None,
    positive: Any = None,
    per: str | None = None,
    total: bool = False,
    max_depth: int = 3,
    max_leaves: int | None = None,
    alpha: float = 0.05,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Finds the few segments that account for the target's difference between two sides.

    The column `between` tells the sides apart; if it has more than two values, name two as
    `baseline` and `other`. A target of numbers is compared by its mean, and one of classes by the
    rate of `positive`. `alpha` is about the chance of a split where no segment differs, and a
    segment has at least 100 rows unless `min_leaf` says otherwise.

    With `total` the target's sum is compared, and with `per` that sum over the sum of this column.
    """
    settings = Settings.of(options)
    requirements = requirements_for_a_fit(settings)
    check_number("max_depth", max_depth, 0, limits.TREE_DEPTH, whole=True)
    check_number("max_leaves", max_leaves, 1, whole=True)
    check_number("alpha", alpha, 1e-100, 1)
    if max_depth is None or alpha is None or len(as_names(between)) != 1:
        raise UsageError(
            f"{flag('--max-depth')}, {flag('--alpha')} and {flag('--between')} each take one value"
        )
    if per is not None and total:
        raise UsageError(f"give {flag('--per')} or {flag('--total')}, not both")
    is_summed = per is not None or bool(total)
    if is_summed and (positive is not None or target in settings.categorical):
        raise UsageError(
            f"{flag('--per')} and {flag('--total')} add up a target of numbers, which has no "
            f"classes; make one of 0 and 1 with {flag('--query')}"
        )
    with open_table(
        source,
        settings,
        target,
        chosen_features(features),
        exclude=[*as_names(exclude), *as_names(between), *as_names(per)],
        by=between,
        numeric=is_summed or (None if positive is None else False),
        amounts=as_names(per),
        amount_role="divisor",
        many_rounds=True,
        spare=DAY_NAME if is_summed else None,
    ) as opened:
        if opened.by[0].index in find_columns(opened.source, features):
            raise UsageError(f"{opened.by[0].name!r} tells the sides apart; it can be no feature")
        divisor = next(iter(opened.amounts.values()), None)
        taken = [opened.target.index, opened.by[0].index, *find_columns(opened.source, features)]
        if divisor and divisor.index in taken:
            raise UsageError(
                f"{divisor.name!r} is the divisor; it can be no target, side or feature"
            )
        if not opened.features:
            raise UsageError("there is no feature to make segments of")
        table, sides, all_rows = settle_sides(opened, baseline, other, is_summed)
        population = count_population(table, tests=[Condition(sides.column, among=sides.values)])
        vetting.warn_of_ids(table, population.job.rows)
        gauge: Gauge
        event = days = None
        if is_summed:
            gauge = sum_gauge(table, population, sides)
            days = gauge.days
        else:
            sided = _sided_target(table, population, sides, positive)
            event = sided.inner.event if isinstance(sided.inner, EventTarget) else None
            gauge = MeanGauge(table, with_evidence(table, population, sides, event), sided)
        finder = SegmentFinder(table, gauge, alpha)
        root = finder.grow(max_depth, max_leaves or math.inf)
        dropped = all_rows - sum(cell.rows for cell in root.cells)
        if population.weighing.gives_integers:
            dropped = round(dropped)
        else:
            # The engine's plain sum rounds, and each engine in its own way.
            dropped = float(f"{dropped:.9g}") if dropped > 1e-9 * all_rows else 0.0
        finding = ComparisonFinding(
            root=root,
            fit_info=FitInfo.of(table, gauge.population.outcome),
            between=sides.column,
            sides=sides.values,
            event=event,
            dropped=dropped,
            seen=with_flags(finder.seen, root, table.engine),
            per=divisor.name if divisor else None,
            is_total=bool(total),
            days=(days.column.name, days.of_sides) if days else None,
        )
        comparison = Comparison(finding)
        _warn_of_separation(comparison)
        return validated(comparison, opened, requirements)


def _sided_target(
    table: Table, population: Population, sides: Listed, positive: Any
) -> SidedTarget:
    inner = population.job.scope.target
    outcome = population.outcome
    if isinstance(outcome, Classes):
        if positive is None:
            *others, events = population.totals[:, 0].tolist()
            vetting.refuse_unlikely_event(outcome, events, sum(others))
            vetting.warn_of_guessed_event(outcome)
        inner = EventTarget(table.target, inner.count, outcome.classes, outcome.position(positive))
    assert isinstance(inner, EventTarget | NumberTarget)
    is_weighted = outcome.weighted and inner.count.factor is not None
    return SidedTarget(table.target, inner.count, inner, sides, is_weighted)


def _warn_of_separation(comparison: Comparison) -> None:
    """Warns if the segments only tell the two sides apart.

    One feature may need two cuts for that, as the day of the month does across a month's end.
    """
    totals = comparison.rows
    gaps = [
        segment.rows[0] / totals[0] - segment.rows[1] / totals[1] for segment in comparison.segments
    ]
    if sum(map(abs, gaps)) / 2 >= SEPARATION:
        warn(
            f"the segments only tell the two sides apart; leave out the feature that does so "
            f"(among {', '.join(comparison.features)}) with {flag('--exclude')}"
        )
