"""Parts a source's rows into those that a model is fitted to, and those that are held out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from streamsplit.engines.protocol import Engine
from streamsplit.errors import StreamsplitError, UsageError, flag, for_caller
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source
from streamsplit.sources.choice import Offer, choose_counting
from streamsplit.sources.parquet.opening import copied, from_polars
from streamsplit.values.types import Column

if TYPE_CHECKING:
    import polars as pl

    from streamsplit.engines.polars.engine import PolarsEngine

Opener = Callable[[Settings], Source]


def fitted_rows(opener: Opener, settings: Settings, workspace: Workspace) -> Source:
    share = settings.held_share
    if share is None:
        return _ByFilter(opener, settings)
    # One reader numbers the rows for every engine.
    reader = opener(replace(settings, engine="polars" if workspace.suits_polars else "duckdb"))
    return _ByShare(_NumberedRows(reader, share, settings, workspace), is_held_out=False)


def _with_filter(settings: Settings, test: str) -> Settings:
    """Returns the settings with `test` added to their filter.

    The line breaks keep a trailing comment in the user's SQL from swallowing ours.
    """
    where = f"(\n{settings.where}\n) AND {test}" if settings.where else test
    return replace(settings, where=where)


class _ByFilter(Source):
    """The rows for which the SQL is not true, those for which it is NULL among them."""

    def __init__(self, opener: Opener, settings: Settings) -> None:
        self._opener = opener
        self._settings = settings
        self._rows = opener(
            _with_filter(settings, f"NOT coalesce((\n{settings.holdout}\n), FALSE)")
        )
        self.names = self._rows.names
        self.database = self._rows.database
        self.query = self._rows.query

    def open(self, needs: Needs) -> Engine:
        try:
            return self._rows.open(needs)
        except UsageError as error:
            if for_caller(flag("--where")) not in str(error):
                raise
            raise UsageError(f"{error} ({flag('--holdout')} is part of the filter)") from error

    def held_out(self) -> Source:
        return self._opener(_with_filter(self._settings, f"(\n{self._settings.holdout}\n)"))

    def blame(self, error: StreamsplitError) -> StreamsplitError:
        return self._rows.blame(error)


class _NumberedRows:
    """Opens a source once, so that both sides of a share see its rows in one order."""

    def __init__(
        self, source: Source, share: float, settings: Settings, workspace: Workspace
    ) -> None:
        self.source = source
        self._share = share
        self._workspace = workspace
        self._settings = replace(settings, where=None)
        self._reader: PolarsEngine | None = None
        self.entity: Column | None = None
        self.count: Column | None = None

    def reader(self, needs: Needs) -> "PolarsEngine":
        """Opens all the rows. The first call's `needs` must cover later ones."""
        from streamsplit.engines.polars.engine import PolarsEngine
        from streamsplit.sources.parquet.polars_scan import polars_engine

        if self._reader is None:
            why = "it numbers the rows for the hold-out"
            opened = self.source.open(replace(needs, exported=True, searches=None, why_engine=why))
            if not isinstance(opened, PolarsEngine):
                opened = polars_engine(copied(opened, self._workspace), self._workspace)
            self._reader = opened
        return self._reader

    @cached_property
    def _sides(self) -> list["pl.LazyFrame | None"]:
        """The side of each row's entity, for each piece. In a file, it is worked out only once."""
        import polars as pl

        from streamsplit.runtime.polars_queries import to_parquet
        from streamsplit.sources.shares import entity_sides

        assert self._reader
        sides: list[pl.LazyFrame | None] = [None] * len(self._reader.pieces)
        if self.entity:
            for position, piece in enumerate(self._reader.pieces):
                path = self._workspace.path(".parquet")
                to_parquet(entity_sides(piece.frame, self.entity, self._share), path)
                sides[position] = pl.scan_parquet(path)
        return sides

    def side(self, needs: Needs, is_held_out: bool) -> Engine:
        """Opens the held-out rows or the rest."""
        from streamsplit.engines.polars.engine import Piece, PolarsEngine
        from streamsplit.sources.shares import one_side

        workspace = self._workspace
        whole = self.reader(needs)
        pieces = []
        first = 0
        for piece, sides in zip(whole.pieces, self._sides, strict=True):
            rows = one_side(piece.frame, first, self._share, is_held_out, sides, self.count)
            pieces.append(Piece(rows, group_rows=piece.group_rows))
            first += piece.rows or 0
        reader = PolarsEngine(pieces, whole.columns, workspace)
        offer = Offer(
            "frame",
            lambda engine: from_polars(reader, engine, None, workspace),
            why_polars="it picks the rows of the hold-out",
        )
        return choose_counting(offer, needs, self._settings, workspace)


class _ByShare(Source):
    """One side of the rows that a share parts."""

    def __init__(self, rows: _NumberedRows, is_held_out: bool) -> None:
        self._rows = rows
        self._is_held_out = is_held_out
        self.names = rows.source.names
        self.query = rows.source.query

    def open(self, needs: Needs) -> Engine:
        return self._rows.side(needs, self._is_held_out)

    def unshared(self, needs: Needs) -> Engine | None:
        return None if self._is_held_out else self._rows.reader(needs)

    def share_by(self, entity: Column | None, count: Column | None) -> None:
        self._rows.entity = entity
        self._rows.count = count

    def held_out(self) -> Source:
        return _ByShare(self._rows, is_held_out=True)

    def blame(self, error: StreamsplitError) -> StreamsplitError:
        return self._rows.source.blame(error)
