"""A worksheet, written out as CSV so that its header and its text are read as a text file's are."""

import io
from typing import Any

import numpy as np
import polars as pl

from streamsplit.errors import DataError, UsageError, first_line, flag, import_extra
from streamsplit.options import Settings
from streamsplit.runtime.polars_queries import check_can_run
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import suggest
from streamsplit.sources.excel.cells import spelled_columns
from streamsplit.sources.excel.formulas import cells_without_a_result, position_of
from streamsplit.sources.stores import FilePart
from streamsplit.sources.text.doubts import NO_RESULT
from streamsplit.values.types import Array


def sheet_as_csv(
    part: FilePart, settings: Settings, workspace: Workspace, expected: str | None
) -> FilePart:
    """Writes a workbook's sheet to a temporary CSV file.

    `expected` is a column that the call needs, so its row is the header.
    """
    calamine = import_extra("python_calamine", "excel")
    check_can_run()
    with open(part.path, "rb") as file:
        content = file.read()
    try:
        workbook = calamine.load_workbook(io.BytesIO(content))
        name = _chosen_sheet(workbook, settings.sheet, part)
        sheet = workbook.get_sheet_by_name(name)
    except calamine.CalamineError as error:
        raise DataError(
            f"{part} is not a workbook that can be read; if it is an archive or has a password, "
            f"save it as CSV or Parquet ({first_line(error)})"
        ) from error
    # (rows, columns), from A1 on. An empty cell is "", and so is an error.
    cells = np.array(sheet.to_python(skip_empty_area=False), dtype=object)
    if not (cells != "").any():
        raise DataError(f"the sheet {name!r} of {part} is empty")
    cells = _with_formulas(cells, cells_without_a_result(content, name))
    _fill_merged(cells, sheet.merged_cell_ranges or [], expected)
    filled = cells[:, (cells != "").any(axis=0)]
    path = workspace.path(".csv")
    frame = pl.DataFrame(spelled_columns(filled, settings.decimal_comma))
    frame.write_csv(path, include_header=False)
    return FilePart(str(path), part.partition, f"{part} (sheet {name})")


def _with_formulas(cells: Array, addresses: list[str]) -> Array:
    """Marks the formulas that have no result, so that a call that uses their column is refused."""
    if not addresses:
        return cells
    rows, columns = np.array(list(map(position_of, addresses))).T
    lacking = np.maximum(0, np.array([rows.max(), columns.max()]) + 1 - cells.shape)
    cells = np.pad(cells, [(0, more) for more in lacking], constant_values="")
    cells[rows, columns] = ""
    # Formulas alone in a row are totals or notes, and not data.
    is_data = (cells[rows] != "").any(axis=1)
    cells[rows[is_data], columns[is_data]] = np.char.add(NO_RESULT, addresses)[is_data]
    return cells


def _chosen_sheet(workbook: Any, wanted: str | None, part: FilePart) -> str:
    names: list[str] = workbook.sheet_names
    if wanted is not None:
        found = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        if not found:
            raise UsageError(f"{part} has no sheet named {wanted!r}; {suggest(wanted, names)}")
        return wanted if wanted in found else found[0]
    if len(names) == 1:
        return names[0]
    visible = import_extra("python_calamine", "excel").SheetVisibleEnum.Visible
    shown = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == visible]
    filled = _with_cells(workbook, shown) or _with_cells(workbook, names)
    if len(filled) > 1:
        listed = ", ".join(map(repr, filled))
        raise UsageError(
            f"{part} has several sheets with data; give {flag('--sheet')}, one of {listed}"
        )
    return (filled or names)[0]


def _with_cells(workbook: Any, names: list[str]) -> list[str]:
    return [name for name in names if workbook.get_sheet_by_name(name).width]


def _fill_merged(cells: Array, ranges: list[Any], expected: str | None) -> None:
    """Gives each cell of a merged range its value. A title or a note stays one cell wide."""
    if not ranges:
        return
    wanted = (expected or "").strip().casefold()
    is_named = np.frompyfunc(lambda cell: str(cell).strip().casefold() == wanted, 1, 1)
    header = is_named(cells[:200]).astype(bool).any(axis=1).argmax()
    for (top, left), (bottom, right) in ranges:
        if top < cells.shape[0] and left < cells.shape[1]:
            is_data = top > header and np.count_nonzero(cells[top] != "") > 1
            cells[top : bottom + 1, left : (right if is_data else left) + 1] = cells[top, left]
