# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""The loops that run once for each row. They only count; all scoring is in Python.

Each runs without the GIL, and checks every index that it writes to. Columns arrive through the
Arrow C stream interface, so nothing is copied. kernel.pyi describes the functions.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport NAN
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy, memset

cdef enum:
    # Rows handled at a time: small enough for the first-level cache, long enough to vectorise.
    BLOCK = 1024
    # Arrow keeps text of up to this many bytes inside its 16-byte view.
    INLINE_TEXT = 12
    MOST_AMOUNTS = 3
    # Whole numbers that lie this close together are looked up without hashing.
    SPAN = 4096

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


cdef extern from *:
    """
    #include <math.h>
    /* Division is the slow step, so where it can the compiler also makes a copy for AVX2. */
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
    __attribute__((target_clones("avx2", "default")))
    #endif
    static void key_block(const double* x, const double* terms, Py_ssize_t count, double reach,
                          double last, double* total, int32_t* out, Py_ssize_t size) {
        Py_ssize_t i, term;
        for (i = 0; i < size; i++) total[i] = reach * count;
        /* The steps of Key.position, in its order. */
        for (term = 0; term < count; term++) {
            double centre = terms[2 * term], width = terms[2 * term + 1];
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
    cdef const void* validity = blocks.chunk.buffers[0]
    cdef Py_ssize_t i, start = blocks.start
    cdef double[2] added = [NAN, 0.0]
    if blocks.format == c"g" and not blocks.has_nulls():
        return <const double*>blocks.chunk.buffers[1] + start
    read_numbers(blocks, space)
    if blocks.has_nulls():
        # Without a branch, as nulls fall unpredictably.
        for i in range(blocks.size):
            space[i] += added[bit(validity, start + i)]
    return space


def find_buckets(column, const double[:, ::1] terms, double reach, int32_t missing, int32_t[::1] out):
    cdef Blocks blocks = Blocks(column, out.shape[0])
    cdef double[BLOCK] space, total
    if blocks.format == c"v" or terms.shape[1] != 2 or terms.shape[0] < 1:
        raise TypeError("buckets need numbers, and a centre and a width for each term")
    with nogil:
        while blocks.advance():
            key_block(
                read_doubles(blocks, space), &terms[0, 0], terms.shape[0], reach, missing, total,
                &out[blocks.row], blocks.size,
            )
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


cdef bint read_words(Blocks blocks, Word* out, const uint8_t** texts) noexcept nogil:
    """Returns whether any is a long text. Only then does it fill `texts`."""
    cdef double[BLOCK] space
    cdef int64_t[BLOCK] integers
    cdef const void* validity = blocks.chunk.buffers[0] if blocks.has_nulls() else NULL
    cdef const uint32_t* views = NULL
    cdef const double* x
    cdef double number
    cdef uint64_t bits, lacking
    cdef bint has_long = False
    cdef Py_ssize_t i, start = blocks.start, size = blocks.size
    if blocks.format == c"g" or blocks.format == c"f":
        x = read_doubles(blocks, space)
        for i in range(size):
            # Adding 0 takes the sign off -0.
            number = x[i] + 0.0
            memcpy(&bits, &number, 8)
            lacking = MISSING if number != number else 0
            out[i].first, out[i].second = bits | lacking, lacking
        return False
    if blocks.format == c"v":
        views = <const uint32_t*>blocks.chunk.buffers[1] + 4 * start
        memcpy(out, views, size * sizeof(Word))
        for i in range(size):
            has_long |= views[4 * i] > INLINE_TEXT
    else:
        read_numbers(blocks, integers)
        for i in range(size):
            out[i].first, out[i].second = <uint64_t>integers[i], 0
    if has_long:
        for i in range(size):
            texts[i] = NULL
            if views[4 * i] > INLINE_TEXT and (validity == NULL or bit(validity, start + i)):
                texts[i] = <const uint8_t*>blocks.chunk.buffers[2 + views[4 * i + 2]] + views[4 * i + 3]
                out[i].second = hash_bytes(texts[i], views[4 * i])
    if validity != NULL:
        for i in range(size):
            lacking = <uint64_t>bit(validity, start + i) - 1
            out[i].first |= lacking
            out[i].second |= lacking
    return has_long


cdef inline uint64_t home(Word word, int shift) noexcept nogil:
    cdef uint64_t mixed = (word.first ^ (word.first >> 32)) + word.second * GOLDEN
    mixed *= GOLDEN
    return ((mixed ^ (mixed >> 32)) * GOLDEN) >> shift


cdef Py_ssize_t find_known(
    const Word* wanted, Py_ssize_t start, Py_ssize_t size, const int32_t* places, const Word* words,
    int shift, int32_t* out,
) noexcept nogil:
    """Goes on while each word is at its home place, and returns where it stopped."""
    cdef Py_ssize_t i
    cdef int32_t code
    for i in range(start, size):
        code = places[home(wanted[i], shift)]
        if code < 0 or (words[code].first ^ wanted[i].first) | (words[code].second ^ wanted[i].second):
            return i
        out[i] = code
    return size


cdef bint find_near(
    const stored* values, Py_ssize_t size, int64_t low, const int32_t* codes, int32_t* out
) noexcept nogil:
    """`codes` has those of low, low + 1, ... and then -1. Returns whether every value had one."""
    cdef Py_ssize_t i
    cdef int32_t signs = 0, step
    cdef uint64_t distance
    cdef double offset
    for i in range(size):
        if stored is double or stored is float:
            offset = <double>values[i] - low
            step = <int32_t>(offset if 0 <= offset < SPAN else SPAN)
            out[i] = step if <double>step + low == values[i] else SPAN
        else:
            distance = <uint64_t><int64_t>values[i] - <uint64_t>low
            out[i] = <int32_t>(distance if distance < SPAN else SPAN)
    for i in range(size):
        out[i] = codes[out[i]]
        signs |= out[i]
    return signs >= 0


cdef bint find_block_near(Blocks blocks, int64_t low, const int32_t* codes, int32_t* out) noexcept nogil:
    cdef const void* data = blocks.chunk.buffers[1]
    cdef int64_t[BLOCK] integers
    if blocks.format == c"g":
        return find_near(<const double*>data + blocks.start, blocks.size, low, codes, out)
    if blocks.format == c"f":
        return find_near(<const float*>data + blocks.start, blocks.size, low, codes, out)
    if blocks.format == c"c" and -128 <= low < 128:
        return find_bytes(<const int8_t*>data + blocks.start, blocks.size, low, codes, out)
    read_numbers(blocks, integers)
    return find_near(<const int64_t*>integers, blocks.size, low, codes, out)


cdef bint find_bytes(
    const int8_t* values, Py_ssize_t size, int64_t low, const int32_t* codes, int32_t* out
) noexcept nogil:
    """`find_near` for the usual label of one byte. One below `low` wraps round to no code."""
    cdef Py_ssize_t i
    cdef int32_t signs = 0, code
    for i in range(size):
        code = codes[(values[i] - low) & (SPAN - 1)]
        out[i] = code
        signs |= code
    return signs >= 0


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
        cdef int shift = self.shift - 1 if self.room else 52
        cdef Py_ssize_t count = <Py_ssize_t>1 << (64 - shift), code
        # A collision costs a mispredicted branch, so the table is sparse while it is small.
        cdef Py_ssize_t room = count // 32 if count <= 1 << 17 else count // 4
        cdef uint64_t place
        cdef void* more = realloc(self.words, room * sizeof(Word))
        if more == NULL:
            return False
        self.words = <Word*>more
        more = realloc(self.starts, room * sizeof(Py_ssize_t))
        if more == NULL:
            return False
        self.starts = <Py_ssize_t*>more
        more = calloc(count, sizeof(int32_t))
        if more == NULL:
            return False
        free(self.places)
        self.places, self.shift, self.room = <int32_t*>more, shift, <int32_t>room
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

    cdef bint list_near(self, bint floats, int64_t* low, int32_t* codes) noexcept nogil:
        """Fills what `find_near` needs, if all values so far are whole and close together."""
        cdef int64_t[SPAN] values
        cdef int64_t high = -(1LL << 40)
        cdef double number
        cdef int32_t code
        if not 0 < self.size <= SPAN:
            return False
        low[0] = 1LL << 40
        for code in range(self.size):
            if self.words[code].second == MISSING:
                continue
            if self.words[code].second:
                return False
            number = <double><int64_t>self.words[code].first
            if floats:
                memcpy(&number, &self.words[code].first, 8)
            if not -1e12 < number < 1e12 or number != <int64_t>number:
                return False
            values[code] = <int64_t>number
            low[0], high = min(low[0], values[code]), max(high, values[code])
        if not 0 <= high - low[0] < SPAN:
            return False
        memset(codes, 0xFF, (SPAN + 1) * sizeof(int32_t))
        for code in range(self.size):
            if self.words[code].second != MISSING:
                codes[values[code] - low[0]] = code
        return True

    def encode(self, column, int32_t most, int32_t[::1] out):
        cdef Blocks blocks = Blocks(column, out.shape[0])
        cdef Word[BLOCK] words
        cdef const Word* views
        cdef const uint8_t* texts[BLOCK]
        cdef int32_t[SPAN + 1] near_codes
        cdef int64_t low = 0
        cdef int32_t* found
        cdef int32_t code = 0
        cdef int32_t listed = 0
        cdef bint has_long, are_near = False, floats = blocks.format == c"g" or blocks.format == c"f"
        cdef Py_ssize_t i, size, unknown = 0
        with nogil:
            while code != -2 and blocks.advance():
                found, size, i = &out[blocks.row], blocks.size, 0
                if listed != self.size and blocks.format != c"v":
                    listed, are_near = self.size, self.list_near(floats, &low, near_codes)
                if are_near and not blocks.has_nulls() and find_block_near(blocks, low, near_codes, found):
                    continue
                if blocks.format == c"v" and not self.text_size and not blocks.has_nulls():
                    # A short text's view is its word, and a long one's is no known word.
                    views = <const Word*>blocks.chunk.buffers[1] + blocks.start
                    i = find_known(views, 0, size, self.places, self.words, self.shift, found)
                    if i == size:
                        continue
                has_long = read_words(blocks, words, texts)
                while code != -2:
                    if not has_long:
                        i = find_known(words, i, size, self.places, self.words, self.shift, found)
                    if i == size:
                        break
                    code = self.look_up(words[i], texts[i] if has_long else NULL, self.size < most)
                    found[i] = code
                    unknown += code < 0
                    i += 1
        if code == -2:
            raise MemoryError
        blocks.finish()
        return unknown


cdef struct Cells:
    # Each row's code and place, and how many of each a table has. As unsigned numbers, negative
    # ones are too large as well.
    const uint32_t* code
    const uint32_t* place
    Py_ssize_t rows
    uint64_t codes, places


cdef Cells cells_of(
    const int32_t[::1] code, const int32_t[::1] place, Py_ssize_t codes, Py_ssize_t places
) except *:
    cdef Cells cells = Cells(NULL, NULL, code.shape[0], min(codes, 2**31), places)
    if place.shape[0] != cells.rows or places > 2**31:
        raise ValueError("the arrays differ in length, or the table is too large")
    if cells.rows:
        cells.code, cells.place = <const uint32_t*>&code[0], <const uint32_t*>&place[0]
    return cells


cdef inline int64_t cell_of(Cells cells, Py_ssize_t row) noexcept nogil:
    """-1 if the row lies outside the table."""
    cdef uint64_t code = cells.code[row], place = cells.place[row]
    if code < cells.codes and place < cells.places:
        return code * cells.places + place
    return -1


cdef Py_ssize_t add_ones(double* table, Cells cells) noexcept nogil:
    cdef Py_ssize_t row, skipped = 0
    cdef int64_t cell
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
    cdef Py_ssize_t row, number, skipped = 0
    cdef int64_t cell
    cdef double* field
    cdef double amount, whole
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
    cdef Cells cells = cells_of(code, place, table.shape[0], table.shape[1])
    cdef const double* values[MOST_AMOUNTS]
    cdef bint[MOST_AMOUNTS] split
    cdef const double[::1] amount
    cdef Py_ssize_t number, skipped, count = len(amounts), fields = 0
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
    cdef Py_ssize_t i, j, size, start = 0, found = 0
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
    cdef Cells cells = cells_of(code, place, wanted.shape[0], wanted.shape[1])
    cdef Py_ssize_t found
    if out.shape[0] < cells.rows:
        raise ValueError("the arrays differ in length")
    if not cells.rows or not wanted.size:
        return 0
    with nogil:
        found = select_rows(&wanted[0, 0], cells, &out[0])
    return found
