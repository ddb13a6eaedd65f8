"""The one meaning of "equal but for rounding", for whatever is put in order."""

import math
from typing import Any

import numpy as np

# Between twelve and thirteen digits. Sums and shares lose three or four of a double's sixteen.
_BITS = 42


def tie_key(numbers: Any, size: float | None = None) -> Any:
    """Rounds a number or an array, so that two which only rounding tells apart are the same.

    Digits count from `size`, as 1 for shares, or else from each number's own first digit.
    """
    if isinstance(numbers, int):
        return numbers
    if type(numbers) is float and size is None and 1e-290 < abs(numbers) < 1e290:
        # The same steps, in a twentieth of the time.
        fraction, power = math.frexp(numbers)
        return math.ldexp(round(math.ldexp(fraction, _BITS)), power - _BITS)
    exponent = np.frexp(numbers if size is None else size)[1]
    return np.ldexp(np.rint(np.ldexp(numbers, _BITS - exponent)), exponent - _BITS)
