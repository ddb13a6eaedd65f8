"""Do the 95% intervals cover the truth?"""

from functools import cache

import numpy as np
import polars as pl

import streamsplit as ss

from .models import made
from .records import Covers
from .shapes import FEATURES, population

# A model is kept for this many runs, so that its truth is worked out once.
_RUNS_OF_A_MODEL = 20
_METRICS = {
    "tree": ["accuracy", "auc", "ks", "log_loss", "calibration"],
    "numeric tree": ["rmse", "r2", "calibration"],
    "cut-off with costs": ["precision", "recall", "cost_per_row", "flagged_ratio"],
    "bins": ["iv"],
    "scorecard": ["auc", "ks", "calibration"],
}


@cache
def _model_and_truth(kind, shape, number):
    # Leaves of a few rows, with a share of 0, would make the log loss a count of rare accidents.
    options = {"min_leaf": "5%"} if "tree" in kind else {}
    model = made(kind, shape, shape.draw(np.random.default_rng([1, number])), **options)
    return model, model and model.check(population(shape), **shape.options)[0]


def _figure(entry, name):
    return entry.flagged_ratio if name == "flagged_ratio" else entry.metrics.get(name)


def of_checks(shape, random, run):
    rows = shape.draw(random)
    for kind, names in _METRICS.items():
        model, truth = _model_and_truth(kind, shape, run // _RUNS_OF_A_MODEL)
        if model is None:
            continue
        checks = model.check(rows, shape.by, **shape.options)
        entries = [entry for entry in checks if entry.feature == truth.feature]
        for name in names:
            cases = [
                (_figure(truth, name), _figure(e, name), e.intervals.get(name)) for e in entries
            ]
            yield Covers.of(f"{kind.partition(' with')[0]}: {name}", cases)
        if "tree" in kind:
            level = f"{truth.level}_now"
            true = {part["label"]: part[level] for part in truth.parts}
            parts = [part for entry in entries for part in entry.parts]
            cases = [(true[part["label"]], part[level], part["interval"]) for part in parts]
            yield Covers.of(f"{kind}: a leaf's {truth.level}", cases)


@cache
def _curve(shape):
    """Returns the population's values of `a`, falling, and the events and others down to each."""
    events = pl.col("y") * pl.col("w")
    counts = population(shape).group_by("a").agg(events=events.sum(), rows=pl.col("w").sum())
    a, events, rows = (column.to_numpy() for column in counts.sort("a", descending=True))
    return a, events.cumsum(), (rows - events).cumsum()


def of_cutoffs(shape, random, run):
    rows = shape.draw(random)
    a, events, others = _curve(shape)
    options = {"direction": "above", **shape.options}
    if shape.by:
        cutoffs = ss.find_cutoffs(rows, "a", "y", by=shape.by, max_flagged="10%", **options)
    else:
        cutoffs = [ss.find_cutoff(rows, "a", "y", max_flagged="10%", **options)]
    cutoffs = [cutoff for cutoff in cutoffs if cutoff.threshold is not None]
    ends = [np.searchsorted(-a, -cutoff.threshold) - 1 for cutoff in cutoffs]
    for name, whole in (("precision", events + others), ("recall", events[-1] + 0 * events)):
        cases = [
            (events[end] / whole[end], getattr(c, name), getattr(c, f"{name}_interval"))
            for c, end in zip(cutoffs, ends, strict=True)
        ]
        yield Covers.of(f"a new cut-off: {name}", cases)
    if not shape.is_counted:
        cutoff = ss.find_cutoff(rows, "a", "y", **options)
        yield Covers.of(
            "a new cut-off: spread", [(_youden(shape), cutoff.threshold, cutoff.spread)]
        )


@cache
def _youden(shape):
    """Returns the population's best cut, from a parabola through the top of its curve."""
    a, events, others = _curve(shape)
    index = events / events[-1] - others / others[-1]
    near = index > 0.9 * index.max()
    curve, slope, _ = np.polyfit(a[near], index[near], 2)
    return -slope / (2 * curve)


@cache
def _bins_and_coefficients(shape):
    rows = population(shape)
    bins = ss.bin_features(rows, "y", ["a", "b"], max_bins=4, **shape.options)
    card = ss.fit_scorecard(rows, "y", bins=bins, **shape.options)
    return bins, {feature.feature: feature.coefficient for feature in card.features}


def of_scorecards(shape, random, run):
    bins, true = _bins_and_coefficients(shape)
    card = ss.fit_scorecard(shape.draw(random), "y", bins=bins, **shape.options)
    cases = [
        (
            true[f.feature],
            f.coefficient,
            [f.coefficient + z * f.standard_error for z in (-1.96, 1.96)],
        )
        for f in card.features
        if f.feature == "a"
    ]
    yield Covers.of("scorecard: a coefficient", cases)


def of_comparisons(shape, random, run):
    rows = shape.draw(random)
    for target, name in (("y", "rate"), ("amount", "mean")):
        found = ss.compare(rows, target, "side", FEATURES, max_depth=0, **shape.options)
        yield Covers.of(f"compare: a {name}'s change", [(0.0, found.difference, found.interval)])


CLAIMS = [of_checks, of_cutoffs, of_scorecards, of_comparisons]
