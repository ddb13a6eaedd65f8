"""A workbook gives what the same table gives as CSV."""

import csv
import re
import sys
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

import streamsplit as ss

HEADER = ["late", "day", "moment", "clock", "flag", "code", "gaps", "y"]
ROWS = [
    [
        n / 7 if n > 1_100 else n,
        date(2024, 1, 1 + n // 50),
        datetime(2024, 1, 1, n // 60, n % 60),
        time(n // 60, n % 60),
        n > 500,
        "x" if n == 1_150 else n // 400,
        "#N/A" if n % 9 == 0 else n * 1e-12,
        "yes" if n > 640 else "no",
    ]
    for n in range(1_200)
]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["Loans in 2024"], [], HEADER, *ROWS[:5], [], *ROWS[5:], [], ["Source: the ledger"]],
        [[], *([None, *row] for row in [HEADER, *ROWS])],
    ],
    ids=["plain", "title, gap and note", "indented"],
)
@pytest.mark.slow
def test_a_sheet_is_its_csv(tmp_path, rows):
    with open(tmp_path / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([HEADER, *ROWS])
    book = workbook(tmp_path / "rows.xlsx", data=rows)
    found, expected = (ss.rank_features(path, "y") for path in (book, tmp_path / "rows.csv"))
    assert found[:-1].to_dicts() == expected[:-1].to_dicts()
    assert "has 'x' on line" in found["code"].reason
    assert found["day"].kind == found["gaps"].kind == "threshold"


def test_sheets_are_chosen_by_name(tmp_path):
    small = [["x", "y"], [1, "a"], [3, "b"]]
    book = workbook(tmp_path / "rows.xlsx", first=[HEADER, *ROWS[:3]], second=small)
    with pytest.raises(ss.UsageError, match=r"sheet.*'first', 'second'"):
        ss.best_split(book, "x", "y")
    with pytest.raises(ss.UsageError, match="no sheet named"):
        ss.best_split(book, "x", "y", sheet="third")
    assert ss.best_split(book, "x", "y", sheet="second").threshold == 2


def test_what_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "rows.xlsx", "w") as archive:
        archive.writestr("rows.csv", "x,y\n1,a\n")
    with pytest.raises(ss.DataError, match="not a workbook"):
        ss.best_split(tmp_path / "rows.xlsx", "x", "y")


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ss.StreamsplitError, match=r"pip install.*excel"):
        ss.best_split(workbook(tmp_path / "rows.xlsx", data=ROWS[:3]), "x", "y")


Y = [0, 0, 1, 1]


def column(tmp_path, cells):
    return workbook(tmp_path / "x.xlsx", data=[["x", "y"], *zip(cells, Y, strict=True)])


def values(book, **options):
    return ss.class_counts(book, "x", "y", **options)["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([1.125, "2,5", 3, "4,5"], {}, [1.125, 2.5, 3, 4.5]),
        ([1.125, 2.25, 3, 4.375], {"decimal_comma": True}, [1.125, 2.25, 3, 4.375]),
        ([1.125, "2.000,5", 3000, 4000.5], {}, [1.125, 2000.5, 3000, 4000.5]),
        ([1.125, "2,000.5", 3000, 4000.5], {}, [1.125, 2000.5, 3000, 4000.5]),
        ([1, 2, 3, 99999999.99], {"na": "99999999.99"}, [1, 2, 3, None]),
    ],
)
def test_a_number_cell_is_never_locale_text(tmp_path, cells, options, expected):
    assert set(values(column(tmp_path, cells), **options)) == set(expected)


@pytest.mark.parametrize(
    "cells",
    [
        [1e-12, 1 / 3, 99999999.99, 1e20],
        [timedelta(hours=h) for h in (6, 12, 30, 72)],
        [timedelta(hours=h) for h in (-30, -1.5, 0, 0.25)],
        [datetime(2024, 1, 1), *(datetime(2024, 1, 1, 0, 0, s, 250_000) for s in (1, 2, 3))],
        [time(0), time(1, 30), time(12), time(23, 59, 59)],
    ],
)
def test_cells_are_what_openpyxl_reads(tmp_path, cells, engine):
    book = column(tmp_path, cells)
    own = [x for x, _ in list(openpyxl.load_workbook(book)["data"].values)[1:]]
    assert values(book, engine=engine) == own


def test_durations_are_cut_as_durations(tmp_path):
    book = column(tmp_path, [timedelta(hours=h) for h in (6, 12, 30, 72)])
    assert ss.best_split(book, "x", "y").threshold == timedelta(hours=21)


def test_merged_cells_have_the_merged_value_and_a_title_stays_one(tmp_path):
    rows = [["Loans"], ["x", "y"], ["north", 0], [None, 0], ["south", 1], [None, 1]]
    path = workbook(tmp_path / "x.xlsx", data=rows)
    book = openpyxl.load_workbook(path)
    for cells in ("A1:B1", "A3:A4", "A5:A6"):
        book["data"].merge_cells(cells)
    book.save(path)
    assert ss.class_counts(path, "x", "y").rows() == [("north", 0, 2), ("south", 1, 2)]


def test_a_formula_without_a_result_is_refused(tmp_path):
    with pytest.raises(ss.DataError, match="no stored result, as in A3"):
        ss.best_split(column(tmp_path, [1, "=A2+1", 3, 4]), "x", "y")


@pytest.mark.parametrize("has_results", [False, True])
def test_formulas_that_store_0_until_a_spreadsheet_opens_them(tmp_path, has_results):
    rows = [["x", "twice", "y"], *([n, f"=2*A{n + 2}", n // 2] for n in range(4))]
    path = workbook(tmp_path / "a.xlsx", data=[*rows, ["=SUM(A2:A5)"]])
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert b'fullCalcOnLoad="1"' in files["xl/workbook.xml"]
    results = iter([0, 2, 4, 6, 0] if has_results else [0] * 5)
    [sheet] = (name for name, content in files.items() if b"<f>" in content)
    files[sheet] = re.sub(rb"<v ?/>|<v></v>", lambda _: b"<v>%d</v>" % next(results), files[sheet])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    split = ss.best_split(path, "x", "y")
    assert (split.threshold, split.dropped) == (1.5, 0)
    if has_results:
        assert ss.best_split(path, "twice", "y").threshold == 3
    else:
        with pytest.raises(ss.DataError, match="no stored result, as in B2"):
            ss.grow_tree(path, "y")


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    sheets = {"lists": [["x", "y"], [10, 0], [20, 1]], "data": [["x", "y"], [1, 0], [3, 1]]}
    path = workbook(tmp_path / "x.xlsx", **sheets)
    book = openpyxl.load_workbook(path)
    book["lists"].sheet_state = "hidden"
    book.save(path)
    assert ss.best_split(path, "x", "y").threshold == 2
    assert ss.best_split(path, "x", "y", sheet="lists").threshold == 15
