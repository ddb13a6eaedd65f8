"""The signs that need labels: the model does worse, or is wrong about the level of the target."""

import math
from collections.abc import Iterator

import numpy as np

from streamsplit.check.calibration import calibrated_event
from streamsplit.check.entry import Check
from streamsplit.check.metrics import METRICS, metric_name, metric_text
from streamsplit.check.signs import Concern, Judge, factor_of, graded, graded_ratio
from streamsplit.display.figures import count_text, number_text, share_text
from streamsplit.evidence.student import Z
from streamsplit.search.chance import log_tail
from streamsplit.stats.association import g_statistic
from streamsplit.stats.estimates import Estimate

LEAST_EVENTS = 10
_CALIBRATION = (1.2, 2.0)
# A model that gives no probabilities only needs a look.
_EVENT_RATE = (1.5, math.inf)
_MEAN = (1.05, 2.0)
# As a share of the RMSE, for a number whose mean may lie near 0.
_BIAS = 0.25
_COST = (1.5, 3.0)
_RMSE = (1.25, 2.0)
_SHARE_OF_SKILL_LOST = (0.15, 0.3)
# To beat chance, a model must do so at 1 in 200, however many entries there are.
_Z_OF_SKILL = 2.576
_USEFUL_SKILL = 0.1
# A fit gains about this many standard errors by luck, times the root of its choices.
_OPTIMISM = 3
# A mean of fewer rows may be far off, which the model's own errors cannot show.
_SMALL_LEAF = 30


def too_few_labels(entry: Check) -> str | None:
    """Says why an entry's labels are too few to judge by, if they are."""
    if lone := entry.lone_class:
        return f"only rows with {lone} have a label, so how well it does is not known"
    outcome = entry.outcome
    counts = entry.class_counts
    if not counts:
        rows = entry.labelled / outcome.evidence.of_row()
        return f"under {LEAST_EVENTS} rows have a label" if rows < LEAST_EVENTS else None
    sizes = [n / outcome.evidence.of_class(k) * (1 + 1e-9) for k, n in enumerate(counts)]
    events = {part.event for part in entry.reference.parts}
    is_two_way = len(counts) == 2 or entry.reference.flags or "recurrence" in entry.metrics
    event = events.pop() if is_two_way else sizes.index(max(sizes))
    name = outcome.class_names[event]
    for size, which in ((sizes[event], "have"), (sum(sizes) - sizes[event], "do not have")):
        if size < LEAST_EVENTS:
            return f"too few rows {which} {name} to tell: {count_text(round(size))}"
    return None


def label_signs(judge: Judge) -> Iterator[Concern]:
    for sign in (_limits, _cost, _lost_skill, _errors, _calibration, _difference, _chance):
        yield from sign(judge)


def _limits(judge: Judge) -> Iterator[Concern]:
    for name, least in judge.entry.reference.limits.items():
        found = judge.entry.estimate(name)
        if found.value is not None and found.at(judge.z)[1] < least:
            is_sure = _surely_fell(judge, name)
            now = share_text(found.value)
            text = f"its limits are not met: {name} is {now}, and {share_text(least)} is the least"
            yield Concern(text, "fails" if is_sure else "look")


def _surely_fell(judge: Judge, name: str) -> bool:
    """Tells whether a share is below the model's own, by the two intervals together (Newcombe)."""
    then = judge.entry.reference.fitted_shares.get(name)
    now = judge.entry.estimate(name)
    if then is None or then.value is None or now.value is None:
        return then is None
    # The search stopped where luck was on its side, the more so the more it could choose.
    down = then.value - then.at(judge.z + math.sqrt(judge.entry.reference.choices))[0]
    return then.value - now.value > math.hypot(down, now.at(judge.z)[1] - now.value)


def _luck_of_a_cut(judge: Judge) -> float:
    """Returns one standard error of the model's own rows, in those of the new ones."""
    return math.sqrt(judge.size_now / judge.size_then)


def _cost(judge: Judge) -> Iterator[Concern]:
    ratio = judge.entry.estimate("cost_ratio")
    columns = judge.entry.reference.cost_columns
    if columns and judge.entry.estimate("cost_per_row").value is None:
        listed = " or ".join(map(repr, columns))
        yield Concern(f"the cost is not known, as some rows have no valid {listed}", "unknown")
    if ratio.value is not None:
        text = f"the cost for each row is {ratio.value:.2f} times what it was"
        # A cost that fell shows a change, but is no failure.
        limits = _COST if ratio.value > 1 else (_COST[0], math.inf)
        wide = ratio.at(judge.z_of_both + _luck_of_a_cut(judge))
        yield from graded_ratio(text, ratio.value, ratio.at(judge.z), wide, limits)


def _has_small_leaves(judge: Judge) -> bool:
    reference = judge.entry.reference
    if reference.outcome.classes or "rmse" not in reference.fitted:
        return False
    return min(reference.outcome.sample_size(part.tally) for part in reference.parts) < _SMALL_LEAF


def _lost_skill(judge: Judge) -> Iterator[Concern]:
    entry = judge.entry
    reference = entry.reference
    for name in reference.headlines:
        then = reference.fitted.get(name)
        found = entry.estimate(name)
        skill = METRICS[name].skill
        if not skill or then is None or found.value is None:
            continue
        chance = skill.of_chance
        if then - chance <= skill.least or found.at(judge.z)[1] >= then:
            continue
        fell = f"fell from {metric_text(name, then)} to {metric_text(name, found.value)}"
        text = f"{metric_name(name)} {fell}"
        highest = found.at(judge.z_of_both)[1]
        if name == "auc" and highest < chance:
            yield Concern(f"its ranking is reversed: {text}", "fails")
            continue
        low, high = found.at(Z)
        error_then = (high - low) / (2 * Z) * _luck_of_a_cut(judge)
        luck = _OPTIMISM**2 * reference.choices * error_then**2
        fair = chance + math.sqrt(max((then - chance) ** 2 - luck, 0))
        is_sure = (
            max(highest, chance) < fair
            and fair - found.value > _SHARE_OF_SKILL_LOST[1] * (fair - chance)
            and not _has_small_leaves(judge)
            and _surely_fell(judge, name)
        )
        lost = (then - found.value) / (then - chance)
        yield from graded(text, lost, _SHARE_OF_SKILL_LOST, is_sure)


def _errors(judge: Judge) -> Iterator[Concern]:
    then = judge.entry.reference.fitted.get("rmse")
    found = judge.entry.estimate("rmse")
    if then and found.value and found.value > then:
        ratio = found.through(lambda rmse: rmse / then)
        text = f"RMSE rose from {number_text(then)} to {number_text(found.value)}"
        wide = [0.0, math.inf] if _has_small_leaves(judge) else ratio.at(judge.z_of_both)
        yield from graded_ratio(text, found.value / then, ratio.at(judge.z), wide, _RMSE)


def _calibration(judge: Judge) -> Iterator[Concern]:
    """A model may rank as well as ever, and yet all that it predicts be too low or too high."""
    entry = judge.entry
    if not entry.outcome.classes:
        yield from _bias(judge)
        return
    ratio = entry.estimate("calibration")
    if not ratio.value or entry.reference.only_advises:
        return
    event = calibrated_event(entry.reference)
    seen = entry.class_counts[event] / entry.labelled
    expected = seen / ratio.value
    rates = f"{share_text(seen)}, where it expects {share_text(expected)}"
    text = f"the rate of {entry.outcome.class_names[event]} is {rates}"
    if expected < 1 and factor_of((1 - seen) / (1 - expected)) > factor_of(ratio.value):
        # The rest are the rare class.
        ratio = ratio.through(lambda value: (1 - value * expected) / (1 - expected))
    limits = _CALIBRATION if "calibration" in entry.metrics else _EVENT_RATE
    near, wide = map(ratio.at, (judge.z, judge.z_of_both))
    yield from graded_ratio(text, ratio.value or 0.0, near, wide, limits)


def _bias(judge: Judge) -> Iterator[Concern]:
    entry = judge.entry
    bias = entry.estimate("bias")
    ratio = entry.estimate("calibration")
    low, high = bias.at(judge.z)
    if bias.value is None or low <= 0 <= high:
        return
    way = "above" if bias.value > 0 else "below"

    def text(size: str) -> str:
        return f"the mean of {entry.outcome.column.name} is {size} {way} what it predicts"

    means = [part.level or 0.0 for part in entry.reference.parts]
    if ratio.value is not None and (min(means) >= 0 or max(means) <= 0):
        wide = [0.0, math.inf] if _has_small_leaves(judge) else ratio.at(judge.z_of_both)
        said = text(f"{abs(ratio.value - 1):.0%}")
        if found := list(graded_ratio(said, ratio.value, ratio.at(judge.z), wide, _MEAN)):
            yield from found
            return
    if abs(bias.value) > _BIAS * (entry.reference.fitted.get("rmse") or 0.0):
        yield Concern(text(number_text(abs(bias.value))))


def _difference(judge: Judge) -> Iterator[Concern]:
    fitted = judge.entry.reference.fitted
    # A difference of totals grows with the rows that are checked.
    name = "relative" if "relative" in fitted else "difference"
    then = fitted.get(name)
    found = judge.entry.estimate(name)
    if then is None:
        return
    if found.value is None:
        is_empty = judge.entry.estimate("difference").value is None
        why = "one side has no rows with a label" if is_empty else "the baseline's total is 0"
        yield Concern(why, "unknown")
        return
    low, high = found.at(judge.z_of_both)
    if not low <= then <= high and abs(found.value - then) > _SHARE_OF_SKILL_LOST[1] * abs(then):
        was, now = (metric_text(name, value) for value in (then, found.value))
        yield Concern(f"the difference was {was}, and is {now}")


def _chance(judge: Judge) -> Iterator[Concern]:
    """Yields a concern unless the model is seen to beat chance."""
    entry = judge.entry
    reference = entry.reference
    if not reference.needs_skill:
        return
    if reference.flags:
        name = "recall"
        chance = (entry.metrics["tp"] + entry.metrics["fp"]) / entry.labelled
        rate = entry.class_counts[reference.parts[0].event] / entry.labelled
        if entry.estimate("precision").at(_Z_OF_SKILL)[0] > rate:
            return
    elif len(entry.outcome.classes) > 2 and "recurrence" not in entry.metrics:
        if not _parts_differ(entry):
            yield Concern("it does no better than chance")
        return
    else:
        name = next(n for n in reference.headlines if METRICS[n].skill)
        chance = getattr(METRICS[name].skill, "of_chance", 0.0)
    yield from _against_chance(entry.estimate(name), name, reference.fitted.get(name), chance)


def _against_chance(
    found: Estimate, name: str, then: float | None, chance: float
) -> Iterator[Concern]:
    low, high = found.at(_Z_OF_SKILL)
    if low > chance + 1e-12:
        return
    figure = f"{metric_name(name)} is {metric_text(name, found.value) or 'unknown'}"
    if then is not None and chance + 1e-12 < then <= high and high > chance + _USEFUL_SKILL:
        yield Concern(f"there are too few rows to show that it beats chance: {figure}", "unknown")
    else:
        yield Concern(f"it does no better than chance: {figure}")


def _parts_differ(entry: Check) -> bool:
    counts = np.array([part["counts"] for part in entry.parts])
    statistic, freedom = g_statistic(counts, entry.outcome.evidence)
    return bool(freedom) and log_tail(statistic, freedom) < log_tail(_Z_OF_SKILL**2)
