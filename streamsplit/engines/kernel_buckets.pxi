# Gives each number its bucket under a key.

cdef extern from *:
    """
    #include <math.h>
    ALSO_FOR_AVX2
    static void key_block(const double* x, const double* terms, Py_ssize_t count, double reach,
                          double last, double* total, int32_t* out, Py_ssize_t size) {
        Py_ssize_t i;
        Py_ssize_t term;
        for (i = 0; i < size; i++) total[i] = reach * count;
        /* The steps of Key.position, in its order. */
        for (term = 0; term < count; term++) {
            double centre = terms[2 * term];
            double width = terms[2 * term + 1];
            for (i = 0; i < size; i++) {
                double offset = x[i] - centre;
                total[i] += copysign(reach - reach * width / (fabs(offset) + width), offset);
            }
        }
        /* NaN fails the comparison, and so becomes the last bucket. */
        for (i = 0; i < size; i++) out[i] = (int32_t)(total[i] < last ? total[i] : last);
    }
    """
    void key_block(
        const double* x, const double* terms, Py_ssize_t count, double reach, double last,
        double* total, int32_t* out, Py_ssize_t size,
    ) noexcept nogil


def find_buckets(column, const double[:, ::1] terms, double reach, int32_t missing, int32_t[::1] out):
    """Writes each row's bucket under a key, or `missing`, which must exceed every bucket.

    `terms` is (terms, 2): each one's centre and width. `out` is (rows,).
    """
    cdef Blocks blocks = Blocks(column, out.shape[0])
    cdef double[BLOCK] space
    cdef double[BLOCK] total
    if blocks.format == c"v" or terms.shape[1] != 2 or terms.shape[0] < 1:
        raise TypeError("buckets need numbers, and a centre and a width for each term")
    with nogil:
        while blocks.advance():
            key_block(
                read_doubles(blocks, space), &terms[0, 0], terms.shape[0], reach, missing, total,
                &out[blocks.row], blocks.size,
            )
    blocks.finish()
