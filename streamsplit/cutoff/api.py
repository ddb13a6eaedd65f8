"""Where to set an alert, given costs or limits."""

from collections.abc import Callable
from typing import Any, Unpack

from streamsplit import limits
from streamsplit.check.requirements import requirements_for_a_fit
from streamsplit.cutoff.find import CutoffFinder, Findings, find_cuts
from streamsplit.cutoff.groups import Cutoffs
from streamsplit.cutoff.model import Cutoff
from streamsplit.cutoff.options import CutoffKeywords, CutoffOptions
from streamsplit.cutoff.policies import cuts_with_review, given_cuts, shared_cuts
from streamsplit.errors import UsageError, flag
from streamsplit.keywords import public
from streamsplit.model.holdout import AnyModel, validated
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import (
    Direction,
    Names,
    Settings,
    as_names,
    check_choice,
    check_number,
)
from streamsplit.table.opening import open_table

_RESAMPLES = 200


@public
def find_cutoff(
    source: Any,
    feature: str,
    target: str,
    *,
    resamples: int | None = None,
    **options: Unpack[CutoffKeywords],
) -> Cutoff:
    """Finds the exact best threshold for flagging the `positive` class, by default the last.

    With a cost, which is a number or a column, the total cost is minimised. Otherwise `maximize`
    is precision if `min_recall` is the only limit, recall under any other limit, and else Youden's
    index. The result is falsy if the limits cannot be met; its `reason` says how near they can be.

    With `threshold` the result is that cut, and its `best` is what the search would give. With
    `cost_review` it is two cuts, between which rows are reviewed. The spread takes 200 `resamples`
    by default.
    """
    return _find(source, feature, target, (), resamples, options, lambda cutoffs: cutoffs[0])


@public
def find_cutoffs(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names,
    resamples: int | None = None,
    **options: Unpack[CutoffKeywords],
) -> Cutoffs:
    """Finds a cut-off for each group, like `find_cutoff`. All flag in the same direction.

    If `shared`, `max_flagged` is one budget for all the groups.
    """
    return _find(source, feature, target, by, resamples, options, lambda cutoffs: cutoffs)


def _find(
    source: Any,
    feature: str,
    target: str,
    by: Names,
    resamples: int | None,
    keywords: CutoffKeywords,
    model_of: Callable[[Cutoffs], AnyModel],
) -> AnyModel:
    settings = Settings.of(keywords)
    requirements = requirements_for_a_fit(settings)
    options = CutoffOptions.of(keywords, settings).with_policy(keywords, bool(as_names(by)))
    check_number("resamples", resamples, 0, limits.RESAMPLES, whole=True)
    if (options.is_shared or options.cost_review is not None) and resamples:
        raise UsageError(
            f"a shared budget or a band for review has no spread; leave out {flag('--resamples')}"
        )
    draws = _RESAMPLES if resamples is None else resamples
    threshold = keywords.get("threshold")
    direction = keywords.get("direction")
    if direction is not None:
        check_choice("direction", direction, Direction)
    elif threshold is not None:
        # The rule in use must not turn round because the rows favour the other side.
        direction = "above"

    def policy(finder: CutoffFinder) -> Findings:
        if threshold is not None:
            return given_cuts(finder, threshold, draws)
        if options.cost_review is not None:
            return cuts_with_review(finder)
        return shared_cuts(finder) if options.is_shared else finder.best(draws)

    with open_table(
        source, settings, target, [feature], by=by, amounts=options.cost_columns
    ) as opened:
        found = find_cuts(opened, options, keywords.get("positive"), direction, policy)
        cutoffs = Cutoffs(
            Cutoff(finding, FitInfo.of(opened, outcome)) for finding, outcome in found
        )
        return validated(model_of(cutoffs), opened, requirements)
