# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""The loops that run once for each row. They count and bound; every choice is made in Python.

Each runs without the GIL, and checks every index that it writes to. A `column` is anything with
`__arrow_c_stream__`. The parts are included, and not imported, so that the compiler can inline one
in another. kernel.pyi repeats the entry points for mypy.
"""

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

cdef extern from *:
    """
    #include <stdint.h>
    /* Where it can, the compiler also makes a copy of such a function for AVX2. */
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
    #define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
    #else
    #define ALSO_FOR_AVX2
    #endif
    """

cdef enum:
    # Rows handled at a time: small enough for the first-level cache, long enough to vectorise.
    BLOCK = 1024

include "kernel_arrow.pxi"
# find_ends and copy_numbers
include "kernel_numbers.pxi"
# find_buckets
include "kernel_buckets.pxi"
# Codebook and renumber
include "kernel_codebook.pxi"
# Cells
include "kernel_cells.pxi"
# count, add, widen_extents and select
include "kernel_tables.pxi"
# follow
include "kernel_routes.pxi"
# count_codes and sift
include "kernel_codes.pxi"
# Scoring
include "kernel_savings.pxi"
# summarise, narrow and bound_categories
include "kernel_narrow.pxi"
# find_edges
include "kernel_edges.pxi"
