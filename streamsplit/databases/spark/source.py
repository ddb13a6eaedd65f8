"""A Spark DataFrame, catalog table, query or remote path."""

import re
from typing import Any

from streamsplit.databases.spark.engine import SparkEngine, translated_errors, type_of
from streamsplit.databases.spark.session import refuse_limits, session_for
from streamsplit.engines.protocol import Engine
from streamsplit.errors import UsageError, flag
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source
from streamsplit.sources.choice import choose_counting, database_offer
from streamsplit.sources.paths import table_refusal
from streamsplit.values.types import Column


class SparkSource(Source):
    """Rows that Spark reads and counts."""

    def __init__(self, source: Any, settings: Settings, workspace: Workspace) -> None:
        """Opens a frame, a session, or a list: an sc:// URL, remote paths, or empty."""
        self._settings = settings
        self._workspace = workspace
        if not isinstance(source, list) and settings.engine in ("auto", "spark"):
            refuse_limits(workspace)
        with translated_errors():
            frame = source if hasattr(source, "toDF") else self._read(source)
            self._frame = frame.filter(settings.where) if settings.where else frame
            self._fields = self._frame.schema.fields
        self.names = [field.name for field in self._fields]

    def _read(self, source: Any) -> Any:
        settings = self._settings
        session = source
        paths = []
        if isinstance(source, list):
            url = source[0] if source and source[0].startswith("sc://") else None
            paths = source[1:] if url else source
            session = session_for(url, self._workspace)
        if paths:
            settings.refuse(["table", "query"], "cannot be used with paths that Spark reads")
            for path in paths:
                _refuse_table_files(session, path)
            return session.read.option("mergeSchema", "true").parquet(*paths)
        if settings.query:
            # Spark runs a command at once, and a subquery cannot be one.
            return session.sql(f"SELECT * FROM (\n{settings.query.strip().rstrip(';')}\n)")
        if not settings.table:
            raise UsageError(
                f"give {flag('--table')} or {flag('--query')} to say what Spark should read"
            )
        return session.table(settings.table)

    def open(self, needs: Needs) -> Engine:
        columns = [
            Column(self.names[i], i, type_of(self._fields[i].dataType.simpleString()))
            for i in needs.columns
        ]
        engine = SparkEngine(self._frame.toDF(*(f"c{i}" for i in range(len(self.names)))), columns)
        offer = database_offer(engine, self._workspace)
        return choose_counting(offer, needs, self._settings, self._workspace)


def _refuse_table_files(session: Any, path: str) -> None:
    """Refuses the files of a Delta, Hudi or Iceberg table.

    Only the cluster can see these paths, so it is asked whether a table's log lies above.
    """
    scheme, folder = re.split(r"(?<=://)|^(?!.*://)", path.rstrip("/"), maxsplit=1)
    logs = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
    while folder:
        for log, kind in logs.items():
            try:
                session.read.format("binaryFile").load(f"{scheme}{folder}/{log}").inputFiles()
            except Exception:
                # There is no such path, or it may not be read.
                continue
            raise table_refusal(scheme + folder, kind)
        folder, _, name = folder.rpartition("/")
        # A log lies right above the files, their partitions and Iceberg's folder for data.
        if not re.search(r"[=*?.]|^data$", name):
            return


open_source = SparkSource
