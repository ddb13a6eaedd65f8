"""The saved form of a scorecard. docs/scorecards.md describes it."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, structs

from streamsplit.bins.file import BinsFields
from streamsplit.bins.model import Bins
from streamsplit.errors import UsageError
from streamsplit.evidence.size import Evidence
from streamsplit.modelfile.fields import (
    Count,
    Derived,
    FileFields,
    Finite,
    JsonValue,
    Positive,
    decoded,
    require,
)
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.scorecard.card import Card, Scaling, ScorecardFeature, Scores

SCORECARD = ModelKind("scorecard", "a scorecard", newest_format=1)


class _FeatureFields(BinsFields, kw_only=True):
    """One feature's bins, each with its points, and its term of the regression."""

    coefficient: Annotated[float, Meta(ge=-1e9, le=0)]
    standard_error: Count


class _LeftOutFields(FileFields):
    """A feature that has no points, and why."""

    feature: str
    reason: str


class _ScoresFields(FileFields):
    """Each score that the fitted rows had, and their counts by class."""

    score: list[int]
    counts: list[list[Count]]


class ScorecardFields(FileFields, kw_only=True):
    """A scorecard's own fields."""

    positive: JsonValue
    points: Finite
    odds: Finite
    pdo: Finite
    intercept: Annotated[float, Meta(ge=-1e3, le=1e3)]
    intercept_standard_error: Count
    base_points: int
    metrics: Derived = UNSET
    left_out: list[_LeftOutFields]
    features: list[_FeatureFields]
    scores: _ScoresFields
    bin_row_weights: list[Positive] | None = None
    """The row weights that saved bins were made under, if others, as their WoE depend on them."""


def scorecard_fields(card: Card, scores: Scores, metrics: dict[str, Any]) -> ScorecardFields:
    outcome = card.fit_info.outcome
    bin_weights = card.features[0].bins.fit_info.outcome.evidence.row_weights
    return ScorecardFields(
        positive=outcome.json[card.event],
        points=float(card.scaling.points),
        odds=float(card.scaling.odds),
        pdo=float(card.scaling.pdo),
        intercept=card.intercept,
        intercept_standard_error=card.intercept_error,
        base_points=card.base_points,
        metrics=metrics,
        left_out=[_LeftOutFields(name, why) for name, why in card.left_out.items()],
        features=list(map(_feature_fields, card.features)),
        scores=_ScoresFields(scores.scores.tolist(), scores.counts.tolist()),
        bin_row_weights=None if bin_weights == outcome.evidence.row_weights else list(bin_weights),
    )


def _feature_fields(feature: ScorecardFeature) -> _FeatureFields:
    fields = feature.bins.feature_fields()
    for entry, points in zip(fields.bins, feature.points, strict=True):
        entry.points = points
    return _FeatureFields(
        **structs.asdict(fields),
        coefficient=feature.coefficient,
        standard_error=feature.standard_error,
    )


def read_scorecard(parsed: Any, fit_info: FitInfo) -> tuple[Card, Scores]:
    """Works the points out anew. A file whose own differ is refused, as it was edited."""
    fields = decoded(parsed, ScorecardFields)
    require(len(fit_info.outcome.classes) == 2, "it does not have two classes")
    event = fit_info.read_event(fields.positive)
    of_bins = fit_info
    if fields.bin_row_weights is not None:
        require(len(fields.bin_row_weights) in (0, 2), "its row weights do not match its classes")
        outcome = replace(fit_info.outcome, evidence=Evidence(tuple(fields.bin_row_weights)))
        of_bins = replace(fit_info, outcome=outcome)
    try:
        scaling = Scaling(fields.points, fields.odds, fields.pdo)
        card = Card(
            fit_info=fit_info,
            event=event,
            scaling=scaling,
            intercept=fields.intercept,
            intercept_error=float(fields.intercept_standard_error),
            features=[
                _read_feature(Bins.of_feature(entry, of_bins, event), entry, scaling)
                for entry in fields.features
            ],
            left_out={entry.feature: entry.reason for entry in fields.left_out},
        )
    except UsageError as error:
        raise ValueError(f"its scale is out of range ({error})") from None
    names = {feature.feature for feature in card.features}
    require(0 < len(names) == len(card.features), "its features are not distinct")
    require(fields.base_points == card.base_points, "its base points are not its intercept's")
    return card, _read_scores(fields.scores, card)


def _read_feature(bins: Bins, fields: _FeatureFields, scaling: Scaling) -> ScorecardFeature:
    require(bins.iv is not None, "a feature has no WoE")
    feature = ScorecardFeature.of(bins, fields.coefficient, fields.standard_error, scaling)
    require(
        [entry.points for entry in fields.bins] == feature.points,
        f"the points of {bins.feature!r} are not those of its coefficient; points cannot be edited",
    )
    return feature


def _read_scores(fields: _ScoresFields, card: Card) -> Scores:
    scores = fields.score
    counts = np.array(list(map(card.fit_info.read_counts, fields.counts)))
    require(
        scores and scores == sorted(set(scores)) and len(scores) == len(counts),
        "its scores are out of order, or lack their counts",
    )
    require(card.lowest <= scores[0] and scores[-1] <= card.highest, "a score is out of range")
    require(counts.any(axis=0).all(), "its scores lack a class")
    return Scores(np.array(scores), counts)
