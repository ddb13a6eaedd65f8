"""Says in words whether a model still holds. These are rules of thumb."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from streamsplit.check.entry import Check, stability_index
from streamsplit.check.metrics import METRICS, metric_name, metric_text
from streamsplit.display.figures import count_text, share_text
from streamsplit.search.chance import log_tail
from streamsplit.stats.estimates import Share

# In each pair, the first is worth a look and the second is a failure.
_PSI = (0.1, 0.25)
_UNSEEN_SHARE = (0.01, 0.1)
_RISE_IN_MISSING_SHARE = (0.05, 0.2)
_FACTOR_IN_FLAGGED = (1.5, 2.0)
_FACTOR_IN_RATE = (1.3, 2.0)
_SHARE_OF_SKILL_LOST = (0.15, 0.3)
_MOST_CONCERNS = 4
# A shift is beyond chance if rows that are like the model's own would give it less often than this.
_CHANCE_OF_A_SHIFT = 0.001


class Gravity(IntEnum):
    """How bad a concern is."""

    UNSURE = 1
    LOOK = 2
    FAILURE = 3


_HEADLINES = {
    Gravity.UNSURE: "There are too few rows to tell whether the model holds.",
    Gravity.LOOK: "The model needs a look.",
    Gravity.FAILURE: "The model does not hold.",
}


@dataclass(frozen=True)
class Concern:
    """Something amiss in one entry."""

    text: str
    gravity: Gravity = Gravity.LOOK


def gravest_first(entries: Sequence[Check]) -> list[Check]:
    def gravity(entry: Check) -> tuple[int, float]:
        return max((concern.gravity for concern in _concerns(entry)), default=0), entry.psi or 0

    return sorted(entries, key=gravity, reverse=True)


def verdict(entries: Sequence[Check]) -> list[str]:
    """Returns a headline, and then a line for each of the gravest concerns."""
    has_a_score = any(entry.feature is None for entry in entries)
    names: dict[Concern, list[str]] = defaultdict(list)
    for entry in entries:
        for concern in _concerns(entry):
            # Of a scorecard's many weak features, some will always seem to have moved.
            if not (concern.gravity is Gravity.UNSURE and entry.feature and has_a_score):
                names[concern].append(entry.name)
    found = sorted(names, key=lambda concern: -concern.gravity)
    lines = [
        f"- {_where(names[concern], len(entries))}{concern.text}"
        for concern in found[:_MOST_CONCERNS]
    ]
    if len(found) > len(lines):
        lines.append(f"- and {len(found) - len(lines):,} more")
    if found:
        headline = _HEADLINES[found[0].gravity]
    elif not any(entry.labelled for entry in entries):
        headline = "The rows are spread as the model's own were."
    else:
        headline = "The model holds: the rows are spread alike, and it does about as well."
    return [headline, *lines, *_caveat([entry for entry in entries if entry.rows])]


def _where(names: Sequence[str], entries: int) -> str:
    if len(names) == entries:
        return ""
    return names[0] + (f" and {len(names) - 1:,} more: " if len(names) > 1 else ": ")


def _caveat(entries: Sequence[Check]) -> list[str]:
    """Returns lines that say which labels are lacking."""
    if not entries:
        return []
    if not any(entry.labelled for entry in entries):
        return ["No row has a label, so how well the model does is not known."]
    lines = []
    if groups := {e.group_name or e.name: None for e in entries if not e.labelled}:
        lines.append(f"{_where(list(groups), len(entries))}no row has a label yet.")
    least = min((e for e in entries if e.labelled), key=lambda entry: entry.labelled / entry.rows)
    if least.labelled < 0.9 * least.rows:
        where = f" ({least.name})" if len(entries) > 1 else ""
        sizes = f"{count_text(least.labelled)} of {count_text(least.rows)}"
        lines.append(f"Only {sizes} rows{where} have a label; the metrics speak for those alone.")
    return lines


def _graded(size: float, limits: tuple[float, float], text: str) -> Iterator[Concern]:
    if size > limits[0]:
        yield Concern(text, Gravity.FAILURE if size > limits[1] else Gravity.LOOK)


def _concerns(entry: Check) -> Iterator[Concern]:
    for failure in entry.failures:
        yield Concern(failure.removeprefix(f"{entry.name}: "), Gravity.FAILURE)
    if entry.psi is None:
        yield Concern(
            f"the model leaves out every row, {entry.reference.dropped_because}", Gravity.FAILURE
        )
        return
    is_said = any("limits_met" in failure for failure in entry.failures)
    if entry.metrics.get("limits_met") is False and not is_said:
        yield Concern("its limits are not met", Gravity.FAILURE)
    if lone := entry.lone_class:
        yield Concern(f"only rows with {lone} have a label, so how well it does is not known")
    else:
        yield from _lost_skill(entry)
        yield from _change_in_difference(entry)
        yield from _change_in_rate(entry)
    yield from _change_in_flagged(entry)
    yield from _shift(entry, entry.psi)
    what = "a group or a value" if entry.reference.group.columns else "a value"
    unseen = f"{share_text(entry.unseen)} of the rows have {what} that it never saw"
    yield from _graded(entry.unseen, _UNSEEN_SHARE, unseen)
    if entry.metrics and entry.outcome.classes:
        strangers = 1 - sum(sum(part["counts"]) for part in entry.parts) / entry.labelled
        text = f"{share_text(strangers)} of the labels are classes that it never saw"
        yield from _graded(strangers, _UNSEEN_SHARE, text)
    then = entry.reference.missing_then
    missing = f"{share_text(entry.missing)} of the rows lack a feature"
    if then is not None:
        yield from _graded(entry.missing - then, _RISE_IN_MISSING_SHARE, missing)
    elif entry.missing > _RISE_IN_MISSING_SHARE[1]:
        yield Concern(f"{missing}, and its file does not say how many did")


def _shift(entry: Check, psi: float) -> Iterator[Concern]:
    if psi <= _PSI[0]:
        return
    # Times the rows, the PSI of chance is about χ². Only labelled rows tell what a weight is worth.
    rows = entry.rows / entry.outcome.row_weight()
    is_size_known = entry.labelled or not entry.outcome.weighted
    freedom = max(len(entry.parts) - 1, 1)
    if is_size_known and log_tail(psi * rows, freedom) > math.log(_CHANCE_OF_A_SHIFT):
        yield Concern(f"PSI is {psi:.2f}, which chance may give on so few rows", Gravity.UNSURE)
        return
    text = f"the rows have shifted (PSI {psi:.2f})"
    if _labelled_are_alike(entry):
        text += ", but only those with no label, of which the model's own shares hold none"
    yield from _graded(psi, _PSI, text)


def _labelled_are_alike(entry: Check) -> bool:
    now = [sum(part.get("counts", ())) for part in entry.parts]
    if not any(now) or entry.labelled == entry.rows:
        return False
    then = [part["rows_then"] for part in entry.parts]
    row_weight = entry.outcome.row_weight()
    return stability_index(then, now, row_weight, row_weight) <= _PSI[0]


def _change_in_rate(entry: Check) -> Iterator[Concern]:
    """Yields a concern if the event's rate is far from what the model expects.

    A model may rank as well as ever, and yet all its probabilities be wrong.
    """
    events = {part.event for part in entry.reference.parts}
    if entry.feature or "auc" not in entry.metrics or len(events) > 1:
        return
    event = events.pop()
    parts = [part for part in entry.parts if part["rate_then"] is not None]
    rows = sum(sum(part["counts"]) for part in parts)
    happened = sum(part["counts"][event] for part in parts)
    expected = sum(part["rate_then"] * sum(part["counts"]) for part in parts)
    interval = Share(happened, rows, entry.outcome.row_weight()).interval
    # Four standard errors, as the model's own rates have an error too.
    if interval and abs(happened - expected) / rows > interval[1] - interval[0]:
        # Either class may be the rare one.
        pairs = ((happened, expected), (rows - happened, rows - expected))
        factor = max(max(pair) / min(pair) if min(pair) > 0 else float("inf") for pair in pairs)
        now, then = (share_text(events_count / rows) for events_count in (happened, expected))
        name = entry.outcome.class_names[event]
        text = f"the rate of {name} is {now}, where it expects {then}"
        yield from _graded(factor, _FACTOR_IN_RATE, text)


def _lost_skill(entry: Check) -> Iterator[Concern]:
    for name in entry.reference.headlines:
        then = entry.reference.fitted.get(name)
        now = entry.metrics.get(name)
        skill = METRICS[name].skill
        if not skill or then is None or not entry.metrics:
            continue
        if now is None:
            text = f"these rows give no {metric_name(name)}, so how well it does is not known"
            yield Concern(text)
            continue
        chance = skill.of_chance
        if then - chance <= skill.least:
            continue
        text = (
            f"{metric_name(name)} fell from {metric_text(name, then)} to {metric_text(name, now)}"
        )
        # Three standard errors, as the fitted figure has an error too, and much is compared.
        highest = now + 1.5 * (entry.intervals.get(name, [now])[-1] - now)
        lost = (then - now) / (then - chance)
        if highest < then:
            is_reversed = name == "auc" and highest < chance
            yield from _graded(
                lost, _SHARE_OF_SKILL_LOST, "its ranking is reversed: " * is_reversed + text
            )
        elif lost > _SHARE_OF_SKILL_LOST[1]:
            yield Concern(f"{text}, on too few rows to be sure", Gravity.UNSURE)


def _change_in_difference(entry: Check) -> Iterator[Concern]:
    then = entry.reference.fitted.get("difference")
    if then is None or not entry.metrics:
        return
    now = entry.metrics["difference"]
    if now is None:
        yield Concern("one side has no rows with a label")
        return
    low, high = entry.intervals.get("difference", [now, now])
    # Four standard errors, as the fitted figure has an error too.
    if abs(now - then) > max(high - low, _SHARE_OF_SKILL_LOST[1] * abs(then)):
        was, is_now = (metric_text("difference", difference) for difference in (then, now))
        yield Concern(f"the difference was {was}, and is {is_now}")


def _change_in_flagged(entry: Check) -> Iterator[Concern]:
    ratio = entry.flagged_ratio
    if ratio is None:
        return
    low, high = entry.intervals["flagged_ratio"]
    if not low <= 1 <= high:
        text = f"it flags {ratio:.2f} times the share that it did" if ratio else "it flags no row"
        yield from _graded(
            max(ratio, 1 / ratio) if ratio else float("inf"), _FACTOR_IN_FLAGGED, text
        )
