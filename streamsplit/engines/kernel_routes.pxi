# Leads each row through a table of forks, to the node where it is counted.

from libc.stdlib cimport malloc

ctypedef fused signed_code:
    int8_t
    int16_t
    int32_t

cdef struct Input:
    const void* values
    # numpy's letter for the type.
    char kind
    int width
    # If there are any, a row's value is `numbers[value]`.
    const int32_t* numbers
    Py_ssize_t count


cdef inline double value_of(const Input* source, Py_ssize_t row) noexcept nogil:
    if source.kind == c"f":
        if source.width == 8:
            return (<const double*>source.values)[row]
        return (<const float*>source.values)[row]
    if source.kind == c"u":
        if source.width == 1:
            return (<const uint8_t*>source.values)[row]
        if source.width == 2:
            return (<const uint16_t*>source.values)[row]
        return (<const uint32_t*>source.values)[row]
    if source.width == 1:
        return (<const int8_t*>source.values)[row]
    if source.width == 2:
        return (<const int16_t*>source.values)[row]
    if source.width == 4:
        return (<const int32_t*>source.values)[row]
    return <double>(<const int64_t*>source.values)[row]


cdef bint step_block(
    const int32_t* nodes, const double* thresholds, uint32_t count, const int32_t* entries,
    const Input* inputs, Py_ssize_t start, Py_ssize_t size, int32_t* out,
) noexcept nogil:
    """Takes each row one node further. False if a row is at no node, or in no cell."""
    cdef const Input* source
    cdef Py_ssize_t row
    cdef uint32_t node
    cdef uint32_t cell
    cdef double x
    cdef double threshold
    for row in range(size):
        node = <uint32_t>out[row]
        if node >= count:
            return False
        source = inputs + nodes[3 * node]
        x = value_of(source, start + row)
        if source.numbers != NULL:
            if not 0 <= x < source.count:
                return False
            x = source.numbers[<Py_ssize_t>x]
        threshold = thresholds[node]
        if threshold == threshold:
            cell = <uint32_t>(x > threshold) + 2 * <uint32_t>(x != x)
        elif 0 <= x < nodes[3 * node + 2]:
            cell = <uint32_t>x
        else:
            return False
        out[row] = entries[nodes[3 * node + 1] + cell]
    return True


cdef Input input_of(values, const int32_t[::1] numbers, Py_ssize_t rows, list views) except *:
    cdef const uint8_t[::1] raw
    cdef Input found
    if values.dtype.str[1:] not in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4"):
        raise TypeError("an input must be numbers that a double or 64 signed bits can hold")
    raw = values.view("uint8")
    if raw.shape[0] != rows * values.itemsize or numbers is not None and not numbers.shape[0]:
        raise ValueError("the arrays differ in length")
    # These keep the arrays' memory in place.
    views.append((raw, numbers))
    found.values = &raw[0]
    found.kind = ord(values.dtype.kind)
    found.width = values.itemsize
    found.numbers = NULL
    found.count = 0
    if numbers is not None:
        found.numbers = &numbers[0]
        found.count = numbers.shape[0]
    return found


def follow(
    const int32_t[:, ::1] nodes, const double[::1] thresholds, const int32_t[::1] entries, inputs,
    Py_ssize_t steps, const int32_t[::1] first_nodes, const signed_code[::1] routes,
    const int32_t[::1] slots, int32_t[::1] out,
):
    """Leads each row so many steps from `first_nodes[route + 1]`, and writes its node's slot.

    `nodes` is (nodes, 3): each one's input, its first entry and its number of entries, at least
    three. Each input is a pair: (rows,) numbers, and None or what each of them stands for. Where a
    node's threshold is NaN, its input is the cell.
    """
    cdef Py_ssize_t count = nodes.shape[0]
    cdef Py_ssize_t rows = out.shape[0]
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t number
    cdef Py_ssize_t size
    cdef uint32_t route
    cdef int32_t[BLOCK] node
    cdef bint fits = True
    cdef Input* columns
    views = []
    if nodes.shape[1] != 3 or not 0 < count == thresholds.shape[0] == slots.shape[0] < 2**29:
        raise ValueError("each node needs three numbers, a threshold and a slot")
    if routes.shape[0] != rows:
        raise ValueError("the arrays differ in length")
    for number in range(count if steps else 0):
        if not 0 <= nodes[number, 0] < len(inputs) or nodes[number, 1] < 0 or nodes[number, 2] < 3:
            raise IndexError("a node has no input, or too few entries")
        if <int64_t>nodes[number, 1] + nodes[number, 2] > min(entries.shape[0], 2**31 - 1):
            raise IndexError("a node's entries lie outside the table")
    if not rows:
        return
    columns = <Input*>malloc((len(inputs) + 1) * sizeof(Input))
    if columns == NULL:
        raise MemoryError
    try:
        for number in range(len(inputs)):
            values, numbers = inputs[number]
            columns[number] = input_of(values, numbers, rows, views)
        with nogil:
            while fits and start < rows:
                size = min(<Py_ssize_t>BLOCK, rows - start)
                for number in range(size):
                    route = <uint32_t>routes[start + number] + 1
                    node[number] = first_nodes[route] if route < first_nodes.shape[0] else -1
                for number in range(steps):
                    fits = fits and step_block(
                        &nodes[0, 0], &thresholds[0], <uint32_t>count, &entries[0], columns, start,
                        size, node,
                    )
                for number in range(size):
                    fits &= <uint32_t>node[number] < <uint32_t>count
                for number in range(size if fits else 0):
                    out[start + number] = slots[node[number]]
                start += BLOCK
    finally:
        free(columns)
    if not fits:
        raise IndexError("a row left the table")
