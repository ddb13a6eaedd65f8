"""One type that loses nothing from any of a column's files."""

from streamsplit.values.types import CLOCKS, FLOAT64, NANOSECONDS, ValueType


def widen(one: ValueType, other: ValueType) -> ValueType | None:
    """Returns a type that holds both, or None.

    A 64-bit integer joins a float only if its values prove small.
    """
    if one == other or other.family == "null":
        return one
    if one.family == "null":
        return other
    families = {one.family, other.family}
    if families == {"integer"}:
        signed = one.signed or other.signed
        bits = max(k.bits * (2 if signed and not k.signed else 1) for k in (one, other))
        return ValueType("integer", bits, signed)
    if families <= {"integer", "float"}:
        return FLOAT64
    if families <= {"integer", "decimal"}:
        scale = max(one.scale or 0, other.scale or 0)
        whole = max((k.precision or len(str(2**k.bits))) - (k.scale or 0) for k in (one, other))
        return (
            ValueType("decimal", precision=whole + scale, scale=scale)
            if whole + scale <= 38
            else None
        )
    if families <= {"text", "label"}:
        return ValueType("text")
    is_alike = (one.zoned, one.stored_as_integer) == (other.zoned, other.stored_as_integer)
    if len(families) == 1 and one.family in CLOCKS and is_alike:
        return min(one, other, key=lambda value_type: NANOSECONDS[value_type.tick])
    return None
