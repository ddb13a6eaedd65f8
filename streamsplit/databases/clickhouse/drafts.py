"""Changes a ClickHouse table in one step, from a draft: a table of its definition, out of sight.

ClickHouse has no locks. A run that deletes rows first makes its draft and then drops the table's
other drafts, so a run that began earlier has either moved its rows or can no longer do so.
"""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from streamsplit.databases.clickhouse.dialect import CLICKHOUSE
from streamsplit.engines.sql.link import Link, TableName
from streamsplit.errors import EngineError, StreamsplitError, flag, warn
from streamsplit.sinks.base import EVERY_ROW, Sink, StagedRows, refusal, where_clause

_TEXT = r"'(?:[^'\\]|\\.)*'"
# With the path in Keeper and the replica's name, which a draft must not share.
_REPLICATED = re.compile(rf"^(?:Replicated|Shared)(\w*MergeTree\()(?:{_TEXT}, {_TEXT}(?:, )?)?")


def facts_of(link: Link, name: TableName, fields: str) -> tuple[Any, ...]:
    """Returns some fields of a table's row in system.tables."""
    database, table = map(CLICKHOUSE.text, name)
    return link.rows(
        f"SELECT {fields} FROM system.tables WHERE database = {database} AND name = {table}"
    )[0]


def unreplicated(engine: str) -> str:
    """Returns a table engine's whole definition, without its replication."""
    return _REPLICATED.sub(r"\1", engine)


def _prefix(name: TableName) -> str:
    return f"streamsplit_{zlib.crc32(name[-1].encode()):08x}_"


def _drafts(sink: Sink, name: TableName) -> list[TableName]:
    return sink.link.rows(
        f"SELECT database, name FROM system.tables WHERE database = {CLICKHOUSE.text(name[0])} "
        f"AND startsWith(name, '{_prefix(name)}')"
    )


@contextmanager
def draft_for(sink: Sink, name: TableName, cancels_others: bool) -> Iterator[TableName]:
    """Yields the name for a draft of a table, and drops what is left of it."""
    for other in () if cancels_others else _drafts(sink, name):
        warn(f"unless another run is writing, {other[-1]!r} was left by one that failed; drop it")
    draft = (name[0], _prefix(name) + os.urandom(6).hex())
    try:
        yield draft
    finally:
        sink.tidy(f"DROP TABLE IF EXISTS {sink.quoted(draft)}")


def refill_from_draft(sink: Sink, name: TableName, new: StagedRows, deleted: str | None) -> None:
    """Does what `Sink.refill` does, in one statement at the end."""
    table = sink.quoted(name)
    [engine] = facts_of(sink.link, name, "engine_full")
    is_replicated = unreplicated(engine) != engine
    with draft_for(sink, name, cancels_others=bool(deleted)) as draft_name:
        draft = sink.quoted(draft_name)
        own_engine = f" ENGINE = {unreplicated(engine)}" * is_replicated
        sink.link.execute(f"CREATE TABLE {draft} AS {table}{own_engine}")
        for other in _drafts(sink, name) if deleted else ():
            if other != draft_name:
                sink.link.execute(f"DROP TABLE IF EXISTS {sink.quoted(other)} SYNC")
        try:
            sink.insert(draft, new)
            if deleted and deleted != EVERY_ROW:
                # Counted in the draft, whose engine may have merged rows with one key.
                sink.check_covered(draft, sink.count(draft), deleted)
            sink.link.execute(_last_step(sink, name, draft, deleted, is_replicated))
        except StreamsplitError as error:
            if draft_name in _drafts(sink, name):
                raise
            raise _overtaken(name) from error


def _last_step(
    sink: Sink, name: TableName, draft: str, deleted: str | None, is_replicated: bool
) -> str:
    """Completes the draft, and returns the statement that moves its rows."""
    table = sink.quoted(name)
    partitions = _partitions(sink, table, deleted) if deleted else set()
    if not deleted or not partitions:
        return f"ALTER TABLE {table} ATTACH PARTITION ALL FROM {draft}"
    partitions |= _partitions(sink, draft, None)
    if len(partitions) == 1:
        partition = CLICKHOUSE.text(partitions.pop())
        if deleted != EVERY_ROW:
            _copy_the_rest(sink, name, draft, partition, deleted)
        return f"ALTER TABLE {table} REPLACE PARTITION ID {partition} FROM {draft}"
    if deleted == EVERY_ROW and not is_replicated:
        return f"EXCHANGE TABLES {draft} AND {table}"
    raise refusal(
        name,
        f"the rows lie in {len(partitions)} partitions, and ClickHouse can replace only one whole "
        f"or not at all; give {flag('--replace-where')} one partition at a time",
    )


def _partitions(sink: Sink, table: str, where: str | None) -> set[str]:
    select = f"SELECT DISTINCT _partition_id FROM {table}{where_clause(where)}"
    return {partition for (partition,) in sink.link.rows(select)}


def _copy_the_rest(sink: Sink, name: TableName, draft: str, partition: str, deleted: str) -> None:
    """Copies the partition's rows that stay, and raises if it gained rows meanwhile."""
    database, table = map(CLICKHOUSE.text, name)
    of_table = f"database = {database} AND table = {table}"
    newest = (
        "SELECT max(max_block_number), max(data_version) FROM system.parts "
        f"WHERE {of_table} AND partition_id = {partition}"
    )
    before = sink.link.rows(newest)
    stored = sink.link.rows(
        f"SELECT name FROM system.columns WHERE {of_table} "
        "AND default_kind NOT IN ('ALIAS', 'EPHEMERAL')"
    )
    names = ", ".join(CLICKHOUSE.quote(column) for (column,) in stored)
    sink.link.execute(
        f"INSERT INTO {draft} ({names}) SELECT {names} FROM {sink.quoted(name)} "
        f"WHERE _partition_id = {partition} AND NOT ifNull((\n{deleted}\n), 0)"
    )
    if sink.link.rows(newest) != before:
        raise _overtaken(name)


def _overtaken(name: TableName) -> EngineError:
    return EngineError(f"another run is writing {name[-1]!r}, so this one wrote nothing; try again")
