"""Quantiles of Student's t."""

import math
from functools import lru_cache

import numpy as np

# The normal quantile for 95%.
Z = 1.959963984540054
# From this many degrees of freedom on, the series is good to five digits.
_MANY = 60
_STEPS = 4_096


@lru_cache(maxsize=1_024)
def student_quantile(freedom: float, z: float = Z) -> float:
    """Returns the t that leaves the same tail as the normal quantile `z`, for `freedom` >= 1."""
    if freedom >= _MANY or z > 6:
        first = (z**2 + 1) / (4 * freedom)
        return z * (1 + first + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2))
    # With t = √freedom / tan φ, the density of φ is a power of sin φ: smooth, and on a short span.
    angles = np.linspace(0, 1, _STEPS) ** 3 * math.pi / 2
    density = np.sin((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)
    tails = np.concatenate([[0], np.cumsum(density * np.diff(angles))])
    angle = np.interp(math.erfc(z / math.sqrt(2)), tails / tails[-1], angles)
    return math.sqrt(freedom) / math.tan(angle)
