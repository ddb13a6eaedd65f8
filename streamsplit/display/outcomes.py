"""What a result says of the target in some rows, and of the group that they belong to."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from streamsplit.display.figures import count_text, number_text, share_text
from streamsplit.errors import UsageError, flag
from streamsplit.evidence.size import Evidence
from streamsplit.values.conditions import Condition, equal_to
from streamsplit.values.public import from_text, to_json, to_python, to_text
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import FLOAT64, Column, Plain, ValueType

_CLASS_COLUMNS = 8
_CLASSES_IN_A_CELL = 3


@dataclass(frozen=True)
class Tally:
    """Some rows: their class counts, or the mean and standard deviation of a numeric target."""

    rows: float
    counts: list[float] = field(default_factory=list)
    mean: float | None = None
    std: float | None = None

    @staticmethod
    def of_classes(counts: Sequence[float]) -> "Tally":
        return Tally(sum(counts), list(counts))

    @staticmethod
    def pooled(tallies: Sequence["Tally"]) -> "Tally":
        """Returns the tally of all these rows together."""
        if tallies[0].counts:
            return Tally.of_classes(
                [sum(n) for n in zip(*(t.counts for t in tallies), strict=True)]
            )
        filled = [(t.rows, t.mean, t.std or 0.0) for t in tallies if t.mean is not None]
        rows = sum(size for size, _, _ in filled)
        if not rows:
            return Tally(rows)
        mean = math.fsum(size / rows * part_mean for size, part_mean, _ in filled)
        variance = sum(size / rows * (std**2 + (m - mean) ** 2) for size, m, std in filled)
        return Tally(rows, mean=mean, std=math.sqrt(variance))


@dataclass(frozen=True)
class Outcome(ABC):
    """The target as users see it."""

    column: Column
    weighted: bool = False
    classes: tuple[Plain, ...] = ()
    """The sorted classes; none for a number."""
    evidence: Evidence = field(default_factory=Evidence)

    def sample_size(self, tally: Tally) -> float:
        """Returns how many independent rows these are worth, in a test about the target."""
        return tally.rows / self.evidence.for_tests(tally.counts)

    @cached_property
    def values(self) -> list[Any]:
        return to_python(self.column.type, *self.classes)

    @cached_property
    def texts(self) -> list[str]:
        return [to_text(self.column.type, plain) for plain in self.classes]

    @cached_property
    def json(self) -> list[Any]:
        return [to_json(self.column.type, plain) for plain in self.classes]

    @cached_property
    def class_names(self) -> list[str]:
        """Each class with the target's name, as in `fraud=1`."""
        return [f"{self.column.name}={text}" for text in self.texts]

    @property
    def size_word(self) -> str:
        return "weight" if self.weighted else "rows"

    def size_text(self, rows: float) -> str:
        return f"weight {count_text(rows)}" if self.weighted else f"{count_text(rows)} rows"

    @abstractmethod
    def fields(self, tally: Tally) -> dict[str, Any]:
        """Returns a tally's fields for JSON."""

    @abstractmethod
    def headers(self, brief: bool = False) -> list[str]: ...

    @abstractmethod
    def cells(self, tally: Tally, brief: bool = False) -> list[str]:
        """Returns a tally's table cells, which go under `headers`."""

    @property
    @abstractmethod
    def gist_name(self) -> str: ...

    @abstractmethod
    def gist(self, tally: Tally) -> str:
        """Returns the one figure that tells two branches apart."""

    @property
    @abstractmethod
    def prediction_type(self) -> ValueType: ...

    @abstractmethod
    def prediction(self, tally: Tally) -> Plain: ...

    @abstractmethod
    def varies(self, tally: Tally) -> bool:
        """Tells whether the target has more than one value in these rows."""


class Classes(Outcome):
    """A target of classes."""

    def position(self, positive: Any) -> int:
        """Returns the position of the class that a user named; by default the last."""
        if positive is None:
            return len(self.classes) - 1
        spellings = (self.values, self.texts, [text.casefold() for text in self.texts])
        wanted = (positive, str(positive), str(positive).casefold())
        for known, name in zip(spellings, wanted, strict=True):
            if known.count(name) == 1:
                return known.index(name)
        as_value = from_text(self.column.type, str(positive))
        if as_value in self.classes:
            return self.classes.index(as_value)
        listed = ", ".join(self.texts[:20])
        raise UsageError(f"{flag('--positive')} {positive!r} is no class; the classes are {listed}")

    @staticmethod
    def commonest(tally: Tally) -> int:
        """Returns the position of the commonest class: the first, if several tie."""
        return max(range(len(tally.counts)), key=lambda k: tie_key(tally.counts[k]))

    def fields(self, tally: Tally) -> dict[str, Any]:
        return {"counts": list(tally.counts)}

    def headers(self, brief: bool = False) -> list[str]:
        if len(self.classes) > (2 if brief else _CLASS_COLUMNS):
            return [self.size_word, f"commonest {self.column.name}"]
        return [self.size_word, *(self.class_names[-1:] if brief else self.class_names)]

    def cells(self, tally: Tally, brief: bool = False) -> list[str]:
        counts = tally.counts
        rows = tally.rows
        if len(counts) > (2 if brief else _CLASS_COLUMNS):
            order = sorted(range(len(counts)), key=lambda k: -counts[k])
            top = [k for k in order[: 2 if brief else _CLASSES_IN_A_CELL] if counts[k]]
            shares = [", ".join(f"{self.texts[k]} ({counts[k] / rows:.0%})" for k in top)]
        elif brief:
            shares = [share_text(counts[-1] / rows)]
        else:
            shares = [f"{count_text(n)} {f'({share_text(n / rows)})':>8}" for n in counts]
        return [count_text(rows), *shares]

    @property
    def gist_name(self) -> str:
        if len(self.classes) > 2:
            return f"the commonest {self.column.name}"
        return f"the rate of {self.class_names[-1]}"

    def gist(self, tally: Tally) -> str:
        if not tally.rows:
            return ""
        if len(self.classes) <= 2:
            return share_text(tally.counts[-1] / tally.rows)
        winner = self.commonest(tally)
        return f"{self.texts[winner]} ({tally.counts[winner] / tally.rows:.0%})"

    @property
    def prediction_type(self) -> ValueType:
        return self.column.type

    def prediction(self, tally: Tally) -> Plain:
        return self.classes[self.commonest(tally)]

    def varies(self, tally: Tally) -> bool:
        return sum(map(bool, tally.counts)) > 1


class Numbers(Outcome):
    """A numeric target."""

    def fields(self, tally: Tally) -> dict[str, Any]:
        return {"rows": tally.rows, "mean": tally.mean, "std": tally.std}

    def headers(self, brief: bool = False) -> list[str]:
        return [self.size_word, f"mean {self.column.name}", *([] if brief else ["std"])]

    def cells(self, tally: Tally, brief: bool = False) -> list[str]:
        return [
            count_text(tally.rows),
            self.gist(tally),
            *([] if brief else [number_text(tally.std)]),
        ]

    @property
    def gist_name(self) -> str:
        return f"the mean of {self.column.name}"

    def gist(self, tally: Tally) -> str:
        return number_text(tally.mean, tally.std)

    @property
    def prediction_type(self) -> ValueType:
        return FLOAT64

    def prediction(self, tally: Tally) -> Plain:
        return tally.mean or 0.0

    def varies(self, tally: Tally) -> bool:
        return bool(tally.std)


@dataclass(frozen=True)
class Group:
    """The values that some rows share in the `--by` columns. None is a missing value."""

    columns: tuple[Column, ...] = ()
    keys: tuple[Plain | None, ...] = ()

    def _pairs(self) -> list[tuple[Column, Plain | None]]:
        return list(zip(self.columns, self.keys, strict=True))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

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
        return [equal_to(column, [key]) for column, key in self._pairs()]
