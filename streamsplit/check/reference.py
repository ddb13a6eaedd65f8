"""How a model describes itself to `check`: its parts as they were, and how to judge new rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.display.view import View
from streamsplit.stats.confusion import Confusion
from streamsplit.stats.estimates import Estimate, Share
from streamsplit.stats.sums import PartSums
from streamsplit.values.conditions import Route
from streamsplit.values.types import Array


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
    """The target, with the evidence of these rows."""
    rows: list[float]
    """Each part's rows, with a target or without. All else is of the rows that have one."""
    tallies: list[Tally]
    """Each part's tally, whose `rows` include those of classes that the model never saw."""
    sums: PartSums
    dropped: float = 0
    """The rows that the model leaves out for lack of a feature."""
    costs: dict[str, Array] = field(default_factory=dict)
    """For each cost column in the source, its totals and those of its squares: (2, parts, labels).
    They are NaN where a cost is missing or negative."""
    products: Array | None = None
    """If the reference `is_summed`: the sums of `table/products.py`, as (5, parts)."""
    entity_products: Array | None = None
    """The same for each line of `sums.clusters`."""
    cells: "Observed | None" = None
    """The same rows, in the reference's `cells`."""

    @staticmethod
    def of_own_rows(outcome: Outcome, tallies: list[Tally]) -> "Observed":
        rows = [tally.rows for tally in tallies]
        return Observed(outcome, rows, tallies, PartSums.of_own_rows(outcome, tallies))

    def confusion(self, is_flagged: Array, event: int, among: Any = True) -> Confusion:
        """Returns the counts of guessing `event` in the parts `is_flagged` (parts, 1)."""
        sums = self.sums
        is_event = sums.is_class(event)
        cells = [among & a & b for a in (is_flagged, ~is_flagged) for b in (is_event, ~is_event)]
        tp, fp, fn, tn = ((sums.counts * cell).sum().item() for cell in cells)
        found = Confusion(tp=tp, fp=fp, fn=fn, tn=tn)
        if self.outcome.weighted:
            found = replace(found, row_weights=list(map(sums.row_weight, cells)))
        if sums.clusters:
            effects = found.effects_in(sums.clusters, is_flagged, is_event)
            found = replace(found, design_effects=effects)
        return found


Metrics = dict[str, Estimate | bool | list[list[float]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reference:
    """What one entry of a check compares new rows with."""

    outcome: Outcome
    """The target, with the evidence of the model's own rows."""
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
    fitted_shares: Mapping[str, Share] = field(default_factory=dict)
    """The counts behind those that are shares, if only a few rows may have made them."""
    dropped: Sequence[int] = ()
    """The route's numbers for the rows that the model leaves out."""
    dropped_because: str = "for lack of a feature"
    missing: RowSet = field(default_factory=RowSet)
    unseen: RowSet = field(default_factory=RowSet)
    missing_then: float | None = None
    """An upper bound on the share of training rows that were missing or dropped, if known."""
    flags: bool = False
    """Whether it flags the rows of every part but the last."""
    has_rules: bool = False
    """Whether each of those parts is a rule, which may change alone."""
    feature: str | None = None
    name: str = "all rows"
    """What its entry is called if it has no feature or group."""
    group: Group = field(default_factory=Group)
    cost_columns: Sequence[str] = ()
    is_summed: bool = False
    """Whether it is of the target's total, or of that over the total of the column `per`."""
    per: str | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    """The least precision, recall or specificity that was asked for, or the most share flagged."""
    shared_budget: float | None = None
    """The most share that all the model's groups may flag together."""
    expecting: Literal["parts", "cells"] | None = "parts"
    """Which division's levels say how many events to expect, or what mean."""
    choices: int = 1
    """About how many things the fit chose, each of which makes its own figures optimistic."""
    categories: int = 0
    """How many categories it knows. Chance alone brings new ones in proportion."""
    leak: str | None = None
    """A feature that gives the label away."""
    needs_skill: bool = True
    """Whether it must beat chance. A weak feature beside strong ones need not."""
    only_advises: bool = False
    """Whether another entry decides, so that this one can only raise a look."""

    @cached_property
    def whole(self) -> Tally:
        """The tally of all the model's own rows."""
        return Tally.pooled([part.tally for part in self.parts])

    @property
    def flagged_share(self) -> float:
        """The share of its own rows that it flags, if it `flags`."""
        rows = [part.tally.rows for part in self.parts]
        return sum(rows[:-1]) / (sum(rows) or 1)

    @property
    def routes(self) -> list[Route]:
        further = [rows.route for rows in (self.missing, self.unseen) if rows.numbers]
        return [self.route, *further]


def values_of(metrics: Metrics) -> dict[str, float | None]:
    return {name: found.value for name, found in metrics.items() if isinstance(found, Estimate)}
