"""What users would run instead. Each is a whole process: peers.py NAME ARGUMENT...

A finder prints a threshold. Libraries are imported where they are used, so each pays for its own.
"""

import math
import sys

# Rows times entropy on both sides of a cut that has n rows, p of them positive, to its left.
_TERMS = [
    ("p", "n"),
    ("n - p", "n"),
    ("all_p - p", "all_n - n"),
    ("all_n - n - all_p + p", "all_n - n"),
]
_MASS = " + ".join(
    f"CASE WHEN {part} > 0 THEN -({part}) * ln(({part}) / ({whole})) ELSE 0 END"
    for part, whole in _TERMS
)
_WINDOW = f"""
    SELECT (x + next) / 2 FROM (
        SELECT x, lead(x) OVER w AS next,
            CAST(sum(c) OVER w AS FLOAT8) AS n, CAST(sum(s) OVER w AS FLOAT8) AS p
        FROM (SELECT x, count(*) AS c, sum(y) AS s FROM {{table}} GROUP BY x) AS counted
        WINDOW w AS (ORDER BY x ROWS UNBOUNDED PRECEDING)
    ) AS cuts, (SELECT count(*) AS all_n, sum(y) AS all_p FROM {{table}}) AS totals
    WHERE next IS NOT NULL ORDER BY {_MASS}, x LIMIT 1"""

# The realistic table's columns that have missing values.
_GAPPED = ("amount", "fee")


def _load(path):
    """As float32, which the learners would otherwise copy it into."""
    import numpy as np
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    names = [name for name in file.schema.names if name != "y"]
    if len(names) > 100:
        # Each read of one column would go through the whole footer.
        rows = file.read()
        return np.array([rows[name] for name in names], np.float32).T, rows["y"].to_numpy()
    x = np.empty((file.metadata.num_rows, len(names)), np.float32, order="F")
    for position, name in enumerate(names):
        chunks = file.read([name])[name].chunks
        np.concatenate([chunk.to_numpy() for chunk in chunks], out=x[:, position])
    return x, file.read(["y"])["y"].to_numpy()


def _fit(x, y, depth=1):
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(criterion="entropy", max_depth=depth).fit(x, y).tree_.threshold[0]


def _frame(path):
    import pyarrow.parquet as pq

    text = [field.name for field in pq.read_schema(path) if field.type == "string"]
    return _for_learners(pq.read_table(path, read_dictionary=text))


def _for_learners(table):
    """A table of mixed types as the learners take it: text as categories, times as numbers."""
    import pandas as pd

    rows = table.to_pandas(date_as_object=False, strings_to_categorical=True)
    for name in rows.select_dtypes(["datetime", "datetimetz", "bool"]):
        rows[name] = pd.to_numeric(rows[name]).astype("int64")
    return rows, (rows.pop("y") == "late").to_numpy()


def floor(path, *names):
    """DuckDB reads the columns named, or all. A sum cannot be answered from the footers."""
    import duckdb

    rows = duckdb.sql(f"FROM '{path}'")
    cheapest = {"VARCHAR": "strlen({})", "DATE": "hash({})", "TIMESTAMP": "hash({})"}
    sums = [
        f"sum({cheapest.get(str(kind), '{}').format(name)})"
        for name, kind in zip(rows.columns, rows.types, strict=True)
        if name in names or not names
    ]
    return rows.aggregate(", ".join(sums)).fetchall()


def duckdb_copy(path, leaf, prediction, output):
    import duckdb

    rows = f"SELECT *, {leaf} AS leaf, {prediction} AS prediction FROM '{path}'"
    return duckdb.execute(f"COPY ({rows}) TO '{output}'").fetchone()[0]


def regression_stump(path):
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor(max_depth=1).fit(*_load(path)).tree_.threshold[0]


def precision_curve(path, least):
    """The most recall at that precision."""
    import pyarrow.parquet as pq
    from sklearn.metrics import precision_recall_curve

    rows = pq.read_table(path)
    precision, recall, _ = precision_recall_curve(rows["y"].to_numpy(), rows["x"].to_numpy())
    return recall[precision >= float(least)].max()


def binning_process(path):
    from optbinning import BinningProcess

    x, y = _frame(path)
    text = list(x.select_dtypes("category"))
    limits = {"min_bin_size": 0.05, "max_n_bins": 10}
    monotone = {name: {"monotonic_trend": "auto_asc_desc"} for name in x if name not in text}
    process = BinningProcess(
        list(x), categorical_variables=text, binning_fit_params=monotone, n_jobs=2, **limits
    )
    return process.fit(x, y).summary()["iv"].sum()


def scikit_learn(path, depth="1"):
    return _fit(*_load(path), int(depth))


def lightgbm(path, depth="1"):
    return _boost(_frame(path) if "realistic" in path else _load(path), depth)


def _boost(rows, depth):
    import lightgbm

    shape = {"max_depth": int(depth), "num_leaves": 2 ** int(depth)}
    settings = {"objective": "binary", "force_col_wise": True, "verbose": -1, **shape}
    model = lightgbm.train(settings, lightgbm.Dataset(*rows), 1)
    return model.dump_model()["tree_info"][0]["tree_structure"]["threshold"]


def xgboost(path):
    import json

    import xgboost

    settings = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": 1}
    model = xgboost.train(settings, xgboost.QuantileDMatrix(*_load(path)), 1)
    return json.loads(model.get_dump(dump_format="json")[0])["split_condition"]


def optbinning(path):
    from optbinning import OptimalBinning

    x, y = _load(path)
    # Its default pre-binning fits a scikit-learn tree, which is slower than the stump alone.
    binning = OptimalBinning(prebinning_method="quantile", max_n_bins=2, divergence="js")
    return binning.fit(x[:, 0], y).splits[0]


def duckdb_window(path):
    import tempfile

    import duckdb

    with tempfile.TemporaryDirectory() as spill:
        connection = duckdb.connect(config={"temp_directory": spill})
        return connection.sql(_WINDOW.format(table=f"'{path}'")).fetchall()[0][0]


def polars_sort(path):
    import polars as pl

    counted = pl.scan_parquet(path).group_by("x").agg(c=pl.len(), s=pl.col("y").sum()).sort("x")
    c, s, x = pl.col("c").cast(pl.Float64), pl.col("s").cast(pl.Float64), pl.col("x")
    cuts = counted.select(
        t=(x + x.shift(-1)) / 2, n=c.cum_sum(), p=s.cum_sum(), all_n=c.sum(), all_p=s.sum()
    )
    return cuts.drop_nulls().select(pl.col("t").get(pl.sql_expr(_MASS).arg_min())).collect().item()


def postgres_export(url):
    import numpy as np
    import psycopg

    with psycopg.connect(url).cursor().copy("COPY t TO STDOUT (FORMAT binary)") as copy:
        data = bytearray()
        for piece in copy:
            data += piece
    layout = [("", ">i2"), ("", ">i4"), ("x", ">f8"), ("", ">i4"), ("y", ">i2")]
    rows = np.frombuffer(memoryview(data)[19:-2], layout)
    return _fit(rows["x"].astype(np.float32)[:, None], rows["y"].astype(np.int8))


def postgres_window(url):
    import psycopg

    connection = psycopg.connect(url, options="-c work_mem=1GB")
    return connection.execute(_WINDOW.format(table="t")).fetchone()[0]


def mllib(path):
    import re

    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    session = SparkSession.builder.config(map=quiet | {"spark.driver.memory": "4g"}).getOrCreate()
    rows = VectorAssembler(inputCols=["x"], outputCol="features").transform(
        session.read.parquet(path)
    )
    model = DecisionTreeClassifier(labelCol="y", impurity="entropy", maxDepth=1).fit(rows)
    return float(re.search(r"<= (\S+)\)", model.toDebugString)[1])


def _mass(rows, positive):
    return -sum(count * math.log2(count / rows) for count in (positive, rows - positive) if count)


def plain_judge():
    numbers = list(map(int, sys.stdin.buffer.read().split()))
    pairs = sorted(zip(numbers[1::2], numbers[2::2], strict=True))
    rows, ones, log2 = len(pairs), sum(numbers[2::2]), math.log2
    table = [0.0] + [count * log2(count) for count in range(1, rows + 1)]
    least, threshold, p = math.inf, None, 0
    for n in range(1, rows):
        p += pairs[n - 1][1]
        if pairs[n - 1][0] != pairs[n][0]:
            left = table[n] - table[p] - table[n - p]
            mass = left + table[rows - n] - table[ones - p] - table[rows - n - ones + p]
            if mass < least:
                least, threshold = mass, (pairs[n - 1][0] + pairs[n][0]) / 2
    return f"{threshold} {(_mass(rows, ones) - least) / rows:.9f}"


def gain(path, threshold):
    """The information gain in bits that a threshold achieves on the whole file."""
    import duckdb

    left = f"x <= CAST('{threshold}' AS DOUBLE)"
    sides = duckdb.sql(f"SELECT count(*), sum(y) FROM '{path}' GROUP BY {left}").fetchall()
    rows, positive = map(sum, zip(*sides, strict=True))
    return (_mass(rows, positive) - sum(_mass(*side) for side in sides)) / rows


def load_postgres(url, path):
    import io

    import psycopg
    import pyarrow.csv
    import pyarrow.parquet as pq

    pyarrow.csv.write_csv(pq.read_table(path), text := io.BytesIO())
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE t (x float8, y int2)")
        with connection.cursor().copy("COPY t FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(text.getvalue())
        connection.execute("VACUUM ANALYZE t")
        connection.execute("CHECKPOINT")


def load_realistic_postgres(url, path):
    import polars as pl
    import psycopg

    rows = pl.read_parquet(path)
    types = {pl.Float64: "float8", pl.Float32: "float4", pl.Int64: "int8", pl.Int32: "int4"}
    types |= {pl.Int16: "int2", pl.Int8: "int2", pl.Boolean: "bool", pl.Date: "date"}
    types[pl.Datetime] = "timestamp"
    fields = ", ".join(f"{c.name} {types.get(c.dtype.base_type(), 'text')}" for c in rows)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE t ({fields})")
        with connection.cursor().copy("COPY t FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(rows.write_csv())
        connection.execute("VACUUM ANALYZE t")
        connection.execute("CHECKPOINT")


def _clickhouse(folder):
    import clickhouse_connect

    return clickhouse_connect.get_client(interface="chdb", path=folder)


def load_clickhouse(folder, path):
    import pyarrow.parquet as pq

    types = {"double": "Float64", "float": "Float32", "bool": "Bool", "date32[day]": "Date32"}
    types |= {"timestamp[us]": "DateTime64(6)", "string": "LowCardinality(String)"}
    fields = []
    for field in pq.read_schema(path):
        kind = types.get(str(field.type), str(field.type).capitalize())
        fields.append(f"{field.name} {f'Nullable({kind})' if field.name in _GAPPED else kind}")
    with _clickhouse(folder) as client:
        client.command(f"CREATE TABLE t ({', '.join(fields)}) ENGINE = MergeTree ORDER BY tuple()")
        client.command(f"INSERT INTO t SELECT * FROM file('{path}', Parquet)")
        client.command("OPTIMIZE TABLE t FINAL")


def clickhouse_export(folder, columns, depth):
    with _clickhouse(folder) as client:
        settings = {"output_format_arrow_low_cardinality_as_dictionary": 1}
        settings["output_format_arrow_compression_method"] = "none"
        with client.query_arrow_stream(f"SELECT {columns} FROM t", settings=settings) as batches:
            import pyarrow as pa

            table = pa.Table.from_batches(list(batches))
    return _boost(_for_learners(table), depth)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
