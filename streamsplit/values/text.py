"""Users' text on its way to a screen, an engine or a file."""

import re
from collections.abc import Sequence

# Control characters, line separators, the marks that reverse text, and bytes that are not text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spells out whatever a terminal would act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def is_unicode(text: str) -> bool:
    """Returns False for a file name or argument whose bytes were not UTF-8: no engine takes it."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def unused_name(name: str, taken: Sequence[str]) -> str:
    """Adds underscores to a name until it is not taken, ignoring case as SQL engines do."""
    while name.casefold() in map(str.casefold, taken):
        name += "_"
    return name
