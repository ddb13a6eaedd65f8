"""What every model remembers of how it was made, and the fields of its file that hold that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamsplit.display.outcomes import Classes, Outcome
from streamsplit.display.view import View
from streamsplit.table.opening import Table
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Column, Notation


@dataclass(frozen=True)
class Basis:
    """What every model remembers of how it was made."""

    outcome: Outcome
    dialect: Dialect
    na: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """Rows that lacked one of these columns were left out."""
    weight: str | None = None
    notations: Mapping[str, Notation] = field(default_factory=dict)
    """How its file wrote the columns of numbers that are no features, such as the weight."""

    @staticmethod
    def of(table: Table, outcome: Outcome, required: Sequence[Column] = ()) -> "Basis":
        names = tuple(column.name for column in required)
        weight = table.weight.name if table.weight else None
        others = filter(None, (table.target, table.weight, *table.amounts.values()))
        notations = {c.name: c.notation for c in others if c.notation != Notation()}
        return Basis(outcome, table.dialect, table.settings.na, names, weight, notations)

    @property
    def classes(self) -> Classes:
        """Of a model whose target cannot be a number."""
        assert isinstance(self.outcome, Classes)
        return self.outcome

    def view(self) -> View:
        """For its report."""
        outcome = self.outcome
        facts = {
            "target": outcome.column.name,
            "its classes": ", ".join(outcome.texts),
            "each row's weight": self.weight or "1",
            "read as missing": ", ".join(self.na),
            "rows left out if they lack": ", ".join(self.required),
            "SQL dialect": self.dialect.name,
        }
        return View(["setting", "value"], [pair for pair in facts.items() if pair[1]], (0, 1))

    def fields(self) -> dict[str, Any]:
        """For its file."""
        outcome = self.outcome
        optional = {
            "na": list(self.na),
            "required": list(self.required),
            "weight": self.weight,
            "row_weights": list(outcome.row_weights),
            "notations": {name: own.fields() for name, own in self.notations.items()},
        }
        return {
            "target": outcome.column.name,
            "target_type": str(outcome.column.type),
            "classes": list(outcome.json),
            "dialect": self.dialect.name,
            **{name: value for name, value in optional.items() if value},
        }
