"""The saved form of a cut-off. docs/models.md describes it."""

from typing import Any, get_args

from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.objective import CutoffKind
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.display.outcomes import Group
from streamsplit.modelfile import fields as read
from streamsplit.modelfile.fields import amount, require, typed
from streamsplit.modelfile.header import Basis
from streamsplit.modelfile.notes import read_columns
from streamsplit.options import Direction, Metric, Missing, RowLimit
from streamsplit.stats.confusion import Confusion
from streamsplit.values.public import from_json

FORMAT = 1
_LIMITS = ("precision", "recall", "specificity")


def options_fields(options: CutoffOptions) -> dict[str, Any]:
    limits: dict[str, Any] = {f"min_{name}": least for name, least in options.least.items()}
    if most := options.max_flagged:
        limits["max_flagged"] = f"{100 * most.amount:.12g}%" if most.is_share else most.amount
    fields = {"limits": limits, "missing": "drop" if options.drop_missing else "best"}
    if options.objective == "cost":
        return fields | {"cost_fp": options.cost_fp, "cost_fn": options.cost_fn}
    return fields | {"beta": options.beta} if options.objective == "f1" else fields


def _read_options(fields: dict[str, Any]) -> CutoffOptions:
    limits = dict(typed(fields["limits"], dict))
    most = limits.pop("max_flagged", None)
    least = {
        name: read.number(limits.pop(f"min_{name}"), 0, 1)
        for name in _LIMITS
        if f"min_{name}" in limits
    }
    require(not limits, "it has a limit that this release does not know")
    objective = read.one_of(fields["objective"], (*get_args(Metric), "cost"), "objective")
    costs = [fields[name] if objective == "cost" else 1.0 for name in ("cost_fp", "cost_fn")]
    cost_fp, cost_fn = (
        typed(cost, str) if isinstance(cost, str) else amount(cost) for cost in costs
    )
    return CutoffOptions(
        objective=objective,
        beta=amount(fields["beta"]) if objective == "f1" else 1.0,
        cost_fp=cost_fp,
        cost_fn=cost_fn,
        least=least,
        max_flagged=RowLimit.of(
            "max_flagged", most if isinstance(most, str | None) else amount(most), weighted=True
        ),
        drop_missing=read.one_of(fields["missing"], get_args(Missing), "way with missing values")
        == "drop",
    )


def read_cutoff(fields: Any) -> tuple[CutoffFinding, Basis]:
    """The file's SQL, metrics and intervals are worked out anew."""
    read.version(fields, "a cut-off", FORMAT)
    require(fields["model"] == "cutoff", "it is another kind of model")
    basis = read.read_basis(fields)
    columns = read_columns(fields["types"], fields, basis)
    require(fields["feature"] in columns, "its feature has no type")
    column = columns[fields["feature"]]
    group = None
    if "group" in fields:
        keys = typed(fields["group"], dict)
        require(keys and set(keys) <= set(columns), "a group has no type")
        plains = (
            None if key is None else from_json(columns[name].type, key)
            for name, key in keys.items()
        )
        group = Group(tuple(columns[name] for name in keys), tuple(plains))
    kind = read.one_of(fields["kind"], get_args(CutoffKind), "kind of cut-off")
    threshold, lower, upper = read.read_ends(fields, column) if kind == "threshold" else [None] * 3
    spread: Any = None
    if fields["spread"] is not None:
        spread = tuple(from_json(column.type, end) for end in typed(fields["spread"], list))
        require(
            len(spread) == 2 and spread[0] <= threshold <= spread[1],
            "its spread is not round its threshold",
        )
    options = _read_options(fields)
    event = read.read_event(fields, basis)
    counts = {name: amount(fields[name]) for name in ("tp", "fp", "fn", "tn")}
    finding = CutoffFinding(
        column=column,
        event=event,
        options=options,
        direction=read.one_of(fields["direction"], get_args(Direction), "direction"),
        kind=kind,
        threshold=threshold,
        lower=lower,
        upper=upper,
        value=None if kind == "none" else read.number(fields["value"]),
        confusion=Confusion.of(basis.outcome, event, **counts),
        missing_share=read.number(fields["missing_share"], 0, 1)
        if "missing_share" in fields
        else None,
        dropped=amount(fields["dropped"]),
        cost_of_nothing=amount(fields["cost_of_nothing"]) if options.objective == "cost" else None,
        spread=spread,
        reason=typed(fields["reason"], str) if kind == "none" else None,
        group=group,
    )
    return finding, basis
