# Adds rows up in a table of cells. Each loop passes over a row whose cell is the table's size.

cdef extern from *:
    """
    /* These give `known` if x is NaN. */
    static inline double lesser(double x, double known) { return x < known ? x : known; }
    static inline double greater(double x, double known) { return x > known ? x : known; }

    ALSO_FOR_AVX2
    static void mark_run(const uint32_t* cell, uint32_t first, uint32_t length, uint8_t* out,
                         Py_ssize_t size) {
        Py_ssize_t i;
        for (i = 0; i < size; i++) out[i] = cell[i] - first < length;
    }
    """
    double lesser(double x, double known) noexcept nogil
    double greater(double x, double known) noexcept nogil
    void mark_run(
        const uint32_t* cell, uint32_t first, uint32_t length, uint8_t* out, Py_ssize_t size
    ) noexcept nogil

cdef enum:
    MOST_AMOUNTS = 3
    # In a table of more cells, neighbouring rows seldom share one.
    FEW_CELLS = 1024

# Adding this to a smaller double and taking it away again leaves a whole number.
cdef double ROUNDER = 4503599627370496.0


def count(uint32_t[:, :, ::1] table, Cells cells not None):
    """Adds 1 to each row's cell. `table` is (codes, places, 1), and its counts must not overflow."""
    cdef uint32_t size = size_of(table.shape[0], table.shape[1])
    cdef uint32_t[BLOCK] cell
    cdef uint32_t* counts
    cdef uint32_t skipped = 0
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t rows
    cdef Py_ssize_t i
    if table.shape[2] != 1:
        raise IndexError("a table of counts has one field")
    if not size:
        return
    counts = &table[0, 0, 0]
    with nogil:
        while start < cells.rows:
            rows = min(<Py_ssize_t>BLOCK, cells.rows - start)
            cells.fill(start, rows, <uint32_t>table.shape[0], <uint32_t>table.shape[1], cell)
            for i in range(rows):
                # With no branch, which would be unpredictable where many rows are skipped.
                (counts + cell[i] if cell[i] < size else &skipped)[0] += 1
            start += rows


cdef inline void add_row(
    double* field, Py_ssize_t row, const double** amounts, const bint* splits, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t number
    cdef double amount
    cdef double whole
    # A fixed bound lets the compiler unroll the loop.
    for number in range(MOST_AMOUNTS):
        if number == count:
            break
        amount = 1 if amounts[number] == NULL else amounts[number][row]
        if splits[number]:
            whole = (amount + ROUNDER) - ROUNDER
            field[0] += whole
            field[1] += amount - whole
            field += 2
        else:
            field[0] += amount
            field += 1


cdef void add_block(
    double* table, uint32_t size, const uint32_t* cell, Py_ssize_t start, Py_ssize_t rows,
    Py_ssize_t fields, const double** amounts, const bint* splits, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows):
        if cell[i] < size:
            add_row(table + cell[i] * fields, start + i, amounts, splits, count)


cdef list point_to(amounts, Py_ssize_t rows, const double** values):
    """Points at each amount, which is (rows,) or None. The result keeps their memory in place."""
    cdef const double[::1] amount
    cdef Py_ssize_t number
    views = []
    if not 0 < len(amounts) <= MOST_AMOUNTS:
        raise ValueError("there are too few or too many amounts")
    for number in range(len(amounts)):
        amount = amounts[number]
        if amount is not None and amount.shape[0] != rows:
            raise ValueError("the arrays differ in length")
        views.append(amount)
        values[number] = NULL
        if amount is not None and rows:
            values[number] = &amount[0]
    return views


def add(double[:, :, ::1] table, Cells cells not None, amounts, splits):
    """Adds each row's amounts to its cell.

    `table` is (codes, places, fields). Each amount is (rows,), or None to add 1. It takes one
    field or, where `splits` says so, two: its whole part and its fraction.
    """
    cdef uint32_t size = size_of(table.shape[0], table.shape[1])
    cdef uint32_t[BLOCK] cell
    cdef const double* values[MOST_AMOUNTS]
    cdef bint[MOST_AMOUNTS] split
    cdef Py_ssize_t number
    cdef Py_ssize_t count = len(amounts)
    cdef Py_ssize_t fields = 0
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t rows
    views = point_to(amounts, cells.rows, values)
    for number in range(count):
        split[number] = bool(splits[number]) and amounts[number] is not None
        fields += 1 + split[number]
    if fields != table.shape[2]:
        raise IndexError("the amounts do not match the table's fields")
    with nogil:
        while size and start < cells.rows:
            rows = min(<Py_ssize_t>BLOCK, cells.rows - start)
            cells.fill(start, rows, <uint32_t>table.shape[0], <uint32_t>table.shape[1], cell)
            add_block(&table[0, 0, 0], size, cell, start, rows, fields, values, split, count)
            start += rows


def widen_extents(double[:, :, ::1] extents, Cells cells not None, column):
    """Lowers each cell's field 0 to its least value, and raises field 1 to its greatest.

    `extents` is (codes, places, 2).
    """
    cdef uint32_t size = size_of(extents.shape[0], extents.shape[1])
    cdef Blocks blocks = Blocks(column, cells.rows)
    cdef uint32_t[BLOCK] cell
    cdef double[BLOCK] space
    if blocks.format == c"v" or extents.shape[2] != 2 or not size:
        raise ValueError("extents need numbers, and a table of two fields")
    with nogil:
        while blocks.advance():
            cells.fill(
                blocks.row, blocks.size, <uint32_t>extents.shape[0], <uint32_t>extents.shape[1], cell
            )
            widen_block(&extents[0, 0, 0], size, cell, read_doubles(blocks, space), blocks.size)
    blocks.finish()


cdef void widen_block(
    double* extents, uint32_t size, const uint32_t* cell, const double* x, Py_ssize_t rows
) noexcept nogil:
    cdef double* ends
    cdef double value
    cdef Py_ssize_t i
    for i in range(rows):
        if cell[i] >= size:
            continue
        ends = extents + 2 * <Py_ssize_t>cell[i]
        value = x[i]
        if size > FEW_CELLS:
            # With no branch on the value, as each wrong guess would wait for the table to be read.
            ends[0], ends[1] = lesser(value, ends[0]), greater(value, ends[1])
        else:
            # Most rows change nothing, and a store would hold up the next row's load.
            if value < ends[0]:
                ends[0] = value
            if value > ends[1]:
                ends[1] = value


cdef uint32_t next_flag(
    const uint8_t* flags, uint32_t size, uint32_t start, uint8_t flag
) noexcept nogil:
    """Returns the first position from `start` that has this flag, or else `size`."""
    cdef const uint8_t* found = <const uint8_t*>memchr(flags + start, flag, size - start)
    return size if found == NULL else <uint32_t>(found - flags)


def select(const uint8_t[:, ::1] wanted, Cells cells not None, uint32_t[::1] out):
    """Writes the positions of the rows whose cell is wanted, and returns how many.

    `wanted` is (codes, places) of 0 or 1, and `out` is at least (rows,).
    """
    cdef uint32_t size = size_of(wanted.shape[0], wanted.shape[1])
    cdef uint32_t[BLOCK] cell
    cdef uint8_t[BLOCK + 8] chosen
    cdef const uint8_t* flags
    cdef uint64_t eight
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t rows
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t found = 0
    if out.shape[0] < cells.rows:
        raise ValueError("the arrays differ in length")
    if not size:
        return 0
    flags = &wanted[0, 0]
    # The cells around one cut are a run, which needs no look at the table.
    cdef uint32_t first = next_flag(flags, size, 0, 1)
    cdef uint32_t end = next_flag(flags, size, first, 0)
    cdef bint is_run = next_flag(flags, size, end, 1) == size
    # A last block may leave old flags past its rows, which are never looked at singly.
    memset(chosen, 0, BLOCK + 8)
    with nogil:
        while start < cells.rows:
            rows = min(<Py_ssize_t>BLOCK, cells.rows - start)
            cells.fill(start, rows, <uint32_t>wanted.shape[0], <uint32_t>wanted.shape[1], cell)
            if is_run:
                mark_run(cell, first, end - first, chosen, rows)
            else:
                for i in range(rows):
                    chosen[i] = flags[min(cell[i], size - 1)] * (cell[i] < size)
            # Few rows are wanted, so eight are passed over at a time.
            for i in range(0, rows, 8):
                memcpy(&eight, chosen + i, 8)
                if eight:
                    for j in range(i, min(i + 8, rows)):
                        # Written whether or not it is wanted, as a branch would be unpredictable.
                        out[found] = <uint32_t>(start + j)
                        found += chosen[j] != 0
            start += rows
    return found
