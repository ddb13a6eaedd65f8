# Leads each row through a table of forks, to the node where it is counted.

from libc.stdlib cimport malloc


cdef bint step_block(
    const int32_t* nodes, const double* thresholds, uint32_t count, const int32_t* entries,
    const double** inputs, Py_ssize_t start, Py_ssize_t size, int32_t* out,
) noexcept nogil:
    """Takes each row one node further. False if a row is at no node, or in no cell."""
    cdef Py_ssize_t row
    cdef uint32_t node
    cdef uint32_t cell
    cdef double x
    cdef double threshold
    for row in range(start, start + size):
        node = <uint32_t>out[row]
        if node >= count:
            return False
        x = inputs[nodes[3 * node]][row]
        threshold = thresholds[node]
        if threshold == threshold:
            cell = <uint32_t>(x > threshold) + 2 * <uint32_t>(x != x)
        elif 0 <= x < nodes[3 * node + 2]:
            cell = <uint32_t>x
        else:
            return False
        out[row] = entries[nodes[3 * node + 1] + cell]
    return True


def follow(
    const int32_t[:, ::1] nodes, const double[::1] thresholds, const int32_t[::1] entries, inputs,
    Py_ssize_t steps, int32_t[::1] out,
):
    """Moves each row's node in `out`, which is (rows,), on by so many steps.

    `nodes` is (nodes, 3): each one's input, its first entry and its number of entries, at least
    three. Each input is (rows,) doubles. Where a node's threshold is NaN, its input is the cell.
    """
    cdef Py_ssize_t count = nodes.shape[0]
    cdef Py_ssize_t rows = out.shape[0]
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t number
    cdef bint fits = True
    cdef const double[::1] values
    cdef const double** columns
    # These keep the arrays' memory in place.
    views = []
    if nodes.shape[1] != 3 or thresholds.shape[0] != count or not 0 < count < 2**29:
        raise ValueError("each node needs three numbers and a threshold")
    for number in range(count):
        if not 0 <= nodes[number, 0] < len(inputs) or nodes[number, 1] < 0 or nodes[number, 2] < 3:
            raise IndexError("a node has no input, or too few entries")
        if <int64_t>nodes[number, 1] + nodes[number, 2] > min(entries.shape[0], 2**31 - 1):
            raise IndexError("a node's entries lie outside the table")
    if not rows:
        return
    columns = <const double**>malloc(len(inputs) * sizeof(double*))
    if columns == NULL:
        raise MemoryError
    try:
        for number in range(len(inputs)):
            values = inputs[number]
            if values is None or values.shape[0] != rows:
                raise ValueError("the arrays differ in length")
            views.append(values)
            columns[number] = &values[0]
        with nogil:
            while fits and start < rows:
                for number in range(steps):
                    fits = fits and step_block(
                        &nodes[0, 0], &thresholds[0], <uint32_t>count, &entries[0], columns, start,
                        min(<Py_ssize_t>BLOCK, rows - start), &out[0],
                    )
                start += BLOCK
    finally:
        free(columns)
    if not fits:
        raise IndexError("a row left the table")
