"""Judges a budget that a model's groups share, over all their entries together."""

from collections import defaultdict
from dataclasses import replace

from streamsplit.check.entry import Check
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.stats.estimates import Share


def with_shared_budget(entries: list[Check]) -> list[Check]:
    """Gives each entry the share that all the groups flag, and says whether that is allowed."""
    most = entries[0].reference.shared_budget
    if most is None:
        return entries
    pools = defaultdict(list)
    for entry in entries:
        pools[_period(entry)].append(entry)
    shares = {period: _flagged_share(pool) for period, pool in pools.items()}
    judged = []
    for entry in entries:
        share = shares[_period(entry)]
        is_met = share.part <= most * share.whole * (1 + LIMIT_SLACK)
        metrics = entry.metrics and entry.metrics | {"limits_met": is_met}
        estimates = {**entry.estimates, "flagged_by_all": share.estimate}
        judged.append(replace(entry, metrics=metrics, estimates=estimates))
    return judged


def _period(entry: Check) -> tuple[object, ...]:
    """Returns the keys of an entry that are not the model's own groups."""
    pairs = zip(entry.of_group.names, entry.of_group.keys, strict=True)
    return tuple(key for name, key in pairs if name not in entry.reference.group.names)


def _flagged_share(pool: list[Check]) -> Share:
    flagged = [entry.flagged for entry in pool]
    rows = sum(entry.rows + entry.dropped for entry in pool)
    # A group's rows matter to the variance as far as they are flagged.
    sizes = flagged if any(flagged) else [1.0] * len(pool)
    weight = sum(n * e.spread_weight for n, e in zip(sizes, pool, strict=True)) / sum(sizes)
    return Share(sum(flagged), rows, weight, weight)
