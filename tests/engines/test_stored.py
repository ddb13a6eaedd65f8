"""Counting from a stored copy gives what DuckDB's GROUP BY gives, and reads the source once."""

import errno
import logging
import shutil
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.duckdb_connection import translate
from streamsplit.engines.sql.duckdb import DuckDBEngine
from streamsplit.sources import choice
from tests.counting_store import counting_store

if not has_kernel():
    pytest.skip("only the kernel counts from a copy", allow_module_level=True)

from streamsplit.engines import kernel
from streamsplit.engines.polars.grouping import GroupBy
from streamsplit.engines.stored import array_store, copy
from streamsplit.engines.stored.array_file import ArrayFile
from tests.answers import answer

ROWS = 3_000
pytestmark = pytest.mark.filterwarnings("ignore:.*chance alone")


@pytest.fixture(autouse=True)
def many_batches_on_disk(monkeypatch, caplog):
    monkeypatch.setattr(choice, "VALUES_FOR_KERNEL", 0)
    monkeypatch.setattr(copy, "BATCH_ROWS", 1_100)
    monkeypatch.setattr(array_store, "MEMORY_BYTES", 2_000)
    monkeypatch.setattr(array_store, "_LIST_BYTES", 1_000)
    caplog.set_level(logging.INFO, "streamsplit")


def gaps(series, random):
    return series.scatter(np.flatnonzero(random.random(len(series)) < 0.1), None)


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    z = random.normal(size=(4, ROWS))
    shop = random.integers(0, 30, ROWS)
    risk = z[0] + z[1] + (z[2] > 1) + shop % 3 + random.normal(size=ROWS)
    return pl.DataFrame(
        {
            "score": gaps(pl.Series(z[0]), random),
            "amount": gaps(pl.Series((1_000 * z[1]).astype(int)), random),
            "arrears": np.where(z[2] > 1, z[3], 0),
            "shop": gaps(pl.Series([f"the shop numbered {n}" for n in shop]), random),
            "visits": random.integers(0, 3, ROWS),
            "y": gaps(pl.Series(np.where(risk > 1.5, "late", "good")), random),
        }
    )


@pytest.fixture
def path(loans, tmp_path):
    loans.write_parquet(tmp_path / "loans.parquet", row_group_size=700)
    return tmp_path / "loans.parquet"


@pytest.fixture(params=["polars", "where", "query", "memory limit", "table", "frame", "lazy frame"])
def route(request, path, loans, tmp_path):
    if request.param == "table":
        with duckdb.connect(tmp_path / "loans.duckdb") as connection:
            connection.execute(f"CREATE TABLE t AS FROM '{path}'")
    return {
        "polars": {"source": path, "engine": "polars"},
        "where": {"source": path, "where": "visits >= 0"},
        "query": {"source": path, "query": "SELECT * FROM source ORDER BY random()"},
        "memory limit": {"source": path, "memory_limit": "200MB"},
        "table": {"source": tmp_path / "loans.duckdb", "table": "t"},
        "frame": {"source": loans},
        "lazy frame": {"source": loans.lazy()},
    }[request.param]


def queries(caplog):
    return [text for text in caplog.messages if text.startswith("query:")]


def scans(caplog):
    """Of the source. What only asks for the columns' types or the first rows reads no more."""
    marks = ("polars: read rows", "polars: scanning", "polars: looking", "AS output0", "GROUP BY")
    return sum(any(mark in text for mark in marks) for text in queries(caplog))


@pytest.mark.slow
def test_every_route_is_read_once_and_gives_the_same(route, path, small_budget, caplog):
    calls = [
        lambda **source: answer(ss.grow_tree(target="y", max_depth=4, **source)),
        lambda **source: answer(ss.bin_features(target="y", **source)),
        lambda **source: ss.best_splits(
            feature="score", target="y", by="shop", weight="visits", **source
        ),
    ]
    for call in calls:
        expected = call(source=path, engine="duckdb")
        caplog.clear()
        assert call(**route) == expected
        assert sum("stored rows" in text for text in queries(caplog)) > 1
        assert scans(caplog) == 1


def test_a_wide_file_is_copied_some_columns_at_a_time(path, small_budget, monkeypatch, caplog):
    expected = answer(ss.grow_tree(path, "y", engine="duckdb"))
    monkeypatch.setattr("streamsplit.engines.polars.engine._BYTES_IN_A_ROW_GROUP", 2 * 8 * ROWS)
    caplog.clear()
    assert answer(ss.grow_tree(path, "y", engine="polars")) == expected
    assert scans(caplog) == 3


def test_columns_that_do_not_fit_in_memory_together(path, monkeypatch, caplog):
    def export(*_):
        raise translate(duckdb.OutOfMemoryException("Out of Memory Error"))

    monkeypatch.setattr(DuckDBEngine, "export", export)
    found = ss.grow_tree(path, "y", memory_limit="200MB")
    assert "no room for a copy" in caplog.text
    assert answer(found) == answer(ss.grow_tree(path, "y", engine="duckdb"))


def test_naming_duckdb_counts_by_group_by(path, caplog):
    ss.grow_tree(path, "y", engine="duckdb")
    assert "GROUP BY" in caplog.text
    assert "stored rows" not in caplog.text


TYPES = {
    "float32": lambda n: (n / 7).cast(pl.Float32),
    "NaN and infinities": lambda n: (n / 1).replace({3: np.nan, 40: np.inf, -40: -np.inf}),
    "int8": lambda n: n.cast(pl.Int8),
    "past float32": lambda n: n + 2**24,
    "past doubles": lambda n: n + 2**60,
    "least int64": lambda n: n + 40 + pl.lit(-(2**63)),
    "uint32": lambda n: (n + 2**32 - 41).cast(pl.UInt32),
    "uint64": lambda n: (n + 40).cast(pl.UInt64) + pl.lit(2**63, pl.UInt64),
    "decimal": lambda n: n.cast(pl.Decimal(9, 2)) + Decimal("0.25"),
    "long decimal": lambda n: n.cast(pl.Decimal(38, 2)) + Decimal(10**30),
    "boolean": lambda n: n > 5,
    "date": lambda n: (n + 19_000).cast(pl.Date),
    "time": lambda n: ((n + 40) * 10**9).cast(pl.Time),
    "zoned": lambda n: (n + 17 * 10**14).cast(pl.Datetime("us", "Asia/Tokyo")),
    "nanoseconds": lambda n: (n + 17 * 10**17).cast(pl.Datetime("ns")),
    "duration": lambda n: n.cast(pl.Duration("ms")),
    "binary": lambda n: (n // 9).cast(pl.String).cast(pl.Binary),
    "categorical": lambda n: ("kind " + (n // 9).cast(pl.String)).cast(pl.Categorical),
    "all missing": lambda n: pl.when(n > 99).then(n),
}


@pytest.mark.parametrize("batch_rows", [1_100, ROWS])
@pytest.mark.parametrize("kind", TYPES)
def test_each_type_is_stored_and_routed_exactly(kind, batch_rows, tmp_path, monkeypatch, request):
    monkeypatch.setattr(copy, "BATCH_ROWS", batch_rows)
    if batch_rows < ROWS:
        request.getfixturevalue("small_budget")
    random = np.random.default_rng(1)
    n = pl.Series(random.integers(-40, 41, ROWS))
    y = np.sin(n.to_numpy() / 9) + random.normal(size=ROWS) > 0
    # The first batch has no gaps, so the batches are stored in different ways.
    n = pl.concat([n[:1_100], gaps(n[1_100:], random)])
    rows = pl.DataFrame({"x": n, "other": random.integers(0, 2, ROWS), "y": y})
    rows.with_columns(x=TYPES[kind](pl.col("x"))).write_parquet(path := tmp_path / "t.parquet")
    expected = answer(ss.grow_tree(path, "y", engine="duckdb"))
    assert answer(ss.grow_tree(path, "y", engine="polars")) == expected
    assert answer(ss.grow_tree(path, "y", where="other >= 0")) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"multiway": True},
        {"missing": "drop"},
        {"na": ["0", "the shop numbered 3"]},
        {"categorical": ["visits"], "criterion": "gain-ratio"},
        {"max_leaves": 5, "min_leaf": 40},
        {"threads": 1, "weight": "visits"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_options_that_change_the_routes(path, small_budget, options):
    found = ss.grow_tree(path, "y", max_depth=4, where="visits >= 0", **options)
    assert answer(found) == answer(ss.grow_tree(path, "y", max_depth=4, engine="duckdb", **options))


def test_a_filter_that_leaves_no_rows(path):
    with pytest.raises(ss.DataError, match="no rows match"):
        ss.grow_tree(path, "y", where="visits < 0")


@pytest.mark.parametrize("options", [{"engine": "polars"}, {"where": "visits >= 0"}], ids=str)
class TestWithoutRoom:
    @pytest.fixture
    def check(self, path, tmp_path, small_budget, options):
        expected = ss.grow_tree(path, "y", engine="duckdb")
        (folder := tmp_path / "temporary").mkdir()

        def grow():
            assert ss.grow_tree(path, "y", temp_dir=folder, **options) == expected
            assert not list(folder.iterdir())

        return grow

    @pytest.mark.slow
    def test_too_little_space_from_the_start(self, check, monkeypatch, caplog):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20_000))
        check()
        assert "no room for a copy" in caplog.text

    def test_a_sort_that_finds_the_folder_full(self, check, monkeypatch, caplog):
        add, failures = GroupBy.add, [OSError(errno.ENOSPC, "No space left on device")]

        def add_unless_full(counter, found):
            if failures:
                raise failures.pop()
            add(counter, found)

        monkeypatch.setattr(GroupBy, "add", add_unless_full)
        # Only a feature that the kernel has no room for is sorted.
        monkeypatch.setattr("streamsplit.engines.stored.level.passes.MOST_BYTES", 0)
        check()
        assert "no room for a copy" in caplog.text

    @pytest.mark.parametrize("arrays", [0, 7, 19, 27, 33])
    def test_a_folder_that_fills(self, check, monkeypatch, arrays):
        written, write = [], ArrayFile._write

        def write_until_full(file, offset, content):
            written.append(offset)
            if len(written) > arrays:
                write(file, offset, content[:10])
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(file, offset, content)

        monkeypatch.setattr(ArrayFile, "_write", write_until_full)
        check()
        assert len(written) > arrays


@pytest.mark.slow
def test_a_tree_downloads_its_columns_once(loans, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    rows = loans.sample(300_000, with_replacement=True, seed=0)
    rows = rows.with_columns(
        score=rows["score"] + random.normal(size=len(rows)), noise=random.random(len(rows))
    )
    monkeypatch.setattr(copy, "BATCH_ROWS", 100_000)
    rows.write_parquet(path := tmp_path / "rows.parquet", row_group_size=30_000)
    with counting_store(tmp_path) as (variables, sent):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        found = ss.grow_tree("s3://lake/rows.parquet", "y", max_depth=4)
    assert answer(found) == answer(ss.grow_tree(path, "y", max_depth=4, engine="duckdb"))
    assert 0.9 < sum(sent) / path.stat().st_size < 1.2


def test_the_kernel_refuses_tables_that_lead_outside():
    def follow(
        node=(0, 0, 3), threshold=0.5, entries=(0, 0, 0), x=(0.0, 1.0), start=0, numbers=None
    ):
        out = np.full(2, 9, np.int32)
        ends = np.zeros(2, np.int32), np.full(2, start, np.int8), np.zeros(1, np.int32)
        tables = np.array([node], np.int32), np.array([threshold]), np.array(entries, np.int32)
        kernel.follow(*tables, [(np.array(x), numbers)], 2, *ends, out)
        return out.tolist()

    assert follow() == [0, 0]
    for wrong in (
        {"node": (1, 0, 3)},
        {"node": (0, 1, 3)},
        {"node": (0, -1, 3)},
        {"node": (0, 0, 2)},
        {"entries": (0, 7, 0)},
        {"threshold": np.nan, "x": (0.0, 3.0)},
        {"threshold": np.nan, "x": (0.0, np.nan)},
        {"x": (0.0,)},
        {"start": -2},
        {"start": 1},
        {"numbers": np.zeros(1, np.int32)},
    ):
        with pytest.raises((IndexError, ValueError)):
            follow(**wrong)
    with pytest.raises(IndexError):
        kernel.renumber(np.array([0, 2], np.uint8), np.zeros(2, np.int32), np.zeros(2, np.int32))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, ["reading with polars: the rows are in memory", "counting from a stored copy"]),
        ({"where": "age > 20"}, ["reading with duckdb: it applies the filter"]),
        ({"engine": "duckdb"}, ["reading with duckdb: it was asked for"]),
    ],
)
def test_the_log_says_how_rows_are_counted_and_why(people, caplog, options, said):
    with caplog.at_level("INFO", "streamsplit"):
        ss.grow_tree(people, "y", max_depth=1, **options)
    assert [words for words in said if words not in caplog.text] == []


def test_a_temporary_folder_that_cannot_be_written(path, tmp_path, monkeypatch, small_budget, cli):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    expected = ss.rank_features(path, "y", engine="duckdb")
    monkeypatch.setattr("tempfile.mkdtemp", refuse)
    assert ss.rank_features(path, "y", temp_dir=tmp_path) == expected
    said = cli("tree", path, "-y", "y", "--temp-dir", tmp_path, status=1).stderr
    assert f"{tmp_path}: Permission denied; name another folder with --temp-dir" in said
