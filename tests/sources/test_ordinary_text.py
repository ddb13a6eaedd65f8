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
        (["Nov-11", "Dec-11", "Jan-12", "Feb-12"], "date_format="),
        (["5.1", "5.10", "5.2", "5.2"], "categorical="),
    ],
)
def test_a_doubt_names_its_flag(best, cells, flag):
    with pytest.warns(ss.StreamsplitWarning, match=flag):
        best(cells)


def test_months_and_dates_without_separators(best):
    for cells in [
        ["2011-11", "2011-12", "2012-01", "2012-02"],
        ["Nov-2011", "Dec-2011", "Jan-2012", "Feb-2012"],
        ["11/2011", "12/2011", "01/2012", "02/2012"],
        ["01Nov2011", "01DEC2011", "01Jan2012", "01Feb2012"],
    ]:
        split = best(cells)
        assert (split.lower, split.upper) == (date(2011, 12, 1), date(2012, 1, 1))


def test_a_model_reads_months_again(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n2011-11,0\n2011-12,0\n2012-01,1\n2012-02,1\n")
    cutoff = ss.find_cutoff(path, "x", "y")
    for options in ({}, {"date_format": "%d/%m/%Y"}):
        assert cutoff.predict(path, **options)["flagged"].to_list() == [False, False, True, True]


def test_a_month_is_still_text_to_a_filter_and_as_a_group(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("month,x,y\n2011-11,1,0\n2011-11,2,1\n2011-12,3,1\n")
    assert ss.best_split(path, "x", "y", where="month = '2011-11'").rows == 2
    assert ss.best_splits(path, "x", "y", by="month")[0].group == {"month": "2011-11"}


def test_points_that_may_mark_thousands_are_refused(tmp_path):
    path = tmp_path / "a.csv"
    for delimiter, unit in [(";", ""), ("\t", ""), (",", ""), (";", " €")]:
        cells = [cell + unit for cell in ("850", "990", "1.200", "12.500")]
        lines = zip(["x", *cells], ["y", *Y], strict=True)
        path.write_text("".join(f"{x}{delimiter}{y}\n" for x, y in lines))
        with pytest.raises(ss.DataError, match=r"'1.200.*line 4.*decimal_comma"):
            ss.best_split(path, "x", "y")
        assert ss.best_split(path, "x", "y", decimal_comma=True).upper == 1200
        assert ss.best_split(path, "x", "y", decimal_comma=False).lower == 12.5
    for plain in ["x,y\n1.200,0\n2.500,1\n", "x;z;y\n1.200;0.5;0\n2.500;1.5;1\n"]:
        path.write_text(plain)
        assert ss.best_split(path, "x", "y").lower == 1.2


@pytest.mark.parametrize("repeats", [1, 6_000])
def test_joined_exports_are_one_table(tmp_path, repeats):
    for header in ["x,y", '\ufeff"x","y"', ",x,y"]:
        start = "7," * header.startswith(",")
        (tmp_path / "a.csv").write_text(
            (f"{header}\n" + f"{start}a,no\n{start}b,yes\n" * repeats) * 2
        )
        counts = ss.class_counts(tmp_path / "a.csv", "x", "y").rows()
        assert counts == [("a", "no", 2 * repeats), ("b", "yes", 2 * repeats)]


@pytest.mark.parametrize("repeats", [1, 6_000])
def test_a_joined_export_with_its_columns_in_another_order_is_named(tmp_path, repeats):
    (tmp_path / "a.csv").write_text("x,y\n" + "a,no\nb,yes\n" * repeats + "y,x\nno,a\n")
    with pytest.raises(ss.DataError, match=f"line {2 * repeats + 2} .* in another order"):
        ss.best_split(tmp_path / "a.csv", "x", "y")


def test_a_cell_that_is_a_columns_name_is_data(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\na,y\nx,n\ny,y\n")
    assert ss.best_split(tmp_path / "a.csv", "x", "y").rows == 3


def test_notes_beside_the_table_do_not_hide_its_header(tmp_path):
    rows = "1,n,0,,AUC,0.84,Gini,0.68\n2,s,0,,,,,\n3,n,1,,,,,\n4,s,1,,,,,\n"
    (tmp_path / "a.csv").write_text(f"score,region,status,,,,,\n{rows}")
    split = ss.best_split(tmp_path / "a.csv", "score", "status")
    assert (split.threshold, split.rows) == (2.5, 4)


@pytest.mark.parametrize("rows", [4, 4_000])
def test_a_row_of_totals_is_no_data(tmp_path, rows):
    path = tmp_path / "a.csv"
    table = "name,x,y\n" + "".join(f"n{n},{n},{n % 2}\n" for n in range(rows))
    sums = f"{sum(range(rows))},{rows // 2}"
    for last in [f"Total,{sums}", f",{sums}", f"Grand Total,{sums}\n\nSource: ledger", "Sum,6,"]:
        path.write_text(f"{table}{last}\n")
        split = ss.best_split(path, "x", "y")
        assert (split.rows, split.dropped, split.classes) == (rows, 0, [0, 1]), last
    for last in [
        "Average,1.5,0.5",
        "average,900000,1",
        "Total,900000,1",
        "North total,3,1\nTotal,9,",
        "Total,6,\nz,1,0\nTotal,1,",
    ]:
        path.write_text(f"{table}{last}\n")
        with pytest.raises(ss.DataError, match="may sum up the others"):
            ss.best_split(path, "x", "y")


def test_joined_exports_lose_the_totals_of_each(tmp_path):
    rows = "".join(f"n{n},{n},{n % 2}\n" for n in range(10_000))
    (tmp_path / "a.csv").write_text(f"name,x,y\n{rows}Total,{sum(range(10_000))},5000\n" * 2)
    split = ss.best_split(tmp_path / "a.csv", "x", "y")
    assert (split.rows, split.classes) == (20_000, [0, 1])


def test_a_brand_named_total_is_data(tmp_path):
    (tmp_path / "a.csv").write_text("brand,x,y\nEsso,1,no\nShell,5,no\nTotal,7,yes\n")
    assert ss.best_split(tmp_path / "a.csv", "x", "y").rows == 3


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
