"""Says how near one can get to a cut-off's limits, where they cannot be met."""

from collections.abc import Callable
from dataclasses import replace

from streamsplit.cutoff.objective import EVENTS, OTHERS, CutoffChoice, CutoffGoal, CutoffObjective
from streamsplit.display.figures import count_text, share_text
from streamsplit.search.job import Counted
from streamsplit.table.weighing import Weighing

# For each goal, its objective and each slot's best choice.
SearchFor = Callable[[list[CutoffGoal]], list[tuple[CutoffObjective, list[CutoffChoice]]]]


def unmet_limits(
    goal: CutoffGoal, search: SearchFor, first: Counted, weighing: Weighing
) -> dict[int, str]:
    """Explains, for each slot, the best that each limit's metric can be while the others hold."""
    limits = [*goal.least, *([] if goal.max_flagged is None else ["flagged"])]
    free = replace(goal, least={}, max_flagged=None)
    holding = [
        replace(
            goal,
            metric=limit,
            least={name: least for name, least in goal.least.items() if name != limit},
            max_flagged=None if limit == "flagged" else goal.max_flagged,
        )
        for limit in limits
    ]
    alone = [replace(free, metric=limit) for limit in goal.least] if len(limits) > 1 else []
    found = search(holding + alone)
    reasons = {}
    for slot in range(first.present.shape[1]):
        nearest = [_nearest(o, choices[slot], slot, weighing) for o, choices in found]
        within, apart = (
            list(filter(None, part)) for part in (nearest[: len(limits)], nearest[len(limits) :])
        )
        if not first.present[:, slot].any():
            reasons[slot] = (
                f"no row has a value of {first.probe.column.name}, so none can be flagged"
            )
        elif len(limits) == 1 and within:
            reasons[slot] = f"the limit cannot be met: {within[0]}"
        elif within:
            reasons[slot] = (
                f"the limits cannot all be met; within the others, {' or '.join(within)}"
            )
        elif apart:
            reasons[slot] = f"the limits cannot all be met; with no limit, {' and '.join(apart)}"
        else:
            reasons[slot] = "the limits cannot be met"
        if goal.metric == "precision":
            is_met_by_nothing = not goal.least.get("precision") and not goal.least.get("recall")
            if is_met_by_nothing and first.present[:, slot].any():
                reasons[slot] = "only flagging nothing meets the limits, and that has no precision"
    return reasons


def _nearest(
    objective: CutoffObjective, choice: CutoffChoice, slot: int, weighing: Weighing
) -> str | None:
    metric = objective.goal.metric
    if choice.kind == "none":
        return None
    counts = choice.flagged[EVENTS] + choice.flagged[OTHERS]
    flagged = count_text(weighing.weights(counts, slot).item())
    if metric == "flagged":
        return f"the fewest flagged are {flagged}"
    return f"the best {metric} is {share_text(choice.score)} ({flagged} flagged)"
