"""The columns that a model adds, as SQL and as polars expressions."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from streamsplit.errors import UsageError, flag_of
from streamsplit.values.conditions import Route
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import TEXT, Plain, ValueType

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class NewColumn(ABC):
    """A column that a model adds, which follows from the parts that some routes lead to."""

    name: str

    @property
    @abstractmethod
    def routes(self) -> Sequence[Route]: ...

    @abstractmethod
    def on_routes(self, restated: Callable[[Route], Route]) -> Self:
        """Returns the same column, with another route in place of each of its own."""

    @abstractmethod
    def sql(self, dialect: Dialect) -> str: ...

    @abstractmethod
    def of_parts(self, part_of: Callable[[Route], "pl.Expr"]) -> "pl.Expr":
        """Builds the column's expression. `part_of` gives each row's part under a route."""

    def rounded(self) -> Self:
        """Returns the column without the last digits of its figures, in which engines differ."""
        return self

    def expr(self) -> "pl.Expr":
        import polars as pl

        from streamsplit.values.polars import at_name, slot_of

        def part_of(route: Route) -> pl.Expr:
            part = slot_of(route, at_name)
            # A model that asks nothing must still give a value for each row.
            return pl.repeat(part, pl.len()) if isinstance(route, int) else part

        return self.of_parts(part_of).alias(self.name)

    def empty(self) -> "pl.Series":
        """Returns the column with no rows, for its type."""
        import polars as pl

        return pl.select(self.of_parts(lambda _: pl.lit(0)).alias(self.name)).to_series().clear()


@dataclass(frozen=True)
class AddedColumn(NewColumn):
    """A new column that has one value for each part of one route."""

    route: Route
    type: ValueType
    values: Sequence[Plain | None]
    is_measured: bool = True
    """Whether floats are always spelled as doubles. A class is spelled as in a predicate."""

    @property
    def routes(self) -> Sequence[Route]:
        return [self.route]

    def on_routes(self, restated: Callable[[Route], Route]) -> Self:
        return replace(self, route=restated(self.route))

    def rounded(self) -> Self:
        if not self.is_measured:
            return self
        values = [float(f"{v:.9g}") if isinstance(v, float) else v for v in self.values]
        return replace(self, values=values)

    def sql(self, dialect: Dialect) -> str:
        def spell(part: int) -> str:
            value = self.values[part]
            if isinstance(value, float) and self.is_measured:
                return dialect.double(value)
            return "NULL" if value is None else dialect.literal(self.type, value)

        return dialect.case(self.route, spell)

    def series(self) -> "pl.Series":
        from streamsplit.values.polars import series

        return series(self.name, self.type, self.values)

    def of_parts(self, part_of: Callable[[Route], "pl.Expr"]) -> "pl.Expr":
        from streamsplit.values.polars import pick

        return pick(self.series(), part_of(self.route))


class _RunTime(AddedColumn):
    """The time of the run. In SQL it is the database's, so that a view does not keep an old one."""

    def sql(self, dialect: Dialect) -> str:
        return dialect.now


def stamp_columns(model_id: str) -> list[NewColumn]:
    """Returns the columns that tell which model scored a row, and when."""
    moment = ValueType.parse("timestamp[us,UTC]")
    return [
        AddedColumn("model_id", 0, TEXT, [model_id]),
        _RunTime("run_at", 0, moment, [time.time_ns() // 1000 * 1000]),
    ]


def refuse_for_sql(**options: object) -> None:
    """Refuses the options of `to_sql` and `to_expr` that a model has no use for."""
    for keyword, given in options.items():
        if given is not None:
            raise UsageError(f"{flag_of(keyword)} does not apply to this model")
