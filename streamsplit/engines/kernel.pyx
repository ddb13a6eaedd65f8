# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""The loops that run once for each row. They only count; all scoring is in Python.

Each runs without the GIL, and checks every index that it writes to. Columns arrive through the
Arrow C stream interface, so nothing is copied. kernel.pyi describes the functions.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport NAN, copysign, fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy, memset

cdef enum:
    # Rows handled at a time: small enough for the first-level cache, long enough to vectorise.
    BLOCK = 1024
    # Arrow keeps text of up to this many bytes inside its 16-byte view.
    INLINE_TEXT = 12

# Adding this to a smaller double and taking it away again leaves a whole number.
cdef double ROUNDER = 4503599627370496.0
# Knuth's multiplier, which spreads any run of bits over the top ones.
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL
# No number has a second word, and no text is this long.
cdef uint64_t MISSING = 0xFFFFFFFFFFFFFFFFULL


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
    cdef Py_ssize_t row, start, size
    cdef bint failed

    def __cinit__(self, column, Py_ssize_t rows):
        cdef ArrowSchema schema
        self.capsule = column.__arrow_c_stream__()
        self.stream = <ArrowStream*>PyCapsule_GetPointer(self.capsule, "arrow_array_stream")
        if self.stream.get_schema(self.stream, &schema):
            raise ValueError("the column has no schema")
        name, encoded = <bytes>schema.format, schema.dictionary != NULL
        schema.release(&schema)
        if encoded or name not in (b"c", b"s", b"i", b"l", b"C", b"S", b"I", b"f", b"g", b"b", b"vu"):
            raise TypeError(f"cannot count a column of Arrow format {name!r}")
        self.format, self.rows = name[0], rows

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
        if self.failed or self.row != self.rows:
            raise ValueError("the column and the arrays differ in length")

    cdef inline bint has_nulls(self) noexcept nogil:
        return self.chunk.null_count != 0 and self.chunk.buffers[0] != NULL

    cdef inline bint is_null(self, Py_ssize_t i) noexcept nogil:
        return not bit(self.chunk.buffers[0], self.start + i)


cdef void read_numbers(Blocks blocks, widened* out) noexcept nogil:
    cdef const void* data = blocks.chunk.buffers[1]
    cdef Py_ssize_t i, start = blocks.start, size = blocks.size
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
    cdef Py_ssize_t i
    if blocks.format == c"g" and not blocks.has_nulls():
        return <const double*>blocks.chunk.buffers[1] + blocks.start
    read_numbers(blocks, space)
    if blocks.has_nulls():
        for i in range(blocks.size):
            space[i] = NAN if blocks.is_null(i) else space[i]
    return space


def find_buckets(column, const double[:, ::1] terms, double reach, int32_t missing, int32_t[::1] out):
    cdef Blocks blocks = Blocks(column, out.shape[0])
    cdef double[BLOCK] space, total
    cdef const double* x
    cdef int32_t* found
    cdef double centre, width, offset, last = missing
    cdef Py_ssize_t i, term, size
    if blocks.format == c"v" or terms.shape[1] != 2 or terms.shape[0] < 1:
        raise TypeError("buckets need numbers, and a centre and a width for each term")
    with nogil:
        while blocks.advance():
            x, size, found = read_doubles(blocks, space), blocks.size, &out[blocks.row]
            for i in range(size):
                total[i] = reach * terms.shape[0]
            # The steps of Key.position, in its order.
            for term in range(terms.shape[0]):
                centre, width = terms[term, 0], terms[term, 1]
                for i in range(size):
                    offset = x[i] - centre
                    total[i] += copysign(reach - reach * width / (fabs(offset) + width), offset)
            for i in range(size):
                found[i] = <int32_t>(total[i] if total[i] < last else last)
    blocks.finish()


cdef struct Word:
    # A number's bits and 0, or a text's view. For long text, its length, prefix and a hash.
    uint64_t first
    uint64_t second


cdef inline uint64_t hash_bytes(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Of at least 8 bytes."""
    cdef uint64_t state = 0, piece
    cdef Py_ssize_t i = 0
    while i < size:
        memcpy(&piece, text + min(i, size - 8), 8)
        state = (state ^ piece) * GOLDEN
        state ^= state >> 29
        i += 8
    return state


cdef void read_words(Blocks blocks, Word* out, const uint8_t** texts) noexcept nogil:
    cdef double[BLOCK] space
    cdef int64_t[BLOCK] integers
    cdef const double* x
    cdef const uint32_t* view
    cdef double number
    cdef Py_ssize_t i
    if blocks.format == c"v":
        memcpy(out, <const Word*>blocks.chunk.buffers[1] + blocks.start, blocks.size * sizeof(Word))
        for i in range(blocks.size):
            view = <const uint32_t*>blocks.chunk.buffers[1] + 4 * (blocks.start + i)
            texts[i] = NULL
            if view[0] > INLINE_TEXT and not (blocks.has_nulls() and blocks.is_null(i)):
                texts[i] = <const uint8_t*>blocks.chunk.buffers[2 + view[2]] + view[3]
                out[i].second = hash_bytes(texts[i], view[0])
    elif blocks.format == c"g" or blocks.format == c"f":
        x = read_doubles(blocks, space)
        for i in range(blocks.size):
            # Adding 0 takes the sign off -0.
            number = x[i] + 0.0
            memcpy(&out[i].first, &number, 8)
            out[i].second = 0
            if number != number:
                out[i].first = out[i].second = MISSING
        return
    else:
        read_numbers(blocks, integers)
        for i in range(blocks.size):
            out[i].first, out[i].second = <uint64_t>integers[i], 0
    if blocks.has_nulls():
        for i in range(blocks.size):
            if blocks.is_null(i):
                out[i].first = out[i].second = MISSING


cdef class Codebook:
    cdef readonly int32_t size
    cdef int32_t room
    cdef int shift
    # An open hash table of codes, with -1 for a free place.
    cdef int32_t* places
    # For each code: its word, and where its text starts if that is long.
    cdef Word* words
    cdef Py_ssize_t* starts
    cdef uint8_t* text
    cdef Py_ssize_t text_size, text_room

    def __cinit__(self):
        if not self.grow():
            raise MemoryError

    def __dealloc__(self):
        free(self.places)
        free(self.words)
        free(self.starts)
        free(self.text)

    cdef bint grow(self) noexcept nogil:
        # Eight places for each code, as a collision costs a mispredicted branch.
        cdef int shift = self.shift - 1 if self.room else 54
        cdef Py_ssize_t count = <Py_ssize_t>1 << (64 - shift), code
        cdef uint64_t place
        cdef void* more = realloc(self.words, count // 8 * sizeof(Word))
        if more == NULL:
            return False
        self.words = <Word*>more
        more = realloc(self.starts, count // 8 * sizeof(Py_ssize_t))
        if more == NULL:
            return False
        self.starts = <Py_ssize_t*>more
        more = calloc(count, sizeof(int32_t))
        if more == NULL:
            return False
        free(self.places)
        self.places, self.shift, self.room = <int32_t*>more, shift, <int32_t>(count // 8)
        memset(self.places, 0xFF, count * sizeof(int32_t))
        for code in range(self.size):
            place = home(self.words[code], shift)
            while self.places[place] >= 0:
                place = (place + 1) & (count - 1)
            self.places[place] = <int32_t>code
        return True

    cdef int32_t look_up(self, Word word, const uint8_t* text, bint may_add) noexcept nogil:
        """The word's code; -1 if it is new and may not be added, and -2 if memory ran out."""
        cdef uint64_t place = home(word, self.shift)
        cdef int32_t code = self.places[place]
        cdef Py_ssize_t length = (<uint32_t*>&word)[0]
        cdef void* more
        while code >= 0:
            if self.words[code].first == word.first and self.words[code].second == word.second:
                if text == NULL or memcmp(self.text + self.starts[code], text, length) == 0:
                    return code
            place = (place + 1) & (MISSING >> self.shift)
            code = self.places[place]
        if not may_add:
            return -1
        if self.size == self.room:
            return self.look_up(word, text, True) if self.grow() else -2
        if text != NULL:
            if self.text_size + length > self.text_room:
                more = realloc(self.text, 2 * (self.text_size + length))
                if more == NULL:
                    return -2
                self.text, self.text_room = <uint8_t*>more, 2 * (self.text_size + length)
            memcpy(self.text + self.text_size, text, length)
            self.starts[self.size] = self.text_size
            self.text_size += length
        self.words[self.size], self.places[place] = word, self.size
        self.size += 1
        return self.size - 1

    def encode(self, column, int32_t most, int32_t[::1] out):
        cdef Blocks blocks = Blocks(column, out.shape[0])
        cdef Word[BLOCK] words
        cdef const uint8_t* texts[BLOCK]
        cdef int32_t* found
        cdef int32_t code = 0
        cdef Py_ssize_t i, unknown = 0
        memset(texts, 0, sizeof(texts))
        with nogil:
            while code != -2 and blocks.advance():
                read_words(blocks, words, texts)
                found = &out[blocks.row]
                for i in range(blocks.size):
                    code = self.places[home(words[i], self.shift)]
                    if (
                        code < 0
                        or self.words[code].first != words[i].first
                        or self.words[code].second != words[i].second
                        or texts[i] != NULL
                    ):
                        code = self.look_up(words[i], texts[i], self.size < most)
                        if code == -2:
                            break
                        unknown += code < 0
                    found[i] = code
        if code == -2:
            raise MemoryError
        blocks.finish()
        return unknown


cdef inline uint64_t home(Word word, int shift) noexcept nogil:
    cdef uint64_t mixed = (word.first ^ (word.first >> 32)) + word.second * GOLDEN
    return (mixed * GOLDEN) >> shift


def add(
    double[:, :, ::1] table,
    const int32_t[::1] code,
    const int32_t[::1] place,
    Py_ssize_t field,
    const double[::1] amount=None,
    bint split=False,
):
    cdef uint64_t codes = table.shape[0], places = table.shape[1], fields = table.shape[2]
    cdef Py_ssize_t i, rows = code.shape[0], skipped = 0
    cdef bint counting = amount is None
    cdef double whole
    cdef double* first
    cdef double* entry
    if place.shape[0] != rows or (not counting and amount.shape[0] != rows):
        raise ValueError("the arrays differ in length")
    if field < 0 or field + split >= table.shape[2]:
        raise IndexError("the table has no such field")
    if not codes or not places:
        return rows
    first = &table[0, 0, field]
    with nogil:
        for i in range(rows):
            # As unsigned numbers, negative ones are too large as well.
            if <uint64_t>code[i] >= codes or <uint64_t>place[i] >= places:
                skipped += 1
                continue
            entry = first + (code[i] * places + place[i]) * fields
            if counting:
                entry[0] += 1
            elif split:
                whole = (amount[i] + ROUNDER) - ROUNDER
                entry[0] += whole
                entry[1] += amount[i] - whole
            else:
                entry[0] += amount[i]
    return skipped


def widen_extents(double[:, :, ::1] extents, const int32_t[::1] code, const int32_t[::1] place, column):
    cdef Blocks blocks = Blocks(column, code.shape[0])
    cdef uint64_t codes = extents.shape[0], places = extents.shape[1]
    cdef double[BLOCK] space
    cdef const double* x
    cdef double* ends
    cdef Py_ssize_t i, row
    if blocks.format == c"v" or extents.shape[2] != 2 or place.shape[0] != code.shape[0]:
        raise ValueError("extents need numbers, two fields and arrays of one length")
    with nogil:
        while blocks.advance():
            x = read_doubles(blocks, space)
            for i in range(blocks.size):
                row = blocks.row + i
                if <uint64_t>code[row] < codes and <uint64_t>place[row] < places:
                    ends = &extents[code[row], place[row], 0]
                    ends[0] = x[i] if x[i] < ends[0] else ends[0]
                    ends[1] = x[i] if x[i] > ends[1] else ends[1]
    blocks.finish()


def select(
    const uint8_t[:, ::1] wanted, const int32_t[::1] code, const int32_t[::1] place, uint32_t[::1] out
):
    cdef uint64_t codes = wanted.shape[0], places = wanted.shape[1]
    cdef Py_ssize_t i, rows = code.shape[0], found = 0
    if place.shape[0] != rows or out.shape[0] < rows:
        raise ValueError("the arrays differ in length")
    with nogil:
        for i in range(rows):
            if <uint64_t>code[i] < codes and <uint64_t>place[i] < places:
                # Written whether or not it is wanted, as a branch here would be unpredictable.
                out[found] = <uint32_t>i
                found += wanted[code[i], place[i]] != 0
    return found
