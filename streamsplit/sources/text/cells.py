"""The SQL that measures text cells and converts them to typed Parquet."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from streamsplit import limits
from streamsplit.engines.duckdb_connection import Connection, name_of, path_literal
from streamsplit.errors import StreamsplitError
from streamsplit.options import Settings
from streamsplit.sources.base import Needs
from streamsplit.sources.text.readings import AS_TEXT, AS_WRITTEN, EMPTY, MARKER, Doubt, Reading
from streamsplit.values.dialects import DUCKDB
from streamsplit.values.types import Spellings

HEAD_ROWS = 10_000
LOADED = "cells"
_SPELLINGS_OF_A_CATEGORY = 2
_MISFIT = "streamsplit: the first rows misled about column "


def is_uncheckable(guess: Reading | Doubt) -> bool:
    """Tells whether only a look at all the cells can confirm what the first rows suggest."""
    return isinstance(guess, Doubt) or guess.fits == "false"


class CellTyper:
    """Works on rows whose columns are the strings r0, r1, ..., and writes them as c0, c1, ..."""

    def __init__(self, connection: Connection, settings: Settings, path: str, needs: Needs) -> None:
        self._run = connection.rows
        self._na = settings.na
        self._path = path
        self._needs = needs

    def load(self, cells: str, head: bool) -> bool:
        """Keeps the rows, or only the first ones, for `measure`. True if it has them all."""
        limit = f" LIMIT {HEAD_ROWS}" if head else ""
        self._run(f"CREATE OR REPLACE TEMP TABLE {LOADED} AS FROM ({cells}){limit}")
        return not head or self._run(f"SELECT count(*) FROM {LOADED}")[0][0] < HEAD_ROWS

    def unload(self) -> None:
        self._run(f"DROP TABLE {LOADED}")

    def measure(
        self, facts: Sequence[str], columns: Sequence[int], few: bool
    ) -> dict[int, tuple[Any, ...]]:
        stacked = (
            f"SELECT rowid AS line, unnest({list(columns)}) AS i, "
            f"unnest([{', '.join(f'r{i}' for i in columns)}]) AS raw FROM {LOADED}"
        )
        if few:
            stacked = " UNION ALL ".join(
                f"(SELECT rowid AS line, {i} AS i, r{i} AS raw FROM {LOADED} "
                f"WHERE NOT {_substitute(MARKER, {'v': self._trimmed(f'r{i}')})} LIMIT {HEAD_ROWS})"
                for i in columns
            )
        values = f"SELECT line, i, {self._trimmed('raw')} AS v FROM ({stacked})"
        sql = f"SELECT i, {', '.join(facts)} FROM ({values}) WHERE NOT {MARKER} GROUP BY i"
        return {row[0]: row[1:] for row in self._run(sql)}

    def write(
        self, cells: str, readings: dict[int, Reading | Doubt], guessed: Collection[int]
    ) -> list[int]:
        """Writes the typed cells.

        It stops at one that does not fit a guessed reading, and returns its column.
        """
        inner = []
        outer = []
        for index, verdict in readings.items():
            reading = verdict if isinstance(verdict, Reading) else AS_TEXT
            native = "BIGINT" if reading is EMPTY else name_of(reading.type)
            inner.append(f"r{index}")
            sql = "v"
            if reading is AS_WRITTEN:
                sql = "raw"
            elif reading.value != "v":
                fits = reading.fits if index in guessed else "true"
                sql = (
                    f"WHEN v IS NULL OR {MARKER} THEN NULL "
                    f"WHEN {fits} THEN {reading.value} ELSE error('{_MISFIT}{index}')"
                )
                if reading.short:
                    number = f"TRY_CAST(r{index} AS {native})"
                    for missing in self._na:
                        number = f"nullif({number}, TRY_CAST({DUCKDB.text(missing)} AS {native}))"
                    inner.append(f"{number} AS n{index}")
                    # Most cells take one of these two short cuts past the patterns.
                    sql = (
                        f"WHEN number IS NOT NULL AND {reading.short} THEN number "
                        f"WHEN CAST(number AS VARCHAR) = raw THEN number {sql}"
                    )
                sql = f"CASE {sql} END"
            if padded := self._needs.padded.get(index):
                listed = ", ".join(map(DUCKDB.text, padded))
                sql = f"CASE WHEN raw IN ({listed}) THEN raw ELSE {sql} END"
            words = {"v": self._trimmed(f"r{index}"), "raw": f"r{index}", "number": f"n{index}"}
            outer.append(f"CAST({_substitute(sql, words)} AS {native}) AS c{index}")
        spelled = self.with_spellings(readings)
        outer += [f"r{i}" for i in spelled]
        typed = f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM {cells})"
        written = [f"c{i}" for i in readings] + [f"nullif(r{i}, c{i}) AS s{i}" for i in spelled]
        try:
            self._run(
                f"COPY (SELECT {', '.join(written)} FROM ({typed})) "
                f"TO {DUCKDB.quoted_text(self._path)} (FORMAT parquet, COMPRESSION uncompressed, "
                "DICTIONARY_SIZE_LIMIT 1024, WRITE_BLOOM_FILTER false, "
                f"PRESERVE_ORDER {self._needs.exported})"
            )
        except StreamsplitError as error:
            misfit = re.search(rf"{_MISFIT}(\d+)$", str(error))
            if not misfit or int(misfit[1]) not in guessed:
                raise
            return [int(misfit[1])]
        return []

    def with_spellings(self, readings: dict[int, Reading | Doubt]) -> list[int]:
        """Lists the columns whose tidied cells are also written as they stood, after the rest."""
        return [
            index
            for index, verdict in readings.items()
            if index in self._needs.features | self._needs.labels
            and (isinstance(verdict, Doubt) or verdict.type.textual)
        ]

    def spellings(self, index: int) -> Spellings:
        """Returns the cells that `write` tidied, under the value that each became."""
        # With more than this the column has too many categories to be used.
        tidied = (
            f"SELECT DISTINCT c{index} AS value, s{index} AS cell FROM {self._written} "
            f"WHERE cell IS NOT NULL LIMIT {_SPELLINGS_OF_A_CATEGORY * limits.CATEGORIES}"
        )
        listed = f"SELECT value, list(cell ORDER BY cell) FROM ({tidied}) GROUP BY value"
        return {value: tuple(cells) for value, cells in self._run(listed)}

    @property
    def _written(self) -> str:
        return f"read_parquet({path_literal(self._path)}, hive_partitioning = false)"

    def wrote_a_row_without(self, columns: Sequence[int]) -> bool:
        blank = " AND ".join(["true", *(f"c{i} IS NULL" for i in columns)])
        return bool(self._run(f"SELECT 1 FROM {self._written} WHERE {blank} LIMIT 1"))

    def _trimmed(self, raw: str) -> str:
        """Spells a cell without padding, or NULL if it is empty or given to --na.

        Padding hides quotes from the parser.
        """
        unquoted = f"""regexp_replace({raw}, '^\\s+"(.*)"\\s*$', '\\1')"""
        padded = f"trim({unquoted}, ' \u00a0\ufeff' || chr(9) || chr(13))"
        bare = f"{raw} >= '!' AND {raw} < '~' AND {raw}[-1] BETWEEN '!' AND '~'"
        cell = f"CASE WHEN {bare} THEN {raw} ELSE nullif({padded}, '') END"
        if not self._na:
            return cell
        listed = ", ".join(DUCKDB.text(missing.strip()) for missing in self._na)
        return f"CASE WHEN {cell} NOT IN ({listed}) THEN {cell} END"


def _substitute(sql: str, words: dict[str, str]) -> str:
    """Replaces whole words outside quotes."""
    return re.sub(r"'[^']*'|\w+", lambda word: words.get(word[0], word[0]), sql)
