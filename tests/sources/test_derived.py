"""`query` on files and frames."""

import polars as pl
import pytest

import streamsplit as ss

QUERY = "SELECT score / age AS ratio, y = 1 AND age > 20 AS bad, 1 + y AS w FROM source"


@pytest.mark.parametrize("form", ["frame", "pandas", "parquet", "csv", "ndjson"])
def test_a_query_is_the_table_that_it_makes(people, tmp_path, form, small_budget):
    source = people.to_pandas() if form == "pandas" else people
    if form not in ("frame", "pandas"):
        getattr(people, f"write_{form}")(source := tmp_path / f"rows.{form}")
    made = people.select(
        ratio=pl.col("score") / pl.col("age"),
        bad=(pl.col("y") == 1) & (pl.col("age") > 20),
        w=1 + pl.col("y"),
    )
    tree = ss.grow_tree(source, "bad", weight="w", query=QUERY)
    assert tree == ss.grow_tree(made, "bad", weight="w")
    assert "source" not in tree.to_sql()
    assert list(tree.predict(source, query=QUERY)["leaf"]) == list(tree.predict(made)["leaf"])
    assert tree.check(source, query=QUERY, weight="w").psi == 0


@pytest.mark.parametrize(
    "query",
    ["SELECT * FROM rows", "SELECT nope FROM source", "DROP VIEW source", "SELECT 1; SELECT 2"],
)
def test_a_wrong_query(people, query):
    with pytest.raises(ss.UsageError, match="source"):
        ss.best_split(people, "score", "y", query=query)
