"""One node of a tree."""

from dataclasses import dataclass, field
from typing import Any

from streamsplit.display.outcomes import Classes, Outcome, Tally
from streamsplit.split.question import Question
from streamsplit.split.result import Split
from streamsplit.stats.estimates import level_of
from streamsplit.tree.skeleton import QuestionNode
from streamsplit.values.conditions import Route
from streamsplit.values.public import to_json, to_python


@dataclass(frozen=True, eq=False)
class Node(QuestionNode):
    """Some rows of a tree: a leaf, or a split with a child for each branch."""

    counts: list[float]
    """The count of each class; empty for a numeric target."""
    split: Split | None
    children: list["Node"]
    leaf: int | None
    """Leaves are numbered from 0, left to right."""
    tally: Tally = field(repr=False)
    outcome: Outcome = field(repr=False)

    @property
    def rows(self) -> float:
        return self.tally.rows

    @property
    def prediction(self) -> Any:
        """The mean, or the commonest class: the first, if several tie."""
        return to_python(self.outcome.prediction_type, self.outcome.prediction(self.tally))[0]

    @property
    def std(self) -> float | None:
        return self.tally.std

    @property
    def question(self) -> Question | None:
        return self.split.finding.question if self.split else None

    @property
    def event(self) -> int:
        """The class whose rate is shown: the last of two, or else the one that is predicted."""
        return Classes.commonest(self.tally) if len(self.counts) > 2 else len(self.counts) - 1

    @property
    def interval(self) -> list[float] | None:
        """The 95% interval of the rate or the mean; optimistic, as these rows chose the node."""
        return level_of(self.outcome, self.tally, self.event).interval

    def to_dict(self) -> dict[str, Any]:
        fields = self.outcome.fields(self.tally)
        fields.pop("mean", None)
        return fields | {
            "prediction": to_json(
                self.outcome.prediction_type, self.outcome.prediction(self.tally)
            ),
            "leaf": self.leaf,
            "split": self.split.to_dict() if self.split else None,
            "missing_seen": bool(self.split and self.split.finding.question.missing_seen),
            "children": [child.to_dict() for child in self.children],
        }

    def route(self) -> Route:
        return self.route_to(lambda node: node.leaf)
