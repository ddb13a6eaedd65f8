"""Class counts and impurities, or a mean and a variance, for each group."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamsplit.display.figures import number_text, score_text
from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.display.result import ResultList
from streamsplit.display.view import View

if TYPE_CHECKING:
    import polars as pl

MEASURES = ("entropy", "gini", "misclassification")


@dataclass(frozen=True)
class Impurity:
    """One group's `counts` and three impurities or, for a numeric target, `mean` and `variance`."""

    tally: Tally
    of_group: Group
    outcome: Outcome = field(compare=False)
    entropy: float | None = None
    gini: float | None = None
    misclassification: float | None = None
    variance: float | None = None

    @property
    def group(self) -> dict[str, Any]:
        return self.of_group.values

    @property
    def classes(self) -> list[Any]:
        return list(self.outcome.values)

    @property
    def counts(self) -> list[float]:
        return self.tally.counts

    @property
    def rows(self) -> float:
        return self.tally.rows

    @property
    def mean(self) -> float | None:
        return self.tally.mean

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"group": self.of_group.json, "rows": self.rows}
        if self.counts:
            fields |= {"classes": list(self.outcome.json), "counts": list(self.counts)}
        return fields | {name: getattr(self, name) for name in _measures(self.outcome)}

    def __repr__(self) -> str:
        return f"Impurity({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items())})"


def _measures(outcome: Outcome) -> tuple[str, ...]:
    return MEASURES if outcome.classes else ("mean", "variance")


class ImpurityTable(ResultList[Impurity]):
    """A list with one entry for each group, or just one if there are no groups."""

    def _name_of(self, entry: Impurity) -> str:
        return ", ".join(entry.of_group.texts)

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        from streamsplit.display.frames import frame_of, group_series, tally_series

        if not self:
            return pl.DataFrame()
        outcome = self[0].outcome
        return frame_of(
            [
                *group_series([entry.of_group for entry in self]),
                pl.Series("rows", [entry.rows for entry in self]),
                *(
                    tally_series(outcome, [entry.tally for entry in self])
                    if outcome.classes
                    else []
                ),
                *(pl.Series(n, [getattr(entry, n) for entry in self]) for n in _measures(outcome)),
            ]
        )

    def view(self, most: int | None = None) -> View:
        if not self:
            return View((), ())
        outcome = self[0].outcome
        keys = self[0].of_group.names
        measures, spell = (
            (MEASURES, score_text) if outcome.classes else (("variance",), number_text)
        )
        rows = [
            [
                *entry.of_group.texts,
                *outcome.cells(entry.tally),
                *(spell(getattr(entry, name)) for name in measures),
            ]
            for entry in self[:most]
        ]
        return View([*keys, *outcome.headers(), *measures], rows, range(len(keys)))
