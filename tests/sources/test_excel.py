"""A workbook gives what the same table gives as CSV."""

import csv
import sys
import zipfile
from datetime import date, datetime, time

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
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(ss.StreamsplitError, match=r"pip install.*excel"):
        ss.best_split(workbook(tmp_path / "rows.xlsx", data=ROWS[:3]), "x", "y")
