# Discards the buckets of a table that cannot hold the best split, and bounds sets of categories.
#
# A table is (places, buckets, fields). A feature's `summary` has a line for each slot: the tally of
# its present rows, that of its missing ones, and the two numbers below. A `promise` is a bound on a
# saving with the margin added, so whatever promises less than the slot's floor is out.

from libc.stdlib cimport qsort

cdef enum:
    # After the tallies of a summary: the promise of the splits that need no threshold, and whether
    # two values were seen.
    EDGELESS = 0
    VARIES = 1
    # The columns of `windows`.
    SLOT = 0
    CELL = 1
    JOINED = 2
    # So many edges are tried before any range is bounded, to raise the floor.
    FIRST_TRIES = 16


cdef struct Ranges:
    # Neighbouring ranges of x in one slot.
    Py_ssize_t size
    # (size + 1, cost): the running tally before each, and after the last.
    double* before
    # (size,) each: whether it has one value; and what may be saved inside it, and at its left edge.
    uint8_t* is_lone
    double* within
    double* at_edge


cdef void descend(Slot* slot, Ranges* ranges, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    """Halves some ranges again and again, from left to right, for as long as they may win."""
    cdef Py_ssize_t middle = (low + high) // 2
    cdef double most
    cdef double sure
    if high - low == 1 and ranges.is_lone[low]:
        return
    # An edge costs less to try than to bound.
    if high - low != 2 or not (ranges.is_lone[low] or ranges.is_lone[middle]):
        most = most_within(slot, ranges.before + low * slot.cost, ranges.before + high * slot.cost)
        if not may_win(slot, most):
            return
        if high - low == 1:
            ranges.within[low] = most
            return
    most = try_edge(slot, ranges.before + middle * slot.cost, &sure)
    descend(slot, ranges, low, middle)
    if may_win(slot, most):
        ranges.at_edge[middle] = most
        slot.leader = max(slot.leader, sure)
    descend(slot, ranges, middle, high)


cdef void bound_ranges(Slot* slot, Ranges* ranges) noexcept nogil:
    """Fills `within` and `at_edge`, with -inf for what cannot win."""
    cdef Py_ssize_t i
    cdef double sure
    for i in range(ranges.size):
        ranges.within[i] = ranges.at_edge[i] = -INFINITY
    for i in range(1, FIRST_TRIES if ranges.size > 2 * FIRST_TRIES else 0):
        try_edge(slot, ranges.before + ranges.size * i // FIRST_TRIES * slot.cost, &sure)
    if ranges.size:
        descend(slot, ranges, 0, ranges.size)


cdef inline bint add_bucket(
    const Slot* slot, const double* cell, Py_ssize_t stride, const double* before, double* out
) noexcept nogil:
    """Adds a bucket to a running tally, unless it is empty. Its labels lie `stride` apart."""
    cdef Py_ssize_t k
    cdef Py_ssize_t field
    cdef bint has_rows = False
    for k in range(slot.labels):
        has_rows |= (cell[k * stride] != 0) | (not slot.is_whole and cell[k * stride + 1] != 0)
    if has_rows:
        for k in range(slot.labels):
            for field in range(slot.fields):
                out[k * slot.fields + field] = before[k * slot.fields + field] + cell[k * stride + field]
    return has_rows


cdef check_table(Scoring scoring, const double[:, :, ::1] table, Py_ssize_t parents):
    size_of(table.shape[0], table.shape[1])
    if (table.shape[0], table.shape[2]) != (parents * scoring.shared.labels, scoring.shared.fields):
        raise ValueError("the table has the wrong shape")
    if not table.shape[0] or not table.shape[1]:
        raise ValueError("the table is empty")


cdef check_slots(Scoring scoring, double[:, ::1] summary, double[::1] floor):
    if not summary.shape[0] == floor.shape[0] == scoring.min_leaf.shape[0]:
        raise ValueError("the arrays differ in their slots")
    if summary.shape[1] != 2 * scoring.shared.cost + 2:
        raise ValueError("the summary has the wrong shape")


cdef check_windows(Scoring scoring, const int32_t[:, ::1] windows, const double[:, ::1] before):
    cdef Py_ssize_t i
    if (windows.shape[1], before.shape[0], before.shape[1]) != (3, windows.shape[0], scoring.shared.cost):
        raise ValueError("the windows have the wrong shape")
    for i in range(windows.shape[0]):
        if not 0 <= windows[i, SLOT] < scoring.min_leaf.shape[0]:
            raise IndexError("a window has no slot")


def summarise(Scoring scoring not None, const double[:, :, ::1] table not None, double[::1] floor not None):
    """Returns the summary of a table whose places are slots, and whose last bucket is for missing.

    Like every function here it may lift `floor`, which is (slots,). Threads may share that: if one
    undoes another's rise, less is discarded.
    """
    cdef Slot slot
    space = scoring.prepare(&slot)
    found = np.zeros((floor.shape[0], 2 * slot.cost + 2))
    cdef double[:, ::1] summary = found
    cdef Py_ssize_t last = table.shape[1] - 1
    cdef Py_ssize_t stride = table.shape[1] * slot.fields
    cdef Py_ssize_t number
    cdef Py_ssize_t bucket
    cdef Py_ssize_t filled
    cdef const double* cells
    cdef double* line
    cdef double sure = 0
    check_table(scoring, table, floor.shape[0])
    check_slots(scoring, summary, floor)
    with nogil:
        for number in range(floor.shape[0]):
            line = &summary[number, 0]
            cells = &table[number * slot.labels, 0, 0]
            filled = 0
            for bucket in range(last):
                filled += add_bucket(&slot, cells + bucket * slot.fields, stride, line, line)
            add_bucket(&slot, cells + last * slot.fields, stride, slot.nothing, line + slot.cost)
            line[2 * slot.cost + VARIES] = filled > 1
            line[2 * slot.cost + EDGELESS] = -INFINITY
            scoring.enter(&slot, number, line, floor[number])
            if filled and slot.has_missing:
                fold(&slot, slot.nothing, line, slot.left)
                line[2 * slot.cost + EDGELESS] = try_split(&slot, slot.left, slot.missing, &sure) + slot.margin
                floor[number] = max(floor[number], slot.floor)
    return found


def narrow(
    Scoring scoring not None, const double[:, :, ::1] table not None, Py_ssize_t buckets, bint are_values,
    const int32_t[:, ::1] parents not None, const double[:, ::1] before not None,
    double[:, ::1] summary not None, double[::1] floor not None,
):
    """Returns the buckets that may hold the best edge or lie beside it, or None if none does.

    The table divides each of some `parents` into `buckets`, which may be single values. Parents and
    results are windows: (windows, 3) of slot, cell (parent * buckets + bucket) and whether no row
    lies between it and the one before. With the windows come the running tally before each, and
    (windows, 2) of its promise and its count.
    """
    cdef Slot slot
    space = scoring.prepare(&slot)
    cdef Py_ssize_t cost = slot.cost
    cdef Py_ssize_t count = parents.shape[0]
    check_table(scoring, table, count)
    check_slots(scoring, summary, floor)
    check_windows(scoring, parents, before)
    if not 0 < buckets <= table.shape[1]:
        raise ValueError("the table has too few buckets")
    cdef Py_ssize_t most = count * buckets
    cdef double[::1] numbers = np.empty((most + 1) * (2 * cost + 4))
    cdef int32_t[::1] whole = np.empty(5 * most, np.int32)
    cdef double* kept_before = &numbers[0]
    cdef double* kept_figures = kept_before + most * cost
    cdef int32_t* kept = &whole[0]
    cdef int32_t* cell = kept + 3 * most
    cdef Ranges ranges
    ranges.within = kept_figures + 2 * most
    ranges.at_edge = ranges.within + most
    ranges.before = ranges.at_edge + most
    ranges.is_lone = <uint8_t*>(cell + most)
    cdef Py_ssize_t stride = table.shape[1] * slot.fields
    cdef Py_ssize_t parent = 0
    cdef Py_ssize_t found = 0
    cdef Py_ssize_t number = -1
    cdef Py_ssize_t bucket
    cdef Py_ssize_t i
    cdef const double* cells
    cdef double* last
    cdef double promise
    cdef bint follows
    with nogil:
        while parent < count:
            if number != parents[parent, SLOT]:
                number = parents[parent, SLOT]
                scoring.enter(&slot, number, &summary[number, 0], floor[number])
            # The buckets of parents that are joined are one run of ranges.
            memcpy(ranges.before, &before[parent, 0], cost * sizeof(double))
            ranges.size = 0
            follows = True
            while follows:
                cells = &table[parent * slot.labels, 0, 0]
                for bucket in range(buckets):
                    last = ranges.before + ranges.size * cost
                    if add_bucket(&slot, cells + bucket * slot.fields, stride, last, last + cost):
                        cell[ranges.size] = <int32_t>(parent * buckets + bucket)
                        ranges.size += 1
                parent += 1
                follows = parent < count and parents[parent, JOINED]
            memset(ranges.is_lone, are_values, ranges.size)
            bound_ranges(&slot, &ranges)
            floor[number] = max(floor[number], slot.floor)
            if ranges.size > 1:
                summary[number, 2 * cost + VARIES] = 1
            for i in range(ranges.size):
                promise = max(ranges.within[i], ranges.at_edge[i])
                if i + 1 < ranges.size:
                    promise = max(promise, ranges.at_edge[i + 1])
                if promise == -INFINITY or not promise + slot.margin >= slot.floor:
                    follows = False
                    continue
                kept[3 * found + SLOT] = <int32_t>number
                kept[3 * found + CELL] = cell[i]
                kept[3 * found + JOINED] = follows
                memcpy(kept_before + found * cost, ranges.before + i * cost, cost * sizeof(double))
                fold(&slot, ranges.before + i * cost, ranges.before + (i + 1) * cost, slot.inside)
                kept_figures[2 * found] = promise + slot.margin
                kept_figures[2 * found + 1] = rows_of(&slot, slot.inside)
                found += 1
                follows = True
    if not found:
        return None
    return (
        np.array(whole[: 3 * found]).reshape(found, 3),
        np.array(numbers[: found * cost]).reshape(found, cost),
        np.array(numbers[most * cost : most * cost + 2 * found]).reshape(found, 2),
    )


cdef struct Category:
    double mean
    double sums[4]


cdef int by_mean(const void* one, const void* other) noexcept nogil:
    cdef double gap = (<const Category*>one).mean - (<const Category*>other).mean
    return (gap > 0) - (gap < 0)


cdef double best_prefix(Slot* slot, Category* categories, Py_ssize_t size) noexcept nogil:
    """The most that a subset saves, under two classes (Breiman) or a numeric target (Fisher)."""
    cdef double least = INFINITY
    cdef Py_ssize_t i
    cdef Py_ssize_t k
    qsort(categories, size, sizeof(Category), by_mean)
    memset(slot.left, 0, slot.width * sizeof(double))
    for i in range(size - 1):
        for k in range(slot.width):
            slot.left[k] += categories[i].sums[k]
            slot.right[k] = max(slot.total[k] - slot.left[k], 0)
        least = min(least, mass_of(slot, slot.left) + mass_of(slot, slot.right))
    return slot.parent - least


def bound_categories(
    Scoring scoring not None, const double[:, :, ::1] table not None, double[:, ::1] summary not None,
    double[::1] floor not None,
):
    """Raises each slot's edgeless promise to that of its categories, of which missing is one."""
    cdef Slot slot
    space = scoring.prepare(&slot)
    check_table(scoring, table, floor.shape[0])
    check_slots(scoring, summary, floor)
    cdef double[::1] numbers = np.empty(slot.cost + table.shape[1] * (sizeof(Category) // sizeof(double)))
    cdef double* tally = &numbers[0]
    cdef Category* categories = <Category*>(tally + slot.cost)
    cdef bint sorts = slot.labels == 2 and not scoring.is_multiway
    cdef Py_ssize_t stride = table.shape[1] * slot.fields
    cdef Py_ssize_t number
    cdef Py_ssize_t code
    cdef Py_ssize_t size
    cdef double* sums = slot.inside
    cdef double most
    cdef double margin
    with nogil:
        for number in range(floor.shape[0]):
            scoring.enter(&slot, number, &summary[number, 0], floor[number])
            # Mass is concave, so no subset saves more than a branch for each category.
            most = slot.parent
            size = 0
            for code in range(table.shape[1] - scoring.drops_missing):
                if add_bucket(&slot, &table[number * slot.labels, code, 0], stride, slot.nothing, tally):
                    fold(&slot, slot.nothing, tally, sums)
                    most -= mass_of(&slot, sums)
                    if sorts:
                        memcpy(categories[size].sums, sums, slot.width * sizeof(double))
                        categories[size].mean = sums[1] - (sums[BELOW] if slot.criterion == VARIANCE else 0)
                        categories[size].mean /= rows_of(&slot, sums)
                    size += 1
            if size < 2:
                continue
            # Each category adds a rounding, and Python orders those that nearly tie by name.
            margin = slot.margin * (1000 + size)
            if sorts and most + margin >= slot.floor:
                most = best_prefix(&slot, categories, size)
            # Under a limit on size the best may be barred, and a tiny branch is mostly rounding.
            if (sorts or scoring.is_multiway) and not scoring.min_leaf[number] and slot.is_whole:
                floor[number] = max(floor[number], most - margin)
            summary[number, 2 * slot.cost + EDGELESS] = most + margin
