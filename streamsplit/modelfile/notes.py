"""What a model's file notes of its columns: what they held, and how they were written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamsplit.modelfile.fields import number, read_notation, typed
from streamsplit.modelfile.header import Basis
from streamsplit.table.seen import Seen
from streamsplit.values.public import from_json, to_json, with_na
from streamsplit.values.types import Column, Plain, ValueType


def notes_field(known: Iterable[tuple[Column, Iterable[Plain | None]]]) -> dict[str, Any]:
    """From each column of a model, with the values of it that the model names."""
    notes = {}
    for column, values in known:
        note = column.notation.fields()
        spellings = [
            [to_json(column.type, plain) for plain in (value, *column.spellings[value])]
            for value in dict.fromkeys((*values, *column.na, None))
            if value in column.spellings
        ]
        if spellings:
            note["spellings"] = spellings
        if note:
            notes[column.name] = note
    return {"written": notes} if notes else {}


def seen_fields(columns: Sequence[Column], seen: Mapping[str, Seen]) -> dict[str, Any]:
    """What each of the columns held, and how it was written."""
    held = {}
    for column in columns:
        own = seen[column.name]
        held[column.name] = {"missing": own.missing} | (
            {}
            if own.categories is None
            else {"categories": [to_json(column.type, n) for n in own.categories]}
        )
    return {"seen": held} | notes_field((c, seen[c.name].categories or ()) for c in columns)


def read_seen(fields: Mapping[str, Any], columns: Mapping[str, Column]) -> dict[str, Seen] | None:
    if "seen" not in fields:
        return None
    seen = {}
    for name, column in columns.items():
        held = typed(typed(fields["seen"], dict)[name], dict)
        names = None
        if "categories" in held:
            names = tuple(from_json(column.type, own) for own in typed(held["categories"], list))
        seen[name] = Seen(number(held["missing"], 0, 1), names)
    return seen


def read_columns(types: Any, fields: Mapping[str, Any], basis: Basis) -> dict[str, Column]:
    """`types` has the name of each column's type, and `fields` may have notes on them."""
    notes = typed(fields.get("written", {}), dict)
    columns = {}
    for index, (name, spelled) in enumerate(typed(types, dict).items()):
        column = Column(typed(name, str), index, ValueType.parse(spelled))
        if name in notes:
            column = _with_note(column, typed(notes[name], dict))
        columns[name] = with_na(column, basis.na)
    return columns


def _with_note(column: Column, note: dict[str, Any]) -> Column:
    spellings = {}
    for line in typed(note.get("spellings", []), list):
        value, *others = typed(line, list)
        plain = None if value is None else from_json(column.type, value)
        spellings[plain] = tuple(from_json(column.type, other) for other in others)
    return replace(column, spellings=spellings, notation=read_notation(note))
