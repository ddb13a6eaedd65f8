"""What a table or a query on any server has in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from streamsplit.databases.tables import chosen_table, relation_of
from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.engine import SqlEngine
from streamsplit.engines.sql.link import Link
from streamsplit.engines.sql.spelling import filtered
from streamsplit.errors import DataError, flag
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source
from streamsplit.sources.choice import choose_counting, database_offer
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Column


class ServerSource(Source):
    """A table or query on a server. A subclass connects, lists the tables, and makes its engine."""

    dialect: Dialect
    relation: str

    def __init__(self, database: Any, settings: Settings, workspace: Workspace) -> None:
        """Connects to `database`, a URL or an open connection, and reads the columns' types."""
        self.settings = settings
        self.workspace = workspace
        self.link = self.linked(database)
        self.table_name = chosen_table(settings, self.tables)
        self.relation = filtered(self.all_rows(), settings.where)
        fields = self.link.describe(self.relation)
        self.names = [name for name, _ in fields]
        self._types = [value_type for _, value_type in fields]

    @abstractmethod
    def linked(self, database: Any) -> Link:
        """Returns a link ready for every round. What it opens or sets ends with the workspace."""

    @abstractmethod
    def tables(self) -> list[tuple[str, ...]]:
        """Returns the qualified names that `--table` may mean, the likeliest first."""

    @abstractmethod
    def engine(self, columns: Sequence[Column]) -> SqlEngine:
        """Returns the engine that counts these columns on the server."""

    def all_rows(self) -> str:
        """Returns the user's query, or a SELECT of their table."""
        return relation_of(self.settings, self.table_name, self.dialect)

    def renamed(self, columns: Sequence[Column]) -> str:
        """Spells the engine's FROM item, for a server that takes no names after a subquery."""
        fields = ", ".join(f"given.{self.dialect.quote(c.name)} AS {c.alias}" for c in columns)
        return f"(SELECT {fields} FROM ({self.relation}) AS given) AS t"

    def exporter(self, columns: Sequence[Column]) -> SqlEngine:
        """Returns an engine whose columns each have a type that a file can hold."""
        for column in columns:
            if (column.type.scale or 0) > 38:
                raise DataError(
                    f"column {column.name!r} has more than 38 decimal places; round it in "
                    f"{flag('--query')}"
                )
        return self.engine(columns)

    def open(self, needs: Needs) -> Engine:
        columns = [Column(self.names[i], i, self._types[i]) for i in needs.columns]
        is_copied = needs.exported or self.settings.engine != "auto"
        engine = self.exporter(columns) if is_copied else self.engine(columns)
        offer = database_offer(engine, self.workspace)
        return choose_counting(offer, needs, self.settings, self.workspace)
