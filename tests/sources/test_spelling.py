"""Text is typed as the user means it."""

import gzip

import pytest

import streamsplit as ss


@pytest.fixture
def file(tmp_path):
    def write(text, name="rows.csv"):
        (tmp_path / name).write_bytes(
            gzip.compress(text.encode()) if ".gz" in name else text.encode()
        )
        return tmp_path / name

    return write


def table(*cells):
    return "x,y\n" + "".join(f'"{x}",{n * 2 // len(cells)}\n' for n, x in enumerate(cells))


def test_codes_keep_their_text(file, engine):
    path = file(table("01001", "01001", "02134", "02134"))
    assert "'01001'" in ss.best_split(path, "x", "y", categorical="x", engine=engine).to_sql()
    assert [row.group["x"] for row in ss.impurity_table(path, "y", by="x")] == ["01001", "02134"]
    with pytest.warns(ss.StreamsplitWarning, match="categorical"):
        ss.best_split(path, "x", "y")


def test_two_spellings_are_two_classes(file):
    assert (
        len(ss.best_split(file(table("250.1", "250.1", "250.10", "250.10")), "y", "x").classes) == 2
    )
    lines = file('{"x": "007", "y": 0}\n{"x": "7", "y": 1}\n', "rows.jsonl")
    assert ss.best_split(lines, "y", "x").classes == ["007", "7"]


@pytest.mark.parametrize(
    ("cells", "threshold"),
    [
        (["9%", "13.5%", "14.5%", "100%"], 14),
        (["$900", "$67,349", "$67,351", "$1,000,000"], 67_350),
        (["-$5.50", "$1.00", "$2.00", "$1,000.25"], 1.5),
    ],
)
def test_money_and_shares_are_numbers(file, cells, threshold):
    assert ss.best_split(file(table(*cells)), "x", "y").threshold == threshold


def test_a_common_placeholder_is_pointed_out(file):
    path = file(table(*["unknown"] * 60, *range(40)))
    with pytest.raises((ss.StreamsplitError, ss.StreamsplitWarning), match="na="):
        ss.best_split(path, "x", "y")
    assert ss.best_split(path, "x", "y", na="unknown", missing="drop").dropped == 60


def test_two_digit_years_that_land_in_the_future(file):
    with pytest.raises(ss.DataError, match="may be 1966 or 2066"):
        ss.best_split(file(table("16-Mar-66", "16-Mar-99")), "x", "y", date_format="%d-%b-%y")
    split = ss.best_split(file(table("16-Mar-99", "16-Mar-01")), "x", "y", date_format="%d-%b-%y")
    assert (split.lower.year, split.upper.year) == (1999, 2001)


@pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
@pytest.mark.parametrize(
    "text",
    ['"x" "y"\n"1" 1 0\n"2" 2 0\n"3" 3 1\n"4" 4 1\n', table(1, 2, 3, 4) + "\nSource: the ledger\n"],
    ids=["R", "note"],
)
def test_row_names_and_notes(file, text):
    split = ss.best_split(file(text), "x", "y")
    assert (split.threshold, split.rows) == (2.5, 4)


def test_a_data_row_never_becomes_the_header(file):
    with pytest.raises(ss.UsageError, match="'y'"):
        ss.rank_features(file("age,ok\n30,y\n40,n\n50,y\n"), "y")


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz"])
def test_blank_lines_inside_quotes(file, name):
    path = file(table("a\nb", "a\nb", "a\n\nb", "a\n\nb"), name)
    assert ss.best_split(path, "y", "x").classes == ["a\n\nb", "a\nb"]
