"""The record of one cut-off, which its model, file, words and picture all read."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from streamsplit.cutoff.objective import CutoffKind
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.display.outcomes import Group
from streamsplit.options import Direction
from streamsplit.stats.confusion import Confusion
from streamsplit.values.conditions import Condition, Fork, GroupCut
from streamsplit.values.public import short_threshold
from streamsplit.values.types import Array, Column, Plain

# A cut-off leads rows to three parts: flagged, not flagged, and those that lack x.
PARTS = 3
# A band for review is a fourth.
FLAGS = [True, False, False, True]
ACTIONS = ["decline", "approve", "approve", "review"]


@dataclass(frozen=True)
class TriedThresholds:
    """What some thresholds would give, for a picture. Each array is (thresholds,)."""

    thresholds: list[Plain]
    objective: Array
    admissible: Array
    precision: Array
    recall: Array


@dataclass(frozen=True, kw_only=True)
class RivalCut:
    """The cut that a policy is measured against, in the same direction and on the same rows."""

    kind: CutoffKind
    threshold: Any
    lower: Any
    upper: Any
    value: float | None
    tp: float
    fp: float
    spread: Any = None
    reason: str | None = None

    @staticmethod
    def of(finding: "CutoffFinding") -> "RivalCut":
        known = vars(finding) | vars(finding.confusion)
        return RivalCut(**{each.name: known[each.name] for each in fields(RivalCut)})


@dataclass(frozen=True, kw_only=True)
class Band:
    """The rows that are reviewed: those that this cut flags, and that are not declined."""

    kind: CutoffKind
    threshold: Plain | None
    lower: Plain | None
    upper: Plain | None
    events: float
    others: float

    @property
    def rows(self) -> float:
        return self.events + self.others


@dataclass(frozen=True, kw_only=True)
class Sharing:
    """How a shared budget does over all the groups."""

    value: float
    bound: float
    """No other cuts within the budget have a better value than this."""
    exact: bool
    groups: int


@dataclass(frozen=True, kw_only=True)
class CutoffFinding:
    """All that is known of one group's cut-off, in the library's own terms."""

    column: Column
    event: int
    options: CutoffOptions
    direction: Direction
    kind: CutoffKind
    threshold: Plain | None = None
    lower: Plain | None = None
    upper: Plain | None = None
    value: float | None = None
    confusion: Confusion
    dropped: float = 0
    missing_share: float | None = None
    """The share of the rows that lacked x. Older files do not say."""
    cost_of_nothing: float | None = None
    spread: tuple[Plain, Plain] | None = None
    reason: str | None = None
    group: Group | None = None
    tried: TriedThresholds | None = field(default=None, compare=False)
    flagged_of_all: float | None = None
    """The weight that it flags of the options' `rows_read`."""
    best: RivalCut | None = None
    """What the search would give, if the threshold was given."""
    limits_met: bool | None = None
    """Whether a given threshold meets the limits, if there are any."""
    sharing: Sharing | None = None
    band: Band | None = None
    """With a band, the cut declines, and `confusion` takes the reviewed rows as flagged too."""
    one_cut: RivalCut | None = None
    """The best that one threshold can do, beside a shared budget or a band."""

    @property
    def parts(self) -> int:
        return PARTS + bool(self.band)

    @property
    def flagging(self) -> "CutoffFinding":
        """The one cut that flags the same rows."""
        if not (band := self.band):
            return self
        return replace(
            self,
            kind=band.kind,
            threshold=band.threshold,
            lower=band.lower,
            upper=band.upper,
            band=None,
        )

    @property
    def actions(self) -> dict[str, tuple[float, float]]:
        """The events and the others under each action, where there is a band."""
        band = self.band
        assert band
        counts = self.confusion
        declined = (max(counts.tp - band.events, 0), max(counts.fp - band.others, 0))
        return {
            "decline": declined,
            "review": (band.events, band.others),
            "approve": (counts.fn, counts.tn),
        }

    def review_test(self, shown: bool = False) -> Condition:
        """Returns the test for the reviewed rows. If `shown`, its thresholds are short."""
        outer, inner = (
            short_threshold(cut.threshold, cut.lower, cut.upper) if shown else cut.threshold
            for cut in (self.flagging, self)
        )
        if not self.band or not self.band.rows:
            return Condition(self.column, among=())
        test = self.flagging.test(outer)
        return (
            replace(test, at_most=inner)
            if self.direction == "above"
            else replace(test, above=inner)
        )

    def route(self, first: int = 0) -> Fork:
        """Leads the rows of its group to its parts, which are numbered from `first`."""
        flagged, not_flagged, lacking, reviewed = range(first, first + len(FLAGS))
        return Fork(
            (
                (Condition.only_missing(self.column), lacking),
                (self.test(), flagged),
                *([(self.flagging.test(), reviewed)] if self.band else []),
                (Condition(self.column), not_flagged),
            )
        )

    def test(self, threshold: Plain | None = None) -> Condition:
        """Returns the test for the flagged rows. Another `threshold` may replace the real one."""
        is_dropped = self.options.drop_missing and self.dropped
        present = Condition(self.column, met_missing=bool(self.missing_share or is_dropped))
        if self.kind == "everything":
            return present
        if self.kind != "threshold":
            return Condition(self.column, among=())
        if threshold is None:
            threshold = self.threshold
        if self.direction == "above":
            return replace(present, above=threshold)
        return replace(present, at_most=threshold)

    def group_cut(self, first: int) -> GroupCut:
        """Returns the cut as an entry of a lookup, which numbers its parts from `first`."""
        flagged, not_flagged, lacking = range(first, first + PARTS)
        keys = (self.group or Group()).keys
        if self.kind == "none":
            return GroupCut(keys, None, not_flagged, not_flagged, lacking)
        if self.kind == "everything" or (self.kind, self.direction) == ("threshold", "below"):
            return GroupCut(keys, self.threshold, flagged, not_flagged, lacking)
        return GroupCut(keys, self.threshold, not_flagged, flagged, lacking)
