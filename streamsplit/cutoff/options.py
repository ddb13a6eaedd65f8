"""What a user may ask of a cut-off, and its checks."""

from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from streamsplit.cutoff.objective import CutoffGoal
from streamsplit.errors import UsageError, flag
from streamsplit.options import (
    Direction,
    Metric,
    ModelOptions,
    RowLimit,
    SearchOptions,
    Settings,
    check_choice,
    check_number,
)
from streamsplit.values.types import Array


class GoalKeywords(TypedDict, total=False):
    """The keywords that say which rows to flag: the event, the objective and the limits."""

    positive: Any
    maximize: Metric | None
    beta: float | None
    cost_fp: float | str | None
    cost_fn: float | str | None
    min_precision: float | None
    min_recall: float | None
    min_specificity: float | None
    max_flagged: float | str | None


class CutoffKeywords(SearchOptions, ModelOptions, GoalKeywords, total=False):
    """The keywords of `find_cutoff` and `find_cutoffs`."""

    direction: Direction | None
    threshold: Any
    shared: bool | None
    cost_review: float | None


@dataclass(frozen=True, kw_only=True)
class CutoffOptions:
    """What the user wants of a cut-off. A cost is a number, or the name of a column."""

    objective: str
    beta: float = 1.0
    cost_fp: float | str = 1.0
    cost_fn: float | str = 1.0
    least: dict[str, float] = field(default_factory=dict)
    max_flagged: RowLimit | None = None
    drop_missing: bool = False
    is_shared: bool = False
    """Whether `max_flagged` is one budget for all the groups."""
    cost_review: float | None = None
    rows_read: float | None = field(default=None, compare=False)
    """The weight of the rows that `max_flagged` is for, if those are more than were fitted on."""

    @staticmethod
    def of(keywords: GoalKeywords, settings: Settings) -> "CutoffOptions":
        limits = {
            "precision": keywords.get("min_precision"),
            "recall": keywords.get("min_recall"),
            "specificity": keywords.get("min_specificity"),
        }
        for name, limit in limits.items():
            check_number(f"min_{name}", limit, 0, 1)
        least = {name: float(limit) for name, limit in limits.items() if limit is not None}
        most = RowLimit.of("max_flagged", keywords.get("max_flagged"), settings.weight is not None)
        cost_fp = _cost("cost_fp", keywords.get("cost_fp"))
        cost_fn = _cost("cost_fn", keywords.get("cost_fn"))
        objective = _objective(keywords, least, most)
        beta = keywords.get("beta")
        check_number("beta", beta, 1e-100, 1e100)
        if beta is not None and objective != "f1":
            raise UsageError(f"{flag('--beta')} goes with f1 for {flag('--maximize')}")
        return CutoffOptions(
            objective=objective,
            beta=float(beta or 1),
            cost_fp=cost_fp,
            cost_fn=cost_fn,
            least=least,
            max_flagged=most,
            drop_missing=settings.missing == "drop",
        )

    def with_policy(self, keywords: CutoffKeywords, has_groups: bool) -> "CutoffOptions":
        """Adds the keywords that only a cut-off has, and refuses those that do not go together."""
        is_shared = bool(keywords.get("shared"))
        review = keywords.get("cost_review")
        check_number("cost_review", review, 0, 1e100)
        if is_shared + (review is not None) + (keywords.get("threshold") is not None) > 1:
            names = (flag("--threshold"), flag("--shared"), flag("--cost-review"))
            raise UsageError("give only one of {}, {} and {}".format(*names))
        if is_shared and not (has_groups and self.max_flagged):
            raise UsageError(
                f"{flag('--shared')} spends one {flag('--max-flagged')} over the groups of "
                f"{flag('--by')}, and needs both"
            )
        if is_shared and (self.least or self.objective not in ("recall", "cost")):
            raise UsageError(
                f"{flag('--shared')} gives the largest recall or the least cost, and takes no "
                f"limit but {flag('--max-flagged')}"
            )
        if review is not None and (self.objective != "cost" or self.least or self.max_flagged):
            raise UsageError(
                f"{flag('--cost-review')} needs {flag('--cost-fp')} or {flag('--cost-fn')}, and "
                "takes no limits"
            )
        return replace(
            self, is_shared=is_shared, cost_review=None if review is None else float(review)
        )

    @property
    def cost_columns(self) -> list[str]:
        return [cost for cost in (self.cost_fn, self.cost_fp) if isinstance(cost, str)]

    def goal(self, direction: Direction, all_rows: Array, count_weight: Array) -> CutoffGoal:
        """Builds the goal of the search.

        `all_rows` has each slot's count of rows with a target; both arrays are (slots,).
        """
        most = None
        if self.max_flagged and not self.is_shared:
            most = self.max_flagged.of_total(all_rows * count_weight) / count_weight
        return CutoffGoal(
            direction=direction,
            metric=self.objective,
            beta=self.beta,
            cost_fp=1.0 if isinstance(self.cost_fp, str) else self.cost_fp,
            cost_fn=1.0 if isinstance(self.cost_fn, str) else self.cost_fn,
            least=self.least,
            max_flagged=most,
            drop_missing=self.drop_missing,
        )


def _objective(keywords: GoalKeywords, least: dict[str, float], most: RowLimit | None) -> str:
    has_costs = keywords.get("cost_fp") is not None or keywords.get("cost_fn") is not None
    metric = keywords.get("maximize")
    if metric is not None:
        check_choice("maximize", metric, Metric)
        if has_costs:
            raise UsageError(f"give costs or {flag('--maximize')}, not both")
        return metric
    if has_costs:
        return "cost"
    if list(least) == ["recall"] and not most:
        return "precision"
    return "recall" if least or most else "youden"


def _cost(keyword: str, cost: Any) -> float | str:
    """Parses a cost. Text that reads as a number is one; other text names a column."""
    if cost is None:
        return 1.0
    try:
        cost = float(cost) if isinstance(cost, str) else cost
    except ValueError:
        return str(cost)
    check_number(keyword, cost, 0, 1e100)
    return float(cost)
