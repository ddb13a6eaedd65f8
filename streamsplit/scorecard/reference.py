"""A scorecard as `check` sees it: the score, and then each feature."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from streamsplit.check.reference import (
    Metrics,
    Observed,
    Reference,
    ReferencePart,
    RowSet,
    values_of,
)
from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.display.words import in_words
from streamsplit.scorecard.card import Card, Scores
from streamsplit.stats.estimates import event_and_other_weights, ranking
from streamsplit.values.conditions import Condition, Fork, Total, first_passed, grafted
from streamsplit.values.types import INT64, Array, Column

_SCORE = Column("score", -1, INT64)


def score_metrics(scores: Array, counts: Array, outcome: Outcome, event: int) -> Metrics:
    """Returns AUC, Gini and KS from `counts` (scores, classes). A higher score is safer."""
    row_weights = event_and_other_weights(outcome, event)[::-1]
    return {**ranking(-scores.astype(np.float64), counts[:, [1 - event, event]], row_weights)}


def score_bands(card: Card, scores: Scores) -> list[ReferencePart]:
    """Returns the training rows' tenths. A score's number is how far it lies above the lowest."""
    bands = []
    for above, at_most in itertools.pairwise([None, *scores.band_ends(), None]):
        low = card.lowest if above is None else above + 1
        high = card.highest if at_most is None else at_most
        counts = scores.counts[(low <= scores.scores) & (scores.scores <= high)].sum(axis=0)
        label = in_words(Condition(_SCORE, above=above, at_most=at_most))
        numbers = range(low - card.lowest, high - card.lowest + 1)
        bands.append(ReferencePart(label, numbers, Tally.of_classes(counts.tolist()), card.event))
    return bands


def scorecard_references(card: Card, scores: Scores) -> list[Reference]:
    features = [reference for feature in card.features for reference in feature.bins.references()]
    heights = [
        grafted(
            route, {number: bin_points - min(points) for number, bin_points in enumerate(points)}
        )
        for route, points in zip(card.routes, card.points, strict=True)
    ]
    lacking = [Condition.only_missing(feature.bins.layout.column) for feature in card.features]
    unseen_tests = [
        unseen.route.branches[0][0]
        for feature in card.features
        for unseen in feature.bins.unseen_rows()
        if isinstance(unseen.route, Fork)
    ]
    missing = [reference.missing_then for reference in features]
    no_rows = Tally.of_classes([0, 0])
    score = Reference(
        name="the score",
        route=Total(tuple(heights)),
        parts=score_bands(card, scores),
        cells=[
            ReferencePart("", [height], no_rows) for height in range(card.highest - card.lowest + 1)
        ],
        measure=partial(_metrics, card.event),
        metric_names=("auc", "gini", "ks"),
        headlines=("auc",),
        fitted=values_of(
            score_metrics(scores.scores, scores.counts, card.fit_info.outcome, card.event)
        ),
        missing=RowSet(first_passed(lacking, [0] * len(lacking)), [0]),
        unseen=RowSet(
            first_passed(unseen_tests, [0] * len(unseen_tests)), [0] if unseen_tests else []
        ),
        missing_then=None if None in missing else min(1.0, sum(filter(None, missing))),
    )
    # A requirement on the AUC is then one on the score's alone.
    return [score, *(replace(reference, metric_names=("iv",)) for reference in features)]


def _metrics(event: int, now: Observed) -> Metrics:
    counts = np.array([tally.counts for tally in now.cells])
    return score_metrics(np.arange(len(counts)), counts, now.outcome, event)
