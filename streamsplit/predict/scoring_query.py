"""A source's rows with a model's columns, as one SELECT that the source's database can run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamsplit.predict.columns import NewColumn
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import ValueType

Cast = Callable[[str, ValueType], str]


@dataclass(frozen=True)
class ScoringQuery:
    """A SELECT that applies a model. `added` are the model's columns, restated for this source."""

    relation: str
    kept: Sequence[str]
    added: Sequence[NewColumn]
    dialect: Dialect

    def added_types(self) -> dict[str, ValueType]:
        from streamsplit.values.polars import type_of

        return {column.name: type_of(column.empty().dtype) for column in self.added}

    def sql(self, cast: Cast | None = None) -> str:
        quote = self.dialect.quote
        types = self.added_types() if cast else {}
        fields = list(map(quote, self.kept))
        for column in self.added:
            value = column.sql(self.dialect)
            value = cast(value, types[column.name]) if cast else value
            fields.append(f"{value} AS {quote(column.name)}")
        return "SELECT\n{}\nFROM ({}) AS scored".format(",\n".join(fields), self.relation)
