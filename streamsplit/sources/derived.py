"""`--query` on a source that is no database: DuckDB SQL over a table named `source`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.duckdb import DuckDBEngine
from streamsplit.engines.sql.spelling import filtered, table_of
from streamsplit.errors import UsageError, flag
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source, mentioned, to_read
from streamsplit.sources.choice import choose_counting, database_offer
from streamsplit.sources.parquet.duckdb_scan import by_name, passing
from streamsplit.sources.queries import effect_of, only_selected
from streamsplit.sources.text.source import TextSource
from streamsplit.values.types import Column

_EVERY_COLUMN = re.compile(
    r"(?i)(select|distinct|all|[,./\n])\s*\*|columns\s*\(|(^|\()\s*from\b|#\d"
)


class DerivedSource(Source):
    """The rows of a query over another source. The query runs anew in each scan of it."""

    def __init__(
        self, plain: Source, settings: Settings, workspace: Workspace, labels: Sequence[str]
    ) -> None:
        self._settings = settings
        self._workspace = workspace
        query = (settings.query or "").strip().rstrip(";")
        self.query = effect_of(query, "duckdb", plain.names)
        self._plain = plain
        self._sql = query
        named = frozenset(to_read(plain.names, Needs(()), query))
        read = frozenset(range(len(plain.names))) if _EVERY_COLUMN.search(query) else named
        # What the call itself uses is typed as it would be without a query.
        categorical, label_columns = (
            frozenset(mentioned(plain.names, "\n".join(names)))
            for names in (settings.categorical, labels)
        )
        self._needs = Needs(
            tuple(sorted(read)) or (0,),
            features=named,
            labels=label_columns,
            categorical=categorical,
            in_sql=named.union(mentioned(plain.names, settings.where)),
            exported=True,
            why_engine="it runs the query",
        )
        self._read(self._needs)
        self.names = [name for name, _ in self._fields]

    def _read(self, needs: Needs) -> None:
        """Opens the source under the query, and learns the query's columns."""
        reader = self._plain.open(needs)
        assert isinstance(reader, DuckDBEngine)
        for column in reader.columns:
            if column.problem and column.index in needs.features:
                column.check_usable()
        self._originals = {column.name: column for column in reader.columns}
        self._connection = reader.connection
        self._source_rows = reader.source_rows
        listed = by_name(reader.columns, reader.any_case)
        self._relation = (
            f"WITH source AS NOT MATERIALIZED (SELECT {listed} FROM {reader.table}) "
            f"SELECT * FROM (\n{self._sql}\n)"
        )
        try:
            self._fields = self._connection.describe(filtered(self._relation, self._settings.where))
        except UsageError as error:
            raise UsageError(
                f"cannot use {flag('--query')}, which reads a table named source: {error}"
            ) from error

    def _read_for_copying(self, needs: Needs) -> None:
        """Reads a text file again, as the call would without a query, where that only passes on."""
        stored = self._plain.names
        passed = only_selected(self._sql, stored)
        passed -= {stored[i] for i in mentioned(stored, self._settings.where)}
        places = {i: stored.index(name) for i, name in enumerate(self.names) if name in passed}

        def among_stored(indices: frozenset[int]) -> frozenset[int]:
            return frozenset(places[index] for index in indices if index in places)

        if copied := among_stored(needs.copied):
            self._read(
                replace(
                    self._needs,
                    features=self._needs.features - copied,
                    copied=copied,
                    text=among_stored(needs.text),
                    codes=among_stored(needs.codes),
                )
            )

    def open(self, needs: Needs) -> Engine:
        if needs.copied and isinstance(self._plain, TextSource):
            self._read_for_copying(needs)
        columns = []
        for index in needs.columns:
            name, value_type = self._fields[index]
            column = Column(name, index, value_type)
            original = self._originals.get(name)
            if original and index not in needs.copied:
                column = replace(column, problem=original.problem)
            if original and original.type == value_type:
                column = replace(
                    column,
                    spellings=original.spellings,
                    notation=original.notation,
                    is_unnamed=original.is_unnamed,
                )
            columns.append(column)
        table = table_of(self._relation, None, len(self.names))
        if where := self._settings.where:
            every = [Column(name, index, kind) for index, (name, kind) in enumerate(self._fields)]
            table = f"({passing(f'FROM {table}', every, where)}) AS t"
        engine = DuckDBEngine(self._connection, table, columns, source_rows=self._source_rows)
        offer = database_offer(engine, self._workspace)
        return choose_counting(offer, needs, self._settings, self._workspace)
