"""A model made on one form of a table selects the same rows in every other form of it."""

import csv
import datetime as dt
import json
import sqlite3
import warnings
from contextlib import closing
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsplit as ss
from tests import backends

ROWS = 120
SPECIAL = -999.9
FEATURES = ["answer", "padded", "cased", "single", "gaps", "day", "moment", "price"]


def awkward_table():
    """Each feature tells something of y, so that each gets a split and bins."""
    random = np.random.default_rng(0)
    y = np.arange(ROWS) % 2
    level = [np.clip(2 * y + random.integers(-1, 3, ROWS), 0, 3) for _ in FEATURES]

    def column(number, values, kind=None):
        return pa.array([values[i] for i in level[number]], kind)

    start = dt.datetime(2024, 3, 30, 22, tzinfo=dt.UTC)
    return pa.table(
        {
            "id": np.arange(ROWS),
            "answer": column(0, ["No", "No", "Yes", "YES"]),
            "padded": column(1, [" low", "mid ", " high", "top"]),
            "cased": column(2, ["Bronze", "silver", "GOLD", "McCoy"]),
            "single": column(3, [0.1, 0.7, SPECIAL, 2.3], pa.float32()),
            "gaps": column(4, [1, 2, None, 7], pa.int64()),
            "day": column(5, [dt.date(2024, 1, day) for day in (2, 13, 20, 31)]),
            "moment": column(
                6,
                [start + dt.timedelta(hours=hours) for hours in (0, 1, 5, 9)],
                pa.timestamp("us", "Asia/Tokyo"),
            ),
            "price": column(7, list(map(Decimal, ["0.10", "0.25", "9.99", "10.00"]))),
            "shop": [" north", "South"] * (ROWS // 4) + ["South", " north"] * (ROWS // 4),
            "y": np.where(y, "Yes", "No"),
        }
    )


TABLE = awkward_table()


def cells():
    """As a person would type them: a float32 in its few digits, and a gap as nothing."""
    for row in TABLE.to_pylist():
        yield row | {"single": float(str(np.float32(row["single"])))}


def as_csv(folder):
    with open(folder / "t.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, TABLE.column_names)
        writer.writeheader()
        writer.writerows(cells())
    return folder / "t.csv", {}


def as_json_lines(folder):
    (folder / "t.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in cells()))
    return folder / "t.jsonl", {}


def as_workbook(folder):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(TABLE.column_names)
    for row in cells():
        # A cell cannot hold a zone.
        book.active.append(list((row | {"moment": str(row["moment"])}).values()))
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx", {}


def as_parquet(folder):
    pq.write_table(TABLE, folder / "t.parquet")
    return folder / "t.parquet", {}


def as_delta(folder):
    import deltalake

    in_utc = TABLE["moment"].cast(pa.timestamp("us", "UTC"))
    deltalake.write_deltalake(folder / "delta", TABLE.set_column(7, "moment", in_utc))
    return folder / "delta", {}


def as_iceberg(folder):
    frame = pl.from_arrow(TABLE).with_columns(pl.col("moment").dt.convert_time_zone("UTC"))
    return backends.iceberg_table(folder, f"file://{folder}", frame).metadata_location, {}


def as_duckdb(folder):
    with duckdb.connect(folder / "t.duckdb") as connection:
        connection.from_arrow(TABLE).create("t")
    return folder / "t.duckdb", {"table": "t"}


def as_sqlite(folder):
    """It has no zones, so `moment` is text there, and a model of moments must say so."""
    with closing(sqlite3.connect(folder / "t.sqlite")) as connection, connection:
        connection.execute(f"CREATE TABLE t ({', '.join(TABLE.column_names)})")
        for row in cells():
            row |= {"day": str(row["day"]), "moment": str(row["moment"])}
            values = list((row | {"price": float(row["price"])}).values())
            connection.execute(f"INSERT INTO t VALUES ({', '.join('?' * len(values))})", values)
    return folder / "t.sqlite", {"table": "t"}


def as_pandas_reads_csv(folder):
    frame = pd.read_csv(as_csv(folder)[0], parse_dates=["moment"])
    return frame.assign(day=pd.to_datetime(frame["day"]).dt.date), {}


FORMS = {
    "csv": as_csv,
    "parquet": as_parquet,
    "pandas": as_pandas_reads_csv,
    "sqlite": as_sqlite,
    "polars": lambda _: (pl.from_arrow(TABLE), {}),
    "arrow": lambda _: (TABLE, {}),
    "json lines": as_json_lines,
    "workbook": as_workbook,
    "delta": as_delta,
    "iceberg": as_iceberg,
    "duckdb": as_duckdb,
}
FEW_FORMS = list(FORMS)[:4]


def features_in(*forms):
    return [name for name in FEATURES if name != "moment" or "sqlite" not in forms]


# Each gives the models of one kind, and the keywords that make their SQL name a row's part.
MODELS = {
    "tree": lambda source, features, options: (
        [ss.grow_tree(source, "y", name, max_depth=2, **options) for name in features],
        {"value": "leaf"},
    ),
    "binning": lambda source, features, options: (
        [ss.bin_features(source, "y", features, special={"single": [SPECIAL]}, **options)],
        {},
    ),
    "cut-offs": lambda source, features, options: (
        [
            ss.find_cutoffs(source, name, "y", by=["shop", "answer"], positive="yes", **options)
            for name in features[3:]
        ],
        {},
    ),
    # The features separate the classes of y, and so a regression needs another target.
    "scorecard": lambda source, features, options: (
        [
            ss.fit_scorecard(
                source, "shop", features, positive="South", min_iv=0, max_p=1, **options
            )
        ],
        {},
    ),
    "comparison": lambda source, features, options: (
        [
            ss.compare(source, "price", "y", name, min_leaf=10, alpha=0.5, **options)
            for name in features[:3]
        ],
        {"value": "leaf"},
    ),
}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    made = {}

    def form(name):
        if name not in made:
            made[name] = FORMS[name](tmp_path_factory.mktemp("form"))
        return made[name]

    return form


@pytest.fixture(autouse=True)
def only_warnings_that_the_table_earns():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "column 'answer' has 'YES' and 'Yes'")
        warnings.filterwarnings("ignore", ".*separates the classes")
        yield


def saved_models(kind, made_on, forms, features, folder):
    source, options = forms(made_on)
    models, sql_options = MODELS[kind](source, features, options)
    for model in models:
        model.save(folder / "model.json")
        yield ss.load(folder / "model.json"), sql_options


def predicted(model, source, options):
    """The model's columns, for each id."""
    rows = model.predict(source, **options)
    rows = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(pa.table(rows))
    return rows.sort("id").drop(TABLE.column_names)


def as_sql_gives(added, model):
    if isinstance(model, ss.Tree | ss.Comparison):
        return added.select("leaf").rows()
    if isinstance(model, ss.Scorecard):
        return added.select("score").rows()
    return added.rows()


PAIRS = [(one, other) for one in FORMS for other in FORMS if one != other]


@pytest.fixture(scope="module")
def models(forms, tmp_path_factory):
    """Made once for each form, with what each says of its own rows."""
    made = {}

    def of(made_on):
        if made_on not in made:
            folder = tmp_path_factory.mktemp("models")
            made[made_on] = [
                (model, sql_options, predicted(model, *forms(made_on)))
                for kind in MODELS
                for model, sql_options in saved_models(
                    kind, made_on, forms, features_in(made_on), folder
                )
            ]
        return made[made_on]

    return of


@pytest.mark.parametrize(("made_on", "applied_to"), PAIRS)
def test_predict_and_check(forms, models, made_on, applied_to):
    source, options = forms(applied_to)
    for model, _, at_home in models(made_on):
        if applied_to == "sqlite" and "moment" in model.to_sql():
            with pytest.raises(ss.DataError, match="'moment' is text here"):
                model.predict(source, **options)
            continue
        assert predicted(model, source, options).equals(at_home)
        for entry in model.check(source, **options):
            assert (entry.psi, entry.unseen, entry.labelled) == (0, 0, entry.rows)
            if isinstance(model, ss.Comparison):
                now = [part["difference"] for part in entry.parts]
                assert now == pytest.approx([part["difference_then"] for part in entry.parts])
            else:
                assert [p["rate_now"] for p in entry.parts] == [p["rate_then"] for p in entry.parts]


@pytest.mark.parametrize("made_on", FORMS)
def test_expressions(models, made_on):
    frame = pl.from_arrow(TABLE)
    for model, sql_options, at_home in models(made_on):
        assert frame.select(model.to_expr(**sql_options)).rows() == as_sql_gives(at_home, model)


@pytest.mark.slow
@pytest.mark.many_queries
def test_sql_on_each_engine(backend, forms, models):
    held = [name for name in TABLE.column_names if backend.holds(TABLE.schema.field(name).type)]
    loaded = backend.load(TABLE.select(held))
    dialect = "duckdb" if backend.name == "polars" else backend.name
    tried = 0
    for made_on in FORMS if backend.name != "spark" else FEW_FORMS:
        for model, sql_options, at_home in models(made_on):
            sql = model.to_sql(dialect, **sql_options)
            if any(name in sql for name in set(FEATURES) - set(held)):
                continue
            if isinstance(model, ss.Cutoffs):
                sql = f"CASE WHEN {sql} THEN 1 ELSE 0 END"
            found = loaded.sql(f"SELECT {sql} FROM t ORDER BY id")
            assert [tuple(row) for row in found] == as_sql_gives(at_home, model), (made_on, sql)
            tried += 1
    assert tried >= 20
