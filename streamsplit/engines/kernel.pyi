"""The compiled loops of kernel.pyx. A `column` is anything with `__arrow_c_stream__`.

A table is indexed by code (a bucket or a value), place (a slot and label) and field. A row whose
code or place lies outside the table is skipped.
"""

from collections.abc import Sequence

from streamsplit.values.types import Array

CRITERIA: tuple[str, ...]
"""The impurities that it can bound."""

def find_ends(column: object, rows: int) -> tuple[int, ...]:
    """Returns the least and the greatest of a column of integers, or nothing if all are null."""

def copy_numbers(column: object, out: Array) -> None:
    """Writes each row's number, which the type of `out` must hold. Null is NaN among floats."""

def find_buckets(column: object, terms: Array, reach: float, missing: int, out: Array) -> None:
    """Writes each row's bucket under a key, or `missing`, which must exceed every bucket."""

class Codebook:
    """Numbers values from 0 in the order that they come. Null and NaN are one value."""

    size: int
    def encode(self, column: object, most: int, out: Array) -> int:
        """Writes each row's code. Once it has `most` values, new ones get -1: returns how many.

        With `most` 0 it only reads, so threads may share it.
        """

def renumber(codes: Array, numbers: Array, out: Array) -> None:
    """Writes `numbers[code]` for each row."""

class Cells:
    """Each row's cell in a table, from its code as it is stored, and its place."""

    def __init__(
        self,
        code: Array,
        place: Array,
        shift: int = 0,
        numbers: Array | None = None,
        windows: Array | None = None,
        bits: int = 0,
    ) -> None: ...

def count(table: Array, cells: Cells) -> None:
    """Adds 1 to each row's cell, in a table of uint32."""

def add(
    table: Array, cells: Cells, amounts: Sequence[Array | None], splits: Sequence[bool]
) -> None:
    """Adds each of up to three amounts to a field of its own; None adds 1.

    One that is split takes two fields: its whole part and its fraction.
    """

def widen_extents(extents: Array, cells: Cells, column: object) -> None:
    """Lowers field 0 to the least value and raises field 1 to the greatest."""

def select(wanted: Array, cells: Cells, out: Array) -> int:
    """Writes the positions of the `wanted` rows, and returns how many. A flag must be 0 or 1."""

def follow(
    nodes: Array,
    thresholds: Array,
    entries: Array,
    inputs: Sequence[tuple[Array, Array | None]],
    steps: int,
    first_nodes: Array,
    routes: Array,
    slots: Array,
    out: Array,
) -> None:
    """Leads each row so many steps from `first_nodes[route + 1]`, and writes its node's slot."""

def count_codes(
    table: Array,
    buckets: int,
    codes: Array,
    offset: int,
    shift: int,
    place: Array,
    amounts: Sequence[Array | None],
    in_parts: Sequence[bool],
) -> None:
    """Adds each row's amounts to its cell, in a flat table of (places, buckets, fields)."""

def sift(onward: Array, buckets: int, codes: Array, offset: int, shift: int, place: Array) -> Array:
    """Returns (3, rows kept): each one's position, new place, and the bits that `shift` took."""

class Scoring:
    """What makes a split good and admissible, and how a table's fields hold the amounts."""

    def __init__(
        self,
        criterion: str,
        labels: int,
        in_parts: Sequence[bool],
        min_leaf: Array,
        square_scale: Array,
        drops_missing: bool,
        is_multiway: bool,
    ) -> None: ...

def summarise(scoring: Scoring, table: Array, floor: Array) -> Array:
    """Returns each slot's present and missing tallies, edgeless promise, and whether it varies."""

def narrow(
    scoring: Scoring,
    table: Array,
    buckets: int,
    are_values: bool,
    parents: Array,
    before: Array,
    summary: Array,
    floor: Array,
) -> tuple[Array, Array, Array] | None:
    """Returns the buckets that may hold the best edge or lie beside it, or None if none does."""

def bound_categories(scoring: Scoring, table: Array, summary: Array, floor: Array) -> None:
    """Raises each slot's edgeless promise to that of its categories."""

def find_edges(
    scoring: Scoring,
    windows: Array,
    before: Array,
    lone_keys: Array,
    place: Array,
    keys: Array,
    amounts: Sequence[Array | None],
    summary: Array,
    floor: Array,
) -> tuple[Array, Array, Array] | None:
    """Returns the edges in and between some windows that may win, or None if too many tie."""
