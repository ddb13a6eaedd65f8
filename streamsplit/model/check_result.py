"""How a saved model fares on other rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamsplit.display.figures import count_text, number_text, share_text
from streamsplit.display.outcomes import Group
from streamsplit.display.result import PlottedResult, ResultList
from streamsplit.display.view import View
from streamsplit.errors import flag
from streamsplit.options import PathLike

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The rows that a part counts as, for PSI, on a side where it is empty.
_EMPTY_PART = 0.5
_SHARES = ("accuracy", "precision", "recall")
_MOST_DETAILS = 12


def stability_index(then: Sequence[float], now: Sequence[float]) -> float:
    """PSI, from the rows of each part."""
    all_then = sum(then)
    all_now = sum(now)
    total = 0.0
    for before, after in zip(then, now, strict=True):
        if before or after:
            was = (before or _EMPTY_PART) / all_then
            is_now = (after or _EMPTY_PART) / all_now
            total += (is_now - was) * math.log(is_now / was)
    return total


@dataclass(frozen=True)
class CheckWords:
    """What a check calls its rows, and the figure that it gives for each part."""

    size: str
    level: str
    """`rate` or `mean`."""
    level_name: str


@dataclass(frozen=True, kw_only=True)
class Check:
    """One group's rows against the model or, in a binning, against one feature's bins."""

    feature: str | None
    rows: float
    dropped: float
    psi: float
    parts: list[dict[str, Any]]
    metrics: dict[str, Any]
    """Empty if the source has no target."""
    of_group: Group = field(repr=False)
    wording: CheckWords = field(repr=False)

    @property
    def group(self) -> dict[str, Any]:
        return self.of_group.values

    @property
    def name(self) -> str:
        pairs = (f"{n}={t}" for n, t in zip(self.of_group.names, self.of_group.texts, strict=True))
        return ", ".join(filter(None, (*pairs, self.feature))) or "all rows"

    def to_dict(self) -> dict[str, Any]:
        names = ("feature", "rows", "dropped", "psi", "parts", "metrics")
        return {"group": self.of_group.json, **{name: getattr(self, name) for name in names}}


def _metric_text(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name in _SHARES:
        return share_text(value)
    return count_text(value) if isinstance(value, int) else number_text(value)


class Checks(ResultList[Check], PlottedResult):
    """A list with one entry for each group and, in a binning, each feature."""

    @property
    def psi(self) -> float:
        """The largest."""
        return max(entry.psi for entry in self)

    def _name_of(self, entry: Check) -> str:
        return entry.name

    def _metric_names(self) -> list[str]:
        return list(
            dict.fromkeys(name for entry in self for name in entry.metrics if name != "confusion")
        )

    def to_polars(self) -> "pl.DataFrame":
        """One row for each entry."""
        import polars as pl

        from streamsplit.display.frames import frame_of, group_series

        metrics = {
            name: [entry.metrics.get(name) for entry in self] for name in self._metric_names()
        }
        return frame_of(
            [
                *group_series([entry.of_group for entry in self]),
                pl.Series("feature", [entry.feature for entry in self], pl.String),
                *(
                    pl.Series(name, [getattr(entry, name) for entry in self])
                    for name in ("rows", "psi")
                ),
                *(pl.Series(name, values, strict=False) for name, values in metrics.items()),
            ]
        )

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Then against now, for what moved most. With many groups, a bar for each PSI."""
        from streamsplit.display import bars
        from streamsplit.display import panels as parts

        if len({entry.of_group for entry in self}) > parts.MOST_PANELS:
            worst = {entry.of_group: entry for entry in sorted(self, key=lambda entry: entry.psi)}
            entries = [worst[group] for group in dict.fromkeys(entry.of_group for entry in self)]
            drawn = [
                bars.Bar(", ".join(e.of_group.texts), e.psi, f"{e.psi:.3f} {e.feature or ''}")
                for e in entries
            ]
            return bars.draw_bars(drawn, "Drift from the model's own rows", "largest PSI", path, ax)
        wording = self[0].wording
        panels = []
        for entry in sorted(self, key=lambda entry: -entry.psi)[: parts.MOST_PANELS]:
            series = {
                what: [
                    [part.get(f"{what}_{when}") for part in entry.parts] for when in ("then", "now")
                ]
                for what in ("share", wording.level)
            }
            shares: Any = series["share"]
            names = [part["label"] for part in entry.parts]
            rates = series[wording.level] if entry.metrics else ()
            panels.append(parts.Panel(f"{entry.name}: PSI {entry.psi:.3f}", names, shares, rates))
        words = parts.Titles(
            "Then against now",
            f"share of {wording.size}",
            wording.level_name,
            wording.level == "rate",
        )
        return parts.draw_parts(panels, words, path, ax)

    def view(self, most: int | None = None) -> View:
        if not self:
            return View((), ())
        keys = self[0].of_group.names
        metrics = self._metric_names()
        wording = self[0].wording
        has_features = len({entry.feature for entry in self}) > 1 or not keys
        rows = [
            [
                *entry.of_group.texts,
                *([entry.feature or "all rows"] if has_features else []),
                count_text(entry.rows),
                f"{entry.psi:.4f}",
                *(_metric_text(name, entry.metrics.get(name)) for name in metrics),
            ]
            for entry in self[:most]
        ]
        names = [*keys, *(["feature" if self[0].feature else ""] if has_features else [])]
        detailed = sorted(self, key=lambda entry: -entry.psi)[: 1 if keys else _MOST_DETAILS]
        below = ["PSI under 0.1 is usually read as stable, and over 0.25 as a real shift."]
        if len(detailed) < len(self):
            below.append(
                f"The parts of what moved most follow; {flag('--format')} json has them all."
            )
        headers = [*names, wording.size, "PSI", *(name.replace("_", " ") for name in metrics)]
        return View(
            headers, rows, range(len(names)), below=below, details=list(map(_parts_view, detailed))
        )


def _parts_view(entry: Check) -> View:
    level = entry.wording.level
    spell = share_text if level == "rate" else number_text
    shown = {"share": share_text, **({level: spell} if entry.metrics else {})}
    columns = [(f"{what}_{when}", text) for what, text in shown.items() for when in ("then", "now")]
    rows = [
        [part["label"], *(text(part.get(name)) for name, text in columns)] for part in entry.parts
    ]
    heading = f"{entry.name}: PSI {entry.psi:.4f}"
    if entry.metrics:
        heading += f", with the {entry.wording.level_name}"
    return View(["part", *(name.replace("_", " ") for name, _ in columns)], rows, above=[heading])
