# Sorts the rows of the windows that are left, as far as it takes to list the edges that may win.

cdef enum:
    # Each step parts some rows by 3 to 8 bits of their keys, so 64 bits take at most 22 steps.
    LEAST_BITS = 3
    MOST_BITS = 8
    MOST_PARTS = 256
    MOST_STEPS = 22
    # Room for edges: so many for each window, and so many more.
    EDGES_IN_A_WINDOW = 8
    SPARE_EDGES = 4096

cdef struct Row:
    int64_t key
    uint32_t label
    uint32_t position

cdef struct Edges:
    Slot* slot
    int64_t number
    const double* amounts[MOST_AMOUNTS]
    const bint* split
    Py_ssize_t amount_count
    # (MOST_STEPS, MOST_PARTS + 1, cost)
    double* space
    # Those listed so far: (room, 3) of slot and the keys either side; tallies; and promises.
    int64_t* ends
    double* before
    double* promise
    Py_ssize_t size
    Py_ssize_t room
    bint is_full


cdef inline int bit_length(uint64_t number) noexcept nogil:
    cdef int length = 0
    cdef int step = 32
    while step:
        if number >> step:
            number >>= step
            length += step
        step >>= 1
    return length + <int>number


cdef void list_edge(Edges* edges, const double* before, int64_t lower, int64_t upper) noexcept nogil:
    cdef Slot* slot = edges.slot
    cdef double sure
    cdef double most = try_edge(slot, before, &sure)
    if not may_win(slot, most):
        return
    slot.leader = max(slot.leader, sure)
    while edges.size and edges.ends[3 * edges.size - 3] == edges.number and edges.promise[edges.size - 1] < slot.floor:
        edges.size -= 1
    edges.is_full |= edges.size == edges.room
    if edges.is_full:
        return
    edges.ends[3 * edges.size] = edges.number
    edges.ends[3 * edges.size + 1] = lower
    edges.ends[3 * edges.size + 2] = upper
    memcpy(edges.before + edges.size * slot.cost, before, slot.cost * sizeof(double))
    edges.promise[edges.size] = most + slot.margin
    edges.size += 1


cdef void list_edges(
    Edges* edges, Row* rows, Row* spare, Py_ssize_t size, int64_t low, int64_t high,
    const double* before, int step,
) noexcept nogil:
    """Lists the edges among some rows, whose keys run from `low` to a greater `high`."""
    cdef Slot* slot = edges.slot
    cdef Py_ssize_t cost = slot.cost
    cdef int bits = min(max(bit_length(size) - 2, <int>LEAST_BITS), <int>MOST_BITS)
    cdef int shift = max(bit_length(<uint64_t>high - <uint64_t>low) - bits, 0)
    cdef Py_ssize_t parts = ((<uint64_t>high - <uint64_t>low) >> shift) + 1
    cdef Py_ssize_t[MOST_PARTS] count
    cdef Py_ssize_t[MOST_PARTS] end
    cdef int64_t[MOST_PARTS] least
    cdef int64_t[MOST_PARTS] greatest
    cdef uint8_t[MOST_PARTS] filled
    cdef uint8_t[MOST_PARTS] is_lone
    cdef double[MOST_PARTS] within
    cdef double[MOST_PARTS] at_edge
    cdef double* tallies = edges.space + step * (MOST_PARTS + 1) * cost
    cdef Ranges ranges = Ranges(0, tallies, &is_lone[0], &within[0], &at_edge[0])
    cdef double leader = slot.leader
    cdef Py_ssize_t wanted = 0
    cdef Py_ssize_t part
    cdef Py_ssize_t i
    cdef Py_ssize_t k
    memcpy(tallies, before, cost * sizeof(double))
    memset(tallies + cost, 0, parts * cost * sizeof(double))
    for part in range(parts):
        count[part], end[part], least[part], greatest[part] = 0, -1, high, low
    for i in range(size):
        part = (<uint64_t>rows[i].key - <uint64_t>low) >> shift
        count[part] += 1
        least[part] = min(least[part], rows[i].key)
        greatest[part] = max(greatest[part], rows[i].key)
        add_row(
            tallies + (part + 1) * cost + rows[i].label * slot.fields, rows[i].position,
            edges.amounts, edges.split, edges.amount_count,
        )
    for part in range(parts):
        if count[part]:
            for k in range(cost):
                tallies[(ranges.size + 1) * cost + k] = tallies[ranges.size * cost + k] + tallies[(part + 1) * cost + k]
            filled[ranges.size] = <uint8_t>part
            is_lone[ranges.size] = least[part] == greatest[part]
            ranges.size += 1
    bound_ranges(slot, &ranges)
    slot.leader = leader
    for i in range(ranges.size):
        if may_win(slot, within[i]):
            end[filled[i]] = wanted
            wanted += count[filled[i]]
    for i in range(size if wanted else 0):
        part = (<uint64_t>rows[i].key - <uint64_t>low) >> shift
        if end[part] >= 0:
            spare[end[part]] = rows[i]
            end[part] += 1
    for i in range(ranges.size):
        part = filled[i]
        if may_win(slot, at_edge[i]):
            list_edge(edges, tallies + i * cost, greatest[filled[i - 1]], least[part])
        if end[part] >= 0 and may_win(slot, within[i]) and not edges.is_full:
            k = end[part] - count[part]
            list_edges(
                edges, spare + k, rows + k, count[part], least[part], greatest[part],
                tallies + i * cost, step + 1,
            )


cdef bint group_rows(
    const uint32_t* place, const int64_t* keys, Py_ssize_t size, uint32_t labels, uint32_t windows,
    int64_t* ends, Row* out,
) noexcept nogil:
    """Sorts rows by window, and writes where each window ends. False if a row lies in none."""
    cdef Py_ssize_t i
    cdef uint32_t window
    for i in range(size):
        if place[i] // labels >= windows:
            return False
        ends[place[i] // labels + 1] += 1
    for i in range(windows):
        ends[i + 1] += ends[i]
    for i in range(size):
        window = place[i] // labels
        out[ends[window]] = Row(keys[i], place[i] % labels, <uint32_t>i)
        ends[window] += 1
    return True


def find_edges(
    Scoring scoring not None, const int32_t[:, ::1] windows not None, const double[:, ::1] before not None,
    const int64_t[::1] lone_keys not None, const int32_t[::1] place not None,
    const int64_t[::1] keys not None, amounts, double[:, ::1] summary not None,
    double[::1] floor not None,
):
    """Returns the edges in and between some windows that may win, or None if too many tie.

    Each row has a `place` (window * labels + label), a key in the order of x, and `amounts`. A window
    without rows has one value, whose key is in `lone_keys`. The result is (edges, 3) of slot and the
    keys either side, the running tally before each, and the promise of each.
    """
    cdef Slot slot
    space = scoring.prepare(&slot)
    cdef Py_ssize_t cost = slot.cost
    cdef Py_ssize_t count = windows.shape[0]
    cdef Py_ssize_t size = place.shape[0]
    check_slots(scoring, summary, floor)
    check_windows(scoring, windows, before)
    if (keys.shape[0], lone_keys.shape[0], len(amounts)) != (size, count, scoring.amounts) or size >> 31:
        raise ValueError("the arrays differ in length")
    cdef Edges edges
    views = point_to(amounts, size, edges.amounts)
    edges.slot, edges.split, edges.amount_count = &slot, scoring.split, scoring.amounts
    edges.room = min(size, EDGES_IN_A_WINDOW * count + SPARE_EDGES) + count + 1
    edges.size, edges.is_full, edges.number = 0, False, -1
    found = np.empty((edges.room, 3), np.int64), np.empty((edges.room, cost)), np.empty(edges.room)
    cdef int64_t[:, ::1] found_ends = found[0]
    cdef double[:, ::1] found_before = found[1]
    cdef double[::1] found_promise = found[2]
    cdef double[::1] tallies = np.empty(MOST_STEPS * (MOST_PARTS + 1) * cost)
    cdef int64_t[::1] ends = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] both = np.empty(4 * size + 1, np.int64)
    edges.ends, edges.before, edges.promise = &found_ends[0, 0], &found_before[0, 0], &found_promise[0]
    edges.space = &tallies[0]
    cdef Row* rows = <Row*>&both[0]
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t window
    cdef Py_ssize_t i
    cdef int64_t low
    cdef int64_t high = 0
    cdef int64_t earlier
    cdef bint fits
    with nogil:
        fits = not size or group_rows(
            <const uint32_t*>&place[0], &keys[0], size, <uint32_t>slot.labels,
            <uint32_t>count, &ends[0], rows,
        )
        for window in range(count if fits else 0):
            if edges.number != windows[window, SLOT]:
                edges.number = windows[window, SLOT]
                scoring.enter(&slot, edges.number, &summary[edges.number, 0], floor[edges.number])
            earlier = high
            low = high = rows[start].key if start < ends[window] else lone_keys[window]
            for i in range(start, ends[window]):
                low = min(low, rows[i].key)
                high = max(high, rows[i].key)
            if window and windows[window, JOINED]:
                list_edge(&edges, &before[window, 0], earlier, low)
            if low < high and not edges.is_full:
                summary[edges.number, 2 * cost + VARIES] = 1
                list_edges(&edges, rows + start, rows + size, ends[window] - start, low, high, &before[window, 0], 0)
            start = ends[window]
            floor[edges.number] = max(floor[edges.number], slot.floor)
    if not fits:
        raise IndexError("a row lies in no window")
    return None if edges.is_full else tuple([array[: edges.size].copy() for array in found])
