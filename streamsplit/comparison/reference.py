"""A comparison as `check` and `predict` see it: its segments, and each side of them."""

import math
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from streamsplit.check.entry import Check
from streamsplit.check.reference import (
    Metrics,
    Observed,
    Reference,
    ReferencePart,
    RowSet,
    values_of,
)
from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.segment import (
    Cell,
    Cells,
    Change,
    middle,
    pooled,
    sample_sizes,
    shares_of,
)
from streamsplit.comparison.sum_cells import SumCell, design_effect, sum_cells
from streamsplit.comparison.text import comparison_view
from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.display.view import View
from streamsplit.evidence.student import Z
from streamsplit.predict.unseen import UnseenRows
from streamsplit.stats.estimates import Estimate
from streamsplit.stats.leaks import parts_leak
from streamsplit.table.products import DD, YY, D
from streamsplit.values.conditions import Condition, Fork, Route, first_passed

_METRICS = ("baseline_mean", "other_mean", "difference", "rate_effect", "mix_effect", "recurrence")
_OF_TOTALS = (
    "baseline_total",
    "other_total",
    "difference",
    "relative",
    "rate_effect",
    "volume_effect",
    "recurrence",
)


def unseen_rows_of(finding: ComparisonFinding) -> UnseenRows:
    """Leads a row to the first feature that asks it about a value which was never seen."""
    columns = finding.columns
    route = finding.root.route_to_unseen(finding.seen, lambda _, column: columns.index(column))
    return UnseenRows(route, dict(enumerate(columns)))


def comparison_reference(finding: ComparisonFinding) -> Reference:
    """Builds the reference that a check of a comparison uses.

    Its route numbers the baseline's segments, then the other side's, then the rest.
    """
    leaves = finding.leaves
    size = len(leaves)
    between = finding.between
    sides = [Condition(between, among=(side,)) for side in finding.sides]
    branches = [(test, finding.route(size * side)) for side, test in enumerate(sides)]
    route = Fork((*branches, (Condition(between, missing=True), 2 * size)))

    def part(leaf: int, numbers: list[int], cell: Cell) -> ReferencePart:
        label = f"leaf {leaf}: {finding.labels[leaf]}"
        return ReferencePart(label, numbers, _tally(finding, cell), finding.event or 0)

    def on_a_side(onward: Route) -> Route:
        both = Condition(between, among=finding.sides)
        return Fork(((both, onward), (Condition(between, missing=True), None)))

    features = range(len(finding.columns))
    tallies = [_tally(finding, pooled(leaf.cells)) for leaf in leaves]
    lacking = first_passed(list(map(Condition.only_missing, finding.columns)), features)
    to_unseen = unseen_rows_of(finding).route
    return Reference(
        outcome=finding.fit_info.outcome,
        route=route,
        parts=[part(i, [i, size + i], pooled(leaf.cells)) for i, leaf in enumerate(leaves)],
        cells=[
            part(i, [size * side + i], leaf.cells[side])
            for side in range(2)
            for i, leaf in enumerate(leaves)
        ],
        measure=lambda now: _metrics(finding, _cells_of(finding, now), now.outcome),
        describe=partial(_part_fields, finding),
        view=partial(_entry_view, finding),
        metric_names=_OF_TOTALS if finding.is_total else _METRICS,
        headlines=("relative" if finding.is_total else "difference", "recurrence"),
        is_summed=finding.is_summed,
        per=finding.per,
        fitted=values_of(
            _metrics(finding, [leaf.cells for leaf in leaves], finding.fit_info.outcome)
        ),
        dropped=[2 * size],
        dropped_because=f"as none has {between.name} = {' or '.join(finding.side_texts)}",
        missing=RowSet(on_a_side(lacking), features),
        unseen=RowSet(on_a_side(to_unseen), features if to_unseen else ()),
        missing_then=min(1.0, sum(finding.seen[c.name].missing for c in finding.columns)),
        expecting=None,
        choices=size - 1,
        categories=sum(len(finding.seen[c.name].categories or ()) for c in finding.columns),
        leak="a segment's feature" if parts_leak(finding.fit_info.outcome, tallies) else None,
        needs_skill=size > 1,
    )


def _tally(finding: ComparisonFinding, cell: Cell) -> Tally:
    if finding.event is None:
        return Tally(cell.rows, [], cell.mean, cell.std)
    # The file does not tell the other classes apart, so one of them stands for all.
    counts = [0.0] * len(finding.fit_info.outcome.classes)
    events = (cell.mean or 0.0) * cell.rows
    counts[finding.event - 1] = cell.rows - events
    counts[finding.event] = events
    return Tally(cell.rows, counts)


def _cells_of(finding: ComparisonFinding, now: Observed) -> list[Cells]:
    assert now.cells
    sums = now.cells.sums
    size = len(finding.leaves)
    effect = 1.0
    if clusters := sums.clusters:
        centres = [cell.mean or 0.0 for side in range(2) for cell in _side(finding, side)]
        by_side = clusters.merged(clusters.part // size, np.array(centres))
        if now.cells.entity_products is None:
            effect = by_side.difference_effect(finding.event)
        else:
            effect = design_effect(by_side, now.cells.entity_products, not finding.is_total)
    products = now.cells.products

    def cell(position: int, tally: Tally) -> Cell:
        if products is not None:
            return SumCell.counted(tally.rows, products[:, position], sums.row_weight(), effect)
        if not tally.rows:
            return Cell(tally.rows, None, 0.0, 1.0)
        alone = replace(sums, clusters=None).in_part(position)
        if finding.event is None:
            return Cell(tally.rows, tally.mean, tally.std or 0.0, alone.row_weight() * effect)
        share = alone.share(alone.is_class(finding.event))
        rate = share.value or 0.0
        std = math.sqrt(rate * max(1 - rate, 0))
        return Cell(tally.rows, rate, std, share.row_weight * effect)

    cells = list(map(cell, range(2 * size), now.cells.tallies))
    return list(zip(cells[:size], cells[size:], strict=True))


def _side(finding: ComparisonFinding, side: int) -> list[Cell]:
    return [leaf.cells[side] for leaf in finding.leaves]


def _metrics(finding: ComparisonFinding, now: list[Cells], outcome: Outcome) -> Metrics:
    """Returns the metrics of the cells `now`, whose rows' weights are in `outcome`."""
    whole = finding.changes(now, outcome)[0]
    then = _pattern(finding, [leaf.cells for leaf in finding.leaves], finding.fit_info.outcome)
    level, size = ("total", "volume") if finding.is_total else ("mean", "mix")
    return {
        f"baseline_{level}": Estimate(whole.level[0]),
        f"other_{level}": Estimate(whole.level[1]),
        "difference": Estimate(whole.difference, whole.interval),
        **({"relative": _relative_total(whole, now)} if finding.is_total else {}),
        "rate_effect": Estimate(whole.rate_effect),
        f"{size}_effect": Estimate(whole.size_effect),
        "recurrence": _recurrence(then, _pattern(finding, now, outcome)),
    }


def _excess_variance(cells: Cells, whole: Change) -> float:
    """Returns the variance of a segment's total beyond the whole's proportion, in baselines."""
    assert whole.total
    before, after = (cell.products[YY] for cell in sum_cells(cells))
    return (after + (whole.total[1] / whole.total[0]) ** 2 * before) / whole.total[0] ** 2


def _relative_total(whole: Change, segments: list[Cells]) -> Estimate:
    if whole.relative is None:
        return Estimate(None)
    return Estimate.normal(whole.relative, sum(_excess_variance(c, whole) for c in segments))


def _pattern(
    finding: ComparisonFinding, cells: list[Cells], outcome: Outcome
) -> list[tuple[float, float]]:
    """Returns what sets the segments apart, as pairs of an effect and its variance.

    Those are each one's rate effect beyond that of a change which all share, and its mix effect.
    Of a total it is the change beyond the whole's proportion, as a share of the baseline's total.
    """
    whole, segments = finding.changes(cells, outcome)
    if whole.rate_effect is None or len(segments) < 2:
        return []
    if whole.total:
        if (relative := whole.proportion) is None:
            return []
        return [
            (
                (s.effect - relative * (s.level[0] or 0.0)) / whole.total[0],
                _excess_variance(c, whole),
            )
            for s, c in zip(segments, cells, strict=True)
        ]
    sizes = sample_sizes(whole, outcome)
    if finding.is_summed:
        sides = np.sum([[cell.products for cell in sum_cells(pair)] for pair in cells], axis=0)
        sizes = (sides[:, D] ** 2 / sides[:, DD]).tolist()
    pattern = []
    for segment in segments:
        shares = shares_of(segment, whole)
        share = sum(shares) / 2
        low, high = segment.interval or (0.0, 0.0)
        excess = 0.0 if segment.difference is None else segment.difference - whole.rate_effect
        pattern.append((share * excess, (share * (high - low) / (2 * Z)) ** 2))
        scatter = sum(s * (1 - s) / size for s, size in zip(shares, sizes, strict=True))
        level = middle(segment.mean) - middle(whole.mean) if any(segment.rows) else 0.0
        pattern.append((segment.mix_effect or 0.0, level**2 * scatter))
    return pattern


def _recurrence(then: list[tuple[float, float]], now: list[tuple[float, float]]) -> Estimate:
    """Returns the slope of the pattern now on the pattern then: 1 if it fully recurs, 0 if not."""
    size = sum(effect**2 for effect, _ in then)
    if not size or not now:
        return Estimate(None)
    pairs = [(was / size, current) for (was, _), current in zip(then, now, strict=True)]
    slope = sum(weight * effect for weight, (effect, _) in pairs)
    return Estimate.normal(slope, sum(weight**2 * variance for weight, (_, variance) in pairs))


def _part_fields(finding: ComparisonFinding, now: Observed) -> list[dict[str, Any]]:
    then = finding.own_changes()[1]
    found = finding.changes(_cells_of(finding, now))[1]
    return [
        change.figures() | {"difference_then": earlier.difference}
        for change, earlier in zip(found, then, strict=True)
    ]


def _entry_view(finding: ComparisonFinding, entry: Check) -> View:
    fit_info = replace(finding.fit_info, outcome=entry.outcome)
    return comparison_view(replace(finding, fit_info=fit_info, days=None), *changes_in(entry))


def changes_in(entry: Check) -> tuple[Change, list[Change]]:
    """Returns the whole change and each segment's, from a check entry that has labels."""
    names = {field.name for field in fields(Change)}
    blank: dict[str, Any] = (
        {"mean": [None, None], "mix_effect": None} if entry.reference.is_summed else {}
    )

    def change(figures: dict[str, Any]) -> Change:
        return Change(**blank | {name: figures[name] for name in names & figures.keys()})

    segments = list(map(change, entry.parts))
    metrics = entry.metrics
    level = "total" if segments[0].total else "mean"
    pairs = {level: [metrics[f"{side}_{level}"] for side in ("baseline", "other")]}
    for name in ("rows", *["per_total"] * (entry.reference.per is not None)):
        pairs[name] = [sum(part[name][side] for part in entry.parts) for side in range(2)]
    return change(metrics | pairs | {"interval": entry.intervals.get("difference")}), segments
