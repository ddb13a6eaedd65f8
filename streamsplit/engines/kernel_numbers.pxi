# Copies a column of numbers into a narrow array. polars takes ten times as long if it has nulls.

from libc.stdint cimport INT64_MAX, INT64_MIN

cdef extern from *:
    """
    ALSO_FOR_AVX2
    static void widen_ends(const int64_t* x, Py_ssize_t size, int64_t* ends) {
        int64_t least = ends[0], greatest = ends[1];
        Py_ssize_t i;
        for (i = 0; i < size; i++) {
            least = x[i] < least ? x[i] : least;
            greatest = x[i] > greatest ? x[i] : greatest;
        }
        ends[0] = least;
        ends[1] = greatest;
    }
    """
    void widen_ends(const int64_t* x, Py_ssize_t size, int64_t* ends) noexcept nogil


ctypedef fused narrow_number:
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double


def find_ends(column, Py_ssize_t rows):
    """Returns the least and the greatest of a column of integers, or nothing if all are null."""
    cdef Blocks blocks = Blocks(column, rows)
    cdef int64_t[BLOCK] x
    cdef int64_t[2] ends = [INT64_MAX, INT64_MIN]
    cdef const void* validity
    cdef int64_t stand_in
    cdef Py_ssize_t start
    cdef Py_ssize_t size
    cdef Py_ssize_t i
    if blocks.format in b"vfg":
        raise TypeError("only integers have ends")
    with nogil:
        while blocks.advance():
            read_numbers(blocks, x)
            start, size = blocks.start, blocks.size
            if blocks.has_nulls():
                validity = blocks.chunk.buffers[0]
                i = 0
                while i < size and not bit(validity, start + i):
                    i += 1
                if i == size:
                    continue
                stand_in = x[i]
                # Without a branch, as nulls fall unpredictably.
                for i in range(size):
                    x[i] = stand_in ^ ((x[i] ^ stand_in) & -<int64_t>bit(validity, start + i))
            widen_ends(x, size, ends)
    blocks.finish()
    return (ends[0], ends[1]) if ends[0] <= ends[1] else ()


def copy_numbers(column, narrow_number[::1] out not None):
    """Writes each row's number, which the type of `out` must hold. Null is NaN among floats."""
    cdef Blocks blocks = Blocks(column, out.shape[0])
    cdef double[BLOCK] space
    cdef int64_t[BLOCK] integers
    cdef const double* x
    cdef narrow_number* block
    cdef Py_ssize_t size
    cdef Py_ssize_t i
    if blocks.format == c"v":
        raise TypeError("text is no number")
    with nogil:
        while blocks.advance():
            block, size = &out[blocks.row], blocks.size
            if narrow_number is float or narrow_number is double:
                x = read_doubles(blocks, space)
                for i in range(size):
                    block[i] = <narrow_number>x[i]
            else:
                read_numbers(blocks, integers)
                for i in range(size):
                    block[i] = <narrow_number>integers[i]
    blocks.finish()
