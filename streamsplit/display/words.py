"""Conditions in words, for people."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from streamsplit.values.conditions import Condition, merged
from streamsplit.values.public import to_text
from streamsplit.values.types import Column, Plain

CATEGORIES_SHOWN = 6


def value_in_words(column: Column, value: Plain | None) -> str:
    """Formats a value. Text is shown in the case that its file gave it."""
    if isinstance(value, str) and value in column.spellings:
        return str(column.spellings[value][0]).strip().strip('"')
    return to_text(column.type, value)


def in_whole_numbers(condition: Condition, is_flag: bool = False) -> Condition:
    """Restates a threshold on whole numbers as people say it: `x <= 1`, or of a flag `x = 0`."""
    ends: Any = (condition.above, condition.at_most)
    is_whole = is_flag or condition.column.type.family == "integer"
    if not is_whole or ends == (None, None):
        return condition
    above, at_most = (None if end is None else math.floor(end) for end in ends)
    low = -1 if is_flag and above is None else above
    high = 1 if is_flag and at_most is None else at_most
    if low is not None and high == low + 1:
        return replace(condition, above=None, at_most=None, among=(high,))
    return replace(condition, above=above, at_most=at_most)


def in_words(condition: Condition, most: int | None = CATEGORIES_SHOWN) -> str:
    """Puts a condition in words. A long list of categories is cut short; a number never is."""
    name = condition.column.name
    value_type = condition.column.type
    if not condition.takes_present:
        return f"{name} is missing"
    above, at_most = (to_text(value_type, end) for end in (condition.above, condition.at_most))
    if condition.above is not None and condition.at_most is not None:
        text = f"{above} < {name} <= {at_most}"
    elif condition.at_most is not None:
        text = f"{name} <= {at_most}"
    elif condition.above is not None:
        text = f"{name} > {above}"
    elif values := condition.among or condition.not_among:
        names = [value_in_words(condition.column, value) or '""' for value in values[:most]]
        more = len(values) - len(names)
        listed = ", ".join(names) + (f" and {more:,} more" if more else "")
        one, many = ("=", "in") if condition.among else ("is not", "not in")
        text = f"{name} {many} {{{listed}}}" if len(values) > 1 else f"{name} {one} {listed}"
    else:
        return f"{name} is {'anything' if condition.missing else 'present'}"
    return f"{text} or missing" if condition.missing else text


def path_in_words(
    path: Sequence[Condition], most: int | None = None, flags: Collection[str] | None = None
) -> str:
    """Puts the conditions that lead to a part in words, with one test for each feature.

    With `flags`, the features that hold only 0 and 1, whole numbers get whole thresholds.
    """
    tests = merged(path)
    if flags is not None:
        tests = [in_whole_numbers(test, test.column.name in flags) for test in tests]
    words = []
    for test in tests:
        has_an_or = test.missing and test.takes_present
        text = in_words(test, most)
        words.append(f"({text})" if has_an_or and len(tests) > 1 else text)
    return " and ".join(words) or "any row"
