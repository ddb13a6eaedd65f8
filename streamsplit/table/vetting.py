"""Finds the columns that cannot be features, and warns of those that would mislead."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamsplit import limits
from streamsplit.display.figures import share_text
from streamsplit.display.outcomes import Classes
from streamsplit.errors import flag, warn
from streamsplit.search.job import Counted, Job
from streamsplit.search.two_way import Cut
from streamsplit.table.opening import Table
from streamsplit.values.types import Cause, Column, Problem

TOO_MANY = Problem(
    Cause.TOO_MANY_CATEGORIES, f"more than {limits.CATEGORIES:,} categories, which is the limit"
)
TOO_MANY_COUNTS = Problem(
    Cause.TOO_MANY_CATEGORIES, f"{TOO_MANY.detail}, or more than {limits.COUNTS:,} counts"
)
_NUMBER = re.compile(r"\s*[-+]?[$€£¥]?(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?%?\s*")
_MONTH = re.compile(
    r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .']*\d\d(\d\d)?"
    r"|\d\d(\d\d)?[-/ ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"|(0?[1-9]|1[012])[-/](19|20)\d\d"
)
_ID_NAME = re.compile(
    r"(?i:(^|.*[\W_])(id|key|index|idx)|id[\W_].*|row.?(id|n\w*)|unnamed: 0)|.*[a-z]I[Dd]"
)
_PLAIN_EVENTS = (("0", "1"), ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"))
_ROWS_TO_TELL_AN_ID = 10_000


def check_spelling(column: Column, labels: Sequence[Any]) -> None:
    """Warns of labels that were probably meant to be one."""
    if not column.type.textual:
        return
    loose = [unicodedata.normalize("NFKC", text).casefold().strip(" .") or text for text in labels]
    [(spelling, count)] = Counter(loose).most_common(1) or [("", 0)]
    if count > 1:
        twins = sorted(text for text, like in zip(labels, loose, strict=True) if like == spelling)
        how = "differ only in case" if len(set(map(str.casefold, twins))) == 1 else "look alike"
        listed = " and ".join(map(repr if how != "look alike" else ascii, twins[:4]))
        warn(f"column {column.name!r} has {listed}, which {how}; they stay apart")


def with_too_many_categories(table: Table, job: Job, columns: Sequence[Column]) -> list[Column]:
    """Lists the columns whose first rows show too many, so no engine has to count them all."""
    if not columns or job.rows <= limits.CATEGORIES:
        return []
    sizes = table.engine.distinct_in_head(columns, 2 * limits.CATEGORIES)
    return [column for column, size in zip(columns, sizes, strict=True) if size > limits.CATEGORIES]


def vet_categories(
    column: Column, counted: Counted, job: Job, rows: float, refuse_ids: bool
) -> Problem | None:
    """Returns why these categories should not be used, if so, and warns of likely mistakes.

    `rows` is how many rows have a category.
    """
    names = sorted(set(counted.ranges.low))
    if len(names) > limits.CATEGORIES:
        return TOO_MANY
    if column.type.family == "text" and not column.categorical:
        _warn_of_numbers(column, counted, job, names)
        if len(names) > 1 and 2 * sum(map(bool, map(_MONTH.fullmatch, names))) > len(names):
            warn(
                f"column {column.name!r} looks like dates, as in {names[0]!r}, but is split by "
                f"categories; in a text file give {flag('--date-format')}, such as %b-%Y, or else "
                f"cast the column or give it to {flag('--categorical')}"
            )
    may_be_an_id = refuse_ids and not column.categorical and column.type.family != "boolean"
    if may_be_an_id and (len(names) > max(20, rows / 2) or len(names) >= max(5, 0.9 * rows)):
        detail = f"nearly unique, like an id: {len(names):,} values in {rows:,.0f} rows"
        return Problem(Cause.LIKE_AN_ID, detail)
    check_spelling(column, names)
    return None


def _warn_of_numbers(column: Column, counted: Counted, job: Job, names: list[str]) -> None:
    words = [name for name in names if not _NUMBER.fullmatch(name)]
    numbers = len(names) - len(words)
    rows = job.scope.target.rows(counted.ranges.sums)
    is_mostly_numbers = numbers > max(2, len(names) / 2)
    if len(words) == 1 and numbers > 1:
        share = float(rows[counted.ranges.low == words[0]].sum() / rows.sum())
        if is_mostly_numbers or share >= 0.5:
            warn(
                f"column {column.name!r} holds numbers, but {words[0]!r} in {share_text(share)} "
                "of its rows, so it is split by categories; if that means missing in a text "
                f"file, give it to {flag('--na')}, and otherwise cast the column or give it to "
                f"{flag('--categorical')}"
            )
    elif is_mostly_numbers:
        warn(
            f"column {column.name!r} is text that looks like numbers, so it is split by "
            f"categories; cast it for a threshold, or give it to {flag('--categorical')}"
        )


def warn_of_ids(table: Table, rows: int) -> None:
    """Warns of ids, which can part the classes well and tell nothing about a new row."""
    unnamed = [] if table.settings.no_header or rows < 20 else ["c1"]
    integers = [c for c in table.features if c.type.family == "integer" and not c.problem]
    suspects = [c for c in integers if _ID_NAME.fullmatch(c.name) or c.name in unnamed]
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


def warn_of_guessed_event(classes: Classes) -> None:
    """Warns that the last class is taken as the event, unless the labels make that plain."""
    labels = tuple(text.strip().casefold() for text in classes.texts)
    if len(labels) > 1 and labels not in _PLAIN_EVENTS and classes.classes != (0, 1):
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
