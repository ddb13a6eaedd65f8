"""The best of all groupings of a few categories, by dynamic programming over their subsets.

A set of categories is a number, with one bit for each.
"""

import numpy as np

from streamsplit.bins.optimal import BinRules, Significance, worth_of
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

# Chains that are extended at a time: each has at most 2**11 ways on.
_CHAINS_IN_A_STEP = 256


def better_grouping(each: Array, rules: BinRules, known: float) -> tuple[list[list[int]], float]:
    """Returns the best groups by event rate, and their worth; none if `known` cannot be passed.

    `each` is the events and the others: (2, categories).
    """
    size = each.shape[1]
    members = (np.arange(1 << size)[:, None] >> np.arange(size)) & 1
    sums = each @ members.T
    worth = worth_of(sums[0], sums[1], rules)
    with np.errstate(invalid="ignore"):
        rate = tie_key(np.nan_to_num(sums[0] / sums.sum(axis=0)))
    most = min(rules.most_bins(), size)
    best, groups = _any_groups(worth, size, most)
    total = float(best[:, -1].max())
    if total <= known:
        return [], known
    groups.sort(key=lambda group: rate[group])
    if rules.significance and not rules.neighbours_differ(sums[:, groups]):
        groups, total = _Chains(sums, rate, worth, rules.significance).best(best, known)
    return [np.flatnonzero(members[group]).tolist() for group in groups], total


def _any_groups(worth: Array, size: int, most: int) -> tuple[Array, list[int]]:
    """Returns `best`, and the best groups of all the categories, ignoring significance.

    best[k, set] is the most that the set is worth in k groups.
    """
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
    best = np.full((most + 1, 1 << size), -np.inf)
    best[0, 0] = 0
    for k in range(1, len(best)):
        np.maximum.at(best[k], group | rest, worth[group] + best[k - 1, rest])
    left = (1 << size) - 1
    groups = []
    for k in range(int(best[:, left].argmax()), 0, -1):
        fits = ((group | rest) == left) & (worth[group] + best[k - 1, rest] == best[k, left])
        groups.append(int(group[fits][0]))
        left = int(rest[fits][0])
    return best, groups


class _Chains:
    """Builds groupings from the lowest rate up, so that each group meets its neighbour."""

    def __init__(self, sums: Array, rate: Array, worth: Array, test: Significance) -> None:
        """Lists each set's possible first groups. Each array has an entry for each set."""
        self._sums = sums
        self._rate = rate
        self._worth = worth
        self._test = test
        whole = np.zeros(1, np.int64)
        part = np.zeros(1, np.int64)
        for bit in 1 << np.arange(len(worth).bit_length() - 1):
            whole = np.concatenate([whole, whole | bit, whole | bit])
            part = np.concatenate([part, part, part | bit])
        # The first group of a set cannot have a higher rate than the set has.
        kept = np.flatnonzero((worth[part] > -np.inf) & (rate[part] <= rate[whole]))
        kept = kept[np.argsort(whole[kept], kind="stable")]
        self._firsts = part[kept]
        self._starts = np.searchsorted(whole[kept], np.arange(len(worth) + 1))

    def best(self, unlimited: Array, known: float) -> tuple[list[int], float]:
        """Returns the best chain of groups that is worth more than `known`, and its worth.

        `unlimited` is as `_any_groups` gives it, and bounds what is left of a chain.
        """
        sets = len(self._worth)
        chains = np.zeros((1, 0), np.int64)
        found: list[int] = []
        for bound in np.maximum.accumulate(unlimited)[-2::-1]:
            starts = range(0, len(chains), _CHAINS_IN_A_STEP)
            pieces = (chains[start : start + _CHAINS_IN_A_STEP] for start in starts)
            chains = np.concatenate([self._extended(piece, bound, known) for piece in pieces])
            chains = chains[np.argsort(-self._worth[chains].sum(axis=1), kind="stable")]
            # Of the chains that hold the same categories and end alike, only the best can win.
            ends = chains.sum(axis=1) * sets + chains[:, -1]
            chains = chains[np.sort(np.unique(ends, return_index=True)[1])]
            is_whole = chains.sum(axis=1) == sets - 1
            if is_whole.any():
                found = chains[is_whole][0].tolist()
                known = float(self._worth[found].sum())
            chains = chains[~is_whole]
            if not len(chains):
                break
        return found, known

    def _extended(self, chains: Array, bound: Array, known: float) -> Array:
        """Extends `chains` (chains, groups) by each group that may lead to more than `known`."""
        left = len(self._worth) - 1 - chains.sum(axis=1)
        ways = self._starts[left + 1] - self._starts[left]
        chain = np.repeat(np.arange(len(chains)), ways)
        group = self._firsts[
            np.arange(len(chain)) + (self._starts[left + 1] - ways.cumsum())[chain]
        ]
        reach = self._worth[chains].sum(axis=1)[chain] + self._worth[group]
        fits = reach + bound[left[chain] - group] > known
        if chains.shape[1]:
            last = chains[chain, -1]
            fits &= self._rate[last] <= self._rate[group]
            fits &= self._test.differ(self._sums[:, last], self._sums[:, group])
        return np.column_stack([chains[chain[fits]], group[fits]])
