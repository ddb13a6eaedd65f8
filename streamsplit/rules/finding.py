"""The record of a list of rules, which its model, file, words and picture all read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamsplit.cutoff.options import CutoffOptions
from streamsplit.evidence.student import Z
from streamsplit.stats.confusion import Confusion
from streamsplit.stats.estimates import Share
from streamsplit.table.seen import Seen
from streamsplit.values.conditions import Condition, Route, first_match
from streamsplit.values.types import Column


@dataclass(frozen=True, kw_only=True)
class CountedRule:
    """One rule, with the rows or weight that it matches, and that no earlier rule does."""

    tests: tuple[Condition, ...]
    events: float
    others: float
    added_events: float
    added_others: float
    design_effect: float = 1.0
    """That of its precision."""


@dataclass(frozen=True, kw_only=True)
class RulesFinding:
    """All that is known of a list of rules, in the library's own terms."""

    rules: Sequence[CountedRule]
    event: int
    options: CutoffOptions
    value: float | None
    confusion: Confusion
    dropped: float
    seen: Mapping[str, Seen]
    missing_share: float
    """An upper bound on the share of the rows that lacked a feature of the rules."""
    cost_of_nothing: float | None = None
    reason: str | None = None
    """Why there are no rules to apply, if the limits cannot be met."""

    @property
    def columns(self) -> list[Column]:
        return list(dict.fromkeys(test.column for rule in self.rules for test in rule.tests))

    def route(self) -> Route:
        """Leads a row to the first rule that it matches, or else to the number after the last."""
        return first_match(((r.tests, i) for i, r in enumerate(self.rules)), len(self.rules))

    def precision(self, rule: CountedRule) -> Share:
        weights = (weight * rule.design_effect for weight in self.confusion.row_weights[:2])
        return Share(rule.events, rule.events + rule.others, *weights)

    def interval(self, rule: CountedRule) -> list[float]:
        """Returns the 95% interval of a rule's precision."""
        share = self.precision(rule)
        # The search stopped where luck was on its side, which one more standard error allows for.
        return [share.at(Z + 1)[0], share.at(Z)[1]]

    def lift(self, rule: CountedRule) -> float:
        """Returns a rule's rate of the event, over that of all rows."""
        counts = self.confusion
        return rule.events / (rule.events + rule.others) / ((counts.tp + counts.fn) / counts.rows)
