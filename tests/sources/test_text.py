import datetime as dt
import gzip
import json
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

from streamsplit import (
    DataError,
    StreamsplitWarning,
    UsageError,
    best_split,
    class_counts,
    grow_tree,
    rank_features,
)
from streamsplit.sources.text import cells as text_cells

CLEAN = "name,x,y\nann,1.5,no\nbo,2.25,no\ncy,,yes\ndi,10,yes\n"
EXPECTED = [(1.5, "no", 1), (2.25, "no", 1), (10.0, "yes", 1), (None, "yes", 1)]
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "aligned": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("no\n", "no\r\n"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\nbo", "\n\n,,\n  \nbo") + "\n\n",
    "padding": CLEAN.replace(",", " , "),
    "quoted": CLEAN.replace("1.5", '"1.5"').replace("ann", '"a, ""n""\nn"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on data": CLEAN.replace("no\n", "no,\n").replace("yes\n", "yes,\n"),
    "other case": CLEAN.replace("x,y", "X,Y").replace("5,no", "5,No").replace("10,yes", "10,YES"),
    "title": "Risk report, 2024\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "apostrophes": CLEAN.replace("ann", "'ann").replace("bo", "bo'"),
    "inch marks": CLEAN.replace("ann", '5"').replace("bo", '6"'),
    "a row like a comment": CLEAN.replace("ann", "#N/A"),
    **{
        marker: CLEAN.replace(",,", f",{marker},")
        for marker in ("NA", "N/A", "#N/A", "null", "NaN", "?")
    },
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("head", [2, text_cells.HEAD_ROWS])
@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_the_same_as_a_clean_file(saved, monkeypatch, variant, head):
    monkeypatch.setattr(text_cells, "HEAD_ROWS", head)
    assert class_counts(saved(SAME_AS_CLEAN[variant]), "x", "y").rows() == EXPECTED


def test_compressed_files_and_json_lines(saved, engine):
    lines = "".join(json.dumps({"y": y} | ({"x": x} if x else {})) + "\n" for x, y, _ in EXPECTED)
    for content, suffix in ((CLEAN.encode(), "csv"), (lines.encode(), "jsonl")):
        packed = {
            "": content,
            ".gz": gzip.compress(content),
            ".zst": pa.compress(content, "zstd", asbytes=True),
        }
        for ending, data in packed.items():
            assert (
                class_counts(saved(data, f"data.{suffix}{ending}"), "x", "y", engine=engine).rows()
                == EXPECTED
            )


@pytest.mark.parametrize("missing", ["-999", "9", "-999.0"])
def test_a_number_that_means_missing(saved, missing):
    path = saved(f"x,y\n1.5,0\n{missing},1\n {missing},1\n0{missing[1:]}0,0\n")
    assert class_counts(path, "x", "y", na=missing).rows()[2:] == [(None, 1, 2)]


def test_flags(saved):
    path = saved("é:1.234:-\nü:-:b\nü:2.000,5:b\n".encode("cp1252"))
    options = {
        "encoding": "cp1252",
        "no_header": True,
        "delimiter": ":",
        "na": "-",
        "decimal_comma": True,
    }
    assert class_counts(path, "c2", "c1", **options).rows() == [
        (1234, "é", 1),
        (2000.5, "ü", 1),
        (None, "ü", 1),
    ]
    assert (
        class_counts(saved(CLEAN.encode("utf-16")), "x", "y", encoding="utf-16").rows() == EXPECTED
    )
    dated = saved("x,y\n01/02/2020,0\n")
    assert class_counts(dated, "x", "y", date_format="%m/%d/%Y")["x"][0] == dt.date(2020, 1, 2)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9007199254740993", "9007199254740994"], [9007199254740993, 9007199254740994]),
        (["1" + "0" * 25, "1" + "0" * 24 + "1"], [10**25, 10**25 + 1]),
        (
            ["0.10000000000000000001", "0.10000000000000000002"],
            [Decimal(f"0.1{'0' * 18}{n}") for n in (1, 2)],
        ),
        (["0.30000000000000004", "1e3"], [0.30000000000000004, 1000]),
        (["-inf", "+5"], [float("-inf"), 5]),
        (["9", "1,234.5"], [9, 1234.5]),
        (["FALSE", "True"], [False, True]),
        (["EU", "NA"], ["EU", "NA"]),
        (["01/02/2020", "13/02/2020"], [dt.date(2020, 2, 1), dt.date(2020, 2, 13)]),
        (["01/02/2020", "02/13/2020"], [dt.date(2020, 1, 2), dt.date(2020, 2, 13)]),
        (["01.02.2020", "02.02.2020"], [dt.date(2020, 2, 1), dt.date(2020, 2, 2)]),
        (["1 Feb 2020", "March 2, 2020"], [dt.date(2020, 2, 1), dt.date(2020, 3, 2)]),
        (
            ["2020-01-01", "2020-01-01 10:30"],
            [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, 10, 30)],
        ),
        (
            ["2020-01-01T10:00+02:00", "2020-01-01T09:00:00Z"],
            [dt.datetime(2020, 1, 1, h, tzinfo=dt.UTC) for h in (8, 9)],
        ),
        (["9:30", "10:00:01.5"], [dt.time(9, 30), dt.time(10, 0, 1, 500_000)]),
    ],
)
@pytest.mark.parametrize("head", [1, text_cells.HEAD_ROWS])
def test_a_type_is_decided_on_all_rows(saved, monkeypatch, cells, values, head):
    monkeypatch.setattr(text_cells, "HEAD_ROWS", head)
    path = saved("x;y\n" + "".join(f"{cell};0\n" for cell in cells))
    assert class_counts(path, "x", "y")["x"].to_list() == values


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_late_fraction_is_not_rounded(saved, suffix):
    rows = [(1, 0)] * 30_000 + [(1.5, 1)]
    lines = (
        ["x,y", *(f"{x},{y}" for x, y in rows)]
        if suffix == "csv"
        else [f'{{"x":{x},"y":{y}}}' for x, y in rows]
    )
    assert best_split(saved("\n".join(lines), f"data.{suffix}"), "x", "y").upper == 1.5


def test_several_columns_whose_first_rows_mislead(saved, monkeypatch, tmp_path):
    monkeypatch.setattr(text_cells, "HEAD_ROWS", 2)
    rows = "n,late,day,zip,y\n1,,01/02/2020,1,0\n2,,02/02/2020,2,0\n2.5,7,02/13/2020,03,1\n"
    grow_tree({"y": [0], "x": [0]}, "y").predict(saved(rows), tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").select("n", "late", "day", "zip").rows() == [
        (1, None, dt.date(2020, 1, 2), "1"),
        (2, None, dt.date(2020, 2, 2), "2"),
        (2.5, 7, dt.date(2020, 2, 13), "03"),
    ]


def test_long_json_numbers_stay_exact(saved):
    path = saved(
        '{"x": 0.10000000000000000001, "y": 0}\n{"x": 0.10000000000000000002, "y": 1}\n', "a.jsonl"
    )
    assert best_split(path, "x", "y").upper == Decimal("0.10000000000000000002")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n01/02/2020,0\n03/04/2020,1\n", "'01/02/2020' on line 2.*date_format="),
        ("x,y\n1/2/20,0\n3/4/20,1\n", "date_format="),
        ("x;y\n1,234;0\n5,678;1\n", "'1,234' on line 2.*decimal_comma="),
        ("x,y\n1,0\n2,0\n\nabout 3,1\n", "'about 3' on line 5.*na="),
        ("x,y\n" + "1,0\n" * 20_000 + "oops,1\n", "'oops' on line 20002"),
        ("x,y\nkg,class\n1,0\n2,1\n", "on line 2.*row of units"),
        ("x,y\n$1,0\n20%,1\n", "'20%' on line 3"),
        ("x,y\n1,0\n2\n3,1\n", "line 3 .* has 1 cells where 2"),
        ("x,y\n1,0\n2,0,7\n3,1\n", "line 3 .* has 3 cells where 2"),
        ("x,y\n" + "1,0\n" * 20_000 + "2,0,7\n", "line 20002 .* has 3 cells"),
        ('x,y\n1,0\n2,"1\n', "quote"),
        ("x,y\n1,é\n".encode("cp1252"), "encoding="),
        (b"x,y,z\n" + b"1,0,a\n" * 20_000 + b"1,\xe9,a\n", "encoding="),
        (CLEAN.encode("utf-16"), "encoding="),
        (gzip.compress(CLEAN.encode() * 99, mtime=0)[:-12], "cut off"),
        (b"PK\x03\x04 a workbook", "save it as CSV"),
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("x,y\n", "no rows"),
        ('{"x": 1, "y": 0}\n{"x": 2, "y"', "data.csv"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_wrong_or_ambiguous_is_named(saved, content, message):
    with pytest.raises(DataError, match=message):
        best_split(saved(content, "data.csv" if content[:1] != "{" else "data.csv.jsonl"), "x", "y")


def test_a_stray_word_stops_only_its_own_column(saved):
    with pytest.warns(StreamsplitWarning, match="'a' is not ranked"):
        ranked = rank_features(saved("a,b,y\n1,1,0\n2,2,0\nx,3,1\n"), "y")
    assert [split.feature for split in ranked] == ["b", "a"]
    assert "'x' on line 4" in ranked[1].reason


@pytest.mark.parametrize("twin", ["Caf\u00e9", "caf\u00e9.", "cafe\u0301", "\uff43af\u00e9"])
def test_labels_that_look_alike(saved, twin):
    path = saved(f"x,y\n1,caf\u00e9\n2,{twin}\n")
    with pytest.raises(DataError, match=r"(look alike|only in case).*categorical="):
        best_split(path, "x", "y")
    assert len(best_split(path, "x", "y", categorical="y").classes) == 2
    with pytest.warns(StreamsplitWarning, match="they stay apart"):
        assert len(best_split(path, "y", "x").branches) == 2


def test_names_that_differ_only_in_case(saved):
    path = saved("ab,AB,y\n1,3,0\n2,4,1\n")
    assert best_split(path, "AB", "y").lower == 3
    with pytest.raises(UsageError, match="ambiguous"):
        best_split(path, "Ab", "y")


def test_each_file_has_its_own_header(saved):
    files = [saved("x,y\n1,0\n", "a.csv"), saved("Y;X\n1;2,5\n", "b.csv")]
    with pytest.raises(DataError, match="not a number"):
        best_split([saved("x,y\n1.5,0\n", "c.csv"), *files], "x", "y")
    assert best_split(files, "x", "y").upper == 2.5


def test_a_filter_sees_the_typed_columns(saved):
    path = saved("x,n,ok,y\n1,9,Yes,0\n2,10,YES,1\n3,11,no,0\n4,NA,yes,0\n")
    assert class_counts(path, "x", "y", where="n < 100 AND ok = 'Yes'")["x"].to_list() == [1, 2]


def test_what_polars_writes_reads_back(tmp_path, people):
    people.write_csv(tmp_path / "p.csv")
    people.write_ndjson(tmp_path / "p.jsonl")
    for name in ("p.csv", "p.jsonl"):
        assert rank_features(tmp_path / name, "y") == rank_features(pl.DataFrame(people), "y")
