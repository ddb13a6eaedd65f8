"""A Spark DataFrame, catalog table, query or remote path."""

from contextlib import suppress
from typing import Any

from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.spark import SparkEngine, translated_errors, type_of
from streamsplit.errors import UsageError, import_extra
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs
from streamsplit.sources.databases import counted_in_place
from streamsplit.values.types import Column


def session_for(url: str | None, workspace: Workspace) -> Any:
    """The server at the URL, the active session, or else a local one that ends with the call."""
    sessions = import_extra("pyspark.sql", "spark").SparkSession
    with translated_errors():
        if url:
            session = (
                import_extra("pyspark.sql.connect.session", "spark")
                .SparkSession.builder.remote(url)
                .create()
            )
            workspace.callback(session.client.close)
            _check_reachable(session)
            workspace.callback(_interrupt, session)
            return session
        with suppress(import_extra("pyspark.errors", "spark").PySparkRuntimeError):
            return sessions.active()
        builder = sessions.builder.appName("streamsplit").config(
            map={
                "spark.ui.enabled": "false",
                "spark.ui.showConsoleProgress": "false",
                "spark.log.level": "OFF",
                "spark.local.dir": str(workspace.path()),
                "spark.sql.warehouse.dir": str(workspace.path()),
            }
        )
        if workspace.threads:
            builder = builder.master(f"local[{workspace.threads}]")
        if workspace.memory_limit:
            builder = builder.config("spark.driver.memory", f"{workspace.memory_limit >> 20}m")
        session = builder.getOrCreate()
        workspace.callback(session.stop)
        return session


def _check_reachable(session: Any) -> None:
    """By default the client retries a refused connection for ten minutes."""
    from pyspark.sql.connect.client.retries import DefaultPolicy

    session.client.set_retry_policies(
        [DefaultPolicy(max_retries=4, initial_backoff=100, backoff_multiplier=2)]
    )
    try:
        session.version  # noqa: B018
    except Exception as error:
        raise ConnectionError(f"cannot connect to the server at {session.client.host}") from error


def _interrupt(session: Any) -> None:
    with suppress(Exception):
        session.interruptAll()


class SparkSource:
    def __init__(self, source: Any, settings: Settings, workspace: Workspace) -> None:
        """The source is a frame, a session, or a list: an sc:// URL, remote paths, or empty."""
        self._settings, self._workspace = settings, workspace
        with translated_errors():
            frame = source if hasattr(source, "toDF") else self._read(source)
            self._frame = frame.filter(settings.where) if settings.where else frame
            self._fields = self._frame.schema.fields
        self.names = [field.name for field in self._fields]

    def _read(self, source: Any) -> Any:
        settings, session, paths = self._settings, source, []
        if isinstance(source, list):
            url = source[0] if source and source[0].startswith("sc://") else None
            paths = source[1:] if url else source
            session = session_for(url, self._workspace)
        if paths:
            return session.read.option("mergeSchema", "true").parquet(*paths)
        if settings.query:
            # Spark runs a command at once, and a subquery cannot be one.
            return session.sql(f"SELECT * FROM (\n{settings.query.strip().rstrip(';')}\n)")
        if not settings.table:
            raise UsageError("give --table or --query to say what Spark should read")
        return session.table(settings.table)

    def open(self, needs: Needs) -> Engine:
        columns = [
            Column(self.names[i], i, type_of(self._fields[i].dataType.simpleString()))
            for i in needs.columns
        ]
        engine = SparkEngine(self._frame.toDF(*(f"c{i}" for i in range(len(self.names)))), columns)
        return counted_in_place(engine, "spark", self._settings, self._workspace)
