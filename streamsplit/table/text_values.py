"""Finds the columns of text that hold numbers or dates, and so should not be categories."""

import re

from streamsplit.display.figures import share_text
from streamsplit.errors import flag, warn
from streamsplit.values.types import Array, Cause, Column, Problem

_NUMBER = re.compile(r"\s*[-+]?[$€£¥]?(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?%?\s*")
_MONTHS = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_DATE = re.compile(
    rf"(?i)(\d\d?[-/ ]?)?{_MONTHS}[-/ .']*\d\d(\d\d)?|\d\d(\d\d)?[-/ ]{_MONTHS}"
    r"|(\d\d?[-/.]){1,2}(19|20)\d\d( .*)?|(19|20)\d\d[-/](0[1-9]|1[012])([-/]\d\d([ T].*)?)?"
)
# Among so few categories, the best subset does all that a threshold could.
_FEW_VALUES = 20
_FEW_WORDS = 3


def hidden_order(column: Column, names: list[str], values: Array, rows: Array) -> Problem | None:
    """Returns a problem if categories are many numbers or dates. Of a few, it only warns.

    `names` are the distinct `values`, and `rows` has the count of each of `values`.
    """
    words = [name for name in names if not _NUMBER.fullmatch(name)]
    numbers = len(names) - len(words)
    is_mostly_numbers = numbers > max(2, len(names) / 2)
    share = float(rows[values == words[0]].sum() / rows.sum()) if words else 0.0
    cast = f"cast the column or give it to {flag('--categorical')}"
    if len(names) > 1 and 2 * sum(map(bool, map(_DATE.fullmatch, names))) > len(names):
        is_lost = len(names) > _FEW_VALUES
        detail = (
            f"text that looks like dates, as in {names[0]!r}; in a text file give "
            f"{flag('--date-format')}, such as %b-%y, and otherwise {cast}"
        )
    elif 0 < len(words) <= _FEW_WORDS and numbers > 1 and (is_mostly_numbers or share >= 0.5):
        is_lost = numbers > _FEW_VALUES
        detail = (
            f"numbers, but {words[0]!r} in {share_text(share)} of its rows; if that means "
            f"missing in a text file, give it to {flag('--na')}, and otherwise {cast}"
        )
    elif is_mostly_numbers:
        is_lost = numbers > _FEW_VALUES and not words and not _are_codes(names)
        detail = f"text that looks like numbers; {cast}"
    else:
        return None
    if is_lost:
        return Problem(Cause.UNREADABLE, detail)
    warn(f"column {column.name!r} is split by categories, though it has {detail}")
    return None


def _are_codes(names: list[str]) -> bool:
    """Tells whether numbers are spelled as postcodes are: in digits, of one length or from 0."""
    is_padded = any(name.startswith("0") and len(name) > 1 for name in names)
    return all(map(str.isdigit, names)) and (is_padded or len(set(map(len, names))) == 1)
