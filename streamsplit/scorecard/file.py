"""The saved form of a scorecard. docs/scorecards.md describes it."""

from dataclasses import astuple, replace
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
    Proportion,
    decoded,
    require,
)
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.scorecard.card import Card, Limits, Scaling, ScorecardFeature, Scores

SCORECARD = ModelKind("scorecard", "a scorecard", newest_format=2)


class _FeatureFields(BinsFields, kw_only=True):
    """One feature's bins, each with its points, and its term of the regression."""

    coefficient: Annotated[float, Meta(ge=-1e9, le=0)]
    standard_error: Count
    p_value: Derived = UNSET
    vif: Positive | None = None


class _LeftOutFields(FileFields):
    """A feature that has no points, and why."""

    feature: str
    reason: str


class _LimitsFields(FileFields):
    """What a feature had to meet."""

    min_iv: Count
    max_p: Proportion
    max_correlation: Proportion


class _ScoresFields(FileFields):
    """Each score that some rows had, and their counts by class."""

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
    limits: _LimitsFields | None = None
    left_out: list[_LeftOutFields]
    features: list[_FeatureFields]
    correlations: list[list[Annotated[float, Meta(ge=-1, le=1)]]] | None = None
    calibration: Derived = UNSET
    strategy: Derived = UNSET
    scores: _ScoresFields
    holdout_calibration: Derived = UNSET
    holdout_strategy: Derived = UNSET
    holdout_scores: _ScoresFields | None = None
    bin_row_weights: list[Positive] | None = None
    """The row weights that saved bins were made under, if others, as their WoE depend on them."""


def format_of(card: Card) -> int:
    """Returns the file format that a card needs. Earlier releases know nothing of neutral bins."""
    return 2 if any(feature.bins.layout.neutral for feature in card.features) else 1


def scorecard_fields(
    card: Card, scores: Scores, held_out: Scores | None, derived: dict[str, Any]
) -> ScorecardFields:
    """Describes a card. `derived` has the fields that follow from its scores."""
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
        **derived,
        limits=_LimitsFields(*map(float, astuple(card.limits))) if card.limits else None,
        correlations=list(map(list, card.correlations)) if card.correlations else None,
        left_out=[_LeftOutFields(name, why) for name, why in card.left_out.items()],
        features=list(map(_feature_fields, card.features)),
        scores=_scores_fields(scores),
        holdout_scores=_scores_fields(held_out) if held_out else None,
        bin_row_weights=None if bin_weights == outcome.evidence.row_weights else list(bin_weights),
    )


def _scores_fields(scores: Scores) -> _ScoresFields:
    return _ScoresFields(scores.scores.tolist(), scores.counts.tolist())


def _feature_fields(feature: ScorecardFeature) -> _FeatureFields:
    fields = feature.bins.feature_fields()
    for entry, points in zip(fields.bins, feature.points, strict=True):
        entry.points = points
    return _FeatureFields(
        **structs.asdict(fields),
        coefficient=feature.coefficient,
        standard_error=feature.standard_error,
        p_value=feature.p_value,
        vif=feature.vif,
    )


def read_scorecard(parsed: Any, fit_info: FitInfo) -> tuple[Card, Scores, Scores | None]:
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
            limits=Limits(*structs.astuple(fields.limits)) if fields.limits else None,
            correlations=fields.correlations,
        )
    except UsageError as error:
        raise ValueError(f"its scale is out of range ({error})") from None
    names = {feature.feature for feature in card.features}
    require(0 < len(names) == len(card.features), "its features are not distinct")
    require(fields.base_points == card.base_points, "its base points are not its intercept's")
    if (rows := fields.correlations) is not None:
        is_square = {len(rows), *map(len, rows)} == {len(names)}
        require(is_square, "its correlations do not match its features")
    scores = _read_scores(fields.scores, card)
    require(scores.counts.any(axis=0).all(), "its scores lack a class")
    held_out = _read_scores(fields.holdout_scores, card) if fields.holdout_scores else None
    return card, scores, held_out


def _read_feature(bins: Bins, fields: _FeatureFields, scaling: Scaling) -> ScorecardFeature:
    require(bins.iv is not None, "a feature has no WoE")
    feature = ScorecardFeature.of(
        bins, fields.coefficient, fields.standard_error, fields.vif, scaling
    )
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
    require(counts.any(axis=1).all(), "a score has no rows")
    return Scores(np.array(scores), counts)
