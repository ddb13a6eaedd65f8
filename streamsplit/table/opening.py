"""Opens a source for one call, and finds the columns that the call names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from streamsplit import limits
from streamsplit.databases.dialects import chosen_dialect, dialect_named
from streamsplit.engines.protocol import Engine
from streamsplit.engines.sql.engine import SqlEngine
from streamsplit.errors import DataError, EngineError, StreamsplitError, UsageError, flag, warn
from streamsplit.options import Names, Settings, as_names
from streamsplit.runtime import monitor
from streamsplit.runtime.workspace import Workspace
from streamsplit.search.request import Carried
from streamsplit.sources.base import Needs, Source, find_column
from streamsplit.sources.choice import set_aside
from streamsplit.sources.resolve import resolve
from streamsplit.table.entities import Entities
from streamsplit.table.evidence import EntityQuestion, settle_share
from streamsplit.table.identifiers import IDENTIFIER
from streamsplit.values.dialects import Dialect
from streamsplit.values.public import with_na
from streamsplit.values.types import NUMBERS, Array, Column, Problem

# Features in one sample: 8 MB of it.
SAMPLED_FEATURES = 32
_VALUES_WORTH_A_COPY = 2_000_000
Sample = tuple[Carried, list[Array]]
# What pandas and R call the row numbers that they save with a table.
_ROW_NUMBERS = re.compile(r"__index_level_\d+__|row\.names")


@dataclass
class Table:
    """A source that is open on an engine, and the part that each column plays in a call."""

    source: Source
    engine: Engine
    settings: Settings
    workspace: Workspace
    dialect: Dialect
    target: Column
    numeric: bool
    """Whether the target is a number, and not classes."""
    features: list[Column]
    by: tuple[Column, ...]
    weight: Column | None
    """The weight or the count."""
    amounts: dict[str, Column]
    """Further columns of numbers, such as costs, by the name that the call gave."""
    entities: Entities
    many_rounds: bool = False
    """Whether one search will follow another."""
    lists_unreadable: bool = False
    """Whether the answer lists a feature that cannot be read, where a model would lack it."""
    spare: Sequence[Column] = ()
    """Columns with no part to play, which only `reader_of(engine)` may be asked about."""
    _last_sample: dict[tuple[Column, ...], Sample] = field(default_factory=dict)

    @property
    def is_counted(self) -> bool:
        return self.entities.is_counted

    def check_readable(self, column: Column, problem: Problem | None) -> None:
        """Refuses to go on without a feature that has only to be mended."""
        if problem and problem.hides_values and not self.lists_unreadable:
            way_out = f"; to do without it, give it to {flag('--exclude')}"
            raise DataError(f"{problem.error(column)}{way_out * (len(self.features) > 1)}")

    def sample(self, columns: Sequence[Column], rows: int) -> Sample:
        if tuple(columns) not in self._last_sample:
            drawn = self.engine.sample(self.target, columns, self.engine.budget.sample, rows)
            self._last_sample = {tuple(columns): drawn}
        return self._last_sample[tuple(columns)]

    def estimated_rows(self, columns: Sequence[Column]) -> int | None:
        """Estimates the rows. If only a scan can tell, the one that samples `columns` does."""
        engine = self.engine
        if engine.known_rows is None and isinstance(engine, SqlEngine) and engine.random:
            drawn = engine.sample_and_estimate(self.target, columns, engine.budget.sample)
            self._last_sample = {tuple(columns): drawn}
        return engine.known_rows

    def advise_copying(self, rows: int) -> None:
        """Advises a copy if a row store would work out many features anew in every round."""
        is_row_store = isinstance(self.engine, SqlEngine) and self.engine.stores_rows
        is_heavy = len(self.features) > 2 and rows * len(self.features) >= _VALUES_WORTH_A_COPY
        if is_row_store and is_heavy and self.many_rounds:
            warn(
                f"this takes many scans of {rows:,} rows; {flag('--engine polars')} copies the "
                "columns once, which is several times less work for the database"
            )

    def ordered_feature(self, who_needs: str) -> Column:
        [column] = self.features
        column.check_usable()
        if not column.has_order and column.type.family != "null":
            raise UsageError(
                f"{who_needs} numbers, dates or times, but {column.name!r} holds categories; best "
                "and bins can split those (if a word stands for missing, give it to "
                f"{flag('--na')})"
            )
        return column


@contextmanager
def open_source(
    source: Any, settings: Settings, expected: str | None, labels: Sequence[str] = ()
) -> Iterator[tuple[Source, Workspace]]:
    try:
        with (
            monitor.metered(),
            Workspace(settings.memory_limit, settings.threads, settings.temp_dir) as workspace,
        ):
            opened = None
            try:
                opened = resolve(source, settings, workspace, expected, labels)
                yield opened, workspace
            except StreamsplitError as error:
                # A file that is being rewritten explains whatever else went wrong.
                workspace.check_unchanged()
                better = opened.blame(error) if opened else error
                if better is error:
                    raise
                raise better from error
            workspace.check_unchanged()
    except BrokenPipeError:
        raise
    except OSError as error:
        place = (
            f": {error.filename}"
            if error.filename
            else f" (for temporary files, set {flag('--temp-dir')})"
        )
        raise EngineError(f"{error.strerror or error}{place}") from error


def find_columns(opened: Source, names: Names | None) -> list[int]:
    return list(dict.fromkeys(find_column(opened.names, name) for name in as_names(names)))


def open_columns(
    opened: Source, needs: Needs, na: Sequence[str]
) -> tuple[Engine, dict[int, Column]]:
    """Returns the engine, and its columns by position with what the user said of them."""
    engine = opened.open(needs)
    redefined = opened.query.redefined if opened.query else ()
    return engine, {
        column.index: replace(
            with_na(column, na),
            categorical=column.categorical or column.index in needs.categorical,
            notation=replace(
                column.notation, from_query=column.name.casefold() in redefined or None
            ),
        )
        for column in engine.columns
    }


def default_dialect(opened: Source, engine: Engine) -> Dialect:
    """Returns the dialect of the source's database or, for files and frames, of the engine."""
    return dialect_named(opened.database or engine.dialect.name)


def no_rows(settings: Settings) -> str:
    if settings.holdout:
        return f"no rows are left beside {flag('--holdout')}"
    return f"no rows match {flag('--where')}" if settings.where else "no rows"


def check_numbers(role: str, column: Column) -> None:
    column.check_usable()
    if column.type.family not in (*NUMBERS, "boolean", "null"):
        raise DataError(f"the {role} {column.name!r} must be a number, but it is {column.type}")


@contextmanager
def open_table(
    source: Any,
    settings: Settings,
    target: str,
    features: Sequence[str] | None,
    *,
    exclude: Names = (),
    by: Names = (),
    numeric: bool | None = False,
    amounts: Sequence[str] = (),
    amount_role: str = "cost",
    exported: bool = False,
    many_rounds: bool = False,
    whole_rows: bool = False,
    finds_entity: bool = True,
    lists_unreadable: bool = False,
    spare: re.Pattern[str] | None = None,
) -> Iterator[Table]:
    """Opens a source on an engine, and settles the part that each column plays.

    With `features` None, every column that has no other part to play is one. With `numeric` None,
    the target's type decides whether it is a number or classes. `many_rounds` says that one search
    will follow another, so that the rows are best read once, unless each scan is of `whole_rows`.
    Without `finds_entity`, only a column that the user names is the entity. Unused columns whose
    names match `spare` are opened too.
    """
    asked_dialect = chosen_dialect(settings.dialect, dialect_named("duckdb"))
    label_names = [*map(str, as_names(by)), *([str(target)] if numeric is False else [])]
    with open_source(source, settings, str(target), label_names) as (opened, workspace):
        [label] = find_columns(opened, [target])
        groups = find_columns(opened, by)
        weights = find_columns(opened, settings.weight_or_count or None)
        excluded = find_columns(opened, exclude)
        named = find_columns(opened, features)
        if label in named + groups:
            raise UsageError(
                f"{opened.names[label]!r} is the target; it can be no feature or group"
            )
        further = {name: find_column(opened.names, name) for name in amounts}
        entity = settings.entity if finds_entity else settings.entity or ""
        question = EntityQuestion.of(opened, entity, {label, *groups, *weights, *further.values()})
        if question.given == label:
            raise UsageError(f"{opened.names[label]!r} is the target; it cannot be the entity")
        categorical = frozenset(find_columns(opened, settings.categorical))
        spared = categorical.union(named)
        if features is None:
            taken = {label, *weights, *{question.given} - spared}
            named = [i for i in range(len(opened.names)) if i not in taken]
        chosen = sorted(set(named) - set(excluded))
        if len(chosen) > limits.FEATURES:
            raise UsageError(
                f"there are {len(chosen):,} features and the limit is {limits.FEATURES:,}; choose "
                f"some with {flag('-x')}"
            )
        if numeric and label in categorical:
            raise UsageError(
                f"under {flag('--criterion variance')} the target is a number, not "
                f"{flag('--categorical')}"
            )
        # Groups, weights and costs take a crosstab before the search.
        is_repeated = many_rounds or groups or weights or further
        used = {label, *chosen, *groups, *weights, *further.values()}
        unused = {i for i, name in enumerate(opened.names) if spare and spare.search(name)} - used
        needs = Needs(
            tuple(sorted(used | unused)),
            features=frozenset(chosen) - (set(question.suspects) - spared),
            labels=frozenset([label, *groups] if numeric is False else groups),
            categorical=categorical,
            exported=exported,
            sorts_all=exported or settings.strategy == "full",
            searches=("many" if is_repeated else "one") if chosen else None,
            whole_rows=whole_rows,
        )
        needs = question.added_to(needs)
        is_counted = bool(settings.count)
        weight = weights[0] if weights else None
        question = settle_share(
            opened,
            needs,
            question,
            label,
            weight,
            numeric=numeric,
            is_counted=is_counted,
            na=settings.na,
        )
        engine, columns = open_columns(opened, needs, settings.na)
        identifiers, entities = question.answer(engine, settings.na, is_counted)
        left_out = {column.index for column in identifiers} - spared
        set_aside(engine, [columns[index] for index in left_out | needs.entities | unused])
        columns |= {index: replace(columns[index], problem=IDENTIFIER) for index in left_out}
        for index in (label, *groups):
            columns[index].check_usable()
        if numeric is None:
            numeric = columns[label].type.family in NUMBERS and label not in categorical
        for role, indices in (
            ("count" if is_counted else "weight", weights),
            (amount_role, further.values()),
            ("target", [label] if numeric else []),
        ):
            for index in indices:
                check_numbers(role, columns[index])
        if features is None:
            chosen = [index for index in chosen if not _is_row_number(columns[index])]
        table = Table(
            source=opened,
            engine=engine,
            settings=settings,
            workspace=workspace,
            dialect=asked_dialect if settings.dialect else default_dialect(opened, engine),
            target=columns[label],
            numeric=numeric,
            features=[columns[index] for index in chosen],
            by=tuple(columns[index] for index in groups),
            weight=columns[weights[0]] if weights else None,
            amounts={name: columns[index] for name, index in further.items()},
            entities=entities,
            many_rounds=many_rounds and not whole_rows,
            lists_unreadable=lists_unreadable,
            spare=[columns[index] for index in sorted(unused)],
        )
        for column in table.features:
            table.check_readable(column, column.problem)
        yield table


def _is_row_number(column: Column) -> bool:
    if column.is_unnamed and column.index == 0:
        return column.type.family == "integer"
    return bool(_ROW_NUMBERS.fullmatch(column.name)) and column.type.family in ("integer", "text")


def chosen_features(features: Names | None) -> tuple[str, ...] | None:
    if features is not None and not as_names(features):
        raise UsageError("the list of features is empty; leave it out to use every column")
    return None if features is None else as_names(features)
