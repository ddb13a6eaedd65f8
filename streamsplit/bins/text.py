"""The bins of one feature as words and as a table, for people."""

from dataclasses import replace

from streamsplit.bins.layout import BinLayout
from streamsplit.bins.woe import Bin
from streamsplit.display.figures import count_text, score_text, share_text
from streamsplit.display.outcomes import Outcome
from streamsplit.display.view import View
from streamsplit.display.words import CATEGORIES_SHOWN, in_words
from streamsplit.errors import flag, for_caller
from streamsplit.values.conditions import Condition
from streamsplit.values.public import short_threshold

_WHY_ONE_BIN = {
    "mdl": "No cut gains enough for Fayyad and Irani's stopping rule, which is strict with few "
    f"rows; {flag('--method')} optimal has no such rule.",
    "optimal": f"No cut leaves both classes and {flag('--min-leaf')} rows in each bin and follows "
    f"{flag('--trend')}.",
}


def bin_labels(layout: BinLayout, most: int | None = CATEGORIES_SHOWN) -> list[str]:
    """Returns each bin's label, which names at most `most` categories."""
    cuts = [
        short_threshold(cut, *ends)
        for cut, ends in zip(layout.cuts, layout.neighbours, strict=False)
    ]
    return [bin_in_words(tests, most) for tests in layout.alternatives(cuts or None)]


def bin_in_words(alternatives: list[Condition], most: int | None = CATEGORIES_SHOWN) -> str:
    test, *joined = alternatives
    if joined and not joined[0].takes_present:
        return in_words(replace(test, missing=True), most)
    return ", or ".join(in_words(alternative, most) for alternative in alternatives)


def bins_view(
    layout: BinLayout,
    bins: list[Bin],
    iv: float | None,
    outcome: Outcome,
    event: int,
    most: int | None,
) -> View:
    feature = layout.column.name
    if layout.reason:
        return View((), (), above=[f"No bins of {feature}: {layout.reason}"])
    headers = ["range", outcome.size_word, "share", "events", "event rate"]
    rows = [
        [
            label,
            count_text(entry.rows),
            share_text(entry.share),
            count_text(entry.counts[event]),
            share_text(entry.event_rate),
        ]
        for label, entry in zip(bin_labels(layout), bins[:most], strict=False)
    ]
    detail = f"event: {outcome.class_names[event]}"
    if iv is not None:
        headers = [*headers, "WoE", "IV"]
        detail = f"{detail}, IV {score_text(iv)}"
        rows = [
            [*row, f"{entry.woe:+.4f}", f"{entry.iv:.4f}"]
            for row, entry in zip(rows, bins, strict=False)
        ]
    if layout.trend:
        detail += f", trend {layout.trend}"
    is_uncut = sum(entry.kind in ("range", "categories") for entry in bins) == 1
    why = _WHY_ONE_BIN.get(layout.method) if is_uncut else None
    heading = f"{feature} in {len(bins)} {'bins' if len(bins) > 1 else 'bin'}"
    below = [for_caller(why)] if why else []
    return View(headers, rows, above=[heading, detail], below=below, optional=[3])
