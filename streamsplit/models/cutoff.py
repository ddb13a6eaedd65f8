"""A cut-off that flags rows on one side of a threshold."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.errors import UsageError
from streamsplit.models.cutoff_file import FORMAT, aim_fields, read_cutoff
from streamsplit.models.model import Model
from streamsplit.models.parts import Added, Basis, Comparison, Now, Part, refuse_value
from streamsplit.options import BinValue, PathLike
from streamsplit.plan.alerts import Alert
from streamsplit.results.figures import count_text, number_text, share_text
from streamsplit.results.outcomes import Group
from streamsplit.results.question import in_words
from streamsplit.results.view import View
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.other_dialects import chosen_dialect
from streamsplit.values.public import short_threshold, to_json, to_python, to_text
from streamsplit.values.types import BOOLEAN, Plain

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The normal quantile for 95%.
_Z = 1.959963984540054
_ENDS = ("threshold", "lower", "upper")
_FIGURES = (
    "objective",
    "value",
    "tp",
    "fp",
    "fn",
    "tn",
    "flagged",
    "precision",
    "recall",
    "specificity",
)
# A cut-off leads rows to three parts: flagged, not flagged, and left out for lack of x.
PARTS = 3
FLAGS = [True, False, False]


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(part: float, whole: float) -> list[float] | None:
    """The 95% interval of a share."""
    if not whole:
        return None
    middle, width = (part + _Z**2 / 2) / (whole + _Z**2), whole + _Z**2
    reach = _Z * math.sqrt(part * max(whole - part, 0) / whole + _Z**2 / 4) / width
    return [middle - reach if part else 0.0, middle + reach if part < whole else 1.0]


class Cutoff(Model):
    """It has the fields of its JSON as attributes, and is falsy if the limits cannot be met."""

    def __init__(self, alert: Alert, basis: Basis) -> None:
        self.alert, self._basis = alert, basis
        value_type, outcome = alert.column.type, basis.outcome
        self.feature, self.target, self.positive = (
            alert.column.name,
            outcome.column.name,
            outcome.values[alert.event],
        )
        self.classes: list[Any] = list(outcome.values)
        self.kind, self.direction, self.reason = alert.kind, alert.direction, alert.reason
        self.threshold, self.lower, self.upper = to_python(
            value_type, alert.threshold, alert.lower, alert.upper
        )
        self.objective, self.value, self.cost_of_nothing = (
            alert.aim.objective,
            alert.value,
            alert.cost_of_nothing,
        )
        self.tp, self.fp, self.fn, self.tn = tp, fp, fn, tn = alert.tp, alert.fp, alert.fn, alert.tn
        self.flagged, self.rows, self.dropped = tp + fp, tp + fp + fn + tn, alert.dropped
        self.precision, self.precision_interval = _share(tp, tp + fp), wilson(tp, tp + fp)
        self.recall, self.recall_interval = _share(tp, tp + fn), wilson(tp, tp + fn)
        self.specificity = _share(tn, tn + fp)
        self.spread = to_python(value_type, *alert.spread) if alert.spread else None
        self.group = alert.group.values if alert.group else None
        self.sql = basis.dialect.predicate(self.test()) if self else None

    @property
    def basis(self) -> Basis:
        return self._basis

    def __bool__(self) -> bool:
        return self.kind != "none"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cutoff) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.feature, self.sql))

    def test(self, threshold: Plain | None = None) -> Condition:
        """True for the flagged rows. Another `threshold` may stand in for the real one."""
        column, threshold = (
            self.alert.column,
            self.alert.threshold if threshold is None else threshold,
        )
        if self.kind != "threshold":
            return Condition(column) if self.kind == "everything" else Condition(column, among=())
        return (
            Condition(column, above=threshold)
            if self.direction == "above"
            else Condition(column, at_most=threshold)
        )

    @property
    def rule(self) -> str:
        """For a person to read."""
        if self.kind != "threshold":
            return {
                "everything": f"every row that has {self.feature}",
                "nothing": "nothing",
                "none": "(none)",
            }[self.kind]
        return in_words(
            self.test(short_threshold(self.alert.threshold, self.alert.lower, self.alert.upper))
        )

    @property
    def spread_text(self) -> str:
        if not self.alert.spread:
            return ""
        low, high = self.alert.spread
        if isinstance(low, float) and isinstance(high, float) and 0 < high - low < math.inf:
            decimals = 2 - math.floor(math.log10(high - low))
            low, high = round(low, decimals), round(high, decimals)
        return " to ".join(to_text(self.alert.column.type, end) for end in (low, high))

    @property
    def objective_name(self) -> str:
        names = {"youden": "Youden index", "f1": f"F{self.alert.aim.beta:g}"}
        return names.get(self.objective, self.objective)

    def value_text(self) -> str:
        return (
            share_text if self.objective in ("accuracy", "precision", "recall") else number_text
        )(self.value)

    @staticmethod
    def from_dict(fields: Any) -> "Cutoff":
        return Cutoff(*read_cutoff(fields))

    def to_dict(self) -> dict[str, Any]:
        """The fields of `--format json`."""
        alert, value_type = self.alert, self.alert.column.type
        columns = (alert.column, *(alert.group or Group()).columns)
        return {
            "format": FORMAT,
            "model": "cutoff",
            **({"group": alert.group.json} if alert.group else {}),
            "feature": self.feature,
            "target": self.target,
            "positive": self._basis.outcome.json[alert.event],
            "kind": self.kind,
            "direction": self.direction,
            **{end: to_json(value_type, getattr(alert, end)) for end in _ENDS},
            **{
                name: getattr(self, name)
                for name in (*_FIGURES, "precision_interval", "recall_interval")
            },
            "spread": [to_json(value_type, end) for end in alert.spread] if alert.spread else None,
            "sql": self.sql,
            **({} if self else {"reason": self.reason}),
            **({"cost_of_nothing": self.cost_of_nothing} if self.objective == "cost" else {}),
            "rows": self.rows,
            "dropped": self.dropped,
            **aim_fields(alert.aim),
            **self._basis.fields(),
            "types": {column.name: str(column.type) for column in columns},
        }

    def route(self, first: int = 0) -> Fork:
        """To its parts, numbered from `first`."""
        column = self.alert.column
        lacking = (
            Condition.only_missing(column),
            first + (2 if self.alert.aim.drop_missing else 1),
        )
        return Fork((lacking, (self.test(), first), (Condition(column), first + 1)))

    def _check_exists(self) -> None:
        if not self:
            raise UsageError(f"there is no cut-off to apply: {self.reason}")

    def added_columns(self, value: BinValue | None) -> list[Added]:
        refuse_value(value, "a cut-off")
        self._check_exists()
        return [Added("flagged", self.route(), BOOLEAN, FLAGS)]

    def to_sql(self, dialect: str | None = None) -> str:
        """The predicate that is true for the flagged rows."""
        return chosen_dialect(dialect, self._basis.dialect).predicate(self.test()) if self else ""

    def to_expr(self) -> "pl.Expr":
        """Like `to_sql`, as a polars expression named `flagged`, which is never null."""
        return self.added_columns(None)[0].expr()

    def to_polars(self) -> "pl.DataFrame":
        return cutoff_frame([self])

    def comparisons(self) -> list[Comparison]:
        self._check_exists()
        event = self.alert.event
        parts = [
            Part(f"flagged: {self.rule}", self.flagged, self.precision, event),
            Part("not flagged", self.fn + self.tn, _share(self.fn, self.fn + self.tn), event),
        ]
        costs = self.alert.aim.cost_columns
        return [
            Comparison(
                route=self.route(),
                parts=parts,
                metrics=self._metrics,
                feature=self.feature,
                cost_columns=costs,
            )
        ]

    def _metrics(self, now: Now) -> dict[str, Any]:
        aim, event = self.alert.aim, self.alert.event
        (tp, fp), (fn, tn) = ((t.counts[event], t.rows - t.counts[event]) for t in now.tallies)
        missed = (
            now.costs.get(aim.cost_fn, [(math.nan,) * 2] * 2)[1][0]
            if isinstance(aim.cost_fn, str)
            else fn
        )
        false_alarms = (
            now.costs.get(aim.cost_fp, [(math.nan,) * 2])[0][1]
            if isinstance(aim.cost_fp, str)
            else fp
        )
        flagged = np.array([[tp], [fp], [0], [false_alarms]], float)
        total = np.array([[tp + fn], [fp + tn], [missed], [false_alarms]], float)
        goal = aim.goal(
            self.direction, np.array([tp + fp + fn + tn + now.left_out], float), np.ones(1)
        )
        value = (
            float(goal.measure(aim.objective, flagged, total)[0])
            * (-1 if aim.objective == "cost" else 1)
            + 0.0
        )
        meets = goal.within_limits(flagged, total, np.array([tp + fp]), np.zeros(1, int))[0]
        is_unknown = math.isnan(value) or (aim.objective == "precision" and not tp + fp)
        return {
            **{"tp": tp, "fp": fp, "fn": fn, "tn": tn},
            **{"precision": _share(tp, tp + fp), "recall": _share(tp, tp + fn)},
            "value": None if is_unknown else value,
            "limits_met": bool(meets and (tp + fp or "precision" not in aim.least)),
        }

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """The objective, precision and recall along the feature, with the cut and its spread.

        A loaded cut-off knows no other threshold, and shows its two sides instead.
        """
        from streamsplit.pictures import canvas, cutoff, parts

        alert, tried = self.alert, self.alert.tried
        if tried is None:
            sides = [
                ("flagged", self.flagged, self.tp),
                ("not flagged", self.fn + self.tn, self.fn),
            ]
            shares, rates = (
                [rows / (self.rows or 1) for _, rows, _ in sides],
                [_share(n, rows) for _, rows, n in sides],
            )
            panel = parts.Panel(self.feature, [name for name, _, _ in sides], [shares], [rates])
            wording = parts.Wording(
                self.heading,
                f"share of {self._basis.outcome.size_word}",
                f"rate of {self.event_text}",
            )
            return parts.draw_parts([panel], wording, path, ax)
        x, cut, spread = (
            canvas.positions(alert.column.type, values)
            for values in (
                tried.thresholds,
                [] if alert.threshold is None else [alert.threshold],
                alert.spread or [],
            )
        )
        trade = cutoff.Trade(x, tried.objective, tried.admissible, tried.precision, tried.recall)
        return cutoff.draw_cutoff(
            alert.column, trade, self.heading, self.objective_name, cut, spread, path, ax
        )

    @property
    def event_text(self) -> str:
        return f"{self.target}={self._basis.outcome.texts[self.alert.event]}"

    @property
    def heading(self) -> str:
        return f"Flag {self.rule} as {self.event_text}" if self else f"No cut-off on {self.feature}"

    @property
    def aim_text(self) -> str:
        aim = self.alert.aim
        limits = [f"{name} at least {least * 100:.10g}%" for name, least in aim.least.items()]
        if most := aim.max_flagged:
            limits.append(
                "at most "
                f"{f'{100 * most.amount:.10g}%' if most.is_share else count_text(most.amount)} "
                "flagged"
            )
        goal = f"{'least' if aim.objective == 'cost' else 'largest'} {self.objective_name}"
        return f"{goal} with {' and '.join(limits)}" if limits else goal

    def _json(self) -> Any:
        return self.to_dict()

    def view(self, most: int | None = None) -> View:
        size = self._basis.outcome.size_text(self.rows)
        if self.dropped:
            size += f", {count_text(self.dropped)} dropped"
        if not self:
            return View(
                (), (), above=[f"{self.heading}: {self.reason}", f"{self.aim_text}, {size}"]
            )
        counts = [("flagged", self.tp, self.fp), ("not flagged", self.fn, self.tn)]
        rows = [[name, *map(count_text, (one, other, one + other))] for name, one, other in counts]
        metrics = [
            [
                name,
                share_text(part / whole),
                " to ".join(map(share_text, wilson(part, whole) or ())),
            ]
            for name, part, whole in (
                ("precision", self.tp, self.flagged),
                ("recall", self.tp, self.tp + self.fn),
                ("specificity", self.tn, self.tn + self.fp),
            )
            if whole
        ]
        below = []
        if self.spread:
            below.append(f"Spread of the cut (an estimate, from resampling): {self.spread_text}")
        if self.cost_of_nothing is not None:
            below.append(f"Flagging nothing would cost {number_text(self.cost_of_nothing)}.")
        above = [self.heading, f"{self.aim_text}: {self.value_text()}; {size}"]
        details = View(["", "value", "95% interval"], metrics, below=below)
        return View(["", self.event_text, "others", "all"], rows, above=above, details=[details])


def cutoff_frame(cutoffs: list[Cutoff]) -> "pl.DataFrame":
    import polars as pl

    from streamsplit.results.frames import frame_of, group_series, mixed_series

    def fields(*names: str, dtype: Any = None) -> list[pl.Series]:
        return [pl.Series(name, [getattr(c, name) for c in cutoffs], dtype) for name in names]

    alerts = [cutoff.alert for cutoff in cutoffs]
    ends = {end: [getattr(alert, end) for alert in alerts] for end in _ENDS}
    intervals = []
    for i, side in enumerate(("low", "high")):
        ends[f"spread_{side}"] = [alert.spread[i] if alert.spread else None for alert in alerts]
        for name in ("precision", "recall"):
            values = [(getattr(c, f"{name}_interval") or [None, None])[i] for c in cutoffs]
            intervals.append(pl.Series(f"{name}_{side}", values, pl.Float64))
    return frame_of(
        [
            *group_series([alert.group or Group() for alert in alerts]),
            *fields("feature", "kind", "direction", "objective"),
            *(
                mixed_series(name, [(alerts[0].column.type, v) for v in values])
                for name, values in ends.items()
            ),
            *fields("value", dtype=pl.Float64),
            *fields("tp", "fp", "fn", "tn", "flagged"),
            *fields("precision", "recall", "specificity", dtype=pl.Float64),
            *sorted(intervals, key=lambda series: series.name[0]),
            *fields("sql", "reason", dtype=pl.String),
        ]
    )
