"""The labels of a result: its classes, and the group it belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from streamsplit.values.conditions import Condition
from streamsplit.values.public import to_json, to_python, to_text
from streamsplit.values.types import Column, Plain

Counts = Sequence[float]


def rounded(count: float) -> float:
    """Twelve digits, so that sums of weights which differ only by rounding are equal."""
    return count if isinstance(count, int) else float(f"{count:.11e}")


@dataclass(frozen=True)
class Classes:
    column: Column
    plains: tuple[Plain, ...]

    @cached_property
    def values(self) -> list[Any]:
        return to_python(self.column.type, *self.plains)

    @cached_property
    def texts(self) -> list[str]:
        return [to_text(self.column.type, plain) for plain in self.plains]

    @cached_property
    def json(self) -> list[Any]:
        return [to_json(self.column.type, plain) for plain in self.plains]

    @staticmethod
    def commonest(counts: Counts) -> int:
        """The first, if several tie."""
        return max(range(len(counts)), key=lambda position: rounded(counts[position]))


@dataclass(frozen=True)
class Group:
    columns: tuple[Column, ...] = ()
    keys: tuple[Plain | None, ...] = ()

    def _pairs(self) -> list[tuple[Column, Plain | None]]:
        return list(zip(self.columns, self.keys, strict=True))

    @property
    def values(self) -> dict[str, Any]:
        return {column.name: to_python(column.type, key)[0] for column, key in self._pairs()}

    @property
    def json(self) -> dict[str, Any]:
        return {column.name: to_json(column.type, key) for column, key in self._pairs()}

    @property
    def texts(self) -> list[str]:
        return [to_text(column.type, key) for column, key in self._pairs()]

    @property
    def conditions(self) -> list[Condition]:
        return [
            Condition.only_missing(column) if key is None else Condition(column, among=(key,))
            for column, key in self._pairs()
        ]
