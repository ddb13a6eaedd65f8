"""Finds or starts a Spark session."""

from contextlib import suppress
from typing import Any

from streamsplit.databases.spark.engine import translated_errors
from streamsplit.errors import UsageError, flag, import_extra
from streamsplit.runtime.workspace import Workspace


def refuse_limits(workspace: Workspace) -> None:
    if workspace.threads or workspace.memory_limit:
        raise UsageError(
            f"{flag('--threads')} and {flag('--memory-limit')} cannot bind a Spark session that "
            "is already running"
        )


def session_for(url: str | None, workspace: Workspace) -> Any:
    """Returns a session at the URL, the active one, or a local one that ends with the call."""
    sessions = import_extra("pyspark.sql", "spark").SparkSession
    with translated_errors():
        if url:
            refuse_limits(workspace)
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
            session = sessions.active()
            refuse_limits(workspace)
            return session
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
    """Fails soon if the server is unreachable. By default the client retries for ten minutes."""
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
