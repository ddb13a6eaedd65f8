"""CSV, TSV and JSON Lines: parsed by DuckDB as text, typed, and kept as temporary Parquet."""

import re
from collections.abc import Sequence
from dataclasses import replace

from streamsplit.engines.duckdb_connection import connect, name_of, path_literal
from streamsplit.engines.protocol import Engine
from streamsplit.engines.workspace import Workspace
from streamsplit.errors import DataError, StreamsplitError, warn
from streamsplit.options import Settings
from streamsplit.sources import partitions
from streamsplit.sources.base import Needs, mentioned, to_read
from streamsplit.sources.paths import Part
from streamsplit.sources.scans import open_scan, staged
from streamsplit.sources.text_files import CsvFile, JsonFile, TextFile
from streamsplit.sources.text_layout import check_encoding
from streamsplit.sources.text_types import AS_TEXT, EMPTY, MARKER, Doubt, Reading, decide
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import NESTED, TEXT, Column

HEAD_ROWS = 10_000
_MISFIT = "streamsplit: a cell does not fit the type guessed from the first rows"


class TextSource:
    def __init__(
        self,
        parts: list[Part],
        json: bool,
        settings: Settings,
        workspace: Workspace,
        expected: str | None,
    ) -> None:
        check_encoding(settings.encoding)
        self._settings, self._workspace = settings, workspace
        self._connection = connect(workspace)
        self._files: list[TextFile] = [
            JsonFile(part, settings, workspace, self._connection)
            if json
            else CsvFile(part, settings, workspace, expected)
            for part in partitions.prune(parts, settings.where, workspace)
        ]
        self.names = list(self._files[0].names)
        for file in self._files:
            for name in (*file.names, *file.part.partition):
                if name.casefold() not in map(str.casefold, self.names):
                    self.names.append(name)

    def open(self, needs: Needs) -> Engine:
        where = self._settings.where
        indices = to_read(self.names, needs, where)
        for index in indices:
            absent = [f.part for f in self._files if self._cell(f, index) == "NULL"]
            if absent:
                warn(
                    f"column {self.names[index]!r} is absent from {absent[0]}; "
                    "it counts as missing there"
                )
        path = str(self._workspace.path(".parquet"))
        while True:
            try:
                readings = self._convert(indices, needs, path)
                break
            except DataError as error:
                self._recover(error)
        columns = [self._column(index, readings[index]) for index in indices]
        for column in columns:
            if column.problem and mentioned([column.name], where):
                raise DataError(f"column {column.name!r} {column.problem}")
        any_case = frozenset(
            i for i, r in readings.items() if isinstance(r, Reading) and r.any_case
        )
        data = staged(path, columns, any_case)
        return open_scan(data, self._settings.engine, where, self._workspace, self._connection)

    def _recover(self, error: DataError) -> None:
        """DuckDB rejects mixed line ends and blank lines, which a plain copy does not have."""
        copied = [file.use_plain_copy() for file in self._files]
        if not any(copied):
            raise next(filter(None, (file.fault() for file in self._files)), None) or DataError(
                f"cannot parse {self._files[0].part}: {_cause(error)}"
            ) from error

    def _position(self, file: TextFile, index: int) -> int | None:
        name = self.names[index]
        if list(file.names[index : index + 1]) == [name]:
            return index
        folded = [other.casefold() for other in file.names]
        if name in file.names or name.casefold() not in folded:
            return file.names.index(name) if name in file.names else None
        return folded.index(name.casefold())

    def _cell(self, file: TextFile, index: int) -> str:
        position = self._position(file, index)
        if position is not None:
            return f"f{position}"
        if self.names[index] not in file.part.partition:
            return "NULL"
        return DUCKDB.quoted_text(file.part.partition[self.names[index]] or "")

    def _cells(self, indices: Sequence[int], spacing: bool = False) -> str:
        """The columns as r0, r1, ... A row with no text at all is spacing, not missing values."""

        def select(file: TextFile) -> str:
            cells = (f"CAST({self._cell(file, i)} AS VARCHAR) AS r{i}" for i in indices)
            return (
                f"SELECT {', '.join(cells)} FROM {file.rows()} WHERE {spacing or file.has_text()}"
            )

        return " UNION ALL ".join(map(select, self._files))

    def _convert(self, indices: list[int], needs: Needs, path: str) -> dict[int, Reading | Doubt]:
        """One pass, if the first rows tell the types and every later cell agrees."""
        run, cells = self._connection.rows, self._cells(indices)
        run(f"CREATE OR REPLACE TEMP TABLE cells AS FROM ({cells}) LIMIT {HEAD_ROWS}")
        [(rows,)] = run("SELECT count(*) FROM cells")
        readings = self._readings(indices, needs) if rows < HEAD_ROWS or not needs.copied else {}
        if rows == HEAD_ROWS:
            if self._write_as_guessed(readings, path, needs.exported):
                return readings
            run(f"CREATE OR REPLACE TEMP TABLE cells AS {cells}")
            readings = self._readings(indices, needs)
        self._write("cells", readings, path, checked=False)
        run("DROP TABLE cells")
        return readings

    def _write_as_guessed(
        self, readings: dict[int, Reading | Doubt], path: str, in_order: bool
    ) -> bool:
        """False if the first rows were no guide to the rest."""
        if not readings or any(
            isinstance(r, Doubt) or r.fits == "false" for r in readings.values()
        ):
            return False
        own = [i for i in readings if all(self._position(f, i) is not None for f in self._files)]
        blank = " AND ".join(["true", *(f"c{i} IS NULL" for i in own)])
        # Telling spacing from data means reading every column, so first see if there may be any.
        for spacing in (True, False):
            try:
                self._write(
                    f"({self._cells(list(readings), spacing)})", readings, path, True, in_order
                )
            except StreamsplitError as error:
                if _MISFIT not in str(error):
                    raise
                return False
            scan = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
            if not spacing or not self._connection.rows(
                f"SELECT 1 FROM {scan} WHERE {blank} LIMIT 1"
            ):
                break
        return True

    def _trimmed(self, raw: str) -> str:
        """NULL if the cell is empty or given to --na. Padding hides quotes from the parser."""
        unquoted = f"""regexp_replace({raw}, '^\\s+"(.*)"\\s*$', '\\1')"""
        padded = f"trim({unquoted}, ' \u00a0\ufeff' || chr(9) || chr(13))"
        bare = f"{raw} >= '!' AND {raw} < '~' AND {raw}[-1] BETWEEN '!' AND '~'"
        cell = f"CASE WHEN {bare} THEN {raw} ELSE nullif({padded}, '') END"
        if not self._settings.na:
            return cell
        listed = ", ".join(DUCKDB.text(missing.strip()) for missing in self._settings.na)
        return f"CASE WHEN {cell} NOT IN ({listed}) THEN {cell} END"

    def _readings(self, indices: list[int], needs: Needs) -> dict[int, Reading | Doubt]:
        stacked = (
            f"SELECT rowid AS line, unnest({indices}) AS i, "
            f"unnest([{', '.join(f'r{i}' for i in indices)}]) AS raw FROM cells"
        )
        values = f"SELECT line, i, {self._trimmed('raw')} AS v FROM ({stacked})"

        def measure(facts: Sequence[str]) -> dict[int, tuple[object, ...]]:
            sql = f"SELECT i, {', '.join(facts)} FROM ({values}) WHERE NOT {MARKER} GROUP BY i"
            return {row[0]: row[1:] for row in self._connection.rows(sql)}

        commas = any(file.has_decimal_commas for file in self._files)
        verdicts = decide(measure, self._settings, commas, needs.copied)
        readings = {index: verdicts.get(index, EMPTY) for index in indices}
        for index, reading in readings.items():
            lenient = index in needs.categorical | needs.copied and isinstance(reading, Doubt)
            if index in needs.text or lenient:
                readings[index] = AS_TEXT
            if any(self._position(file, index) in file.nested for file in self._files):
                readings[index] = replace(AS_TEXT, type=NESTED)
        return readings

    def _write(
        self,
        cells: str,
        readings: dict[int, Reading | Doubt],
        path: str,
        checked: bool,
        in_order: bool = True,
    ) -> None:
        inner, outer = [], []
        for index, verdict in readings.items():
            reading = verdict if isinstance(verdict, Reading) else AS_TEXT
            native = "BIGINT" if reading is EMPTY else name_of(reading.type)
            inner.append(f"r{index}")
            sql = "v"
            if reading.value != "v":
                fits = reading.fits if checked else "true"
                sql = (
                    f"WHEN v IS NULL OR {MARKER} THEN NULL "
                    f"WHEN {fits} THEN {reading.value} ELSE error('{_MISFIT}')"
                )
                if reading.short:
                    number = f"TRY_CAST(r{index} AS {native})"
                    for missing in self._settings.na:
                        number = f"nullif({number}, TRY_CAST({DUCKDB.text(missing)} AS {native}))"
                    inner.append(f"{number} AS n{index}")
                    # Most cells take one of these two short cuts past the patterns.
                    sql = (
                        f"WHEN number IS NOT NULL AND {reading.short} THEN number "
                        f"WHEN CAST(number AS VARCHAR) = raw THEN number {sql}"
                    )
                sql = f"CASE {sql} END"
            words = {
                "v": f"({self._trimmed(f'r{index}')})",
                "raw": f"r{index}",
                "number": f"n{index}",
            }
            outer.append(f"CAST({_substitute(sql, words)} AS {native}) AS c{index}")
        self._connection.rows(
            f"COPY (SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM {cells})) "
            f"TO {DUCKDB.quoted_text(path)} (FORMAT parquet, COMPRESSION uncompressed, "
            f"DICTIONARY_SIZE_LIMIT 1024, WRITE_BLOOM_FILTER false, PRESERVE_ORDER {in_order})"
        )

    def _column(self, index: int, verdict: Reading | Doubt) -> Column:
        if isinstance(verdict, Reading):
            return Column(self.names[index], index, verdict.type)
        place = ""
        for file in self._files:
            position = self._position(file, index)
            line = None if position is None else file.line_of(position, verdict.example)
            if line:
                place = f" on line {line} of {file.part}"
                break
        problem = f"has {verdict.example[:60]!r}{place}, {verdict.what}; {verdict.advice}"
        return Column(self.names[index], index, TEXT, problem)


def _cause(error: DataError) -> str:
    text = str(error.__cause__ or error)
    if "unterminated quote" in text:
        return "a quote is never closed, or text follows a closing quote; the file may be cut off"
    return str(error)


def _substitute(sql: str, words: dict[str, str]) -> str:
    """Replaces whole words outside quotes."""
    return re.sub(r"'[^']*'|\w+", lambda word: words.get(word[0], word[0]), sql)
