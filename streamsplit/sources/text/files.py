"""One text file as rows of strings in DuckDB."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from streamsplit.engines.duckdb_connection import Connection, path_literal
from streamsplit.errors import DataError, flag
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.stores import FilePart
from streamsplit.sources.text.copies import compression_of, decoded_copy, open_text, tidy_copy
from streamsplit.sources.text.layout import (
    TextLayout,
    find_line,
    notes_length,
    read_layout,
)
from streamsplit.sources.text.totals import find_totals
from streamsplit.values.dialects import DUCKDB

MAY_BE_JOINED = "streamsplit: a cell is the name of a column"


def _listed(paths: Sequence[str]) -> str:
    return f"[{', '.join(map(path_literal, paths))}]"


class TextFile(ABC):
    """A file, or the tidied copy that stands in for it."""

    names: Sequence[str]
    layout: TextLayout | None = None
    nested: frozenset[int] = frozenset()
    may_be_joined = False
    """Whether its rows are compared with the header, since a scan met a column's name in one."""

    def __init__(self, part: FilePart, settings: Settings, workspace: Workspace) -> None:
        self.part = part
        self.path = part.path
        self._encoding = settings.encoding
        self._workspace = workspace
        self._is_tidy = False

    def use_decoded_copy(self) -> None:
        """Switches to a UTF-8 copy without the header."""
        if self.path == self.part.path:
            copy = self._workspace.path(".txt")
            decoded_copy(self.part, self._encoding, self.layout.skip if self.layout else 0, copy)
            self.path = str(copy)

    def use_tidy_copy(self) -> bool:
        """Switches to a tidy copy. Returns False if it has one already."""
        if self._is_tidy:
            return False
        self.use_decoded_copy()
        copy = self._workspace.path(".txt")
        tidy_copy(self.path, self.layout.delimiter if self.layout else None, copy)
        os.remove(self.path)
        self.path = str(copy)
        self._is_tidy = True
        return True

    @abstractmethod
    def rows(self, paths: Sequence[str]) -> str:
        """Returns a FROM item with the columns f0, f1, ..., of files that are laid out as this."""

    def has_text(self) -> str:
        """Returns the test that a row is not just spacing."""
        return "true"

    def is_no_seam(self) -> str:
        """Returns the test that a row is not the header or the totals of files that were joined."""
        return "true"

    @abstractmethod
    def line_of(self, position: int, cell: str) -> int | None: ...

    def fault(self) -> DataError | None:
        """Says why DuckDB could not parse the file, if we can say it better."""
        return None


class CsvFile(TextFile):
    """A file of delimited text."""

    layout: TextLayout

    def __init__(
        self, part: FilePart, settings: Settings, workspace: Workspace, expected: str | None
    ) -> None:
        super().__init__(part, settings, workspace)
        layout = read_layout(part, settings, expected)
        self.layout = layout
        self.names = layout.names
        if settings.encoding or compression_of(part) or layout.skip > 1:
            self.use_decoded_copy()
        self._cut_off(notes_length(self.path, layout))
        self._totals = find_totals(self.path, layout, part)
        self._cut_off(self._totals.length)
        if layout.delimiter == " ":
            self.use_tidy_copy()

    def _cut_off(self, length: int) -> None:
        """Switches to a copy without the last `length` bytes."""
        if length:
            self.use_decoded_copy()
            os.truncate(self.path, max(0, os.path.getsize(self.path) - length))

    def rows(self, paths: Sequence[str]) -> str:
        fields = [f"f{i}" for i in range(len(self.names))]
        header = self.layout.skip == 1 and self.path == self.part.path
        options = (
            f"auto_detect = false, header = {header}, "
            f"delim = {DUCKDB.quoted_text(self.layout.delimiter)}, "
            "quote = '\"', escape = '\"', comment = '', strict_mode = true, compression = 'none', "
            "hive_partitioning = false, buffer_size = 8388608, "
            f"columns = {dict.fromkeys(fields, 'VARCHAR')}"
        )
        return f"read_csv({_listed(paths)}, {options})"

    def has_text(self) -> str:
        fields = ", ".join(f"f{i}" for i in range(len(self.names)))
        return f"CASE WHEN f0 >= '!' THEN true ELSE trim(concat({fields})) <> '' END"

    def is_no_seam(self) -> str:
        if not self._totals.label:
            return self._is_no_header()
        position, label = self._totals.label
        return f"{self._is_no_header()} AND trim(f{position}) IS DISTINCT FROM {DUCKDB.text(label)}"

    def _is_no_header(self) -> str:
        header = self.layout.header
        # The first cell may follow a BOM, which hides its quotes from the parser.
        watched = next((i for i, name in enumerate(header) if i and name), None)
        if watched is None:
            return "true"
        cells = [f"lower(trim(coalesce(f{i}, ''), ' \"\ufeff'))" for i in range(len(header))]
        names = [f"lower({DUCKDB.text(name)})" for name in header]
        is_a_name = f"lower(trim(f{watched})) IN ({', '.join(names)})"
        if not self.may_be_joined:
            # Only such a file pays for reading every column.
            return f"CASE WHEN {is_a_name} THEN error('{MAY_BE_JOINED}') ELSE true END"
        row, wanted = (f"[{', '.join(items)}]" for items in (cells, names))
        # After this error `fault` finds the line.
        return (
            f"CASE WHEN ({is_a_name}) IS NOT TRUE THEN true WHEN {row} = {wanted} THEN false "
            f"WHEN list_sort({row}) = list_sort({wanted}) "
            "THEN error('a header has its columns in another order') ELSE true END"
        )

    def line_of(self, position: int, cell: str) -> int | None:
        found = find_line(
            self.part, self.layout, self._encoding, lambda row: row[position:][:1] == [cell]
        )
        return found[0] if found else None

    def fault(self) -> DataError | None:
        width = len(self.names)
        names = list(self.names)

        def is_reordered(row: list[str]) -> bool:
            return row != names and row[0] in names and sorted(row) == sorted(names)

        def is_faulty(row: list[str]) -> bool:
            return len(row) < width or any(row[width:]) or is_reordered(row)

        if not (found := find_line(self.part, self.layout, self._encoding, is_faulty)):
            return None
        line, cells = found
        if is_reordered(cells):
            return DataError(
                f"line {line} of {self.part} is a header with the columns in another order; give "
                "the parts as separate files, whose columns are matched by name"
            )
        return DataError(
            f"line {line} of {self.part} has {len(cells)} cells where {width} are expected, with "
            f"{self.layout.delimiter!r} between them; mend the line (is it cut off, or a quote "
            f"left open?) or give {flag('--delimiter')}"
        )


class JsonFile(TextFile):
    """A file of JSON Lines."""

    def read_keys(self, connection: Connection) -> None:
        """Sets `names`. Any line may bring a new key, so this reads them all."""
        part = self.part
        self.use_tidy_copy()
        try:
            keys = connection.rows(
                "SELECT key, bool_or(kind IN ('OBJECT', 'ARRAY')) FROM ("
                "SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place, "
                "unnest(kinds) AS kind, "
                "CASE WHEN json_type(json) <> 'OBJECT' "
                "THEN error('a line is not a JSON object') END AS fault "
                "FROM (SELECT json, json_keys(json) AS keys, "
                f"json_type(json, '$.*') AS kinds FROM {self._objects([self.path])})"
                ") WHERE fault IS NULL GROUP BY key ORDER BY max(place), key"
            )
        except DataError as error:
            raise DataError(str(error).replace(self.path, str(part))) from error
        if not keys:
            raise DataError(f"{part} has no JSON objects")
        self._keys = [key for key, _ in keys]
        self.names = [key.strip() for key in self._keys]
        self.nested = frozenset(i for i, (_, nested) in enumerate(keys) if nested)

    def _objects(self, paths: Sequence[str]) -> str:
        options = "format = 'auto', hive_partitioning = false"
        return f"read_json_objects({_listed(paths)}, {options})"

    def rows(self, paths: Sequence[str]) -> str:
        # DuckDB reads a JSON number as a double, so long ones are put in quotes first.
        long_number = r'([^\\]":\s*)(-?[0-9][0-9.]{15,})(\s*[,}])'
        exact = rf"""regexp_replace(json, '{long_number}', '\1"\2"\3', 'g')"""
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in self._keys]
        cells = f"json_extract_string({exact}, [{', '.join(map(DUCKDB.quoted_text, pointers))}])"
        fields = ", ".join(f"cells[{i + 1}] AS f{i}" for i in range(len(pointers)))
        return f"(SELECT {fields} FROM (SELECT {cells} AS cells FROM {self._objects(paths)}))"

    def line_of(self, position: int, cell: str) -> int | None:
        key, value = (
            re.escape(json.dumps(t, ensure_ascii=False)[1:-1]) for t in (self._keys[position], cell)
        )
        pattern = re.compile(rf'"{key}"\s*:\s*"?\s*{value}')
        with open_text(self.part, self._encoding) as file:
            return next(
                (number for number, line in enumerate(file, 1) if pattern.search(line)), None
            )
