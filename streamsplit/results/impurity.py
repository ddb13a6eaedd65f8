"""Class counts and impurities, for each group."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamsplit.results.classes import Classes, Group
from streamsplit.results.result import Result
from streamsplit.results.view import View, class_cells, class_headers, score_text

if TYPE_CHECKING:
    import polars as pl

MEASURES = ("entropy", "gini", "misclassification")


@dataclass(frozen=True)
class Impurity:
    counts: list[float]
    entropy: float
    gini: float
    misclassification: float
    _group: Group
    _classes: Classes = field(compare=False)

    @property
    def group(self) -> dict[str, Any]:
        return self._group.values

    @property
    def classes(self) -> list[Any]:
        return list(self._classes.values)

    @property
    def rows(self) -> float:
        return sum(self.counts)

    def to_dict(self) -> dict[str, Any]:
        return {
            "group": self._group.json,
            "rows": self.rows,
            "classes": list(self._classes.json),
            "counts": list(self.counts),
            **{name: getattr(self, name) for name in MEASURES},
        }

    def __repr__(self) -> str:
        return f"Impurity({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items())})"


class ImpurityTable(Result, list[Impurity]):
    """A list with one entry for each group, or just one if there are no groups."""

    def to_dicts(self) -> list[dict[str, Any]]:
        return [entry.to_dict() for entry in self]

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        from streamsplit.results.frames import count_series, frame_of, group_series

        return frame_of(
            [
                *group_series([entry._group for entry in self]),
                pl.Series("rows", [entry.rows for entry in self]),
                *count_series(self[0]._classes, [entry.counts for entry in self]),
                *(pl.Series(name, [getattr(entry, name) for entry in self]) for name in MEASURES),
            ]
        )

    def _json(self) -> Any:
        return self.to_dicts()

    def _view(self, most: int | None = None) -> View:
        classes, keys = self[0]._classes, [column.name for column in self[0]._group.columns]
        rows = [
            [
                *entry._group.texts,
                *class_cells(classes, entry.counts),
                *(score_text(getattr(entry, name)) for name in MEASURES),
            ]
            for entry in self[:most]
        ]
        return View([*keys, *class_headers(classes), *MEASURES], rows, range(len(keys)))
