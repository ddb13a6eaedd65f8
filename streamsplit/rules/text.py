"""Rules as words and as a table, for people."""

from collections.abc import Sequence

from streamsplit.cutoff.text import metrics_view, options_text, value_text
from streamsplit.display.figures import count_text, share_range_text, share_text
from streamsplit.display.outcomes import Outcome
from streamsplit.display.view import View
from streamsplit.display.words import CATEGORIES_SHOWN, path_in_words
from streamsplit.rules.finding import CountedRule, RulesFinding
from streamsplit.values.text import harmless


def rule_words(rule: CountedRule, most: int | None = None) -> str:
    """Puts a rule in words, with at most so many categories of each set."""
    return path_in_words(rule.tests, most, flags=())


def heading(finding: RulesFinding, outcome: Outcome) -> str:
    event = outcome.class_names[finding.event]
    count = len(finding.rules)
    if count:
        return f"{count} {'rule flags' if count == 1 else 'rules flag'} {event}"
    return f"No rules for {event}"


def rule_lines(finding: RulesFinding, outcome: Outcome, rules: Sequence[str]) -> str:
    """Gives each rule a line. `rules` are their conditions, as SQL or in words."""
    lines = []
    for number, (rule, text) in enumerate(zip(finding.rules, rules, strict=True)):
        size = f"{count_text(rule.events)} of {outcome.size_text(rule.events + rule.others)}"
        event = outcome.class_names[finding.event]
        lines.append(harmless(f"rule {number}: IF {text} THEN {event} ({size})"))
    return "\n".join(lines)


def rules_view(finding: RulesFinding, outcome: Outcome, is_held_out: bool) -> View:
    counts = finding.confusion
    title = heading(finding, outcome)
    goal = options_text(finding.options)
    size = outcome.size_text(counts.rows)
    if finding.dropped:
        size += f", {count_text(finding.dropped)} dropped"
    if not finding.rules:
        reason = finding.reason or "none both beats chance and does better than flagging nothing"
        return View((), (), above=[f"{title}: {reason}", f"{goal}, {size}"])
    rows = []
    for number, rule in enumerate(finding.rules):
        precision = finding.precision(rule)
        rows.append(
            [
                str(number),
                rule_words(rule, 2 * CATEGORIES_SHOWN),
                count_text(rule.events + rule.others),
                share_text(precision.value),
                share_range_text(finding.interval(rule)),
                f"{finding.lift(rule):,.1f}",
                count_text(rule.added_events + rule.added_others),
                count_text(rule.added_events),
            ]
        )
    events = count_text(counts.tp + counts.fn)
    below = [
        f"Together they flag {outcome.size_text(counts.flagged)}, with {count_text(counts.tp)} "
        f"of the {events} events. Added rows are those that no earlier rule flags."
    ]
    if not is_held_out:
        below.append(
            "The rules were chosen on these rows, so the figures are optimistic. "
            "A hold-out gives fair ones."
        )
    word = outcome.size_word
    return View(
        ["", "rule", word, "precision", "95% interval", "lift", f"added {word}", "added events"],
        rows,
        words=(0, 1),
        above=[title, f"{goal} that the search found: {value_text(finding)}; {size}"],
        below=below,
        optional=[4, 5],
        details=[metrics_view(counts, finding.cost_of_nothing)],
    )
