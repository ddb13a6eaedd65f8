"""Spells a workbook's typed cells so that each can only be read back as the value it holds."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from streamsplit.values.types import EXACT_IN_DOUBLE, Array

# Text that makes a reader look for decimal commas, and for points that mark thousands.
_LOCAL_NUMBER = r"^\s*[-+−(]?\d[\d.' ]*,\d+\)?\s*$|\d\.\d{3}\.\d{3}"
_DECIMAL_COMMA = r"^\s*[-+−(]?\d[\d.' ]*,(\d{1,2}|\d{4,})\)?\s*$"


def spelled_columns(cells: Array, decimal_comma: bool | None) -> list[pl.Series]:
    """Spells a sheet's cells, of shape (rows, columns), as columns of text.

    A number takes the decimal mark of the text beside it.
    """
    is_number = np.frompyfunc(lambda cell: isinstance(cell, float), 1, 1)(cells).astype(bool)
    spelled = np.frompyfunc(_spelled, 1, 1)(cells)
    columns = [pl.Series(str(i), column.tolist(), pl.String) for i, column in enumerate(spelled.T)]
    numbers = [pl.Series(column) for column in is_number.T]
    texts = [column.filter(~number) for column, number in zip(columns, numbers, strict=True)]
    is_local = any(text.str.contains(_LOCAL_NUMBER).any() for text in texts)
    written = []
    for column, number, text in zip(columns, numbers, texts, strict=True):
        digits = column
        fractions = column.filter(number & column.str.contains(".", literal=True))
        if is_local or fractions.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").all():
            # With a fourth decimal, the mark cannot be one of thousands.
            digits = digits.str.replace(r"(\.\d{3})$", "${1}0")
        if decimal_comma or (decimal_comma is None and text.str.contains(_DECIMAL_COMMA).any()):
            digits = digits.str.replace(".", ",", literal=True)
        written.append(digits.zip_with(number, column))
    return written


def _spelled(cell: Any) -> str | None:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) <= EXACT_IN_DOUBLE else repr(cell)
    if isinstance(cell, timedelta):
        seconds = f"{abs(cell).total_seconds():f}".rstrip("0").rstrip(".")
        return f"{'-' if cell < timedelta(0) else ''}PT{seconds}S"
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell) or None
