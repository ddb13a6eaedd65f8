# Bounds what each feature of a small table can save in each slot, so that most are never scored.
# The caller widens the bounds for rounding, and the choice among the rest is Python's.

from libc.math cimport INFINITY, log
from libc.stdlib cimport calloc, qsort

cdef enum:
    ENTROPY = 0
    GINI = 1
    MISCLASSIFICATION = 2
    MOST_LABELS = 32

cdef struct Level:
    int criterion
    Py_ssize_t rows
    Py_ssize_t slots
    Py_ssize_t labels
    const int32_t* slot
    const int32_t* label
    const double* weight
    # n ln n of each whole n up to `rows`, if every weight is 1.
    const double* table
    # A branch under the first size surely fails the limit, and one of the second surely meets it.
    double too_small
    double large_enough
    bint is_multiway
    # (slots, labels) each.
    double* total
    double* missing
    double* left
    # (slots,) each.
    double* parent
    double* upper
    double* lower

cdef struct Category:
    double share
    double sums[2]


cdef inline double n_log_n(const Level* level, double n) noexcept nogil:
    if level.table != NULL and 0 <= n <= level.rows:
        return level.table[<Py_ssize_t>n]
    return n * log(n) if n > 0 else 0


cdef inline double mass_of(const Level* level, const double* sums, double* rows) noexcept nogil:
    cdef Py_ssize_t k
    cdef double other = 0
    rows[0] = 0
    for k in range(level.labels):
        rows[0] += sums[k]
        if level.criterion == ENTROPY:
            other += n_log_n(level, sums[k])
        elif level.criterion == GINI:
            other += sums[k] * sums[k]
        else:
            other = max(other, sums[k])
    if level.criterion == ENTROPY:
        return n_log_n(level, rows[0]) - other
    return rows[0] - (other / rows[0] if level.criterion == GINI and rows[0] > 0 else other)


cdef inline void try_split(
    const Level* level, Py_ssize_t slot, const double* left, const double* also
) noexcept nogil:
    """Raises a slot's bounds by the split whose one branch is `left`, and any `also`."""
    cdef double[MOST_LABELS] one
    cdef double[MOST_LABELS] other
    cdef double one_rows
    cdef double other_rows
    cdef double saving
    cdef Py_ssize_t k
    for k in range(level.labels):
        one[k] = left[k] + (also[k] if also != NULL else 0)
        other[k] = max(level.total[slot * level.labels + k] - one[k], 0)
    saving = level.parent[slot] - mass_of(level, one, &one_rows) - mass_of(level, other, &other_rows)
    if min(one_rows, other_rows) >= level.too_small:
        level.upper[slot] = max(level.upper[slot], saving)
    if min(one_rows, other_rows) >= level.large_enough:
        level.lower[slot] = max(level.lower[slot], saving)


cdef void bound_thresholds(
    const Level* level, const uint32_t* rank, const uint32_t* order, uint32_t missing_rank,
    uint32_t* last,
) noexcept nogil:
    """`order` lists the rows by rank. `last` is (slots,), for each slot's latest rank."""
    cdef Py_ssize_t labels = level.labels
    cdef Py_ssize_t present = level.rows
    cdef Py_ssize_t i
    cdef Py_ssize_t slot
    cdef uint32_t row
    memset(level.missing, 0, level.slots * labels * sizeof(double))
    memset(level.left, 0, level.slots * labels * sizeof(double))
    memset(last, 0xFF, level.slots * sizeof(uint32_t))
    while present and rank[order[present - 1]] == missing_rank:
        present -= 1
        row = order[present]
        level.missing[level.slot[row] * labels + level.label[row]] += level.weight[row]
    for i in range(present):
        row = order[i]
        slot = level.slot[row]
        if last[slot] != rank[row] and last[slot] != 0xFFFFFFFFU:
            try_split(level, slot, level.left + slot * labels, NULL)
            if present < level.rows:
                try_split(level, slot, level.left + slot * labels, level.missing + slot * labels)
        last[slot] = rank[row]
        level.left[slot * labels + level.label[row]] += level.weight[row]
    for slot in range(level.slots if present < level.rows else 0):
        try_split(level, slot, level.left + slot * labels, NULL)


cdef int by_share(const void* one, const void* other) noexcept nogil:
    cdef double gap = (<const Category*>one).share - (<const Category*>other).share
    return (gap > 0) - (gap < 0)


cdef void bound_categories(
    const Level* level, const uint32_t* rank, const uint32_t* order, Category* categories
) noexcept nogil:
    """`order` lists the rows by slot and then rank. Missing values are one more category."""
    cdef Level unlimited = level[0]
    cdef double[MOST_LABELS] sums
    cdef double apart
    cdef double rows
    cdef double reached
    cdef Py_ssize_t size
    cdef Py_ssize_t slot
    cdef Py_ssize_t k
    cdef Py_ssize_t i = 0
    cdef uint32_t value
    cdef bint sorts = level.labels == 2 and not level.is_multiway
    # Under a limit on size, the best subset may be no prefix, but it is no better than the best one.
    unlimited.too_small = 0
    while i < level.rows:
        slot = level.slot[order[i]]
        apart = 0
        size = 0
        while i < level.rows and level.slot[order[i]] == slot:
            value = rank[order[i]]
            memset(sums, 0, level.labels * sizeof(double))
            while i < level.rows and level.slot[order[i]] == slot and rank[order[i]] == value:
                sums[level.label[order[i]]] += level.weight[order[i]]
                i += 1
            apart += mass_of(level, sums, &rows)
            if sorts:
                categories[size].share = sums[1] / rows if rows > 0 else 0
                memcpy(categories[size].sums, sums, 2 * sizeof(double))
            size += 1
        if size > 1 and not sorts:
            # Mass is concave, so no subset saves more than a branch for each category.
            level.upper[slot] = level.parent[slot] - apart
        elif size > 1:
            qsort(categories, size, sizeof(Category), by_share)
            sums[0] = sums[1] = 0
            reached = level.lower[slot]
            for k in range(size - 1):
                sums[0] += categories[k].sums[0]
                sums[1] += categories[k].sums[1]
                try_split(&unlimited, slot, sums, NULL)
            if level.too_small > 0:
                # Then the search of many categories is not sure to find it.
                level.lower[slot] = reached


cdef bint sort_rows(
    const uint32_t* key, uint32_t keys, const uint32_t* given, Py_ssize_t rows, uint32_t* out
) noexcept nogil:
    """Sorts `given`, or all positions, by key and stably. False if a key is too large."""
    cdef uint32_t* starts = <uint32_t*>calloc(<size_t>keys + 1, sizeof(uint32_t))
    cdef bint fits = starts != NULL
    cdef Py_ssize_t i
    cdef uint32_t row
    for i in range(rows):
        fits = fits and key[i] < keys
        if fits:
            starts[key[i] + 1] += 1
    if fits:
        for i in range(keys):
            starts[i + 1] += starts[i]
        for i in range(rows):
            row = given[i] if given != NULL else <uint32_t>i
            out[starts[key[row]]] = row
            starts[key[row]] += 1
    free(starts)
    return fits


def bound_savings(
    features, const int32_t[::1] slot, const int32_t[::1] label, weights, Py_ssize_t labels,
    int criterion, double too_small, double large_enough, bint is_multiway, double[:, ::1] upper,
    double[::1] lower,
):
    """Writes what each feature can save at most, and raises `lower` to what some feature does.

    A feature is each row's rank, how many ranks there are, whether the last is that of missing
    values, and whether they have an order. `weights` is (rows,) or None, `upper` is (features,
    slots), and `lower` is (slots,).
    """
    import numpy as np

    cdef Py_ssize_t rows = slot.shape[0]
    cdef Py_ssize_t slots = lower.shape[0]
    cdef const double[::1] weight = np.ones(rows) if weights is None else weights
    cdef const double[::1] table = np.arange(rows + 1) * np.log(np.arange(rows + 1).clip(1))
    cdef double[:, ::1] sums = np.zeros((4, slots * labels))
    cdef uint32_t[:, ::1] space = np.zeros((4, max(rows, slots)), np.uint32)
    cdef double[::1] categories = np.zeros(rows * (sizeof(Category) // sizeof(double)))
    cdef const uint8_t[::1] ranks
    cdef Level level
    cdef double size
    cdef Py_ssize_t i
    cdef uint32_t values
    cdef int width
    cdef bint lacks
    cdef bint has_order
    cdef bint fits
    if label.shape[0] != rows or weight.shape[0] != rows or not 0 < rows < 2**31:
        raise ValueError("the arrays differ in length, or are empty")
    if (upper.shape[0], upper.shape[1]) != (len(features), slots) or not 0 < labels <= MOST_LABELS:
        raise ValueError("the bounds have the wrong shape, or there are too many labels")
    for i in range(rows):
        if not (0 <= slot[i] < slots and 0 <= label[i] < labels):
            raise IndexError("a row has no slot or no label")
        sums[0, slot[i] * labels + label[i]] += weight[i]
    level = Level(
        criterion, rows, slots, labels, &slot[0], &label[0], &weight[0], NULL, too_small,
        large_enough, is_multiway, &sums[0, 0], &sums[1, 0], &sums[2, 0], &sums[3, 0], NULL,
        &lower[0],
    )
    if weights is None:
        level.table = &table[0]
    for i in range(slots):
        level.parent[i] = mass_of(&level, level.total + i * labels, &size)
    upper[:, :] = -INFINITY
    for i in range(upper.shape[0]):
        rank, values, lacks, has_order = features[i]
        ranks = rank.view("uint8")
        width = rank.itemsize
        if rank.dtype.kind != "u" or width > 4 or ranks.shape[0] != rows * width or values >> 31:
            raise ValueError("ranks must be unsigned, with one for each row")
        level.upper = &upper[i, 0]
        with nogil:
            widen_codes(&ranks[0], width, &space[0, 0], rows)
            fits = sort_rows(&space[0, 0], values, NULL, rows, &space[1, 0])
            if fits and has_order:
                bound_thresholds(&level, &space[0, 0], &space[1, 0], values - lacks, &space[3, 0])
            elif fits:
                fits = sort_rows(
                    <const uint32_t*>level.slot, <uint32_t>slots, &space[1, 0], rows, &space[2, 0]
                )
                if fits:
                    bound_categories(&level, &space[0, 0], &space[2, 0], <Category*>&categories[0])
        if not fits:
            raise IndexError("a rank is too large, or memory ran out")
