"""A few rules, any of which flags a row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from streamsplit.check.reference import Reference
from streamsplit.cutoff.flagging import FlaggingFigures
from streamsplit.display.view import View
from streamsplit.errors import UsageError
from streamsplit.model.contract import FlagModel
from streamsplit.modelfile.fields import encoded
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike
from streamsplit.predict.columns import AddedColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.rules.file import RULES, RulesFields, read_rules, rule_fields, rules_fields
from streamsplit.rules.finding import RulesFinding
from streamsplit.rules.reference import rules_reference, unseen_rows
from streamsplit.rules.text import rule_lines, rules_view
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import BOOLEAN, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Rule:
    """One rule, with the fields of its JSON. `added_` is what no earlier rule flags."""

    sql: str
    words: str
    rows: float
    events: float
    precision: float
    interval: list[float]
    lift: float
    added_rows: float
    added_events: float
    conditions: list[dict[str, Any]]


class Rules(FlagModel, FlaggingFigures):
    """Rules that flag rows, with the fields of their JSON as attributes.

    It is falsy if there are none: no rule beats chance, or the limits cannot be met.
    """

    model_kind = RULES
    exact = False
    """The counts are exact, and the choice of rules is a search."""

    def __init__(self, finding: RulesFinding, fit_info: FitInfo) -> None:
        self.finding = finding
        self._fit_info = fit_info
        outcome = fit_info.outcome
        described = (encoded(rule_fields(finding, rule, fit_info)) for rule in finding.rules)
        self.rules = [
            Rule(**{name: one[name] for name in Rule.__annotations__}) for one in described
        ]
        self.target = outcome.column.name
        self.positive = outcome.values[finding.event]
        self.classes: list[Any] = list(outcome.values)
        self.features = [column.name for column in finding.columns]
        self.reason = finding.reason
        self.sql = self._predicate(fit_info.dialect) or None
        FlaggingFigures.__init__(self, finding)

    @property
    def fit_info(self) -> FitInfo:
        return self._fit_info

    def __bool__(self) -> bool:
        return bool(self.rules)

    @property
    def unusable(self) -> str | None:
        return self.reason and f"there are no rules to apply: {self.reason}"

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        return cls(read_rules(fields, fit_info), fit_info)

    def _fields(self) -> RulesFields:
        return rules_fields(self.finding, self._fit_info, self.sql)

    def _check_usable(self) -> None:
        if self.unusable:
            raise UsageError(self.unusable)

    def outputs(self) -> list[AddedColumn]:
        self._check_usable()
        route = self.finding.route()
        count = len(self.rules)
        return [
            AddedColumn("flagged", route, BOOLEAN, [True] * count + [False]),
            AddedColumn("rule", route, ValueType("integer", 32), [*range(count), None]),
        ]

    def _predicate(self, dialect: Dialect) -> str:
        if self.unusable:
            return ""
        tests = [f"({dialect.all_of(rule.tests)})" for rule in self.finding.rules]
        # In brackets, so that it can stand beside an AND.
        return "(" + "\n OR ".join(tests) + ")" if len(tests) > 1 else "".join(tests) or "1 = 0"

    def _text(self, form: str) -> str:
        if form not in ("rules", "words"):
            return super()._text(form)
        dialect = self._fit_info.dialect
        rules = [rule.words for rule in self.rules]
        if form == "rules":
            rules = [dialect.all_of(rule.tests, one_line=True) for rule in self.finding.rules]
        return rule_lines(self.finding, self._fit_info.outcome, rules)

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        from streamsplit.display.frames import frame_of, interval_series

        size = pl.Int64 if isinstance(self.rows, int) else pl.Float64

        def fields(dtype: Any, *names: str) -> list[pl.Series]:
            return [pl.Series(n, [getattr(rule, n) for rule in self.rules], dtype) for n in names]

        return frame_of(
            [
                pl.Series("rule", range(len(self.rules)), pl.Int64),
                *fields(pl.String, "words"),
                *fields(size, "rows", "events"),
                *fields(pl.Float64, "precision"),
                *interval_series("precision", [rule.interval for rule in self.rules]),
                *fields(pl.Float64, "lift"),
                *fields(size, "added_rows", "added_events"),
                *fields(pl.String, "sql"),
            ]
        )

    def unseen_rows(self) -> list[UnseenRows]:
        unseen = unseen_rows(self.finding)
        return [unseen] if unseen.columns else []

    def references(self) -> list[Reference]:
        self._check_usable()
        return [rules_reference(self.finding, self._fit_info.outcome)]

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the events and false alarms that each rule adds."""
        from streamsplit.rules.plot import plot_rules

        return plot_rules(self.finding, self._fit_info.outcome, path, ax)

    def _view(self, most: int | None) -> View:
        return rules_view(self.finding, self._fit_info.outcome, bool(self.holdout))
