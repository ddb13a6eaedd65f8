"""How a model describes itself to `check`: its parts as they were, and how to judge new rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.display.view import View
from streamsplit.stats.estimates import Estimate
from streamsplit.values.conditions import Route


@dataclass(frozen=True)
class ReferencePart:
    """A leaf, a bin or a side, with the rows that it had when the model was made."""

    label: str
    numbers: Sequence[int]
    """The numbers that the reference's route gives its rows."""
    tally: Tally
    event: int = -1
    """The class whose rate is shown."""

    @property
    def level(self) -> float | None:
        """Its rate of the event, or its mean."""
        tally = self.tally
        return tally.counts[self.event] / tally.rows if any(tally.counts) else tally.mean


@dataclass(frozen=True)
class RowSet:
    """The rows that a route leads to one of some numbers."""

    route: Route = None
    numbers: Sequence[int] = ()


@dataclass(frozen=True)
class Observed:
    """What some rows hold, part by part."""

    outcome: Outcome
    """The target, with the weights of these rows."""
    rows: list[float]
    """Each part's rows, with a target or without. All else is of the rows that have one."""
    tallies: list[Tally]
    """Each part's tally, whose `rows` include those of classes that the model never saw."""
    dropped: float = 0
    """The rows that the model leaves out for lack of a feature."""
    errors: tuple[float, float] = (0.0, 0.0)
    """For a numeric target, the totals of the squared errors and of their squares."""
    costs: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """For each cost column in the source: each part's total over the events, and over the rest."""
    cells: Sequence[Tally] = ()
    """Like `tallies`, for the reference's `cells`."""


Metrics = dict[str, Estimate | bool | list[list[float]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reference:
    """What one entry of a check compares new rows with."""

    route: Route
    parts: list[ReferencePart]
    cells: Sequence[ReferencePart] = ()
    """A finer division of the same rows, if its metrics need one."""
    measure: Callable[[Observed], Metrics]
    describe: Callable[[Observed], list[dict[str, Any]]] | None = None
    """Gives further fields for each part, where rows have labels."""
    view: Callable[[Any], View] | None = None
    """Shows an entry that has those fields, in place of the usual table of parts."""
    metric_names: Sequence[str]
    """The metrics that are columns of a flat report, in its order."""
    headlines: Sequence[str]
    """The few metrics that matter most, for a table of many entries and for a time series."""
    fitted: Mapping[str, float | None]
    """The metrics on the model's own rows."""
    dropped: Sequence[int] = ()
    """The route's numbers for the rows that the model leaves out."""
    dropped_because: str = "for lack of a feature"
    missing: RowSet = field(default_factory=RowSet)
    unseen: RowSet = field(default_factory=RowSet)
    missing_then: float | None = None
    """An upper bound on the share of training rows that were missing or dropped, if known."""
    flags: bool = False
    """Whether the first part is what a cut-off flags."""
    feature: str | None = None
    name: str = "all rows"
    """What its entry is called if it has no feature or group."""
    group: Group = field(default_factory=Group)
    cost_columns: Sequence[str] = ()

    @property
    def routes(self) -> list[Route]:
        further = [rows.route for rows in (self.missing, self.unseen) if rows.numbers]
        return [self.route, *further]


def values_of(metrics: Metrics) -> dict[str, float | None]:
    return {name: found.value for name, found in metrics.items() if isinstance(found, Estimate)}
