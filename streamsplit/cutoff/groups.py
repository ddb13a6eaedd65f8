"""One cut-off for each group, as one model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from streamsplit.check.reference import Reference
from streamsplit.check.result import Checks
from streamsplit.cutoff.file import CUTOFF
from streamsplit.cutoff.finding import FLAGS, PARTS
from streamsplit.cutoff.model import Cutoff, cutoff_frame
from streamsplit.cutoff.reference import cutoff_reference
from streamsplit.cutoff.text import objective_name, options_text, spread_text, value_text
from streamsplit.display.figures import count_text, share_text
from streamsplit.display.outcomes import Group
from streamsplit.display.result import ResultList
from streamsplit.display.view import View
from streamsplit.errors import UsageError, warn
from streamsplit.model.contract import FlagModel
from streamsplit.modelfile.fields import encoded, require
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike
from streamsplit.predict.columns import AddedColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.stats.confusion import Confusion
from streamsplit.values.conditions import (
    Condition,
    CutLookup,
    Route,
    by_cuts,
    equal_to,
    first_passed,
)
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import BOOLEAN, Column

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_IN_A_CHAIN = 200
_OF_EACH_GROUP = ("row_weights", "effective_rows", "design_effect", "entity_rows")


def _group(cutoff: Cutoff) -> Group:
    return cutoff.finding.group or Group()


class Cutoffs(ResultList[Cutoff], FlagModel):
    """Cut-offs in a list, by group. A row of a group that has none is neither flagged nor not."""

    model_kind = CUTOFF

    __hash__ = None  # type: ignore[assignment]

    @property
    def fit_info(self) -> FitInfo:
        if not self:
            raise UsageError("there is no cut-off in this list")
        return self[0].fit_info

    @classmethod
    def from_dict(cls, fields: Any) -> Self:
        """Reads a list, in which each cut-off has its own header."""
        cutoffs = cls(map(Cutoff.from_dict, fields))
        shared = [
            (
                c.finding.column,
                c.finding.event,
                c.finding.options,
                _group(c).columns,
                encoded(c.fit_info.header(CUTOFF, 1)) | dict.fromkeys(_OF_EACH_GROUP),
            )
            for c in cutoffs
        ]
        require(
            shared and shared.count(shared[0]) == len(shared), "its cut-offs are not of one model"
        )
        require(len(set(map(_group, cutoffs))) == len(cutoffs), "a group has two cut-offs")
        cutoffs.made = cutoffs[0].made
        return cutoffs

    def to_dicts(self) -> list[dict[str, Any]]:
        """Returns the entries of `--format json`. Each has the `id` of the whole list."""
        provenance = self._provenance()
        return [content | provenance for content in self._content()]

    def to_dict(self) -> list[dict[str, Any]]:
        return self.to_dicts()

    def _content(self) -> list[dict[str, Any]]:
        return [cutoff._content() for cutoff in self]

    def _name_of(self, entry: Cutoff) -> str:
        return ", ".join(_group(entry).texts)

    @property
    def effective_rows(self) -> float | None:
        sizes = [cutoff.effective_rows for cutoff in self]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def unusable(self) -> str | None:
        return None if any(self) else "there is no cut-off to apply: no group can meet the limits"

    @property
    def holdout(self) -> Checks | None:
        """The checks on the held-out rows. Each cut-off keeps its own group's entry."""
        if not self or self[0].holdout is None:
            return None
        return Checks(entry for cutoff in self for entry in cutoff.holdout or ())

    @holdout.setter
    def holdout(self, checks: Checks | None) -> None:
        entries = {entry.of_group: [entry] for entry in checks or ()}
        for cutoff in self:
            cutoff.holdout = None if checks is None else Checks(entries.get(_group(cutoff), ()))

    def _columns(self) -> tuple[Column, ...]:
        """Returns the group columns, with the spellings of all the cut-offs' keys.

        In a file, each cut-off has the spellings of its own keys alone.
        """
        columns = []
        for same in zip(*(_group(cutoff).columns for cutoff in self), strict=True):
            distinct = {id(column.spellings): column.spellings for column in same}.values()
            spellings = {value: spelled for known in distinct for value, spelled in known.items()}
            columns.append(replace(same[0], spellings=spellings))
        return tuple(columns)

    def _route(self) -> Route:
        if self.unusable:
            raise UsageError(self.unusable)
        cuts = [cutoff.finding.group_cut(PARTS * i) for i, cutoff in enumerate(self)]
        return by_cuts(CutLookup(self._columns(), self[0].finding.column, tuple(cuts)))

    def outputs(self) -> list[AddedColumn]:
        flags = [flagged if cutoff else None for cutoff in self for flagged in FLAGS]
        return [AddedColumn("flagged", self._route(), BOOLEAN, flags)]

    def unseen_rows(self) -> list[UnseenRows]:
        tests = []
        for i, column in enumerate(self._columns()):
            keys = equal_to(column, list(dict.fromkeys(_group(c).keys[i] for c in self)))
            tests.append(Condition(column, not_among=keys.among or (), missing=not keys.missing))
        if all(cutoff.finding.missing_share == 0 for cutoff in self):
            tests.append(Condition.only_missing(self[0].finding.column))
        columns = dict(enumerate(test.column for test in tests))
        return [UnseenRows(first_passed(tests, list(columns)), columns)] if tests else []

    def references(self) -> list[Reference]:
        route = self._route()
        return [
            cutoff_reference(cutoff.finding, cutoff.fit_info.outcome, route, PARTS * i)
            for i, cutoff in enumerate(self)
            if cutoff
        ]

    def _predicate(self, dialect: Dialect) -> str:
        """Gives each group a line."""
        tests = [
            f"({dialect.all_of([*_group(c).conditions, c.finding.test()])})" for c in self if c
        ]
        # SQLite nests each OR in the one before, and refuses a depth of 1,000.
        while len(tests) > _MOST_IN_A_CHAIN:
            starts = range(0, len(tests), _MOST_IN_A_CHAIN)
            tests = ["(" + "\nOR ".join(tests[i : i + _MOST_IN_A_CHAIN]) + ")" for i in starts]
        sql = "\nOR ".join(tests)
        if problem := dialect.length_problem(sql):
            warn(f"{problem}; or load the cut-offs from Parquet or CSV and join them")
        return sql

    def to_polars(self) -> "pl.DataFrame":
        return cutoff_frame(self)

    def _heading(self) -> str:
        return f"Cut-offs for {self.fit_info.outcome.class_names[self[0].finding.event]}"

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws a bar for each group's objective, with its rule."""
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

    def _view(self, most: int | None) -> View:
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
        if len(self) > 1:
            sums: Any = {n: sum(getattr(c, n) for c in self) for n in ("tp", "fp", "fn", "tn")}
            total = Confusion(**sums)
            rows.append(
                [
                    "total",
                    *[""] * (len(keys) + 1 + has_value),
                    *map(count_text, (total.flagged, total.tp, total.fn)),
                    *map(share_text, (total.precision.value, total.recall.value)),
                ]
            )
        headers = [
            *keys,
            "flag",
            "spread (estimate)",
            *([objective_name(first.finding.options)] if has_value else []),
        ]
        headers += ["flagged", "caught", "missed", "precision", "recall"]
        above = [self._heading(), f"in each group: {options_text(first.finding.options)}"]
        below = [f"{', '.join(_group(c).texts)}: {c.reason}" for c in self[:most] if not c]
        return View(
            headers,
            rows,
            range(len(keys) + 2),
            above,
            below,
            optional=[len(headers) - 3, len(headers) - 4],
        )
