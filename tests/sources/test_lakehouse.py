"""Delta and Iceberg tables, as their own libraries write them."""

import datetime as dt
import json
import time
from pathlib import Path

import polars as pl
import pyarrow.dataset
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.types import DoubleType

import streamsplit as ss
from streamsplit.sources.lakehouse.source import LakehouseSource
from tests.backends import iceberg_table, plain


def ranking(source, **options):
    return ss.rank_features(source, "y", **options).to_dicts()


def test_delta_with_deletes_partitions_and_a_new_column(people, tmp_path, engine, small_budget):
    later = people.with_columns(extra=pl.col("age") * 0.5 + pl.col("y"))
    write_deltalake(tmp_path, plain(people), partition_by="region")
    write_deltalake(tmp_path, plain(later), mode="append", schema_mode="merge")
    DeltaTable(tmp_path).delete("age > 70")
    live = pl.concat([people, later], how="diagonal").filter(pl.col("age") <= 70)
    assert ranking(tmp_path, engine=engine) == ranking(live)
    where = "region = 'south' AND round(score) > -1"
    assert ranking(tmp_path, engine=engine, where=where, exclude="region") == ranking(
        live, where=where, exclude="region"
    )
    assert ss.grow_tree(live, "y").predict(tmp_path).height == live.height


def test_iceberg_with_deletes_partitions_and_changed_columns(people, tmp_path, engine):
    table = iceberg_table(tmp_path, f"file://{tmp_path}", people)
    with table.update_schema() as schema:
        schema.rename_column("score", "points").add_column("extra", DoubleType())
    with table.update_spec() as spec:
        spec.add_identity("region")
    first = people.rename({"score": "points"})
    later = first.with_columns(extra=pl.col("age") * 0.5 + pl.col("y"))
    table.append(plain(later))
    table.delete("age > 70")
    live = pl.concat([first, later], how="diagonal").filter(pl.col("age") <= 70)
    for location in (table.metadata_location, table.metadata_location.removeprefix("file://")):
        assert ranking(location, engine=engine) == ranking(live)
    with pytest.raises(ss.StreamsplitError, match="Iceberg"):
        ranking(f"{table.location().removeprefix('file://')}/data")


def test_a_commit_during_a_search_changes_nothing(people, tmp_path, monkeypatch, small_budget):
    write_deltalake(tmp_path, plain(people))
    opened = LakehouseSource.open

    def open_then_commit(source, needs):
        engine = opened(source, needs)
        write_deltalake(tmp_path, plain(people.head(9)), mode="overwrite")
        return engine

    monkeypatch.setattr(LakehouseSource, "open", open_then_commit)
    assert ranking(tmp_path) == ranking(people)
    assert DeltaTable(tmp_path).version() == 1


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_where_skips_files(people, tmp_path, kind):
    south, others = (people.filter((pl.col("region") == "south") == side) for side in (True, False))
    if kind == "delta":
        write_deltalake(source := tmp_path, plain(others), partition_by="region")
        skipped = list(tmp_path.rglob("*.parquet"))
        write_deltalake(tmp_path, plain(south), mode="append")
    else:
        table = iceberg_table(tmp_path, f"file://{tmp_path}", people.filter(region="east"))
        skipped = list(tmp_path.rglob("*.parquet"))
        table.append(plain(south))
        source = table.metadata_location
    for path in skipped:
        path.write_text("damaged")
    found = ss.best_split(source, "score", "y", where="region = 'south'")
    assert found == ss.best_split(south, "score", "y")
    with pytest.raises(ss.DataError):
        ss.best_split(source, "score", "y")


@pytest.mark.parametrize("feature", ["columnMapping", "fromTheFuture"])
def test_a_feature_that_cannot_be_honoured_is_an_error(people, tmp_path, feature):
    write_deltalake(tmp_path, plain(people))
    log = Path(tmp_path, "_delta_log", f"{0:020}.json")
    actions = list(map(json.loads, log.read_text().splitlines()))
    for action in actions:
        if "protocol" in action:
            features = {"readerFeatures": [feature], "writerFeatures": [feature]}
            action["protocol"] = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
        if "metaData" in action and feature == "columnMapping":
            action["metaData"]["configuration"] = {"delta.columnMapping.mode": "name"}
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(ss.DataError, match="cannot read the table"):
        ranking(tmp_path)


def test_the_files_of_a_delta_table_are_refused(people, tmp_path):
    write_deltalake(tmp_path, plain(people))
    with pytest.raises(ss.StreamsplitError, match="Delta"):
        ranking(tmp_path / "*.parquet")


def test_versions_of_delta(people, tmp_path):
    write_deltalake(tmp_path, plain(people))
    first = DeltaTable(tmp_path)
    between = moment_between_commits()
    write_deltalake(tmp_path, plain(people.head(300)), mode="overwrite")
    then, now = ss.grow_tree(people, "y"), ss.grow_tree(people.head(300), "y")
    for source, snapshot, expected, version in (
        (tmp_path, None, now, 1),
        (tmp_path, "0", then, 0),
        (tmp_path, between.isoformat(), then, 0),
        (first, None, then, 0),
        (first, 1, now, 1),
    ):
        found = ss.grow_tree(source, "y", snapshot=snapshot)
        assert (found, found.made["snapshot"]) == (expected, version)
    assert first.version() == 0
    for options, message in (
        ({"snapshot": 7}, "cannot read the table"),
        ({"snapshot": "2001-01-01"}, "no version as old"),
        ({"snapshot": "last"}, "takes a version"),
        ({"query": "SELECT * FROM source AT (VERSION => 0)"}, "give snapshot="),
    ):
        with pytest.raises(ss.StreamsplitError, match=message):
            ranking(tmp_path, **options)
    with pytest.raises(ss.UsageError, match="is for Delta and Iceberg"):
        ranking(people, snapshot=0)


def test_snapshots_and_catalogs_of_iceberg(people, tmp_path, cli):
    table = iceberg_table(tmp_path, f"file://{tmp_path}", people)
    first = table.current_snapshot().snapshot_id
    between = moment_between_commits()
    table.delete("age > 50")
    with table.update_schema() as schema:
        schema.rename_column("score", "points")
    live = people.filter(pl.col("age") <= 50).rename({"score": "points"})
    assert ranking(table) == ranking(live)
    for snapshot in (first, between):
        assert ranking(table, snapshot=snapshot) == ranking(people)
    with pytest.raises(ss.DataError, match="no snapshot 5"):
        ranking(table, snapshot=5)
    name = table.catalog.name
    settings = {f"PYICEBERG_CATALOG__{name.upper()}__URI": table.catalog.properties["uri"]}
    url = f"iceberg://{name}/{'.'.join(table.name())}"
    printed = cli("tree", url, "-y", "y", "--snapshot", first, "--format", "json", env=settings)
    tree = ss.Tree.from_dict(json.loads(printed.stdout))
    assert (tree, tree.made["snapshot"]) == (ss.grow_tree(people, "y"), first)


def moment_between_commits():
    time.sleep(0.02)
    moment = dt.datetime.now(dt.UTC)
    time.sleep(0.02)
    return moment


def test_an_arrow_dataset(people, tmp_path, engine):
    people.drop_nulls("region").write_parquet(tmp_path, partition_by="region")
    dataset = pyarrow.dataset.dataset(tmp_path)
    assert ranking(dataset, engine=engine) == ranking(people.drop_nulls("region"))
    assert ranking(dataset, where="age > 40") == ranking(tmp_path, where="age > 40")
