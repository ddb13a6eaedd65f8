"""A request's numbers, worked out with numpy for one batch of rows."""

from collections.abc import Callable

import numpy as np

from streamsplit.engines.polars.columns import Columns, value_name
from streamsplit.runtime.polars_queries import to_array
from streamsplit.search.terms import (
    SQUARED_SIZES,
    Formula,
    IntegerPart,
    Number,
    PerPart,
    PerSlot,
    Step,
)
from streamsplit.values.types import Array


def part_name(part: IntegerPart) -> str:
    return f"{value_name(part.column)} {'bulk' if part.is_bulk else 'rest'}"


def route_name(owner: object) -> str:
    """Returns the name under which a batch has the parts of a key's or a number's route."""
    return f"route {id(owner)}"


def _times(*factors: Array) -> Array:
    product, *further = factors
    for number, factor in enumerate(further):
        # After the first step the array is ours, and a new one would cost more than the product.
        is_ours = number > 0 and len(product) >= len(factor)
        product = np.multiply(product, factor, out=product if is_ours else None)
    return product


def _times_or_zero(*factors: Array) -> Array:
    product = _times(*factors)
    missing = np.isnan(product)
    return np.where(missing, 0.0, product) if missing.any() else product


def _if_positive(test: Array, number: Array) -> Array:
    positive = test > 0
    return number if positive.all() else np.where(positive, number, np.nan)


def _fraction(number: Array) -> Array:
    floor = np.floor(number)
    return np.asarray(np.subtract(number, floor, out=floor))


def _is_invalid(number: Array) -> Array:
    finite = np.isfinite(number)
    return np.zeros(len(number)) if finite.all() else (~finite).astype(np.float64)


def _square(number: Array) -> Array:
    least, most = SQUARED_SIZES
    size = np.abs(number)
    return np.where((size >= least) & (size <= most), number * number, 0.0)


_STEPS: dict[Step, Callable[..., Array]] = {
    "minus": np.subtract,
    "times": _times,
    "times_or_zero": _times_or_zero,
    "abs": np.abs,
    "round": np.rint,
    "square": _square,
    "fraction": _fraction,
    "if_positive": _if_positive,
    "is_invalid": _is_invalid,
}


class BatchNumbers:
    """The numbers of one batch, each worked out once. A missing one is NaN."""

    def __init__(self, batch: Columns, slot: Array) -> None:
        self._batch = batch
        self._slot = slot
        self._known: dict[Number, Array] = {}

    def of(self, number: Number) -> Array:
        """Returns a number's values: (rows,), or (1,) for a constant.

        Others share the array, so it must not be changed.
        """
        if number not in self._known:
            self._known[number] = self._work_out(number)
        return self._known[number]

    def _work_out(self, number: Number) -> Array:
        if isinstance(number, Formula):
            # A value that is not finite spoils only sums that are checked, or never used.
            with np.errstate(all="ignore"):
                return _STEPS[number.step](*map(self.of, number.operands))
        if isinstance(number, IntegerPart):
            return to_array(self._batch.get_column(part_name(number)), np.float64)
        if isinstance(number, PerSlot):
            return number.values if len(number.values) == 1 else number.values.take(self._slot)
        if isinstance(number, PerPart):
            part = self._batch.get_column(route_name(number)).to_numpy()
            # No part is -1, which takes the last entry.
            return np.asarray(np.array([*number.values, np.nan])[part])
        return to_array(self._batch.numbers(number), np.float64)
