"""Text as spreadsheets and databases write it is read, or its doubt is named."""

from datetime import date

import pandas as pd
import pytest

import streamsplit as ss

Y = [0, 0, 1, 1]


@pytest.fixture
def best(tmp_path):
    def split(cells, **options):
        lines = [f"{x}\t{y}\n" for x, y in zip(["x", *cells], ["y", *Y], strict=True)]
        (tmp_path / "a.tsv").write_text("".join(lines))
        return ss.best_split(tmp_path / "a.tsv", "x", "y", **options)

    return split


@pytest.mark.parametrize(
    ("cells", "flag"),
    [
        (["Nov-2011", "Dec-2011", "Jan-2012", "Feb-2012"], "date_format="),
        (["Nov-11", "Dec-11", "Jan-12", "Feb-12"], "date_format="),
        (["11/2011", "12/2011", "01/2012", "02/2012"], "date_format="),
        (["5.1", "5.10", "5.2", "5.2"], "categorical="),
        (["a", "a", "NULL", "b"], "na="),
        (["a", "a", r"\N", "b"], "na="),
    ],
)
def test_a_doubt_names_its_flag(best, cells, flag):
    with pytest.warns(ss.StreamsplitWarning, match=flag):
        best(cells)


def test_the_flags_settle_them(best):
    months = ["Nov-2011", "Dec-2011", "Jan-2012", "Feb-2012"]
    assert best(months, date_format="%b-%Y").lower == date(2011, 12, 1)
    assert best(["5.1", "5.1", "5.10", "5.2"], categorical="x").gain == 1
    assert best(["a", "a", "NULL", "NULL"], na="NULL").kind == "missing"
    assert best(["5.10", "5.20", "5.25", "5.30"]).gain == 1


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", r"\N"])
def test_an_error_among_numbers_is_missing(best, error):
    split = best([1, error, 3, 4])
    assert (split.threshold, split.missing) == (2, "left")


@pytest.mark.parametrize(
    "cells",
    [
        ["(30.50)", "(10.00)", "12.00", "30.50"],
        ["(1,030.50)", "(10.00)", "12.00", "2,030.50"],
        ["(30,50)", "(10,00)", "12,00", "30,50"],
    ],
)
def test_brackets_mean_a_loss(best, cells):
    assert best(cells).threshold == 1


def test_brackets_do_not_settle_a_comma(best):
    with pytest.raises(ss.DataError, match="decimal_comma"):
        best(["(1,030)", "(1,010)", "1,012", "2,030"])


def test_arff_is_named(tmp_path):
    (tmp_path / "a.arff").write_text("% Iris\n@RELATION a\n@attribute x real\n@data\n1,0\n")
    with pytest.raises(ss.DataError, match="ARFF"):
        ss.best_split(tmp_path / "a.arff", "x", "y")


def test_sparse_pandas_columns():
    frame = pd.get_dummies(pd.DataFrame({"c": list("aabb")}), sparse=True).assign(y=Y)
    frame["n"] = pd.arrays.SparseArray([None, 1.0, 2.0, 3.0])
    assert [split.gain for split in ss.rank_features(frame, "y")] == [1, 1, 1]
