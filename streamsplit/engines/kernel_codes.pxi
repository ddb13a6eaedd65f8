# Counts and sifts rows by a feature's stored codes, in tables of (places, buckets).
#
# A row's bucket is `(code + offset) >> shift`. The offset starts the code of missing values on a
# bucket of its own. A place's buckets lie together, so a rare class stays out of the CPU cache.

cdef extern from *:
    """
    #define CODED_CELLS(TYPE) \\
        for (i = 0; i < size; i++) { \\
            uint32_t bucket = (((const TYPE*)codes)[i] + offset) >> shift; \\
            uint32_t cell = place[i] * buckets + bucket; \\
            out[i] = (bucket < buckets) & (place[i] < places) ? cell : places * buckets; \\
        }

    /* As an unsigned number, a negative place is too large as well. */
    ALSO_FOR_AVX2
    static void coded_cells(const void* codes, int width, uint32_t offset, int shift,
                            const uint32_t* place, uint32_t places, uint32_t buckets, uint32_t* out,
                            Py_ssize_t size) {
        Py_ssize_t i;
        if (width == 1) CODED_CELLS(uint8_t)
        if (width == 2) CODED_CELLS(uint16_t)
        if (width == 4) CODED_CELLS(uint32_t)
    }
    """
    void coded_cells(
        const void* codes, int width, uint32_t offset, int shift, const uint32_t* place,
        uint32_t places, uint32_t buckets, uint32_t* out, Py_ssize_t size,
    ) noexcept nogil


ctypedef fused counted:
    uint32_t
    double


cdef check_codes(Py_ssize_t codes, Py_ssize_t rows, int shift):
    if codes != rows or rows >> 31 or not 0 <= shift < 32:
        raise ValueError("the arrays differ in length, or the shift is out of range")


def count_codes(
    counted[::1] table not None, uint32_t buckets, const narrow_code[::1] codes not None,
    uint32_t offset, int shift, const int32_t[::1] place not None, amounts, in_parts,
):
    """Adds each row's amounts to its cell. `table` is (places, buckets, fields), laid flat.

    One more cell follows, for the rows that lie outside. A table of integers only counts rows.
    """
    cdef const double* values[MOST_AMOUNTS]
    cdef bint[MOST_AMOUNTS] split
    cdef uint32_t[BLOCK] cell
    cdef Py_ssize_t count = len(amounts)
    cdef Py_ssize_t fields = count
    cdef Py_ssize_t rows = place.shape[0]
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t size
    cdef Py_ssize_t i
    check_codes(codes.shape[0], rows, shift)
    views = point_to(amounts, rows, values)
    for i in range(count):
        split[i] = in_parts[i]
        fields += split[i]
    if counted is uint32_t:
        if fields != 1 or values[0] != NULL:
            raise ValueError("a table of integers takes no amounts")
    if not buckets or table.shape[0] < fields or (table.shape[0] - fields) % (buckets * fields):
        raise ValueError("the table has the wrong length")
    cdef Py_ssize_t places = (table.shape[0] - fields) // (buckets * fields)
    cdef uint32_t cells = size_of(places, buckets)
    cdef counted* sums = &table[0]
    with nogil:
        while start < rows:
            size = min(<Py_ssize_t>BLOCK, rows - start)
            coded_cells(
                &codes[start], sizeof(narrow_code), offset, shift, <const uint32_t*>&place[start],
                <uint32_t>places, buckets, cell, size,
            )
            if counted is uint32_t:
                for i in range(size):
                    sums[cell[i]] += 1
            else:
                add_block(sums, cells, cell, start, size, fields, values, split, count)
            start += size


def sift(
    const int32_t[::1] onward not None, uint32_t buckets, const narrow_code[::1] codes not None,
    uint32_t offset, int shift, const int32_t[::1] place not None,
):
    """Returns (3, rows kept): each one's position, its new place, and the bits that `shift` took.

    `onward` has each cell's new place or -1, laid out as the table of `count_codes` is.
    """
    cdef uint32_t[BLOCK] cell
    cdef Py_ssize_t rows = place.shape[0]
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t found = 0
    cdef Py_ssize_t size
    cdef Py_ssize_t i
    cdef int32_t new
    check_codes(codes.shape[0], rows, shift)
    if not buckets or not onward.shape[0] or (onward.shape[0] - 1) % buckets:
        raise ValueError("the table has the wrong length")
    cdef Py_ssize_t places = (onward.shape[0] - 1) // buckets
    size_of(places, buckets)
    kept = np.empty((3, rows), np.int32)
    cdef int32_t[:, ::1] out = kept
    with nogil:
        while start < rows:
            size = min(<Py_ssize_t>BLOCK, rows - start)
            coded_cells(
                &codes[start], sizeof(narrow_code), offset, shift, <const uint32_t*>&place[start],
                <uint32_t>places, buckets, cell, size,
            )
            for i in range(size):
                new = onward[cell[i]]
                if new >= 0:
                    out[0, found] = <int32_t>(start + i)
                    out[1, found] = new
                    out[2, found] = (codes[start + i] + offset) & ((<uint32_t>1 << shift) - 1)
                    found += 1
            start += size
    return kept[:, :found]
