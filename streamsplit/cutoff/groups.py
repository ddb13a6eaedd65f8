"""One cut-off for each group, as one model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from streamsplit.check.reference import Reference
from streamsplit.check.result import Checks
from streamsplit.cutoff.file import CUTOFF
from streamsplit.cutoff.finding import PARTS, RivalCut
from streamsplit.cutoff.groups_text import groups_view
from streamsplit.cutoff.model import Cutoff, added_columns, cutoff_frame
from streamsplit.cutoff.policy_text import as_finding
from streamsplit.cutoff.reference import cutoff_reference
from streamsplit.cutoff.text import objective_name, review_text, rule_text, spread_text, value_text
from streamsplit.display.figures import count_text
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
from streamsplit.values.conditions import (
    Condition,
    CutLookup,
    Route,
    by_cuts,
    by_group,
    equal_to,
    first_passed,
)
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Column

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
                c.finding.sharing,
                bool(c.finding.best),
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
    def exact(self) -> bool:
        """Whether the cuts are proved best. Only those of a shared budget may not be."""
        return all(cutoff.exact for cutoff in self)

    @property
    def one_cut(self) -> RivalCut | None:
        """With a shared budget: the best that one threshold for all the groups can do."""
        return self[0].one_cut if self and self[0].finding.sharing else None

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
        if self[0].finding.band:
            onward = {
                _group(c).keys: c.finding.route(c.finding.parts * i) for i, c in enumerate(self)
            }
            return by_group(self._columns(), onward)
        cuts = [cutoff.finding.group_cut(PARTS * i) for i, cutoff in enumerate(self)]
        return by_cuts(CutLookup(self._columns(), self[0].finding.column, tuple(cuts)))

    def outputs(self) -> list[AddedColumn]:
        return added_columns(self, self._route())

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
        references = [
            cutoff_reference(c.finding, c.fit_info.outcome, route, c.finding.parts * i)
            for i, c in enumerate(self)
            if c
        ]
        options = self[0].finding.options
        if not (options.is_shared and (most := options.max_flagged)):
            return references
        rows = options.rows_read or sum(c.rows + c.dropped * options.drop_missing for c in self)
        share = most.amount if most.is_share else most.amount / (rows or 1)
        return [replace(reference, shared_budget=share) for reference in references]

    def _predicate(self, dialect: Dialect) -> str:
        """Gives each group a line."""
        if self and self[0].finding.band:
            return self.outputs()[0].sql(dialect)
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

        first = self[0].finding
        bars = [
            Bar(self._name_of(c), (c.tp + c.fp if first.sharing else c.value) or 0, _note(c))
            for c in self
        ]
        title = f"{self._heading()}, with their spreads"
        measure = objective_name(first.options)
        if first.sharing:
            title = f"{self._heading()}, which share one budget"
            measure = f"{self.fit_info.outcome.size_word} flagged"
        elif first.band or first.best:
            title = f"{self._heading()}, " + ("with reviews" if first.band else "beside the best")
        return draw_bars(bars, title, measure, path, ax)

    def _view(self, most: int | None) -> View:
        if not self:
            return View((), ())
        return groups_view([cutoff.finding for cutoff in self], self._heading(), most)


def _note(cutoff: Cutoff) -> str:
    """Returns what stands beside a group's bar."""
    finding = cutoff.finding
    if finding.band:
        return f"decline {cutoff.rule}; review {review_text(finding)}"
    if finding.best:
        best = as_finding(finding, finding.best, finding.confusion)
        return f"best: {rule_text(best)} ({value_text(best)})"
    if finding.sharing:
        return f"{cutoff.rule} (catches {count_text(cutoff.tp)})"
    return f"{cutoff.rule} ({spread_text(finding)})" if cutoff.spread else cutoff.rule
