"""The best of all groupings of a few categories, by dynamic programming over their subsets."""

import numpy as np

from streamsplit.bins.optimal import BinRules, worth_of
from streamsplit.values.types import Array


def best_grouping(each: Array, rules: BinRules) -> tuple[list[list[int]], float]:
    """`each` is the events and the others: (2, categories). Also gives what the groups are worth.

    A set of categories is a number, with one bit for each.
    """
    size = each.shape[1]
    members = (np.arange(1 << size)[:, None] >> np.arange(size)) & 1
    events, others = each @ members.T
    worth = worth_of(events, others, rules)
    # Every way to add a group to a set. The group holds the first category of the two.
    group = np.zeros(1, np.int64)
    rest = np.zeros(1, np.int64)
    for bit in 1 << np.arange(size):
        may_rest = group > 0
        group, rest = (
            np.concatenate([group, group | bit, group[may_rest]]),
            np.concatenate([rest, rest, rest[may_rest] | bit]),
        )
    is_allowed = worth[group] > -np.inf
    group = group[is_allowed]
    rest = rest[is_allowed]
    # best[k, set] is the most that the set is worth in k groups.
    best = np.full((min(rules.most_bins(), size) + 1, 1 << size), -np.inf)
    best[0, 0] = 0
    for k in range(1, len(best)):
        np.maximum.at(best[k], group | rest, worth[group] + best[k - 1, rest])
    left = (1 << size) - 1
    groups = []
    for k in range(int(best[:, left].argmax()), 0, -1):
        fits = ((group | rest) == left) & (worth[group] + best[k - 1, rest] == best[k, left])
        groups.append(np.flatnonzero(members[group[fits][0]]).tolist())
        left = int(rest[fits][0])
    return groups, float(best[:, -1].max())
