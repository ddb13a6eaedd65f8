"""What a feature held when a model was made."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamsplit.values.conditions import Condition
from streamsplit.values.types import Column, Plain


@dataclass(frozen=True)
class Seen:
    """What one feature held when the model was made."""

    missing: float
    """The share of rows that lacked it."""
    categories: tuple[Plain, ...] | None = None
    is_flag: bool = False
    """Whether it was cut between 0 and 1, and held no other number."""

    def unseen_test(self, column: Column) -> Condition | None:
        """Returns the test for values that the feature did not hold, if there can be any."""
        if self.categories is not None:
            return Condition(column, not_among=self.categories, missing=not self.missing)
        return None if self.missing else Condition.only_missing(column)


def flags_in(seen: Mapping[str, Seen] | None) -> set[str]:
    return {name for name, held in (seen or {}).items() if held.is_flag}


def missing_share(missing: float, rows: float) -> float:
    """Returns the share of missing rows in few digits, on which all engines agree."""
    return float(f"{missing / rows:.6g}") if missing else 0.0
