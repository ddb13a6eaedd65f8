# Gives each row its cell in a table, from its code (a bucket or a value) and its place (a slot and
# a label). A row that lies outside the table gets the table's size, and is skipped.

cdef extern from *:
    """
    ALSO_FOR_AVX2
    static void widen_codes(const void* codes, int width, uint32_t* out, Py_ssize_t size) {
        Py_ssize_t i;
        if (width == 1) for (i = 0; i < size; i++) out[i] = ((const uint8_t*)codes)[i];
        if (width == 2) for (i = 0; i < size; i++) out[i] = ((const uint16_t*)codes)[i];
        if (width == 4) for (i = 0; i < size; i++) out[i] = ((const uint32_t*)codes)[i];
    }

    /* As unsigned numbers, negative codes and places are too large as well. */
    ALSO_FOR_AVX2
    static void join_codes(const uint32_t* code, int shift, const uint32_t* place, uint32_t codes,
                           uint32_t places, uint32_t* out, Py_ssize_t size) {
        Py_ssize_t i;
        for (i = 0; i < size; i++) {
            uint32_t coarse = code[i] >> shift;
            uint32_t cell = coarse * places + place[i];
            out[i] = (coarse < codes) & (place[i] < places) ? cell : codes * places;
        }
    }
    """
    void widen_codes(const void* codes, int width, uint32_t* out, Py_ssize_t size) noexcept nogil
    void join_codes(
        const uint32_t* code, int shift, const uint32_t* place, uint32_t codes, uint32_t places,
        uint32_t* out, Py_ssize_t size,
    ) noexcept nogil


@cython.final
cdef class Cells:
    """Each row's cell, worked out a block at a time from codes as they are stored.

    `code` is (rows,) of uint8, uint16, uint32 or int32, and `place` is (rows,). A row's code is
    `numbers[code]`, if those are given, and then loses its lowest `shift` bits.

    With `windows`, which is (codes, places), the table holds only some of those cells, each divided
    by `bits` more bits of the code. An entry is the first of its cells, or negative.
    """

    cdef const uint8_t[::1] code
    cdef const int32_t[::1] place
    cdef const int32_t[::1] numbers
    cdef const int32_t[:, ::1] windows
    cdef bint has_numbers
    cdef bint has_windows
    cdef int width
    cdef int shift
    cdef int bits
    cdef Py_ssize_t rows

    def __cinit__(
        self, code, const int32_t[::1] place not None, int shift=0, const int32_t[::1] numbers=None,
        const int32_t[:, ::1] windows=None, int bits=0,
    ):
        if code.dtype not in ("uint8", "uint16", "uint32", "int32"):
            raise TypeError("codes must be unsigned, or of 32 bits")
        self.code = code.view("uint8")
        self.width = code.itemsize
        self.place = place
        self.rows = place.shape[0]
        self.has_numbers = numbers is not None
        self.numbers = numbers
        self.has_windows = windows is not None
        self.windows = windows
        self.shift = shift
        self.bits = bits
        if self.code.shape[0] != self.rows * self.width:
            raise ValueError("the arrays differ in length")
        if not 0 <= bits <= shift < 32 or self.has_windows and not 0 < windows.size < 2**31:
            raise ValueError("the shift or the windows are out of range")

    cdef void fill(
        self, Py_ssize_t start, Py_ssize_t size, uint32_t codes, uint32_t places, uint32_t* out
    ) noexcept nogil:
        """Writes the cells of up to BLOCK rows. None is above `codes * places`."""
        cdef uint32_t[BLOCK] code
        cdef const uint32_t* place = <const uint32_t*>&self.place[start]
        cdef const int32_t* entries
        cdef uint32_t count
        cdef uint32_t mask = (<uint32_t>1 << self.bits) - 1
        cdef int finer = self.shift - self.bits
        cdef uint64_t cell
        cdef Py_ssize_t i
        widen_codes(&self.code[start * self.width], self.width, code, size)
        if self.has_numbers:
            entries = &self.numbers[0]
            count = <uint32_t>min(self.numbers.shape[0], <Py_ssize_t>0x7FFFFFFF)
            for i in range(size):
                code[i] = <uint32_t>entries[code[i]] if code[i] < count else 0xFFFFFFFFU
        if not self.has_windows:
            join_codes(code, self.shift, place, codes, places, out, size)
            return
        entries = &self.windows[0, 0]
        count = <uint32_t>(self.windows.shape[0] * self.windows.shape[1])
        join_codes(
            code, self.shift, place, <uint32_t>self.windows.shape[0],
            <uint32_t>self.windows.shape[1], out, size,
        )
        for i in range(size):
            cell = <uint32_t>entries[out[i]] if out[i] < count else 0xFFFFFFFFU
            cell += <uint64_t>(code[i] >> finer & mask) * places
            out[i] = <uint32_t>min(cell, <uint64_t>(codes * places))


cdef uint32_t size_of(Py_ssize_t codes, Py_ssize_t places) except? 0:
    if max(codes, places) >= 2**31 or <int64_t>codes * places >= 2**31:
        raise ValueError("the table is too large")
    return <uint32_t>(codes * places)
