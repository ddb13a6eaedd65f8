import datetime as dt
import html
from contextlib import nullcontext
from decimal import Decimal

import polars as pl
import pytest
import sqlglot
from matplotlib.text import Text
from sqlglot.dialects.dialect import Dialects

import streamsplit as ss
from tests.engines.test_conformance import ORDERED

NAME = r"<b>$\bad$"


@pytest.mark.parametrize(
    "make",
    [
        lambda data: ss.gain_curve(data, NAME, "y", criterion=["entropy", "gini"]),
        lambda data: ss.rank_features(data, "y"),
        lambda data: ss.best_splits(data, NAME, "y", by="region"),
        lambda data: ss.find_bins(data, NAME, "y"),
        lambda data: ss.grow_tree(data, "y"),
    ],
)
def test_names_stay_text_in_pictures_and_notebooks(people, tmp_path, make):
    result = make(people.rename({"score": NAME}))
    figure = result.plot(tmp_path / "a.svg")
    assert any(NAME.replace("$", r"\$") in text.get_text() for text in figure.findobj(Text))
    assert "<svg" in (tmp_path / "a.svg").read_text()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert html.escape(NAME) in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert len(repr(result).splitlines()) < 50


def test_the_curve_marks_the_best_cut(people):
    curve = ss.gain_curve(people, "age", "y")
    line, dot, _ = curve.plot().axes[0].lines
    assert line.get_xydata().tolist() == [[point.threshold, point.impurity] for point in curve]
    assert dot.get_xydata().tolist() == [[curve.best.threshold, curve.best.impurity]]


@pytest.mark.parametrize(
    "name", ["float64", "uint64", "decimal38", "date", "zoned ns", "time", "duration"]
)
def test_a_curve_of_any_type_can_be_drawn(name):
    x = ORDERED[name]
    curve = ss.gain_curve({"x": x, "y": [n % 2 for n in range(len(x))]}, "x", "y")
    assert curve.plot()._repr_png_().startswith(b"\x89PNG")


def test_results_with_nothing_to_show_can_be_drawn():
    data = {"x": [1, 1], "y": [0, 1]}
    for result in (
        ss.gain_curve(data, "x", "y"),
        ss.rank_features(data, "y"),
        ss.find_bins(data, "x", "y"),
        ss.grow_tree(data, "y"),
    ):
        assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_a_frame_of_mixed_thresholds_rounds_none():
    data = {
        "big": [2**60, 2**60 + 2],
        "day": [dt.date(2020, 1, 1), dt.date(2020, 1, 3)],
        "money": [Decimal("0.01"), Decimal("0.02")],
        "f": [0.5, 1.0],
        "y": [0, 1],
    }
    assert ss.rank_features(data, "y").to_polars()["threshold"].to_list() == [
        str(2**60 + 1),
        "2020-01-02",
        "0.015",
        "0.75",
    ]
    assert ss.best_split(data, "day", "y").to_polars()["threshold"].dtype == pl.Date
    assert ss.best_split(data, "money", "y").to_polars()["threshold"][0] == Decimal("0.015")
    assert ss.best_split(data, "money", "y").to_dict()["threshold"] == "0.015"


RUN = {"duckdb", "postgres", "sqlite", "spark", "databricks", "mysql", "clickhouse", "trino"}


def test_every_dialect_parses_as_itself(people):
    tree = ss.grow_tree(
        people.with_columns(pl.col("age").cast(pl.Date), pl.col("region") + "'s"), "y"
    )
    for name in {dialect.value for dialect in Dialects} - {"", "prql", "dax", "tableau"}:
        with (
            nullcontext()
            if name in RUN
            else pytest.warns(ss.StreamsplitWarning, match="never been run")
        ):
            case = sqlglot.parse_one(tree.to_sql(name), read=name)
        assert {column.name for column in case.find_all(sqlglot.exp.Column)} == set(
            tree.features
        ), name
