# Reads a column through the Arrow C stream interface, a block at a time, with no copy.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport NAN


# These three are laid out by the Arrow C data interface.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowStream:
    int (*get_schema)(ArrowStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowStream*) noexcept nogil
    void (*release)(ArrowStream*) noexcept nogil
    void* private_data


ctypedef fused stored:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    float
    double

ctypedef fused widened:
    int64_t
    double


cdef inline void widen(const stored* values, widened* out, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = <widened>values[i]


cdef inline bint bit(const void* bits, Py_ssize_t i) noexcept nogil:
    return ((<const uint8_t*>bits)[i >> 3] >> (i & 7)) & 1


cdef class Blocks:
    """Walks through a column, chunk by chunk and block by block."""

    cdef object capsule
    cdef ArrowStream* stream
    cdef ArrowArray chunk
    cdef char format
    cdef Py_ssize_t rows
    # The current block: its place in the column, its place in the chunk's buffers, and its length.
    cdef Py_ssize_t row
    cdef Py_ssize_t start
    cdef Py_ssize_t size
    cdef bint failed

    def __cinit__(self, column, Py_ssize_t rows):
        cdef ArrowSchema schema
        self.capsule = column.__arrow_c_stream__()
        self.stream = <ArrowStream*>PyCapsule_GetPointer(self.capsule, "arrow_array_stream")
        if self.stream.get_schema(self.stream, &schema):
            raise ValueError("the column has no schema")
        name = <bytes>schema.format
        encoded = schema.dictionary != NULL
        schema.release(&schema)
        if encoded or name not in (b"c", b"s", b"i", b"l", b"C", b"S", b"I", b"f", b"g", b"b", b"vu"):
            raise TypeError(f"cannot count a column of Arrow format {name!r}")
        self.format = name[0]
        self.rows = rows

    def __dealloc__(self):
        if self.chunk.release != NULL:
            self.chunk.release(&self.chunk)

    cdef bint advance(self) noexcept nogil:
        """Never goes past `rows`, which is the length of the caller's arrays."""
        self.row += self.size
        self.start += self.size
        self.size = 0
        while self.chunk.release == NULL or self.start >= self.chunk.offset + self.chunk.length:
            if self.chunk.release != NULL:
                self.chunk.release(&self.chunk)
            self.failed = self.stream.get_next(self.stream, &self.chunk) != 0
            if self.failed or self.chunk.release == NULL:
                return False
            self.start = self.chunk.offset
        self.size = min(<Py_ssize_t>BLOCK, self.chunk.offset + self.chunk.length - self.start)
        self.failed = self.row + self.size > self.rows
        return not self.failed

    cdef finish(self):
        """Raises unless the whole column was read, and had `rows` rows."""
        if self.failed or self.row != self.rows:
            raise ValueError("the column and the arrays differ in length")

    cdef inline bint has_nulls(self) noexcept nogil:
        return self.chunk.null_count != 0 and self.chunk.buffers[0] != NULL


cdef void read_numbers(Blocks blocks, widened* out) noexcept nogil:
    """The block's numbers or booleans in a wider type. A null's is arbitrary."""
    cdef const void* data = blocks.chunk.buffers[1]
    cdef Py_ssize_t i
    cdef Py_ssize_t start = blocks.start
    cdef Py_ssize_t size = blocks.size
    if blocks.format == c"g":
        widen(<const double*>data + start, out, size)
    elif blocks.format == c"f":
        widen(<const float*>data + start, out, size)
    elif blocks.format == c"l":
        widen(<const int64_t*>data + start, out, size)
    elif blocks.format == c"i":
        widen(<const int32_t*>data + start, out, size)
    elif blocks.format == c"s":
        widen(<const int16_t*>data + start, out, size)
    elif blocks.format == c"c":
        widen(<const int8_t*>data + start, out, size)
    elif blocks.format == c"I":
        widen(<const uint32_t*>data + start, out, size)
    elif blocks.format == c"S":
        widen(<const uint16_t*>data + start, out, size)
    elif blocks.format == c"C":
        widen(<const uint8_t*>data + start, out, size)
    else:
        for i in range(size):
            out[i] = bit(data, start + i)


cdef const double* read_doubles(Blocks blocks, double* space) noexcept nogil:
    """The block as doubles, with NaN for null."""
    cdef const void* validity = blocks.chunk.buffers[0]
    cdef Py_ssize_t i
    cdef Py_ssize_t start = blocks.start
    cdef double[2] added = [NAN, 0.0]
    if blocks.format == c"g" and not blocks.has_nulls():
        return <const double*>blocks.chunk.buffers[1] + start
    read_numbers(blocks, space)
    if blocks.has_nulls():
        # Without a branch, as nulls fall unpredictably.
        for i in range(blocks.size):
            space[i] += added[bit(validity, start + i)]
    return space
