"""Counting in Spark, with built-in functions only."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from streamsplit.databases.spark.dialect import Spark
from streamsplit.engines.sql.engine import ROWS_IN_A_PIECE, Records, SqlEngine
from streamsplit.errors import EngineError, StreamsplitError, UsageError, first_line
from streamsplit.values.types import NANOSECONDS, NESTED, Column, ValueType

_TYPES = {
    "tinyint": "int8",
    "smallint": "int16",
    "int": "int32",
    "bigint": "int64",
    "float": "float32",
    "double": "float64",
    "boolean": "boolean",
    "string": "text",
    "binary": "binary",
    "date": "date",
    "timestamp": "timestamp[us,UTC]",
    "timestamp_ntz": "timestamp[us]",
}
_NAMES = {ours: theirs for theirs, ours in _TYPES.items()}


def type_of(name: str) -> ValueType:
    """Maps Spark's simple string for a type to our type."""
    if name.startswith("decimal("):
        return ValueType.parse(name)
    if re.match(r"interval (day|hour|minute|second)", name):
        return ValueType("duration")
    if name.startswith(("string", "varchar(", "char(")):
        return ValueType("label" if "collate" in name else "text")
    if name == "void":
        return ValueType("null")
    return ValueType.parse(_TYPES[name]) if name in _TYPES else NESTED


def name_of(value_type: ValueType) -> str | None:
    if value_type.family == "decimal":
        return str(value_type)
    if value_type.family == "integer" and not value_type.signed:
        return "decimal(20,0)" if value_type.wide else "bigint"
    return _NAMES.get(re.sub(r"\[m?s", "[us", str(value_type)))


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except StreamsplitError:
        raise
    except Exception as error:
        # Errors come from py4j, gRPC and pyspark, with no common base.
        java = getattr(error, "java_exception", None)
        message = re.sub(r"(token=)[^;\s]+", r"\1***", first_line(Exception(java or error)))
        wrong_call = {"AnalysisException", "ParseException"} & {
            c.__name__ for c in type(error).__mro__
        }
        raise (UsageError if wrong_call else EngineError)(f"Spark: {message}") from error


class SparkEngine(SqlEngine):
    """Counts in the session that a Spark frame belongs to."""

    text_type = "STRING"
    random = "rand(1)"

    def __init__(self, frame: Any, columns: Sequence[Column], reads_files: bool = False) -> None:
        """Wraps a Spark frame whose columns have their aliases as names."""
        super().__init__("{source} AS t", columns)
        self._frame = frame
        self.dialect = Spark(durations_are_ticks=reads_files)

    def run(self, sql: str, bounded: bool) -> Generator[Records, None, None]:
        with translated_errors():
            result = self._frame.sparkSession.sql(sql, source=self._frame)
            rows = iter(result.collect()) if bounded else result.toLocalIterator()
            while piece := list(map(tuple, islice(rows, ROWS_IN_A_PIECE))):
                yield piece

    def carrier(self, value_type: ValueType, x: str) -> str:
        match value_type.family:
            case "float":
                return f"nanvl(CAST({x} AS DOUBLE), NULL)"
            case "label":
                return f"({self.dialect.comparable(value_type, x)})"
            case "binary":
                return f"hex({x})"
            case "boolean" | "null":
                return f"CAST({x} AS BIGINT)"
            case "date":
                return f"unix_date({x})"
            case "duration" if self.dialect.durations_are_ticks:
                return x
            case "timestamp" | "duration":
                if value_type.zoned:
                    ticks = f"unix_micros({x})"
                else:
                    span = (
                        x
                        if value_type.family == "duration"
                        else f"{x} - TIMESTAMP_NTZ '1970-01-01'"
                    )
                    seconds = f"CAST(CAST({span} AS INTERVAL SECOND) AS DECIMAL(24,6))"
                    ticks = f"CAST({seconds} * 1000000 AS BIGINT)"
                divisor = NANOSECONDS[value_type.tick] // 1000
                return f"({ticks} DIV {divisor})" if divisor > 1 else ticks
        return x

    row_position = "row_number() OVER (ORDER BY monotonically_increasing_id())"

    def sampled(self, share: float) -> str:
        return f"{self.table} WHERE rand(1) < {share:.12f}"
