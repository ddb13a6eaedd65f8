"""What every source offers, and how users' names find its columns."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from streamsplit.engines.protocol import Engine
from streamsplit.errors import StreamsplitError, UsageError, flag
from streamsplit.sources.queries import QueryEffect
from streamsplit.values.types import Column, Notation


@dataclass(frozen=True)
class Needs:
    """Which columns a call reads, by position. Only these are typed and checked."""

    columns: tuple[int, ...]
    features: frozenset[int] = frozenset()
    """Columns that are searched, and so worth a warning about how they were read."""
    labels: frozenset[int] = frozenset()
    """Classes and groups. They stay text where numbers would merge spellings or lose a zero."""
    categorical: frozenset[int] = frozenset()
    """Like `labels`, and they may also hold both numbers and words."""
    codes: frozenset[int] = frozenset()
    """Columns to leave as text though they look like numbers, with NA and the like as missing."""
    text: frozenset[int] = frozenset()
    """Columns to leave as text, whatever they look like."""
    copied: frozenset[int] = frozenset()
    """Columns that only pass through to an output file, where 007 must not become 7."""
    in_sql: frozenset[int] = frozenset()
    """Columns that the user's SQL names. It may compare a month, such as 2011-11, with text."""
    keeps_empty_rows: bool = False
    """Whether a line with no text is a row of missing values, and not spacing."""
    padded: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """For some text columns, the cells to leave untrimmed, as a model knows them so."""
    notations: Mapping[int, Notation] = field(default_factory=dict)
    """How a model's own file wrote some columns. That reading comes first, if it fits."""
    entities: frozenset[int] = frozenset()
    """Columns that are read only in case they are the entity."""
    exported: bool = False
    """Whether values go into a frame or file, which needs one type for a whole column."""
    sorts_all: bool = False
    """Whether every distinct value is going to be sorted."""
    searches: Literal["one", "many"] | None = None
    """Whether the call searches for cuts, and whether one search or count will follow another."""
    whole_rows: bool = False
    """Whether each scan reads all the columns together. Such work takes too few to repay a copy."""
    why_engine: str = "it was asked for"
    """The reason to log if the settings name an engine, as one source may do for another."""

    @property
    def width(self) -> int:
        """How many columns the work itself is about."""
        return len(self.columns) - len(self.entities)


class Source(ABC):
    """A table whose column names are known, and whose rows are not yet read."""

    names: Sequence[str]
    relation: str | None = None
    """On a database that counts: the SELECT of its rows, as the database's own SQL."""
    database: str | None = None
    """The name of the listed database that holds its rows, whichever engine counts them."""
    query: QueryEffect | None = None
    """What `--query` did to its columns, if one was given."""

    @abstractmethod
    def open(self, needs: Needs) -> Engine:
        """Opens the table on an engine, whose `columns` include every needed one."""

    def as_written(self, index: int) -> int:
        """Returns the index under which `open` gives a column's cells as a text file has them."""
        return index

    def stored_fields(self) -> dict[str, Any]:
        """Returns the Arrow field of each column whose type an engine would change."""
        return {}

    def held_out(self) -> "Source":
        """Returns the rows that `--holdout` keeps from this source."""
        raise NotImplementedError

    def unshared(self, needs: Needs) -> Engine | None:
        """Opens the rows of both sides, if a share is to be held out and `share_by` must follow."""
        return None

    def share_by(self, entity: Column | None, count: Column | None) -> None:
        """Keeps each entity on one side of a held-out share, and parts the rows of a count."""
        raise NotImplementedError

    def blame(self, error: StreamsplitError) -> StreamsplitError:
        """Returns the same error or, if the source can tell where it lay, a better one."""
        return error


def is_a(value: object, module: str, *names: str) -> bool:
    """Recognises a library's object without importing the library."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in names))


def is_spark(value: object, *names: str) -> bool:
    return type(value).__module__.startswith("pyspark.") and type(value).__name__ in names


def find_column(names: Sequence[str], wanted: object) -> int:
    """Finds a column by its exact name or, if only one matches, in any case."""
    name = str(wanted)
    for same in (str, lambda text: text.strip().casefold()):
        found = [i for i, other in enumerate(names) if same(other) == same(name)]
        if len(found) == 1:
            return found[0]
        if found:
            listed = " and ".join(f"{names[i]!r} (column {i + 1})" for i in found)
            raise UsageError(f"the name {name!r} is ambiguous: it matches {listed}")
    message = f"no column named {name!r}; {suggest(name, names)}"
    if re.fullmatch(r"c\d+", name):
        message += f" (add {flag('--no-header')} if the file has no header line)"
    raise UsageError(message)


def suggest(name: str, known: Sequence[str]) -> str:
    import difflib

    near = difflib.get_close_matches(name, known, n=3, cutoff=0.5)
    listed = ", ".join(map(repr, known[:20])) + (
        f" and {len(known) - 20} more" if len(known) > 20 else ""
    )
    advice = f"did you mean {' or '.join(map(repr, near))}? " if near else ""
    return f"{advice}there are {listed}" if known else "there are none"


def mentioned(names: Sequence[str], where: str | None) -> list[int]:
    """Returns the columns that a filter might use. Naming too many costs only time."""
    if not where:
        return []
    text = where.casefold().replace('""', '"').replace("``", "`")
    return [
        i
        for i, name in enumerate(names)
        if name and re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", text)
    ]


def to_read(names: Sequence[str], needs: Needs, where: str | None) -> list[int]:
    in_filter = mentioned(names, where)
    folded = [names[i].casefold() for i in in_filter]
    if len(set(folded)) < len(folded):
        twin = next(name for name in folded if folded.count(name) > 1)
        raise UsageError(f"SQL cannot tell the columns named {twin!r} apart; rename one")
    return sorted({*needs.columns, *in_filter})
