"""The keywords that the public functions share, and their checks."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypedDict

from streamsplit.errors import UsageError

Names = str | Sequence[str]
PathLike = str | os.PathLike[str]
ENGINES = ("auto", "duckdb", "polars", "spark")
STRATEGIES = ("auto", "prune", "full")
MISSING = ("best", "drop")
CRITERIA = ("entropy", "gini", "misclassification", "gain-ratio")
UNITS = ("bits", "nats")


class SourceOptions(TypedDict, total=False):
    """How to read a source. docs/commands.md describes each, as a flag."""

    table: str | None
    query: str | None
    where: str | None
    categorical: Names
    engine: str
    memory_limit: str | int | None
    threads: int | None
    temp_dir: PathLike | None
    delimiter: str | None
    no_header: bool
    na: Names
    decimal_comma: bool | None
    date_format: str | None
    encoding: str | None


class CountOptions(SourceOptions, total=False):
    weight: str | None


class SearchOptions(CountOptions, total=False):
    unit: str
    min_leaf: float | None
    missing: str
    strategy: str
    dialect: str | None


class SplitOptions(SearchOptions, total=False):
    criterion: str
    multiway: bool


def as_names(names: Names | None) -> tuple[str, ...]:
    if names is None:
        return ()
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def check_number(name: str, value: Any, least: float, whole: bool = False) -> None:
    if value is None:
        return
    kind: type = Integral if whole else Real
    number: Any = value
    if not isinstance(value, kind) or not math.isfinite(number) or number < least:
        raise UsageError(
            f"{name} must be a {'whole ' * whole}number, at least {least}; got {value}"
        )


@dataclass(frozen=True)
class Settings:
    table: str | None = None
    query: str | None = None
    where: str | None = None
    categorical: tuple[str, ...] = ()
    engine: str = "auto"
    memory_limit: str | int | None = None
    threads: int | None = None
    temp_dir: PathLike | None = None
    delimiter: str | None = None
    no_header: bool = False
    na: tuple[str, ...] = ()
    decimal_comma: bool | None = None
    date_format: str | None = None
    encoding: str | None = None
    weight: str | None = None
    criterion: str = "entropy"
    unit: str = "bits"
    min_leaf: float | None = None
    missing: str = "best"
    multiway: bool = False
    strategy: str = "auto"
    dialect: str | None = None

    @staticmethod
    def of(options: Mapping[str, Any], allowed: type) -> "Settings":
        for name in options:
            if name not in allowed.__annotations__:
                known = ", ".join(sorted(allowed.__annotations__))
                raise UsageError(f"unknown option {name!r}; the options are {known}")
        given = {name: value for name, value in options.items() if value is not None}
        for name in ("categorical", "na"):
            given[name] = tuple(map(str, as_names(given.get(name))))
        return Settings(**given)

    def __post_init__(self) -> None:
        for name, known in (("engine", ENGINES), ("strategy", STRATEGIES), ("missing", MISSING)):
            if getattr(self, name) not in known:
                raise UsageError(
                    f"unknown {name} {getattr(self, name)!r}; choose from {', '.join(known)}"
                )
        check_number("threads", self.threads, 1, whole=True)
        check_number("min_leaf", self.min_leaf, 0)
        if self.table and self.query:
            raise UsageError("give --table or --query, not both")
