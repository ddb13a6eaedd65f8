"""Awkward lake tables give the rows that deltalake and pyiceberg give."""

import json
import os
import struct
import uuid
import zlib
from datetime import datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.typedef import Record
from pyiceberg.types import LongType
from pyroaring import BitMap

import streamsplit as ss

Y = [0, 0, 1, 1]
FAR = [datetime(1, 1, 1), datetime(2020, 1, 1), datetime(2024, 1, 1), datetime(9999, 12, 31)]


def rewrite_log(folder, change):
    log = folder / "_delta_log" / f"{0:020}.json"
    actions = list(map(json.loads, log.read_text().splitlines()))
    [add] = [action["add"] for action in actions if "add" in action]
    change(actions, add)
    log.write_text("\n".join(map(json.dumps, actions)))


def delete_by_vector(folder, rows):
    vector = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(rows).serialize()
    framed = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    (folder / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(b"\1" + framed)

    def change(actions, add):
        features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
        [protocol] = [action["protocol"] for action in actions if "protocol" in action]
        protocol.update(minReaderVersion=3, minWriterVersion=7, **features)
        add["deletionVector"] = {
            "storageType": "u",
            "pathOrInlineDv": "0" * 20,
            "offset": 1,
            "sizeInBytes": len(vector),
            "cardinality": len(rows),
        }

    rewrite_log(folder, change)


def iceberg(folder, schema):
    catalog = SqlCatalog("test", uri=f"sqlite:///{folder}/c.db", warehouse=f"file://{folder}")
    catalog.create_namespace("lake")
    return catalog.create_table("lake.rows", schema)


def counted(source, feature="x", **options):
    return ss.class_counts(source, feature, "y", **options).rows()


@pytest.mark.parametrize("name", ["plain", "My Data", "données", "a+b (1)", "a[1]"])
@pytest.mark.parametrize("partition", [None, "p"])
def test_a_deletion_vector_holds_in_any_folder(tmp_path, name, partition):
    rows = pa.table({"x": [1, 2, 3, 4], "y": Y, "p": ["New York"] * 4})
    write_deltalake(tmp_path / "table", rows, partition_by=partition)
    delete_by_vector(tmp_path / "table", [1, 3])
    own = QueryBuilder().register("t", DeltaTable(tmp_path / "table")).execute("SELECT * FROM t")
    live = pl.DataFrame(own.read_all())
    folder = (tmp_path / "table").rename(tmp_path / name)
    assert counted(folder) == counted(live) == [(1, 0, 1), (3, 1, 1)]


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_far_int96_timestamps_are_as_in_parquet(tmp_path, kind):
    rows = pa.table({"x": pa.array(FAR, pa.timestamp("us")), "y": Y})
    if kind == "delta":
        write_deltalake(source := tmp_path, rows)
    else:
        table = iceberg(tmp_path, rows.schema)
        table.append(rows)
        source = table.metadata_location
    [file] = tmp_path.rglob("*.parquet")
    pq.write_table(
        pq.read_table(file), file, use_deprecated_int96_timestamps=True, store_schema=False
    )
    if kind == "delta":
        rewrite_log(tmp_path, lambda _, add: add.update(size=file.stat().st_size))
    else:
        table = iceberg((tmp_path / "again").mkdir() or tmp_path / "again", rows.schema)
        append_file(table, file, manifest.DataFileContent.DATA)
        source = table.metadata_location
    assert counted(source) == counted(rows)
    assert counted(source, where="x < '1900-01-01'") == [(FAR[0], 0, 1)]
    assert ss.best_split(source, "x", "y").gain == 1


def append_file(table, path, content):
    file = manifest.DataFile.from_args(
        content=content,
        file_path=f"file://{path}",
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=pq.read_metadata(path).num_rows,
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = 0
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(file)


def test_an_iceberg_uuid_is_as_in_parquet(tmp_path):
    ids = [uuid.UUID(int=0xABC + n) for n in range(4)]
    rows = pa.table({"x": pa.array([i.bytes for i in ids], pa.uuid()), "y": Y})
    pq.write_table(rows, tmp_path / "rows.parquet")
    table = iceberg(tmp_path, rows.schema)
    table.append(rows)
    for where in (f"x <> '{ids[0]}'", f"x <> '{str(ids[0]).upper()}'"):
        found = counted(table.metadata_location, where=where)
        assert found == counted(tmp_path / "rows.parquet", where=where)
        assert [x for x, _, _ in found] == list(map(str, ids[1:]))


def test_a_delete_file_that_spans_data_files_is_not_left_to_pyiceberg(tmp_path, monkeypatch):
    table = iceberg(tmp_path, pa.schema({"old": pa.int64(), "y": pa.int64()}))
    for start in (0, 4):
        table.append(pa.table({"old": range(start, start + 4), "y": Y}))
    with table.update_schema() as schema:
        schema.rename_column("old", "x").add_column("new", LongType())
    files = sorted(task.file.file_path for task in table.scan().plan_files())
    pq.write_table(pa.table({"file_path": files, "pos": [0, 3]}), tmp_path / "deletes.parquet")
    append_file(table, tmp_path / "deletes.parquet", manifest.DataFileContent.POSITION_DELETES)
    live = table.scan().to_arrow()
    assert len(live) == 6
    # It would hold whole data files in memory.
    monkeypatch.delattr("pyiceberg.io.pyarrow.ArrowScan.to_record_batches")
    for feature in ("x", "new"):
        assert counted(table.metadata_location, feature) == counted(live, feature)


@pytest.mark.slow
@pytest.mark.full
def test_delta_past_32_bits_of_rows(tmp_path):
    rows = pl.select(y=(pl.int_range(2**24) >= 2**23).cast(pl.Int8))
    write_deltalake(tmp_path, rows.to_arrow())

    def repeat(actions, add):
        for number in range(256):
            os.link(tmp_path / add["path"], tmp_path / f"{number}.parquet")
            actions.append({"add": add | {"path": f"{number}.parquet"}})

    rewrite_log(tmp_path, repeat)
    assert ss.impurity_table(tmp_path, "y")[0].counts == [257 * 2**23] * 2
