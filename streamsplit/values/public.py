"""Plain values as Python objects and as JSON, and back from JSON."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from streamsplit.values.text import is_unicode
from streamsplit.values.types import CLOCKS, NANOSECONDS, NUMBERS, Column, Plain, ValueType

_EPOCH = dt.datetime(1970, 1, 1)
_SECOND = NANOSECONDS["s"]
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}


def to_python(value_type: ValueType, *plains: Plain | None) -> list[Any]:
    """Converts plain values to Python's, or all to numpy times if any needs nanoseconds.

    Either way they can be compared with each other.
    """
    fine = value_type.family in CLOCKS and any(isinstance(p, int) and p % 1000 for p in plains)
    return [_to_python(value_type, plain, fine) for plain in plains]


def _to_python(value_type: ValueType, plain: Plain | None, fine: bool) -> Any:
    if not isinstance(plain, int) or (
        value_type.family not in CLOCKS and value_type.family != "date"
    ):
        return plain
    if fine:
        return (
            np.datetime64(plain, "ns")
            if value_type.family == "timestamp"
            else np.timedelta64(plain, "ns")
        )
    try:
        if value_type.family == "date":
            return _EPOCH.date() + dt.timedelta(days=plain)
        elapsed = dt.timedelta(microseconds=plain // 1000)
        if value_type.family == "duration":
            return elapsed
        if value_type.family == "time":
            return (_EPOCH + elapsed).time() if not elapsed.days else elapsed
        return (_EPOCH + elapsed).replace(tzinfo=dt.UTC if value_type.zoned else None)
    except OverflowError:
        if value_type.family == "date":
            return np.datetime64(plain, "D")
        return np.datetime64(plain // 1000, "us")


def to_json(value_type: ValueType, plain: Plain | None) -> Any:
    if plain is None or isinstance(plain, str):
        return plain
    if isinstance(plain, bytes):
        return plain.decode("latin-1").encode("unicode_escape").decode()
    if isinstance(plain, float) or (isinstance(plain, Decimal) and plain.is_infinite()):
        return plain if math.isfinite(plain) else str(float(plain))
    if isinstance(plain, Decimal):
        return format(plain, "f")
    if value_type.family == "date":
        return str(np.datetime64(plain, "D"))
    if value_type.family == "duration":
        seconds, rest = divmod(abs(plain), _SECOND)
        return f"{'-' if plain < 0 else ''}PT{seconds}{_fraction(rest)}S"
    if value_type.family in CLOCKS:
        seconds, rest = divmod(plain, _SECOND)
        if value_type.family == "time":
            return (
                f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{_fraction(rest)}"
            )
        return (
            f"{np.datetime64(seconds, 's')}{_fraction(rest)}{'+00:00' if value_type.zoned else ''}"
        )
    return plain


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""


def to_text(value_type: ValueType, plain: Plain | None) -> str:
    """Spells a value for a person to read. Nothing is rounded."""
    if plain is None:
        return "(missing)"
    return str(plain).lower() if isinstance(plain, bool) else str(to_json(value_type, plain))


def short_threshold(threshold: Any, lower: Any, upper: Any) -> Any:
    """Rounds a threshold to the fewest digits, at least six, that part the same two values."""
    if isinstance(threshold, float) and math.isfinite(threshold) and lower is not None:
        for digits in range(6, 17):
            rounded = float(f"{threshold:.{digits - 1}e}")
            if lower < rounded < upper or rounded == threshold:
                return rounded
    return threshold


def from_json(value_type: ValueType, value: Any) -> Plain:
    """Reads a value that `to_json` wrote.

    Raises ValueError, TypeError or ArithmeticError on anything that it cannot write.
    """
    if value_type.ordered and isinstance(value, str) and value in _INFINITIES:
        return Decimal(value) if value_type.family == "decimal" else _INFINITIES[value]
    expected = {"integer": (int, float), "float": (int, float), "boolean": (bool,)}
    if type(value) not in expected.get(value_type.family, (str,)) or value != value:
        raise ValueError(f"{value!r} is not a value of type {value_type}")
    if isinstance(value, str) and not is_unicode(value):
        raise ValueError(f"{value!a} is not Unicode text")
    if value_type.family == "integer" and not abs(value) <= 2**128:
        raise ValueError(f"a value is too large for type {value_type}")
    if value_type.family == "float":
        return float(value)
    if value_type.family == "decimal" and re.fullmatch(r"-?\d+(\.\d+)?", value):
        return Decimal(value)
    if value_type.family == "binary":
        return str(value).encode().decode("unicode_escape").encode("latin-1")
    if value_type.family == "date" and re.fullmatch(r"-?\d+-\d\d-\d\d", value):
        return int(np.datetime64(value, "D").astype(np.int64))
    if value_type.family in CLOCKS:
        nanoseconds = _nanoseconds(value_type, value)
        if abs(value_type.carried(nanoseconds)) > value_type.infinity:
            raise ValueError(f"a value is too large for type {value_type}")
        return nanoseconds
    if value_type.family in ("decimal", "date"):
        raise ValueError(f"{value!r} is not a value of type {value_type}")
    plain: Plain = value
    return plain


def from_text(value_type: ValueType, text: str) -> Plain | None:
    """Parses a value as a user would type it; None if a column of this type cannot hold it."""
    try:
        if value_type.textual:
            return text
        if value_type.family in NUMBERS:
            return _number(value_type, Decimal(text))
        text = text.strip()
        if value_type.family == "boolean":
            return {"true": True, "false": False}.get(text.lower())
        if value_type.family == "timestamp" and text not in _INFINITIES:
            text = text.replace(" ", "T") if ":" in text else f"{text}T00:00:00"
        plain = from_json(value_type, text)
        return plain if value_type.plain(value_type.carried(plain)) == plain else None
    except (ValueError, TypeError, ArithmeticError):
        return None


def _number(value_type: ValueType, number: Decimal) -> Plain | None:
    if number.is_nan():
        return None
    if value_type.family == "float":
        with np.errstate(over="ignore"):
            held = float(np.float32(number) if value_type.bits == 32 else number) + 0.0
        return held if math.isfinite(held) == number.is_finite() else None
    if not number.is_finite() or abs(number.adjusted()) > 40:
        return None
    if value_type.family == "integer":
        least = -(2 ** (value_type.bits - 1)) if value_type.signed else 0
        fits = number == int(number) and least <= number < least + 2**value_type.bits
        return int(number) if fits else None
    if value_type.precision is None or value_type.scale is None:
        return number
    units = Fraction(number) * 10**value_type.scale
    return number if units.denominator == 1 and abs(units) < 10**value_type.precision else None


def _nanoseconds(value_type: ValueType, text: str) -> int:
    fraction = r"(?:\.(?P<fraction>\d{1,9}))?"
    pattern = {
        "duration": rf"(?P<minus>-?)PT(?P<whole>\d+){fraction}S",
        "time": rf"(?P<whole>\d\d:\d\d:\d\d){fraction}",
        "timestamp": rf"(?P<whole>-?\d+-\d\d-\d\dT\d\d:\d\d:\d\d){fraction}(?:\+00:00)?",
    }[value_type.family]
    found = re.fullmatch(pattern, text)
    if not found:
        raise ValueError(f"{text!r} is not a value of type {value_type}")
    rest = int((found["fraction"] or "").ljust(9, "0"))
    if value_type.family == "duration":
        return (int(found["whole"]) * _SECOND + rest) * (-1 if found["minus"] else 1)
    if value_type.family == "time":
        hours, minutes, seconds = map(int, found["whole"].split(":"))
        return (hours * 3600 + minutes * 60 + seconds) * _SECOND + rest
    return int(np.datetime64(found["whole"], "s").astype(np.int64)) * _SECOND + rest


def with_na(column: Column, texts: Sequence[str]) -> Column:
    """Marks these as missing in a column: as values of its type and, for SQLite, as they stand."""
    typed = [plain for text in texts if (plain := from_text(column.type, text)) is not None]
    return replace(in_both_widths(column, typed), na=tuple(dict.fromkeys((*typed, *texts))))


def in_both_widths(column: Column, values: Iterable[Plain]) -> Column:
    """Gives a column's float values their spellings in both widths.

    A code such as -999.9 is one number as a float32 and another as a double. Both mean it.
    """
    twins: dict[Plain | None, tuple[Plain, ...]] = {}
    for value in values if column.type.family == "float" else ():
        with np.errstate(over="ignore"):
            single = np.float32(value)
        widths = {float(single), float(str(single))}
        if len(widths) == 2 and value in widths:
            twins[value] = tuple(widths - {value})
    return replace(column, spellings={**column.spellings, **twins}) if twins else column


def nearest_plain(value_type: ValueType, carried: float) -> Plain:
    """Returns the plain value nearest to an estimate in doubles, which may be infinite."""
    if value_type.family == "float":
        return carried + 0.0
    if value_type.family == "decimal":
        return Decimal(repr(carried))
    most = 2**127 if value_type.family == "integer" else value_type.infinity - 1
    return value_type.plain(round(max(-most, min(carried, most))))
