"""A scorecard as `check` sees it: the score, and then each feature."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from streamsplit.check.baseline import Baseline, BaselinePart, Metrics, Observed, RowSet, values_of
from streamsplit.display.outcomes import Outcome, Tally
from streamsplit.display.words import in_words
from streamsplit.scorecard.card import Card, Scores
from streamsplit.stats.estimates import event_and_other_weights, ranking
from streamsplit.values.conditions import Condition, Fork, Total, first_passed, grafted
from streamsplit.values.types import INT64, Array, Column

_SCORE = Column("score", -1, INT64)


def score_metrics(scores: Array, counts: Array, outcome: Outcome, event: int) -> Metrics:
    """`counts` is (scores, classes). A higher score is safer."""
    row_weights = event_and_other_weights(outcome, event)[::-1]
    return {**ranking(-scores.astype(np.float64), counts[:, [1 - event, event]], row_weights)}


def score_bands(card: Card, scores: Scores) -> list[BaselinePart]:
    """The tenths of its own rows. A score's number is how far it lies above the lowest."""
    bands = []
    for above, at_most in itertools.pairwise([None, *scores.band_ends(), None]):
        low = card.lowest if above is None else above + 1
        high = card.highest if at_most is None else at_most
        counts = scores.counts[(low <= scores.scores) & (scores.scores <= high)].sum(axis=0)
        label = in_words(Condition(_SCORE, above=above, at_most=at_most))
        numbers = range(low - card.lowest, high - card.lowest + 1)
        bands.append(BaselinePart(label, numbers, Tally.of_classes(counts.tolist()), card.event))
    return bands


def scorecard_baselines(card: Card, scores: Scores) -> list[Baseline]:
    features = [baseline for own in card.features for baseline in own.bins.baselines()]
    heights = [
        grafted(route, {number: own - min(points) for number, own in enumerate(points)})
        for route, points in zip(card.routes, card.points, strict=True)
    ]
    lacking = [Condition.only_missing(own.bins.layout.column) for own in card.features]
    novel = [
        novelty.route.branches[0][0]
        for own in card.features
        for novelty in own.bins.novelties()
        if isinstance(novelty.route, Fork)
    ]
    missing = [baseline.missing_then for baseline in features]
    no_rows = Tally.of_classes([0, 0])
    score = Baseline(
        name="the score",
        route=Total(tuple(heights)),
        parts=score_bands(card, scores),
        cells=[BaselinePart("", [own], no_rows) for own in range(card.highest - card.lowest + 1)],
        measure=partial(_metrics, card.event),
        metric_names=("auc", "gini", "ks"),
        headlines=("auc",),
        fitted=values_of(
            score_metrics(scores.scores, scores.counts, card.basis.outcome, card.event)
        ),
        missing=RowSet(first_passed(lacking, [0] * len(lacking)), [0]),
        unseen=RowSet(first_passed(novel, [0] * len(novel)), [0] if novel else []),
        missing_then=None if None in missing else min(1.0, sum(filter(None, missing))),
    )
    # A requirement on the AUC is then one on the score's alone.
    return [score, *(replace(baseline, metric_names=("iv",)) for baseline in features)]


def _metrics(event: int, now: Observed) -> Metrics:
    counts = np.array([tally.counts for tally in now.cells])
    return score_metrics(np.arange(len(counts)), counts, now.outcome, event)
