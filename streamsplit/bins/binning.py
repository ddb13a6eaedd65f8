"""The bins of many features: what a scorecard starts from."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, overload

from msgspec import structs

from streamsplit.bins.file import BINNING, BinningFields, format_for
from streamsplit.bins.model import Bins
from streamsplit.check.reference import Reference
from streamsplit.check.result import Checks
from streamsplit.display.figures import count_text
from streamsplit.display.result import entry_named
from streamsplit.display.view import View
from streamsplit.errors import UsageError, flag
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import decoded, require
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike
from streamsplit.predict.columns import NewColumn, refuse_for_sql
from streamsplit.predict.unseen import UnseenRows
from streamsplit.values.rounding import tie_key

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USEFUL_IV = 0.02


class Binning(Model):
    """The `Bins` of several `features`, by falling IV. `binning["age"]` finds one."""

    model_kind = BINNING
    sql_values = ("woe", "bin")

    def __init__(self, features: list[Bins], min_iv: float) -> None:
        # IVs equal but for rounding keep the order of their columns.
        self.features = sorted(
            features, key=lambda bins: (bins.iv is None, -tie_key(bins.iv or 0, size=1))
        )
        self.min_iv = min_iv
        first = features[0]
        self._fit_info = first.fit_info
        self._event_text = first.event_text
        self._positive_json = first.feature_fields().positive
        self.target = first.target
        self.classes = first.classes
        self.positive = first.positive

    @property
    def fit_info(self) -> FitInfo:
        return self._fit_info

    @property
    def selected(self) -> list[Bins]:
        """The features that can be used and reach `min_iv`. Only they are applied and checked."""
        return list(filter(self._is_selected, self.features))

    def _is_selected(self, bins: Bins) -> bool:
        return bins.iv is not None and bins.iv >= self.min_iv

    def __iter__(self) -> Iterator[Bins]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    @overload
    def __getitem__(self, key: str | int) -> Bins: ...
    @overload
    def __getitem__(self, key: slice) -> "Binning": ...
    def __getitem__(self, key: str | int | slice) -> "Bins | Binning":
        if isinstance(key, str):
            return entry_named(key, {bins.feature: bins for bins in self})
        if isinstance(key, slice):
            fewer = copy(self)
            fewer.features = self.features[key]
            if self.holdout:
                names = {bins.feature for bins in fewer}
                fewer.holdout = Checks(entry for entry in self.holdout if entry.feature in names)
            return fewer
        return self.features[key]

    @property
    def unusable(self) -> str | None:
        if self.selected:
            return None
        return (
            f"no feature has bins with an IV of at least {self.min_iv:g}; lower {flag('--min-iv')}"
        )

    def _applied(self) -> list[Bins]:
        if self.unusable:
            raise UsageError(self.unusable)
        return self.selected

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        described = decoded(fields, BinningFields)
        event = fit_info.read_event(described.positive)
        features = [Bins.of_feature(entry, fit_info, event) for entry in described.features]
        require(len(fit_info.outcome.classes) == 2, "it does not have two classes")
        require(
            0 < len(features) == len({b.feature for b in features}), "its features are not distinct"
        )
        return cls(features, described.min_iv)

    def _fields(self) -> BinningFields:
        features = [
            structs.replace(bins.feature_fields(), selected=self._is_selected(bins))
            for bins in self
        ]
        return BinningFields(self._positive_json, self.min_iv, features)

    @property
    def _format(self) -> int:
        return format_for([bins.layout for bins in self])

    def outputs(self) -> list[NewColumn]:
        return self._predicted(None)

    def _predicted(self, value: str | None) -> list[NewColumn]:
        return [bins.named_column(value) for bins in self._applied()]

    def _chosen(self, value: str | None, positive: Any) -> list[NewColumn]:
        refuse_for_sql(positive=positive)
        return self._predicted(value)

    def unseen_rows(self) -> list[UnseenRows]:
        return [unseen for bins in self._applied() for unseen in bins.unseen_rows()]

    def references(self) -> list[Reference]:
        references = [reference for bins in self._applied() for reference in bins.references()]
        are_weak = [(reference.fitted["iv"] or 0.0) < _USEFUL_IV for reference in references]
        return [
            replace(reference, needs_skill=all(are_weak) or not is_weak)
            for reference, is_weak in zip(references, are_weak, strict=True)
        ]

    def to_polars(self) -> "pl.DataFrame":
        """Returns one row for each bin, and one for each feature that has none."""
        import polars as pl

        frames = []
        for bins in self:
            # The ends of ranges have no type that every feature shares; `range` and `sql` hold
            # them.
            rows = (
                pl.DataFrame({"bin": [None]})
                if bins.reason
                else bins.to_polars().drop("above", "at_most")
            )
            frames.append(
                rows.select(
                    pl.lit(bins.feature, pl.String).alias("feature"),
                    pl.all(),
                    pl.lit(bins.iv, pl.Float64).alias("feature_iv"),
                    pl.lit(self._is_selected(bins)).alias("selected"),
                    pl.lit(bins.reason, pl.String).alias("reason"),
                )
            )
        return pl.concat(frames or [pl.DataFrame()], how="diagonal_relaxed")

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the strongest features side by side or, on `ax`, a bar for each feature's IV."""
        from streamsplit.display.bars import Bar, draw_bars
        from streamsplit.display.panels import MOST_PANELS, draw_parts

        usable = [bins for bins in self if bins.iv is not None]
        event = self._event_text
        if ax is not None or not usable:
            bars = [Bar(bins.feature, bins.iv or 0, f"{bins.iv:.3f}") for bins in usable]
            return draw_bars(bars, f"Evidence for {event}", "IV", path, ax)
        panels = [bins.panel() for bins in usable[:MOST_PANELS]]
        which = (
            f"{len(panels)} strongest of {len(usable):,}"
            if len(panels) < len(usable)
            else "strongest"
        )
        return draw_parts(
            panels, usable[0].wording(f"The {which} features for {event}"), path, None
        )

    def _view(self, most: int | None) -> View:
        rows = []
        details = []
        for bins in self.features[:most]:
            if bins.iv is None:
                rows.append(
                    [
                        bins.feature,
                        "",
                        "",
                        f"not used: {bins.reason or 'one class has no value of it'}",
                    ]
                )
                continue
            notes = [
                bins.trend or "",
                "" if self._is_selected(bins) else f"left out: IV under {self.min_iv:g}",
            ]
            rows.append(
                [
                    bins.feature,
                    f"{bins.iv:.4f}",
                    count_text(len(bins.bins)),
                    ", ".join(filter(None, notes)),
                ]
            )
            details.append(replace(bins.view(), above=[f"{bins.feature}: IV {bins.iv:.4f}"]))
        above = [
            f"The event is {self._event_text}.",
            "WoE is above 0 where the event is rarer than usual, and below 0 where it is commoner.",
        ]
        return View(
            ["feature", "IV", "bins", "trend or note"], rows, (0, 3), above, details=details
        )
