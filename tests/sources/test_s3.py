import io
import os

import polars as pl
import pytest

from streamsplit import StreamsplitError, best_split, best_splits, grow_tree, load
from streamsplit.sources.parquet.source import ParquetSource
from tests.backends import iceberg_table
from tests.counting_store import counting_store

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def bucket(people):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        client = boto3.client("s3", region_name="us-east-1")
        client.create_bucket(Bucket="lake")
        objects = {"one.parquet": people, "people/_temporary/0.parquet": people}
        for (age,), rows in people.group_by(people["age"] // 40):
            objects[f"people/band={age}/0.parquet"] = rows
        for key, rows in objects.items():
            rows.write_parquet(buffer := io.BytesIO())
            client.put_object(Bucket="lake", Key=key, Body=buffer.getvalue())
        client.put_object(Bucket="lake", Key="people/_SUCCESS", Body=b"")
        yield "s3://lake"
    server.stop()


@pytest.mark.parametrize(
    "key",
    [
        "one.parquet",
        "people",
        "people/",
        "people/*/*.parquet",
        "people/band=*",
        "people/band=?/*.parquet",
    ],
)
def test_objects_prefixes_and_patterns(bucket, people, small_budget, key):
    assert best_split(f"{bucket}/{key}", "score", "y") == best_split(people, "score", "y")


def test_partitions(bucket, people):
    [split] = best_splits(f"{bucket}/people", "score", "y", by="band", where="band = 1")
    assert (split.group, split.rows) == ({"band": 1}, (people["age"] >= 40).sum())


@pytest.mark.parametrize(
    "url", ["s3://lake/none.parquet", "s3://lake/none/", "s3://other/a.parquet"]
)
def test_what_is_not_there(bucket, url):
    with pytest.raises(StreamsplitError, match=url):
        best_split(url, "score", "y")


def test_a_delta_table(bucket, people):
    from deltalake import DeltaTable, write_deltalake

    write_deltalake(f"{bucket}/delta", people.to_arrow(), partition_by="age")
    DeltaTable(f"{bucket}/delta").delete("score > 2")
    kept = people.filter((people["score"] <= 2).fill_null(True))
    assert best_split(f"{bucket}/delta", "score", "y") == best_split(kept, "score", "y")
    with pytest.raises(StreamsplitError, match="Delta"):
        best_split(f"{bucket}/delta/*/*.parquet", "score", "y")


def test_an_iceberg_table(bucket, people, tmp_path):
    table = iceberg_table(tmp_path, f"{bucket}/iceberg", people)
    table.delete("age > 70")
    expected = best_split(people, "score", "y", where="age <= 70")
    assert best_split(table.metadata_location, "score", "y") == expected
    with pytest.raises(StreamsplitError, match="Iceberg"):
        best_split(table.location(), "score", "y")


def test_output_and_models_on_s3(bucket, people, cli):
    import boto3

    def stored(key):
        return boto3.client("s3").get_object(Bucket="lake", Key=key)["Body"].read()

    source = f"{bucket}/one.parquet"
    cli("tree", source, "-y", "y", "-o", f"{bucket}/out/tree.json", "--plot", f"{bucket}/out/t.png")
    tree = grow_tree(people, "y")
    assert load(f"{bucket}/out/tree.json") == tree
    assert stored("out/t.png").startswith(b"\x89PNG")
    for name, read in (("scored.parquet", pl.read_parquet), ("scored.csv", pl.read_csv)):
        cli("predict", f"{bucket}/out/tree.json", source, "-o", f"{bucket}/out/{name}")
        assert read(stored(f"out/{name}"))["leaf"].equals(tree.predict(people)["leaf"])
    before = stored("out/scored.csv")
    failing = ["--where", "age < 0", "-o", f"{bucket}/out/scored.csv"]
    cli("predict", f"{bucket}/out/tree.json", source, *failing, status=1)
    assert stored("out/scored.csv") == before
    for output in (source, f"{bucket}/people/band=0/0.parquet"):
        result = cli("rank", source, f"{bucket}/people", "-y", "y", "-o", output, status=2)
        assert "it is a source" in result.stderr
    result = cli("rank", source, "-y", "y", "-o", "s3://absent/rank.csv", status=1)
    assert "cannot write s3://absent/rank.csv" in result.stderr
    assert "cannot read" in cli("show", f"{bucket}/absent.json", status=1).stderr


def test_a_listing_outlasts_a_busy_store(people, tmp_path, monkeypatch):
    people.write_parquet(tmp_path / "a.parquet")
    refusals = [True] * 8
    with counting_store(tmp_path, lambda: refusals and refusals.pop()) as (variables, _):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert best_split("s3://lake/*.parquet", "score", "y") == best_split(people, "score", "y")
    assert not refusals


@pytest.mark.parametrize("key", ["changing/0.parquet", "changing"])
def test_an_object_that_is_overwritten_meanwhile(bucket, people, monkeypatch, key):
    def put(rows):
        grow_tree(people, "y", max_depth=0).predict(rows, f"{bucket}/changing/0.parquet")

    opened = ParquetSource.open

    def open_then_overwrite(source, needs):
        engine = opened(source, needs)
        put(people.reverse())
        return engine

    put(people)
    monkeypatch.setattr(ParquetSource, "open", open_then_overwrite)
    with pytest.raises(StreamsplitError, match="changed while it was being read"):
        best_split(f"{bucket}/{key}", "score", "y")


def test_no_output_joins_its_source_in_s3(bucket, people):
    with pytest.raises(StreamsplitError, match="would be read as part of it"):
        grow_tree(people, "y").predict(f"{bucket}/people", f"{bucket}/people/band=0/new.parquet")
