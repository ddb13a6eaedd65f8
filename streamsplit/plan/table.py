"""Opens a source for one call, and finds the columns that the call names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from streamsplit import limits
from streamsplit.engines.protocol import Carried, Engine
from streamsplit.errors import DataError, EngineError, StreamsplitError, UsageError
from streamsplit.options import Names, Settings, as_names
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source, find_column
from streamsplit.sources.resolve import resolve
from streamsplit.values.dialects import Dialect, dialect_named
from streamsplit.values.types import NUMBERS, Array, Column

Sample = tuple[Carried, list[Array]]


@dataclass
class Table:
    engine: Engine
    settings: Settings
    workspace: Workspace
    dialect: Dialect
    target: Column
    features: list[Column]
    by: tuple[Column, ...]
    weight: Column | None
    categorical: frozenset[int]
    _last_sample: dict[tuple[Column, ...], Sample] = field(default_factory=dict)

    def has_order(self, column: Column) -> bool:
        """Whether it is split at a threshold, and not by categories."""
        return column.type.ordered and column.index not in self.categorical

    def sample(self, columns: Sequence[Column], rows: int) -> Sample:
        if tuple(columns) not in self._last_sample:
            drawn = self.engine.sample(self.target, columns, self.engine.budget.sample, rows)
            self._last_sample = {tuple(columns): drawn}
        return self._last_sample[tuple(columns)]


def flaw(column: Column) -> str | None:
    """Why a column can be no feature, target or group, whatever its values."""
    if column.type.family == "nested":
        return "is nested, or of a type that cannot be compared"
    return column.problem


def check_usable(column: Column) -> None:
    if flaw(column):
        raise DataError(f"column {column.name!r} {flaw(column)}")


def ordered_feature(table: Table, who_needs: str) -> Column:
    [column] = table.features
    check_usable(column)
    if not table.has_order(column) and column.type.family != "null":
        raise UsageError(
            f"{who_needs} numbers, dates or times, but {column.name!r} holds categories; "
            "best can split those"
        )
    return column


@contextmanager
def open_source(
    source: Any, settings: Settings, expected: str | None
) -> Iterator[tuple[Source, Workspace]]:
    try:
        with Workspace(settings.memory_limit, settings.threads, settings.temp_dir) as workspace:
            try:
                yield resolve(source, settings, workspace, expected), workspace
            except StreamsplitError:
                # A file that is being rewritten explains whatever else went wrong.
                workspace.check_unchanged()
                raise
            workspace.check_unchanged()
    except BrokenPipeError:
        raise
    except OSError as error:
        place = (
            f": {error.filename}" if error.filename else " (for temporary files, set --temp-dir)"
        )
        raise EngineError(f"{error.strerror or error}{place}") from error


@contextmanager
def open_table(
    source: Any,
    settings: Settings,
    target: str,
    features: Names | None,
    exclude: Names = (),
    by: Names = (),
    exported: bool = False,
) -> Iterator[Table]:
    """With no `features`, every column that has no other part to play is one."""
    dialect = dialect_named(settings.dialect) if settings.dialect else None
    with open_source(source, settings, str(target)) as (opened, workspace):

        def find(names: Names | None) -> list[int]:
            return list(dict.fromkeys(find_column(opened.names, name) for name in as_names(names)))

        [label], groups, weights = find([target]), find(by), find(settings.weight)
        taken = {label, *weights, *find(exclude)}
        named = find(features)
        if label in named + groups:
            raise UsageError(
                f"{opened.names[label]!r} is the target; it can be no feature or group"
            )
        if features is None:
            chosen = [i for i in range(len(opened.names)) if i not in taken]
        else:
            chosen = sorted(set(named) - set(find(exclude)))
        if len(chosen) > limits.FEATURES:
            raise UsageError(
                f"there are {len(chosen):,} features and the limit is {limits.FEATURES:,}; "
                "choose some with -x"
            )
        categorical = frozenset(find(settings.categorical))
        engine = opened.open(
            Needs(
                tuple(sorted({label, *chosen, *groups, *weights})),
                compared=frozenset({label, *chosen, *groups}),
                categorical=categorical,
                exported=exported,
            )
        )
        columns = {column.index: column for column in engine.columns}
        for index in (label, *groups, *weights):
            check_usable(columns[index])
        weight = columns[weights[0]] if weights else None
        if weight and weight.type.family not in (*NUMBERS, "boolean", "null"):
            raise DataError(f"the weight {weight.name!r} must be a number, but it is {weight.type}")
        yield Table(
            engine,
            settings,
            workspace,
            dialect or engine.dialect,
            columns[label],
            [columns[index] for index in chosen],
            tuple(columns[index] for index in groups),
            weight,
            categorical,
        )
