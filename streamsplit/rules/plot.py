"""Draws the events and false alarms that each rule adds."""

import numpy as np

from streamsplit.display import canvas
from streamsplit.display.canvas import Axes, Figure, label
from streamsplit.display.figures import share_text
from streamsplit.display.outcomes import Outcome
from streamsplit.display.words import CATEGORIES_SHOWN
from streamsplit.options import PathLike
from streamsplit.rules.finding import RulesFinding
from streamsplit.rules.text import heading, rule_words


def plot_rules(
    finding: RulesFinding, outcome: Outcome, path: PathLike | None, ax: Axes | None
) -> Figure:
    rules = finding.rules
    axes = canvas.main_axes(ax, 9, 1.7 + 0.75 * max(len(rules), 1))
    axes.set_title(label(heading(finding, outcome), 70), loc="left", fontsize=11)
    if not rules:
        axes.set_axis_off()
        return canvas.finished(axes, path)
    places = np.arange(len(rules))
    events, others = np.array([(rule.added_events, rule.added_others) for rule in rules], float).T
    axes.barh(places, events, 0.34, color=canvas.DARK, label="events")
    axes.barh(places, others, 0.34, left=events, color=canvas.GREY, label="false alarms")
    for place, rule in enumerate(rules):
        words = label(rule_words(rule, CATEGORIES_SHOWN), 95, lines=2)
        axes.annotate(
            words, (0, place - 0.2), (3, 0), textcoords="offset points", fontsize=8, va="bottom"
        )
    axes.set_yticks(places, [f"rule {place}" for place in places])
    axes.set_ylim(len(rules) - 0.6, -0.75)
    caught = events.cumsum()
    precisions = caught / np.maximum((events + others).cumsum(), np.finfo(float).tiny)
    recalls = caught / (finding.confusion.tp + finding.confusion.fn)
    notes = [
        f"so far: precision {share_text(precision)}\nrecall {share_text(recall)}"
        for precision, recall in zip(precisions, recalls, strict=True)
    ]
    beside = axes.secondary_yaxis("right")
    beside.set_ticks(places, notes, fontsize=8)
    beside.tick_params(length=0)
    beside.spines[:].set_visible(False)
    axes.set_xlabel(f"{outcome.size_word} that no earlier rule flags")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=8)
    canvas.plain(axes)
    return canvas.finished(axes, path)
