"""Reads the schemas of Parquet files, and finds one type that loses nothing from any of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from streamsplit.errors import DataError, StreamsplitError, first_line
from streamsplit.sources.paths import Part
from streamsplit.values.types import FLOAT64, NANOSECONDS, NESTED, ValueType

if TYPE_CHECKING:
    from streamsplit.engines.duckdb_connection import Connection

Fields = tuple[tuple[str, ValueType], ...]


@dataclass(frozen=True)
class Shape:
    """The files that share a schema."""

    fields: Fields
    parts: list[Part]


def check_complete(part: Part) -> None:
    with open(part.path, "rb") as file:
        size = file.seek(0, 2)
        file.seek(max(size - 4, 0))
        if size < 12 or file.read() != b"PAR1":
            raise DataError(f"{part} is cut off or is not Parquet: it has no Parquet footer")


def shapes_by_duckdb(connection: "Connection", parts: Sequence[Part]) -> list[Shape]:
    from streamsplit.engines.duckdb_connection import path_literal

    by_path = {part.path: part for part in parts}
    node = (
        "[name, duckdb_type, num_children::VARCHAR, repetition_type, "
        "logical_type, converted_type, precision::VARCHAR]"
    )
    try:
        found = connection.rows(
            f"SELECT nodes, list(file_name ORDER BY file_name) AS files FROM ("
            f"SELECT file_name, list({node} ORDER BY column_id) AS nodes "
            f"FROM parquet_schema([{', '.join(map(path_literal, by_path))}]) GROUP BY file_name"
            f") GROUP BY nodes ORDER BY files[1]"
        )
    except DataError as error:
        if not parts[1:]:
            raise DataError(f"cannot read {parts[0]}: {error}") from error
        # DuckDB does not say which file it was.
        for part in parts:
            shapes_by_duckdb(connection, [part])
        raise
    return [Shape(_top_level(nodes), [by_path[path] for path in files]) for nodes, files in found]


def _top_level(nodes: list[Any]) -> Fields:
    """Parquet lists its schema depth first, starting with a root."""
    from streamsplit.engines.duckdb_connection import type_of

    fields, below = [], 0
    for name, native, children, repetition, logical, converted, precision in nodes[1:]:
        if below:
            below -= 1
        elif int(children or 0) or repetition == "REPEATED":
            fields.append((name, NESTED))
        else:
            value_type = type_of(native)
            if value_type.family == "timestamp" and re.search(
                "MILLIS=Milli|_MILLIS", f"{logical}{converted}"
            ):
                value_type = replace(value_type, tick="ms")
            if value_type.family == "float" and int(precision or 0) > 38:
                value_type = ValueType("decimal", precision=int(precision), scale=0)
            fields.append((name, value_type))
        below += int(children or 0)
    return tuple(fields)


def shapes_by_polars(parts: Sequence[Part]) -> list[Shape]:
    from concurrent.futures import ThreadPoolExecutor

    from streamsplit.runtime.polars_queries import POLARS_ERRORS
    from streamsplit.sources.parquet.scans import scan_parquet
    from streamsplit.values.polars import type_of

    def fields(part: Part) -> Fields:
        try:
            schema = scan_parquet([part.path]).collect_schema()
        except StreamsplitError:
            raise
        except POLARS_ERRORS as error:
            raise DataError(f"cannot read {part}: {first_line(error)}") from error
        value_types = ((name, type_of(dtype)) for name, dtype in schema.items())
        return tuple(
            (n, replace(k, stored_as_integer=k.family == "duration")) for n, k in value_types
        )

    shapes = defaultdict(list)
    with ThreadPoolExecutor(8) as pool:
        for part, schema in zip(parts, pool.map(fields, parts), strict=True):
            shapes[schema].append(part)
    return [Shape(schema, members) for schema, members in shapes.items()]


def widen(one: ValueType, other: ValueType) -> ValueType | None:
    """A type for both, or None. A 64-bit integer joins a float only if its values prove small."""
    if one == other or other.family == "null":
        return one
    if one.family == "null":
        return other
    value_types = {one.family, other.family}
    if value_types == {"integer"}:
        signed = one.signed or other.signed
        bits = max(k.bits * (2 if signed and not k.signed else 1) for k in (one, other))
        return ValueType("integer", bits, signed)
    if value_types <= {"integer", "float"}:
        return FLOAT64
    if value_types <= {"integer", "decimal"}:
        scale = max(one.scale or 0, other.scale or 0)
        whole = max((k.precision or len(str(2**k.bits))) - (k.scale or 0) for k in (one, other))
        return (
            ValueType("decimal", precision=whole + scale, scale=scale)
            if whole + scale <= 38
            else None
        )
    if value_types <= {"text", "label"}:
        return ValueType("text")
    if len(value_types) == 1 and one.family in ("time", "timestamp") and one.zoned == other.zoned:
        return min(one, other, key=lambda value_type: NANOSECONDS[value_type.tick])
    return None
