"""Decides the type of each column of a Parquet file from its footer, before any engine is chosen.

Parquet's own types come first. The Arrow and pandas notes beside them add only what Parquet
cannot say: that an integer is a duration, or a category.
"""

import base64
import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from arro3.core import DataType
from arro3.io import read_parquet

from streamsplit.errors import DataError, first_line
from streamsplit.runtime import panics
from streamsplit.sources.parquet.thrift import all_names
from streamsplit.sources.stores import FilePart
from streamsplit.values.types import BOOLEAN, DATE, NESTED, NULL, TEXT, ValueType

# Most footers are shorter, so one read is enough.
_USUAL_LENGTH = 1 << 16
_ARROW_NOTE = b"ARROW:schema"
# In Thrift: the end of the schema, the number of rows, and the start of the list of row groups.
_VARINT = rb"[\x80-\xff]*[\x00-\x7f]"
_SIZES = re.compile(rb"\x00\x16(%b)\x19(?:\xfc(%b)|([\x1c-\xec]))\x19" % (_VARINT, _VARINT))
_NOTE_TEXT = re.compile(_ARROW_NOTE + rb"\x18%b([A-Za-z0-9+/]*)" % _VARINT)
# In the decoded note: a string of six letters, such as +05:30.
_OFFSET = re.compile(rb"\x06\0\0\0[+-](?!00:00)\d\d:\d\d")
_BINARY = ValueType("binary")


@dataclass(frozen=True)
class Field:
    """One column of one file."""

    name: str
    type: ValueType
    is_plain: bool = True
    """Whether every engine's own reader gives exactly this type and these values."""
    is_unsure: bool = False
    """Whether it may be something that Arrow has no type for: INT96, a UUID or an enum."""
    is_categorical: bool = False


@dataclass(frozen=True)
class Schema:
    """The columns of one file."""

    fields: tuple[Field, ...]
    suits_polars: bool = True
    """polars panics at a time zone that it does not know, even in a column that is not read."""
    needs_polars: bool = False
    """Whether it has 128-bit integers, which only polars writes and reads."""

    def position(self, name: str) -> int | None:
        return self._positions.get(name)

    @cached_property
    def _positions(self) -> dict[str, int]:
        """The position of the first field of each name."""
        return {field.name: i for i, field in reversed(list(enumerate(self.fields)))}


@dataclass(frozen=True)
class FileSize:
    """A file's rows and row groups. They steer the choice of engine and work, never an answer."""

    rows: int
    row_groups: int


def read_footer(part: FilePart) -> bytes:
    tail = part.head(-_USUAL_LENGTH)
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if len(tail) < 12 or not tail.endswith(b"PAR1"):
        raise DataError(f"{part} is cut off or is not Parquet: it has no Parquet footer")
    return tail[-length:] if length <= len(tail) else part.head(-length)


def size_and_signature(footer: bytes) -> tuple[FileSize | None, bytes]:
    """Returns a file's size, if its footer tells it, and a signature of its schema.

    Files with the same signature have the same schema, so it is worked out only once. No reader
    that is quick to import tells the row groups, hence the look at the bytes.
    """
    found = _SIZES.search(footer)
    if not found:
        return None, footer
    rows, many_groups, few_groups = found.groups()
    groups = _varint(many_groups) if many_groups else few_groups[0] >> 4
    note = footer.find(_ARROW_NOTE, found.end())
    signature = footer[: found.start()] + (footer[note:-8] if note >= 0 else b"")
    return FileSize(_varint(rows) >> 1, max(groups, 1)), signature


def _varint(encoded: bytes) -> int:
    return sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(encoded))


def _arrow_schema(footer: bytes, part: FilePart) -> Any:
    """Reads a footer's schema. arro3 meets damage with a Rust panic, which becomes our error."""
    try:
        with panics.unreported():
            return read_parquet(io.BytesIO(footer)).schema
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise DataError(
            f"cannot read {part}: its footer is damaged ({first_line(error)})"
        ) from None


def schema_of(footer: bytes, part: FilePart) -> Schema:
    for name in all_names(footer):
        # arro3 aborts the process when such a name meets Arrow's C interface.
        if b"\0" in name:
            shown = name.decode(errors="replace")
            raise DataError(f"cannot read {part}: the name {shown!r} has a NUL character in it")
    # Under another name, the note is not applied.
    bare = _arrow_schema(footer.replace(_ARROW_NOTE, _ARROW_NOTE.lower()), part)
    fields = [_field(field.name, field.type) for field in bare]
    if b"Polars" in footer[-4096:] and any("Binary(16)" in str(field.type) for field in bare):
        return _by_polars(footer)
    noted = _arrow_schema(footer, part) if _ARROW_NOTE in footer else bare
    categorical = _pandas_categories(bare.metadata_str.get("pandas"))
    fields = [
        replace(_with_note(field, note), is_categorical=field.name in categorical)
        for field, note in zip(fields, noted, strict=True)
    ]
    zones = re.findall(r'Timestamp\([^,()]*, "(.*?)"\)', "".join(str(f.type) for f in noted))
    suits_polars = all(map(_is_named_zone, zones)) and not _notes_an_offset(footer)
    return Schema(tuple(fields), suits_polars=suits_polars)


def arrow_fields(footer: bytes, part: FilePart) -> list[Any]:
    """Returns the Arrow fields as the file's writer saw them.

    Categories with an order are left out, as a cast would not keep it.
    """
    schema = _arrow_schema(footer, part)
    note = schema.metadata_str.get("pandas")
    unordered = _pandas_categories(note)
    return [
        field
        for field in schema
        if not (note and DataType.is_dictionary(field.type)) or field.name in unordered
    ]


def _notes_an_offset(footer: bytes) -> bool:
    """Tells whether the footer's Arrow schema has a time zone that is an offset.

    arro3 drops the zone of a timestamp in seconds, since Parquet stores it in another unit.
    """
    note = _NOTE_TEXT.search(footer)
    whole_groups = note[1][: len(note[1]) // 4 * 4] if note else b""
    return _OFFSET.search(base64.b64decode(whole_groups)) is not None


def _field(name: str, arrow: Any) -> Field:
    spelled = str(arrow).strip().removesuffix(">").partition("<")[2]
    if DataType.is_integer(arrow):
        return Field(name, ValueType.parse(spelled.lower()))
    if DataType.is_floating(arrow):
        return Field(name, ValueType("float", max(32, arrow.bit_width)), arrow.bit_width > 16)
    if digits := re.fullmatch(r"Decimal\d+\((\d+), (\d+)\)", spelled):
        return Field(name, ValueType("decimal", precision=int(digits[1]), scale=int(digits[2])))
    if DataType.is_timestamp(arrow):
        moment = ValueType("timestamp", tick=arrow.time_unit, zoned=arrow.tz is not None)
        return Field(name, moment, is_unsure=moment == ValueType("timestamp", tick="ns"))
    if DataType.is_time(arrow):
        return Field(name, ValueType("time", tick="ns" if arrow.time_unit == "ns" else "us"))
    if "Binary" in spelled and not DataType.is_nested(arrow):
        return Field(name, _BINARY, is_unsure=True)
    if DataType.is_interval(arrow):
        return Field(name, ValueType("duration"), is_plain=False)
    simple = {"Utf8": TEXT, "Boolean": BOOLEAN, "Date32": DATE, "Null": NULL}
    return Field(name, simple.get(spelled, NESTED))


def _with_note(field: Field, note: Any) -> Field:
    arrow = note.type.value_type if DataType.is_dictionary(note.type) else note.type
    if "ARROW:extension:name" in note.metadata_str or DataType.is_date64(arrow):
        return replace(field, is_plain=False)
    if DataType.is_duration(arrow):
        return replace(
            field, type=ValueType("duration", tick=arrow.time_unit, stored_as_integer=True)
        )
    return field


def _pandas_categories(note: str | None) -> set[str]:
    """Names pandas' unordered categoricals. Ordered ones are left to be split like their values."""
    with suppress(ValueError, TypeError, LookupError):
        return {
            column["field_name"]
            for column in json.loads(note or "")["columns"]
            if column["pandas_type"] == "categorical" and not column["metadata"]["ordered"]
        }
    return set()


def _is_named_zone(zone: str) -> bool:
    try:
        return zone in ("UTC", "+00:00") or bool(ZoneInfo(zone))
    except (ValueError, LookupError, OSError):
        return False


def _by_polars(footer: bytes) -> Schema:
    import polars as pl

    from streamsplit.values.polars import type_of

    fields = []
    for name, dtype in pl.read_parquet_schema(io.BytesIO(b"PAR1" + footer)).items():
        found = type_of(dtype)
        fields.append(Field(name, replace(found, stored_as_integer=found.family == "duration")))
    return Schema(tuple(fields), needs_polars=True)
