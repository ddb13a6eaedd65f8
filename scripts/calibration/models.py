"""One model of each kind, with default settings."""

import streamsplit as ss

from .shapes import FEATURES

MAKERS = {
    "tree": lambda rows, **options: ss.grow_tree(rows, "y", FEATURES, **options),
    "numeric tree": lambda rows, **options: ss.grow_tree(
        rows, "amount", FEATURES, criterion="variance", **options
    ),
    "cut-off with a limit": lambda rows, **options: _cutoff(rows, min_precision=0.3, **options),
    "cut-off with costs": lambda rows, **options: _cutoff(
        rows, cost_fn="miss", cost_fp="alarm", **options
    ),
    "rules": lambda rows, **options: ss.find_rules(rows, "y", FEATURES, **options),
    "bins": lambda rows, **options: ss.find_bins(rows, "a", "y", method="optimal", **options),
    "scorecard": lambda rows, **options: ss.fit_scorecard(rows, "y", FEATURES, **options),
    "comparison": lambda rows, **options: ss.compare(rows, "y", "side", FEATURES, **options),
}


def _cutoff(rows, **options):
    return ss.find_cutoff(rows, "a", "y", direction="above", resamples=0, **options)


def made(kind, shape, rows, **options):
    """Returns the model, or None if the rows allow none."""
    try:
        model = MAKERS[kind](rows, **shape.options, **options)
    except ss.DataError:
        return None
    return None if model.unusable else model
