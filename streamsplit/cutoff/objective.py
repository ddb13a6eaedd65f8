"""The objective of an alert: the best metric or the least cost, within limits."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from streamsplit.options import Direction
from streamsplit.search.objective import EPSILON, LIMIT_SLACK, Objective
from streamsplit.search.sweep import Edges, Sweep
from streamsplit.search.targets import EventTarget, Target, of_slots
from streamsplit.search.windows import Windows
from streamsplit.values.types import Array

EVENTS = EventTarget.EVENTS
OTHERS = EventTarget.OTHERS
# A metric is a few operations on exact counts. Summed weights carry rounding of their own.
_ROUNDINGS_IF_WHOLE = 4
_ROUNDINGS = 64


CutoffKind = Literal["threshold", "nothing", "everything", "none"]


def _ratio(part: Array, whole: Array) -> Array:
    """Divides `part` by `whole`, giving 0 where there is no whole."""
    part, whole = np.broadcast_arrays(part, whole)
    return np.asarray(np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class CutoffGoal:
    """What makes a cut-off admissible, and good."""

    direction: Direction = "above"
    metric: str = "youden"
    """A metric that users may maximise, `cost`, or that of a limit: `specificity` or `flagged`."""
    beta: float = 1.0
    cost_fp: float = 1.0
    cost_fn: float = 1.0
    """The cost of a miss, for each count; 1 where a column gives the cost."""
    least: dict[str, float] = field(default_factory=dict)
    """Limits on `precision`, `recall` and `specificity`."""
    max_flagged: Array | None = None
    """The most that may be flagged, in counts: (slots,)."""
    drop_missing: bool = False

    def objective(self, target: Target, present: Array, missing: Array) -> "CutoffObjective":
        return CutoffObjective(self, target, present, missing)

    def measure(self, metric: str, flagged: Array, total: Array) -> Array:
        """Works out a metric from the sums of the flagged rows and of all rows.

        More is better, so costs are negative. Each rises with the flagged events and falls with the
        flagged others, but for `flagged`.
        """
        tp = flagged[EVENTS]
        fp = flagged[OTHERS]
        events = total[EVENTS]
        others = total[OTHERS]
        match metric:
            case "youden":
                return np.asarray(_ratio(tp, events) - _ratio(fp, others))
            case "f1":
                return _ratio((1 + self.beta**2) * tp, self.beta**2 * events + tp + fp)
            case "accuracy":
                return _ratio(tp + (others - fp), events + others)
            case "precision":
                return _ratio(tp, tp + fp)
            case "recall":
                return _ratio(tp, events)
            case "specificity":
                return np.asarray(1 - _ratio(fp, others))
            case "flagged":
                return np.asarray(-(tp + fp))
        # Without cost columns, the last two sums are the counts themselves.
        return np.asarray(-(self.cost_fn * (total[-2] - flagged[-2]) + self.cost_fp * flagged[-1]))

    def within_limits(self, flagged: Array, total: Array, rows: Array, slot: Array) -> Array:
        """Tells which cuts meet the limits. `rows` is how many each flags.

        A recall or specificity of no rows meets any limit.
        """
        meets = np.ones(len(rows), bool)
        for metric, least in self.least.items():
            meets &= (self.measure(metric, flagged, total) >= least * (1 - LIMIT_SLACK)) | (
                (metric == "recall") & (total[EVENTS] == 0)
            )
        if self.max_flagged is not None:
            meets &= rows <= of_slots(self.max_flagged, slot) * (1 + LIMIT_SLACK)
        return meets

    @property
    def needs_a_flag(self) -> bool:
        """Whether some row must be flagged, as an empty set has no precision."""
        return self.metric == "precision" or "precision" in self.least


@dataclass(frozen=True)
class CutoffChoice:
    """The best cut-off of one slot, before it is dressed for users."""

    kind: CutoffKind
    flagged: Array
    """The sums of the flagged rows: (width,)."""
    score: float = -np.inf
    edge: Edges | None = None


class CutoffObjective(Objective):
    """Scores cut-offs under a `CutoffGoal`. Rows without x are never flagged."""

    def __init__(self, goal: CutoffGoal, target: Target, present: Array, missing: Array) -> None:
        super().__init__(target, present, missing)
        self.goal = goal
        self.total = present if goal.drop_missing else present + missing
        # Among equals, the cut that flags fewest rows wins.
        self.last_wins = goal.direction == "above"
        self._rounding = EPSILON * (_ROUNDINGS_IF_WHOLE if target.whole else _ROUNDINGS)
        size = np.ones(self.slots)
        if goal.metric == "cost":
            size = goal.cost_fn * self.total[-2] + goal.cost_fp * self.total[-1]
        elif goal.metric == "flagged":
            size = target.rows(self.total)
        self.tolerance = self._rounding * size

    def flagged(self, slot: Array, left: Array) -> Array:
        if self.goal.direction == "below":
            return left
        present = of_slots(self.present, slot)
        right = present - left
        # Subtracting fractional sums can leave a trace of rows that are not there.
        return np.where(right > (0 if self.target.whole else self._rounding * present), right, 0.0)

    def score(self, slot: Array, flagged: Array) -> Array:
        goal = self.goal
        total = of_slots(self.total, slot)
        rows = self.target.rows(flagged)
        admissible = goal.within_limits(flagged, total, rows, slot)
        if goal.needs_a_flag:
            admissible &= rows > 0
        return np.where(admissible, goal.measure(goal.metric, flagged, total), -np.inf)

    def scores(self, slot: Array, left: Array) -> Array:
        return self.score(slot, self.flagged(slot, left))[:, None]

    def corners(self, windows: Windows) -> tuple[Array, Array]:
        """Returns the sums that any cut in each window flags, and those of its best corner.

        The best corner flags all of the window's events and none of its others.
        """
        outside = windows.before + windows.sums if self.last_wins else windows.before
        fewest = self.flagged(windows.slot, outside)
        corner = fewest.copy()
        corner[EVENTS::2] += windows.sums[EVENTS::2]
        return fewest, corner

    def bound(self, windows: Windows) -> Array:
        goal = self.goal
        slot = windows.slot
        fewest, corner = self.corners(windows)
        total = of_slots(self.total, slot)
        bound = goal.measure(goal.metric, fewest if goal.metric == "flagged" else corner, total)
        return np.where(
            goal.within_limits(corner, total, self.target.rows(fewest), slot), bound, -np.inf
        )

    def _nothing_and_everything(self) -> tuple[Array, Array]:
        slot = np.arange(self.slots)
        return self.score(slot, np.zeros_like(self.present)), self.score(slot, self.present)

    def edgeless(self) -> Array:
        return np.asarray(np.maximum(*self._nothing_and_everything()))

    def choice(self, kind: CutoffKind, slot: int, flagged: Array) -> CutoffChoice:
        """Scores the cut that flags these sums (width,), whatever the limits."""
        score = self.goal.measure(self.goal.metric, flagged, self.total[:, slot])
        return CutoffChoice(kind, flagged, float(score))

    def choice_at(self, edge: Edges) -> CutoffChoice:
        flagged = self.flagged(edge.slot, edge.left)[:, 0]
        return replace(self.choice("threshold", int(edge.slot[0]), flagged), edge=edge)

    def choices(self, sweep: Sweep) -> list[CutoffChoice]:
        choices = []
        for slot, (winner, nothing, everything) in enumerate(
            zip(sweep.winners(), *self._nothing_and_everything(), strict=True)
        ):
            no_rows = np.zeros(len(self.present))
            # In order of the rows that they flag.
            candidates = [CutoffChoice("nothing", no_rows, nothing)]
            if winner:
                flagged = self.flagged(winner.edge.slot, winner.edge.left)[:, 0]
                candidates.append(CutoffChoice("threshold", flagged, winner.score, winner.edge))
            candidates.append(CutoffChoice("everything", self.present[:, slot], everything))
            best = max(candidate.score for candidate in candidates)
            near = (c for c in candidates if c.score >= best - self.tolerance[slot])
            choices.append(next(near) if best > -np.inf else CutoffChoice("none", no_rows))
        return choices
