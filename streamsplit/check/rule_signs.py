"""The signs that one of several rules has changed, which the figures of all of them can hide."""

import math
from collections.abc import Iterator

from streamsplit.check.signs import Concern, Judge, factor_of, graded
from streamsplit.display.figures import share_text
from streamsplit.stats.estimates import Share

_FACTOR_IN_SHARE = (2.0, 5.0)
_FALL_IN_PRECISION = (0.3, 0.6)


def rule_signs(judge: Judge, with_labels: bool) -> Iterator[Concern]:
    entry = judge.entry
    reference = entry.reference
    if not reference.has_rules or len(reference.parts) < 3 or not entry.rows:
        return
    # Further out, as several rules are tried.
    z = math.sqrt(judge.z**2 + 2 * math.log(len(reference.parts) - 1))
    size_then, size_now = judge.spread_sizes
    for part, fields in zip(reference.parts[:-1], entry.parts, strict=False):
        name = part.label.partition(":")[0]
        then, now = fields["share_then"], fields["share_now"]
        if _are_apart(Share(then * size_then, size_then), Share(now * size_now, size_now), z):
            text = f"flags {now / then:.2f} times the share that it did" if now else "flags no row"
            yield from graded(f"{name} {text}", factor_of(now / then), _FACTOR_IN_SHARE, True)
        if with_labels and fields.get("rate_now") is not None:
            was = reference.outcome.evidence.for_event(part.event)
            fitted = Share(part.tally.counts[part.event], part.tally.rows, *was)
            counts = fields["counts"]
            found = Share(
                counts[part.event], sum(counts), *entry.outcome.evidence.for_event(part.event)
            )
            if fitted.value and found.value is not None and _are_apart(fitted, found, z):
                fell = f"fell from {share_text(fitted.value)} to {share_text(found.value)}"
                lost = 1 - found.value / fitted.value
                yield from graded(f"the precision of {name} {fell}", lost, _FALL_IN_PRECISION, True)


def _are_apart(then: Share, now: Share, z: float) -> bool:
    (low_then, high_then), (low_now, high_now) = then.at(z), now.at(z)
    return high_now < low_then or high_then < low_now
