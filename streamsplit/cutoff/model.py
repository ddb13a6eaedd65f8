"""A cut-off that flags rows on one side of a threshold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from streamsplit.check.reference import Reference
from streamsplit.cutoff.file import CUTOFF, CutoffFields, cutoff_fields, format_of, read_cutoff
from streamsplit.cutoff.finding import ACTIONS, FLAGS, CutoffFinding, RivalCut
from streamsplit.cutoff.flagging import FlaggingFigures
from streamsplit.cutoff.policy_fields import ENDS
from streamsplit.cutoff.policy_text import policy_view
from streamsplit.cutoff.reference import cutoff_reference
from streamsplit.cutoff.text import rule_text
from streamsplit.display.outcomes import Group
from streamsplit.display.view import View
from streamsplit.errors import UsageError
from streamsplit.model.contract import FlagModel
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike
from streamsplit.predict.columns import AddedColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.values.conditions import Condition, Fork, Route, first_passed
from streamsplit.values.dialects import Dialect
from streamsplit.values.public import to_python
from streamsplit.values.types import BOOLEAN, TEXT, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Cutoff(FlagModel, FlaggingFigures):
    """A threshold for flagging rows, with the fields of its JSON as attributes.

    It is falsy if the limits cannot be met.
    """

    model_kind = CUTOFF

    def __init__(self, finding: CutoffFinding, fit_info: FitInfo) -> None:
        self.finding = finding
        self._fit_info = fit_info
        value_type = finding.column.type
        outcome = fit_info.outcome
        self.feature = finding.column.name
        self.target = outcome.column.name
        self.positive = outcome.values[finding.event]
        self.classes: list[Any] = list(outcome.values)
        self.kind = finding.kind
        self.direction = finding.direction
        self.reason = finding.reason
        self.threshold, self.lower, self.upper = to_python(
            value_type, finding.threshold, finding.lower, finding.upper
        )
        FlaggingFigures.__init__(self, finding)
        self.spread = to_python(value_type, *finding.spread) if finding.spread else None
        self.group = finding.group.values if finding.group else None
        self.flagged_of_all = finding.flagged_of_all
        self.best = _for_users(value_type, finding.best)
        """If the threshold was given: the cut that the search would give."""
        self.limits_met = finding.limits_met
        self.one_cut = _for_users(value_type, finding.one_cut)
        """With a shared budget or a band for review: the best that one threshold can do."""
        self.exact = finding.sharing.exact if finding.sharing else True
        band = finding.band
        [self.review_threshold] = to_python(value_type, band.threshold if band else None)
        self.reviewed = band.rows if band else None
        self.sql = self._predicate(fit_info.dialect) or None

    @property
    def fit_info(self) -> FitInfo:
        return self._fit_info

    def __bool__(self) -> bool:
        return self.kind != "none"

    @property
    def unusable(self) -> str | None:
        return None if self else f"there is no cut-off to apply: {self.reason}"

    @property
    def rule(self) -> str:
        """The rule that flags rows, for a person to read."""
        return rule_text(self.finding)

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        return cls(read_cutoff(fields, fit_info), fit_info)

    @property
    def _format(self) -> int:
        return format_of(self.finding)

    def _fields(self) -> CutoffFields:
        return cutoff_fields(self.finding, self._fit_info, self.sql)

    def _route(self) -> Fork:
        if self.unusable:
            raise UsageError(self.unusable)
        return self.finding.route()

    def outputs(self) -> list[AddedColumn]:
        return added_columns([self], self._route())

    def _predicate(self, dialect: Dialect) -> str:
        if self.finding.band:
            return self.outputs()[0].sql(dialect)
        return dialect.predicate(self.finding.test()) if self else ""

    def to_polars(self) -> "pl.DataFrame":
        return cutoff_frame([self])

    def unseen_rows(self) -> list[UnseenRows]:
        if self.finding.missing_share != 0:
            return []
        column = self.finding.column
        return [UnseenRows(first_passed([Condition.only_missing(column)], [0]), {0: column})]

    def references(self) -> list[Reference]:
        return [cutoff_reference(self.finding, self._fit_info.outcome, self._route(), 0)]

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the objective, precision and recall along the feature, with the cut and spread.

        A loaded cut-off knows no other threshold, and shows its two sides instead.
        """
        from streamsplit.cutoff.plot import plot_cutoff

        return plot_cutoff(self.finding, self._fit_info.outcome, path, ax)

    def _view(self, most: int | None) -> View:
        return policy_view(self.finding, self._fit_info.outcome)


def _for_users(value_type: ValueType, rival: RivalCut | None) -> RivalCut | None:
    if rival is None:
        return None
    threshold, lower, upper = to_python(value_type, rival.threshold, rival.lower, rival.upper)
    spread = rival.spread and to_python(value_type, *rival.spread)
    return replace(rival, threshold=threshold, lower=lower, upper=upper, spread=spread)


def added_columns(cutoffs: Sequence[Cutoff], route: Route) -> list[AddedColumn]:
    """Lists the columns of cut-offs whose parts the route numbers one after another."""
    first = cutoffs[0].finding
    flags = [flagged if cutoff else None for cutoff in cutoffs for flagged in FLAGS[: first.parts]]
    actions = [AddedColumn("action", route, TEXT, ACTIONS * len(cutoffs))] if first.band else []
    return [*actions, AddedColumn("flagged", route, BOOLEAN, flags)]


def cutoff_frame(cutoffs: list[Cutoff]) -> "pl.DataFrame":
    import polars as pl

    from streamsplit.display.frames import frame_of, group_series, interval_series, mixed_series

    def fields(*names: str, dtype: Any = None) -> list[pl.Series]:
        return [pl.Series(name, [getattr(c, name) for c in cutoffs], dtype) for name in names]

    findings = [cutoff.finding for cutoff in cutoffs]
    ends = {end: [getattr(finding, end) for finding in findings] for end in ENDS}
    for i, side in enumerate(("low", "high")):
        ends[f"spread_{side}"] = [
            finding.spread[i] if finding.spread else None for finding in findings
        ]

    def thresholds(name: str, values: list[Any]) -> pl.Series:
        return mixed_series(name, [(findings[0].column.type, value) for value in values])

    of_policy = []
    if bands := [finding.band for finding in findings if finding.band]:
        of_policy += [
            thresholds("review_threshold", [b.threshold for b in bands]),
            *fields("reviewed"),
        ]
    for name in ("best", "one_cut"):
        if rivals := [rival for finding in findings if (rival := getattr(finding, name))]:
            of_policy.append(thresholds(f"{name}_threshold", [r.threshold for r in rivals]))
            of_policy.append(pl.Series(f"{name}_value", [r.value for r in rivals], pl.Float64))
    if any(finding.sharing for finding in findings):
        of_policy += fields("exact")
    return frame_of(
        [
            *group_series([finding.group or Group() for finding in findings]),
            *fields("feature", "kind", "direction", "objective"),
            *(thresholds(name, values) for name, values in ends.items()),
            *fields("value", dtype=pl.Float64),
            *fields("tp", "fp", "fn", "tn", "flagged"),
            *fields("precision", "recall", "specificity", dtype=pl.Float64),
            *interval_series("precision", [cutoff.precision_interval for cutoff in cutoffs]),
            *interval_series("recall", [cutoff.recall_interval for cutoff in cutoffs]),
            *fields("sql", "reason", dtype=pl.String),
            *of_policy,
        ]
    )
