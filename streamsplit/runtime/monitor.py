"""Logs each query, and tells a progress display what is running."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from streamsplit.passwords import masked_sql

log = logging.getLogger("streamsplit")


@dataclass
class Activity:
    """What a progress display reads."""

    steps: list[str] = field(default_factory=list)
    """What is being done, from the whole task down to its present part."""
    fraction: Callable[[], float | None] | None = None
    """How far the running scan has got. Safe to call from another thread."""


watcher: ContextVar[Activity | None] = ContextVar("watcher", default=None)


@dataclass
class Traffic:
    """What a call has cost its database."""

    scans: int = 0
    rows: int = 0


_traffic: ContextVar[Traffic | None] = ContextVar("traffic", default=None)


@contextmanager
def metered() -> Iterator[None]:
    """Ends the log with the traffic within it, unless a wider meter is running."""
    if _traffic.get():
        yield
        return
    traffic = Traffic()
    token = _traffic.set(traffic)
    try:
        yield
    finally:
        _traffic.reset(token)
        if traffic.scans:
            scans = f"{traffic.scans} scan{'s' * (traffic.scans > 1)}"
            log.info("%s, %s rows received", scans, f"{traffic.rows:,}")


def note(scans: int = 0, rows: int = 0) -> None:
    traffic = _traffic.get() or Traffic()
    traffic.scans += scans
    traffic.rows += rows


@contextmanager
def doing(step: str) -> Iterator[None]:
    activity = watcher.get() or Activity()
    activity.steps.append(step)
    try:
        yield
    finally:
        activity.steps.pop()


@contextmanager
def running(query: str, fraction: Callable[[], float | None] | None = None) -> Iterator[None]:
    if log.isEnabledFor(logging.INFO):
        brief = re.sub(r"((?:\d+,){8})(?:\d+,)+", r"\1...,", " ".join(query.split()))
        log.info("query: %s", masked_sql(brief))
    activity = watcher.get() or Activity()
    activity.fraction = fraction
    started = time.perf_counter()
    try:
        yield
    finally:
        activity.fraction = None
    log.info("took %.3f s", time.perf_counter() - started)
