"""A target that no engine has heard of is counted as it describes itself."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

from streamsplit.options import Settings
from streamsplit.search.job import Job
from streamsplit.search.key import Key
from streamsplit.search.probes import Probe, Scope
from streamsplit.search.request import Groups
from streamsplit.search.targets import Amount, Target
from streamsplit.search.terms import Formula, Listed, PerSlot, Sign
from streamsplit.table.opening import open_table

CENTRES = [2.0, 5.0]
SIDES = ("new", "old")


@dataclass(frozen=True, eq=False)
class Described(Target):
    own_digits: tuple
    own_amounts: tuple

    @property
    def digits(self):
        return self.own_digits

    @property
    def amounts(self):
        return (self.count, *self.own_amounts)

    @property
    def width(self):
        return self.cost

    def fold(self, amounts, slot):
        return amounts.reshape(self.cost, -1)

    def counts(self, sums):
        return sums[: self.labels]


@pytest.mark.parametrize("further_amounts", [0, 2])
@pytest.mark.parametrize("by_sign", [False, True])
def test_a_label_of_side_and_outcome(backend, by_sign, further_amounts):
    random = np.random.default_rng(0)
    data = {
        "x": random.integers(0, 5, 400).tolist(),
        "side": [(*SIDES, "other", None)[i] for i in random.integers(0, 4, 400)],
        "g": random.integers(0, 2, 400).tolist(),
        "y": random.integers(0, 8, 400).tolist(),
        "w": (random.integers(0, 4, 400) / 4).tolist(),
    }
    expected = Counter()
    outcomes = 2 if by_sign else 8
    for x, side, g, y, w in zip(*data.values(), strict=True):
        if side in SIDES and w:
            label = SIDES.index(side) * outcomes + (y < CENTRES[g] if by_sign else y)
            for number in range(1 + further_amounts):
                expected[number * 2 * outcomes + label, g, x] += w * abs(y - CENTRES[g]) ** number

    loaded = backend.load(pa.table(data))
    with open_table(loaded.source, Settings(**loaded.options), "y", None) as table:
        x, side, g, w = table.features
        offset = Formula("minus", table.target, PerSlot(np.array(CENTRES)))
        outcome = Sign(offset) if by_sign else Listed(table.target, tuple(range(8)))
        target = Described(
            table.target,
            Amount(w, whole=False),
            (Listed(side, SIDES, skips_others=True), outcome),
            tuple(
                Amount(Formula("abs", offset), times=i, whole=False) for i in range(further_amounts)
            ),
        )
        scope = Scope(target, w, Groups((g,), ((0,), (1,))), slots=2)
        job = Job(table.engine, scope, table.engine.budget, 400, None)
        probes = [Probe(x, by_value=True, most=1000), Probe(x, Key(), 10, extents=True)]
        replies = job.count(probes)
    for reply in replies:
        ranges = reply.ranges
        found = {
            (row, ranges.slot[i], ranges.low[i]): ranges.sums[row, i]
            for row, i in zip(*np.nonzero(ranges.sums), strict=True)
        }
        assert found == +expected
