"""Where a threshold goes between two neighbouring values."""

import math
from decimal import Context, Decimal
from typing import Any

import numpy as np

from streamsplit.values.types import CLOCKS, NANOSECONDS, Array, Plain, ValueType


def float_midpoints(lower: Array, upper: Array, bits: int) -> Array:
    """Returns midpoints as doubles, each a value of the narrower type if `bits` is 32."""
    dtype = np.float64 if bits == 64 else np.float32
    largest = float(np.finfo(dtype).max)
    low = np.clip(lower, -largest, largest)
    high = np.clip(upper, -largest, largest)
    with np.errstate(over="ignore"):
        middle = (low + high) / 2
    middle = np.where(np.isinf(middle), low / 2 + high / 2, middle).astype(dtype).astype(np.float64)
    return np.asarray(np.where((lower <= middle) & (middle < upper), middle, lower) + 0.0)


def whole_midpoints(lower: Any, upper: Any) -> Any:
    """Returns midpoints of integers or arrays of them, rounded down and with no overflow."""
    return (lower >> 1) + (upper >> 1) + (lower & upper & 1)


def tick_midpoints(value_type: ValueType, lower: Any, upper: Any) -> Any:
    """Returns midpoints of carrier values, on a whole microsecond if both neighbours are."""
    middle = whole_midpoints(lower, upper)
    if value_type.family in CLOCKS and value_type.tick == "ns":
        step = NANOSECONDS["us"]
        return middle - middle % step * ((lower % step == 0) & (upper % step == 0))
    return middle


def midpoint(value_type: ValueType, lower: Any, upper: Any) -> Plain:
    """Returns a plain t with lower <= t < upper: the midpoint, or as near as can be written."""
    if value_type.family == "float":
        middle = (lower + upper) / 2
        # The usual case, in a fiftieth of the time.
        if value_type.bits == 64 and lower <= middle < upper and math.isfinite(middle):
            return float(middle) + 0.0
        return float(float_midpoints(np.array(lower), np.array(upper), value_type.bits))
    if any(abs(end) == math.inf for end in (lower, upper)):
        unbounded: Plain = lower
        return unbounded
    if value_type.family == "decimal":
        exact = Context(prec=len(f"{lower:f}{upper:f}") + 2)
        return exact.divide(exact.add(lower, upper), Decimal(2))
    if value_type.family == "integer":
        halfway = (lower + upper) % 2 and abs(lower + upper) < 2**53
        return float((lower + upper) / 2) if halfway else int(whole_midpoints(lower, upper))
    return value_type.plain(
        tick_midpoints(value_type, value_type.carried(lower), value_type.carried(upper))
    )
