"""The saved form of a scorecard. docs/models.md describes it."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamsplit.bins.model import Bins
from streamsplit.errors import UsageError
from streamsplit.modelfile import fields as read
from streamsplit.modelfile.fields import amount, number, require, typed
from streamsplit.scorecard.card import Card, Scaling, ScorecardFeature, Scores

_FORMAT = 1


def scorecard_fields(card: Card, scores: Scores, metrics: dict[str, Any]) -> dict[str, Any]:
    outcome = card.basis.outcome
    bin_weights = card.features[0].bins.basis.outcome.row_weights
    return {
        "format": _FORMAT,
        "model": "scorecard",
        **card.basis.fields(),
        "positive": outcome.json[card.event],
        **{name: float(own) for name, own in asdict(card.scaling).items()},
        "intercept": card.intercept,
        "intercept_standard_error": card.intercept_error,
        "base_points": card.base_points,
        "metrics": metrics,
        "left_out": [{"feature": name, "reason": why} for name, why in card.left_out.items()],
        "features": list(map(_feature_fields, card.features)),
        "scores": {"score": scores.scores.tolist(), "counts": scores.counts.tolist()},
        # Saved bins may have been made under other weights, on which their WoE depend.
        **({"bin_row_weights": list(bin_weights)} if bin_weights != outcome.row_weights else {}),
    }


def _feature_fields(own: ScorecardFeature) -> dict[str, Any]:
    fields = own.bins.feature_fields()
    pairs = zip(fields["bins"], own.points, strict=True)
    return fields | {
        "bins": [entry | {"points": points} for entry, points in pairs],
        "coefficient": own.coefficient,
        "standard_error": own.standard_error,
    }


def read_scorecard(fields: Any) -> tuple[Card, Scores]:
    """Points are worked out anew. A file whose own differ is refused, as it was edited."""
    read.version(fields, "a scorecard", _FORMAT)
    basis = read.read_basis(fields)
    require(len(basis.outcome.plains) == 2, "it does not have two classes")
    event = read.read_event(fields, basis)
    of_bins = basis
    if "bin_row_weights" in fields:
        found = read.read_basis(fields | {"row_weights": fields["bin_row_weights"]})
        of_bins = replace(basis, outcome=found.outcome)
    try:
        scaling = Scaling(*(number(fields[name]) for name in ("points", "odds", "pdo")))
        card = Card(
            basis=basis,
            event=event,
            scaling=scaling,
            intercept=float(number(fields["intercept"], -1e3, 1e3)),
            intercept_error=float(amount(fields["intercept_standard_error"])),
            features=[
                _read_feature(Bins.of_feature(entry, of_bins, event), entry, scaling)
                for entry in typed(fields["features"], list)
            ],
            left_out={
                typed(entry["feature"], str): typed(entry["reason"], str)
                for entry in (typed(own, dict) for own in typed(fields["left_out"], list))
            },
        )
    except UsageError as error:
        raise ValueError(f"its scale is out of range ({error})") from None
    names = {own.feature for own in card.features}
    require(0 < len(names) == len(card.features), "its features are not distinct")
    require(fields["base_points"] == card.base_points, "its base points are not its intercept's")
    return card, _read_scores(typed(fields["scores"], dict), card)


def _read_feature(bins: Bins, fields: dict[str, Any], scaling: Scaling) -> ScorecardFeature:
    require(bins.iv is not None, "a feature has no WoE")
    coefficient = float(number(fields["coefficient"], -1e9, 0))
    feature = ScorecardFeature.of(bins, coefficient, amount(fields["standard_error"]), scaling)
    require(
        [entry["points"] for entry in fields["bins"]] == feature.points,
        f"the points of {bins.feature!r} are not those of its coefficient; points cannot be edited",
    )
    return feature


def _read_scores(fields: dict[str, Any], card: Card) -> Scores:
    scores = [number(typed(own, int), card.lowest, card.highest) for own in fields["score"]]
    counts = np.array([read.read_counts(own, card.basis) for own in typed(fields["counts"], list)])
    require(
        scores and scores == sorted(set(scores)) and len(scores) == len(counts),
        "its scores are out of order, or lack their counts",
    )
    require(counts.any(axis=0).all(), "its scores lack a class")
    return Scores(np.array(scores), counts)
