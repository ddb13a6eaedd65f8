"""What can go wrong, sorted by who can put it right."""

import importlib
import warnings
from types import ModuleType


class StreamsplitError(Exception):
    """The base of every error this library raises."""


class UsageError(StreamsplitError, ValueError):
    """The call is wrong: an unknown column, a bad option or a missing extra."""


class DataError(StreamsplitError, ValueError):
    """The data cannot be read, or cannot answer the question."""


class SourceChangedError(DataError):
    """Two scans of the source disagree."""

    def __init__(self, message: str = "the source changed while it was being read") -> None:
        super().__init__(message)


class EngineError(StreamsplitError):
    """An engine, a server or the machine failed."""


class StreamsplitWarning(UserWarning):
    """The answer stands, but the data may not be what the user thinks."""


def warn(message: str) -> None:
    warnings.warn(message, StreamsplitWarning, stacklevel=2)


def first_line(error: BaseException) -> str:
    """An engine's message without its query listing and stack."""
    lines = str(error).strip().splitlines()
    return lines[0].strip() if lines else type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"this needs {module.partition('.')[0]}; in your clone of streamsplit run: "
            f'pip install ".[{extra}]"'
        ) from error
