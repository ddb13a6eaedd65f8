"""A filter that sees typed columns, for a call that copies the same columns as they are written."""

from streamsplit.engines.duckdb_connection import Connection, path_literal
from streamsplit.errors import StreamsplitError, UsageError, flag
from streamsplit.sources.parquet.dataset import DataSet
from streamsplit.sources.parquet.duckdb_scan import by_name
from streamsplit.values.dialects import DUCKDB


def keep_passing_rows(
    rows: DataSet, typed: DataSet, where: str, target: str, connection: Connection
) -> None:
    """Writes the `rows` whose twins in `typed` pass. Each is one file, in the same order."""
    written, seen = (
        f"read_parquet({path_literal(data.parts[0].path)}, can_have_nan = true, "
        "hive_partitioning = false)"
        for data in (rows, typed)
    )
    verdicts = (
        f"SELECT CAST((\n{where}\n) AS BOOLEAN) AS passes "
        f"FROM (SELECT {by_name(typed.columns, typed.any_case)} FROM {seen}) AS source"
    )
    try:
        connection.describe(verdicts)
    except StreamsplitError as error:
        raise UsageError(f"cannot use {flag('--where')}: {error}") from error
    connection.rows(
        f"COPY (SELECT written.* FROM {written} AS written POSITIONAL JOIN ({verdicts}) "
        f"WHERE passes) TO {DUCKDB.quoted_text(target)} (FORMAT parquet, PRESERVE_ORDER true)"
    )
