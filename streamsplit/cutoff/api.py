"""Where to set an alert, given costs or limits."""

from collections.abc import Mapping
from typing import Any, Never

from streamsplit import limits
from streamsplit.cutoff.find import CutoffOptions, find_alerts
from streamsplit.cutoff.groups import Cutoffs
from streamsplit.cutoff.model import Cutoff
from streamsplit.errors import UsageError, flag
from streamsplit.model.parts import Basis
from streamsplit.options import (
    Direction,
    EngineName,
    Markers,
    Metric,
    Missing,
    Names,
    PathLike,
    RowLimit,
    Settings,
    Strategy,
    check_choice,
    check_number,
)
from streamsplit.table.opening import open_table


def find_cutoff(
    source: Any,
    feature: str,
    target: str,
    *,
    positive: Any = None,
    direction: Direction | None = None,
    maximize: Metric | None = None,
    beta: float | None = None,
    cost_fp: float | str | None = None,
    cost_fn: float | str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    min_specificity: float | None = None,
    max_flagged: float | str | None = None,
    resamples: int = 200,
    weight: str | None = None,
    missing: Missing = "best",
    strategy: Strategy = "auto",
    dialect: str | None = None,
    where: str | None = None,
    table: str | None = None,
    query: str | None = None,
    sheet: str | None = None,
    categorical: Names = (),
    na: Markers = (),
    delimiter: str | None = None,
    no_header: bool = False,
    decimal_comma: bool | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    engine: EngineName = "auto",
    memory_limit: str | int | None = None,
    threads: int | None = None,
    temp_dir: PathLike | None = None,
    **unknown: Never,
) -> Cutoff:
    """The exact best threshold at which to flag rows as the `positive` class, by default the last.

    With a cost, which is a number or a column, the total cost is minimised. Otherwise `maximize`
    is precision if `min_recall` is the only limit, recall under any other limit, and else Youden's
    index. The result is falsy if the limits cannot be met; its `reason` says how near they can be.
    """
    return _find(locals(), by=())[0]


def find_cutoffs(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names,
    positive: Any = None,
    direction: Direction | None = None,
    maximize: Metric | None = None,
    beta: float | None = None,
    cost_fp: float | str | None = None,
    cost_fn: float | str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    min_specificity: float | None = None,
    max_flagged: float | str | None = None,
    resamples: int = 200,
    weight: str | None = None,
    missing: Missing = "best",
    strategy: Strategy = "auto",
    dialect: str | None = None,
    where: str | None = None,
    table: str | None = None,
    query: str | None = None,
    sheet: str | None = None,
    categorical: Names = (),
    na: Markers = (),
    delimiter: str | None = None,
    no_header: bool = False,
    decimal_comma: bool | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    engine: EngineName = "auto",
    memory_limit: str | int | None = None,
    threads: int | None = None,
    temp_dir: PathLike | None = None,
    **unknown: Never,
) -> Cutoffs:
    """Like `find_cutoff`, for each group. All flag in the same direction."""
    return _find(locals(), by)


def _find(call: Mapping[str, Any], by: Names) -> Cutoffs:
    settings = Settings.of(call)
    aim = _aim(call, settings)
    resamples = call["resamples"]
    check_number("resamples", resamples, 0, limits.RESAMPLES, whole=True)
    if call["direction"] is not None:
        check_choice("direction", call["direction"], Direction)
    with open_table(
        call["source"], settings, call["target"], [call["feature"]], by=by, amounts=aim.cost_columns
    ) as opened:
        resamples = 200 if resamples is None else resamples
        classes, alerts = find_alerts(opened, aim, call["positive"], call["direction"], resamples)
    basis = Basis(classes, opened.dialect, settings.na)
    return Cutoffs(Cutoff(alert, basis) for alert in alerts)


def _aim(call: Mapping[str, Any], settings: Settings) -> CutoffOptions:
    least = {name: call[f"min_{name}"] for name in ("precision", "recall", "specificity")}
    least = {name: value for name, value in least.items() if value is not None}
    for name, value in least.items():
        check_number(f"min_{name}", value, 0, 1)
    most = RowLimit.of("max_flagged", call["max_flagged"], weighted=settings.weight is not None)
    costs = {
        name: _cost(name, call[name]) for name in ("cost_fp", "cost_fn") if call[name] is not None
    }
    objective = call["maximize"]
    beta = call["beta"]
    if objective is not None:
        check_choice("maximize", objective, Metric)
        if costs:
            raise UsageError(f"give costs or {flag('--maximize')}, not both")
    elif costs:
        objective = "cost"
    elif least or most:
        objective = "precision" if list(least) == ["recall"] and not most else "recall"
    check_number("beta", beta, 1e-100, 1e100)
    if beta is not None and objective != "f1":
        raise UsageError(f"{flag('--beta')} goes with f1 for {flag('--maximize')}")
    return CutoffOptions(
        objective=objective or "youden",
        beta=float(beta or 1),
        cost_fp=costs.get("cost_fp", 1.0),
        cost_fn=costs.get("cost_fn", 1.0),
        least={name: float(value) for name, value in least.items()},
        max_flagged=most,
        drop_missing=settings.missing == "drop",
    )


def _cost(keyword: str, cost: Any) -> float | str:
    """Text that reads as a number is one; other text names a column."""
    try:
        cost = float(cost) if isinstance(cost, str) else cost
    except ValueError:
        return str(cost)
    check_number(keyword, cost, 0, 1e100)
    return float(cost)
