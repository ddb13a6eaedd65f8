"""A split, and a list of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamsplit.options import PathLike
from streamsplit.results.classes import Classes, Group
from streamsplit.results.question import Question, in_words
from streamsplit.results.result import Result, chosen_dialect
from streamsplit.results.view import (
    View,
    class_cells,
    class_headers,
    count_text,
    gain_header,
    gain_text,
    score_text,
)
from streamsplit.search.criteria import Criterion
from streamsplit.values.dialects import Dialect
from streamsplit.values.public import to_json, to_python
from streamsplit.values.text import harmless

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

_ENDS = ("threshold", "lower", "upper")


@dataclass(frozen=True)
class Verdict:
    """How good a question is, and on which rows."""

    criterion: Criterion
    gain: float
    score: float
    rows: float
    dropped: float
    exact: bool = True
    reason: str | None = None


@dataclass(frozen=True)
class Branch:
    sql: str
    """True for exactly the rows that `counts` counts."""
    counts: list[float]
    categories: list[Any] | None = None

    @property
    def rows(self) -> float:
        return sum(self.counts)


@dataclass(frozen=True, repr=False)
class Split(Result):
    """The best question about one feature. It is falsy if there is none."""

    feature: str
    kind: str
    criterion: str
    threshold: Any
    lower: Any
    upper: Any
    missing: str | None
    gain: float
    score: float
    exact: bool
    classes: list[Any]
    rows: float
    dropped: float
    branches: list[Branch]
    reason: str | None
    group: dict[str, Any] | None
    _question: Question = field(compare=False)
    _criterion: Criterion = field(compare=False)
    _classes: Classes = field(compare=False)
    _dialect: Dialect = field(compare=False)
    _group: Group = field(compare=False)

    def __bool__(self) -> bool:
        return self.kind != "none"

    def to_dict(self) -> dict[str, Any]:
        """The fields of `--format json`."""
        question, kind = self._question, self._question.column.type
        branches: list[dict[str, Any]] = [
            {"sql": branch.sql, "counts": list(branch.counts)} for branch in self.branches
        ]
        for branch, names in zip(branches, question.categories, strict=False):
            branch["categories"] = [to_json(kind, name) for name in names]
        return {
            **({} if self.group is None else {"group": self._group.json}),
            **{name: getattr(self, name) for name in ("feature", "kind", "criterion")},
            **{name: to_json(kind, getattr(question, name)) for name in _ENDS},
            **{name: getattr(self, name) for name in ("missing", "gain", "score", "exact")},
            "classes": list(self._classes.json),
            "rows": self.rows,
            "dropped": self.dropped,
            "branches": branches,
            **({} if self else {"reason": self.reason}),
        }

    def to_sql(self, dialect: str | None = None) -> str:
        """Each branch's predicate on a line of its own, with the group's if there is one."""
        spelling = chosen_dialect(dialect, self._dialect)
        tests = self._question.conditions
        return "\n".join(spelling.all_of([*self._group.conditions, test]) for test in tests)

    def to_polars(self) -> "pl.DataFrame":
        return _frame([self])

    def _json(self) -> Any:
        return self.to_dict()

    def _text(self, form: str) -> str:
        return self.to_sql() if form == "sql" else super()._text(form)

    def _view(self, most: int | None = None) -> View:
        used = f"{count_text(self.rows)} rows" + f", {count_text(self.dropped)} dropped" * bool(
            self.dropped
        )
        if not self:
            return View((), (), above=[f"No split on {self.feature}: {self.reason}", used])
        question = self._question
        ratio = f"gain ratio {score_text(self.score)}, " * (self.criterion == "gain-ratio")
        above = [
            question.text,
            f"{ratio}{gain_text(self._criterion, self.gain)}, {used}",
        ]
        rows = [
            [in_words(test), *class_cells(self._classes, counts)]
            for test, counts in zip(question.seen[:most], question.counts, strict=False)
        ]
        return View(
            ["branch", *class_headers(self._classes)], rows, above=above, below=_caveats([self])
        )

    def __repr__(self) -> str:
        group = "".join(
            f"{c.name}={t}: " for c, t in zip(self._group.columns, self._group.texts, strict=True)
        )
        if not self:
            return harmless(f"Split({group}none on {self.feature}, {self.reason})")
        counts = [branch.counts for branch in self.branches]
        shown = f", counts={counts}" if len(counts) * len(self.classes) <= 12 else ""
        return harmless(f"Split({group}{self._question.text}, gain={score_text(self.gain)}{shown})")


def make_split(
    question: Question,
    verdict: Verdict,
    classes: Classes,
    dialect: Dialect,
    group: Group | None = None,
) -> Split:
    kind = question.column.type
    threshold, lower, upper = to_python(kind, question.threshold, question.lower, question.upper)
    categories = [to_python(kind, *names) for names in question.categories]
    branches = [
        Branch(dialect.predicate(test), list(counts), categories[i] if categories else None)
        for i, (test, counts) in enumerate(zip(question.conditions, question.counts, strict=True))
    ]
    return Split(
        feature=question.column.name,
        kind=question.kind,
        criterion=verdict.criterion.name,
        threshold=threshold,
        lower=lower,
        upper=upper,
        missing=question.missing,
        gain=verdict.gain,
        score=verdict.score,
        exact=verdict.exact,
        classes=list(classes.values),
        rows=verdict.rows,
        dropped=verdict.dropped,
        branches=branches,
        reason=verdict.reason,
        group=group.values if group else None,
        _question=question,
        _criterion=verdict.criterion,
        _classes=classes,
        _dialect=dialect,
        _group=group or Group(),
    )


class Splits(Result, list[Split]):
    """A list of splits: one for each feature, or for each group."""

    def to_dicts(self) -> list[dict[str, Any]]:
        return [split.to_dict() for split in self]

    def to_sql(self, dialect: str | None = None) -> str:
        return "\n".join(split.to_sql(dialect) for split in self if split)

    def to_polars(self) -> "pl.DataFrame":
        return _frame(self)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """A bar chart of the scores, also saved to `path` if one is given."""
        from streamsplit.results.plots import plot_splits

        return plot_splits(self, path)

    def _json(self) -> Any:
        return self.to_dicts()

    def _text(self, form: str) -> str:
        return self.to_sql() if form == "sql" else super()._text(form)

    def _view(self, most: int | None = None) -> View:
        if not self:
            return View((), ())
        keys = [column.name for column in self[0]._group.columns] or ["feature"]
        ratio = self[0].criterion == "gain-ratio"
        headers = [
            *keys,
            *["gain ratio"] * ratio,
            gain_header(self[0]._criterion),
            "rows",
            "left",
            "right",
        ]
        rows = []
        for split in self[:most]:
            scores = [
                score_text(s if split else None) for s in [split.score] * ratio + [split.gain]
            ]
            two_way = len(split.branches) == 2
            sides = [count_text(branch.rows) for branch in split.branches] if two_way else ["", ""]
            question = (
                split._question.text + " *" * (not split.exact) if split else f"({split.reason})"
            )
            names = split._group.texts or [split.feature]
            rows.append([*names, *scores, count_text(split.rows), *sides, question])
        words = [*range(len(keys)), len(headers)]
        return View([*headers, "question"], rows, words, below=[f"* {c}" for c in _caveats(self)])


def _caveats(splits: Sequence[Split]) -> list[str]:
    inexact = not all(split.exact for split in splits)
    return ["not proved best: there are too many categories to try every subset"] * inexact


def _frame(splits: Sequence[Split]) -> "pl.DataFrame":
    import polars as pl

    from streamsplit.results.frames import frame_of, group_series, mixed_series

    def fields(*names: str) -> list[pl.Series]:
        return [pl.Series(name, [getattr(split, name) for split in splits]) for name in names]

    def text(name: str, cells: list[str | None]) -> pl.Series:
        return pl.Series(name, cells, pl.String)

    questions = [split._question for split in splits]
    pairs = [split.branches if len(split.branches) == 2 else None for split in splits]
    sides = list(enumerate(("left", "right")))
    return frame_of(
        [
            *group_series([split._group for split in splits]),
            *fields("feature", "kind", "criterion"),
            *(
                mixed_series(end, [(q.column.type, getattr(q, end)) for q in questions])
                for end in _ENDS
            ),
            text("missing", [split.missing for split in splits]),
            *fields("gain", "score", "exact", "rows", "dropped"),
            *(
                pl.Series(f"{side}_rows", [p[i].rows if p else None for p in pairs])
                for i, side in sides
            ),
            *(text(f"{side}_sql", [p[i].sql if p else None for p in pairs]) for i, side in sides),
            text("reason", [split.reason for split in splits]),
        ]
    )
