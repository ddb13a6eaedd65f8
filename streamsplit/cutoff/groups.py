"""One cut-off for each group, as one model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streamsplit.cutoff.model import FLAGS, PARTS, Cutoff, cutoff_frame
from streamsplit.cutoff.text import objective_name, options_text, spread_text, value_text
from streamsplit.display.figures import count_text, share_text
from streamsplit.display.outcomes import Group
from streamsplit.display.result import ResultList
from streamsplit.display.view import View
from streamsplit.errors import UsageError
from streamsplit.model.contract import Model
from streamsplit.model.fields import require
from streamsplit.model.parts import AddedColumn, Baseline, Basis, refuse_for_sql, refuse_value
from streamsplit.options import BinValue, ModelValue, PathLike
from streamsplit.values.conditions import Route, by_group
from streamsplit.values.other_dialects import chosen_dialect
from streamsplit.values.types import BOOLEAN

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _group(cutoff: Cutoff) -> Group:
    return cutoff.finding.group or Group()


class Cutoffs(ResultList[Cutoff], Model):
    """A list, sorted by group. A row of a group that has no cut-off is neither flagged nor not."""

    __hash__ = None  # type: ignore[assignment]

    @property
    def basis(self) -> Basis:
        if not self:
            raise UsageError("there is no cut-off in this list")
        return self[0].basis

    @staticmethod
    def from_dicts(entries: list[Any]) -> "Cutoffs":
        cutoffs = Cutoffs(map(Cutoff.from_dict, entries))
        shared = [
            (
                c.finding.column,
                c.finding.event,
                c.finding.options,
                _group(c).columns,
                c.basis.fields(),
            )
            for c in cutoffs
        ]
        require(
            shared and shared.count(shared[0]) == len(shared), "its cut-offs are not of one model"
        )
        require(len(set(map(_group, cutoffs))) == len(cutoffs), "a group has two cut-offs")
        return cutoffs

    def to_dict(self) -> list[dict[str, Any]]:
        return self.to_dicts()

    def _name_of(self, entry: Cutoff) -> str:
        return ", ".join(_group(entry).texts)

    def _route(self) -> Route:
        onward = {_group(c).keys: c.route(PARTS * i) for i, c in enumerate(self) if c}
        if not onward:
            raise UsageError("there is no cut-off to apply: no group can meet the limits")
        return by_group(_group(self[0]).columns, onward)

    def added_columns(self, value: BinValue | None) -> list[AddedColumn]:
        refuse_value(value, "a cut-off")
        return [AddedColumn("flagged", self._route(), BOOLEAN, FLAGS * len(self))]

    def comparisons(self) -> list[Baseline]:
        route = self._route()
        return [
            replace(cutoff.comparisons()[0], route=route, first=PARTS * i, group=_group(cutoff))
            for i, cutoff in enumerate(self)
            if cutoff
        ]

    def to_sql(
        self, dialect: str | None = None, value: ModelValue | None = None, positive: Any = None
    ) -> str:
        """One predicate that is true for the flagged rows, with a line for each group."""
        refuse_for_sql(value=value, positive=positive)
        spelling = chosen_dialect(dialect, self.basis.dialect)
        return "\nOR ".join(
            f"({spelling.all_of([*_group(c).conditions, c.finding.test()])})" for c in self if c
        )

    def to_expr(self, value: ModelValue | None = None, positive: Any = None) -> "pl.Expr":
        """The column that `predict` adds, as a polars expression."""
        refuse_for_sql(value=value, positive=positive)
        return self.added_columns(None)[0].expr()

    def to_polars(self) -> "pl.DataFrame":
        return cutoff_frame(self)

    def _heading(self) -> str:
        return f"Cut-offs for {self.basis.outcome.class_names[self[0].finding.event]}"

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """A bar for each group's objective, with its rule."""
        from streamsplit.display.bars import Bar, draw_bars

        bars = [
            Bar(
                ", ".join(_group(c).texts),
                c.value or 0,
                f"{c.rule} ({spread_text(c.finding)})" if c.spread else c.rule,
            )
            for c in self
        ]
        return draw_bars(
            bars,
            f"{self._heading()}, with their spreads",
            objective_name(self[0].finding.options),
            path,
            ax,
        )

    def view(self, most: int | None = None) -> View:
        if not self:
            return View((), ())
        first = self[0]
        keys = _group(self[0]).names
        has_value = first.objective not in ("precision", "recall")
        rows = [
            [
                *_group(c).texts,
                c.rule,
                spread_text(c.finding),
                *([value_text(c.finding)] if has_value else []),
                *map(count_text, (c.flagged, c.tp, c.fn)),
                *map(share_text, (c.precision, c.recall) if c else (None, None)),
            ]
            for c in self[:most]
        ]
        headers = [
            *keys,
            "flag",
            "spread (estimate)",
            *([objective_name(first.finding.options)] if has_value else []),
        ]
        headers += ["flagged", "caught", "missed", "precision", "recall"]
        above = [self._heading(), options_text(first.finding.options)]
        below = [f"{', '.join(_group(c).texts)}: {c.reason}" for c in self[:most] if not c]
        return View(
            headers,
            rows,
            range(len(keys) + 2),
            above,
            below,
            optional=[len(headers) - 3, len(headers) - 4],
        )
