"""Chooses how a call's rows are counted. The choice changes speed and memory, never an answer."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, cast

from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.protocol import Engine
from streamsplit.options import Settings
from streamsplit.runtime.monitor import log
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs
from streamsplit.sources.parquet.opening import restage
from streamsplit.values.types import Column

if TYPE_CHECKING:
    from streamsplit.engines.polars.engine import PolarsEngine
    from streamsplit.engines.sql.duckdb import DuckDBEngine
    from streamsplit.engines.stored.engine import StoredEngine

# From about this many values, the kernel's quicker scans repay polars' slower start.
VALUES_FOR_KERNEL = 2_000_000
# Work of several rounds repays it sooner.
_SOONER_IF_MANY_ROUNDS = 32
_ROWS_WORTH_A_COPY = 1 << 21
# A query hands over all its columns for 131,072 rows at a time, which must fit in memory.
_MOST_COLUMNS_AT_ONCE = 64
_MOST_VALUES_AT_ONCE = _MOST_COLUMNS_AT_ONCE << 17


@dataclass(frozen=True)
class Offer:
    """What a source says of its rows, and how to open them on an engine."""

    form: Literal["database", "parquet", "text", "remote", "frame"]
    """Delta and Iceberg tables count as remote wherever they lie, as only polars reads them."""
    open_on: Callable[[str], Engine]
    _: KW_ONLY
    database: str = ""
    """The name of the database that holds them."""
    values: int = 0
    """For Parquet: its rows times the columns that are read."""
    group_rows: int = 0
    """For Parquet: the rows of a large row group."""
    polars_can_stream: bool = True
    """For Parquet: whether polars reads these files rightly, and in bounded memory."""
    is_small_arrays: bool = False
    """For a frame: whether its columns are numpy arrays that can be sorted directly."""
    why_polars: str = "the rows are in memory"
    """For a frame: the reason to log."""


def choose_counting(offer: Offer, needs: Needs, settings: Settings, workspace: Workspace) -> Engine:
    """Opens the engine that reads the rows, and decides whether it counts them or a copy does."""
    name, why = _reader(offer, needs, settings, workspace)
    log.info("reading with %s: %s", name, why)
    reader = offer.open_on(name)
    reading: Callable[[], AbstractContextManager[None]] = nullcontext
    if not needs.searches or needs.sorts_all or needs.whole_rows:
        return reader
    if _is_a(reader, "polars.engine", "PolarsEngine"):
        why_not = _against_copying_polars(cast("PolarsEngine", reader), needs)
    elif _is_a(reader, "sql.duckdb", "DuckDBEngine") and settings.engine == "auto":
        duckdb = cast("DuckDBEngine", reader)
        why_not = _against_copying_duckdb(duckdb, needs)
        reading = duckdb.connection.passing_through
    else:
        return reader
    if why_not is None and not _can_use_kernel():
        why_not = "the kernel is not in use"
    if why_not:
        log.info("each round scans the source: %s", why_not)
        return reader
    log.info("counting from a stored copy: that is quicker than a scan for each round")
    from streamsplit.engines.stored.engine import StoredEngine

    return StoredEngine(reader, workspace, reading)


def reader_of(engine: Engine) -> Engine:
    """Returns the engine that scans the source itself, for one look that is worth no copy."""
    is_stored = _is_a(engine, "stored.engine", "StoredEngine")
    return cast("StoredEngine", engine).reader if is_stored else engine


def set_aside(engine: Engine, columns: Sequence[Column]) -> None:
    """Says that only `reader_of(engine)` will be asked about these columns."""
    if reader_of(engine) is not engine:
        cast("StoredEngine", engine).set_aside(columns)


def database_offer(engine: Engine, workspace: Workspace) -> Offer:
    """Offers a database as its own engine. For any other, its rows are copied to a file first."""
    database_name = engine.dialect.name

    def open_on(name: str) -> Engine:
        return engine if name == database_name else restage(engine, name, None, workspace)

    return Offer("database", open_on, database=database_name)


def _reader(
    offer: Offer, needs: Needs, settings: Settings, workspace: Workspace
) -> tuple[str, str]:
    """Returns the name of the engine, and the reason for it."""
    if settings.engine != "auto":
        return settings.engine, needs.why_engine
    if offer.form == "database":
        return offer.database, "the rows are in it"
    if settings.where:
        return "duckdb", "it applies the filter"
    if offer.form == "remote":
        return "polars", "it reads such a source in place"
    if offer.form == "text":
        return "duckdb", "it parsed the text"
    if not workspace.suits_polars:
        return "duckdb", "polars cannot take limits for one call"
    if offer.form == "frame":
        is_wide_search = needs.searches == "many" and needs.width > 2
        if offer.is_small_arrays and not is_wide_search:
            return "numpy", "small arrays are sorted sooner than an engine starts"
        return "polars", offer.why_polars
    if needs.sorts_all:
        return "duckdb", "it sorts every value quickest"
    if not _repays_kernel(offer.values, needs):
        return "duckdb", "it starts sooner, and the files are small"
    if not offer.polars_can_stream:
        return "duckdb", "polars cannot stream these files"
    if needs.whole_rows and offer.group_rows * needs.width > _MOST_VALUES_AT_ONCE:
        return "duckdb", "polars would hold several large row groups of every column"
    if not _can_use_kernel():
        return "duckdb", "it is the quicker without the kernel"
    return "polars", "it feeds the kernel, and the files are large"


def _repays_kernel(values: float, needs: Needs) -> bool:
    is_repeated = needs.searches == "many" and not needs.whole_rows
    return values >= VALUES_FOR_KERNEL // (_SOONER_IF_MANY_ROUNDS if is_repeated else 1)


def _can_use_kernel() -> bool:
    """Tells whether the kernel can run. This imports polars, so it is best asked last."""
    if not has_kernel():
        return False
    from streamsplit.runtime.polars_queries import can_run

    return can_run()


def _is_a(reader: Engine, module: str, name: str) -> bool:
    """Tells an engine's class without importing one that is not in use."""
    loaded = sys.modules.get(f"streamsplit.engines.{module}")
    return loaded is not None and isinstance(reader, getattr(loaded, name))


def _against_copying_polars(reader: "PolarsEngine", needs: Needs) -> str | None:
    is_query = reader.known_rows is None and not reader.reads_files
    if is_query and len(reader.columns) > _MOST_COLUMNS_AT_ONCE:
        return "the query is too wide to copy"
    # With few rows to each feature, scoring its buckets would take longer than copying it.
    most_rows = _ROWS_WORTH_A_COPY if reader.reads_files else reader.budget.small
    is_small = (reader.known_rows or math.inf) <= most_rows
    if needs.searches == "many" or (is_small and len(reader.columns) - len(needs.entities) > 2):
        return None
    return "one search mostly needs one scan"


def _against_copying_duckdb(reader: "DuckDBEngine", needs: Needs) -> str | None:
    values = (reader.source_rows or math.inf) * len(reader.columns)
    if not _repays_kernel(values, needs):
        return "the table is small"
    if len(reader.columns) > _MOST_COLUMNS_AT_ONCE and values > _MOST_VALUES_AT_ONCE:
        return "the table is too wide to copy"
    # Arrow has no integers of 128 bits, and polars no clock that counts whole seconds.
    if any(column.type.bits > 64 or column.type.tick == "s" for column in reader.columns):
        return "a column has a type that the copy cannot hold"
    return None
