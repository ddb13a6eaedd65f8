"""The SQL for another database than the source selects the counted rows there."""

import math
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
import sqlglot

import streamsplit as ss

pytestmark = pytest.mark.filterwarnings("ignore:.*look alike")
NAME = "a `b` \\ 'c'"
# Four values whose classes are 0, 0, 1, 1, then their type in Arrow, MariaDB and ClickHouse.
CASES = {
    "letter case": (["a", "a", "A", "a "], pa.string(), "VARCHAR(9)", "String"),
    "escapes": (["\\'", "é\n", "e", "😀"], pa.string(), "VARCHAR(9)", "String"),
    "tenths": (
        [datetime(2024, 1, 1, 0, 0, 0, n * 100_000) for n in range(4)],
        pa.timestamp("us"),
        "DATETIME(6)",
        "DateTime64(6)",
    ),
    "old dates": ([date(1950 + n, 1, 1) for n in range(4)], pa.date32(), "DATE", "Date32"),
    "cents": (
        [Decimal(10**15) + Decimal(n) / 100 for n in range(4)],
        pa.decimal128(18, 2),
        "DECIMAL(18,2)",
        "Decimal(18,2)",
    ),
    "large": ([2**62 + n for n in range(4)], pa.int64(), "BIGINT", "Int64"),
    "neighbours": ([0, 0.1, math.nextafter(0.1, 1), None], pa.float64(), "DOUBLE", "Float64"),
    "truth": ([False, False, True, True], pa.bool_(), "BOOLEAN", "Bool"),
}


def split_of(values, kind):
    table = pa.table({NAME: pa.array(values, kind), "y": [0, 0, 1, 1]})
    return table, ss.best_split(table, NAME, "y")


def expected(split):
    return [(branch.rows, branch.counts[1]) for branch in split.branches]


@pytest.mark.servers
@pytest.mark.parametrize("case", CASES)
def test_mysql(maria_admin, case):
    values, kind, column_type, _ = CASES[case]
    _, split = split_of(values, kind)
    with maria_admin.cursor() as cursor:
        cursor.execute(
            f"CREATE OR REPLACE TABLE t (`{NAME.replace('`', '``')}` {column_type}, y INT)"
        )
        cursor.executemany(
            "INSERT INTO t VALUES (%s, %s)", list(zip(values, [0, 0, 1, 1], strict=True))
        )
        found = []
        for predicate in split.to_sql("mysql").splitlines():
            cursor.execute(f"SELECT count(*), sum(y) FROM t WHERE {predicate}")
            found.append(cursor.fetchone())
    assert found == expected(split)


@pytest.mark.servers
@pytest.mark.parametrize("case", CASES)
def test_clickhouse(clickhouse, case):
    values, kind, _, column_type = CASES[case]
    _, split = split_of(values, kind)
    texts = ["NULL" if v is None else f"unhex('{str(v).encode().hex()}')" for v in values]
    name = NAME.replace("\\", "\\\\")
    rows = " UNION ALL ".join(
        f'SELECT CAST({text} AS Nullable({column_type})) AS "{name}", {n // 2} AS y'
        for n, text in enumerate(texts)
    )
    found = []
    for predicate in split.to_sql("clickhouse").splitlines():
        query = f"SELECT count(*), sum(y) FROM ({rows}) WHERE {predicate}"
        found += clickhouse.query(query, settings={"precise_float_parsing": 1}).result_rows
    assert found == expected(split)


def test_a_dialect_that_is_never_run_says_so():
    with pytest.warns(ss.StreamsplitWarning, match="tsql"):
        assert "N'é'" in split_of(["é", "é", "ü", "ö"], pa.string())[1].to_sql("tsql")
    with pytest.warns(ss.StreamsplitWarning, match="tsql"):
        assert "(1 = 0)" not in split_of(*CASES["truth"][:2])[1].to_sql("tsql")


def test_a_deep_tree_is_flat_for_sql_server(people):
    rows = people.drop("region")
    tree = ss.grow_tree(rows, "y", max_depth=12)
    with pytest.warns(match="never been run"):
        sql = tree.to_sql("tsql", "leaf")
    assert sql.count("CASE") == 1
    select = sqlglot.transpile(f"SELECT {sql} FROM rows", read="tsql", write="duckdb")[0]
    assert duckdb.sql(select).pl().to_series().to_list() == tree.predict(rows)["leaf"].to_list()
