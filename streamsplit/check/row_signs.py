"""The signs that need no labels: the rows are not like the model's own."""

import math
from collections.abc import Iterator

from streamsplit.check.entry import Check, stability_index
from streamsplit.check.signs import Concern, Judge, graded, graded_ratio
from streamsplit.display.figures import share_text
from streamsplit.search.chance import log_tail
from streamsplit.stats.estimates import Share

_PSI = (0.1, 0.25)
_UNSEEN_SHARE = (0.01, 0.1)
_RISE_IN_MISSING_SHARE = (0.05, 0.2)
_FACTOR_IN_FLAGGED = (1.5, 2.0)
# What so many of the model's own rows might have lacked by luck.
_LUCKY_ROWS = 5


def row_signs(judge: Judge) -> Iterator[Concern]:
    entry = judge.entry
    reference = entry.reference
    if entry.psi is None and entry.rows:
        yield Concern("the model was made from no such rows", "unknown")
        return
    if entry.psi is None:
        yield Concern(f"the model leaves out every row, {reference.dropped_because}", "fails")
        return
    yield from _flagged(judge)
    yield from _over_budget(judge)
    yield from _shift(judge, entry.psi)
    then = judge.spread_sizes[0]
    what = "a group or a value" if reference.group.columns else "a value"
    unseen = f"{share_text(entry.unseen)} of the rows have {what} that it never saw"
    # Each category that came only once stands for one that did not come (Good and Turing).
    luck = (reference.categories + _LUCKY_ROWS) / then
    yield from _rise(judge, unseen, entry.unseen, 0.0, luck, _UNSEEN_SHARE)
    if entry.metrics and entry.outcome.classes:
        strangers = max(1 - sum(entry.class_counts) / entry.labelled, 0)
        text = f"{share_text(strangers)} of the labels are classes that it never saw"
        yield from _rise(judge, text, strangers, 0.0, _LUCKY_ROWS / then, _UNSEEN_SHARE)
    missing = f"{share_text(entry.missing)} of the rows lack a feature"
    if reference.missing_then is not None:
        was = reference.missing_then
        luck = Share(was * then, then).at(judge.z)[1] - was
        yield from _rise(judge, missing, entry.missing, was, luck, _RISE_IN_MISSING_SHARE)
    elif entry.missing > _RISE_IN_MISSING_SHARE[1]:
        yield Concern(f"{missing}, and its file does not say how many did")


def _rise(
    judge: Judge, text: str, share: float, was: float, luck: float, limits: tuple[float, float]
) -> Iterator[Concern]:
    """Grades a share of the rows that has risen. The model's own may have been `luck` too low."""
    if share - was > limits[0]:
        size = judge.spread_sizes[1]
        least = Share(share * size, size).at(judge.z)[0]
        if least > was + (limits[0] / 2 if was == 0 else 0):
            yield from graded(text, share - was, limits, is_sure=least > was + luck)


def _flagged(judge: Judge) -> Iterator[Concern]:
    entry = judge.entry
    ratio = entry.estimate("flagged_ratio")
    if ratio.value is None:
        return
    near = ratio.at(judge.z)
    wide = ratio.at(judge.z_of_spreads)
    share, size = entry.reference.flagged_share, judge.spread_sizes[0]
    if ratio.value > 1 and near[0] <= Share(share * size, size).at(judge.z + 1)[1] / share:
        # Where few of its own rows were flagged, the search chose a place with too few.
        wide[0] = min(wide[0], 1.0)
    text = f"it flags {ratio.value:.2f} times the share that it did"
    yield from graded_ratio(
        text if ratio.value else "it flags no row", ratio.value, near, wide, _FACTOR_IN_FLAGGED
    )
    if (most := entry.reference.limits.get("flagged")) is not None:
        # The limit is on all the rows, and the ratio on those that the model does not leave out.
        then = entry.reference.flagged_share * entry.rows / (entry.rows + entry.dropped)
        if near[0] * then > most:
            now = share_text(ratio.value * then)
            text = f"its limits are not met: it flags {now}, and {share_text(most)} is the most"
            # A given threshold may never have met the limit, and then nothing has changed.
            yield Concern(text, "fails" if wide[0] * then > max(most, then) else "look")


def _over_budget(judge: Judge) -> Iterator[Concern]:
    most = judge.entry.reference.shared_budget
    share = judge.entry.estimate("flagged_by_all")
    if most is not None and share.at(judge.z)[0] > most:
        now = share_text(share.value)
        text = f"its limits are not met: all groups flag {now}, and {share_text(most)} is the most"
        yield Concern(text, "fails" if share.at(judge.z_of_spreads)[0] > most else "look")


def _shift(judge: Judge, psi: float) -> Iterator[Concern]:
    if psi <= _PSI[0]:
        return
    entry = judge.entry
    then, now = judge.spread_sizes
    freedom = max(len(entry.parts) - 1, 1)
    # Times the rows, the PSI of chance is about χ².
    rarely = log_tail(judge.z**2) - math.log(2)
    if log_tail(psi * now, freedom) > rarely:
        if not entry.labelled:
            yield Concern(f"PSI is {psi:.2f}, which chance may give on so few rows", "unknown")
        return
    text = f"the rows have shifted (PSI {psi:.2f})"
    if _labelled_are_alike(entry):
        text += ", but only those with no label, of which the model's own shares hold none"
    is_sure = log_tail(psi / (1 / then + 1 / now), freedom) <= rarely
    yield from graded(text, psi, _PSI, is_sure)


def _labelled_are_alike(entry: Check) -> bool:
    now = [sum(part.get("counts", ())) for part in entry.parts]
    if not any(now) or entry.labelled == entry.rows:
        return False
    then = [part["rows_then"] for part in entry.parts]
    row_weight = entry.outcome.evidence.of_row()
    return stability_index(then, now, row_weight, row_weight) <= _PSI[0]
