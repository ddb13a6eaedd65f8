"""A split, and a list of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamsplit.databases.dialects import chosen_dialect
from streamsplit.display.figures import count_text, gain_header, gain_text, score_text
from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.display.result import PlottedResult, Result, ResultList
from streamsplit.display.view import View
from streamsplit.display.words import in_words
from streamsplit.options import PathLike
from streamsplit.search.criteria import Criterion
from streamsplit.search.two_way import SplitKind
from streamsplit.split.question import Question
from streamsplit.values.dialects import Dialect
from streamsplit.values.public import to_json, to_python
from streamsplit.values.text import harmless

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ENDS = ("threshold", "lower", "upper")
_NOT_PROVED = "not proved best: there are too many categories to try every subset"
_GAINS_NOTHING = "gains nothing"


@dataclass(frozen=True, kw_only=True)
class SplitFinding:
    """All that is known of a split, in the library's own terms."""

    question: Question
    tallies: list[Tally]
    """The tally of each branch."""
    criterion: Criterion
    gain: float
    score: float
    rows: float
    dropped: float
    exact: bool = True
    reason: str | None = None
    outcome: Outcome
    dialect: Dialect
    group: Group | None = None


@dataclass(frozen=True)
class Branch:
    """One side of a split, with the rows that take it."""

    sql: str
    """A predicate that is true for exactly the rows that the branch counts."""
    counts: list[float]
    """The count of each class; empty for a numeric target, which has `mean` and `std` instead."""
    categories: list[Any] | None = None
    rows: float = 0
    mean: float | None = None
    std: float | None = None

    def __post_init__(self) -> None:
        if self.counts:
            object.__setattr__(self, "rows", sum(self.counts))


@dataclass(frozen=True, repr=False)
class Split(Result):
    """The best question about one feature. It is falsy if there is none."""

    feature: str
    kind: SplitKind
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
    finding: SplitFinding = field(compare=False)
    """All that the search found, for the library's own use."""

    @staticmethod
    def of(finding: SplitFinding) -> "Split":
        question = finding.question
        value_type = finding.question.column.type
        threshold, lower, upper = to_python(
            value_type, question.threshold, question.lower, question.upper
        )
        categories = [to_python(value_type, *names) for names in question.categories]
        branches = [
            Branch(
                finding.dialect.predicate(test),
                counts=tally.counts,
                categories=categories[i] if categories else None,
                rows=tally.rows,
                mean=tally.mean,
                std=tally.std,
            )
            for i, (test, tally) in enumerate(
                zip(question.conditions, finding.tallies, strict=True)
            )
        ]
        return Split(
            feature=question.column.name,
            kind=question.kind,
            criterion=finding.criterion.name,
            threshold=threshold,
            lower=lower,
            upper=upper,
            missing=question.missing,
            gain=finding.gain,
            score=finding.score,
            exact=finding.exact,
            classes=list(finding.outcome.values),
            rows=finding.rows,
            dropped=finding.dropped,
            branches=branches,
            reason=finding.reason,
            group=finding.group.values if finding.group else None,
            finding=finding,
        )

    def __bool__(self) -> bool:
        return self.kind != "none"

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields of `--format json`."""
        finding = self.finding
        question = self.finding.question
        value_type = question.column.type
        branches: list[dict[str, Any]] = [
            {"sql": branch.sql, **finding.outcome.fields(tally)}
            for branch, tally in zip(self.branches, finding.tallies, strict=True)
        ]
        for branch, names in zip(branches, question.categories, strict=False):
            branch["categories"] = [to_json(value_type, name) for name in names]
        return {
            **({"group": finding.group.json} if finding.group else {}),
            "feature": self.feature,
            "kind": self.kind,
            "criterion": self.criterion,
            "threshold": to_json(value_type, question.threshold),
            "lower": to_json(value_type, question.lower),
            "upper": to_json(value_type, question.upper),
            "missing": self.missing,
            "gain": self.gain,
            "score": self.score,
            "exact": self.exact,
            "classes": list(finding.outcome.json),
            "rows": self.rows,
            "dropped": self.dropped,
            "branches": branches,
            **({} if self else {"reason": self.reason}),
        }

    def to_sql(self, dialect: str | None = None) -> str:
        """Returns each branch's predicate on a line of its own, with the group's if it has one."""
        return Splits([self]).to_sql(dialect)

    def to_polars(self) -> "pl.DataFrame":
        return Splits([self]).to_polars()

    def _json(self) -> Any:
        return self.to_dict()

    def _text(self, form: str) -> str:
        return self.to_sql() if form == "sql" else super()._text(form)

    def view(self, most: int | None = None) -> View:
        finding = self.finding
        outcome = self.finding.outcome
        used = outcome.size_text(self.rows)
        if self.dropped:
            used += f", {count_text(self.dropped)} dropped"
        if not self:
            return View((), (), above=[f"No split on {self.feature}: {self.reason}", used])
        gain = gain_text(finding.criterion, self.gain)
        if finding.criterion.is_ratio:
            gain = f"gain ratio {score_text(self.score)}, {gain}"
        rows = [
            [in_words(test), *outcome.cells(tally)]
            for test, tally in zip(finding.question.shown[:most], finding.tallies, strict=False)
        ]
        below = [] if self.exact else [_NOT_PROVED]
        if not self.gain:
            below.append(f"This split {_GAINS_NOTHING}: no question about {self.feature} does.")
        above = [finding.question.text, f"{gain}, {used}"]
        return View(["branch", *outcome.headers()], rows, above=above, below=below)

    def __repr__(self) -> str:
        group = "".join(
            f"{name}={value}: " for name, value in zip(*_labels(self), strict=True) if self.group
        )
        if not self:
            return harmless(f"Split({group}none on {self.feature}, {self.reason})")
        counts = [branch.counts for branch in self.branches]
        shown = ""
        if 0 < len(counts) * len(self.classes) <= 12:
            shown = f", counts={counts}"
        text = self.finding.question.text
        return harmless(f"Split({group}{text}, gain={score_text(self.gain)}{shown})")


def _labels(split: Split) -> tuple[list[str], list[str]]:
    """Returns what tells a split from the others in its list: headers, and its cells."""
    group = split.finding.group
    return (group.names, group.texts) if group else (["feature"], [split.feature])


class Splits(ResultList[Split], PlottedResult):
    """A list of splits: one for each feature, or for each group. `splits["age"]` finds one."""

    def _name_of(self, entry: Split) -> str:
        return ", ".join(_labels(entry)[1])

    def to_sql(self, dialect: str | None = None) -> str:
        """Returns each branch's predicate on a line of its own, with its group's if it has one."""
        if not self:
            return ""
        spelling = chosen_dialect(dialect, self[0].finding.dialect)
        return "\n".join(
            spelling.all_of([*(split.finding.group or Group()).conditions, test], one_line=True)
            for split in self
            for test in split.finding.question.conditions
        )

    def to_polars(self) -> "pl.DataFrame":
        return _frame(self)

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws a bar chart of the scores, on `ax` if one is given, and also saves to `path`."""
        from streamsplit.display.bars import Bar, draw_bars

        bars = [Bar(", ".join(_labels(s)[1]), s.score, s.finding.question.text) for s in self if s]
        title = ""
        measure = ""
        if self:
            criterion = self[0].finding.criterion
            measure = "gain ratio" if criterion.is_ratio else gain_header(criterion)
            title = f"Best splits of {self[0].finding.outcome.column.name}"
        return draw_bars(bars, title, measure, path, ax)

    def _text(self, form: str) -> str:
        return self.to_sql() if form == "sql" else super()._text(form)

    def view(self, most: int | None = None) -> View:
        if not self:
            return View((), ())
        keys = _labels(self[0])[0]
        first = self[0].finding
        scores = {"gain": gain_header(first.criterion)}
        if first.criterion.is_ratio:
            scores = {"score": "gain ratio", **scores}
        size = first.outcome.size_word
        rows = [
            [
                *_labels(split)[1],
                *(score_text(getattr(split, name) if split else None) for name in scores),
                *_question_cells(split),
            ]
            for split in self[:most]
        ]
        headers = [*keys, *scores.values(), "question", size, f"{size} if yes", "if yes", "if no"]
        below = [f'"if yes" and "if no" give {first.outcome.gist_name} on each side.']
        if not all(split.exact for split in self):
            below.append(f"* {_NOT_PROVED}")
        question = len(keys) + len(scores)
        optional = [question + 1, question + 2] if first.group else [question + 1, 0, question + 2]
        return View(headers, rows, [*range(len(keys)), question], below=below, optional=optional)


def _question_cells(split: Split) -> list[str]:
    finding = split.finding
    question = split.finding.question
    text = question.text if split else f"({split.reason})"
    if not split and not finding.group:
        text = f"({split.feature}: {split.reason})"
    if split and not split.gain:
        text += f" ({_GAINS_NOTHING})"
    if split and not split.exact:
        text += " *"
    if len(split.branches) != 2 or question.kind == "multiway":
        return [text, count_text(split.rows), "", "", ""]
    yes = finding.tallies[question.asked]
    no = finding.tallies[1 - question.asked]
    return [
        text,
        count_text(split.rows),
        count_text(yes.rows),
        *map(finding.outcome.gist, (yes, no)),
    ]


def _frame(splits: Sequence[Split]) -> "pl.DataFrame":
    import polars as pl

    from streamsplit.display.frames import frame_of, group_series, mixed_series

    def fields(*names: str) -> list[pl.Series]:
        return [pl.Series(name, [getattr(split, name) for split in splits]) for name in names]

    def sides(name: str, dtype: Any = None) -> list[pl.Series]:
        pairs = [split.branches if len(split.branches) == 2 else None for split in splits]
        return [
            pl.Series(f"{side}_{name}", [getattr(p[i], name) if p else None for p in pairs], dtype)
            for i, side in enumerate(("left", "right"))
        ]

    questions = [split.finding.question for split in splits]
    is_numeric = bool(splits) and splits[0].finding.criterion.numeric
    return frame_of(
        [
            *group_series([split.finding.group or Group() for split in splits]),
            *fields("feature", "kind", "criterion"),
            *(
                mixed_series(end, [(q.column.type, getattr(q, end)) for q in questions])
                for end in _ENDS
            ),
            pl.Series("missing", [split.missing for split in splits], pl.String),
            *fields("gain", "score", "exact", "rows", "dropped"),
            *sides("rows", fields("rows")[0].dtype),
            *sides("sql", pl.String),
            pl.Series("reason", [split.reason for split in splits], pl.String),
            *(sides("mean", pl.Float64) + sides("std", pl.Float64) if is_numeric else []),
        ]
    )
