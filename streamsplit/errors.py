"""What can go wrong, sorted by who can put it right."""

import importlib
import os
import sys
import warnings
from types import ModuleType
from typing import Any

from streamsplit.passwords import masked

# The command sets this. Python callers read keywords in place of flags.
speaks_of_flags = False

# Unicode keeps these two for a program's own use, so no user's text holds them.
_OPEN = "\ufdd0"
_CLOSE = "\ufdd1"
_KEYWORDS = {
    "-x": "features=",
    "-o": "output=",
    "--raw-csv": "raw_csv=True",
    "--no-header": "no_header=True",
    "--decimal-comma": "decimal_comma=True",
    "--no-decimal-comma": "decimal_comma=False",
    "--criterion variance": 'criterion="variance"',
    "--engine polars": 'engine="polars"',
    "--engine duckdb": 'engine="duckdb"',
}


def flag(name: str) -> str:
    """Marks an option in a message. Errors, warnings and `for_caller` spell it out."""
    return f"{_OPEN}{name}{_CLOSE}"


def flag_of(keyword: str) -> str:
    return flag("--" + keyword.replace("_", "-"))


def for_caller(message: str) -> str:
    """Returns the message with each marked option named as the caller would write it."""
    spelled, *marked = message.split(_OPEN)
    for piece in marked:
        name, _, rest = piece.partition(_CLOSE)
        if not speaks_of_flags:
            name = _KEYWORDS.get(name) or name.removeprefix("--").replace("-", "_") + "="
        spelled += name + rest
    return spelled


class StreamsplitError(Exception):
    """The base of every error this library raises."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(masked(for_caller(a)) if isinstance(a, str) else a for a in args))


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


class RequirementError(StreamsplitError):
    """A new model does not meet what was required of it. It is here as `model`."""

    def __init__(self, failures: list[str], model: Any = None) -> None:
        super().__init__(f"the model does not meet what is required: {'; '.join(failures[:5])}")
        self.failures = failures
        self.model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.failures, self.model)


class VerdictError(StreamsplitError):
    """The verdict of the command `check` is that the model fails."""


class StreamsplitWarning(UserWarning):
    """The answer stands, but the data may not be what the user thinks."""


class ChanceWarning(StreamsplitWarning):
    """Chance alone could give the answer. The estimators leave that to cross-validation."""


class WholeWeightsWarning(ChanceWarning):
    """Weights are whole, and so may be counts, which would prove more."""


class LeakWarning(StreamsplitWarning):
    """A feature tells the target so well that it may have been recorded after it."""


def warn(message: str, category: type[StreamsplitWarning] = StreamsplitWarning) -> None:
    """Issues a warning that points at the line that called this library."""
    package = os.path.dirname(__file__) + os.sep
    frame = sys._getframe()
    level = 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith(package)
        or frame.f_globals.get("__name__") in ("contextlib", "functools")
    ):
        frame = frame.f_back
        level = level + 1
    warnings.warn(masked(for_caller(message)), category, stacklevel=level)


def first_line(error: BaseException) -> str:
    """Returns an engine's message without its query listing and stack."""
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
