"""Where a command's result goes, and in what form."""

import sys
from collections.abc import Sequence
from typing import Any

from streamsplit.errors import UsageError
from streamsplit.results.result import Result
from streamsplit.runtime.files import STDOUT, check_output, format_of, write_file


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
            by_name = format_of(self.path, ("json", "csv", "parquet", "table", *["sql"] * has_sql))
            if form:
                raise UsageError(f"{self.path} is Parquet by its name; leave out --format")
            form = by_name
        self.form: str = form or "table"
        for path in (self.path, self.picture):
            check_output(path, list(sources))
        if self.picture:
            from streamsplit.results.plots import picture_format

            picture_format(self.picture)

    @property
    def can_stream(self) -> bool:
        named = self.path == STDOUT or self.path.lower().endswith((".csv", ".parquet", ".pq"))
        return named and self.form in ("csv", "parquet")

    def write(self, result: Result, sql_value: str | None = None) -> None:
        """`sql_value` is what a CASE expression should give."""
        anything: Any = result
        if self.picture:
            anything.plot(self.picture)
        if self.form == "sql" and sql_value:
            write_file(self.path, f"{anything.to_sql(value=sql_value)}\n".encode())
        elif self.path == STDOUT and self.form == "table" and sys.stdout.isatty():
            result._view().print_styled()
        else:
            content = result._render(self.form)
            if not content:
                print("streamsplit: there is no split, so there is no SQL", file=sys.stderr)
            write_file(self.path, content)
