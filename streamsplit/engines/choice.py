"""Decides whether a search counts from a stored copy of its columns, or scans for each round."""

import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, cast

from streamsplit.engines.arrays import ArrayEngine
from streamsplit.engines.compiled import has_kernel
from streamsplit.engines.protocol import Engine
from streamsplit.runtime.workspace import Workspace

if TYPE_CHECKING:
    from streamsplit.engines.polars.engine import PolarsEngine
    from streamsplit.engines.sql.duckdb import DuckDBEngine

# From about this many values, the kernel's quicker scans repay polars' slower start.
VALUES_FOR_KERNEL = 2_000_000
# Work of several rounds repays it sooner.
_SOONER_IF_MANY_ROUNDS = 32
# A query hands over all its columns for 131,072 rows at a time, which must fit in memory.
_MOST_COLUMNS_AT_ONCE = 64
_MOST_VALUES_AT_ONCE = _MOST_COLUMNS_AT_ONCE << 17


def can_use_kernel() -> bool:
    """This imports polars, so it is best asked last."""
    if not has_kernel():
        return False
    from streamsplit.runtime.polars_queries import can_run

    return can_run()


def read_once(reader: Engine, asked: str, many_rounds: bool, workspace: Workspace) -> Engine:
    """`asked` is the user's choice of engine. The reader itself comes back if it is to count."""
    if isinstance(reader, ArrayEngine) and many_rounds and len(reader.columns) > 2:
        reader = reader.general
    reading: Callable[[], AbstractContextManager[None]] = nullcontext
    if _is_a(reader, "polars.engine", "PolarsEngine"):
        is_worth_it = _suits_polars(cast("PolarsEngine", reader), many_rounds)
    elif _is_a(reader, "sql.duckdb", "DuckDBEngine") and asked == "auto":
        duckdb = cast("DuckDBEngine", reader)
        is_worth_it = _suits_duckdb(duckdb, many_rounds)
        reading = duckdb.connection.passing_through
    else:
        is_worth_it = False
    if not (is_worth_it and can_use_kernel()):
        return reader
    from streamsplit.engines.stored.engine import StoredEngine

    return StoredEngine(reader, workspace, reading)


def _is_a(reader: Engine, module: str, name: str) -> bool:
    """Without importing an engine that is not in use."""
    loaded = sys.modules.get(f"streamsplit.engines.{module}")
    return loaded is not None and isinstance(reader, getattr(loaded, name))


def _suits_polars(reader: "PolarsEngine", many_rounds: bool) -> bool:
    """polars feeds the kernel itself, and one search mostly needs one scan."""
    is_query = reader.known_rows is None and not reader.reads_files
    if is_query and len(reader.columns) > _MOST_COLUMNS_AT_ONCE:
        return False
    # The features of a small table are counted with far fewer calls from a copy.
    is_small = (reader.known_rows or math.inf) <= reader.budget.small
    return many_rounds or (is_small and len(reader.columns) > 2)


def _suits_duckdb(reader: "DuckDBEngine", many_rounds: bool) -> bool:
    values = (reader.source_rows or math.inf) * len(reader.columns)
    if values < VALUES_FOR_KERNEL // (_SOONER_IF_MANY_ROUNDS if many_rounds else 1):
        return False
    if len(reader.columns) > _MOST_COLUMNS_AT_ONCE and values > _MOST_VALUES_AT_ONCE:
        return False
    # Arrow has no integers of 128 bits, and polars no clock that counts whole seconds.
    return all(column.type.bits <= 64 and column.type.tick != "s" for column in reader.columns)
