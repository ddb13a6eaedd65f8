"""Every figure that a check can report: its name, its format and how it is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from streamsplit.display.figures import count_text, number_text, share_range_text, share_text


def _plain(value: float) -> str:
    return count_text(value) if isinstance(value, int) else number_text(value)


def _yes_or_no(value: bool) -> str:
    return "yes" if value else "no"


@dataclass(frozen=True)
class Skill:
    """How to tell that a model has become worse at a metric."""

    of_chance: float = 0.0
    """The metric's value for a model that knows nothing."""
    least: float = 0.0
    """The least margin over that which is worth watching."""


@dataclass(frozen=True)
class MetricRow:
    """One row of the table."""

    name: str
    text: Callable[[Any], str] = _plain
    title: str | None = None
    """What people read, if that is not its name."""
    of_entry: bool = False
    """Whether it is a field of the entry, and so needs no labels."""
    is_count: bool = False
    skill: Skill | None = None
    meaning: str | None = None
    """Its definition, for the glossary of a report."""

    @property
    def is_boolean(self) -> bool:
        return self.text is _yes_or_no


_THREE_PLACES = "{:.3f}".format
_FOUR_PLACES = "{:.4f}".format
_ROWS = (
    MetricRow("rows", of_entry=True, is_count=True),
    MetricRow("dropped", of_entry=True, is_count=True),
    MetricRow(
        "psi",
        _FOUR_PLACES,
        "PSI",
        of_entry=True,
        meaning="Population stability index: how far the rows have shifted from those that the "
        "model was made from. Under 0.1 is usually read as no shift, and over 0.25 as a real one.",
    ),
    MetricRow("labelled", of_entry=True, is_count=True),
    MetricRow(
        "unseen",
        share_text,
        of_entry=True,
        meaning="The share of rows with a value that the model never met.",
    ),
    MetricRow("missing", share_text, of_entry=True),
    MetricRow("flagged_ratio", _THREE_PLACES, of_entry=True),
    MetricRow("effective_rows", of_entry=True),
    MetricRow(
        "calibration",
        _THREE_PLACES,
        meaning="The events that were seen over those that the model expected; for a number, its "
        "mean over the mean predicted. It should be 1.",
    ),
    MetricRow(
        "cost_ratio",
        _THREE_PLACES,
        meaning="The cost for each row now, over that when it was made.",
    ),
    MetricRow("accuracy", share_text, skill=Skill()),
    MetricRow(
        "auc",
        _THREE_PLACES,
        "AUC",
        skill=Skill(0.5, 0.03),
        meaning="The chance that a random event is ranked as riskier than a random non-event. A "
        "coin gets 0.5, and a perfect model 1.",
    ),
    MetricRow("gini", _THREE_PLACES, "Gini", meaning="Twice the AUC, less 1."),
    MetricRow(
        "ks",
        _THREE_PLACES,
        "KS",
        meaning="The widest gap, over all cut-offs, between the share of events and the share of "
        "non-events that fall below it.",
    ),
    MetricRow("log_loss", _FOUR_PLACES),
    MetricRow(
        "precision",
        share_text,
        skill=Skill(),
        meaning="Of the rows that are flagged, the share that are events.",
    ),
    MetricRow(
        "recall", share_text, skill=Skill(), meaning="Of the events, the share that are flagged."
    ),
    MetricRow(
        "iv",
        _FOUR_PLACES,
        "IV",
        meaning="Information value: how well one feature's bins tell events from the rest. Under "
        "0.02 is usually read as useless, and over 0.3 as strong.",
    ),
    MetricRow("rmse", title="RMSE"),
    MetricRow("r2", _THREE_PLACES, "R2", skill=Skill(0.0, 0.01)),
    *(MetricRow(name, is_count=True) for name in ("tp", "fp", "fn", "tn")),
    MetricRow("value"),
    MetricRow("cost_per_row"),
    MetricRow("baseline_mean"),
    MetricRow("other_mean"),
    MetricRow("baseline_total"),
    MetricRow("other_total"),
    MetricRow("difference"),
    MetricRow("relative", "{:+.1%}".format),
    MetricRow(
        "rate_effect",
        meaning="The part of a change that comes from a segment behaving differently.",
    ),
    MetricRow(
        "mix_effect",
        meaning="The part of a change that comes from a segment growing or shrinking.",
    ),
    MetricRow(
        "volume_effect",
        meaning="The part of a change in a total that comes from a segment having more or fewer "
        "rows.",
    ),
    MetricRow(
        "recurrence",
        _THREE_PLACES,
        skill=Skill(),
        meaning="How much of the pattern among the segments shows again: 1 is all, and 0 none.",
    ),
    MetricRow("limits_met", _yes_or_no),
    MetricRow("holds", _yes_or_no),
)
METRICS = {row.name: row for row in _ROWS}
# The numbers of an entry itself, in the order of its JSON.
FIGURES = tuple(row.name for row in _ROWS if row.of_entry)


def metric_name(name: str) -> str:
    return METRICS[name].title or name.replace("_", " ")


def metric_text(name: str, value: Any) -> str:
    """Formats a metric, or a part's `rate` or `mean`."""
    if value is None:
        return ""
    if name in ("rate", "mean"):
        return share_text(value) if name == "rate" else _plain(value)
    return METRICS[name].text(value)


def interval_text(name: str, interval: Sequence[float] | None) -> str:
    if name == "rate" or (name in METRICS and METRICS[name].text is share_text):
        return share_range_text(interval or ())
    return " to ".join(metric_text(name, end) for end in interval or ())


def glossary() -> dict[str, str]:
    return {metric_name(row.name): row.meaning for row in _ROWS if row.meaning}
