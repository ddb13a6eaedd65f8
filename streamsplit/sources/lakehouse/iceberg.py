"""An Iceberg table, as pyiceberg sees it."""

import copy
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import pyarrow_to_schema, schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.table import FileScanTask, StaticTable, Table
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField, UUIDType

from streamsplit.errors import DataError, UsageError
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
    """An Iceberg table at one snapshot. An earlier one has the columns that it had then."""

    def __init__(self, given: str | Table, snapshot: int | datetime | None) -> None:
        # A copy, so that a later commit through the user's own object changes nothing.
        self._table = _table_at(given) if isinstance(given, str) else copy.copy(given)
        self.location = given if isinstance(given, str) else given.location()
        self._chosen = None if snapshot is None else _snapshot_id(self._table, snapshot)
        self._scan = self._table.scan(snapshot_id=self._chosen)
        self._snapshot = self._scan.snapshot()
        self.snapshot = self._snapshot.snapshot_id if self._snapshot else None
        self._fields = self._scan.projection().fields
        self.uuids = frozenset(f.name for f in self._fields if isinstance(f.field_type, UUIDType))

    @cached_property
    def _tasks(self) -> list[FileScanTask]:
        return list(self._scan.plan_files())

    def scan(self) -> pl.LazyFrame:
        return pl.scan_iceberg(self._table, snapshot_id=self._chosen)

    def suits_polars(self) -> bool:
        """Tells whether no delete file spans data files.

        polars hands such a file to pyiceberg, which holds them whole.
        """
        snapshot = self._snapshot
        if not snapshot or (snapshot.summary and snapshot.summary["total-delete-files"] == "0"):
            return True
        return not any(_spans_files(file) for task in self._tasks for file in task.delete_files)

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        fields = [field for field in self._fields if field.name in names]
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


def _table_at(location: str) -> Table:
    """Opens a metadata file, or a table of a catalog that pyiceberg's own configuration names."""
    store = {key: os.environ[name] for name, key in _PROPERTIES.items() if name in os.environ}
    if not location.startswith("iceberg://"):
        return StaticTable.from_metadata(location, store)
    from pyiceberg.catalog import load_catalog

    catalog, _, name = location.removeprefix("iceberg://").partition("/")
    if not catalog or "." not in name:
        raise UsageError("name an Iceberg table as iceberg://CATALOG/NAMESPACE.TABLE")
    return load_catalog(catalog).load_table(name)


def _snapshot_id(table: Table, wanted: int | datetime) -> int:
    if isinstance(wanted, int):
        found = table.snapshot_by_id(wanted)
    else:
        found = table.snapshot_as_of_timestamp(int(wanted.timestamp() * 1000))
    if found is None:
        raise DataError(f"it has no snapshot {'as old as ' * isinstance(wanted, datetime)}{wanted}")
    return found.snapshot_id


def _spans_files(deletes: DataFile) -> bool:
    first = (deletes.lower_bounds or {}).get(_FILE_PATH_ID)
    last = (deletes.upper_bounds or {}).get(_FILE_PATH_ID)
    return deletes.file_format == FileFormat.PARQUET and (first is None or first != last)
