"""From a table to whole points."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from streamsplit.bins.api import binning_of
from streamsplit.bins.binning import Binning
from streamsplit.bins.chance import warn_of_noise
from streamsplit.bins.options import BinOptions, GivenCuts, GivenGroups, MostBins, Specials, Trends
from streamsplit.check.requirements import requirements_for_a_fit
from streamsplit.databases.dialects import chosen_dialect
from streamsplit.errors import UsageError, flag, flag_of, warn
from streamsplit.keywords import public
from streamsplit.model.holdout import OpenedSource, count_held_out, validated
from streamsplit.modelfile.fields import read_model
from streamsplit.options import (
    BinningOptions,
    Method,
    Names,
    PathLike,
    Settings,
    as_names,
)
from streamsplit.scorecard.card import Card, Limits, Scaling, Scores
from streamsplit.scorecard.fit import RoutedRows, fit_card, routes_of
from streamsplit.scorecard.model import Scorecard
from streamsplit.scorecard.reference import scorecard_references
from streamsplit.scorecard.saved_bins import rows_for_saved
from streamsplit.scorecard.screening import screen
from streamsplit.sources.base import find_column
from streamsplit.table.opening import (
    Table,
    chosen_features,
    default_dialect,
    open_source,
    open_table,
)
from streamsplit.table.vetting import warn_of_guessed_event
from streamsplit.values.dialects import DUCKDB

_MIN_IV = 0.02
_MAX_P = 0.05
# An event with more than this share of the rows is likely the good outcome.
_COMMON_EVENT = 2 / 3
_SCORES_ALL = "a scorecard gives every row a score"


@public
def fit_scorecard(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    bins: Binning | PathLike | None = None,
    points: float = 600,
    odds: float = 50,
    pdo: float = 20,
    max_correlation: float = 0.8,
    max_p: float = _MAX_P,
    min_iv: float | None = None,
    positive: Any = None,
    method: Method | None = None,
    trend: Trends | None = None,
    max_bins: MostBins | None = None,
    special: Specials | None = None,
    cuts: GivenCuts | None = None,
    groups: GivenGroups | None = None,
    merge_small: bool = False,
    alpha: float | None = None,
    **options: Unpack[BinningOptions],
) -> Scorecard:
    """Bins as `bin_features` does, regresses the event on their WoE, and gives whole points.

    The score is `points` at `odds` of non-events to one event, and `pdo` more double the odds.
    A feature is left out if its IV is under `min_iv` (0.02), if its WoE correlates more than
    `max_correlation` with a stronger one's, if its coefficient has the wrong sign, or if the
    p-value of its bins or its coefficient is over `max_p`. `bins` is a binning, or its file, to
    take as it is.
    """
    settings = Settings.of(options)
    requirements = requirements_for_a_fit(settings)
    scaling = Scaling(points, odds, pdo)
    limits = Limits(
        _MIN_IV if min_iv is None else min_iv,
        1 if max_p is None else max_p,
        1 if max_correlation is None else max_correlation,
    )
    if settings.missing == "drop":
        raise UsageError(f"{flag('--missing')} cannot be drop, as {_SCORES_ALL}")
    asked = BinOptions(
        method or "optimal", trend, max_bins, special, cuts, groups, merge_small, alpha, many=True
    )
    if bins is None:
        with open_table(
            source,
            asked.applied_to(settings),
            target,
            chosen_features(features),
            exclude=exclude,
            many_rounds=True,
        ) as table:
            binning = binning_of(table, asked, positive, limits.min_iv, settings.min_leaf)
            if positive is None:
                warn_of_guessed_event(binning.fit_info.class_outcome)
            screened = screen(binning, limits)
            routes = routes_of(screened.kept)
            rows = RoutedRows(table.engine, routes, table.weight, binning.fit_info, table.entities)
            card, scores = fit_card(screened, rows, scaling, table.workspace)
            if positive is None:
                _warn_of_common_event(card, scores)
            if settings.holdout is None:
                warn_of_noise([feature.bins for feature in card.features], _MAX_P)
            return validated(_with_holdout(card, scores, table), table, requirements)
    for keyword, given in (vars(asked) | {"method": method, "many": None}).items():
        if given is not None and given is not False:
            raise UsageError(f"{flag_of(keyword)} makes bins, and {flag('--bins')} has them made")
    settings.refuse(["min_leaf", "strategy"], f"cannot change the {flag('--bins')}")
    binning = _given_binning(bins, target, positive, features, exclude, min_iv)
    return _fitted_to_saved(source, binning, scaling, limits, settings)


def _warn_of_common_event(card: Card, scores: Scores) -> None:
    share = scores.counts[:, card.event].sum() / scores.counts.sum()
    if share > _COMMON_EVENT:
        warn(
            f"the event, {card.fit_info.outcome.class_names[card.event]}, is the commoner class, "
            f"and more points mean that it is less likely; name the event with {flag('--positive')}"
        )


def _with_holdout(card: Card, scores: Scores, table: Table | OpenedSource) -> Scorecard:
    """Makes the model. If rows are held out, one count gives their check and their scores."""
    if table.settings.holdout is None:
        return Scorecard(card, scores)
    references = scorecard_references(card, scores)
    lines = count_held_out(table, references, card.fit_info)
    checks = lines.checks(references)
    cells = lines.observed(0, references[0]).cells
    assert cells
    held_out = Scores.of(card.lowest, np.array([tally.counts for tally in cells.tallies]))
    scorecard = Scorecard(card, scores, held_out if len(held_out.scores) else None)
    scorecard.holdout = checks
    return scorecard


def _given_binning(
    bins: Any,
    target: str,
    positive: Any,
    features: Names | None,
    exclude: Names,
    min_iv: float | None,
) -> Binning:
    """Returns the given or saved binning, with the features that the call keeps."""
    binning = bins if isinstance(bins, Binning) else read_model(bins, "binning", _binning_of_file)
    if str(target).strip().casefold() != binning.target.strip().casefold():
        raise UsageError(f"the {flag('--bins')} were made for {binning.target!r}, not {target!r}")
    first = binning.features[0]
    if positive is not None and binning.fit_info.class_outcome.position(positive) != first.event:
        raise UsageError(f"the event of the {flag('--bins')} is {first.event_text}")
    names = [feature_bins.feature for feature_bins in binning]
    wanted, unwanted = (
        {find_column(names, name) for name in as_names(given)}
        for given in (chosen_features(features) or names, exclude)
    )
    if not wanted - unwanted:
        raise UsageError("there is no feature to give points")
    kept = [binning.features[position] for position in sorted(wanted - unwanted)]
    fewer = Binning(kept, max(binning.min_iv, _MIN_IV) if min_iv is None else min_iv)
    fewer.holdout = binning.holdout
    return fewer


def _binning_of_file(fields: Any) -> Binning:
    if not isinstance(fields, dict) or fields.get("model") != "binning":
        raise ValueError("it is another kind of model; make one with woe")
    return Binning.from_dict(fields)


def _fitted_to_saved(
    source: Any, binning: Binning, scaling: Scaling, limits: Limits, settings: Settings
) -> Scorecard:
    if unknown := set(settings.na) - set(binning.fit_info.na):
        raise UsageError(
            f"the {flag('--bins')} were made without {flag('--na')} {min(unknown)!r}; make them "
            "again with it"
        )
    if settings.categorical:
        raise UsageError(f"{flag('--categorical')} cannot change the {flag('--bins')}")
    if any(bins.drops_missing for bins in binning):
        raise UsageError(f"the {flag('--bins')} leave out missing values, and {_SCORES_ALL}")
    screened = screen(binning, replace(limits, min_iv=binning.min_iv))
    asked_dialect = chosen_dialect(settings.dialect, DUCKDB)
    settings = replace(settings, na=binning.fit_info.na)
    with open_source(source, settings, binning.target, [binning.target]) as (opened, workspace):
        rows = rows_for_saved(opened, screened.kept, settings)
        dialect = asked_dialect if settings.dialect else default_dialect(opened, rows.engine)
        rows = replace(rows, fit_info=replace(rows.fit_info, dialect=dialect))
        card, scores = fit_card(screened, rows, scaling, workspace)
        doubt = None
        if settings.holdout is not None and not card.was_binned_on(scores):
            doubt = (
                "its bins were not made on the fitted rows alone, and may have seen these; make "
                "them with the same hold-out"
            )
        requirements = requirements_for_a_fit(settings)
        table = OpenedSource(opened, settings)
        return validated(_with_holdout(card, scores, table), table, requirements, doubt)
