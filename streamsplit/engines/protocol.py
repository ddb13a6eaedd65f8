"""What the rest of the library may ask of an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from streamsplit.search.budget import Budget
from streamsplit.search.request import Counter
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Array, Column, ValueType

if TYPE_CHECKING:
    import polars as pl

WEIGHT = "weight"


@dataclass(frozen=True)
class Carried:
    """A column's carrier values. Where `missing` is set the value means nothing."""

    values: Array
    missing: Array


@dataclass(frozen=True)
class WeightSummary:
    """One entry for each row of a census."""

    total: Array
    invalid: Array
    """How many weights are missing, NaN or infinite."""
    least: Array
    least_positive: Array
    greatest: Array
    fraction: Array
    """The largest fractional part."""


@dataclass(frozen=True)
class Census:
    """One row for each combination of the key columns."""

    keys: list[Carried]
    rows: Array
    weights: WeightSummary | None = None


class Engine(Counter, Protocol):
    columns: Sequence[Column]
    budget: Budget
    known_rows: int | None
    """The row count, if it is known without a scan."""

    @property
    def dialect(self) -> Dialect: ...

    def census(
        self, keys: Sequence[Column], weight: Column | None, required: Sequence[Column], most: int
    ) -> Census:
        """At most `most` rows. Rows that lack a required column are left out."""

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        """About `wanted` of the `rows`, from all over; features come as doubles, missing as NaN."""

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        """How many values each column has in some `rows` rows: a quick lower bound."""

    def export(
        self,
        columns: Sequence[Column],
        consume: Callable[["pl.DataFrame"], None],
        tally: Column | bool = False,
    ) -> None:
        """Streams the columns, named by alias. With `tally`, each distinct row comes once, in
        order, with WEIGHT: its count, or the sum of that column."""


def carrier_dtype(value_type: ValueType) -> Any:
    return {"double": np.float64, "bigint": np.int64}.get(value_type.carrier, object)
