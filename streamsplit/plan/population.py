"""The classes, groups and weights of a table: what must be known before a search."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from streamsplit import limits
from streamsplit.engines.protocol import Carried, Census
from streamsplit.errors import DataError, SourceChangedError, warn
from streamsplit.plan.table import Table
from streamsplit.results.classes import Classes, Group
from streamsplit.runtime.monitor import log
from streamsplit.search.request import Groups, Scope, Weight
from streamsplit.values.types import EXACT_IN_DOUBLE, Array, Column, Plain

T = TypeVar("T")


@dataclass(frozen=True)
class Population:
    scope: Scope
    rows: int
    """Rows of the table, whatever their weight."""
    totals: Array | None
    """Each slot's class counts, if they were counted."""
    unlabelled: Array
    """Each slot's count of rows that lack a target."""
    unit: float = 1.0
    """The weight that a count of 1 stands for."""
    whole: bool = True
    least: float = 1.0
    """No count lies between 0 and this."""

    @property
    def classes(self) -> Classes:
        return Classes(self.scope.target, self.scope.classes)

    def group(self, slot: int) -> Group | None:
        groups = self.scope.grouping
        return Group(groups.columns, groups.keys[slot]) if isinstance(groups, Groups) else None

    def weights(self, counts: Array | float) -> Array:
        """Counts as users see them: integers, unless the weights have fractions."""
        weights = np.asarray(counts) * self.unit
        exact = self.whole and self.unit.is_integer() and self.unit * self.rows < 2**63
        return np.asarray(weights, np.int64 if exact else np.float64)

    def cleaned(self, counts: Array) -> Array:
        """Subtracting fractional sums can leave a trace of a class that is not there."""
        return counts if self.whole else np.where(counts < self.least / 2, 0.0, counts)


def surveyed(table: Table, work: Callable[[Population], T]) -> T:
    """Saves a scan by taking the classes from a sample. Round one notices any that it missed."""
    guess = _guess(table)
    if guess:
        try:
            return work(guess)
        except SourceChangedError:
            log.info("the sample missed a class or a missing target; counting the classes")
    return work(count_population(table))


def _guess(table: Table) -> Population | None:
    rows, budget = table.engine.known_rows, table.engine.budget
    if rows is None or rows <= budget.small or table.by or table.weight:
        return None
    ordered = [c for c in table.features if table.has_order(c) and not c.problem]
    labels = table.sample(ordered[: budget.features], rows)[0]
    if labels.missing.any() or not len(labels.missing):
        return None
    classes = _levels(table.target, labels)[0]
    _check_classes(table.target, len(classes))
    check_spelling(table.target, classes)
    return Population(Scope(table.target, tuple(classes)), rows, None, np.zeros(1))


def count_population(table: Table, required: Sequence[Column] = ()) -> Population:
    """Rows that lack a `required` column are left out altogether."""
    target, by = table.target, table.by
    _refuse_early(table)
    most = limits.COUNTS if by else 2 * limits.CLASSES
    census = table.engine.census([*by, target], table.weight, required, most + 1)
    if not len(census.rows):
        lacking = " that have every feature" if required else ""
        raise DataError(f"no rows{' match --where' if table.settings.where else ''}{lacking}")
    weight, counts, unit, least = _weighing(table.weight, census)
    kept = counts > 0
    levels = [
        _levels(column, Carried(key.values[kept], key.missing[kept]))
        for column, key in zip([*by, target], census.keys, strict=True)
    ]
    classes, label = levels.pop()
    _check_classes(target, len(classes) if by or len(kept) <= most else len(kept))
    if not classes:
        raise DataError(f"no rows: the target {target.name!r} is missing in all of them")
    grouping, slot = _grouping(by, levels) if by else (None, np.zeros_like(label))
    slots = len(grouping.keys) if grouping else 1
    _check_groups(slots, max(len(kept), slots * len(classes)))
    totals = np.zeros((len(classes) + 1, slots))
    np.add.at(totals, (label, slot), counts[kept])
    rows = int(census.rows.sum())
    check_spelling(target, classes)
    if target.type.family == "float" and len(classes) > max(20, rows / 2) and not weight:
        warn(f"the target {target.name!r} looks continuous; each of its values counts as a class")
    needed = (*required, *[target] * bool(totals[-1].any()))
    scope = Scope(target, tuple(classes), weight, grouping or 0, slots, needed)
    whole = not (weight and weight.scale)
    return Population(scope, rows, totals[:-1], totals[-1], unit, whole, least)


def _refuse_early(table: Table) -> None:
    """A look at the first rows turns down most runaway columns before a full count grows."""
    head = 2 * limits.GROUPS if table.by else 10 * limits.CLASSES
    if (table.engine.known_rows or math.inf) > 2 * limits.GROUPS:
        classes, *groups = table.engine.distinct_in_head([table.target, *table.by], head)
        _check_classes(table.target, classes)
        _check_groups(max(groups, default=1), 0)


def _check_classes(target: Column, classes: int) -> None:
    if classes > limits.CLASSES:
        raise DataError(
            f"the target {target.name!r} looks continuous: it has more than {limits.CLASSES:,} "
            "values, the limit on classes; choose a column of labels, or bin this one first"
        )


def _check_groups(groups: int, counts: int) -> None:
    if groups > limits.GROUPS:
        raise DataError(f"--by makes more than {limits.GROUPS:,} groups, which is the limit")
    if counts > limits.COUNTS:
        raise DataError(f"groups times classes is more than {limits.COUNTS:,}, which is the limit")


def check_spelling(column: Column, labels: Sequence[Any]) -> None:
    """Warns of labels that were probably meant to be one."""
    if not column.type.textual:
        return
    loose = [unicodedata.normalize("NFKC", text).casefold().strip(" .") or text for text in labels]
    [(spelling, count)] = Counter(loose).most_common(1) or [("", 0)]
    if count > 1:
        twins = sorted(text for text, like in zip(labels, loose, strict=True) if like == spelling)
        how = "differ only in case" if len(set(map(str.casefold, twins))) == 1 else "look alike"
        listed = " and ".join(map(repr if how != "look alike" else ascii, twins[:4]))
        warn(f"column {column.name!r} has {listed}, which {how}; they stay apart")


def _levels(column: Column, carried: Carried) -> tuple[list[Plain], Array]:
    """The sorted values, and each entry's place among them. Missing comes after them all."""
    values, found = np.unique(carried.values[~carried.missing], return_inverse=True)
    plains, rank = np.unique(np.frompyfunc(column.type.plain, 1, 1)(values), return_inverse=True)
    places = np.full(len(carried.missing), len(plains))
    places[~carried.missing] = rank[found]
    return plains.tolist(), places


def _grouping(
    by: tuple[Column, ...], levels: list[tuple[list[Plain], Array]]
) -> tuple[Groups, Array]:
    codes, slot = np.unique([places for _, places in levels], axis=1, return_inverse=True)
    _check_groups(codes.shape[1], 0)
    keys = []
    for column, (plains, _), places in zip(by, levels, codes, strict=True):
        check_spelling(column, plains)
        keys.append(np.array([*plains, None], dtype=object)[places])
    return Groups(by, tuple(zip(*keys, strict=True))), slot.ravel()


def _weighing(column: Column | None, census: Census) -> tuple[Weight | None, Array, float, float]:
    """How to count, the census in those counts, the weight of a count, and the least count."""
    found = census.weights
    if column is None or found is None:
        return None, census.rows.astype(np.float64), 1.0, 1.0
    if (found.least < 0).any():
        raise DataError(f"column {column.name!r} has a negative weight: {np.nanmin(found.least):g}")
    if found.invalid.any():
        raise DataError(
            f"column {column.name!r} has a missing or infinite weight in {found.invalid.sum():,} "
            "rows; mend them, or leave them out with --where"
        )
    with np.errstate(over="ignore"):
        total, greatest = float(found.total.sum()), float(found.greatest.max())
    if not total:
        raise DataError("no rows: every weight is 0")
    if math.isinf(total):
        raise DataError(f"the weights in {column.name!r} add up to more than a double can hold")
    least = float(np.nanmin(found.least_positive))
    if least == greatest:
        return Weight(column, uniform=True), np.round(found.total / least), least, 1.0
    if not found.fraction.any() and total < EXACT_IN_DOUBLE:
        return Weight(column), found.total, 1.0, 1.0
    scale = math.ldexp(1, min(52 - math.frexp(total)[1], 1000))
    return Weight(column, scale=scale), found.total * scale, 1 / scale, least * scale
