"""Weights that are not whole say how much a row matters, and not how many rows there are."""

import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import streamsplit as ss

TOTALS = {"rows", "counts", "dropped", "labelled", "rows_then", "rows_now", "row_weights"}
TOTALS |= {"tp", "fp", "fn", "tn", "flagged", "confusion"}


def three_bins(weight):
    x = [1] * 450 + [2] * 450 + [None] * 100
    y = [1] * 20 + [0] * 430 + [1] * 80 + [0] * 370 + [0] * 100
    return pl.DataFrame({"x": x, "y": y, "w": weight})


@pytest.mark.parametrize("weight", [1, 0.001, 1e-150, 1234.5])
def test_half_a_row_is_half_a_row(weight, tmp_path):
    bins = ss.find_bins(three_bins(weight), "x", "y", method="optimal", weight="w")
    assert bins.bins[-1].woe == pytest.approx(math.log((100.5 / 900) / (0.5 / 100)))
    assert bins.iv == pytest.approx(0.83, abs=0.005)
    bins.save(tmp_path / "bins.json")
    assert ss.load(tmp_path / "bins.json") == bins


def test_one_new_row_is_a_small_shift():
    own = pl.DataFrame({"c": ["a", "b"] * 50, "y": [0, 1] * 45 + [1, 0] * 5, "w": 0.01})
    bins = ss.find_bins(own, "c", "y", weight="w")
    psi = bins.check({"c": ["a", "b"] * 500 + ["new"]}, weight="").psi
    assert psi == pytest.approx(0.0064, abs=1e-4)


def rare_events():
    y = [1] * 2 + [0] * 493 + [1] * 8 + [0] * 487 + [0] * 10
    return {"x": [1] * 495 + [2] * 495 + [None] * 10, "y": y}


def test_a_bin_without_events_is_not_risky():
    for positive in (0, 1):
        bins = ss.find_bins(rare_events(), "x", "y", method="optimal", positive=positive)
        assert (bins.bins[-1].kind, bins.bins[-1].woe, bins.bins[-1].iv) == ("missing", 0, 0)


def test_an_older_file_keeps_the_woe_that_a_regression_was_fitted_to(tmp_path):
    fields = ss.find_bins(rare_events(), "x", "y", method="optimal").to_dict()
    fields["bins"][-1]["woe"] = math.log((10.5 / 990) / (0.5 / 10))
    (tmp_path / "old.json").write_text(json.dumps(fields))
    assert ss.load(tmp_path / "old.json").bins[-1].woe == pytest.approx(-1.55, abs=0.005)


def test_intervals_follow_the_effective_sample_size():
    weights = np.tile([0.1, 0.1, 0.1, 1.5], 100)
    frame = pl.DataFrame({"x": [0] * 200 + [1] * 400, "y": [0] * 200 + [1] * 400})
    frame = frame.with_columns(w=np.concatenate([np.full(200, 0.5), weights]))
    size = weights.sum() ** 2 / (weights**2).sum()
    low = size / (size + 1.959963984540054**2)
    assert ss.find_cutoff(frame, "x", "y", weight="w").recall_interval == pytest.approx([low, 1])


def same_but_for_totals(one, other, scale, name=""):
    if isinstance(one, dict):
        assert one.keys() == other.keys()
        for key in one:
            same_but_for_totals(one[key], other[key], scale, key)
    elif isinstance(one, list):
        for pair in zip(one, other, strict=True):
            same_but_for_totals(*pair, scale, name)
    elif isinstance(one, float):
        assert other == pytest.approx(one * (scale if name in TOTALS else 1), rel=1e-7), name
    else:
        assert one == other, name


@settings(max_examples=6)
@example(seed=10, scale=1e-9)
@given(seed=st.integers(0, 10**6), scale=st.sampled_from([1e-9, 0.003, 0.37, 41.3, 1e7]))
@pytest.mark.slow
def test_scaling_the_weights_changes_only_the_totals(seed, scale):
    random = np.random.default_rng(seed)
    x = random.normal(size=300).round(1)
    frame = pl.DataFrame(
        {
            "x": np.where(random.random(300) < 0.03, np.nan, x),
            "c": random.choice(list("abcdefghijklmnopqrstuvwxyz"), 300),
            "y": (x + random.normal(size=300) > 1).astype(int),
            "z": x + random.normal(size=300),
            "w": random.lognormal(size=300),
            "month": np.arange(300) % 3,
        }
    )
    options = {"weight": "w", "holdout": "month = 0"}
    makers = [
        lambda rows: ss.grow_tree(rows, "y", "x", prune=True, **options),
        lambda rows: ss.grow_tree(rows, "z", "x", criterion="variance", prune=True, **options),
        lambda rows: ss.find_cutoff(rows, "x", "y", max_flagged="30%", **options),
        lambda rows: ss.find_bins(rows, "x", "y", **options),
        lambda rows: ss.bin_features(rows, "y", ["x", "c"], **options),
    ]
    for make in makers:
        scaled = make(frame.with_columns(pl.col("w") * scale))
        same_but_for_totals(make(frame).to_dict(), scaled.to_dict(), scale)
