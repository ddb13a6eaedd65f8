# Leads each row through a table of forks, to the node where it is counted.
#
# Neighbouring rows are at different nodes, which read columns of different types. So a step has no
# branch on the type, which could not be predicted: it reads eight bytes, and picks one meaning.

cdef extern from *:
    """
    #include <string.h>
    typedef struct {
        /* The block's values, with eight bytes or more after the start of the last. */
        const uint8_t* values;
        uint64_t width;
        /* The bits that a value lacks to fill eight bytes. */
        int spare;
        /* All ones for the meaning that it has, and else 0. */
        uint64_t is_double, is_float, is_signed, is_unsigned;
        /* Where `count` is not 0, a row's value is `numbers[value]`. */
        const int32_t* numbers;
        uint64_t count;
    } Input;

    /* Takes each row one node further. 0 if a row is at no node, or in no cell. */
    static int step_block(const int32_t* nodes, const double* thresholds, uint32_t count,
                          const int32_t* entries, const Input* inputs, Py_ssize_t size, int32_t* out) {
        const uint16_t one = 1;
        const int is_little = *(const uint8_t*)&one;
        uint64_t strays = 0;
        Py_ssize_t row;
        for (row = 0; row < size; row++) {
            uint32_t node = (uint32_t)out[row], low;
            const Input* input;
            uint64_t raw, bits, code, is_listed, cell, from_float, from_integer;
            int64_t whole;
            double x, threshold;
            float single;
            if (node >= count) return 0;
            input = inputs + nodes[3 * node];
            memcpy(&raw, input->values + row * input->width, 8);
            raw = is_little ? raw << input->spare : raw;
            whole = (((int64_t)raw >> input->spare) & input->is_signed)
                    | ((raw >> input->spare) & input->is_unsigned);
            is_listed = -(uint64_t)(input->count != 0);
            code = whole & -(uint64_t)((uint64_t)whole < input->count);
            strays |= (code ^ whole) & is_listed;
            whole = (whole & ~is_listed) | ((int64_t)input->numbers[code] & is_listed);
            low = (uint32_t)((raw & input->is_float) >> 32);
            memcpy(&single, &low, 4);
            x = single;
            memcpy(&from_float, &x, 8);
            x = (double)whole;
            memcpy(&from_integer, &x, 8);
            bits = (raw & input->is_double) | from_float | from_integer;
            memcpy(&x, &bits, 8);
            threshold = thresholds[node];
            is_listed = -(uint64_t)(threshold != threshold);
            strays |= (input->is_double | input->is_float) & is_listed;
            cell = (whole & is_listed) | (((x > threshold) + 2 * (x != x)) & ~is_listed);
            if (cell >= (uint64_t)nodes[3 * node + 2]) return 0;
            out[row] = entries[nodes[3 * node + 1] + cell];
        }
        return !strays;
    }
    """
    ctypedef struct Input:
        const uint8_t* values
        uint64_t width
        int spare
        uint64_t is_double
        uint64_t is_float
        uint64_t is_signed
        uint64_t is_unsigned
        const int32_t* numbers
        uint64_t count

    bint step_block(
        const int32_t* nodes, const double* thresholds, uint32_t count, const int32_t* entries,
        const Input* inputs, Py_ssize_t size, int32_t* out,
    ) noexcept nogil

cdef int32_t NO_NUMBER = 0

ctypedef fused signed_code:
    int8_t
    int16_t
    int32_t


cdef Input input_of(values, const int32_t[::1] numbers, Py_ssize_t rows, list views) except *:
    cdef const uint8_t[::1] raw
    cdef Input found
    kind = values.dtype.str[1:]
    if kind not in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4"):
        raise TypeError("an input must be numbers that a double or 64 signed bits can hold")
    raw = values.view("uint8")
    if raw.shape[0] != rows * values.itemsize:
        raise ValueError("the arrays differ in length")
    if numbers is not None and (not numbers.shape[0] or kind[0] == "f"):
        raise ValueError("only integers can stand for numbers, and then some must be given")
    # These keep the arrays' memory in place.
    views.append((raw, numbers))
    found.values = &raw[0]
    found.width = values.itemsize
    found.spare = 64 - 8 * values.itemsize
    found.is_double, found.is_float = -<uint64_t>(kind == "f8"), -<uint64_t>(kind == "f4")
    found.is_signed, found.is_unsigned = -<uint64_t>(kind[0] == "i"), -<uint64_t>(kind[0] == "u")
    found.numbers = &NO_NUMBER if numbers is None else &numbers[0]
    found.count = 0 if numbers is None else numbers.shape[0]
    return found


def follow(
    const int32_t[:, ::1] nodes, const double[::1] thresholds, const int32_t[::1] entries, inputs,
    Py_ssize_t steps, const int32_t[::1] first_nodes, const signed_code[::1] start,
    const int32_t[::1] slots, int32_t[::1] out,
):
    """Leads each row so many steps from `first_nodes[start + 1]`, and writes its node's slot.

    `nodes` is (nodes, 3): each one's input, its first entry and its number of entries, at least
    three. Each input is a pair: (rows,) numbers, and None or what each of them stands for. Where a
    node's threshold is NaN, its input is the cell.
    """
    cdef Py_ssize_t count = nodes.shape[0]
    cdef Py_ssize_t rows = out.shape[0]
    cdef Py_ssize_t columns = len(inputs)
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t size
    cdef Py_ssize_t i
    cdef uint32_t at
    cdef int32_t[BLOCK] node
    cdef bint fits = True
    cdef Input* sources
    cdef uint8_t* ends
    views = []
    if nodes.shape[1] != 3 or not 0 < count == thresholds.shape[0] == slots.shape[0] < 2**29:
        raise ValueError("each node needs three numbers, a threshold and a slot")
    if start.shape[0] != rows:
        raise ValueError("the arrays differ in length")
    for i in range(count if steps else 0):
        if not 0 <= nodes[i, 0] < columns or nodes[i, 1] < 0 or nodes[i, 2] < 3:
            raise IndexError("a node has no input, or too few entries")
        if <int64_t>nodes[i, 1] + nodes[i, 2] > min(entries.shape[0], 2**31 - 1):
            raise IndexError("a node's entries lie outside the table")
    if not rows:
        return
    sources = <Input*>calloc(columns + 1, sizeof(Input) + 128)
    if sources == NULL:
        raise MemoryError
    ends = <uint8_t*>(sources + columns)
    try:
        for i in range(columns):
            values, numbers = inputs[i]
            sources[i] = input_of(values, numbers, rows, views)
        with nogil:
            while fits and row < rows:
                size = min(<Py_ssize_t>BLOCK, rows - row - 8)
                if size <= 0:
                    # Eight bytes from the last rows would pass the arrays' ends, so those are copied.
                    size = rows - row
                    for i in range(columns):
                        memcpy(ends + 128 * i, sources[i].values, size * sources[i].width)
                        sources[i].values = ends + 128 * i
                for i in range(size):
                    at = <uint32_t>start[row + i] + 1
                    node[i] = first_nodes[at] if at < first_nodes.shape[0] else -1
                for i in range(steps):
                    fits = fits and step_block(
                        &nodes[0, 0], &thresholds[0], <uint32_t>count, &entries[0], sources, size, node
                    )
                for i in range(size):
                    fits &= <uint32_t>node[i] < count
                for i in range(size if fits else 0):
                    out[row + i] = slots[node[i]]
                for i in range(columns):
                    sources[i].values += size * sources[i].width
                row += size
    finally:
        free(sources)
    if not fits:
        raise IndexError("a row left the table")
