"""Two facts from a footer that arro3 cannot give: its names as they stand, and columns' sizes.

A footer is in Thrift's compact protocol. Here a struct is a dictionary by field number.
"""

import io
from contextlib import suppress
from typing import Any

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# Field numbers, from parquet.thrift.
_SCHEMA = 2
_NAME = 4
_ROW_GROUPS = 4
_COLUMNS = 1
_COLUMN_METADATA = 3
_PATH = 3
_UNCOMPRESSED_SIZE = 6
_DAMAGE = (LookupError, TypeError, ValueError, OverflowError, RecursionError)


def all_names(footer: bytes) -> list[bytes]:
    """Returns the names of the columns and their inner fields; none if the footer is damaged."""
    with suppress(*_DAMAGE):
        return [bytes(field[_NAME]) for field in _struct(io.BytesIO(footer), _SCHEMA)[_SCHEMA]]
    return []


def bytes_in_first_group(footer: bytes) -> dict[str, int]:
    """Returns each column's size in the first row group, before compression."""
    with suppress(*_DAMAGE):
        group = _struct(io.BytesIO(footer), _ROW_GROUPS)[_ROW_GROUPS][0]
        chunks = [chunk[_COLUMN_METADATA] for chunk in group[_COLUMNS]]
        return {chunk[_PATH][0].decode(): chunk[_UNCOMPRESSED_SIZE] for chunk in chunks}
    return {}


def _struct(stream: io.BytesIO, last: int | None = None) -> dict[int, Any]:
    """Reads a struct up to the field `last`. Of the row groups, which may be many, it reads one."""
    fields: dict[int, Any] = {}
    number = 0
    while last not in fields and (header := stream.read(1)[0]):
        number = number + (header >> 4) if header >> 4 else _varint(stream) >> 1
        kind = header & 15
        if number == last == _ROW_GROUPS:
            fields[number] = _list(stream, most=1)
        else:
            fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(stream, kind)
    return fields


def _list(stream: io.BytesIO, most: int | None = None) -> list[Any]:
    header = stream.read(1)[0]
    size = _varint(stream) if header >> 4 == 15 else header >> 4
    return [_value(stream, header & 15) for _ in range(size)[:most]]


def _value(stream: io.BytesIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _BINARY:
        return stream.read(_varint(stream))
    if kind == _STRUCT:
        return _struct(stream)
    if kind in (_LIST, _SET):
        return _list(stream)
    return stream.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])[0]


def _varint(stream: io.BytesIO) -> int:
    number = 0
    shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift
