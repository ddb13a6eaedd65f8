"""Reads and writes JSON by typed descriptions. Nothing in a file is ever run."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from streamsplit.errors import DataError, UsageError
from streamsplit.options import PathLike
from streamsplit.runtime.buckets import download, is_s3
from streamsplit.runtime.files import other_scheme
from streamsplit.values.public import from_json
from streamsplit.values.text import is_unicode
from streamsplit.values.types import Column

T = TypeVar("T")


_LARGEST = sys.float_info.max
# Counts and weights are held in doubles or in 64-bit integers, and a whole one stays an integer.
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)] | Annotated[float, Meta(ge=0, le=_LARGEST)]
Finite = (
    Annotated[int, Meta(ge=1 - 2**63, le=2**63 - 1)]
    | Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
)
Proportion = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=_LARGEST)]
Interval = Annotated[list[Finite], Meta(min_length=2, max_length=2)]
JsonValue = Any
"""A value of a column, which `from_json` checks against that column's type."""
Derived = Any
"""A field written for the file's readers. Loading ignores it, and works it out anew."""


class FileFields(Struct, omit_defaults=True):
    """Describes a JSON object. A field that has its default is not written."""


class NewerFormatError(Exception):
    """A file is too new. The argument says what the file is, and what this release reads."""


def read_model(path: PathLike, what: str, build: Callable[[Any], T]) -> T:
    """Reads a file with `build`, which may raise what Python raises for data of the wrong shape."""
    if (scheme := other_scheme(path)) is not None:
        raise UsageError(f"a saved {what} is a file, and not a {scheme}:// URL")
    try:
        content = download(str(path)) if is_s3(path) else Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    try:
        fields = json.loads(content)
        require(is_unicode(json.dumps(fields, ensure_ascii=False)), "it is not Unicode text")
        return build(fields)
    except NewerFormatError as error:
        raise DataError(f"{path} is {error}; upgrade streamsplit") from None
    except KeyError as error:
        raise DataError(f"{path} is not a saved {what}: it lacks the field {error}") from error
    except (ValueError, TypeError, ArithmeticError, RecursionError, IndexError) as error:
        raise DataError(f"{path} is not a saved {what}: {error}") from error


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def decoded(fields: Any, description: type[T]) -> T:
    """Checks parsed JSON against its description. Fields that are not described are ignored."""
    try:
        return msgspec.convert(fields, description)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def encoded(described: FileFields) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(described, enc_hook=lambda number: number.item())
    return fields


def read_ends(column: Column, threshold: Any, lower: Any, upper: Any) -> list[Any]:
    """Reads a threshold, and the values either side of it."""
    require(column.type.ordered, f"{column.name!r} has a threshold but no order")
    ends: list[Any] = [from_json(column.type, end) for end in (threshold, lower, upper)]
    require(ends[1] <= ends[0] < ends[2], "a threshold is not between its lower and upper")
    return ends
