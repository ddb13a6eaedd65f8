"""The classes and groups in a crosstab, in order."""

from collections.abc import Sequence

import numpy as np

from streamsplit import limits
from streamsplit.errors import DataError, flag
from streamsplit.search.request import Carried, Groups
from streamsplit.table.vetting import check_spelling
from streamsplit.values.types import Array, Column, Plain

FOR_A_MEAN = f"to split on its mean, give {flag('--criterion variance')} to best, rank or tree"


def levels(column: Column, carried: Carried) -> tuple[list[Plain], Array]:
    """Returns the sorted values, and each line's place among them. Missing comes last."""
    values, found = np.unique(carried.values[~carried.missing], return_inverse=True)
    plains, rank = np.unique(np.frompyfunc(column.type.plain, 1, 1)(values), return_inverse=True)
    places = np.full(len(carried.missing), len(plains))
    places[~carried.missing] = rank[found]
    return plains.tolist(), places


def grouping(by: tuple[Column, ...], keys: Sequence[Carried], lines: int) -> tuple[Groups, Array]:
    """Returns the groups in order, and each line's slot. With no columns there is one group."""
    slot = np.zeros(lines, np.int64)
    found = []
    for column, carried in zip(by, keys, strict=True):
        plains, places = levels(column, carried)
        check_spelling(column, plains)
        slot = np.unique(slot * (len(plains) + 1) + places, return_inverse=True)[1]
        found.append(np.array([*plains, None], dtype=object)[places])
    first = np.unique(slot, return_index=True)[1]
    check_groups(len(first), 0)
    return Groups(by, tuple(zip(*(names[first] for names in found), strict=True)) or ((),)), slot


def check_classes(target: Column, classes: int) -> None:
    if classes > limits.CLASSES:
        raise DataError(
            f"the target {target.name!r} looks continuous: it has more than {limits.CLASSES:,} "
            f"values, the limit on classes; {FOR_A_MEAN}"
        )


def check_groups(groups: int, counts: int) -> None:
    if groups > limits.GROUPS:
        raise DataError(
            f"{flag('--by')} makes more than {limits.GROUPS:,} groups, which is the limit"
        )
    if counts > limits.COUNTS:
        raise DataError(f"groups times classes is more than {limits.COUNTS:,}, which is the limit")
