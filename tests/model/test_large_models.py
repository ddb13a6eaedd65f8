"""Large models are applied by lookups, which must select the rows that their SQL does."""

import duckdb
import numpy as np
import polars as pl
import pytest

import streamsplit as ss

pytestmark = pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")


def table(seed, words=300):
    random = np.random.default_rng(seed)
    rows = 3_000
    columns = {
        "x": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
        "n": random.integers(0, 50, rows),
        "word": pl.Series(random.integers(0, words, rows)).cast(pl.String) + "w",
        "y": random.integers(0, 2, rows),
    }
    return pl.DataFrame(columns).with_columns(pl.col("word").replace("7w", None))


@pytest.mark.parametrize(
    "options",
    [
        {"features": ["x", "n", "word"], "max_depth": 8},
        {"features": "word", "max_depth": 1, "multiway": True},
        {"features": ["n", "x"], "categorical": "n", "max_depth": 8},
    ],
    ids=["deep", "multiway", "numbers as categories"],
)
def test_predict_and_check_agree_with_the_sql(tmp_path, engine, options):
    tree = ss.grow_tree(table(0), "y", **options)
    assert len(tree.leaves) > 40
    for rows in (table(1, words=330), table(2).with_columns(pl.col("n").cast(pl.Float32))):
        rows.write_parquet(path := tmp_path / "rows.parquet")
        leaves = duckdb.read_parquet(str(path)).select(tree.to_sql(value="leaf")).pl().to_series()
        tree.predict(path, tmp_path / "out.parquet", engine=engine)
        assert pl.read_parquet(tmp_path / "out.parquet")["leaf"].to_list() == leaves.to_list()
        assert tree.predict(rows)["leaf"].to_list() == leaves.to_list()
        counted = [part["rows_now"] for part in tree.check(path, engine=engine)[0].parts]
        assert counted == np.bincount(leaves, minlength=len(tree.leaves)).tolist()
