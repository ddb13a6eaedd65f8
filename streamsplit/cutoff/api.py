"""Where to set an alert, given costs or limits."""

from collections.abc import Callable
from typing import Any, Unpack

from streamsplit import limits
from streamsplit.check.requirements import requirements_for_a_fit
from streamsplit.cutoff.find import best_cutoffs
from streamsplit.cutoff.groups import Cutoffs
from streamsplit.cutoff.model import Cutoff
from streamsplit.cutoff.options import CutoffKeywords, CutoffOptions
from streamsplit.keywords import public
from streamsplit.model.holdout import AnyModel, validated
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import (
    Direction,
    Names,
    Settings,
    check_choice,
    check_number,
)
from streamsplit.table.opening import open_table


@public
def find_cutoff(
    source: Any,
    feature: str,
    target: str,
    *,
    resamples: int = 200,
    **options: Unpack[CutoffKeywords],
) -> Cutoff:
    """Finds the exact best threshold for flagging the `positive` class, by default the last.

    With a cost, which is a number or a column, the total cost is minimised. Otherwise `maximize`
    is precision if `min_recall` is the only limit, recall under any other limit, and else Youden's
    index. The result is falsy if the limits cannot be met; its `reason` says how near they can be.
    """
    return _find(source, feature, target, (), resamples, options, lambda cutoffs: cutoffs[0])


@public
def find_cutoffs(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names,
    resamples: int = 200,
    **options: Unpack[CutoffKeywords],
) -> Cutoffs:
    """Finds a cut-off for each group, like `find_cutoff`. All flag in the same direction."""
    return _find(source, feature, target, by, resamples, options, lambda cutoffs: cutoffs)


def _find(
    source: Any,
    feature: str,
    target: str,
    by: Names,
    resamples: int,
    keywords: CutoffKeywords,
    model_of: Callable[[Cutoffs], AnyModel],
) -> AnyModel:
    settings = Settings.of(keywords)
    requirements = requirements_for_a_fit(settings)
    options = CutoffOptions.of(keywords, settings)
    check_number("resamples", resamples, 0, limits.RESAMPLES, whole=True)
    direction = keywords.get("direction")
    if direction is not None:
        check_choice("direction", direction, Direction)
    with open_table(
        source, settings, target, [feature], by=by, amounts=options.cost_columns
    ) as opened:
        resamples = 200 if resamples is None else resamples
        found = best_cutoffs(opened, options, keywords.get("positive"), direction, resamples)
        cutoffs = Cutoffs(
            Cutoff(finding, FitInfo.of(opened, outcome)) for finding, outcome in found
        )
        return validated(model_of(cutoffs), opened, requirements)
