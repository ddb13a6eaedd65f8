"""What the rest of the library may ask of an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from streamsplit.search.budget import Budget
from streamsplit.search.request import Counter, Request
from streamsplit.values.conditions import Route
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Array, Column, ValueType

if TYPE_CHECKING:
    import polars as pl

WEIGHT = "weight"
NO_PART = -1


@dataclass(frozen=True)
class Carried:
    """A column's carrier values. Where `missing` is set the value means nothing."""

    values: Array
    missing: Array

    def __getitem__(self, which: Array) -> "Carried":
        return Carried(self.values[which], self.missing[which])


@dataclass(frozen=True)
class Summary:
    """Of one column of numbers, with one entry for each line of a census."""

    total: Array
    squares: Array
    """0 unless the census was given centres."""
    invalid: Array
    """How many are missing, NaN or infinite."""
    least: Array
    least_positive: Array
    greatest: Array
    fraction: Array
    """The largest fractional part."""

    def __getitem__(self, which: Array) -> "Summary":
        return Summary(**{name: array[which] for name, array in vars(self).items()})


SUMMARY_FIELDS = [field.name for field in fields(Summary)]


@dataclass(frozen=True, kw_only=True)
class CensusRequest:
    """Counts the rows of each combination of keys, in one scan."""

    keys: Sequence[Column]
    most: int
    """The reply is cut short at this many lines."""
    weight: Column | None = None
    required: Sequence[Column] = ()
    """Rows that lack one of these are left out."""
    routes: Sequence[Route] = (0,)
    """Each row is counted once for each of these, under the part that it leads to."""
    measured: Sequence[Column] = ()
    """Summarised over the rows whose weight is not 0. Their totals are weighted."""
    centres: Sequence[float] = ()
    """For each part, what to subtract from the measured values first."""
    last_key_is_flag: bool = False
    """If so, only whether that key is missing tells lines apart, and not its value."""

    @property
    def purpose(self) -> str:
        if self.routes[0] != 0:
            return "counting the rows of each part"
        names = [column.name for column in (*self.keys, *self.measured)]
        return f"counting the rows of {', '.join(names)}"


@dataclass(frozen=True, kw_only=True)
class Census:
    """Parallel arrays, with one line for each route, part and combination of keys."""

    route: Array
    part: Array
    """NO_PART where the route leads nowhere."""
    keys: list[Carried]
    rows: Array
    weights: Summary | None = None
    measured: Sequence[Summary] = ()

    @property
    def weight(self) -> Array:
        return self.weights.total if self.weights else self.rows


class Engine(Counter, Protocol):
    columns: Sequence[Column]
    budget: Budget
    known_rows: int | None
    """About how many rows there are, if that is known without a scan."""

    @property
    def dialect(self) -> Dialect: ...

    def census(self, request: CensusRequest) -> Census: ...

    def sample(
        self, target: Column, features: Sequence[Column], wanted: int, rows: int
    ) -> tuple[Carried, list[Array]]:
        """About `wanted` of the `rows`, from all over; features come as doubles, missing as NaN."""

    def distinct_in_head(self, columns: Sequence[Column], rows: int) -> list[int]:
        """How many values each column has in some `rows` rows: a quick lower bound."""

    def export(self, columns: Sequence[Column], consume: Callable[["pl.DataFrame"], None]) -> None:
        """Streams the columns as they are stored, named by alias."""

    def export_counts(
        self,
        columns: Sequence[Column],
        weight: Column | None,
        consume: Callable[["pl.DataFrame"], None],
    ) -> None:
        """Like `export`, but each distinct row comes once, in order, with its total as WEIGHT."""


def carrier_dtype(value_type: ValueType) -> Any:
    return {"double": np.float64, "bigint": np.int64}.get(value_type.carrier, object)


def purpose_of(request: Request) -> str:
    """What a progress bar says of a round."""
    names = [probe.column.name for probe in request.probes]
    subject = f"{len(names)} features" if len(names) > 2 else " and ".join(names)
    closer = all(probe.survivors for probe in request.probes)
    return f"looking closer at {subject}" if closer else f"scanning {subject}"
