"""Chooses the side of a threshold to flag, where the user has not."""

from streamsplit.cutoff.objective import CutoffGoal
from streamsplit.options import Direction
from streamsplit.search import rounds
from streamsplit.search.job import Counted, Job
from streamsplit.search.pruning import BestEdge
from streamsplit.search.windows import Placer, Windows

DIRECTIONS: tuple[Direction, ...] = ("above", "below")


def first_buckets(job: Job, first: Counted) -> Windows:
    """Returns round one's buckets, each with the sums before it."""
    return Placer(Windows.whole(first.present), first.probe.level, job.scope.target).place(
        first.ranges
    )


def better_direction(job: Job, first: Counted, drop_missing: bool) -> Direction:
    """Returns the direction with the larger Youden index; above, if they tie."""
    goals = [CutoffGoal(direction=d, drop_missing=drop_missing) for d in DIRECTIONS]
    searches = [BestEdge(first, goal, job.scope.target) for goal in goals]
    above, below = (search.objective for search in searches)
    margin = 2 * above.tolerance[0]
    if first.probe.key and len(first.ranges):
        # Nearly always, round one's edges in one direction pass its bounds in the other.
        buckets = first_buckets(job, first)
        for one, other in ((above, below), (below, above)):
            reached = one.scores(buckets.slot, buckets.before).max()
            if reached > max(other.bound(buckets).max(), other.edgeless()[0]) + margin:
                return one.goal.direction
    rounds.run(job, searches)
    best_above, best_below = (s.objective.choices(s.sweep)[0].score for s in searches)
    return "below" if best_below > best_above + margin else "above"
