"""What the rest of the library may ask of an engine."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from streamsplit.errors import EngineError
from streamsplit.search.budget import Budget
from streamsplit.search.request import Carried, Counter, RowDraw
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Array, Column, ValueType

if TYPE_CHECKING:
    import polars as pl


class OutOfMemoryError(EngineError):
    """The engine ran out of memory. A query that reads fewer columns at a time may still fit."""


class Engine(Counter, Protocol):
    """A table that can count its rows, show a few of them, and hand them all over."""

    columns: Sequence[Column]
    budget: Budget
    known_rows: int | None
    """About how many rows there are, if that is known, or a sample has given an estimate."""

    @property
    def dialect(self) -> Dialect: ...

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        """Samples about `wanted` of the `rows`, from all over.

        Features come as doubles, with NaN for missing.
        """

    def draw_rows(self, draw: RowDraw) -> list[Carried]:
        """Fetches the columns of the drawn rows, in one scan."""

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        """Counts each column's distinct values in some `rows` rows: a quick lower bound."""

    def export(self, columns: Sequence[Column], consume: Callable[["pl.DataFrame"], None]) -> None:
        """Streams the columns as they are stored, named by alias."""


def carrier_dtype(value_type: ValueType) -> Any:
    return {"double": np.float64, "bigint": np.int64}.get(value_type.carrier, object)
