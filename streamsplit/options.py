"""The keywords that the public functions share, and their checks."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, get_args

from streamsplit.errors import UsageError, flag, flag_of

_RANDOM_CALL = re.compile(
    r"(?i)\b(rand(?:om\w*|n|32|64|Canonical|Uniform|Normal)?|newid"
    r"|(?:gen_random_|generate)?uuid(?:_generate_)?(?:v\d)?)\s*\("
)
_SAMPLE_CLAUSE = re.compile(r"(?i)\b(tablesample|using\s+sample)\b")
# Text, quoted names and comments.
_NO_CODE = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?s:/\*.*?\*/)""")
_SHARE = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*%\s*")

Names = str | Sequence[str]
Markers = str | float | Sequence[str | float]
PathLike = str | os.PathLike[str]
EngineName = Literal["auto", "duckdb", "polars", "spark"]
Strategy = Literal["auto", "prune", "full"]
Missing = Literal["best", "drop"]
CriterionName = Literal["entropy", "gini", "misclassification", "gain-ratio", "variance"]
Unit = Literal["bits", "nats"]
Direction = Literal["above", "below"]
Metric = Literal["youden", "f1", "accuracy", "precision", "recall"]
Method = Literal["mdl", "optimal"]
Trend = Literal["monotone", "up", "down", "one-turn", "any"]
IfExists = Literal["fail", "append", "replace"]
BinValue = Literal["bin", "woe"]


class SourceOptions(TypedDict, total=False):
    """The keywords of every function that reads a source. `Settings` has their defaults."""

    where: str | None
    table: str | None
    query: str | None
    sheet: str | None
    snapshot: int | str | date | None
    categorical: Names
    na: Markers
    delimiter: str | None
    no_header: bool
    decimal_comma: bool | None
    date_format: str | None
    encoding: str | None
    engine: EngineName
    memory_limit: str | int | None
    threads: int | None
    temp_dir: PathLike | None


class CountOptions(SourceOptions, total=False):
    """The keywords of a function that counts rows."""

    weight: str | None
    count: str | None


class EvidenceOptions(TypedDict, total=False):
    """The further keyword of a function that speaks of chance."""

    entity: str | None


class CheckOptions(CountOptions, EvidenceOptions, total=False):
    """The keywords of `check`."""

    stamp: bool


class SearchOptions(CountOptions, total=False):
    """The keywords of a function that searches for cuts."""

    missing: Missing
    strategy: Strategy
    dialect: str | None


class LeafOptions(SearchOptions, total=False):
    """The keywords of a search whose parts may have a least size."""

    min_leaf: float | str | None


class ModelOptions(EvidenceOptions, total=False):
    """The further keywords of a function that makes a model."""

    holdout: str | None
    require: Names


class SplitOptions(LeafOptions, EvidenceOptions, total=False):
    """The keywords of a search for splits."""

    multiway: bool


class BinningOptions(LeafOptions, ModelOptions, total=False):
    """The keywords of a function that makes bins."""


class TreeOptions(SplitOptions, ModelOptions, total=False):
    """The keywords of `grow_tree`."""


class CompareOptions(CountOptions, ModelOptions, total=False):
    """The keywords of `compare`."""

    min_leaf: float | str | None
    strategy: Strategy
    dialect: str | None


def as_names(names: Any) -> tuple[Any, ...]:
    if names is None:
        return ()
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def check_choice(keyword: str, value: Any, choices: Any) -> None:
    """Refuses a value that is not among `choices`, a Literal or a tuple."""
    known = get_args(choices) or choices
    if not isinstance(value, str) or value not in known:
        raise UsageError(f"unknown {keyword} {value!r}; choose from {', '.join(known)}")


def check_number(
    keyword: str, value: Any, least: float, most: float = math.inf, whole: bool = False
) -> None:
    if value is None:
        return
    kind: type = Integral if whole else Real
    number: Any = value
    if isinstance(value, kind) and least <= number <= most and number != math.inf:
        return
    what = "a whole number" if whole else "a number"
    span = f"at least {least}" if most == math.inf else f"from {least} to {most}"
    raise UsageError(f"{flag_of(keyword)} must be {what}, {span}; got {value!r}")


@dataclass(frozen=True)
class RowLimit:
    """A number of rows, or a share of them."""

    amount: float
    is_share: bool = False

    @staticmethod
    def of(keyword: str, value: Any, weighted: bool) -> "RowLimit | None":
        if value is None:
            return None
        is_share = isinstance(value, str) and value.rstrip().endswith("%")
        try:
            number = float(value.strip().removesuffix("%")) if isinstance(value, str) else value
        except ValueError:
            raise UsageError(
                f"{flag_of(keyword)} must be a number of rows or a share such as 5%; got {value!r}"
            ) from None
        check_number(keyword, number, 0, 100 if is_share else math.inf)
        if not is_share and not weighted and 0 < number < 1:
            raise UsageError(
                f"{flag_of(keyword)} counts rows, and {number:g} is less than one; "
                f"for a share of the rows write {100 * number:g}%"
            )
        return RowLimit(number / 100 if is_share else float(number), is_share)

    def of_total(self, total: Any) -> Any:
        return self.amount * total if self.is_share else self.amount


@dataclass(frozen=True)
class Settings:
    """The options that calls share. docs/commands.md describes each of them, as a flag."""

    table: str | None = None
    query: str | None = None
    sheet: str | None = None
    snapshot: int | str | date | None = None
    where: str | None = None
    categorical: tuple[str, ...] = ()
    engine: EngineName = "auto"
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
    count: str | None = None
    entity: str | None = None
    min_leaf: RowLimit | None = None
    missing: Missing = "best"
    multiway: bool = False
    strategy: Strategy = "auto"
    dialect: str | None = None
    holdout: str | None = None
    require: tuple[str, ...] = ()

    @staticmethod
    def of(options: SourceOptions) -> "Settings":
        """Builds the settings from a public function's keywords. None stands for the default."""
        names = {field.name for field in fields(Settings)}
        given: dict[str, Any] = {
            name: value for name, value in options.items() if name in names and value is not None
        }
        for name in ("categorical", "na", "require"):
            given[name] = tuple(map(str, as_names(given.get(name))))
        given["min_leaf"] = RowLimit.of(
            "min_leaf", given.get("min_leaf"), bool(given.get("weight"))
        )
        return Settings(**given)

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, EngineName)
        check_choice("strategy", self.strategy, Strategy)
        check_choice("missing", self.missing, Missing)
        check_number("threads", self.threads, 1, whole=True)
        for name in ("table", "query", "sheet", "where", "delimiter", "date_format", "encoding"):
            if not isinstance(getattr(self, name), str | None):
                raise UsageError(f"{flag_of(name)} must be text")
        if self.holdout is not None:
            _check_holdout(self.holdout)
            if not self.held_share:
                _refuse_random(self.holdout, self.query or "")
        if self.weight and self.count:
            raise UsageError(
                f"give {flag('--weight')} or {flag('--count')}, not both; for weighted counts, "
                f"give their product to {flag('--weight')}"
            )
        if self.table and self.query:
            raise UsageError(f"give {flag('--table')} or {flag('--query')}, not both")

    @property
    def weight_or_count(self) -> str | None:
        """The column that rows are added up by. It is empty where the user asked for none."""
        return self.weight or (self.weight if self.count is None else self.count)

    @property
    def held_share(self) -> float | None:
        """The share of rows to hold out; None unless `holdout` is a share."""
        found = _SHARE.fullmatch(self.holdout or "")
        return float(found[1]) / 100 if found else None

    def with_na(self, markers: Sequence[str]) -> "Settings":
        """Adds a model's words for missing to those that were given."""
        return replace(self, na=tuple(dict.fromkeys([*markers, *self.na])))

    def refuse(self, keywords: Iterable[str], why: str) -> None:
        """Raises if one of these options is set, as one that is not honoured must not pass."""
        for keyword in keywords:
            if getattr(self, keyword) is not getattr(Settings, keyword):
                raise UsageError(f"{flag_of(keyword)} {why}")


def _refuse_random(holdout: str, query: str) -> None:
    """Refuses random SQL with a hold-out.

    Each side would be drawn anew, and so most held-out rows would also be fitted to.
    """
    holdout, query = (_NO_CODE.sub(" ", sql) for sql in (holdout, query))
    if found := _RANDOM_CALL.search(holdout) or _SAMPLE_CLAUSE.search(holdout):
        raise UsageError(
            f"{found[1]} gives other rows in each scan, so nothing would be held out; give "
            f"{flag('--holdout')} SQL on a key, as in 'id % 5 = 0', or on files a share, as in 20%"
        )
    if found := _RANDOM_CALL.search(query):
        raise UsageError(
            f"{found[1]} gives other rows in each scan, so the sides of {flag('--holdout')} might "
            f"overlap; take it out of {flag('--query')}"
        )


def _check_holdout(holdout: Any) -> None:
    share = _SHARE.fullmatch(str(holdout))
    is_bare_number = _SHARE.fullmatch(f"{holdout}%")
    if not isinstance(holdout, str) or not holdout.strip() or is_bare_number:
        raise UsageError(
            f"{flag('--holdout')} takes SQL, as in 'month > 4', or a share, as in 20%; "
            f"got {holdout!r}"
        )
    if share and not 0 < float(share[1]) < 100:
        raise UsageError(f"{flag('--holdout')} must lie between 0% and 100%; got {holdout!r}")
