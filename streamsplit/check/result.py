"""How a saved model fares on other rows."""

from typing import TYPE_CHECKING, Any

from streamsplit.check.entry import Check, Verdict
from streamsplit.check.metrics import METRICS, glossary
from streamsplit.check.text import checks_view
from streamsplit.check.verdict import deciding_verdict, worst
from streamsplit.display.result import PlottedResult, ResultList
from streamsplit.display.view import View
from streamsplit.options import PathLike

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# A report table that a release before 0.2.0 made lacks these, and still takes appends.
NEWER_COLUMNS = frozenset(
    [
        "calibration",
        "cost_ratio",
        "verdict",
        "reasons",
        "requirements_met",
        "entity",
        "effective_rows",
    ]
)


class Checks(ResultList[Check], PlottedResult):
    """A list with one entry for each group and, in a binning, each feature."""

    optional_columns = NEWER_COLUMNS

    @property
    def psi(self) -> float:
        """The largest PSI of any entry; infinite where the model leaves out every row."""
        return max(float("inf") if entry.psi is None else entry.psi for entry in self)

    @property
    def verdict(self) -> Verdict:
        """The worst verdict of the entries that decide: fails, look, unknown, or else holds."""
        return worst(map(deciding_verdict, self))

    @property
    def failures(self) -> list[str]:
        """Each requirement that an entry does not meet, in words."""
        return [failure for entry in self for failure in entry.failures]

    def _name_of(self, entry: Check) -> str:
        return entry.name

    def to_polars(self) -> "pl.DataFrame":
        """Returns one row for each entry. No column or type depends on the rows' labels."""
        import polars as pl

        from streamsplit.display.frames import frame_of, group_series

        counting = pl.Int64 if all(isinstance(entry.rows, int) for entry in self) else pl.Float64

        def column(name: str, values: list[Any]) -> pl.Series:
            dtype = pl.Boolean if METRICS[name].is_boolean else pl.Float64
            return pl.Series(name, values, counting if METRICS[name].is_count else dtype)

        def figures(*names: str) -> list[pl.Series]:
            return [column(name, [getattr(entry, name) for entry in self]) for name in names]

        metrics = dict.fromkeys(name for entry in self for name in entry.reference.metric_names)
        measured = {n: column(n, [entry.metrics.get(n) for entry in self]) for n in metrics}
        stamps = [entry.stamp for entry in self if entry.stamp]
        return frame_of(
            [
                *group_series([entry.of_group for entry in self]),
                pl.Series("feature", [entry.feature for entry in self], pl.String),
                *figures("rows", "psi"),
                *(series for name, series in measured.items() if name not in NEWER_COLUMNS),
                *figures("labelled", "dropped", "unseen", "missing", "flagged_ratio"),
                *(series for name, series in measured.items() if name in NEWER_COLUMNS),
                pl.Series("verdict", [entry.verdict for entry in self], pl.String),
                pl.Series("reasons", ["; ".join(e.reasons) or None for e in self], pl.String),
                pl.Series("requirements_met", [e.requirements_met for e in self], pl.Boolean),
                pl.Series("entity", [entry.entity for entry in self], pl.String),
                *figures("effective_rows"),
                *(pl.DataFrame(stamps, ["model_id", "run_at"], orient="row") if stamps else ()),
            ]
        )

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws then against now for what moved most or, if groups are times, a time series."""
        from streamsplit.check.plot import plot_checks

        return plot_checks(self, path, ax)

    def _terms(self) -> dict[str, str]:
        return glossary()

    def _title(self) -> str:
        return f"Check of a model for {self[0].outcome.column.name}" if self else "Check"

    def view(self, most: int | None = None) -> View:
        return checks_view(self, most) if self else View((), ())
