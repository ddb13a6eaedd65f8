"""Matches the classes of new rows with a model's own."""

from typing import Any

import numpy as np

from streamsplit.display.outcomes import Outcome
from streamsplit.errors import DataError, warn
from streamsplit.values.public import from_text, to_text
from streamsplit.values.types import Array, Column


def class_positions(outcome: Outcome, target: Column, seen: list[Any], place: Array) -> Array:
    """Returns each line's place among the model's classes; their number for any other."""
    known: dict[Any, int] = {plain: position for position, plain in enumerate(outcome.classes)}
    # A text file's reader trims labels, and puts yes and no in lower case.
    tidied = [_tidied(text) for text in outcome.texts]
    alike = {text: position for position, text in enumerate(tidied) if tidied.count(text) == 1}

    def position_of(plain: Any, text: str) -> int:
        for spelling in (plain, from_text(outcome.column.type, text)):
            if spelling in known:
                return known[spelling]
        return alike.get(_tidied(text), len(known))

    texts = [to_text(target.type, plain) for plain in seen]
    positions = list(map(position_of, seen, texts))
    strangers = [
        text for text, position in zip(texts, positions, strict=True) if position == len(known)
    ]
    if strangers and len(strangers) == len(seen):
        raise DataError(
            f"the target {target.name!r} has none of the model's classes "
            f"({', '.join(outcome.texts[:6])}), but {', '.join(strangers[:6])}"
        )
    if strangers:
        listed = ", ".join(strangers[:6])
        warn(f"the target {target.name!r} has classes that the model never saw: {listed}")
    return np.asarray(np.array([*positions, len(known)])[place])


def _tidied(label: str) -> str:
    trimmed = label.strip()
    return trimmed.lower() if trimmed.lower() in ("yes", "no") else trimmed
