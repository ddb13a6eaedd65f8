"""An engine's shortlist of the splits that may be best, and the choice among them.

The engine only bounds and discards. What is left is scored here as any other edge or category is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from streamsplit.search.categories import category_cuts
from streamsplit.search.job import Job
from streamsplit.search.key import Key
from streamsplit.search.probes import Scope
from streamsplit.search.ranges import Ranges
from streamsplit.search.splits import SplitGoal, SplitObjective
from streamsplit.search.sweep import Edges, Sweep
from streamsplit.search.targets import of_slots
from streamsplit.search.two_way import BEATEN, Cut
from streamsplit.values.types import Array, Column, Plain


@dataclass(frozen=True)
class Shortlist:
    """One feature's lines: the edges that may be best or, if it has no order, its categories."""

    slots: Array
    """(listed,): those in which the feature may be the best."""
    varies: Array
    """(listed,): whether it has two values there."""
    position: Array
    """(lines,): each line's place in `slots`. Lines are in order of that, and then of x or name."""
    amounts: Array
    """(amounts, labels, lines): of the rows left of the edge, or of those in the category."""
    lower: Array
    upper: Array
    """(lines,): the carrier values beside the edge, or the category's place in its list."""


@dataclass(frozen=True)
class FeatureScreen:
    """What an engine found of one feature."""

    present: Array
    missing: Array
    """(amounts, labels, slots): of the rows that have an x, and of those that lack one."""
    shortlist: Shortlist | None
    """None if another feature beats it in every slot."""


@dataclass(frozen=True)
class Screening:
    """Asks for the shortlists of some features."""

    scope: Scope
    totals: Array | None
    """As `Job` has them."""
    goal: SplitGoal
    columns: Sequence[Column]
    categories: Mapping[Column, Sequence[Plain]]
    """For each feature without order, all its categories in order of name."""
    key_of: Callable[[Column], Key]
    """Fits a bucket map, which takes a sample."""
    rivals: bool
    """Whether only the best feature of each slot matters."""
    is_last: bool
    """Whether these features are not expected to be asked about again."""


@runtime_checkable
class Screener(Protocol):
    """An engine that holds the rows, and so can discard most splits by itself."""

    def screen(self, screening: Screening) -> dict[Column, FeatureScreen]:
        """Leaves out the features that it cannot serve. May raise `UnlistedError`."""


def screen(job: Job, screening: Screening) -> dict[Column, FeatureScreen]:
    """Has the job's engine screen the features that it can, which may be none."""
    if not screening.columns or not isinstance(job.counter, Screener):
        return {}
    with job.counting():
        found = job.counter.screen(screening)
    if found:
        first = next(iter(found.values()))
        slots = np.arange(job.scope.slots)
        job.check_totals(job.scope.target.fold(first.present + first.missing, slots))
    return found


def screened_cuts(
    screening: Screening,
    found: Mapping[Column, FeatureScreen],
    rows_per_count: Array,
    floor: Array | None,
) -> dict[Column, list[Cut]]:
    """Returns each feature's best cut of each slot.

    With a `floor`, which is (slots,) and is lifted in place, a cut that falls below it is `BEATEN`.
    """
    slots = screening.scope.slots
    cuts = dict.fromkeys(found, [BEATEN] * slots)
    listed = [(column, own, own.shortlist) for column, own in found.items() if own.shortlist]
    cuts |= {column: [BEATEN] * slots for column, _, _ in listed}
    if ordered := [entry for entry in listed if entry[0].has_order]:
        for column, slot, cut in _edge_cuts(screening, ordered, floor):
            cuts[column][slot] = cut
    for column, own, shortlist in listed:
        if not column.has_order:
            best = _category_cuts(screening, (column, own, shortlist), rows_per_count, floor)
            for slot, cut in zip(shortlist.slots.tolist(), best, strict=True):
                cuts[column][slot] = cut
    return cuts


_Listed = tuple[Column, FeatureScreen, Shortlist]


def _objective(screening: Screening, listed: Sequence[_Listed], slots: Array) -> SplitObjective:
    """Makes one objective, whose slots are the listed ones of one feature after another."""
    target = screening.scope.target
    present = np.concatenate([own.present[..., lines.slots] for _, own, lines in listed], axis=-1)
    missing = np.concatenate([own.missing[..., lines.slots] for _, own, lines in listed], axis=-1)
    goal = replace(screening.goal, min_leaf=of_slots(screening.goal.min_leaf, slots))
    return goal.objective(target, target.fold(present, slots), target.fold(missing, slots))


def _edge_cuts(
    screening: Screening, listed: Sequence[_Listed], floor: Array | None
) -> list[tuple[Column, int, Cut]]:
    shortlists = [shortlist for _, _, shortlist in listed]
    sizes = [len(own.slots) for own in shortlists]
    starts = np.cumsum([0, *sizes])
    slots = np.concatenate([own.slots for own in shortlists])
    objective = _objective(screening, listed, slots)
    position = np.concatenate(
        [own.position + s for own, s in zip(shortlists, starts, strict=False)]
    )
    amounts = np.concatenate([own.amounts for own in shortlists], axis=-1)
    left = screening.scope.target.fold(amounts, slots[position])
    # The features' values differ in type, so their positions stand in for them.
    line = np.concatenate([np.arange(len(own.position)) for own in shortlists])
    sweep = Sweep(objective)
    if len(line):
        sweep.add(Edges(position, left, line, line))
    if floor is not None:
        np.maximum.at(floor, slots, np.maximum(sweep.best, objective.edgeless()))
    winners = sweep.winners()
    varies = np.concatenate([own.varies for own in shortlists]).tolist()
    feature = np.repeat(np.arange(len(listed)), sizes).tolist()
    found = []
    for i in objective.contenders(sweep, None if floor is None else floor[slots]):
        column, _, shortlist = listed[feature[i]]
        if winner := winners[i]:
            at = winner.lower
            winner = winner._replace(lower=shortlist.lower[at], upper=shortlist.upper[at])
        found.append((column, int(slots[i]), objective.best_cut(i, winner, varies[i], column.type)))
    return found


def _category_cuts(
    screening: Screening, listed: _Listed, rows_per_count: Array, floor: Array | None
) -> list[Cut]:
    column, _, shortlist = listed
    slots = shortlist.slots
    sums = screening.scope.target.fold(shortlist.amounts, slots[shortlist.position])
    names = np.array(screening.categories[column], object)[shortlist.lower]
    ranges = Ranges(shortlist.position, shortlist.lower, sums, names, names)
    own_floor = None if floor is None else floor[slots]
    objective = _objective(screening, [listed], slots)
    cuts = category_cuts(ranges, objective, None, rows_per_count[slots], own_floor)
    if floor is not None:
        floor[slots] = own_floor
    return cuts
