"""Keeps a call from writing a table that its source reads."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from streamsplit.errors import UsageError
from streamsplit.sources.base import mentioned

if TYPE_CHECKING:
    from streamsplit.engines.sql.link import TableName
    from streamsplit.sinks.base import Sink


def refuse_source(sink: "Sink", name: "TableName", reading: Iterable[str | None]) -> None:
    """Refuses to write a table that the source reads.

    It goes by the words of the SQL and of the views behind it, so it may refuse more than it must.
    """
    views = sink.views()
    known = sink.tables()

    def behind(text: str) -> str:
        """Returns the text, with that of every view that it leads to."""
        waiting = views
        while found := set(mentioned([view for view, _ in waiting], text)):
            text = "\n".join([text, *(waiting[i][1] or "" for i in found)])
            waiting = [view for i, view in enumerate(waiting) if i not in found]
        return text

    read = behind("\n".join(filter(None, reading)))
    for schema, table in known:
        if table == name[-1] and schema.casefold() != name[0].casefold():
            # Named with its schema, it is plainly another table.
            other = r'["`]?\.["`]?'.join(map(re.escape, (schema, table)))
            read = re.sub(rf"(?i)(?<!\w){other}(?!\w)", " ", read)
    # Rows that are put in a view go to its tables.
    tables = [table[-1] for table in known]
    is_view = any(view == name[-1] for view, _ in views)
    written = [tables[i] for i in mentioned(tables, behind(name[-1]))] if is_view else []
    # Even a new table could hide the source's from later runs, or be refused in them.
    if mentioned([*written, name[-1]], read):
        raise UsageError(
            f"will not write to {name[-1]!r}: the source reads a table of that name, or its SQL "
            "has that word; choose another name"
        )
