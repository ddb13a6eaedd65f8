"""Passes Ctrl-C, and signals like it, on to an engine that would not stop by itself."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]

# The signals that stop the work, and what the command says of each.
STOPS: dict[int, str] = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}
if hasattr(signal, "SIGHUP"):
    STOPS[signal.SIGHUP] = "hung up"


@contextmanager
def cancelled_by_signals(cancel: Callable[[], None] | None) -> Iterator[None]:
    """Calls `cancel` when the program's own handler raises, so an ignored signal stays ignored."""
    with ExitStack() as restore:
        # Python runs and sets handlers in the main thread alone.
        if cancel and threading.current_thread() is threading.main_thread():
            for number in STOPS:
                handler = signal.getsignal(number)
                if callable(handler):
                    wrapper = _cancelling(handler, cancel)
                    restore.callback(_put_back, number, handler, wrapper)
                    signal.signal(number, wrapper)
        yield


def _cancelling(handler: _Handler, cancel: Callable[[], None]) -> _Handler:
    def wrapper(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException:
            cancel()
            raise

    return wrapper


def _put_back(number: int, handler: _Handler, wrapper: _Handler) -> None:
    # A handler may have set another in its place, to treat a second Ctrl-C differently.
    if signal.getsignal(number) is wrapper:
        signal.signal(number, handler)
