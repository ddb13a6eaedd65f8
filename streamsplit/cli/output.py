"""Where a command's result goes, and in what form."""

import inspect
import os
import sys
from collections.abc import Sequence
from typing import Any

from streamsplit.display.result import Result, terminal_width
from streamsplit.display.view import wrapped
from streamsplit.errors import UsageError, warn
from streamsplit.runtime.files import STDOUT, format_of, write_file
from streamsplit.sources.protection import check_output


class Output:
    """Made before the work starts, so that a wrong call fails at once."""

    def __init__(
        self, sources: Sequence[str], options: dict[str, Any], has_sql: bool = True
    ) -> None:
        """Takes its flags out of the options."""
        self.path: str = options.pop("output") or STDOUT
        self.picture: str | None = options.pop("plot", None)
        form = options.pop("form")
        if self.path != STDOUT and (not form or self.path.lower().endswith((".parquet", ".pq"))):
            by_name = format_of(self.path, None if has_sql else ("json", "csv", "parquet", "table"))
            if form:
                raise UsageError(f"{self.path} is Parquet by its name; leave out --format")
            form = by_name
        self.form: str = form or "table"
        for path in (self.path, self.picture):
            check_output(path, list(sources))
        if self.picture:
            from streamsplit.display.canvas import picture_format

            picture_format(self.picture)

    @property
    def can_stream(self) -> bool:
        named = self.path == STDOUT or self.path.lower().endswith((".csv", ".parquet", ".pq"))
        return named and self.form in ("csv", "parquet")

    def write(self, result: Result, **sql_options: str | None) -> None:
        """`sql_options` are keywords of the result's `to_sql`."""
        anything: Any = result
        given = {name: value for name, value in sql_options.items() if value is not None}
        for name in given:
            if name not in inspect.signature(anything.to_sql).parameters:
                raise UsageError(f"--{name} does not apply to this model")
            if self.form != "sql":
                warn(f"--{name} changes only the SQL; add --format sql")
        is_for_a_person = self.path == STDOUT and self.form in ("table", "words")
        if self.form == "sql" and given:
            content = f"{anything.to_sql(**given)}\n".encode()
        else:
            content = (
                f"{_fitted(result, self.form)}\n".encode()
                if is_for_a_person
                else result.render(self.form)
            )
        if self.picture:
            anything.plot(self.picture)
        if not content:
            print("streamsplit: there is no answer, so there is no SQL", file=sys.stderr)
        if is_for_a_person:
            # Users' text in it is harmless already, and its bold type must get through.
            sys.stdout.buffer.write(content)
        else:
            write_file(self.path, content)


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
