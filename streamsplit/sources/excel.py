"""A worksheet, written out as CSV so that its header and types are decided as a text file's are."""

from typing import Any

import polars as pl

from streamsplit.errors import DataError, UsageError, first_line, flag, import_extra
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import suggest
from streamsplit.sources.stores import FilePart

_MOMENT = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
_MIDNIGHT = " 00:00:00"
# Excel keeps a time of day as a moment on its day zero.
_DAY_ZERO = r"^1899-12-3[01] "


def sheet_as_csv(part: FilePart, wanted: str | None, workspace: Workspace) -> FilePart:
    fastexcel = import_extra("fastexcel", "excel")
    try:
        with open(part.path, "rb") as file:
            workbook = fastexcel.read_excel(file.read())
        name = _chosen_sheet(workbook, wanted, part)
        texts, numbers = (_cells(workbook, name, dtype) for dtype in ("string", "float"))
    except fastexcel.FastExcelError as error:
        raise DataError(
            f"{part} is not a workbook that can be read; if it is an archive or has a password, "
            f"save it as CSV or Parquet ({first_line(error)})"
        ) from error
    if texts.is_empty():
        raise DataError(f"the sheet {name!r} of {part} is empty")
    cells = pl.DataFrame(list(map(_as_written, texts, numbers)))
    filled = [column for column in cells if column.null_count() < len(column)]
    path = workspace.path(".csv")
    pl.DataFrame(filled).write_csv(path, include_header=False)
    return FilePart(str(path), part.partition, f"{part} (sheet {name})")


def _cells(workbook: Any, name: str, dtype: str) -> pl.DataFrame:
    sheet = workbook.load_sheet_by_name(name, header_row=None, skip_rows=0, dtypes=dtype)
    return pl.DataFrame(sheet)


def _chosen_sheet(workbook: Any, wanted: str | None, part: FilePart) -> str:
    names: list[str] = workbook.sheet_names
    if wanted is not None:
        found = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        if not found:
            raise UsageError(f"{part} has no sheet named {wanted!r}; {suggest(wanted, names)}")
        return wanted if wanted in found else found[0]
    filled = [name for name in names if len(names) > 1 and _has_cells(workbook, name)]
    if len(filled) > 1:
        listed = ", ".join(map(repr, filled))
        raise UsageError(
            f"{part} has several sheets with data; give {flag('--sheet')}, one of {listed}"
        )
    return (filled or names)[0]


def _has_cells(workbook: Any, name: str) -> bool:
    return bool(workbook.load_sheet_by_name(name, header_row=None, dtypes="string").width)


def _as_written(text: pl.Series, number: pl.Series) -> pl.Series:
    # As text, fastexcel rounds a number to nine decimals.
    was_rounded = (text.cast(pl.Float64, strict=False) != number) & number.is_finite()
    text = number.cast(pl.String).zip_with(was_rounded.fill_null(False), text)
    moments = text.filter(text.str.contains(_MOMENT))
    if moments.str.contains(_DAY_ZERO).all():
        return text.str.replace(_DAY_ZERO, "")
    if moments.str.ends_with(_MIDNIGHT).all():
        return text.str.replace(rf"^(\d{{4}}-\d\d-\d\d){_MIDNIGHT}$", "$1")
    return text
