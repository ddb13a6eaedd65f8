"""What every result can do: show itself, and turn into JSON, a frame or a file."""

import io
import json
import shutil
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from streamsplit.display.view import View
from streamsplit.errors import UsageError
from streamsplit.options import PathLike
from streamsplit.runtime.files import format_of, write_file

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_ROWS_IN_A_REPR = 40


def terminal_width() -> int:
    """0 if the output goes elsewhere and COLUMNS is not set."""
    return shutil.get_terminal_size((0, 0)).columns


class Result(ABC):
    @abstractmethod
    def _json(self) -> Any: ...

    @abstractmethod
    def view(self, most: int | None = None) -> View:
        """With at least the first `most` rows."""

    @abstractmethod
    def to_polars(self) -> "pl.DataFrame":
        """A flat table of the result."""

    def to_pandas(self) -> "pd.DataFrame":
        """The table of `to_polars`, for pandas."""
        try:
            return self.to_polars().to_pandas()
        except ImportError as error:
            raise UsageError(
                "to_pandas() needs two packages: pip install pandas pyarrow"
            ) from error

    def to_json(self) -> str:
        """Strict JSON, as `--format json` prints it."""
        # json.dumps would hold every token at once, which for many groups is hundreds of MB.
        json.dump(self._json(), text := io.StringIO(), allow_nan=False, indent=2)
        return text.getvalue()

    def save(self, path: PathLike) -> None:
        """Writes the file whole or not at all. Its extension picks the format."""
        write_file(path, self.render(format_of(path)))

    def render(self, form: str) -> bytes:
        if form in ("csv", "parquet"):
            from streamsplit.runtime.frame_files import frame_bytes

            return frame_bytes(self.to_polars(), form)
        text = self._text(form)
        return f"{text}\n".encode() if text else b""

    def _text(self, form: str) -> str:
        if form == "sql" and hasattr(self, "to_sql"):
            return str(self.to_sql())
        if form not in ("table", "json"):
            raise UsageError(f"this result has no {form} form")
        return self.to_json() if form == "json" else self.view().text()

    def _short_view(self) -> View:
        view = self.view(_ROWS_IN_A_REPR + 1)
        if len(view.rows) > _ROWS_IN_A_REPR:
            view.rows = view.rows[:_ROWS_IN_A_REPR]
            view.details = view.details[:_ROWS_IN_A_REPR]
            view.below.append("... and more rows; print() or to_polars() gives them all")
        return view

    def __str__(self) -> str:
        return self.view().text(terminal_width())

    def __repr__(self) -> str:
        return self._short_view().text(terminal_width())

    def _repr_html_(self) -> str:
        return self._short_view().html()
