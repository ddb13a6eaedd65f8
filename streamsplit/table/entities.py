"""Finds the entity, and counts the rows of a sample of its values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamsplit.engines.protocol import Engine
from streamsplit.evidence.clusters import NO_ENTITY, NO_LABEL, Clusters
from streamsplit.runtime import monitor
from streamsplit.search.request import Carried, Draw
from streamsplit.table.crosstab import Crosstab, CrosstabRequest, count_crosstab
from streamsplit.values.types import Array, Column

# The first sample has about this many rows. If they are of too few entities, the next is larger.
_ROWS = 100_000
_LEAST_ROWS = 20_000
_LEAST_ENTITIES = 500
_MOST_LINES = 1_000_000
_MOST_TRIES = 4


@dataclass(frozen=True)
class EntitySample:
    """A crosstab of the drawn entities' rows, whose keys no longer include the entity."""

    column: Column
    crosstab: Crosstab
    clusters: Clusters
    """The same lines, with the crosstab's parts. Classes are numbered in no particular order."""


@dataclass(frozen=True)
class Entities:
    """The columns that may be the entity, and the engine that reads them."""

    reader: Engine
    candidates: Sequence[Column] = ()
    is_settled: bool = False
    """Whether the one candidate is the entity, even if its values do not repeat."""
    is_counted: bool = False
    """Whether a request's weight is a count of rows."""

    def sample(self, request: CrosstabRequest, rows: float, labelled: bool) -> EntitySample | None:
        """Counts the request for each entity of a sample, or returns None if there is no entity.

        `rows` is about how many rows there are. All engines must agree on it, to draw the same
        sample. If `labelled`, the request's last key is the target.
        """
        with monitor.doing("measuring how alike each entity's rows are"):
            samples = [self._sample(c, request, rows, labelled) for c in self.candidates]
        repeating = [s for s in samples if self.is_settled or s.clusters.usual_size > 1]
        if len(repeating) <= 1:
            return repeating[0] if repeating else None

        def likeness(sample: EntitySample) -> tuple[float, float]:
            first = sample.clusters.take(np.flatnonzero(sample.crosstab.route == 0))
            return first.mean_effect(np.array([*request.centres, 0.0])), first.size_effect()

        return max(repeating, key=likeness)

    def _sample(
        self, column: Column, request: CrosstabRequest, rows: float, labelled: bool
    ) -> EntitySample:
        # Empty text names nobody.
        entity = replace(column, na=(*column.na, "")) if column.type.textual else column

        asked = replace(request, keys=[entity, *request.keys], most=_MOST_LINES)

        def count(share: float) -> Crosstab:
            draw = Draw(entity, share) if share < 1 else None
            return count_crosstab(self.reader, replace(asked, draw=draw))

        wanted = max(_ROWS / len(request.routes), _LEAST_ROWS)
        drawn = _of_enough_entities(count, min(1.0, wanted / max(rows, 1)))
        if drawn is None:
            # The draw cannot tell these values apart, so the first in order must do.
            first = count_crosstab(self.reader, replace(asked, ordered=True))
            sizes = first.weight if self.is_counted else first.rows
            drawn = min(1.0, sizes[first.route == 0].sum() / rows), first
        share, crosstab = drawn
        numbers = _numbered(crosstab.keys[0], NO_ENTITY)
        crosstab = replace(crosstab, keys=crosstab.keys[1:])
        label = _numbered(crosstab.keys[-1], NO_LABEL) if labelled else 0 * numbers + NO_LABEL
        powers = [crosstab.weight.astype(np.float64)]
        if request.centres:
            found = crosstab.measured[0]
            powers += [found.total, found.squares, found.cubes, found.fourths]
        clusters = Clusters(
            entity=numbers,
            part=crosstab.part,
            label=label,
            powers=np.array(powers),
            row_weight=np.ones(len(numbers)) if self.is_counted else crosstab.row_weight,
            share=share,
        )
        usual_size = clusters.size_effect(crosstab.route == 0)
        return EntitySample(column, crosstab, replace(clusters, usual_size=usual_size))


def _of_enough_entities(
    count: Callable[[float], Crosstab], share: float
) -> tuple[float, Crosstab] | None:
    """Draws larger shares until one has enough entities, or smaller if a reply is too long."""
    too_large = np.inf
    for _ in range(_MOST_TRIES):
        crosstab = count(share)
        entities = int(_numbered(crosstab.keys[0], NO_ENTITY).max(initial=-1)) + 1
        if len(crosstab.rows) == _MOST_LINES:
            too_large = share
            share /= 8
        elif entities >= _LEAST_ENTITIES or share == 1 or (entities > 50 and too_large < np.inf):
            return share, crosstab
        else:
            share = min(1.0, share * 4 * _LEAST_ENTITIES / max(entities, 1), too_large / 2)
    return None


def _numbered(key: Carried, missing: int) -> Array:
    numbers = np.full(len(key.missing), missing)
    numbers[~key.missing] = np.unique(key.values[~key.missing], return_inverse=True)[1]
    return numbers
