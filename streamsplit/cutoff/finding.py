"""The record of one cut-off, which its model, file, words and picture all read."""

from dataclasses import dataclass, field, replace

from streamsplit.cutoff.objective import CutoffKind
from streamsplit.cutoff.options import CutoffOptions
from streamsplit.display.outcomes import Group
from streamsplit.options import Direction
from streamsplit.stats.confusion import Confusion
from streamsplit.values.conditions import Condition, GroupCut
from streamsplit.values.types import Array, Column, Plain

# A cut-off leads rows to three parts: flagged, not flagged, and those that lack x.
PARTS = 3
FLAGS = [True, False, False]


@dataclass(frozen=True)
class TriedThresholds:
    """What some thresholds would give, for a picture. Each array is (thresholds,)."""

    thresholds: list[Plain]
    objective: Array
    admissible: Array
    precision: Array
    recall: Array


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
