"""What only the typed cells of a text file's column show to be wrong or doubtful."""

import datetime as dt

from streamsplit.engines.duckdb_connection import Connection, path_literal
from streamsplit.errors import flag, warn
from streamsplit.sources.text.readings import Doubt, Reading
from streamsplit.values.types import Cause, Column, Problem

NO_RESULT = "=formula in "
"""With its address, stands for a workbook's formula that has no stored result."""
# Due dates may lie so far ahead. A later one may be a birth date, a century off.
_YEARS_AHEAD = 10


class TypedCells:
    """The temporary file of a table's typed columns."""

    def __init__(self, connection: Connection, path: str) -> None:
        self._run = connection.rows
        self._scan = f"read_parquet({path_literal(path)}, hive_partitioning = false)"

    def century_in_doubt(self, column: Column) -> Problem | None:
        """Looks for two-digit years that were read as far in the future."""
        if column.type.family not in ("date", "timestamp"):
            return None
        year = f"year({column.alias})"
        [(earliest, latest)] = self._run(f"SELECT min({year}), max({year}) FROM {self._scan}")
        allowed = dt.date.today().year + (_YEARS_AHEAD if (earliest or 0) >= 2000 else 0)
        if (latest or 0) <= allowed:
            return None
        return Problem(
            Cause.UNREADABLE,
            f"the year {latest % 100:02}, which may be {latest - 100} or {latest}; write the years "
            f"in full, and give %Y in {flag('--date-format')}",
        )

    def formula_without_result(self, column: Column) -> Problem | None:
        if column.type.family != "text":
            return None
        test = f"starts_with({column.alias}, '{NO_RESULT}')"
        for (cell,) in self._run(f"SELECT {column.alias} FROM {self._scan} WHERE {test} LIMIT 1"):
            return Problem(
                Cause.UNREADABLE,
                f"formulas with no stored result, as in {cell.removeprefix(NO_RESULT)}; open the "
                "workbook in a spreadsheet and save it",
            )
        return None


def warn_of_codes(column: Column, reading: Reading | Doubt) -> None:
    """Warns of a feature that is read as numbers, though it is spelled as codes are."""
    if isinstance(reading, Reading) and reading.padded:
        warn(
            f"column {column.name!r} has leading zeros, as in {reading.padded}, and is read "
            f"as numbers; if it holds codes, give it to {flag('--categorical')}"
        )
    if isinstance(reading, Reading) and reading.merged:
        warn(
            f"column {column.name!r} has {reading.merged} with and without a zero at its end, "
            f"which are one number; if it holds codes, give it to {flag('--categorical')}"
        )
