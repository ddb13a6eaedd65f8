"""The fields of a file that say what was asked of a model that flags rows, and how it did."""

from typing import Any, Protocol, get_args

from streamsplit.cutoff.options import CutoffOptions
from streamsplit.modelfile.fields import Count, FileFields, Proportion, encoded, require
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import Metric, RowLimit
from streamsplit.stats.confusion import Confusion, weights_of_cells


class LimitFields(FileFields, forbid_unknown_fields=True):
    """The limits that were asked for. One that this release does not know must not be ignored."""

    min_precision: Proportion | None = None
    min_recall: Proportion | None = None
    min_specificity: Proportion | None = None
    max_flagged: Count | str | None = None
    of_rows: Count | None = None
    """The rows that `max_flagged` is for, if some were held out or unlabelled."""


class GoalFields(Protocol):
    """The fields that such files share."""

    objective: str
    limits: LimitFields
    cost_fp: Count | str | None
    cost_fn: Count | str | None
    cost_of_nothing: Count | None
    beta: Count | None
    tp: Count
    fp: Count
    fn: Count
    tn: Count
    design_effects: list[float] | None


def goal_fields(options: CutoffOptions) -> dict[str, Any]:
    """Returns the `GoalFields` that follow from the options."""
    is_cost = options.objective == "cost"
    most: float | str | None = None
    if limit := options.max_flagged:
        most = f"{100 * limit.amount:.12g}%" if limit.is_share else limit.amount
    least = {f"min_{name}": share for name, share in options.least.items()}
    return {
        "objective": options.objective,
        "limits": LimitFields(**least, max_flagged=most, of_rows=options.rows_read),
        "cost_fp": options.cost_fp if is_cost else None,
        "cost_fn": options.cost_fn if is_cost else None,
        "beta": options.beta if options.objective == "f1" else None,
    }


def read_goal(fields: GoalFields) -> CutoffOptions:
    """Reads what was asked for."""
    limits = encoded(fields.limits)
    most = limits.pop("max_flagged", None)
    rows_read = limits.pop("of_rows", None)
    objective = fields.objective
    require(objective in (*get_args(Metric), "cost"), f"{objective!a:.40} is no objective")
    needed = {
        "cost": (fields.cost_fp, fields.cost_fn, fields.cost_of_nothing),
        "f1": (fields.beta,),
    }
    require(None not in needed.get(objective, ()), "it lacks a field of its objective")
    return CutoffOptions(
        objective=objective,
        beta=1.0 if fields.beta is None else fields.beta,
        cost_fp=1.0 if fields.cost_fp is None else fields.cost_fp,
        cost_fn=1.0 if fields.cost_fn is None else fields.cost_fn,
        least={name.removeprefix("min_"): share for name, share in limits.items()},
        max_flagged=RowLimit.of("max_flagged", most, weighted=True),
        rows_read=rows_read,
    )


def confusion_fields(counts: Confusion) -> dict[str, Any]:
    """Returns the four counts, and the fields that follow from them."""
    return {
        **{name: getattr(counts, name) for name in ("tp", "fp", "fn", "tn", "flagged", "rows")},
        **{name: getattr(counts, name).value for name in ("precision", "recall", "specificity")},
        "precision_interval": counts.precision.interval,
        "recall_interval": counts.recall.interval,
    }


def read_confusion(fields: GoalFields, fit_info: FitInfo, event: int) -> Confusion:
    return Confusion(
        tp=fields.tp,
        fp=fields.fp,
        fn=fields.fn,
        tn=fields.tn,
        row_weights=weights_of_cells(fit_info.outcome.evidence, event),
        design_effects=fields.design_effects or Confusion.design_effects,
    )
