"""One feature's bins as `check` and `predict` see them."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from streamsplit.bins.layout import BinLayout
from streamsplit.bins.text import bin_labels
from streamsplit.bins.woe import Bin, WoeTotals
from streamsplit.check.reference import (
    Metrics,
    Observed,
    Reference,
    ReferencePart,
    RowSet,
    values_of,
)
from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.predict.unseen import UnseenRows
from streamsplit.stats.estimates import Estimate
from streamsplit.stats.leaks import parts_leak
from streamsplit.stats.ranking import ranking
from streamsplit.stats.sums import PartSums
from streamsplit.table.seen import Seen
from streamsplit.values.conditions import Condition, Fork, first_passed
from streamsplit.values.types import Array


def bins_unseen_rows(layout: BinLayout) -> list[UnseenRows]:
    names = None
    if not layout.has_ranges:
        names = (*(name for group in layout.groups for name in group), *layout.all_specials)
    unseen_test = Seen(float(layout.missing_bin is not None), names).unseen_test(layout.column)
    return (
        []
        if unseen_test is None
        else [UnseenRows(first_passed([unseen_test], [0]), {0: layout.column})]
    )


def bins_reference(
    layout: BinLayout, bins: Sequence[Bin], outcome: Outcome, event: int, drops_missing: bool
) -> Reference:
    never_seen = len(bins)
    # Missing values that have no bin get a number of their own, so that they can be counted.
    lacking = never_seen - 1 if layout.has_missing else never_seen + 1
    missing_bin = layout.missing_bin
    unseen = [never_seen, lacking] if missing_bin is None and not drops_missing else [never_seen]
    route = Fork(((Condition.only_missing(layout.column), lacking), *layout.route().branches))
    parts = [
        ReferencePart(
            label,
            sorted({number, lacking}) if number == missing_bin else [number],
            Tally.of_classes(entry.counts),
            event,
        )
        for number, (label, entry) in enumerate(zip(bin_labels(layout), bins, strict=True))
    ]
    no_rows = Tally.of_classes([0] * len(outcome.classes))
    parts.append(ReferencePart("(never seen)", unseen, no_rows, event))
    risk = -np.array([*(entry.woe or 0.0 for entry in bins), 0.0])
    measure = partial(_metrics, risk, event)
    missing_then = bins[-1].share if layout.has_missing else layout.merged_missing_share
    tallies = [part.tally for part in parts]
    categories = sum(map(len, layout.groups))
    return Reference(
        outcome=outcome,
        route=route,
        parts=parts,
        measure=measure,
        metric_names=("iv", "auc", "gini", "ks"),
        headlines=("auc", "iv"),
        fitted=values_of(measure(Observed.of_own_rows(outcome, tallies))),
        dropped=[lacking] if drops_missing else [],
        missing=RowSet(route, [lacking]),
        unseen=RowSet(route, unseen),
        missing_then=None if drops_missing else missing_then,
        feature=layout.column.name,
        choices=max(len(bins), categories) - 1,
        categories=categories,
        leak=layout.column.name if parts_leak(outcome, tallies) else None,
        needs_skill=len(outcome.classes) == 2,
    )


def _metrics(risk: Array, event: int, now: Observed) -> Metrics:
    """Returns the IV, AUC, Gini and KS of new rows.

    `risk` (parts,) is by the saved WoE, so that a reversal shows, as it cannot in the IV.
    """
    if len(now.outcome.classes) != 2:
        return dict.fromkeys(("iv", "auc", "gini", "ks"), Estimate(None))
    sums = now.sums
    is_event = sums.is_class(event)
    counts = [[tally.rows - tally.counts[event], tally.counts[event]] for tally in now.tallies]
    row_weights = list(map(now.outcome.evidence.of_class, (1 - event, event)))
    iv = WoeTotals.of(counts, 1, row_weights).total_iv(counts)
    found = Estimate(None) if iv is None else _with_interval(iv, np.array(counts), sums, is_event)
    return {"iv": found, **ranking(risk, sums, event, ~is_event)}


def _with_interval(iv: float, counts: Array, sums: PartSums, is_event: Array) -> Estimate:
    """Gives an IV its interval, by the delta method, from `counts` (parts, 2)."""
    masks = (~is_event, is_event)
    sizes = counts / np.array(list(map(sums.row_weight, masks)))
    totals = sizes.sum(axis=0)
    # A part with one class is padded.
    shares = np.where(sizes.all(axis=1, keepdims=True), sizes, sizes + 0.5) / totals
    ratios = shares / shares[:, ::-1]
    slopes = np.log(ratios) + 1 - 1 / ratios
    slopes = (slopes - (sizes / totals * slopes).sum(axis=0)) / counts.sum(axis=0)
    influence = slopes[:, [0]] * masks[0] + slopes[:, [1]] * masks[1]
    error = math.sqrt(sums.variance(influence))
    # Chance alone adds about this much, so the truth is more likely below than above.
    freedom = int(sizes.any(axis=1).sum()) - 1
    excess = freedom * float((1 / totals).sum()) * sums.effect(influence)
    return Estimate.within(iv, lambda z: [max(iv - excess - z * error, 0.0), iv + z * error])
