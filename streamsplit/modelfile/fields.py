"""Reads a saved model's JSON. Only typed fields are taken, and nothing in the file is run."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from streamsplit.databases.dialects import dialect_named
from streamsplit.display.outcomes import Classes, Numbers
from streamsplit.errors import DataError, UsageError
from streamsplit.modelfile.header import Basis
from streamsplit.options import PathLike
from streamsplit.runtime.buckets import download, is_s3
from streamsplit.runtime.files import other_scheme
from streamsplit.values.public import from_json
from streamsplit.values.text import is_unicode
from streamsplit.values.types import Column, Notation, ValueType

T = TypeVar("T")
# Counts and weights are held in doubles or in 64-bit integers.
_MOST_WHOLE = 2**63


class NewerFormatError(Exception):
    """Its argument says what the file is, and what this release reads."""


def read_model(path: PathLike, what: str, build: Callable[[Any], T]) -> T:
    """`build` may raise what Python raises for data of the wrong shape."""
    if (scheme := other_scheme(path)) is not None:
        raise UsageError(f"a saved {what} is a file, and not a {scheme}:// URL")
    try:
        content = download(str(path)) if is_s3(path) else Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    try:
        return build(json.loads(content))
    except NewerFormatError as error:
        raise DataError(f"{path} is {error}; upgrade streamsplit") from None
    except KeyError as error:
        raise DataError(f"{path} is not a saved {what}: it lacks the field {error}") from error
    except (ValueError, TypeError, ArithmeticError, RecursionError, IndexError) as error:
        raise DataError(f"{path} is not a saved {what}: {error}") from error


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def typed(value: Any, kind: type) -> Any:
    require(type(value) is kind, f"{value!a:.40} is not of type {kind.__name__}")
    require(not isinstance(value, str) or is_unicode(value), f"{value!a:.40} is not Unicode text")
    return value


def number(value: Any, least: float = -math.inf, most: float = math.inf) -> Any:
    is_held = (type(value) is int and abs(value) < _MOST_WHOLE) or (
        type(value) is float and math.isfinite(value)
    )
    require(
        is_held and least <= value <= most,
        f"{value!a:.40} is no {'amount' if least == 0 else 'number'} that fits here",
    )
    return value


def amount(value: Any) -> Any:
    return number(value, least=0)


def one_of(value: Any, known: Sequence[Any], what: str) -> Any:
    require(value in known, f"{value!a:.40} is no {what}")
    return value


def texts(value: Any) -> tuple[str, ...]:
    return tuple(typed(text, str) for text in typed(value, list))


def version(fields: Any, what: str, newest: int) -> int:
    found: int = typed(typed(fields, dict)["format"], int)
    if found > newest:
        raise NewerFormatError(
            f"{what} of format {found}, and this release reads up to format {newest}"
        )
    require(found >= 1, f"there is no format {found}")
    return found


def _is_weighted(fields: Any) -> bool:
    """For a file that does not name its weight. Only fractions tell, as whole ones are rows."""
    if isinstance(fields, list):
        return any(map(_is_weighted, fields))
    if not isinstance(fields, dict):
        return False
    inner = (fields.get(name) for name in ("root", "split", "features", "bins"))
    return isinstance(fields.get("rows"), float) or any(map(_is_weighted, inner))


def read_notation(note: Any) -> Notation:
    kinds = {"decimal_comma": bool, "percent": bool, "day_first": bool, "date_format": str}
    given = typed(note, dict).keys() & kinds
    return Notation(**{name: typed(note[name], kinds[name]) for name in given})


def read_basis(fields: Mapping[str, Any], numeric: bool = False) -> Basis:
    value_type = ValueType.parse(fields["target_type"])
    labels: list[Any] = [from_json(value_type, label) for label in typed(fields["classes"], list)]
    require(
        bool(labels) != numeric and labels == sorted(set(labels)),
        "its classes are not sorted and distinct",
    )
    weight = typed(fields["weight"], str) if "weight" in fields else None
    row_weights = tuple(float(amount(own)) for own in typed(fields.get("row_weights", []), list))
    require(
        len(row_weights) in (0, len(labels) or 1) and all(row_weights),
        "its row weights do not match its classes",
    )
    outcome = (Numbers if numeric else Classes)(
        Column(typed(fields["target"], str), -1, value_type),
        weight is not None or _is_weighted(fields),
        tuple(labels),
        row_weights,
    )
    dialect = dialect_named(typed(fields["dialect"], str))
    na = texts(fields.get("na", []))
    notes = typed(fields.get("notations", {}), dict)
    notations = {name: read_notation(note) for name, note in notes.items()}
    return Basis(outcome, dialect, na, texts(fields.get("required", [])), weight, notations)


def read_event(fields: Mapping[str, Any], basis: Basis) -> int:
    positive = from_json(basis.outcome.column.type, fields["positive"])
    return basis.outcome.plains.index(one_of(positive, basis.outcome.plains, "class"))


def read_counts(value: Any, basis: Basis) -> list[float]:
    counts = [amount(count) for count in typed(value, list)]
    require(len(counts) == len(basis.outcome.plains), "its counts do not match its classes")
    number(sum(counts))
    return counts


def read_ends(fields: Mapping[str, Any], column: Column) -> list[Any]:
    """A threshold, and the values either side of it."""
    require(column.type.ordered, f"{column.name!r} has a threshold but no order")
    ends: list[Any] = [
        from_json(column.type, fields[end]) for end in ("threshold", "lower", "upper")
    ]
    require(ends[1] <= ends[0] < ends[2], "a threshold is not between its lower and upper")
    return ends
