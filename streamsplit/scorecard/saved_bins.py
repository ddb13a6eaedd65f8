"""Opens the rows that a scorecard is fitted to, where its bins were made before."""

from dataclasses import replace

import numpy as np

from streamsplit.bins.binning import Binning
from streamsplit.errors import UsageError, flag
from streamsplit.evidence.size import Evidence
from streamsplit.options import Settings
from streamsplit.predict.matching import matched, with_routes
from streamsplit.predict.unseen import warn_of_unseen
from streamsplit.scorecard.combinations import EVENT
from streamsplit.scorecard.fit import RoutedRows, routes_of
from streamsplit.sources.base import Needs, Source
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.evidence import EntityQuestion, settle_share, target_request
from streamsplit.table.opening import check_numbers, find_columns
from streamsplit.table.weighing import check_weights, row_weights


def rows_for_saved(opened: Source, binning: Binning, settings: Settings) -> RoutedRows:
    """Finds the bins' columns in the source, and what its rows are worth."""
    then = binning.fit_info
    name = settings.weight_or_count
    weights = find_columns(opened, then.weight if name is None else name or None)
    is_counted = then.is_counted if name is None else bool(settings.count)
    [target] = find_columns(opened, [binning.target])
    routes = routes_of(binning)
    unseen_rows = binning.unseen_rows()
    every = [*routes, *(unseen.route for unseen in unseen_rows)]
    entity = then.outcome.evidence.entity if settings.entity is None else settings.entity
    if (
        entity
        and settings.entity is None
        and entity.casefold() not in map(str.casefold, opened.names)
    ):
        raise UsageError(
            f"the bins were made with the entity {entity!r}, which these rows lack; name another "
            f"with {flag('--entity')}, or give it '' if the rows are independent"
        )
    question = EntityQuestion.of(opened, entity, {target, *weights})
    needs = question.added_to(Needs(tuple(weights)))
    question = settle_share(
        opened,
        with_routes(opened, every, needs),
        question,
        target,
        weights[0] if weights else None,
        numeric=False,
        is_counted=is_counted,
        na=then.na,
    )
    engine, columns, restated = matched(opened, every, needs, then.na)
    warn_of_unseen(engine, unseen_rows, restated[len(routes) :], settings.query)
    restated = restated[: len(routes)]
    weight = columns[weights[0]] if weights else None
    if weight:
        check_numbers("weight", weight)
    request = CrosstabRequest(keys=[], most=8, weight=weight, routes=restated[-1:])
    crosstab = count_crosstab(engine, request)
    kept = (crosstab.part <= EVENT) & (crosstab.weight > 0)
    place = crosstab.part[kept] ^ (1 - binning.features[0].event)
    evidence = Evidence()
    if weight and crosstab.weights:
        check_weights(weight, crosstab.weights, is_counted)
        if not is_counted and kept.any():
            found = row_weights(crosstab.weights[kept], crosstab.rows[kept], place, 2)
            evidence = Evidence(tuple(found.tolist()))
    entities = question.answer(engine, then.na, is_counted)[1]
    rows = float((crosstab.weight if is_counted else crosstab.rows).sum())
    if sample := entities.sample(target_request(columns[target], weight, None), rows, True):
        effect = sample.clusters.mean_effect()
        evidence = sample.clusters.evidence(evidence, sample.column.name, effect)
    counts = np.bincount(place, crosstab.weight[kept], 2)
    total = float(counts.sum()) if evidence.row_weights else int(counts.sum())
    outcome = replace(
        then.outcome,
        weighted=bool(evidence.row_weights),
        evidence=evidence.of_rows(total, counts.tolist()),
    )
    fit_info = replace(then, outcome=outcome, weight=weight.name if weight else None)
    return RoutedRows(engine, restated, weight, fit_info, entities)
