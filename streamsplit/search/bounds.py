"""Proof that a cell cannot hold the best cut.

Inside a cell the left counts lie in the box between `before` and `before + counts`. A split's mass
is concave in the left counts, so nothing in the box can save more than its best corner.
"""

import itertools

import numpy as np

from streamsplit.search.criteria import Mass
from streamsplit.search.ranges import run_starts
from streamsplit.search.scoring import Scorer
from streamsplit.search.sweep import slot_maxima
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array

_MOST_FOR_CORNERS = 3
_MOST_FOR_CHORDS = 64


def least_mass(mass: Mass, left: Array, inside: Array, right: Array) -> Array:
    """A lower bound on the two sides' mass, however the rows inside are shared between them."""
    classes = len(inside)
    if classes <= _MOST_FOR_CORNERS:
        corners = (np.array(c)[:, None] for c in itertools.product((0.0, 1.0), repeat=classes))
        masses = [mass(left + inside * c) + mass(right + inside * (1 - c)) for c in corners]
        return np.asarray(np.min(masses, axis=0))
    # Rows added to a side never lower its mass. That alone is a bound, though a loose one.
    bases = mass(left), mass(right)
    least = bases[0] + bases[1]
    if classes > _MOST_FOR_CHORDS:
        return np.asarray(least)
    # A concave function lies above its chords. A row of class k therefore adds at least the slope
    # of the chord from a side to that side with a whole cell's worth of class k.
    rows = inside.sum(axis=0)
    for k in range(classes):
        rises = []
        for side, base in zip((left, right), bases, strict=True):
            far = side.copy()
            far[k] += rows
            rises.append(mass(far) - base)
        least += np.minimum(*rises) * (inside[k] / rows)
    return np.asarray(least)


def most_saving(scorer: Scorer, cells: Windows) -> Array:
    """An upper bound for the admissible edges in each cell, its two ends included."""
    slot, inside = cells.slot, cells.counts
    left = cells.before
    right = np.maximum(scorer.of_slots(scorer.present, slot) - left - inside, 0)
    missing = scorer.of_slots(scorer.missing, slot)
    placements = [(left, right + missing)]
    if scorer.has_missing.any():
        placements.append((left + missing, right))
    bound = np.full(len(cells), -np.inf)
    for one, other in placements:
        saving = scorer.parent[slot] - least_mass(scorer.mass, one, inside, other)
        largest_small_side = np.minimum(one.sum(axis=0), other.sum(axis=0)) + inside.sum(axis=0)
        saving[largest_small_side < scorer.min_leaf] = -np.inf
        np.maximum(bound, saving, out=bound)
    return bound


def best_edges(scorer: Scorer, cells: Windows) -> tuple[Array, Array]:
    """Per slot, the best saving between cells, and the cell just right of the first such edge."""
    slots = len(scorer.rows)
    index = np.flatnonzero(cells.joined)
    slot = cells.slot[index]
    saving = scorer.savings(slot, cells.before[:, index]).max(axis=1)
    best = slot_maxima(slot, saving, slots)
    near = index[(saving > -np.inf) & (saving >= (best - scorer.tolerance)[slot])]
    near = near[run_starts(cells.slot[near])]
    where = np.full(slots, len(cells))
    where[cells.slot[near]] = near
    return best, where


def survivors(scorer: Scorer, cells: Windows, best: Array, where: Array, floor: Array) -> Array:
    """True for the cells that might hold the winner. `floor` is a saving known to be reachable."""
    slot = cells.slot
    tolerance = scorer.tolerance[slot]
    bound = most_saving(scorer, cells)
    index = np.arange(len(cells))
    # Right of the incumbent a tie loses, so a cell there must be able to do better.
    hopeless_tie = (index > where[slot]) & (bound <= best[slot] + tolerance / 4)
    return np.asarray((bound > -np.inf) & (bound >= floor[slot] - 2 * tolerance) & ~hopeless_tie)
