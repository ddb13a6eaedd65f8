"""Turns what the kernel left of each feature into the shortlist that Python scores."""

from collections.abc import Sequence

import numpy as np

from streamsplit.engines.polars.grouping import sums_of
from streamsplit.engines.stored.level.codings import OrderedCoding
from streamsplit.engines.stored.level.narrowing import EDGELESS, VARIES, Layout, Narrowing
from streamsplit.search.screening import FeatureScreen, Shortlist
from streamsplit.values.types import Array, Column


def screened(
    features: Sequence[Narrowing], layout: Layout, shared_floor: Array | None
) -> dict[Column, FeatureScreen]:
    """Lists each feature in the slots where it reaches the shared floor, or with none in all."""
    if not features:
        return {}
    summaries = np.stack([feature.summary for feature in features])
    edgeless = summaries[:, :, EDGELESS]
    if shared_floor is None:
        is_listed = np.ones(edgeless.shape, bool)
    else:
        is_listed = (edgeless >= shared_floor) & (edgeless > -np.inf)
    cost = layout.cost
    present = _amounts(summaries[:, :, :cost], layout)
    missing = _amounts(summaries[:, :, cost : 2 * cost], layout)
    found = {}
    has_slots = np.asarray(is_listed.any(axis=1))
    for position, feature in enumerate(features):
        shortlist = None
        if feature.edges or has_slots[position]:
            shortlist = _shortlist(feature, layout, is_listed[position])
        own = FeatureScreen(present[..., position], missing[..., position], shortlist)
        found[feature.coding.column] = own
    return found


def _amounts(tallies: Array, layout: Layout) -> Array:
    """Turns tallies (..., cost) into amounts (amounts, labels, ...), with the axes reversed."""
    fields = tallies.reshape(*tallies.shape[:-1], layout.labels, layout.cost // layout.labels)
    return np.ascontiguousarray(sums_of(fields.T, layout.in_parts))


def _shortlist(feature: Narrowing, layout: Layout, is_listed: Array) -> Shortlist | None:
    coding = feature.coding
    if feature.categories is not None:
        by_slot = feature.categories.reshape(len(is_listed), layout.labels, coding.size + 1, -1)
        table = by_slot[is_listed, :, :-1].transpose(0, 2, 1, 3)
        position, lower = np.nonzero(table.any(axis=(2, 3)))
        tallies = table[position, lower].reshape(-1, layout.cost)
        upper = lower
    else:
        assert isinstance(coding, OrderedCoding)
        none = (np.zeros((0, 3), np.int64), np.zeros((0, layout.cost)), np.zeros(0))
        ends, tallies, promise = map(np.concatenate, zip(none, *feature.edges, strict=True))
        alive = promise >= feature.floor[ends[:, 0]]
        slot, *keys = ends[alive].T
        is_listed[slot] = True
        position = np.cumsum(is_listed)[slot] - 1
        tallies = tallies[alive]
        lower, upper = map(coding.values, keys)
    slots = np.flatnonzero(is_listed)
    if not len(slots):
        return None
    varies = feature.summary[slots, VARIES] > 0
    return Shortlist(slots, varies, position, _amounts(tallies, layout), lower, upper)
