"""What a Delta table and an Iceberg table both offer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import polars as pl


class LakeTable(ABC):
    """One version of a table, and two ways to read its live rows."""

    location: str
    snapshot: int | None
    """Delta's version or Iceberg's snapshot id; None for an Iceberg table that has no rows yet."""
    uuids: frozenset[str] = frozenset()
    """The columns whose sixteen bytes are a UUID."""

    @abstractmethod
    def scan(self) -> pl.LazyFrame:
        """Returns polars' own scan, which is quick and skips files."""

    def suits_polars(self) -> bool:
        """Tells whether that scan works in bounded memory."""
        return True

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Reads these columns without polars, for a table that it would get wrong."""
