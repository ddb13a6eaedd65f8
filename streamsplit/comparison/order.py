"""Tells which of two sides is the baseline, where that is plain."""

import re
from typing import Any

from streamsplit.values.types import NUMBERS, ValueType

_PAIRS = {
    ("before", "after"),
    ("pre", "post"),
    ("old", "new"),
    *((first, second) for first in ("previous", "prior", "last") for second in ("current", "this")),
    ("a", "b"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("off", "on"),
}
_BASELINES = {"control", "ctrl", "baseline"}
# From here on a number is a year, or starts with one, and does not come round again.
_YEARS = 1900


def baseline_of(value_type: ValueType, sides: list[Any]) -> int | None:
    """Returns the baseline's position in two sorted values; None if their order is not plain."""
    if value_type.family in NUMBERS:
        return 0 if _follows(*sides) else None
    if not value_type.textual:
        return 0
    one, other = (re.findall(r"\d+|[^\W\d_]+", side.casefold()) for side in sides)
    found = [_comes_first(one, other), _comes_first(other, one)]
    return found.index(True) if sum(found) == 1 else None


def _follows(first: Any, second: Any) -> bool:
    """Tells whether a number surely comes after another. Week 52 may come before week 1."""
    return bool(second == first + 1 or _YEARS <= first < second)


def _comes_first(one: list[str], other: list[str]) -> bool:
    """Compares two names, each as its words and numbers, where they first differ."""
    if _BASELINES.intersection(one) or _BASELINES.intersection(other):
        return bool(_BASELINES.intersection(one))
    pairs = list(zip(one, other, strict=False))
    differing = [(a, b) for a, b in pairs if a != b]
    if len(one) != len(other) or not differing:
        return False
    if not all(a.isdecimal() and b.isdecimal() for a, b in differing):
        return len(differing) == 1 and differing[0] in _PAIRS
    numbers = [(int(a), int(b)) for a, b in pairs if a.isdecimal() and b.isdecimal()]
    if min(numbers[0]) >= _YEARS:
        return [a for a, _ in numbers] < [b for _, b in numbers]
    return len(differing) == 1 and _follows(*map(int, differing[0]))
