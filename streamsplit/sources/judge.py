"""Reads a programming judge's input: n, then n pairs of integers `x y`."""

import re

import numpy as np

from streamsplit.errors import DataError
from streamsplit.values.types import Array

_BOM = b"\xef\xbb\xbf"


def read_judge(data: bytes) -> dict[str, Array]:
    numbers = _integers(data.removeprefix(_BOM))
    if not len(numbers):
        raise DataError("the input is empty; expected n, then n pairs of x and y")
    pairs = int(numbers[0])
    if pairs < 1:
        raise DataError(f"number 1 is n, which must be at least 1; got {pairs}")
    if len(numbers) <= 2 * pairs:
        raise DataError(
            f"the input is short: n is {pairs}, but it ends after number {len(numbers)}, "
            f"before the {'x' if len(numbers) % 2 else 'y'} of pair {(len(numbers) + 1) // 2}"
        )
    if len(numbers) > 2 * pairs + 1:
        raise DataError(
            f"the input is long: n is {pairs}, but it goes on at number {2 * pairs + 2}"
        )
    x = numbers[1::2]
    y = numbers[2::2]
    wrong = np.flatnonzero((y != 0) & (y != 1))
    if len(wrong):
        raise DataError(f"{_place(2 * int(wrong[0]) + 2)} must be 0 or 1; got {y[wrong[0]]}")
    return {"x": x, "y": y}


def _integers(data: bytes) -> Array:
    words = data.split()
    try:
        if b"_" not in data:
            return np.array(words, dtype=np.int64)
    except (ValueError, OverflowError):
        pass
    for position, word in enumerate(words):
        if not re.fullmatch(rb"[-+]?\d{1,30}", word) or not -(2**63) <= int(word) < 2**63:
            shown = word[:40].decode(errors="replace")
            raise DataError(f"{_place(position)} is not a 64-bit integer: {shown!r}")
    raise DataError("the input is not a list of integers")


def _place(position: int) -> str:
    role = f"the {'x' if position % 2 else 'y'} of pair {(position + 1) // 2}" if position else "n"
    return f"number {position + 1} ({role})"
