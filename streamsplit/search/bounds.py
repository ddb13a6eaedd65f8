"""Proof that a bucket cannot hold the best cut.

For a cut inside a bucket, the left side's sums lie in the box between `left` and `left + inside`.
Mass is concave in those sums, so nothing in the box has less of it than the least corner. Each
function gives a lower bound on the two sides' mass, however the rows inside are shared out.
"""

import itertools
from collections.abc import Callable

import numpy as np

from streamsplit.search.targets import NumberTarget
from streamsplit.values.types import Array

# k classes have 2**k corners, and chords take k masses of k classes. Past these, each costs more
# than the rows that it would prune.
_MOST_FOR_CORNERS = 3
_MOST_FOR_CHORDS = 64


def least_class_mass(
    mass: Callable[[Array], Array], left: Array, inside: Array, right: Array
) -> Array:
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
    # of the chord from a side to that side with a whole bucket's worth of class k.
    rows = inside.sum(axis=0)
    for k in range(classes):
        rises = []
        for side, base in zip((left, right), bases, strict=True):
            far = side.copy()
            far[k] += rows
            rises.append(mass(far) - base)
        least += np.minimum(*rises) * (inside[k] / rows)
    return np.asarray(least)


def least_entropy(
    entropy: Callable[[Array], Array], left: Array, inside: Array, right: Array
) -> Array:
    """Returns a lower bound on the entropy mass of any split inside each bucket.

    Entropy is a sum over classes, which gives a close bound at a small cost for any number. With
    f(c) = c ln c, a side's mass is f(rows) - sum of f(class). The first lies above its tangent, and
    each of the others above its chord over the bucket's rows of that class.
    """
    if len(inside) <= _MOST_FOR_CORNERS:
        return least_class_mass(entropy, left, inside, right)
    rises = []
    for side in (left, right):
        with np.errstate(all="ignore"):
            chord = np.where(side > 0, side * np.log1p(inside / side), 0)
            rise = inside * (np.log(side.sum(axis=0) / (side + inside)) + 1) - chord
        # Rows added to a side never lower its mass. fmax passes over the NaN of no rows.
        rises.append(np.fmax(rise, 0))
    return np.asarray(entropy(left) + entropy(right) + np.minimum(*rises).sum(axis=0))


def least_squared_error(left: Array, inside: Array, right: Array) -> Array:
    """Returns a lower bound on the squared-error mass of any split inside each bucket.

    A side's mass is -total²/rows, so the box has two dimensions and four corners.
    """
    rows, above, below, squares = inside

    def explained(side: Array, more_rows: Array | float, more_total: Array) -> Array:
        total = side[NumberTarget.ABOVE] - side[NumberTarget.BELOW] + more_total
        count = side[NumberTarget.ROWS] + more_rows
        mean = np.divide(total, count, out=np.zeros_like(total), where=count > 0)
        return np.where(count > 0, total * mean, np.inf)

    with np.errstate(over="ignore"):
        corners = np.array(
            [
                [explained(left, taken, one), explained(right, rows - taken, other)]
                for taken in (0.0, rows)
                for one, other in ((above, -below), (-below, above))
            ]
        )
        together = corners.sum(axis=1).max(axis=0)
    # At a slot's ends a corner has no rows and so no bound. But a side never explains more than
    # its own sum of r² (Cauchy and Schwarz).
    most = np.array([left[NumberTarget.SQUARES], right[NumberTarget.SQUARES]]) + squares
    apart = np.minimum(corners.max(axis=0), most).sum(axis=0)
    return np.asarray(-np.minimum(together, apart))
