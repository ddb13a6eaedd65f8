"""What a model's file notes of its columns: what they held, and how they were written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace

from streamsplit.modelfile.fields import FileFields, JsonValue, Proportion, require
from streamsplit.table.seen import Seen
from streamsplit.values.public import from_json, to_json, with_na
from streamsplit.values.types import Column, Notation, Plain, ValueType


class Written(FileFields):
    """How a text file wrote one column, and whether a query made it."""

    decimal_comma: bool | None = None
    percent: bool | None = None
    day_first: bool | None = None
    date_format: str | None = None
    from_query: bool | None = None
    spellings: list[list[JsonValue]] = []
    """Each is a value, or null for a missing one, and then its other spellings."""

    @property
    def notation(self) -> Notation:
        return Notation(
            self.decimal_comma, self.percent, self.day_first, self.date_format, self.from_query
        )


class SeenFields(FileFields):
    """What one feature held."""

    missing: Proportion
    categories: list[JsonValue] | None = None
    is_flag: bool = False


def written_fields(known: Iterable[tuple[Column, Iterable[Plain | None]]]) -> dict[str, Written]:
    """Takes each column of a model, with the values of it that the model names."""
    notes = {}
    for column, values in known:
        spellings = [
            [to_json(column.type, plain) for plain in (value, *column.spellings[value])]
            for value in dict.fromkeys((*values, *column.na, None))
            if value in column.spellings
        ]
        note = Written(**asdict(column.notation), spellings=spellings)
        if note != Written():
            notes[column.name] = note
    return notes


def seen_fields(columns: Sequence[Column], seen: Mapping[str, Seen]) -> dict[str, SeenFields]:
    def of(column: Column, held: Seen) -> SeenFields:
        if held.categories is None:
            return SeenFields(held.missing, is_flag=held.is_flag)
        return SeenFields(held.missing, [to_json(column.type, name) for name in held.categories])

    return {column.name: of(column, seen[column.name]) for column in columns}


def read_seen(fields: Mapping[str, SeenFields], columns: Mapping[str, Column]) -> dict[str, Seen]:
    def of(column: Column, held: SeenFields) -> Seen:
        if held.categories is None:
            return Seen(held.missing, is_flag=held.is_flag)
        return Seen(held.missing, tuple(from_json(column.type, name) for name in held.categories))

    require(columns.keys() <= fields.keys(), "it does not say what its features held")
    return {name: of(column, fields[name]) for name, column in columns.items()}


def read_columns(
    types: Mapping[str, str], written: Mapping[str, Written], na: Sequence[str]
) -> dict[str, Column]:
    """Rebuilds a model's columns from the names of their types and the notes on them."""
    columns = {}
    for index, (name, type_name) in enumerate(types.items()):
        column = Column(name, index, ValueType.parse(type_name))
        if name in written:
            column = _with_note(column, written[name])
        columns[name] = with_na(column, na)
    return columns


def _with_note(column: Column, note: Written) -> Column:
    spellings = {}
    for value, *others in note.spellings:
        plain = None if value is None else from_json(column.type, value)
        spellings[plain] = tuple(from_json(column.type, other) for other in others)
    return replace(column, spellings=spellings, notation=note.notation)
