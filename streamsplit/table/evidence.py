"""Opens a source with the columns that say how much its rows prove: weight, count and entity."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from streamsplit.engines.protocol import Engine
from streamsplit.errors import UsageError, flag
from streamsplit.sources.base import Needs, Source, find_column
from streamsplit.sources.choice import reader_of
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.entities import Entities
from streamsplit.table.identifiers import identifiers_among, is_named_like_one
from streamsplit.values.public import with_na
from streamsplit.values.types import NUMBERS, Cause, Column


@dataclass(frozen=True)
class EntityQuestion:
    """What a call knows of its entity before any row is read. Columns are given by position."""

    given: int | None = None
    suspects: Sequence[int] = ()
    """The columns whose names say that they are identifiers."""
    is_open: bool = False
    """Whether an identifier that repeats becomes the entity."""
    are_confirmed: bool = False
    """Whether the suspects are known to be identifiers."""

    @staticmethod
    def of(opened: Source, entity: str | None, taken: Collection[int]) -> "EntityQuestion":
        """Reads the user's `entity`. `taken` are the columns that have another part to play."""
        suspects = [
            index
            for index, name in enumerate(opened.names)
            if index not in taken and is_named_like_one(name)
        ]
        try:
            given = find_column(opened.names, entity) if entity else None
        except UsageError as error:
            raise UsageError(f"{flag('--entity')}: {error}") from None
        return EntityQuestion(given, suspects, is_open=entity is None)

    def added_to(self, needs: Needs) -> Needs:
        wanted = {*(self.suspects if self.is_open else ()), self.given} - {None, *needs.columns}
        further = frozenset(index for index in wanted if index is not None)
        return replace(needs, columns=tuple(sorted({*needs.columns, *further})), entities=further)

    def answer(
        self, engine: Engine, na: Sequence[str], is_counted: bool
    ) -> tuple[list[Column], Entities]:
        """Looks at the rows. Returns the identifiers, and what may be the entity."""
        reader = reader_of(engine)
        columns = {column.index: with_na(column, na) for column in reader.columns}
        suspects = [columns[index] for index in self.suspects if index in columns]
        identifiers = suspects if self.are_confirmed else identifiers_among(reader, suspects)
        if self.given is None:
            return identifiers, Entities(reader, identifiers * self.is_open, False, is_counted)
        entity = columns[self.given]
        if not (entity.problem and entity.problem.cause is Cause.UNREADABLE):
            entity.check_usable()
        return identifiers, Entities(reader, [entity], True, is_counted)


def settle_share(
    opened: Source,
    needs: Needs,
    question: EntityQuestion,
    target: int,
    weight: int | None,
    *,
    numeric: bool | None,
    is_counted: bool,
    na: Sequence[str],
) -> EntityQuestion:
    """If a share is held out, finds the entity in all the rows, so that each stays on one side."""
    whole = opened.unshared(needs)
    if whole is None:
        return question
    columns = {column.index: with_na(column, na) for column in whole.columns}
    by_weight = None if weight is None else columns[weight]
    if by_weight and by_weight.type.family not in NUMBERS:
        by_weight = None
    identifiers, entities = question.answer(whole, na, is_counted)
    entity = entities.candidates[0] if entities.is_settled else None
    if entities.candidates and not entity and not columns[target].flaw:
        is_number = numeric is not False and columns[target].type.family in NUMBERS
        request = target_request(columns[target], by_weight, 0.0 if is_number else None)
        rows = (
            whole.known_rows or count_crosstab(whole, CrosstabRequest(keys=[], most=1)).rows.sum()
        )
        sample = entities.sample(request, float(rows), labelled=True)
        entity = sample.column if sample else None
    opened.share_by(entity, by_weight if is_counted else None)
    found = [column.index for column in identifiers]
    return EntityQuestion(entity.index if entity else None, found, are_confirmed=True)


def target_request(target: Column, weight: Column | None, centre: float | None) -> CrosstabRequest:
    """Returns what to count for each entity: its classes or, given a `centre`, its numbers."""
    return CrosstabRequest(
        keys=[target],
        most=0,
        weight=weight,
        measured=[] if centre is None else [target],
        centres=[] if centre is None else [centre],
        last_key_is_flag=centre is not None,
    )
