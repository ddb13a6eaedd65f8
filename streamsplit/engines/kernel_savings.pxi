# What a split of one slot can save, to within a margin: enough to discard, and never to choose.
# search/criteria.py has the scores that choose, and search/bounds.py the proofs of these bounds.
#
# A `tally` is what a table holds for some rows: each label's fields. `sums` are those of the target.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, log, log1p

import numpy as np

cdef enum:
    # In the order of CRITERIA.
    ENTROPY = 0
    GINI = 1
    MISCLASSIFICATION = 2
    VARIANCE = 3
    # The sums of a numeric target, as in NumberTarget.
    ROWS = 0
    ABOVE = 1
    BELOW = 2
    SQUARES = 3
    MOST_FOR_CORNERS = 3
    LISTED_LOGS = 16384

CRITERIA = ("entropy", "gini", "misclassification", "variance")

cdef double[LISTED_LOGS] N_LOG_N
cdef void list_logs() noexcept:
    cdef int n
    for n in range(1, LISTED_LOGS):
        N_LOG_N[n] = n * log(n)
list_logs()


cdef struct Slot:
    # One feature in one slot.
    int criterion
    Py_ssize_t labels
    Py_ssize_t fields
    # The lengths of a tally, and of sums.
    Py_ssize_t cost
    Py_ssize_t width
    bint is_whole
    bint has_missing
    double square_scale
    # Tallies.
    const double* present
    const double* nothing
    # Sums. All but the first two are space to work in.
    double* missing
    double* total
    double* left
    double* inside
    double* right
    double* one
    double* other
    double* more
    double parent
    # Several times what a saving here or in Python can round by.
    double margin
    # A branch under the first size surely fails the limit, and one of the second surely meets it.
    double too_small
    double large_enough
    # A saving that some split of the slot reaches.
    double floor
    # The best saving of this feature's edges further left, and by how much a later one must pass it.
    double leader
    double lead


@cython.final
cdef class Scoring:
    """What makes a split good and admissible, and how a table's fields hold the amounts.

    `min_leaf` and `square_scale` are (slots,). The latter brings a numeric target's squares to the
    unit of its distances, squared, over its counts.
    """

    cdef Slot shared
    cdef bint drops_missing
    cdef bint is_multiway
    cdef const double[::1] min_leaf
    cdef const double[::1] square_scale
    cdef bint[MOST_AMOUNTS] split
    cdef Py_ssize_t amounts

    def __cinit__(
        self, criterion, Py_ssize_t labels, in_parts, const double[::1] min_leaf not None,
        const double[::1] square_scale not None, bint drops_missing, bint is_multiway,
    ):
        cdef Slot* shared = &self.shared
        shared.criterion = CRITERIA.index(criterion)
        is_numeric = shared.criterion == VARIANCE
        if list(in_parts[1:]) != [True, True] * is_numeric or not in_parts:
            raise ValueError("the amounts do not suit the criterion")
        if labels < 1 or is_numeric and labels != 2 or min_leaf.shape[0] != square_scale.shape[0]:
            raise ValueError("the labels or the slots are out of range")
        self.amounts = len(in_parts)
        for number in range(self.amounts):
            self.split[number] = in_parts[number]
        shared.labels = labels
        shared.fields = self.amounts + sum(in_parts)
        shared.cost = labels * shared.fields
        shared.width = 4 if is_numeric else labels
        shared.is_whole = not in_parts[0]
        self.min_leaf = min_leaf
        self.square_scale = square_scale
        self.drops_missing = drops_missing
        self.is_multiway = is_multiway

    cdef object prepare(self, Slot* slot):
        """Gives a call its own space, which lasts while the result is held."""
        cdef Py_ssize_t width = self.shared.width
        cdef double[::1] space = np.zeros(8 * width + self.shared.cost)
        slot[0] = self.shared
        slot.missing, slot.total = &space[0], &space[width]
        slot.left, slot.inside, slot.right = &space[2 * width], &space[3 * width], &space[4 * width]
        slot.one, slot.other, slot.more = &space[5 * width], &space[6 * width], &space[7 * width]
        slot.nothing = &space[8 * width]
        return space

    cdef void enter(
        self, Slot* slot, Py_ssize_t number, const double* tallies, double floor
    ) noexcept nogil:
        """Turns to a slot. `tallies` are those of its present rows and then of its missing ones."""
        cdef double rows
        cdef double room
        cdef Py_ssize_t kinds = 0
        cdef Py_ssize_t k
        slot.square_scale = self.square_scale[number]
        slot.present = tallies
        fold(slot, slot.nothing, tallies, slot.total)
        fold(slot, slot.nothing, slot.nothing if self.drops_missing else tallies + slot.cost, slot.missing)
        for k in range(slot.width):
            slot.total[k] += slot.missing[k]
            kinds += slot.total[k] > 0
        slot.has_missing = rows_of(slot, slot.missing) > 0
        slot.parent = mass_of(slot, slot.total)
        rows = rows_of(slot, slot.total)
        slot.margin = 1e-12 * (slot.total[SQUARES] if slot.criterion == VARIANCE else rows)
        if slot.criterion == ENTROPY and rows > 0:
            slot.margin += 1e-14 * rows * fabs(log(rows)) * (1 + slot.labels / 16.0)
        # Sums of weights round, so the limit gets room each side.
        room = 0 if slot.is_whole else 1e-10 * rows
        slot.too_small = self.min_leaf[number] - room
        slot.large_enough = self.min_leaf[number] + room
        slot.floor = floor
        slot.leader = -INFINITY
        # The lowest threshold wins a tie. That is used only where ties are many, and plain to see.
        slot.lead = -INFINITY
        if kinds == 1:
            slot.lead = 0
        elif slot.criterion == MISCLASSIFICATION:
            slot.lead = 0 if slot.is_whole else 32 * DBL_EPSILON * rows


cdef inline void fold(const Slot* slot, const double* low, const double* high, double* out) noexcept nogil:
    """Writes the sums of the rows between two running tallies."""
    cdef Py_ssize_t fields = slot.fields
    cdef Py_ssize_t k
    if fields == 1:
        for k in range(slot.labels):
            out[k] = high[k] - low[k]
    elif slot.criterion != VARIANCE:
        for k in range(slot.labels):
            out[k] = two_parts(low + 2 * k, high + 2 * k)
    else:
        out[ROWS] = out[SQUARES] = 0
        for k in range(2):
            out[ROWS] += high[0] - low[0] if slot.is_whole else two_parts(low, high)
            out[ABOVE + k] = two_parts(low + fields - 4, high + fields - 4)
            out[SQUARES] += two_parts(low + fields - 2, high + fields - 2) * slot.square_scale
            low += fields
            high += fields


cdef inline double two_parts(const double* low, const double* high) noexcept nogil:
    return max((high[0] - low[0]) + (high[1] - low[1]), 0)


cdef inline const double* plus(
    const Slot* slot, const double* one, const double* other, double* out
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(slot.width):
        out[k] = one[k] + other[k]
    return out


cdef inline double rows_of(const Slot* slot, const double* sums) noexcept nogil:
    cdef double rows = sums[0]
    cdef Py_ssize_t k
    for k in range(1, 1 if slot.criterion == VARIANCE else slot.labels):
        rows += sums[k]
    return rows


cdef inline double n_log_n(const Slot* slot, double n) noexcept nogil:
    if slot.is_whole and 0 <= n < LISTED_LOGS:
        return N_LOG_N[<Py_ssize_t>n]
    return n * log(n) if n > 0 else 0


cdef inline double mass_of(const Slot* slot, const double* sums) noexcept nogil:
    cdef double rows = rows_of(slot, sums)
    cdef double mass = 0
    cdef Py_ssize_t k
    if not rows > 0:
        return 0
    if slot.criterion == ENTROPY:
        for k in range(slot.labels):
            mass += n_log_n(slot, sums[k])
        return n_log_n(slot, rows) - mass
    if slot.criterion == GINI:
        for k in range(slot.labels):
            mass += sums[k] * (rows - sums[k])
        return mass / rows
    if slot.criterion == MISCLASSIFICATION:
        for k in range(slot.labels):
            mass = max(mass, sums[k])
        return rows - mass
    return -explained(sums, 0, 0)


cdef inline double explained(const double* side, double more_rows, double more_total) noexcept nogil:
    cdef double total = side[ABOVE] - side[BELOW] + more_total
    cdef double rows = side[ROWS] + more_rows
    return total * (total / rows) if rows > 0 else INFINITY


cdef double least_squared_error(const double* left, const double* inside, const double* right) noexcept nogil:
    cdef double together = 0
    cdef double on_left = 0
    cdef double on_right = 0
    cdef double one
    cdef double other
    cdef int corner
    for corner in range(4):
        one = explained(left, inside[ROWS] * (corner & 1), inside[ABOVE] if corner & 2 else -inside[BELOW])
        other = explained(right, inside[ROWS] * (~corner & 1), -inside[BELOW] if corner & 2 else inside[ABOVE])
        together = max(together, one + other)
        on_left = max(on_left, one)
        on_right = max(on_right, other)
    on_left = min(on_left, left[SQUARES] + inside[SQUARES])
    return -min(together, on_left + min(on_right, right[SQUARES] + inside[SQUARES]))


cdef inline double rise_of(
    const Slot* slot, const double* side, double rows, double mass, double inside, double added,
    Py_ssize_t k,
) noexcept nogil:
    """The least that a side's mass rises by `inside` rows of class k, among `added` rows in all."""
    cdef double far = rows + added
    cdef double rise
    if not rows > 0:
        return 0
    if slot.criterion == ENTROPY:
        rise = inside * (log(rows / (side[k] + inside)) + 1)
        rise -= side[k] * log1p(inside / side[k]) if side[k] > 0 else 0
    elif slot.criterion == GINI:
        rise = ((mass * rows + 2 * added * (rows - side[k])) / far - mass) * (inside / added)
    else:
        rise = (min(mass + added, rows - side[k]) - mass) * (inside / added)
    return rise if rise > 0 else 0


cdef double least_mass(Slot* slot, const double* left, const double* right) noexcept nogil:
    """The least mass of two sides, however the rows of `slot.inside` are shared between them."""
    cdef const double* inside = slot.inside
    cdef double least = INFINITY
    cdef double[2] rows
    cdef double[2] mass
    cdef double added
    cdef Py_ssize_t k
    cdef int corner
    if slot.criterion == VARIANCE:
        return least_squared_error(left, inside, right)
    if slot.labels <= MOST_FOR_CORNERS:
        for corner in range(1 << slot.labels):
            for k in range(slot.labels):
                slot.one[k] = left[k] + inside[k] * (corner >> k & 1)
                slot.other[k] = right[k] + inside[k] * (~corner >> k & 1)
            least = min(least, mass_of(slot, slot.one) + mass_of(slot, slot.other))
        return least
    rows[0], rows[1], added = rows_of(slot, left), rows_of(slot, right), rows_of(slot, inside)
    mass[0], mass[1] = mass_of(slot, left), mass_of(slot, right)
    least = mass[0] + mass[1]
    for k in range(slot.labels):
        if inside[k] > 0:
            least += min(
                rise_of(slot, left, rows[0], mass[0], inside[k], added, k),
                rise_of(slot, right, rows[1], mass[1], inside[k], added, k),
            )
    return least


cdef inline double most_between(Slot* slot, const double* left, const double* right) noexcept nogil:
    if min(rows_of(slot, left), rows_of(slot, right)) + rows_of(slot, slot.inside) < slot.too_small:
        return -INFINITY
    return slot.parent - least_mass(slot, left, right)


cdef double most_within(Slot* slot, const double* low, const double* high) noexcept nogil:
    """Bounds the saving of the edges between two running tallies, and at them."""
    cdef double most
    fold(slot, slot.nothing, low, slot.left)
    fold(slot, low, high, slot.inside)
    fold(slot, high, slot.present, slot.right)
    if not slot.has_missing:
        return most_between(slot, slot.left, slot.right)
    most = most_between(slot, slot.left, plus(slot, slot.right, slot.missing, slot.more))
    return max(most, most_between(slot, plus(slot, slot.left, slot.missing, slot.more), slot.right))


cdef inline double try_split(Slot* slot, const double* one, const double* other, double* sure) noexcept nogil:
    """Returns a split's saving if it may be admissible. If it surely is, raises `sure` and the floor."""
    cdef double smaller = min(rows_of(slot, one), rows_of(slot, other))
    cdef double saving
    if smaller < slot.too_small:
        return -INFINITY
    saving = slot.parent - (mass_of(slot, one) + mass_of(slot, other))
    if smaller >= slot.large_enough:
        sure[0] = max(sure[0], saving)
        slot.floor = max(slot.floor, saving)
    return saving


cdef double try_edge(Slot* slot, const double* before, double* sure) noexcept nogil:
    """Like `try_split`, for the better way to place the missing rows beside an edge."""
    cdef double most
    sure[0] = -INFINITY
    fold(slot, slot.nothing, before, slot.left)
    fold(slot, before, slot.present, slot.right)
    if not slot.has_missing:
        return try_split(slot, slot.left, slot.right, sure)
    most = try_split(slot, slot.left, plus(slot, slot.right, slot.missing, slot.more), sure)
    return max(most, try_split(slot, plus(slot, slot.left, slot.missing, slot.more), slot.right, sure))


cdef inline bint may_win(const Slot* slot, double saving) noexcept nogil:
    return saving + slot.margin >= slot.floor and saving > slot.leader + slot.lead
