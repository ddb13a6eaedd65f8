"""Is nothing found where there is nothing, and something where there is?"""

import warnings

import polars as pl

import streamsplit as ss

from .models import made
from .records import FalseAlarm, Found, z_between
from .shapes import FEATURES, NOISE, Truth


def _warns(phrase, call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return any(phrase in str(warning.message) for warning in caught)


def of_segments(shape, random, run):
    features = [*FEATURES, *shape.by]
    options = {"categorical": shape.by, **shape.options}
    rows = shape.draw(random)
    times = 3 if shape.rows < 1_000 else 1
    for target, name, factor in (("y", "rate", 0.1), ("amount", "mean", 0.6)):
        found = ss.compare(rows, target, "side", features, **options)
        yield FalseAlarm(f"compare: segments in a {name}", [len(found.segments) > 1])
        planted = shape.draw(random, Truth(segment_factor=factor), 2 * times)
        cells = planted.partition_by("side")
        signed = [
            ((2 * side["side"][0] - 1) * sign, side.filter((pl.col("kind") < "r") == (sign > 0)))
            for side in cells
            for sign in (1, -1)
        ]
        found = ss.compare(planted, target, "side", features, **options)
        z = z_between(shape, signed, pl.col(target))
        yield Found.of(f"compare: a segment's {name}", "kind" in found.features, z)


def of_warnings(shape, random, run):
    rows = shape.draw(random, NOISE)
    options = shape.options
    for kind in ("tree", "numeric tree"):
        is_said = _warns("chance alone could", lambda k=kind: made(k, shape, rows, max_depth=1))
        yield FalseAlarm(f"{kind}: no warning of noise", [not is_said])
    binning = []
    is_said = _warns(
        "no more than noise",
        lambda: binning.extend(ss.bin_features(rows, "y", ["noise"], **options)),
    )
    yield FalseAlarm("woe: no warning of noise", [bool(binning[0].iv) and not is_said])
    is_said = _warns(
        "so many categories",
        lambda: ss.rank_features(rows, "y", ["many"], categorical="many", **options),
    )
    yield FalseAlarm("rank: no warning of categories", [not is_said])
    halves = rows.with_columns(half=pl.col("noise").sign())
    bins = ss.find_bins(halves, "half", "y", alpha=0.05, **options)
    yield FalseAlarm("bins: --alpha at one edge", [len(bins.bins) > 1])


def of_pruning(shape, random, run):
    rows = shape.draw(random, NOISE)
    for kind in ("tree", "numeric tree"):
        tree = made(kind, shape, rows, max_depth=4, holdout="30%", prune=True)
        yield FalseAlarm(f"{kind}: noise survives --prune", [len(tree.leaves) > 1])
    for kind in ("tree", "cut-off with costs", "scorecard"):
        model = made(kind, shape, rows, holdout="30%")
        holds = model is not None and model.holdout.verdict == "holds"
        yield FalseAlarm(f"{kind.partition(' with')[0]}: noise holds", [holds])
    rows = shape.draw(random, times=3 if shape.rows < 1_000 else 2)
    tree = made("tree", shape, rows, max_depth=4, min_leaf="2%", holdout="30%", prune=True)
    yield Found.of("tree: a signal survives --prune", "a" in tree.features)


CLAIMS = [of_segments, of_warnings, of_pruning]
