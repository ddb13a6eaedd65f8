"""Gives columns that only passed through an engine the types that their own files had."""

import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

from arro3.core import Array, DataType, RecordBatch, RecordBatchReader, Schema
from arro3.io import read_parquet, write_parquet

from streamsplit.runtime.frame_files import WatchedFile

# In the text of a nested type.
_ZONED = re.compile(r'Timestamp\([^,()]*, "(?!UTC")')
_NOT_CASTABLE = re.compile(r"Map|FixedSizeBinary|Dictionary|Null|Duration")


def is_changed_by_engines(field: Any) -> bool:
    """Tells whether an engine would change the type of an Arrow field.

    Engines keep one zone, one kind of time, and plain text and bytes.
    """
    arrow = field.type
    if DataType.is_timestamp(arrow):
        return arrow.tz not in (None, "UTC")
    if DataType.is_dictionary(arrow):
        return "Utf8" in str(arrow.value_type)
    if DataType.is_struct(arrow) or DataType.is_list(arrow) or DataType.is_large_list(arrow):
        spelled = str(arrow)
        return bool(_ZONED.search(spelled)) and not _NOT_CASTABLE.search(spelled)
    return (
        DataType.is_time(arrow)
        or DataType.is_float16(arrow)
        or DataType.is_fixed_size_binary(arrow)
        or DataType.is_fixed_size_list(arrow)
        or (DataType.is_duration(arrow) and arrow.time_unit == "s")
        or "ARROW:extension:name" in field.metadata_str
    )


def copy_with_types(path: str, fields: Mapping[str, Any], file: IO[bytes]) -> None:
    """Copies a Parquet file, with the columns that `fields` names cast to those Arrow fields."""
    reader: Any = read_parquet(path, batch_size=1 << 16)
    schema: Any = Schema([fields.get(f.name, f).with_nullable(True) for f in reader.schema])

    def batches() -> Iterator[RecordBatch]:
        for batch in reader:
            columns = [_cast(array, to) for array, to in zip(batch.columns, schema, strict=True)]
            yield RecordBatch(columns, schema=schema)

    with WatchedFile(file) as watched:
        write_parquet(
            RecordBatchReader.from_batches(schema, batches()), watched, compression="snappy"
        )


def _cast(array: Any, field: Any) -> Any:
    if DataType.is_fixed_size_binary(field.type) and "Utf8" in str(array.type):
        import polars as pl

        # A UUID, which engines hand over as text.
        digits = pl.Series(array).str.replace_all("-", "", literal=True)
        array = Array.from_arrow(digits.str.decode("hex").rechunk())
    if DataType.is_fixed_size_binary(field.type):
        array = array.cast(DataType.large_binary())
    return array if array.type == field.type else array.cast(field.type)
