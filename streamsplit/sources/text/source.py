"""CSV, TSV and JSON Lines: parsed by DuckDB as text, typed, and kept as temporary Parquet."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from streamsplit.engines.duckdb_connection import connect, name_of
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, warn
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources import partitions
from streamsplit.sources.base import Needs, Source, mentioned, to_read
from streamsplit.sources.choice import Offer, choose_counting
from streamsplit.sources.parquet.dataset import DataSet, staged
from streamsplit.sources.parquet.opening import open_dataset
from streamsplit.sources.stores import FilePart
from streamsplit.sources.text.cells import LOADED, CellTyper, is_uncheckable
from streamsplit.sources.text.copies import check_encoding
from streamsplit.sources.text.doubts import TypedCells, warn_of_codes
from streamsplit.sources.text.files import MAY_BE_JOINED, CsvFile, JsonFile, TextFile
from streamsplit.sources.text.filtering import keep_passing_rows
from streamsplit.sources.text.readings import AS_CODES, AS_TEXT, AS_WRITTEN, EMPTY, Doubt, Reading
from streamsplit.sources.text.sizes import Marks
from streamsplit.sources.text.types import decide
from streamsplit.values.types import NESTED, TEXT, Cause, Column, Problem, Spellings


class TextSource(Source):
    """Text files as one table, whose columns are matched by name.

    Column `i` is also there untyped and untrimmed, under the index `i + len(names)`.
    """

    def __init__(
        self,
        parts: list[FilePart],
        json: bool,
        settings: Settings,
        workspace: Workspace,
        expected: str | None,
        has_formulas: bool = False,
    ) -> None:
        check_encoding(settings.encoding)
        self._settings = settings
        self._workspace = workspace
        self._connection = connect(workspace)
        self._parts = parts
        self._has_formulas = has_formulas
        self._keeps_empty_rows = False
        self._files: list[TextFile] = []
        opened: dict[FilePart, TextFile] = {}

        def choose(chosen: list[FilePart]) -> list[str]:
            for part in chosen:
                if part not in opened and json:
                    lines = JsonFile(part, settings, workspace)
                    lines.read_keys(self._connection)
                    opened[part] = lines
                elif part not in opened:
                    opened[part] = CsvFile(part, settings, workspace, expected)
            self._files = [opened[part] for part in chosen]
            return [name for file in self._files for name in file.names]

        partitions.prune(parts, settings.where, workspace, choose)
        self.names: list[str] = list(self._files[0].names)
        for file in self._files:
            for name in (*file.names, *file.part.partition):
                if name.casefold() not in map(str.casefold, self.names):
                    self.names.append(name)

    def as_written(self, index: int) -> int:
        return index + len(self.names)

    def _name(self, index: int) -> str:
        return self.names[index % len(self.names)]

    def open(self, needs: Needs) -> Engine:
        where = self._settings.where
        in_filter = mentioned(self.names, where)
        # In one column an empty line is how programs write a missing value.
        self._keeps_empty_rows = needs.keeps_empty_rows or len(self.names) == 1
        data = self._stage(replace(needs, in_sql=needs.in_sql.union(in_filter)), where)
        if where and any(index % len(self.names) in in_filter for index in needs.copied):
            typed = self._stage(Needs((), exported=True), where)
            path = str(self._workspace.path(".parquet"))
            keep_passing_rows(data, typed, where, path, self._connection)
            data = replace(data, shapes=[replace(data.shapes[0], parts=[FilePart(path)])])
            where = None
        offer = Offer(
            "text", lambda name: open_dataset(data, name, where, self._workspace, self._connection)
        )
        return choose_counting(offer, needs, self._settings, self._workspace)

    def _stage(self, needs: Needs, where: str | None) -> DataSet:
        """Writes the columns that the call and its filter read, typed, to a temporary file."""
        indices = to_read(self.names, needs, where)
        originals = tuple(sorted({index % len(self.names) for index in indices}))
        self._partitions = partitions.typed_for(
            self._parts, self.names, replace(needs, columns=originals), where
        )
        for index in originals:
            absent = [f.part for f in self._files if self._cell(f, index) == "NULL"]
            if absent:
                warn(
                    f"column {self.names[index]!r} is absent from {absent[0]}; "
                    "it counts as missing there"
                )
        path = str(self._workspace.path(".parquet"))
        typer = CellTyper(self._connection, self._settings, path, needs)
        while True:
            try:
                readings = self._convert(typer, indices, needs)
                break
            except DataError as error:
                self._recover(error)
        spellings = {index: typer.spellings(index) for index in typer.with_spellings(readings)}
        for index in needs.categorical | needs.copied:
            if isinstance(readings.get(index), Doubt):
                readings[index] = AS_TEXT
        columns = [
            self._column(index, readings[index], spellings.get(index, {})) for index in indices
        ]
        cells = TypedCells(self._connection, path)
        columns = [replace(c, problem=self._late_problem(cells, c) or c.problem) for c in columns]
        for column in columns:
            if column.problem and (column.index in needs.copied or mentioned([column.name], where)):
                column.check_usable()
            if column.index in needs.features - needs.in_sql:
                warn_of_codes(column, readings[column.index])
        any_case = frozenset(
            i for i, r in readings.items() if isinstance(r, Reading) and r.any_case
        )
        return staged(path, columns, any_case, unread=len(spellings))

    def _late_problem(self, cells: TypedCells, column: Column) -> Problem | None:
        if "%y" in (column.notation.date_format or ""):
            return cells.century_in_doubt(column)
        return cells.formula_without_result(column) if self._has_formulas else None

    def _recover(self, error: DataError) -> None:
        """Switches to a more careful reading, or raises if that was tried already."""
        if MAY_BE_JOINED in _cause(error) and not self._files[0].may_be_joined:
            for file in self._files:
                file.may_be_joined = True
            return
        # DuckDB rejects mixed line ends and blank lines, which a tidy copy does not have.
        copied = [file.use_tidy_copy() for file in self._files]
        if not any(copied):
            raise next(filter(None, (file.fault() for file in self._files)), None) or DataError(
                f"cannot parse {self._files[0].part}: {_cause(error)}"
            ) from error

    def _position(self, file: TextFile, index: int) -> int | None:
        index %= len(self.names)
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
        if self._name(index) not in file.part.partition:
            return "NULL"
        partition = self._partitions[self._name(index)]
        return "''" if partition.of(file.part) is None else partition.sql(file.part)

    def _cells(self, indices: Sequence[int], spacing: bool = False) -> str:
        """Selects the columns as r0, r1, ... A row with no text is spacing, not missing values."""

        def select(file: TextFile, paths: Sequence[str] = ()) -> str:
            cells = (f"CAST({self._cell(file, i)} AS VARCHAR) AS r{i}" for i in indices)
            is_data = spacing or self._keeps_empty_rows or file.has_text()
            return (
                f"SELECT {', '.join(cells)} FROM {file.rows(paths)} "
                f"WHERE {is_data} AND {file.is_no_seam()}"
            )

        # DuckDB plans a branch in milliseconds, so neighbours that are read alike share one.
        runs = (list(files) for _, files in groupby(self._files, select))
        return " UNION ALL ".join(select(run[0], [file.path for file in run]) for run in runs)

    def _convert(
        self, typer: CellTyper, indices: list[int], needs: Needs
    ) -> dict[int, Reading | Doubt]:
        """Types and writes the columns, and returns how each was read.

        It takes one pass if the first rows tell the types and every later cell agrees.
        """
        is_whole = typer.load(self._cells(indices), head=True)
        readings = self._readings(typer, indices, needs)
        guessed = set() if is_whole else set(indices)
        unsure = [i for i in sorted(guessed) if is_uncheckable(readings[i])]
        if guessed and not unsure:
            unsure = self._write_directly(typer, readings)
            if not unsure:
                return readings
        if guessed:
            typer.load(self._cells(indices), head=False)
        while True:
            readings |= self._readings(typer, unsure, needs)
            guessed -= set(unsure)
            unsure = typer.write(LOADED, readings, guessed)
            if not unsure:
                typer.unload()
                return readings

    def _write_directly(self, typer: CellTyper, readings: dict[int, Reading | Doubt]) -> list[int]:
        """Writes the cells, and returns a column whose first rows were no guide, if any."""
        indices = list(readings)
        in_every_file = [
            i for i in indices if all(self._position(f, i) is not None for f in self._files)
        ]
        # Telling spacing from data means reading every column, so first see if there may be any.
        misfit = typer.write(f"({self._cells(indices, spacing=True)})", readings, indices)
        if not misfit and typer.wrote_a_row_without(in_every_file):
            return typer.write(f"({self._cells(indices)})", readings, indices)
        return misfit

    def _readings(
        self, typer: CellTyper, indices: list[int], needs: Needs
    ) -> dict[int, Reading | Doubt]:
        fixed = dict.fromkeys(needs.codes, AS_CODES) | dict.fromkeys(needs.text, AS_TEXT)
        for index in indices:
            partition = self._partitions.get(self._name(index))
            if index >= len(self.names):
                fixed[index] = AS_WRITTEN
            elif partition and all(self._position(file, index) is None for file in self._files):
                cast = Reading(partition.type, value=f"CAST(v AS {name_of(partition.type)})")
                fixed[index] = AS_TEXT if partition.type == TEXT else cast
        typed = [index for index in indices if index not in fixed]
        verdicts = {}
        if typed:
            verdicts = decide(typer.measure, typed, self._settings, self._marks(), needs)
        readings = {index: fixed.get(index) or verdicts.get(index, EMPTY) for index in indices}
        for index in indices:
            if any(self._position(file, index) in file.nested for file in self._files):
                readings[index] = replace(AS_TEXT, type=NESTED)
        return readings

    def _marks(self) -> Marks:
        layouts = [file.layout for file in self._files]
        return Marks(
            frozenset(layout.delimiter if layout else None for layout in layouts),
            has_decimal_commas=any(layout and layout.has_decimal_commas for layout in layouts),
            has_decimal_points=all(layout and layout.has_decimal_points for layout in layouts),
        )

    def _column(self, index: int, verdict: Reading | Doubt, spellings: Spellings) -> Column:
        if isinstance(verdict, Reading):
            layout = self._files[0].layout
            return Column(
                self._name(index),
                index,
                verdict.type,
                spellings=spellings,
                notation=verdict.notation,
                is_unnamed=layout is not None and layout.header[index : index + 1] == ("",),
            )
        place = ""
        for file in self._files:
            position = self._position(file, index)
            line = None if position is None else file.line_of(position, verdict.example)
            if line:
                place = f" on line {line} of {file.part}"
                break
        detail = f"{verdict.example[:60]!r}{place}, {verdict.what}; {verdict.advice}"
        problem = Problem(Cause.UNREADABLE, detail, verdict.holds_codes)
        return Column(self.names[index], index, TEXT, problem)


def _cause(error: DataError) -> str:
    text = str(error.__cause__ or error)
    if "unterminated quote" in text:
        return "a quote is never closed, or text follows a closing quote; the file may be cut off"
    return str(error)
