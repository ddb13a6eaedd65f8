"""Checks what a user asked of bins, and reads their special values and cuts."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain
from typing import Any

from streamsplit import limits
from streamsplit.bins.doubts import GivenLimits, warn_of_given_bins
from streamsplit.bins.layout import BinLayout
from streamsplit.bins.plan import BinPlan, CategoryGroups
from streamsplit.display.outcomes import Classes
from streamsplit.errors import UsageError, flag, warn
from streamsplit.options import (
    Method,
    RowLimit,
    Settings,
    Trend,
    as_names,
    check_choice,
    check_number,
)
from streamsplit.sources.base import find_column
from streamsplit.table.opening import Table
from streamsplit.values.public import from_text
from streamsplit.values.types import FLOAT64, Column, Plain, ValueType

Specials = str | float | Sequence[Any] | Mapping[str, Any]
GivenCuts = str | Sequence[Any] | Mapping[str, Sequence[Any]]
GivenGroups = str | Sequence[Any] | Mapping[str, Any]
Trends = Trend | Sequence[str] | Mapping[str, Trend]
MostBins = int | Sequence[int | str] | Mapping[str, int]
_USUAL_BINS = 10
_USUAL_SHARE = 0.05


@dataclass(frozen=True)
class BinOptions:
    """What was asked of bins, as the user gave it."""

    method: Method
    trend: Trends | None
    max_bins: MostBins | None
    special: Specials | None
    cuts: GivenCuts | None
    groups: GivenGroups | None
    merge_small: bool
    alpha: float | None
    many: bool = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, Method)
        check_number("alpha", self.alpha, 1e-100, 1)
        for option, given in (("--trend", self.trend), ("--alpha", self.alpha)):
            if given and self.method != "optimal":
                raise UsageError(f"{flag(option)} needs the method optimal")
        # What is for every feature can be refused before the source is read.
        for asked, checked in ((self.trend, _trend), (self.max_bins, self._most_bins)):
            for item in () if isinstance(asked, Mapping) else as_names(asked):
                if "=" not in str(item):
                    checked(item)

    @property
    def _is_for_points(self) -> bool:
        """Whether the bins get the defaults that a scorecard needs."""
        return self.many or self.method == "optimal"

    def applied_to(self, settings: Settings) -> Settings:
        if settings.min_leaf is None and self._is_for_points:
            return replace(settings, min_leaf=RowLimit(_USUAL_SHARE, is_share=True))
        if settings.min_leaf is None and self.merge_small:
            raise UsageError(f"{flag('--merge-small')} needs {flag('--min-leaf')}")
        return settings

    def plan(self, table: Table, min_leaf: RowLimit | None) -> BinPlan:
        """Fills in the defaults for a table's features. `min_leaf` is the user's own."""
        features = table.features
        usual = _USUAL_BINS if self._is_for_points else math.inf
        trends = _for_each(self.trend, features, flag("--trend"))
        most = _for_each(self.max_bins, features, flag("--max-bins"))
        specials = self._specials(features)
        for column, _ in _by_feature(self.trend, features, flag("--trend")):
            if column and not column.has_order:
                raise UsageError(
                    f"{flag('--trend')} needs numbers, dates or times, but {column.name!r} holds "
                    "categories"
                )
        if not self.many and not features[0].has_order and trends.get(features[0], "any") != "any":
            warn(f"{flag('--trend')} changes nothing for categories, which go by their event rate")
        return BinPlan(
            method=self.method,
            trends={column: _trend(trends.get(column, "monotone")) for column in features},
            max_bins={c: self._most_bins(most[c]) if c in most else usual for c in features},
            specials=specials,
            given_cuts=self._given_cuts(features),
            given_groups=self._given_groups(features, specials),
            merge_small=bool(self.merge_small),
            alpha=self.alpha,
            adapts_min_leaf=min_leaf is None and self._is_for_points,
            finds_codes=self._is_for_points,
            untold_trends=set(features) - set(trends),
        )

    def _most_bins(self, given: Any) -> int:
        number = int(given) if isinstance(given, str) and given.strip().isdecimal() else given
        most = limits.OPTIMAL_BINS if self.method == "optimal" else math.inf
        check_number("max_bins", number, 1, most, whole=True)
        return int(number)

    def warn_of_doubts(
        self, layouts: list[BinLayout], classes: Classes, event: int, min_leaf: RowLimit | None
    ) -> None:
        """Warns of what was asked and the rows do not bear out. `min_leaf` is the user's own."""
        features = [layout.column for layout in layouts]
        trends = _for_each(self.trend, features, flag("--trend"))
        most = _for_each(self.max_bins, features, flag("--max-bins"))
        for layout in layouts:
            if layout.method == "given" and layout.counts:
                trend = trends.get(layout.column) if layout.has_ranges else None
                limit = self._most_bins(most[layout.column]) if layout.column in most else None
                warn_of_given_bins(
                    layout,
                    event,
                    classes.evidence,
                    GivenLimits(trend, min_leaf, limit, self.alpha),
                )
        seen = {
            layout.column: set(layout.all_specials) - set(layout.unseen_specials)
            for layout in layouts
            if not layout.reason
        }
        for named, value in _by_feature(self.special, features, flag("--special")):
            # A code that is given for every feature need not occur in any.
            if named and named in seen and from_text(named.type, str(value)) not in seen[named]:
                warn(f"no row has the {flag('--special')} value {value!r} in {named.name!r}")

    def _specials(self, features: list[Column]) -> dict[Column, tuple[Plain, ...]]:
        found: dict[Column, set[Any]] = {}
        for named, value in _by_feature(self.special, features, flag("--special")):
            plains = {
                column: from_text(column.type, str(value))
                for column in ([named] if named else features)
            }
            held = {column: plain for column, plain in plains.items() if plain is not None}
            if not held:
                whose = f"{named.name!r}, which is {named.type}" if named else "any feature's type"
                raise UsageError(f"{flag('--special')} {value!r} is no value of {whose}")
            for column, plain in held.items():
                if plain in column.na:
                    raise UsageError(
                        f"{value!r} is given to both {flag('--special')} and {flag('--na')}"
                    )
                found.setdefault(column, set()).add(plain)
        return {column: tuple(sorted(values)) for column, values in found.items()}

    def _given_cuts(self, features: list[Column]) -> dict[Column, tuple[Plain, ...]]:
        found: dict[Column, set[Any]] = {}
        for named, listed in _by_feature(self.cuts, features, flag("--cuts")):
            if not named and self.many:
                raise UsageError(f"{flag('--cuts')} takes COL=A,B,C, or a mapping; got {listed!r}")
            column = named or features[0]
            if not column.has_order:
                raise UsageError(
                    f"{flag('--cuts')} needs numbers, dates or times, but {column.name!r} holds "
                    "categories"
                )
            texts = listed.split(",") if isinstance(listed, str) else [str(listed)]
            found.setdefault(column, set()).update(_cut(column, text) for text in texts)
        # An empty list asks for one bin.
        for name in self.cuts if isinstance(self.cuts, Mapping) else ():
            found.setdefault(_feature(features, name, flag("--cuts")), set())
        return {column: tuple(sorted(cuts)) for column, cuts in found.items()}

    def _given_groups(
        self, features: list[Column], specials: Mapping[Column, tuple[Plain, ...]]
    ) -> dict[Column, CategoryGroups]:
        option = flag("--groups")
        found: dict[Column, list[tuple[Plain, ...]]] = {}
        for named, listed in _by_feature(self.groups, features, option):
            if not named and self.many:
                raise UsageError(f"{option} takes 'COL=a,b;c', or a mapping; got {listed!r}")
            column = named or features[0]
            if column.has_order:
                raise UsageError(
                    f"{option} is for categories; give {column.name!r} to {flag('--categorical')}"
                    f", or use {flag('--cuts')}"
                )
            groups = [as_names(listed)]
            if isinstance(listed, str):
                groups = [tuple(map(str.strip, text.split(","))) for text in listed.split(";")]
            found.setdefault(column, []).extend(_group(column, group) for group in groups)
        for column, column_groups in found.items():
            names = [*chain(*column_groups), *specials.get(column, ()), *column.na]
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise UsageError(
                    f"{option} has {twice[0]!r} for {column.name!r}, which is also in another "
                    "group, or special or missing"
                )
        return {column: tuple(column_groups) for column, column_groups in found.items()}


def _trend(given: Any) -> Trend:
    check_choice("trend", given, Trend)
    trend: Trend = given
    return trend


def _group(column: Column, texts: Sequence[Any]) -> tuple[Plain, ...]:
    """Parses one group of categories, which may be named as the file spells them."""
    spelled = {other: name for name, others in column.spellings.items() for other in others}
    names: Any = {spelled.get(text, from_text(column.type, str(text))) for text in texts}
    if not names or None in names or "" in names:
        raise UsageError(
            f"{flag('--groups')} has {list(texts)!r} for {column.name!r}, which is {column.type}"
        )
    return tuple(sorted(names))


def _for_each(given: Any, features: list[Column], option: str) -> dict[Column, Any]:
    """Returns an option's value for each feature. One given for it beats one given for all."""
    chosen: dict[Column | None, Any] = {}
    for column, value in _by_feature(given, features, option):
        if chosen.setdefault(column, value) != value:
            raise UsageError(f"{option} is given twice for {column.name if column else 'all'}")
    usual = chosen.pop(None, None)
    found = {column: chosen.get(column, usual) for column in features}
    return {column: value for column, value in found.items() if value is not None}


def _feature(features: list[Column], name: str, option: str) -> Column:
    try:
        return features[find_column([column.name for column in features], name)]
    except UsageError as error:
        raise UsageError(f"{option} names no feature: {error}") from None


def _by_feature(given: Any, features: list[Column], option: str) -> list[tuple[Column | None, Any]]:
    """Pairs features with values, from a mapping or from items that may be written COL=VALUE."""
    if isinstance(given, Mapping):
        return [
            (_feature(features, name, option), v)
            for name, values in given.items()
            for v in as_names(values)
        ]
    pairs: list[tuple[Column | None, Any]] = []
    for item in as_names(given):
        if not isinstance(item, str) or "=" not in item[1:]:
            pairs.append((None, item))
            continue
        # A name may hold an equals sign too.
        names = [column.name for column in features if item.startswith(f"{column.name}=")]
        name = max(names, key=len, default=item.partition("=")[0])
        pairs.append((_feature(features, name, option), item[len(name) + 1 :]))
    return pairs


def _cut(column: Column, text: str) -> Plain:
    """Parses a cut, which may fall between two values of its column's type."""
    value_type = column.type
    plain = from_text(value_type, text)
    if plain is None and value_type.family == "integer":
        plain = from_text(FLOAT64, text)
    if plain is None and value_type.family == "decimal":
        plain = from_text(ValueType("decimal"), text)
    if plain is None or (isinstance(plain, float | Decimal) and not math.isfinite(plain)):
        raise UsageError(
            f"{flag('--cuts')} has {text!r} for {column.name!r}, which is {value_type}"
        )
    return plain
