"""Finds the columns that cannot be features, and warns of those that would mislead."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamsplit import limits
from streamsplit.display.outcomes import Classes
from streamsplit.errors import UsageError, flag, warn
from streamsplit.search.job import Job
from streamsplit.search.two_way import Cut
from streamsplit.table.opening import Table
from streamsplit.table.text_values import hidden_order
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array, Cause, Column, Problem

TOO_MANY = Problem(
    Cause.TOO_MANY_CATEGORIES, f"more than {limits.CATEGORIES:,} categories, which is the limit"
)
TOO_MANY_COUNTS = Problem(
    Cause.TOO_MANY_CATEGORIES, f"{TOO_MANY.detail}, or more than {limits.COUNTS:,} counts"
)
_ID_NAME = re.compile(
    r"(?i:(^|.*[\W_])(id|key|index|idx)|id[\W_].*|row.?(id|n\w*)|unnamed: 0)|.*[a-z]I[Dd]"
)
_PLAIN_EVENTS = (("0", "1"), ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"))
_ROWS_TO_TELL_AN_ID = 10_000


def loosely_spelled(label: str) -> str:
    """Returns what is left of a label without its case, accent encoding, padding and full stop."""
    return unicodedata.normalize("NFKC", label).casefold().strip(" .") or label


def alike_labels(column: Column, labels: Sequence[Any]) -> str | None:
    """Names labels that were probably meant to be one, if there are any."""
    if not column.type.textual:
        return None
    loose = list(map(loosely_spelled, labels))
    [(spelling, count)] = Counter(loose).most_common(1) or [("", 0)]
    if count < 2:
        return None
    twins = sorted(text for text, like in zip(labels, loose, strict=True) if like == spelling)
    how = "differ only in case" if len(set(map(str.casefold, twins))) == 1 else "look alike"
    return f"{' and '.join(map(repr if how != 'look alike' else ascii, twins[:4]))}, which {how}"


def check_spelling(column: Column, labels: Sequence[Any]) -> None:
    """Warns of labels that were probably meant to be one."""
    if alike := alike_labels(column, labels):
        warn(f"column {column.name!r} has {alike}; they stay apart")


def with_too_many_categories(table: Table, job: Job, columns: Sequence[Column]) -> list[Column]:
    """Lists the columns whose first rows show too many, so no engine has to count them all."""
    if not columns or job.rows <= limits.CATEGORIES:
        return []
    sizes = table.engine.distinct_in_head(columns, 2 * limits.CATEGORIES)
    return [column for column, size in zip(columns, sizes, strict=True) if size > limits.CATEGORIES]


def vet_categories(
    column: Column, values: Array, sizes: Array, rows: float, refuse_ids: bool
) -> Problem | None:
    """Returns why these categories should not be used, if so, and warns of likely mistakes.

    `sizes` has the count of each of `values`, and `rows` is how many rows have a category.
    """
    names = sorted(set(values))
    if len(names) > limits.CATEGORIES:
        return TOO_MANY
    is_text = column.type.family == "text" and not column.categorical
    if is_text and (problem := hidden_order(column, names, values, sizes)):
        return problem
    may_be_an_id = refuse_ids and not column.categorical and column.type.family != "boolean"
    if may_be_an_id and (len(names) > max(20, rows / 2) or len(names) >= max(5, 0.9 * rows)):
        detail = f"nearly unique, like an id: {len(names):,} values in {rows:,.0f} rows"
        return Problem(Cause.LIKE_AN_ID, detail)
    check_spelling(column, names)
    return None


def without(
    columns: Sequence[Column], problems: dict[Column, Problem], purpose: str
) -> list[Column]:
    """Leaves out the features that have a problem, with a warning for each."""
    for column, problem in problems.items():
        warn(f"column {column.name!r} is left out: {problem.said_of('it')}")
    kept = [column for column in columns if column not in problems]
    if not kept:
        raise UsageError(f"there is no feature to {purpose}")
    return kept


def warn_of_ids(table: Table, rows: int) -> None:
    """Warns of ids, which can part the classes well and tell nothing about a new row."""
    integers = [c for c in table.features if c.type.family == "integer" and not c.problem]
    suspects = [c for c in integers if _ID_NAME.fullmatch(c.name)]
    head = min(rows, _ROWS_TO_TELL_AN_ID)
    if suspects and head > 3:
        for column, size in zip(
            suspects, table.engine.distinct_in_head(suspects, head), strict=True
        ):
            if size == head:
                warn(
                    f"column {column.name!r} is a unique integer, like an id; leave it out with "
                    f"{flag('--exclude')}"
                )


def _is_a_guess(classes: Classes) -> bool:
    """Tells whether the labels leave it open that the last class is the event."""
    labels = tuple(text.strip().casefold() for text in classes.texts)
    return len(labels) > 1 and labels not in _PLAIN_EVENTS and classes.classes != (0, 1)


def is_unlikely_event(classes: Classes, events: float, others: float) -> bool:
    """Tells whether the last class is the commoner, and the labels do not make it the event."""
    return _is_a_guess(classes) and bool(tie_key(events) > tie_key(others))


def refuse_unlikely_event(classes: Classes, events: float, others: float) -> None:
    """Refuses to guess that the last class is the event, if it is the commoner."""
    if is_unlikely_event(classes, events, others):
        raise UsageError(
            f"name the event with {flag('--positive')}, one of {', '.join(classes.texts[:20])}; "
            f"{classes.class_names[-1]} sorts last, but most rows have it"
        )


def warn_of_guessed_event(classes: Classes) -> None:
    """Warns that the last class is taken as the event, unless the labels make that plain."""
    if _is_a_guess(classes):
        warn(
            f"the event is taken to be {classes.class_names[-1]}, as that class sorts last; "
            f"name the event with {flag('--positive')}"
        )


def warn_of_chance(column: Column, cuts: Sequence[Cut], design_effect: float) -> None:
    """Warns if luck explains much of a gain, as some subset of many categories does well."""
    gain = float(np.sum([cut.gain for cut in cuts]))
    chance = float(np.sum([cut.chance_gain for cut in cuts])) * design_effect
    if chance >= gain / 2 > 0:
        warn(
            f"column {column.name!r} has so many categories that chance alone explains "
            f"{'all' if chance >= gain else f'about {chance / gain:.0%}'} of its gain"
        )
