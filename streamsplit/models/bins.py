"""The bins of one feature, with their weight of evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from streamsplit.errors import UsageError
from streamsplit.options import PathLike
from streamsplit.results.classes import Classes, Counts
from streamsplit.results.question import in_words
from streamsplit.results.result import Result, check_choice, chosen_dialect
from streamsplit.results.view import View, count_text, score_text
from streamsplit.values.conditions import Condition, Fork
from streamsplit.values.dialects import Dialect
from streamsplit.values.public import to_json, to_python
from streamsplit.values.types import Column, Plain

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Bin:
    range: str
    sql: str
    counts: list[float]
    rows: float
    share: float
    event_rate: float
    woe: float | None
    """None unless there are exactly two classes."""
    iv: float | None


class Bins(Result):
    """`bins` runs from low to high. Missing values, if there are any, have the last."""

    def __init__(
        self,
        column: Column,
        cuts: Sequence[Plain],
        counts: list[Counts],
        missing: Counts | None,
        classes: Classes,
        event: int,
        dialect: Dialect,
    ) -> None:
        self._column, self._cuts, self._classes = column, cuts, classes
        self._event, self._dialect = event, dialect
        ends = list(pairwise([None, *cuts, None])) if counts else []
        self._tests = [Condition(column, above=low, at_most=high) for low, high in ends]
        if missing:
            self._tests.append(Condition.only_missing(column))
            counts = [*counts, missing]
        totals = [sum(of_class) for of_class in zip(*counts, strict=True)]
        self.feature: str = column.name
        self.classes: list[Any] = list(classes.values)
        self.positive: Any = classes.values[event]
        self.cuts: list[Any] = to_python(column.type, *cuts)
        self.bins: list[Bin] = [
            Bin(
                in_words(test),
                dialect.predicate(test),
                list(held),
                sum(held),
                sum(held) / sum(totals),
                held[event] / sum(held),
                *_evidence(held, totals, event),
            )
            for test, held in zip(self._tests, counts, strict=True)
        ]
        parts = [entry.iv for entry in self.bins if entry.iv is not None]
        self.iv: float | None = sum(parts) if parts else None

    def to_dict(self) -> dict[str, Any]:
        """The fields of `--format json`."""
        return {
            "feature": self.feature,
            "classes": list(self._classes.json),
            "positive": self._classes.json[self._event],
            "cuts": [to_json(self._column.type, cut) for cut in self._cuts],
            "bins": [dict(vars(entry)) for entry in self.bins],
            "iv": self.iv,
        }

    def to_sql(self, dialect: str | None = None, value: str = "bin") -> str:
        """A CASE expression for each row's position in `bins`, or with value="woe" its WoE."""
        spelling, outcomes = chosen_dialect(dialect, self._dialect), self._outcomes(value)
        spell: Any = spelling.double if value == "woe" else str
        return spelling.case(self._route(), lambda position: str(spell(outcomes[position])))

    def to_expr(self, value: str = "bin") -> "pl.Expr":
        """Like `to_sql`, as a polars expression."""
        import polars as pl

        from streamsplit.values.polars import by_name, pick, slot_of

        return pick(pl.Series(self._outcomes(value)), slot_of(self._route(), by_name)).alias(value)

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        from streamsplit.results.frames import count_series, frame_of, mixed_series

        kind = self._column.type
        return frame_of(
            [
                pl.Series("bin", range(len(self.bins))),
                pl.Series("range", [entry.range for entry in self.bins]),
                *(
                    mixed_series(end, [(kind, getattr(t, end)) for t in self._tests])
                    for end in ("above", "at_most")
                ),
                pl.Series("rows", [entry.rows for entry in self.bins]),
                *count_series(self._classes, [entry.counts for entry in self.bins]),
                *(
                    pl.Series(name, [getattr(entry, name) for entry in self.bins], pl.Float64)
                    for name in ("share", "event_rate", "woe", "iv")
                ),
                pl.Series("sql", [entry.sql for entry in self.bins]),
            ]
        )

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Each bin's rows and event rate, also saved to `path` if one is given."""
        from streamsplit.results.plots import plot_bins

        return plot_bins(self, path)

    def _outcomes(self, value: str) -> list[Any]:
        check_choice("value", value, ("bin", "woe"))
        if value == "woe" and self.iv is None:
            raise UsageError("WoE needs exactly two classes")
        return [entry.woe if value == "woe" else i for i, entry in enumerate(self.bins)]

    def _route(self) -> Fork:
        branches: list[tuple[Condition, int | None]] = [(t, i) for i, t in enumerate(self._tests)]
        if self._tests[-1].takes_present:
            branches.append((Condition.only_missing(self._column), None))
        elif len(branches) == 1:
            branches.append((Condition(self._column), None))
        return Fork(tuple(branches))

    def _json(self) -> Any:
        return self.to_dict()

    def _text(self, form: str) -> str:
        return self.to_sql() if form == "sql" else super()._text(form)

    def _event_text(self) -> str:
        return f"{self._classes.column.name}={self._classes.texts[self._event]}"

    def _view(self, most: int | None = None) -> View:
        evidence = self.iv is not None
        rows = [
            [
                entry.range,
                count_text(entry.rows),
                f"{entry.share:.1%}",
                count_text(entry.counts[self._event]),
                f"{entry.event_rate:.2%}",
                *[score_text(entry.woe), score_text(entry.iv)] * evidence,
            ]
            for entry in self.bins[:most]
        ]
        heading = f"{self.feature} in {len(self.bins)} bin{'s' * (len(self.bins) > 1)}"
        detail = f"event: {self._event_text()}" + f", IV {score_text(self.iv)}" * evidence
        headers = ["range", "rows", "share", "events", "event rate", *["WoE", "IV"] * evidence]
        return View(headers, rows, above=[heading, detail])


def _evidence(counts: Counts, totals: Counts, event: int) -> tuple[float | None, float | None]:
    """A bin's WoE, and its part of the IV."""
    if len(totals) != 2 or not all(totals):
        return None, None
    padding = 0 if all(counts) else 0.5
    others, events = ((counts[k] + padding) / totals[k] for k in (1 - event, event))
    woe = math.log(others / events)
    return woe, (others - events) * woe
