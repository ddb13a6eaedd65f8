"""How a model describes itself to `predict`, `check` and SQL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.errors import UsageError, flag, flag_of
from streamsplit.values.conditions import Route
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Plain, ValueType

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Basis:
    """What every model remembers of how it was made."""

    outcome: Outcome
    dialect: Dialect
    na: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """Rows that lacked one of these columns were left out."""

    def fields(self) -> dict[str, Any]:
        """For its file."""
        outcome = self.outcome
        optional = {"na": list(self.na), "required": list(self.required)}
        return {
            "target": outcome.column.name,
            "target_type": str(outcome.column.type),
            "classes": list(outcome.json),
            "dialect": self.dialect.name,
            **{name: value for name, value in optional.items() if value},
        }


@dataclass(frozen=True)
class AddedColumn:
    """A new column, which has one value for each part."""

    name: str
    route: Route
    type: ValueType
    values: Sequence[Plain | None]
    is_measured: bool = True
    """If so, a float is always spelled as a double; a class is spelled as in a predicate."""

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

    def expr(self) -> "pl.Expr":
        from streamsplit.values.polars import at_name, pick, slot_of

        return pick(self.series(), slot_of(self.route, at_name)).alias(self.name)


def refuse_value(value: str | None, model: str) -> None:
    if value is not None:
        raise UsageError(f"{flag('--value')} chooses what bins add, and this is {model}")


def refuse_for_sql(**options: object) -> None:
    """For the options of `to_sql` and `to_expr` that a model has no use for."""
    for keyword, given in options.items():
        if given is not None:
            raise UsageError(f"{flag_of(keyword)} does not apply to this model")


@dataclass(frozen=True)
class Part:
    """As it was when the model was made."""

    label: str
    rows: float
    level: float | None = None
    """Its mean, or its rate of the class numbered `event`."""
    event: int = -1


@dataclass(frozen=True)
class Observed:
    """What some new rows that have a target hold, part by part."""

    tallies: list[Tally]
    """Their `rows` include those of classes that the model never saw."""
    squared_errors: list[float]
    costs: dict[str, list[tuple[float, float]]]
    """For each cost column in the source: its total over the events, and over the others."""
    left_out: float
    """The rows that the model leaves out for lack of x."""


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """What one entry of a check compares new rows with."""

    route: Route
    parts: list[Part]
    first: int = 0
    """The number that the route gives the first. Rows that the model left out get the next after
    the last."""
    metrics: Callable[[Observed], dict[str, Any]]
    feature: str | None = None
    group: Group = field(default_factory=Group)
    cost_columns: Sequence[str] = ()
