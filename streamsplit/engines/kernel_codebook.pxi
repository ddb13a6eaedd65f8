# Gives each distinct value a small whole number, its code.

from libc.stdlib cimport calloc, free, realloc

cdef enum:
    # Arrow keeps text of up to this many bytes inside its 16-byte view.
    INLINE_TEXT = 12
    # Whole numbers that lie this close together are looked up without hashing.
    SPAN = 4096

# Knuth's multiplier, which spreads any run of bits over the top ones.
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL
# No number has a second word, and no text is this long.
cdef uint64_t MISSING = 0xFFFFFFFFFFFFFFFFULL


cdef struct Word:
    # A number's bits and 0, or a text's view. For long text, its length, prefix and a hash.
    uint64_t first
    uint64_t second


cdef inline uint64_t hash_bytes(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Of at least 8 bytes."""
    cdef uint64_t state = 0
    cdef uint64_t piece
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
    cdef uint64_t bits
    cdef uint64_t lacking
    cdef bint has_long = False
    cdef Py_ssize_t i
    cdef Py_ssize_t start = blocks.start
    cdef Py_ssize_t size = blocks.size
    if blocks.format == c"g" or blocks.format == c"f":
        x = read_doubles(blocks, space)
        for i in range(size):
            # Adding 0 takes the sign off -0.
            number = x[i] + 0.0
            memcpy(&bits, &number, 8)
            lacking = MISSING if number != number else 0
            out[i].first = bits | lacking
            out[i].second = lacking
        return False
    if blocks.format == c"v":
        views = <const uint32_t*>blocks.chunk.buffers[1] + 4 * start
        memcpy(out, views, size * sizeof(Word))
        for i in range(size):
            has_long |= views[4 * i] > INLINE_TEXT
    else:
        read_numbers(blocks, integers)
        for i in range(size):
            out[i].first = <uint64_t>integers[i]
            out[i].second = 0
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
    """The place in the hash table where the search for this word starts."""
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
    cdef int32_t signs = 0
    cdef int32_t step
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
    """`find_near` for a block of any numeric format."""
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
    """`find_near` for the usual label of one byte."""
    cdef Py_ssize_t i
    cdef int32_t signs = 0
    cdef int32_t code
    for i in range(size):
        code = codes[min(<uint64_t>(values[i] - low), <uint64_t>SPAN)]
        out[i] = code
        signs |= code
    return signs >= 0


cdef class Codebook:
    """Numbers values from 0 in the order that they come. Null and NaN are one value."""

    cdef readonly int32_t size
    cdef int32_t room
    cdef int shift
    # An open hash table of codes, with -1 for a free place.
    cdef int32_t* places
    # For each code: its word, and where its text starts if that is long.
    cdef Word* words
    cdef Py_ssize_t* starts
    cdef uint8_t* text
    cdef Py_ssize_t text_size
    cdef Py_ssize_t text_room

    def __cinit__(self):
        if not self.grow():
            raise MemoryError

    def __dealloc__(self):
        free(self.places)
        free(self.words)
        free(self.starts)
        free(self.text)

    cdef bint grow(self) noexcept nogil:
        """Doubles the hash table. False if memory ran out."""
        cdef int shift = self.shift - 1 if self.room else 52
        cdef Py_ssize_t count = <Py_ssize_t>1 << (64 - shift)
        cdef Py_ssize_t code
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
        self.places = <int32_t*>more
        self.shift = shift
        self.room = <int32_t>room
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
                self.text = <uint8_t*>more
                self.text_room = 2 * (self.text_size + length)
            memcpy(self.text + self.text_size, text, length)
            self.starts[self.size] = self.text_size
            self.text_size += length
        self.words[self.size] = word
        self.places[place] = self.size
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
            low[0] = min(low[0], values[code])
            high = max(high, values[code])
        if not 0 <= high - low[0] < SPAN:
            return False
        memset(codes, 0xFF, (SPAN + 1) * sizeof(int32_t))
        for code in range(self.size):
            if self.words[code].second != MISSING:
                codes[values[code] - low[0]] = code
        return True

    def encode(self, column, int32_t most, int32_t[::1] out):
        """Writes each row's code to `out`, which is (rows,), and returns how many got none.

        Once the codebook has `most` values, a new one gets -1. With `most` 0 it only reads, so
        threads may share it.
        """
        cdef Blocks blocks = Blocks(column, out.shape[0])
        cdef Word[BLOCK] words
        cdef const Word* views
        cdef const uint8_t* texts[BLOCK]
        cdef int32_t[SPAN + 1] near_codes
        cdef int64_t low = 0
        cdef int32_t* found
        cdef int32_t code = 0
        cdef int32_t listed = 0
        cdef bint has_long
        cdef bint are_near = False
        cdef bint floats = blocks.format == c"g" or blocks.format == c"f"
        cdef Py_ssize_t i
        cdef Py_ssize_t size
        cdef Py_ssize_t unknown = 0
        with nogil:
            while code != -2 and blocks.advance():
                found = &out[blocks.row]
                size = blocks.size
                i = 0
                if listed != self.size and blocks.format != c"v":
                    listed = self.size
                    are_near = self.list_near(floats, &low, near_codes)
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


ctypedef fused narrow_code:
    uint8_t
    uint16_t
    uint32_t


def renumber(const narrow_code[::1] codes, const int32_t[::1] numbers, int32_t[::1] out):
    """Writes `numbers[code]` for each row. numpy would first widen the codes to 64 bits."""
    cdef Py_ssize_t row
    cdef Py_ssize_t rows = codes.shape[0]
    cdef Py_ssize_t count = numbers.shape[0]
    cdef narrow_code greatest = 0
    if out.shape[0] != rows:
        raise ValueError("the arrays differ in length")
    with nogil:
        for row in range(rows):
            greatest = max(greatest, codes[row])
        if <Py_ssize_t>greatest < count:
            for row in range(rows):
                out[row] = numbers[codes[row]]
    if rows and <Py_ssize_t>greatest >= count:
        raise IndexError("a code has no number")
