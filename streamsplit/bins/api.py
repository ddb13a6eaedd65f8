"""Bins of one feature, or of every feature."""

from typing import Any, Unpack

from streamsplit.bins.binning import Binning
from streamsplit.bins.chance import warn_of_noise
from streamsplit.bins.find import bin_columns
from streamsplit.bins.model import Bins
from streamsplit.bins.options import BinOptions, GivenCuts, GivenGroups, MostBins, Specials, Trends
from streamsplit.bins.turns import warn_of_turns
from streamsplit.check.requirements import requirements_for_a_fit
from streamsplit.errors import UsageError
from streamsplit.keywords import public
from streamsplit.model.holdout import validated
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import (
    BinningOptions,
    Method,
    Names,
    RowLimit,
    Settings,
    check_number,
)
from streamsplit.table import vetting
from streamsplit.table.opening import Table, chosen_features, open_table


@public
def find_bins(
    source: Any,
    feature: str,
    target: str,
    *,
    max_bins: MostBins | None = None,
    positive: Any = None,
    method: Method | None = None,
    trend: Trends | None = None,
    special: Specials | None = None,
    cuts: GivenCuts | None = None,
    groups: GivenGroups | None = None,
    merge_small: bool = False,
    alpha: float | None = None,
    **options: Unpack[BinningOptions],
) -> Bins:
    """Finds the bins of one feature, each with its weight of evidence.

    The default method, "mdl", takes entropy cuts under Fayyad and Irani's stopping rule. With
    "optimal", a `trend` or an `alpha`, it is `bin_features` for this one feature. `max_bins` does
    not count the bins of special and missing values. `positive` is the event; by default, the last
    class.
    """
    settings = Settings.of(options)
    requirements = requirements_for_a_fit(settings)
    method = method or ("optimal" if trend or alpha else "mdl")
    asked = BinOptions(method, trend, max_bins, special, cuts, groups, merge_small, alpha)
    with open_table(
        source, asked.applied_to(settings), target, [feature], many_rounds=True
    ) as opened:
        opened.features[0].check_usable()
        plan = asked.plan(opened, settings.min_leaf)
        classes, event, [layout], _ = bin_columns(opened, plan, positive, many=False)
        asked.warn_of_doubts([layout], classes, event, settings.min_leaf)
        # Ranges by the default method give NULL for a missing value that they never saw.
        is_plain = layout.method == "mdl" and not layout.groups and not special
        fit_info = FitInfo.of(opened, classes)
        bins = Bins(layout, fit_info, event, settings.missing == "drop", None if is_plain else 0.0)
        warn_of_turns([bins])
        if settings.holdout is None:
            warn_of_noise([bins])
        return validated(bins, opened, requirements)


@public
def bin_features(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    max_bins: MostBins | None = None,
    positive: Any = None,
    method: Method = "optimal",
    trend: Trends | None = None,
    special: Specials | None = None,
    cuts: GivenCuts | None = None,
    groups: GivenGroups | None = None,
    merge_small: bool = False,
    alpha: float | None = None,
    min_iv: float = 0.0,
    **options: Unpack[BinningOptions],
) -> Binning:
    """Bins every feature for a target of two classes, and sorts by falling information value.

    The bins have the largest IV under `trend` (by default "monotone"), `min_leaf` (5% of the rows,
    or less where most are alike) and `max_bins` (10); with `alpha`, neighbours must also differ at
    that significance. Codes such as -999 get bins of their own. `trend`, `max_bins` and `special`
    are each for every feature, or a mapping of features. `cuts` and `groups` map features to bins
    taken as given. With `merge_small`, a special or missing bin under `min_leaf` joins the nearest
    in event rate. Features under `min_iv` are listed, not applied.
    """
    settings = Settings.of(options)
    requirements = requirements_for_a_fit(settings)
    check_number("min_iv", min_iv, 0)
    asked = BinOptions(
        method or "optimal", trend, max_bins, special, cuts, groups, merge_small, alpha, many=True
    )
    with open_table(
        source,
        asked.applied_to(settings),
        target,
        chosen_features(features),
        exclude=exclude,
        many_rounds=True,
    ) as opened:
        binning = binning_of(opened, asked, positive, min_iv or 0.0, settings.min_leaf)
        if settings.holdout is None:
            warn_of_noise(binning.selected)
        return validated(binning, opened, requirements)


def binning_of(
    table: Table, asked: BinOptions, positive: Any, min_iv: float, min_leaf: RowLimit | None
) -> Binning:
    """Bins every feature of an open table. `min_leaf` is the user's own, and not the default."""
    if not table.features:
        raise UsageError("there is no feature to bin")
    plan = asked.plan(table, min_leaf)
    classes, event, layouts, rows = bin_columns(table, plan, positive, many=True)
    asked.warn_of_doubts(layouts, classes, event, min_leaf)
    vetting.warn_of_ids(table, rows)
    fit_info = FitInfo.of(table, classes)
    drops_missing = table.settings.missing == "drop"
    binning = Binning(
        [Bins(layout, fit_info, event, drops_missing, 0.0) for layout in layouts], min_iv
    )
    warn_of_turns(binning.features)
    return binning
