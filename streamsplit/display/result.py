"""What every result can do: show itself, and turn into JSON, a frame or a file."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, SupportsIndex, TypeVar, overload

from streamsplit.display.report import Section, page
from streamsplit.display.view import View
from streamsplit.errors import RequirementError, UsageError
from streamsplit.options import IfExists, PathLike
from streamsplit.origin import Origin
from streamsplit.runtime.files import STDOUT, check_raw_csv, format_of, write_file

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROWS_IN_A_REPR = 40
_LONG_JSON = 200_000
# A cut of integers is whole on one night, and a half on the next.
_ENDS = ("threshold", "lower", "upper", "above", "at_most")


def terminal_width() -> int:
    """Returns the terminal's width; 0 if the output goes elsewhere and COLUMNS is not set."""
    return shutil.get_terminal_size((0, 0)).columns


def write_answer(path: Any, content: bytes) -> None:
    """Writes a rendered result, but never empties a file for want of one."""
    if not content and path != STDOUT:
        raise RequirementError([f"there is no answer, so there is no SQL to write to {path}"])
    write_file(path, content)


class Result(ABC):
    """What a public function returns."""

    origins: tuple[Origin, ...] = ()
    optional_columns: frozenset[str] = frozenset()
    """The columns of `to_polars` that are left out of a table which lacks them."""

    def remember_call(self, arguments: Mapping[str, Any], origins: Sequence[Origin]) -> None:
        """Keeps what it needs of the public call that made it."""
        if origins:
            # Some results are frozen.
            vars(self)["origins"] = tuple(origins)

    @abstractmethod
    def _json(self) -> Any: ...

    @abstractmethod
    def view(self, most: int | None = None) -> View:
        """Returns the result as a table of text, with at least the first `most` rows."""

    @abstractmethod
    def to_polars(self) -> "pl.DataFrame":
        """Returns a flat table of the result."""

    def to_pandas(self) -> "pd.DataFrame":
        """Returns the table of `to_polars`, for pandas."""
        try:
            return self.to_polars().to_pandas()
        except ImportError as error:
            raise UsageError(
                "to_pandas() needs two packages: pip install pandas pyarrow"
            ) from error

    def to_json(self) -> str:
        """Returns strict JSON, as `--format json` prints it."""
        fields = self._json()
        text = json.dumps(fields, allow_nan=False)
        if len(text) < _LONG_JSON:
            return json.dumps(fields, indent=2)
        # With an indent Python's encoder is ten times slower, which for long text repays an import.
        import msgspec

        return msgspec.json.format(text, indent=2)

    def pieces(self) -> Iterator["pl.DataFrame"]:
        """Yields the rows of `to_polars` for a table, in types that do not vary between runs."""
        import polars as pl

        from streamsplit.values.types import EXACT_IN_DOUBLE

        rows = self.to_polars()
        ends = [column for column in rows if column.name in _ENDS and column.dtype == pl.Int64]
        yield rows.with_columns(
            column.cast(pl.Float64)
            for column in ends
            if column.is_between(-EXACT_IN_DOUBLE, EXACT_IN_DOUBLE).all()
        )

    def save(
        self,
        path: Any,
        *,
        raw_csv: bool = False,
        output_table: str | None = None,
        if_exists: IfExists | None = None,
        replace_where: str | None = None,
    ) -> None:
        """Writes a file or an S3 object, whole or not at all. Its extension picks the format.

        With `output_table`, `path` is a database, and the rows of `to_polars` go to that table.
        """
        from streamsplit.sinks.destination import Destination

        self.check_worth_saving()
        if destination := Destination.of(path, output_table, if_exists, replace_where):
            check_raw_csv(raw_csv, None)
            destination.write_frames(self.pieces(), self.origins, self.optional_columns)
            return
        check_raw_csv(raw_csv, format_of(path))
        write_answer(path, self.render(format_of(path), raw_csv))

    def check_worth_saving(self) -> None:  # noqa: B027 (most results always are)
        """Raises `RequirementError` if it must not replace what an earlier run saved."""

    def render(self, form: str, raw_csv: bool = False) -> bytes:
        if form in ("csv", "parquet"):
            from streamsplit.runtime.frame_files import frame_bytes

            return frame_bytes(self.to_polars(), form, raw_csv)
        text = self._text(form)
        return f"{text}\n".encode() if text else b""

    def _text(self, form: str) -> str:
        if form == "html":
            return page(self._title(), self._sections(), self._terms())
        if form not in ("table", "json"):
            raise UsageError(f"this result has no {form} form")
        return self.to_json() if form == "json" else self.view().text()

    def _title(self) -> str:
        """Returns the title of the HTML report."""
        return type(self).__name__

    def _terms(self) -> dict[str, str]:
        """Explains words that its HTML report may use."""
        return {}

    def _sections(self) -> Sequence[Section]:
        return [Section("Result", self.view())]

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


class PlottedResult(Result):
    """A result that has a picture."""

    @abstractmethod
    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the picture, on `ax` if one is given, and also saves it to `path`."""

    def _sections(self) -> Sequence[Section]:
        return [*super()._sections(), Section("In a picture", plot=self.plot)]


class _Entry(Protocol):
    """What a `ResultList` holds."""

    def to_dict(self) -> dict[str, Any]: ...


Entry = TypeVar("Entry", bound=_Entry)
Value = TypeVar("Value")


class ResultList(Result, list[Entry]):
    """A result that is a list. A slice of it is of the same kind."""

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Entry: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    def __getitem__(self, key: SupportsIndex | str | slice) -> Entry | Self:
        if isinstance(key, str):
            return entry_named(key, {self._name_of(entry): entry for entry in self})
        if isinstance(key, slice):
            # Unlike a copy, this costs no more than the slice is long.
            fewer = list.__new__(type(self))
            fewer.extend(super().__getitem__(key))
            fewer.origins = self.origins
            return fewer
        return super().__getitem__(key)

    @abstractmethod
    def _name_of(self, entry: Entry) -> str:
        """Returns the text by which an entry is found, as in `ranking["age"]`."""

    def to_dicts(self) -> list[dict[str, Any]]:
        """Returns the entries of `--format json`."""
        return [entry.to_dict() for entry in self]

    def _json(self) -> Any:
        return self.to_dicts()


def entry_named(name: str, entries: Mapping[str, Value]) -> Value:
    """Returns the entry of exactly this name or, if only one matches, in any case."""
    alike = [known for known in entries if known.casefold() == name.casefold()]
    if name not in entries and len(alike) != 1:
        raise KeyError(f"{name!r} is not among {', '.join(map(repr, list(entries)[:20]))}")
    return entries[name if name in entries else alike[0]]
