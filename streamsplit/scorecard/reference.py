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
from streamsplit.display.outcomes import Tally
from streamsplit.display.words import in_words
from streamsplit.scorecard.card import Card, Scores
from streamsplit.stats.ranking import ranking
from streamsplit.stats.sums import PartSums
from streamsplit.values.conditions import Condition, Fork, Total, first_passed, grafted
from streamsplit.values.types import INT64, Array, Column

_SCORE = Column("score", -1, INT64)
_SHIFTS = 8


def score_metrics(card: Card, scores: Scores) -> Metrics:
    """Returns AUC, Gini and KS of the rows that a card was fitted to."""
    tallies = list(map(Tally.of_classes, scores.counts.tolist()))
    return _ranked(scores.scores, PartSums.of_own_rows(card.fit_info.outcome, tallies), card.event)


def _ranked(scores: Array, sums: PartSums, event: int) -> Metrics:
    # A higher score is safer.
    return {**ranking(-scores.astype(np.float64), sums, event, sums.is_class(1 - event))}


def expected_rates(card: Card, scores: Scores) -> Array:
    """Returns the chance of the event at each score, from the lowest to the highest.

    It follows the scale, shifted so that the rounding of points adds no events to the fitted rows.
    """
    log_odds = (
        np.arange(card.lowest, card.highest + 1) - card.base_points
    ) / card.scaling.of_log_odds(1)
    log_odds += card.intercept
    rows = scores.counts.sum(axis=1)
    for _ in range(_SHIFTS):
        rates = (1 + np.tanh(log_odds / 2)) / 2
        fitted = rates[scores.scores - card.lowest]
        lacking = scores.counts[:, card.event].sum() - rows @ fitted
        log_odds += np.clip(lacking / max(rows @ (fitted * (1 - fitted)), 1e-300), -1, 1)
    return np.asarray(rates)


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
    rates = expected_rates(card, scores)
    mixes = np.column_stack([1 - rates, rates] if card.event else [rates, 1 - rates]).tolist()
    score = Reference(
        outcome=card.fit_info.outcome,
        name="the score",
        route=Total(tuple(heights)),
        parts=score_bands(card, scores),
        cells=[
            ReferencePart("", [height], Tally.of_classes(mix), card.event)
            for height, mix in enumerate(mixes)
        ],
        expecting="cells",
        measure=partial(_metrics, card.event),
        metric_names=("auc", "gini", "ks", "calibration"),
        headlines=("auc",),
        fitted=values_of(score_metrics(card, scores)),
        missing=RowSet(first_passed(lacking, [0] * len(lacking)), [0]),
        unseen=RowSet(
            first_passed(unseen_tests, [0] * len(unseen_tests)), [0] if unseen_tests else []
        ),
        missing_then=None if None in missing else min(1.0, sum(filter(None, missing))),
        choices=sum(reference.choices for reference in features),
        categories=sum(reference.categories for reference in features),
    )
    # A requirement on the AUC is then one on the score's alone.
    advising = partial(replace, metric_names=("iv",), needs_skill=False, only_advises=True)
    return [score, *map(advising, features)]


def _metrics(event: int, now: Observed) -> Metrics:
    assert now.cells
    return _ranked(np.arange(len(now.cells.tallies)), now.cells.sums, event)
