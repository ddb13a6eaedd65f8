"""The bins of one feature, with their weight of evidence."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from streamsplit.bins.file import (
    BINS,
    BinsFields,
    format_for,
    keeps_sides,
    layout_fields,
    read_layout,
)
from streamsplit.bins.layout import BinLayout
from streamsplit.bins.reference import bins_reference, bins_unseen_rows
from streamsplit.bins.text import bin_in_words, bin_labels, bins_view
from streamsplit.bins.woe import Bin, BinKind, WoeTotals
from streamsplit.check.reference import Reference
from streamsplit.display.outcomes import Tally
from streamsplit.display.view import View
from streamsplit.errors import UsageError
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import decoded
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import BinValue, PathLike, check_choice
from streamsplit.predict.columns import AddedColumn, NewColumn, refuse_for_sql
from streamsplit.predict.unseen import UnseenRows
from streamsplit.values.conditions import Condition
from streamsplit.values.public import to_python
from streamsplit.values.types import FLOAT64, INT64

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from streamsplit.display.panels import Panel, Titles


class Bins(Model):
    """One feature's `bins`, from low to high or by event rate, then special and missing values."""

    model_kind = BINS
    sql_values = ("bin", "woe")

    def __init__(
        self,
        layout: BinLayout,
        fit_info: FitInfo,
        event: int,
        drops_missing: bool,
        unseen_woe: float | None,
        keeps_sides: bool = True,
    ) -> None:
        self.layout = layout
        self._fit_info = fit_info
        self.event = event
        """The position of `positive` among `classes`."""
        self.drops_missing = drops_missing
        self._unseen_woe = unseen_woe
        self._keeps_sides = keeps_sides
        self._tests = layout.tests()
        self._route = layout.route()
        column = layout.column
        evidence = WoeTotals.of(layout.counts, event, fit_info.outcome.evidence.row_weights)
        evidence = replace(evidence, keeps_sides=keeps_sides)
        weighed = [
            (0.0, 0.0) if number in layout.neutral else evidence.of_bin(held)
            for number, held in enumerate(layout.counts)
        ]
        self.feature: str = column.name
        self.target: str = fit_info.outcome.column.name
        self.classes: list[Any] = list(fit_info.outcome.values)
        self.positive: Any = fit_info.outcome.values[event]
        self.cuts: list[Any] = to_python(column.type, *layout.cuts)
        self.bins: list[Bin] = [
            Bin(
                bin_in_words([test, *joined]),
                " OR ".join(map(fit_info.dialect.predicate, (test, *joined))),
                list(held),
                sum(held),
                sum(held) / sum(evidence.totals),
                held[event] / sum(held) if any(held) else None,
                *woe_and_iv,
                kind=self._kind(test),
                categories=to_python(column.type, *test.among) if test.among else None,
            )
            for (test, *joined), held, woe_and_iv in zip(
                layout.alternatives(), layout.counts, weighed, strict=True
            )
        ]
        ivs = [iv for _, iv in weighed if iv is not None]
        self.iv: float | None = sum(ivs) if ivs else None
        self.method = layout.method
        self.trend = layout.trend
        self.exact = layout.exact
        self.reason = layout.reason

    def with_neutral(self, numbers: tuple[int, ...]) -> "Bins":
        """Returns the same bins, but with a WoE of 0 in those of these numbers."""
        if numbers == self.layout.neutral:
            return self
        layout = replace(self.layout, neutral=numbers)
        return Bins(
            layout,
            self._fit_info,
            self.event,
            self.drops_missing,
            self._unseen_woe,
            self._keeps_sides,
        )

    def _kind(self, test: Condition) -> BinKind:
        if not test.among:
            return "range" if test.takes_present else "missing"
        return "special" if test.among[0] in self.layout.specials else "categories"

    @property
    def fit_info(self) -> FitInfo:
        return self._fit_info

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        described = decoded(fields, BinsFields)
        return cls.of_feature(described, fit_info, fit_info.read_event(described.positive))

    @classmethod
    def of_feature(cls, fields: BinsFields, fit_info: FitInfo, event: int) -> Self:
        """Rebuilds one feature's bins from the file of any model that has them."""
        return cls(
            read_layout(fields, fit_info),
            fit_info,
            event,
            fields.missing == "drop",
            None if fields.unseen_woe is None else float(fields.unseen_woe),
            keeps_sides(fields, event),
        )

    def feature_fields(self) -> BinsFields:
        outcome = self._fit_info.outcome
        return BinsFields(
            **layout_fields(self.layout, self.bins),
            classes=list(outcome.json),
            positive=outcome.json[self.event],
            iv=self.iv,
            missing="drop" if self.drops_missing else "best",
            unseen_woe=self._unseen_woe,
        )

    def _fields(self) -> BinsFields:
        return self.feature_fields()

    @property
    def _format(self) -> int:
        return format_for([self.layout])

    @property
    def unusable(self) -> str | None:
        return f"{self.feature!r} has no bins: {self.reason}" if self.reason else None

    def _check_exists(self) -> None:
        if self.unusable:
            raise UsageError(self.unusable)

    def _column(self, value: str, name: str) -> AddedColumn:
        self._check_exists()
        if value == "bin":
            return AddedColumn(name, self._route, INT64, [*range(len(self.bins)), None])
        if self.iv is None:
            raise UsageError("WoE needs exactly two classes")
        return AddedColumn(
            name, self._route, FLOAT64, [*(entry.woe for entry in self.bins), self._unseen_woe]
        )

    def named_column(self, value: str | None) -> AddedColumn:
        """Returns the WoE or the bin's number, in a column that is named after the feature."""
        value = value or ("bin" if self.iv is None else "woe")
        check_choice("value", value, BinValue)
        return self._column(value, f"{self.feature}_{value}")

    def outputs(self) -> list[AddedColumn]:
        return self._predicted(None)

    def _predicted(self, value: str | None) -> list[AddedColumn]:
        return [self.named_column(value)]

    def _chosen(self, value: str | None, positive: Any) -> NewColumn:
        refuse_for_sql(positive=positive)
        assert value
        return self._column(value, value)

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        from streamsplit.display.frames import frame_of, mixed_series, tally_series

        value_type = self.layout.column.type
        return frame_of(
            [
                pl.Series("bin", range(len(self.bins))),
                pl.Series("range", [entry.range for entry in self.bins]),
                *(
                    mixed_series(end, [(value_type, getattr(t, end)) for t in self._tests])
                    for end in ("above", "at_most")
                ),
                pl.Series("rows", [entry.rows for entry in self.bins]),
                *tally_series(
                    self._fit_info.outcome, [Tally.of_classes(entry.counts) for entry in self.bins]
                ),
                *(
                    pl.Series(name, [getattr(entry, name) for entry in self.bins], pl.Float64)
                    for name in ("share", "event_rate", "woe", "iv")
                ),
                pl.Series("sql", [entry.sql for entry in self.bins]),
            ]
        )

    @property
    def labels(self) -> list[str]:
        """Each bin's range, in few digits."""
        return bin_labels(self.layout)

    def unseen_rows(self) -> list[UnseenRows]:
        return bins_unseen_rows(self.layout)

    def references(self) -> list[Reference]:
        self._check_exists()
        outcome = self._fit_info.outcome
        return [bins_reference(self.layout, self.bins, outcome, self.event, self.drops_missing)]

    @property
    def event_text(self) -> str:
        return self._fit_info.outcome.class_names[self.event]

    def panel(self) -> "Panel":
        from streamsplit.display.panels import Panel

        title = self.feature if self.iv is None else f"{self.feature}: IV {self.iv:.3f}"
        notes = [] if self.iv is None else [f"WoE {entry.woe:+.2f}" for entry in self.bins]
        return Panel(
            title,
            self.labels,
            [[e.share for e in self.bins]],
            [[e.event_rate for e in self.bins]],
            notes,
        )

    def wording(self, title: str) -> "Titles":
        from streamsplit.display.panels import Titles

        return Titles(
            title, f"share of {self._fit_info.outcome.size_word}", f"rate of {self.event_text}"
        )

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws each bin's share and event rate, on `ax` if given, and also saves to `path`."""
        from streamsplit.display.panels import draw_parts

        self._check_exists()
        return draw_parts([self.panel()], self.wording(f"Bins of {self.feature}"), path, ax)

    def _view(self, most: int | None) -> View:
        return bins_view(self.layout, self.bins, self.iv, self._fit_info.outcome, self.event, most)
