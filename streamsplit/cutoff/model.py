"""A cut-off that flags rows on one side of a threshold."""

from typing import TYPE_CHECKING, Any, Self

from streamsplit.check.reference import Reference
from streamsplit.cutoff.file import CUTOFF, CutoffFields, cutoff_fields, read_cutoff
from streamsplit.cutoff.finding import FLAGS, PARTS, CutoffFinding
from streamsplit.cutoff.flagging import FlaggingFigures
from streamsplit.cutoff.reference import cutoff_reference
from streamsplit.cutoff.text import cutoff_view, rule_text
from streamsplit.display.outcomes import Group
from streamsplit.display.view import View
from streamsplit.errors import UsageError
from streamsplit.model.contract import FlagModel
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike
from streamsplit.predict.columns import AddedColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.values.conditions import Condition, Fork, first_passed
from streamsplit.values.dialects import Dialect
from streamsplit.values.public import to_python
from streamsplit.values.types import BOOLEAN

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ENDS = ("threshold", "lower", "upper")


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
        self.sql = fit_info.dialect.predicate(finding.test()) if self else None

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

    def _fields(self) -> CutoffFields:
        return cutoff_fields(self.finding, self._fit_info, self.sql)

    def _route(self) -> Fork:
        if self.unusable:
            raise UsageError(self.unusable)
        column = self.finding.column
        flagged, not_flagged, lacking = range(PARTS)
        return Fork(
            (
                (Condition.only_missing(column), lacking),
                (self.finding.test(), flagged),
                (Condition(column), not_flagged),
            )
        )

    def outputs(self) -> list[AddedColumn]:
        return [AddedColumn("flagged", self._route(), BOOLEAN, FLAGS)]

    def _predicate(self, dialect: Dialect) -> str:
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
        return cutoff_view(self.finding, self._fit_info.outcome)


def cutoff_frame(cutoffs: list[Cutoff]) -> "pl.DataFrame":
    import polars as pl

    from streamsplit.display.frames import frame_of, group_series, interval_series, mixed_series

    def fields(*names: str, dtype: Any = None) -> list[pl.Series]:
        return [pl.Series(name, [getattr(c, name) for c in cutoffs], dtype) for name in names]

    findings = [cutoff.finding for cutoff in cutoffs]
    ends = {end: [getattr(finding, end) for finding in findings] for end in _ENDS}
    for i, side in enumerate(("low", "high")):
        ends[f"spread_{side}"] = [
            finding.spread[i] if finding.spread else None for finding in findings
        ]
    return frame_of(
        [
            *group_series([finding.group or Group() for finding in findings]),
            *fields("feature", "kind", "direction", "objective"),
            *(
                mixed_series(name, [(findings[0].column.type, v) for v in values])
                for name, values in ends.items()
            ),
            *fields("value", dtype=pl.Float64),
            *fields("tp", "fp", "fn", "tn", "flagged"),
            *fields("precision", "recall", "specificity", dtype=pl.Float64),
            *interval_series("precision", [cutoff.precision_interval for cutoff in cutoffs]),
            *interval_series("recall", [cutoff.recall_interval for cutoff in cutoffs]),
            *fields("sql", "reason", dtype=pl.String),
        ]
    )
