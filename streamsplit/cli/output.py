"""Where a command's result goes, and in what form."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamsplit.display.result import PlottedResult, Result, terminal_width, write_answer
from streamsplit.display.view import wrapped
from streamsplit.errors import UsageError
from streamsplit.runtime.files import STDOUT, check_raw_csv, format_of
from streamsplit.sinks.destination import Destination, database_kind
from streamsplit.sources.protection import check_output

if TYPE_CHECKING:
    from streamsplit.model.contract import Model


class Output:
    """Made before the work starts, so that a wrong call fails at once."""

    def __init__(
        self, sources: Sequence[str], options: dict[str, Any], has_sql: bool = True
    ) -> None:
        """Takes its flags out of the options."""
        self.path: str = options.pop("output") or STDOUT
        self.table = Destination.of(
            self.path, *map(options.pop, ("output_table", "if_exists", "replace_where"))
        )
        self.picture: str | None = options.pop("plot", None)
        form = options.pop("form")
        if self.table:
            if form:
                raise UsageError("a table has no format; leave out --format")
            form = "database"
            read = [source for source in sources if database_kind(source)]
            self.table.check(read, map(options.get, ("table", "query", "where", "holdout")))
        elif self.path != STDOUT and (not form or self.path.lower().endswith((".parquet", ".pq"))):
            by_name = format_of(
                self.path, None if has_sql else ("json", "csv", "parquet", "table", "html")
            )
            if form:
                raise UsageError(f"{self.path} is Parquet by its name; leave out --format")
            form = by_name
        self.form: str = form or "table"
        self.raw_csv: bool = options.pop("raw_csv")
        check_raw_csv(self.raw_csv, self.form)
        for path in (None if self.table else self.path, self.picture):
            check_output(path, list(sources))
        if self.picture:
            from streamsplit.display.canvas import picture_format

            picture_format(self.picture)

    @property
    def can_stream(self) -> bool:
        named = self.path == STDOUT or self.path.lower().endswith((".csv", ".parquet", ".pq"))
        return named and self.form in ("csv", "parquet")

    def write(self, result: Result) -> None:
        is_for_a_person = self.path == STDOUT and self.form in ("table", "words")
        if self.path != STDOUT:
            result.check_worth_saving()
        if self.table:
            self._draw(result)
            self.table.write_frames(result.pieces(), optional=result.optional_columns)
        elif is_for_a_person:
            self.deliver(result, f"{_fitted(result, self.form)}\n".encode(), is_for_a_person)
        else:
            self.deliver(result, result.render(self.form, self.raw_csv))

    def write_model(self, model: "Model", value: str | None, positive: str | None) -> None:
        """`value` and `positive` choose what its SQL gives."""
        if value is None and positive is None:
            self.write(model)
            return
        # Made first, as this refuses what the model lacks.
        sql = model.to_sql(value=value, positive=positive)
        if self.form != "sql":
            option = "--value" if value else "--positive"
            raise UsageError(f"{option} changes only the SQL; add --format sql")
        self.deliver(model, f"{sql}\n".encode())

    def _draw(self, result: Result) -> None:
        if self.picture and isinstance(result, PlottedResult):
            result.plot(self.picture)

    def deliver(self, result: Result, content: bytes, is_for_a_person: bool = False) -> None:
        self._draw(result)
        if not content and self.path == STDOUT:
            print("streamsplit: there is no answer, so there is no SQL", file=sys.stderr)
        if is_for_a_person:
            # Users' text in it is harmless already, and its bold type must get through.
            sys.stdout.buffer.write(content)
        else:
            write_answer(self.path, content)


def _fitted(result: Result, form: str) -> str:
    width = terminal_width()
    if form == "table":
        is_styled = (
            sys.stdout.isatty()
            and not os.environ.get("NO_COLOR")
            and os.environ.get("TERM") != "dumb"
        )
        return result.view().text(width, styled=is_styled)
    lines = result.render(form).decode().splitlines()
    return "\n".join(part for line in lines for part in (wrapped(line, width) if width else [line]))
