"""A small part of `scripts/calibrate`. Its limits leave room for the luck of so few runs."""

import numpy as np
import pytest

from scripts.calibration.records import Covers, FalseAlarm
from scripts.calibration.running import simulate, table
from scripts.calibration.shapes import SHAPES

BY_NAME = {shape.name: shape for shape in SHAPES}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claims", "shape", "runs"),
    [
        ("of_comparisons", "users", 30),
        ("of_cutoffs", "sampled", 20),
        ("of_segments", "users", 8),
        ("of_segments", "rates", 20),
        ("of_rules", "users", 10),
        ("of_own_population", "200", 10),
        ("of_changes", "plain", 3),
        ("of_default_cards", "users", 14),
    ],
)
def test_claims(claims, shape, runs):
    found = simulate(claims, BY_NAME[shape], runs)
    assert found
    for (kind, claim), cases in found.items():
        if kind is Covers:
            assert np.mean([low <= 0 <= high for _, low, high in cases]) >= 0.8, claim
        elif kind is FalseAlarm:
            assert np.mean(cases) <= 0.15, claim
        else:
            assert cases and all(cases), claim


def test_a_missed_target_is_counted():
    shape = BY_NAME["plain"]
    results = {
        (shape, FalseAlarm, "a"): [True] * 9 + [False] * 91,
        (shape, Covers, "b"): [(1, -1, 3)] * 10,
    }
    lines, missed = table(results, [shape])
    assert missed == 1
    assert "| a | **9%** |" in lines
