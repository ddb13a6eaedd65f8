from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from streamsplit import DataError, UsageError, best_split, gain_curve, limits
from tests import oracle
from tests.engines.test_conformance import ORDERED


@pytest.mark.parametrize("strategy", ["auto", "prune", "full"])
@pytest.mark.parametrize("criterion", ["entropy", "gini", "misclassification"])
def test_every_point_is_exactly_scored(people, engine, criterion, strategy):
    people = people.head(120)
    curve = gain_curve(
        people, "score", "y", criterion=criterion, min_leaf=20, engine=engine, strategy=strategy
    )
    sides = list(oracle.thresholds(oracle.Rows(people["score"].to_list(), people["y"].to_list())))
    edges = (oracle.first_best(sides[i : i + 2], criterion, 20) for i in range(0, len(sides), 2))
    expected = [edge for edge in edges if edge.kind != "none"]
    for point, edge in zip(curve, expected, strict=True):
        assert edge.lower < point.threshold < edge.upper
        assert [point.left_rows, point.right_rows] == list(map(sum, edge.counts))
        impurities = [float(oracle.impurity(side, criterion)) for side in edge.counts]
        assert [point.left_impurity, point.right_impurity] == pytest.approx(impurities)
        assert point.impurity == pytest.approx(
            np.average(impurities, weights=[point.left_rows, point.right_rows])
        )
        assert point.gain == pytest.approx(edge.gain, abs=1e-12)


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(0)
    x = random.lognormal(size=150_000)
    frame = pl.DataFrame({"x": x, "y": np.log(x) + random.normal(size=len(x)) > 1})
    return frame.with_columns(x=pl.when(pl.int_range(len(x)) % 9 > 0).then("x"))


@pytest.mark.parametrize("strategy", ["auto", "full"])
@pytest.mark.slow
def test_a_long_curve_is_a_part_of_the_whole_with_the_best_in_it(large, engine, strategy, tmp_path):
    criteria = ["gini", "entropy"]
    curve = gain_curve(large, "x", "y", criterion=criteria, engine=engine, strategy=strategy)
    gain_curve(
        large,
        "x",
        "y",
        criterion=criteria,
        all=True,
        output=tmp_path / "all.parquet",
        engine=engine,
    )
    whole, points = pl.read_parquet(tmp_path / "all.parquet"), curve.to_polars()
    assert len(whole) == 2 * (large["x"].count() - 1)
    assert 4_000 <= len(points) <= 4_004
    assert len(points.join(whole, on=points.columns)) == len(points)
    for criterion in criteria:
        best = points.filter(criterion=criterion).sort("gain").row(-1, named=True)
        assert best["threshold"] == best_split(large, "x", "y", criterion=criterion).threshold
    assert curve.best.threshold == best_split(large, "x", "y", criterion="gini").threshold


def test_too_many_points_to_hold(people, monkeypatch):
    monkeypatch.setattr(limits, "CURVE_POINTS", 100)
    with pytest.raises(DataError, match="stream it"):
        gain_curve(people, "score", "y", all=True)


@pytest.mark.parametrize("name", ORDERED)
def test_thresholds_in_a_frame_are_those_of_the_points(name, engine):
    x = ORDERED[name]
    curve = gain_curve({"x": x, "y": np.arange(len(x)) % 2}, "x", "y", engine=engine)
    in_frame, in_points = curve.to_polars()["threshold"], [point.threshold for point in curve]
    assert len(in_frame) == len(x) - 1
    if in_frame.dtype.is_temporal():
        from streamsplit.values.polars import carrier, type_of

        kind = type_of(in_frame.dtype)
        ticks = pl.select(carrier(kind, pl.lit(in_frame))).to_series()
        assert [kind.plain(tick) for tick in ticks] == [
            curve._threshold(i) for i in range(len(curve))
        ]
    else:
        # Beyond 2**52 a column of integers has no room for the half.
        slack = Decimal("0.5") if in_frame.dtype.is_integer() else 0
        assert all(
            0 <= Decimal(p) - Decimal(f) <= slack
            for f, p in zip(in_frame, in_points, strict=True)
            if f != p
        )


def test_no_threshold(tmp_path):
    data = {"x": [1, 1], "y": [0, 1]}
    curve = gain_curve(data, "x", "y")
    assert (list(curve), curve.best, curve.to_json()) == ([], None, "[]")
    gain_curve(data, "x", "y", all=True, output=tmp_path / "c.csv")
    assert (tmp_path / "c.csv").read_text().startswith("threshold,left_rows")


def test_categories_have_no_curve(people):
    with pytest.raises(UsageError, match="holds categories"):
        gain_curve(people, "region", "y")
