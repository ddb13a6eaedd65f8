"""The library does no harm to its caller's process, and holds no more than it must."""

import os
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsplit as ss
from streamsplit import limits
from streamsplit.sources.parquet import footers
from streamsplit.sources.stores import pattern_root


@pytest.mark.parametrize("column", [{"a\0b": [1, 2]}, {"a": [{"b\0": 1}, {"b\0": 2}]}])
def test_a_nul_in_a_name_is_an_error(cli, column):
    pq.write_table(pa.table(column | {"y": [0, 1]}), cli.folder / "a.parquet")
    assert "NUL" in cli.in_new_process("rank", "a.parquet", "-y", "y", status=1).stderr


def test_standard_error_is_left_alone(tmp_path, monkeypatch, capfd):
    pq.write_table(pa.table({"x": [1, 3], "y": [0, 1]}), tmp_path / "a.parquet")
    real = footers.read_parquet

    def read_while_another_thread_writes(file):
        os.write(2, b"a line\n")
        return real(file)

    monkeypatch.setattr(footers, "read_parquet", read_while_another_thread_writes)
    ss.best_split(tmp_path / "a.parquet", "x", "y")
    assert "a line" in capfd.readouterr().err


FORKS = """
import multiprocessing, polars as pl
rows = pl.DataFrame({"x": [1, 3], "y": [0, 1]})
rows.write_parquet("a.parquet")
pl.scan_parquet("a.parquet").group_by("x").len().collect(engine="streaming")

def work(is_frame):
    import streamsplit as ss
    try:
        return ss.best_split(rows if is_frame else "a.parquet", "x", "y").threshold
    except ss.EngineError as error:
        return str(error)

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map_async(work, [False, True]).get(60), sep="\\n")
"""


@pytest.mark.slow
def test_a_fork_after_the_caller_used_polars_does_not_hang(tmp_path):
    done = subprocess.run([sys.executable, "-c", FORKS], cwd=tmp_path, capture_output=True)
    of_file, of_frame = done.stdout.decode().splitlines()
    assert float(of_file) == 2
    assert "spawn" in of_frame


def test_a_patterns_root_on_windows():
    assert pattern_root(r"D:\lake\*\*.parquet", "/\\") == "D:\\lake\\"


def test_long_varied_text_is_set_aside(tmp_path, monkeypatch, engine):
    monkeypatch.setattr(limits, "CATEGORY_BYTES", 50_000)
    n = pl.int_range(100)
    rows = pl.select(
        note=n.cast(pl.String).str.zfill(1_000),
        form=(n // 50).cast(pl.String).str.pad_start(1_000, "x"),
        y=n // 50,
    )
    pq.write_table(rows.to_arrow(), tmp_path / "a.parquet", use_dictionary=False)
    with pytest.warns(ss.StreamsplitWarning, match="'note' is not ranked.*distinct text"):
        ranked = ss.rank_features(tmp_path / "a.parquet", "y", engine=engine)
    assert [(split.feature, split.gain) for split in ranked] == [("form", 1), ("note", 0)]
