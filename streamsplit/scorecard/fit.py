"""From a binning and a table's rows to a card of points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamsplit.bins.binning import Binning
from streamsplit.display.outcomes import Outcome
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, flag, warn
from streamsplit.modelfile.header import FitInfo
from streamsplit.runtime import monitor
from streamsplit.runtime.workspace import Workspace
from streamsplit.scorecard import combinations
from streamsplit.scorecard.card import Card, Scaling, ScorecardFeature, Scores, woes_of
from streamsplit.scorecard.combinations import Combinations
from streamsplit.scorecard.reasons import none_left
from streamsplit.scorecard.screening import Screened
from streamsplit.scorecard.selection import Selection
from streamsplit.scorecard.standard_errors import StandardErrors
from streamsplit.table.crosstab import CrosstabRequest
from streamsplit.table.entities import Entities, EntitySample
from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.types import EXACT_IN_DOUBLE, Column


@dataclass(frozen=True)
class RoutedRows:
    """The rows to fit to."""

    engine: Engine
    routes: list[Route]
    """Each selected feature's route, and then the target's, in the engine's columns."""
    weight: Column | None
    fit_info: FitInfo
    entities: Entities


def routes_of(binning: Binning) -> list[Route]:
    outcome = binning.fit_info.outcome
    event = binning.features[0].event
    target = outcome.column
    label = Fork(
        (
            (Condition(target, among=(outcome.classes[1 - event],)), combinations.OTHER),
            (Condition(target, among=(outcome.classes[event],)), combinations.EVENT),
            (Condition.only_missing(target), combinations.UNLABELLED),
            (Condition(target), combinations.STRANGER),
        )
    )
    return [*(bins.layout.route() for bins in binning), label]


def fit_card(
    screened: Screened, rows: RoutedRows, scaling: Scaling, workspace: Workspace
) -> tuple[Card, Scores]:
    features = screened.kept.features
    woes = [np.array(woes_of(bins)) for bins in features]
    evidence = rows.fit_info.outcome.evidence
    usual_weight = max(evidence.row_weights, default=None)
    counts = Combinations(workspace.path(".bin"), list(map(len, woes)), usual_weight)
    with monitor.doing("counting combinations of bins"):
        counts.count(rows.engine, rows.routes, rows.weight)
    _check_labels(counts, screened.kept, rows.fit_info.outcome)
    errors = StandardErrors(counts, _entity_sample(rows, counts))
    names = [bins.feature for bins in features]
    chosen = Selection(names, woes, counts, errors, screened.limits).run()
    if not chosen.positions:
        raise none_left(chosen.left_out)
    left_out = screened.left_out | chosen.left_out
    terms = zip(chosen.coefficients[1:], chosen.errors[1:], chosen.vifs, strict=True)
    card = Card(
        fit_info=rows.fit_info,
        event=features[0].event,
        scaling=scaling,
        intercept=chosen.coefficients[0],
        intercept_error=chosen.errors[0],
        features=[
            ScorecardFeature.of(features[position], *term, scaling)
            for position, term in zip(chosen.positions, terms, strict=True)
        ],
        left_out={name: left_out[name] for name in screened.names if name in left_out},
        limits=screened.limits,
        correlations=chosen.correlations,
    )
    if card.lowest == card.highest:
        warn(f"every bin rounds to 0 points; raise {flag('--pdo')}")
    return card, _scores(card, counts, chosen.positions)


def _entity_sample(rows: RoutedRows, counts: Combinations) -> EntitySample | None:
    evidence = rows.fit_info.outcome.evidence
    if evidence.entity is None:
        return None
    [entity] = (column for column in rows.entities.candidates if column.name == evidence.entity)
    entities = replace(rows.entities, candidates=[entity], is_settled=True)
    request = CrosstabRequest(keys=[], most=0, weight=rows.weight, joint=counts.packed(rows.routes))
    size = (evidence.effective_rows or 0) * evidence.design_effect
    return entities.sample(request, size, labelled=False)


def _check_labels(counts: Combinations, binning: Binning, outcome: Outcome) -> None:
    classes = " and ".join(binning.fit_info.outcome.texts)
    if strangers := counts.by_label[combinations.STRANGER]:
        raise DataError(
            f"the target {binning.target!r} has other classes than the bins' {classes} "
            f"({outcome.size_text(strangers)}); leave those out with {flag('--where')}"
        )
    if not counts.by_label[[combinations.OTHER, combinations.EVENT]].all():
        raise DataError(f"a scorecard needs rows of both {classes} in {binning.target!r}")


def _scores(card: Card, counts: Combinations, positions: Sequence[int]) -> Scores:
    tables = [np.array(points, np.int32) - min(points) for points in card.points]
    size = card.highest - card.lowest + 1
    totals = np.zeros(2 * size)
    for piece in counts.pieces():
        above_lowest = np.zeros(len(piece.weight), np.int32)
        for table, position in zip(tables, positions, strict=True):
            above_lowest += table.take(piece.bins[position])
        label = piece.is_event == bool(card.event)
        totals += np.bincount(2 * above_lowest + label, piece.weight, 2 * size)
    by_class = totals.reshape(size, 2)
    if not (totals % 1).any() and totals.sum() < EXACT_IN_DOUBLE:
        by_class = by_class.astype(np.int64)
    return Scores.of(card.lowest, by_class)
