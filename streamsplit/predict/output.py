"""Sends the rows of `predict` to a table, or gives the SQL for them."""

from collections.abc import Callable
from typing import Any

from streamsplit.errors import UsageError, flag
from streamsplit.options import Settings
from streamsplit.predict.scoring_query import ScoringQuery
from streamsplit.runtime import monitor
from streamsplit.runtime.files import write_file
from streamsplit.runtime.workspace import Workspace
from streamsplit.sinks.destination import Destination
from streamsplit.sources.protection import check_output

Predict = Callable[..., Any]
"""`rows.predict`, which still lacks its `output`, and may be given `as_query`."""


def as_sql(predict: Predict, source: Any, output: Any, settings: Settings) -> str | None:
    settings.refuse(["engine"], f"has no part to play in {flag('--format')} sql")
    if str(output).lower().endswith((".csv", ".parquet", ".pq")):
        raise UsageError(f"{output} is for rows by its name; leave out {flag('--format')}")
    check_output(output, source)
    query: ScoringQuery = predict(output=None, as_query=True)
    if output is None:
        return query.sql()
    write_file(output, f"{query.sql()}\n".encode())
    return None


def to_table(predict: Predict, source: Any, table: Destination, settings: Settings) -> None:
    with monitor.metered():
        is_at_hand = table.check(source, (settings.table, settings.query, settings.where))
        if is_at_hand and settings.engine == "auto":
            settings.refuse(
                ["memory_limit", "threads"], "cannot bind what a database writes itself"
            )
            query: ScoringQuery = predict(output=None, as_query=True)
            if table.write_select(lambda sink: query.sql(sink.cast), query.added_types()):
                return
        import polars as pl

        from streamsplit.runtime.frame_files import pieces_of

        # The source is read to its end first, so a fault in it never reaches the table.
        with Workspace(temp_dir=settings.temp_dir) as workspace:
            draft = workspace.path(".parquet")
            predict(output=draft)
            table.write_frames(
                pieces_of(pl.scan_parquet(draft, glob=False, hive_partitioning=False))
            )
