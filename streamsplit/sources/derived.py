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
from streamsplit.sources.parquet.duckdb_scan import by_name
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
        named = frozenset(to_read(plain.names, Needs(()), query))
        read = frozenset(range(len(plain.names))) if _EVERY_COLUMN.search(query) else named
        # What the call itself uses is typed as it would be without a query.
        categorical, label_columns = (
            frozenset(mentioned(plain.names, "\n".join(names)))
            for names in (settings.categorical, labels)
        )
        needs = Needs(
            tuple(sorted(read)) or (0,),
            features=named,
            labels=label_columns,
            categorical=categorical,
            exported=True,
            why_engine="it runs the query",
        )
        reader = plain.open(needs)
        assert isinstance(reader, DuckDBEngine)
        for column in reader.columns:
            if column.problem and column.index in named:
                column.check_usable()
        self._originals = {column.name: column for column in reader.columns}
        self._connection = reader.connection
        self._source_rows = reader.source_rows
        listed = by_name(reader.columns, reader.any_case)
        self._relation = (
            f"WITH source AS NOT MATERIALIZED (SELECT {listed} FROM {reader.table}) "
            f"SELECT * FROM (\n{query}\n)"
        )
        try:
            self._fields = self._connection.describe(filtered(self._relation, settings.where))
        except UsageError as error:
            raise UsageError(
                f"cannot use {flag('--query')}, which reads a table named source: {error}"
            ) from error
        self.names = [name for name, _ in self._fields]

    def open(self, needs: Needs) -> Engine:
        columns = []
        for index in needs.columns:
            name, value_type = self._fields[index]
            column = Column(name, index, value_type)
            original = self._originals.get(name)
            if original and index not in needs.copied:
                column = replace(column, problem=original.problem)
            if original and original.type == value_type:
                column = replace(column, spellings=original.spellings, notation=original.notation)
            columns.append(column)
        table = table_of(self._relation, self._settings.where, len(self.names))
        engine = DuckDBEngine(self._connection, table, columns, source_rows=self._source_rows)
        offer = database_offer(engine, self._workspace)
        return choose_counting(offer, needs, self._settings, self._workspace)
