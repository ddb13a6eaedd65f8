# Adds rows up in a table. A row's cell is its code (a bucket or a value) and its place (a slot and
# a label); `code` and `place` are (rows,). A row whose cell lies outside the table is skipped.

cdef enum:
    MOST_AMOUNTS = 3
    # A table of up to this many cells is first counted in integers, on the stack.
    FEW_CELLS = 8192

# Adding this to a smaller double and taking it away again leaves a whole number.
cdef double ROUNDER = 4503599627370496.0


cdef struct Cells:
    # Each row's code and place, and how many of each a table has. As unsigned numbers, negative
    # ones are too large as well.
    const uint32_t* code
    const uint32_t* place
    Py_ssize_t rows
    uint64_t codes
    uint64_t places


cdef Cells cells_of(
    const int32_t[::1] code, const int32_t[::1] place, Py_ssize_t codes, Py_ssize_t places
) except *:
    cdef Cells cells = Cells(NULL, NULL, code.shape[0], min(codes, 2**31), places)
    if place.shape[0] != cells.rows or places > 2**31:
        raise ValueError("the arrays differ in length, or the table is too large")
    if cells.rows:
        cells.code = <const uint32_t*>&code[0]
        cells.place = <const uint32_t*>&place[0]
    return cells


cdef inline int64_t cell_of(Cells cells, Py_ssize_t row) noexcept nogil:
    """-1 if the row lies outside the table."""
    cdef uint64_t code = cells.code[row]
    cdef uint64_t place = cells.place[row]
    if code < cells.codes and place < cells.places:
        return code * cells.places + place
    return -1


cdef Py_ssize_t add_ones_to_few(double* table, Cells cells) noexcept nogil:
    """Rows often follow one another into a cell, and each would wait for the last one's double."""
    # The first count is of the rows that are skipped.
    cdef uint32_t[FEW_CELLS + 1] counts
    cdef Py_ssize_t size = cells.codes * cells.places
    cdef Py_ssize_t i
    memset(counts, 0, (size + 1) * sizeof(uint32_t))
    for i in range(cells.rows):
        counts[cell_of(cells, i) + 1] += 1
    for i in range(size):
        table[i] += counts[i + 1]
    return counts[0]


cdef Py_ssize_t add_ones(double* table, Cells cells) noexcept nogil:
    cdef Py_ssize_t row
    cdef Py_ssize_t skipped = 0
    cdef int64_t cell
    if cells.codes * cells.places <= FEW_CELLS <= cells.rows <= 0x7FFFFFFF:
        return add_ones_to_few(table, cells)
    for row in range(cells.rows):
        cell = cell_of(cells, row)
        if cell < 0:
            skipped += 1
        else:
            table[cell] += 1
    return skipped


cdef Py_ssize_t add_amounts(
    double* table, Cells cells, Py_ssize_t fields, const double** amounts, const bint* splits,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t row
    cdef Py_ssize_t number
    cdef Py_ssize_t skipped = 0
    cdef int64_t cell
    cdef double* field
    cdef double amount
    cdef double whole
    for row in range(cells.rows):
        cell = cell_of(cells, row)
        if cell < 0:
            skipped += 1
            continue
        field = table + cell * fields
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
    return skipped


def add(double[:, :, ::1] table, const int32_t[::1] code, const int32_t[::1] place, amounts, splits):
    """Adds each row's amounts to its cell, and returns how many rows were skipped.

    `table` is (codes, places, fields). Each amount is (rows,), or None to add 1. It takes one
    field or, where `splits` says so, two: its whole part and its fraction.
    """
    cdef Cells cells = cells_of(code, place, table.shape[0], table.shape[1])
    cdef const double* values[MOST_AMOUNTS]
    cdef bint[MOST_AMOUNTS] split
    cdef const double[::1] amount
    cdef Py_ssize_t number
    cdef Py_ssize_t skipped
    cdef Py_ssize_t count = len(amounts)
    cdef Py_ssize_t fields = 0
    # These keep the arrays' memory in place.
    views = []
    if not 0 < count <= MOST_AMOUNTS:
        raise ValueError("there are too few or too many amounts")
    for number in range(count):
        amount = amounts[number]
        if amount is not None and amount.shape[0] != cells.rows:
            raise ValueError("the arrays differ in length")
        views.append(amount)
        values[number] = NULL
        if amount is not None and cells.rows:
            values[number] = &amount[0]
        split[number] = bool(splits[number]) and amount is not None
        fields += 1 + split[number]
    if fields != table.shape[2]:
        raise IndexError("the amounts do not match the table's fields")
    if not cells.codes or not cells.places:
        return cells.rows
    with nogil:
        if fields == 1 and values[0] == NULL:
            skipped = add_ones(&table[0, 0, 0], cells)
        else:
            skipped = add_amounts(&table[0, 0, 0], cells, fields, values, split, count)
    return skipped


cdef void widen_block(
    double* extents, Cells cells, Py_ssize_t start, Py_ssize_t size, const double* x
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t cell
    for i in range(size):
        cell = cell_of(cells, start + i)
        # Most rows change nothing, and a store would hold up the next row's load.
        if cell >= 0 and x[i] < extents[2 * cell]:
            extents[2 * cell] = x[i]
        if cell >= 0 and x[i] > extents[2 * cell + 1]:
            extents[2 * cell + 1] = x[i]


def widen_extents(double[:, :, ::1] extents, const int32_t[::1] code, const int32_t[::1] place, column):
    """Lowers each cell's field 0 to its least value, and raises field 1 to its greatest.

    `extents` is (codes, places, 2).
    """
    cdef Cells cells = cells_of(code, place, extents.shape[0], extents.shape[1])
    cdef Blocks blocks = Blocks(column, cells.rows)
    cdef double[BLOCK] space
    if blocks.format == c"v" or extents.shape[2] != 2 or not extents.size:
        raise ValueError("extents need numbers, and a table of two fields")
    with nogil:
        while blocks.advance():
            widen_block(&extents[0, 0, 0], cells, blocks.row, blocks.size, read_doubles(blocks, space))
    blocks.finish()


cdef Py_ssize_t select_rows(const uint8_t* wanted, Cells cells, uint32_t* out) noexcept nogil:
    cdef uint8_t[BLOCK + 8] chosen
    cdef uint64_t eight
    cdef int64_t cell
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t size
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t found = 0
    while start < cells.rows:
        size = min(<Py_ssize_t>BLOCK, cells.rows - start)
        for i in range(size):
            cell = cell_of(cells, start + i)
            chosen[i] = wanted[cell] if cell >= 0 else 0
        memset(chosen + size, 0, 8)
        # Few rows are wanted, so eight are passed over at a time.
        for i in range(0, size, 8):
            memcpy(&eight, chosen + i, 8)
            if eight:
                for j in range(i, min(i + 8, size)):
                    # Written whether or not it is wanted, as a branch would be unpredictable.
                    out[found] = <uint32_t>(start + j)
                    found += chosen[j] != 0
        start += size
    return found


def select(
    const uint8_t[:, ::1] wanted, const int32_t[::1] code, const int32_t[::1] place, uint32_t[::1] out
):
    """Writes the positions of the rows whose cell is wanted, and returns how many.

    `wanted` is (codes, places), and `out` is at least (rows,).
    """
    cdef Cells cells = cells_of(code, place, wanted.shape[0], wanted.shape[1])
    cdef Py_ssize_t found
    if out.shape[0] < cells.rows:
        raise ValueError("the arrays differ in length")
    if not cells.rows or not wanted.size:
        return 0
    with nogil:
        found = select_rows(&wanted[0, 0], cells, &out[0])
    return found
