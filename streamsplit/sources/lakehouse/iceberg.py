"""An Iceberg table, as pyiceberg sees it."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import pyarrow_to_schema, schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.table import FileScanTask, StaticTable
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField, UUIDType

from streamsplit.sources.lakehouse.table import LakeTable
from streamsplit.values.types import Array

# pyiceberg has names of its own for what the other readers take from the environment.
_PROPERTIES = {
    "AWS_ENDPOINT_URL": "s3.endpoint",
    "AWS_DEFAULT_REGION": "s3.region",
    "AWS_REGION": "s3.region",
}
# The id that the specification gives to the column `file_path` of a delete file.
_FILE_PATH_ID = 2147483546
_BATCH_ROWS = 1 << 18


class Iceberg(LakeTable):
    """An Iceberg table at one metadata file, which never changes: each commit writes a new one."""

    def __init__(self, location: str) -> None:
        store = {key: os.environ[name] for name, key in _PROPERTIES.items() if name in os.environ}
        self._table = StaticTable.from_metadata(location, store)
        fields = self._table.schema().fields
        self.uuids = frozenset(f.name for f in fields if isinstance(f.field_type, UUIDType))

    @cached_property
    def _tasks(self) -> list[FileScanTask]:
        return list(self._table.scan().plan_files())

    def scan(self) -> pl.LazyFrame:
        return pl.scan_iceberg(self._table)

    def suits_polars(self) -> bool:
        """Tells whether no delete file spans data files.

        polars hands such a file to pyiceberg, which holds them whole.
        """
        snapshot = self._table.current_snapshot()
        if not snapshot or (snapshot.summary and snapshot.summary["total-delete-files"] == "0"):
            return True
        return not any(_spans_files(file) for task in self._tasks for file in task.delete_files)

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        fields = [field for field in self._table.schema().fields if field.name in names]
        for task in self._tasks:
            yield from self._live_rows(task, fields)

    def _live_rows(self, task: FileScanTask, fields: list[NestedField]) -> Iterator[pl.DataFrame]:
        is_live = self._is_live(task)
        with self._table.io.new_input(task.file.file_path).open() as stream:
            file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False)
            # A column keeps its id when it is renamed.
            stored = pyarrow_to_schema(
                file.schema_arrow, self._table.name_mapping(), downcast_ns_timestamp_to_us=True
            )
            ids = {field.field_id for field in fields}
            names = {f.field_id: f.name for f in stored.fields if f.field_id in ids}
            start = 0
            for batch in file.iter_batches(_BATCH_ROWS, columns=list(names.values())):
                columns = {
                    field.name: pl.Series(batch[names[field.field_id]])
                    if field.field_id in names
                    else pl.Series(pa.repeat(self._constant(task.file, field), len(batch)))
                    for field in fields
                }
                yield pl.DataFrame(columns).filter(is_live[start : start + len(batch)])
                start += len(batch)

    def _constant(self, file: DataFile, field: NestedField) -> Any:
        """Returns the value of a column that a file lacks: its partition's, or its default."""
        value = field.initial_default
        for position, partition in enumerate(self._table.specs()[file.spec_id].fields):
            if partition.source_id == field.field_id and partition.transform == IdentityTransform():
                value = file.partition[position]
        return pa.scalar(value, schema_to_pyarrow(field.field_type))

    def _is_live(self, task: FileScanTask) -> Array:
        """Marks the rows of a data file that are not deleted: (rows,)."""
        path = task.file.file_path
        is_live = np.ones(task.file.record_count, bool)
        for deletes in task.delete_files:
            with self._table.io.new_input(deletes.file_path).open() as stream:
                if deletes.file_format == FileFormat.PUFFIN:
                    for vector in deletion_vectors_from_puffin_file(PuffinFile(stream.read())):
                        if vector.referenced_data_file == path:
                            is_live[vector.to_vector().to_numpy()] = False
                    continue
                file = pq.ParquetFile(stream, read_dictionary=["file_path"], pre_buffer=False)
                for batch in file.iter_batches(_BATCH_ROWS, columns=["file_path", "pos"]):
                    is_live[pl.DataFrame(batch).filter(file_path=path)["pos"].to_numpy()] = False
        return is_live


def _spans_files(deletes: DataFile) -> bool:
    first = (deletes.lower_bounds or {}).get(_FILE_PATH_ID)
    last = (deletes.upper_bounds or {}).get(_FILE_PATH_ID)
    return deletes.file_format == FileFormat.PARQUET and (first is None or first != last)
