"""Sends each row of a source down a tree."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, warn
from streamsplit.models.tree import Tree
from streamsplit.options import PathLike, Settings, SourceOptions
from streamsplit.plan.table import check_usable, open_source
from streamsplit.results.frames import unused_name
from streamsplit.runtime.files import Write, check_output, stream_format, write_frames
from streamsplit.sources.base import Needs, Source, find_column
from streamsplit.sources.frames import is_a
from streamsplit.sources.resolve import is_spark
from streamsplit.values.conditions import Condition, Fork, Route
from streamsplit.values.dialects import SPARK
from streamsplit.values.polars import by_alias, by_name, pick, slot_of
from streamsplit.values.types import NUMBERS, Column, ValueType


def predict(tree: Tree, source: Any, output: PathLike | None, options: Mapping[str, Any]) -> Any:
    settings = Settings.of(options, SourceOptions)
    as_text = output is not None and stream_format(output) == "csv"
    check_output(output, source)
    is_frame = (
        is_a(source, "polars", "DataFrame", "LazyFrame")
        or is_a(source, "pandas", "DataFrame")
        or is_a(source, "pyarrow", "Table", "RecordBatch")
        or is_spark(source, "DataFrame")
    )
    in_place = is_frame and output is None and not settings.where
    if in_place:
        settings = Settings()
    with open_source(source, settings, next(iter(tree.features), None)) as (opened, workspace):
        engine, route = _open(tree, opened, in_place, as_text)
        added = _leaf_columns(tree, opened.names)
        if in_place and is_spark(source, "DataFrame"):
            return _spark_frame(tree, source, route, added)
        if in_place and isinstance(source, pl.DataFrame | pl.LazyFrame):
            return source.with_columns(
                pick(values, slot_of(route, by_name)).alias(values.name) for values in added
            )
        names = [] if in_place else _distinct([column.name for column in engine.columns])

        def produce(write: Write) -> None:
            def extend(frame: pl.DataFrame) -> None:
                leaf = frame.with_columns(leaf=slot_of(route, by_alias))["leaf"]
                kept = [column.alias(name) for column, name in zip(frame, names, strict=False)]
                write(pl.DataFrame(kept + [values.gather(leaf) for values in added]))

            engine.export(engine.columns, extend)

        if in_place and not len(source):
            result: Any = pl.DataFrame(added).clear()
        else:
            result = write_frames(produce, output, workspace)
    return _attach(source, result) if in_place else result


def _open(tree: Tree, opened: Source, features_only: bool, as_text: bool) -> tuple[Engine, Route]:
    """An engine over the rows, and the tree's route in terms of its columns."""
    places = {column: find_column(opened.names, column.name) for column in tree._columns()}
    features = frozenset(places.values())
    copied = frozenset(() if features_only else range(len(opened.names))) - features
    # Codes such as 007 must stay the text that the tree knows; yes and no match in any case.
    words = {
        places[test.column]
        for _, path in tree.root._walk()
        for test in path[-1:]
        if test.column.type.textual and not {*(test.among or ()), *test.not_among} <= {"yes", "no"}
    }
    engine = opened.open(
        Needs(
            tuple(sorted(features | copied)) or (0,),
            compared=features,
            categorical=frozenset(index for column, index in places.items() if column.type.textual),
            text=frozenset(words) | (copied if as_text else frozenset()),
            copied=copied,
            exported=True,
        )
    )
    found = {column.index: column for column in engine.columns}
    for trained, index in places.items():
        check_usable(found[index])
        if not _comparable(trained.type, found[index].type):
            raise DataError(
                f"column {trained.name!r} is {found[index].type} here, but the tree was grown on "
                f"{trained.type}; cast it"
            )
    return engine, _rebound(tree.root._route(), {column: found[i] for column, i in places.items()})


def _comparable(trained: ValueType, given: ValueType) -> bool:
    kinds = {trained.family, given.family}
    if given.family == "null" or kinds <= {*NUMBERS} or kinds <= {"text", "label"}:
        return True
    return kinds == {"boolean", "integer"} or (len(kinds) == 1 and trained.zoned == given.zoned)


def _rebound(route: Route, columns: dict[Column, Column]) -> Route:
    def moved(test: Condition) -> Condition:
        column = columns[test.column]
        if test.column.type.family == "boolean" != column.type.family:
            among: Any = test.among and tuple(map(int, test.among))
            test = replace(test, among=among, not_among=tuple(map(int, test.not_among)))
        return replace(test, column=column)

    if not isinstance(route, Fork):
        return route
    return Fork(tuple((moved(test), _rebound(onward, columns)) for test, onward in route.branches))


def _leaf_columns(tree: Tree, taken: Sequence[str]) -> list[pl.Series]:
    """The columns to add, with one value for each leaf."""
    shares = [
        pl.Series(f"share_{text}", [leaf.counts[k] / leaf.rows for leaf in tree.leaves])
        for k, text in enumerate(tree._classes.texts)
    ]
    added: list[pl.Series] = []
    for values in (
        pl.Series("leaf", range(len(tree.leaves)), pl.Int32),
        tree._predictions(),
        *shares,
    ):
        name = unused_name(values.name, [*taken, *(other.name for other in added)])
        if name != values.name:
            warn(f"there is already a column named {values.name!r}; the new one is {name!r}")
        added.append(values.alias(name))
    return added


def _distinct(names: list[str]) -> list[str]:
    """A CSV header may repeat a name, which a frame cannot."""
    for position, name in enumerate(names):
        if name in names[:position]:
            names[position] = unused_name(name, names)
    return names


def _attach(source: Any, added: pl.DataFrame) -> Any:
    if is_a(source, "pandas", "DataFrame"):
        return source.assign(**{column.name: column.to_numpy() for column in added})
    for column in added:
        source = source.append_column(column.name, column.rechunk().to_arrow())
    return source


def _spark_frame(tree: Tree, frame: Any, route: Route, added: list[pl.Series]) -> Any:
    """The rows stay on the cluster."""
    classes = tree._classes
    labels = [
        SPARK.literal(classes.column.type, classes.plains[leaf._winner]) for leaf in tree.leaves
    ]
    outcomes = [
        list(map(str, added[0])),
        labels,
        *(list(map(SPARK.double, share)) for share in added[2:]),
    ]
    cases = (
        f"{SPARK.case(route, spelled.__getitem__)} AS {SPARK.quote(values.name)}"
        for spelled, values in zip(outcomes, added, strict=True)
    )
    return frame.selectExpr("*", *cases)
