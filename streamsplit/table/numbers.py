"""Where a numeric target is centred, and the means and spreads of the branches it is cut into."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamsplit.errors import DataError, flag
from streamsplit.search.job import Job
from streamsplit.search.objective import EPSILON
from streamsplit.search.probes import Probe
from streamsplit.search.request import Groups
from streamsplit.search.targets import Amount, Moments, NumberTarget
from streamsplit.search.terms import IntegerPart
from streamsplit.table.crosstab import Summary
from streamsplit.values.conditions import Fork, Route, by_group, grafted
from streamsplit.values.types import EXACT_IN_DOUBLE, Array, Column

# Beyond this, a sum of squares times 2**52 would overflow.
_WIDEST_SPREAD = 1e140
# A sample may miss the far values. If they pass even this, round one notices.
_HEADROOM = 1024
# Each further measure gains about seven digits, and a double has sixteen.
_MOST_MEASURES = 3
# Routes to more groups than this make a scan slow.
_SLOTS_IN_A_SCAN = 256


def _multiplier(column: Column) -> float:
    """Returns the power of ten that makes a column's decimals whole, or else 1.

    Past 10**15 a double no longer holds a decimal's last digit.
    """
    scale = column.type.scale or 0
    return 10.0**scale if scale <= 15 else 1.0


def _is_past_doubles(column: Column, values: Array) -> bool:
    is_whole = column.type.family == "integer" or column.type.scale == 0
    return is_whole and bool(np.abs(values).max() >= EXACT_IN_DOUBLE)


def _round_centre(mean: Array, closeness: Array) -> Array:
    """Rounds a mean in binary, so that engines agree on it and integers stay exact."""
    step = np.ldexp(1.0, np.frexp(closeness)[1] - 1)
    with np.errstate(over="ignore"):
        centre = np.rint(mean / step) * step
    return np.where((closeness > 0) & np.isfinite(centre), centre, mean)


def number_target(
    column: Column, count: Amount, found: Summary, weights: Array, slot: Array, slot_counts: Array
) -> NumberTarget:
    """Builds a numeric target from a crosstab with one line for each slot that has a target."""
    if found.invalid.any():
        raise DataError(
            f"the target {column.name!r} is infinite in {found.invalid.sum():,.0f} rows; leave "
            f"them out with {flag('--where')}"
        )
    multiplier = _multiplier(column)
    if (found.greatest / 2 - found.least / 2).max() * multiplier > _WIDEST_SPREAD:
        raise DataError(f"the target {column.name!r} varies too widely for its variance to be held")
    centre = np.zeros(len(slot_counts))
    spread = np.zeros(len(slot_counts))
    spread[slot] = (found.greatest - found.least) * multiplier
    centre[slot] = np.clip(found.total / weights, found.least, found.greatest) * multiplier
    if multiplier > 1:
        centre = np.rint(centre)
    is_past_doubles = _is_past_doubles(column, np.concatenate([found.least, found.greatest]))
    if is_past_doubles:
        # The crosstab saw the values rounded.
        spread += 2 * IntegerPart.GRAIN
    # Even if one far value makes all of the spread, this is within the standard deviation of
    # ten billion rows.
    return NumberTarget(
        column,
        count,
        _round_centre(centre, spread / 2**17),
        spread,
        slot_counts,
        multiplier,
        is_past_doubles,
    )


def guessed_target(column: Column, sample: Array, rows: int) -> NumberTarget | None:
    multiplier = _multiplier(column)
    with np.errstate(all="ignore"):
        spread = np.ptp(sample, keepdims=True) * multiplier * _HEADROOM
    if not 0 < spread[0] < _WIDEST_SPREAD or _is_past_doubles(column, sample):
        return None
    centre = _round_centre(
        sample.mean(keepdims=True) * multiplier, sample.std(keepdims=True) * multiplier / 8
    )
    return NumberTarget(column, Amount(), centre, spread, np.array([float(rows)]), multiplier)


def centred_on(target: NumberTarget, mean: Array, std: Array, counts: Array) -> NumberTarget:
    """Centres the target for a tree's next level, whose slots have this `mean` and `std`."""
    # A mean past 2**53 is rounded, so the rows may all lie to one side of it.
    spread = std * target.multiplier + IntegerPart.GRAIN * target.is_past_doubles
    centre = _round_centre(mean * target.multiplier, spread / 8)
    return replace(target, centre=centre, spread=2 * spread, slot_rows=counts)


def branch_moments(
    job: Job, slots: Sequence[int], forks: Sequence[Fork], sums: Sequence[Array]
) -> list[Moments]:
    """Returns the branches' means and variances, for one split in each of some slots.

    The forks lead to the numbers of their branches. A branch that is far tighter than its slot has
    its variance lost in the slot's rounding. It is measured again, from its own mean.
    """
    target = job.scope.target
    assert isinstance(target, NumberTarget)
    sizes = [branches.shape[1] for branches in sums]
    first = np.cumsum([0, *sizes])
    parent = np.repeat(slots, sizes)
    every = np.concatenate(sums, axis=1)
    squares = np.repeat([branches[target.SQUARES].sum() for branches in sums], sizes)
    found = target.moments(every, parent, squares)
    mean = found.mean
    variance = found.variance
    trusted = found.trusted
    counts = target.rows(every)
    for _ in range(_MOST_MEASURES):
        doubtful = [i for i in range(len(slots)) if not trusted[first[i] : first[i + 1]].all()]
        for start in range(0, len(doubtful), _SLOTS_IN_A_SCAN):
            splits = doubtful[start : start + _SLOTS_IN_A_SCAN]
            again = np.concatenate(
                [first[i] + np.flatnonzero(~trusted[first[i] : first[i + 1]]) for i in splits]
            )
            place = dict(zip(again.tolist(), range(len(again)), strict=True))
            onward = {
                slots[i]: grafted(forks[i], {b: place.get(first[i] + b) for b in range(sizes[i])})
                for i in splits
            }
            # What the last measure cannot rule out.
            spread = np.sqrt(variance[again] + 64 * EPSILON * squares[again] / counts[again])
            spread += IntegerPart.GRAIN * target.is_past_doubles
            closer = replace(
                target,
                count=target.count.in_slots(parent[again]),
                centre=mean[again] * target.multiplier,
                spread=2 * spread * target.multiplier,
                slot_rows=counts[again],
            )
            total = _measure(job, closer, onward)
            found = closer.moments(total, np.arange(len(again)), total[target.SQUARES])
            # A mean of 0 is otherwise only approached, sixteen digits at a time.
            is_zero = np.abs(found.mean) < 8 * EPSILON * np.abs(mean[again])
            mean[again] = np.where(is_zero, 0.0, found.mean)
            squares[again] = total[target.SQUARES]
            variance[again] = found.variance
            trusted[again] = found.trusted
    variance[~trusted] = 0
    return [Moments(mean[a:b], variance[a:b], trusted[a:b]) for a, b in itertools.pairwise(first)]


def _measure(job: Job, target: NumberTarget, onward: dict[int, Route]) -> Array:
    """Returns the sums of the slots that the routes from some of the job's slots lead to."""
    grouping = job.scope.grouping
    if isinstance(grouping, Groups):
        route = by_group(
            grouping.columns, {grouping.keys[slot]: rest for slot, rest in onward.items()}
        )
    else:
        route = grafted(grouping, onward)
    scope = replace(job.scope, target=target, grouping=route, slots=len(target.centre))
    return slot_sums(replace(job, scope=scope, totals=target.slot_rows[None]))


def slot_sums(job: Job) -> Array:
    [counted] = job.count_buckets([Probe(job.scope.target.column)])
    return np.asarray(counted.present)
