"""The four counts of a yes-or-no guess, and the shares that follow from them."""

from dataclasses import dataclass

from streamsplit.display.outcomes import Outcome
from streamsplit.stats.estimates import Share, event_and_other_weights


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """True and false positives and negatives, in rows or weight."""

    tp: float
    fp: float
    fn: float
    tn: float
    event_weight: float = 1.0
    other_weight: float = 1.0
    """What one row of the other classes weighs, as evidence; `event_weight` is an event's."""

    @staticmethod
    def of(outcome: Outcome, event: int, **counts: float) -> "Confusion":
        event_weight, other_weight = event_and_other_weights(outcome, event)
        return Confusion(**counts, event_weight=event_weight, other_weight=other_weight)

    @property
    def flagged(self) -> float:
        return self.tp + self.fp

    @property
    def not_flagged(self) -> float:
        return self.fn + self.tn

    @property
    def rows(self) -> float:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def precision(self) -> Share:
        return self._events_among(self.tp, self.fp)

    @property
    def recall(self) -> Share:
        return Share(self.tp, self.tp + self.fn, self.event_weight)

    @property
    def specificity(self) -> Share:
        return Share(self.tn, self.tn + self.fp, self.other_weight)

    @property
    def events_among_not_flagged(self) -> Share:
        return self._events_among(self.fn, self.tn)

    def _events_among(self, events: float, others: float) -> Share:
        return Share.of_two(events, others, self.event_weight, self.other_weight)
