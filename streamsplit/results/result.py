"""What every result can do: show itself, and turn into JSON, a frame or a file."""

import json
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from streamsplit.errors import UsageError
from streamsplit.options import PathLike
from streamsplit.results.view import View
from streamsplit.values.dialects import Dialect, dialect_named

if TYPE_CHECKING:
    import polars as pl

_ROWS_IN_A_REPR = 40


class Result(ABC):
    @abstractmethod
    def _json(self) -> Any: ...

    @abstractmethod
    def _view(self, most: int | None = None) -> View:
        """With at least the first `most` rows."""

    @abstractmethod
    def to_polars(self) -> "pl.DataFrame":
        """A flat table of the result."""

    def to_json(self) -> str:
        """Strict JSON, as `--format json` prints it."""
        return json.dumps(self._json(), allow_nan=False, indent=2)

    def save(self, path: PathLike) -> None:
        """Writes the file whole or not at all. Its extension picks the format."""
        from streamsplit.runtime.files import format_of, write_file

        write_file(path, self._render(format_of(path)))

    def _render(self, form: str) -> bytes:
        from streamsplit.runtime.files import frame_bytes

        if form in ("csv", "parquet"):
            return frame_bytes(self.to_polars(), form)
        text = self._text(form)
        return f"{text}\n".encode() if text else b""

    def _text(self, form: str) -> str:
        if form not in ("table", "json"):
            raise UsageError(f"this result has no {form} form")
        return self.to_json() if form == "json" else str(self)

    def _short_view(self) -> View:
        view = self._view(_ROWS_IN_A_REPR + 1)
        if len(view.rows) > _ROWS_IN_A_REPR:
            view.rows = view.rows[:_ROWS_IN_A_REPR]
            view.below.append("... and more rows; print() or to_polars() gives them all")
        return view

    def __str__(self) -> str:
        return self._view().text()

    def __repr__(self) -> str:
        return self._short_view().text()

    def _repr_html_(self) -> str:
        return self._short_view().html()


def chosen_dialect(name: str | None, default: Dialect) -> Dialect:
    return dialect_named(name) if name else default


def check_choice(name: str, value: str, known: tuple[str, ...]) -> None:
    if value not in known:
        raise UsageError(f"unknown {name} {value!r}; choose from {', '.join(known)}")
