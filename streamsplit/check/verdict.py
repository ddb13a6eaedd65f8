"""Gives each entry its verdict, and says in words what they come to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import get_args

from streamsplit.check.entry import Check, Verdict
from streamsplit.check.label_signs import label_signs, too_few_labels
from streamsplit.check.row_signs import row_signs
from streamsplit.check.rule_signs import rule_signs
from streamsplit.check.signs import Concern, Judge
from streamsplit.display.figures import count_text

# The chance that one sign is false, in any entry. There are under ten that can fail.
_CHANCE_OF_A_SIGN = 0.005
_MOST_REASONS = 4
_HEADLINES: dict[Verdict, str] = {
    "holds": "The model holds: the rows are spread alike, and it does about as well.",
    "unknown": "These rows cannot tell whether the model holds.",
    "look": "The model needs a look.",
    "fails": "The model does not hold.",
}
gravity = get_args(Verdict).index


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=gravity, default="unknown")


def with_verdicts(entries: Sequence[Check], doubt: str | None = None) -> list[Check]:
    """Judges entries together. `doubt` is a reason why their labels can prove nothing."""
    deciding = sum(not entry.reference.only_advises for entry in entries)
    z = {
        advises: -NormalDist().inv_cdf(_CHANCE_OF_A_SIGN / max(size, 1))
        for advises, size in ((False, deciding), (True, len(entries)))
    }
    return [_judged(Judge(entry, z[entry.reference.only_advises]), doubt) for entry in entries]


def _judged(judge: Judge, doubt: str | None) -> Check:
    entry = judge.entry
    reference = entry.reference
    doubt = doubt or (too_few_labels(entry) if entry.labelled else None)
    concerns = [*row_signs(judge), *rule_signs(judge, with_labels=not doubt)]
    if doubt:
        concerns = [Concern(doubt, "unknown"), *(c for c in concerns if c.verdict == "fails")]
    else:
        if entry.labelled:
            concerns = [*label_signs(judge), *concerns]
        elif reference.needs_skill and sum(bool(p.tally.rows) for p in reference.parts) < 2:
            concerns.append(Concern("it treats all rows alike, and so does no better than chance"))
        if reference.leak:
            concerns.append(Concern(f"{reference.leak} gives the label away, as a leak would"))
    concerns.sort(key=lambda concern: -gravity(concern.verdict))
    verdict = concerns[0].verdict if concerns else "holds"
    if reference.only_advises and verdict == "fails":
        verdict = "look"
    return replace(entry, verdict=verdict, reasons=[concern.text for concern in concerns])


def deciding_verdict(entry: Check) -> Verdict:
    """Returns what an entry adds to the whole verdict."""
    is_silent = entry.reference.only_advises and entry.verdict == "unknown"
    return "holds" if is_silent else entry.verdict


def gravest_first(entries: Sequence[Check]) -> list[Check]:
    def order(entry: Check) -> tuple[bool, int, float]:
        return bool(entry.failures), gravity(deciding_verdict(entry)), entry.psi or 0

    return sorted(entries, key=order, reverse=True)


def verdict_lines(entries: Sequence[Check]) -> list[str]:
    """Returns a headline, and then a line for each of the gravest reasons."""
    names: dict[str, list[str]] = defaultdict(list)
    for entry in sorted(entries, key=lambda e: (not e.failures, -gravity(deciding_verdict(e)))):
        reasons = entry.reasons if deciding_verdict(entry) != "holds" else []
        for reason in (*(f.removeprefix(f"{entry.name}: ") for f in entry.failures), *reasons):
            names[reason].append(entry.name)
    lines = [f"- {_where(names[text], len(entries))}{text}" for text in list(names)[:_MOST_REASONS]]
    if len(names) > len(lines):
        lines.append(f"- and {len(names) - len(lines):,} more")
    verdict = worst(map(deciding_verdict, entries))
    headline = _HEADLINES[verdict]
    if verdict == "holds" and not any(entry.labelled for entry in entries):
        headline = "The rows are spread as the model's own were."
    if any(entry.failures for entry in entries):
        unmet = "A requirement is not met."
        headline = unmet if verdict == "holds" else f"{headline} {unmet}"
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
