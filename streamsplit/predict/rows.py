"""Adds a model's columns to each row of a source."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streamsplit.databases.spark.dialect import DIALECT as SPARK_SQL
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, UsageError, flag, warn
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import Names, PathLike, Settings
from streamsplit.predict.columns import NewColumn
from streamsplit.predict.matching import columns_of, matched
from streamsplit.predict.scoring_query import ScoringQuery
from streamsplit.predict.unseen import UnseenRows, warn_of_unseen
from streamsplit.runtime import monitor
from streamsplit.runtime.files import check_raw_csv, stream_format, whole_file
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, is_a, is_spark
from streamsplit.sources.protection import check_output
from streamsplit.table.opening import find_columns, open_source
from streamsplit.values.text import unused_name
from streamsplit.values.types import Column

if TYPE_CHECKING:
    import polars as pl


def predict(
    added: Sequence[NewColumn],
    unseen_rows: list[UnseenRows],
    fit_info: FitInfo,
    source: Any,
    output: PathLike | None,
    settings: Settings,
    raw_csv: bool,
    keep: Names = (),
    as_query: bool = False,
) -> Any:
    """Adds columns to the source's rows, and returns them or writes them to `output`.

    With `as_query` no row is fetched, and a `ScoringQuery` comes back.
    """
    as_text = output is not None and stream_format(output) == "csv"
    check_raw_csv(raw_csv, "csv" if as_text else None)
    check_output(output, source)
    is_polars = is_a(source, "polars", "DataFrame", "LazyFrame")
    is_frame = (
        is_polars
        or is_a(source, "pandas", "DataFrame")
        or is_a(source, "pyarrow", "Table", "RecordBatch")
        or is_spark(source, "DataFrame")
    )
    in_place = is_frame and output is None and not (settings.where or settings.query or keep)
    settings = settings.with_na(fit_info.na)
    if in_place:
        # The rows never leave their frame, so no engine has a part to play.
        settings.refuse(["memory_limit", "threads"], "cannot bind a frame that is only added to")
        settings = replace(settings, engine="auto")
    routes = list({id(route): route for column in added for route in column.routes}.values())
    expected = next((column.name for column in columns_of(routes)), None)
    with open_source(source, settings, expected) as (opened, workspace):
        if as_query and not opened.relation:
            raise UsageError(f"{flag('--format')} sql needs a source that is a table in a database")
        kept = find_columns(opened, keep) or list(range(len(opened.names)))
        read = list(map(opened.as_written, kept)) if as_text else kept
        copied = frozenset(() if in_place or as_query else read)
        needs = Needs(
            tuple(copied),
            categorical=frozenset(find_columns(opened, settings.categorical)),
            text=copied if as_text else frozenset(),
            copied=copied,
            exported=not as_query,
        )
        unseen_routes = [unseen.route for unseen in unseen_rows]
        engine, _, restated = matched(opened, [*routes, *unseen_routes], needs, settings.na)
        warn_of_unseen(engine, unseen_rows, restated[len(routes) :], settings.query)
        by_old = dict(zip(map(id, routes), restated, strict=False))
        # In ClickHouse a new column would hide a feature of its name.
        taken = [
            *(opened.names[i] for i in kept),
            *(column.name for column in columns_of(restated)),
        ]
        added = _renamed([c.on_routes(lambda r: by_old[id(r)]) for c in added], taken)
        if as_query and opened.relation:
            names = [opened.names[index] for index in kept]
            return ScoringQuery(opened.relation, names, added, engine.dialect)
        if in_place and is_spark(source, "DataFrame"):
            return source.selectExpr(
                "*", *(f"{c.sql(SPARK_SQL)} AS {SPARK_SQL.quote(c.name)}" for c in added)
            )
        if in_place and is_a(source, "polars", "LazyFrame"):
            return source.with_columns(column.expr() for column in added)
        if in_place:
            return _attach(source, _new_columns(engine, added, workspace, len(source)))
        by_index = {column.index: column for column in engine.columns}
        columns = [by_index[index] for index in read]
        if output is None or as_text or not (fields := opened.stored_fields()):
            return _copy(engine, columns, added, output, workspace, raw_csv)
        from streamsplit.sources.parquet.restoring import copy_with_types

        draft = workspace.path(".parquet")
        _copy(engine, columns, added, draft, workspace)
        with whole_file(output) as file:
            copy_with_types(str(draft), fields, file)
        return None


def _renamed(added: list[NewColumn], taken: Sequence[str]) -> list[NewColumn]:
    renamed: list[NewColumn] = []
    for column in added:
        name = unused_name(column.name, [*taken, *(other.name for other in renamed)])
        if name != column.name:
            warn(f"there is already a column named {column.name!r}; the new one is {name!r}")
        renamed.append(replace(column, name=name))
    return renamed


def _extender(
    kept: dict[str, str], added: list[NewColumn]
) -> "Callable[[pl.LazyFrame], pl.LazyFrame]":
    """Returns what adds the new columns to some rows. Columns with one route share its work.

    `kept` gives the name of each alias that stays.
    """
    import polars as pl

    from streamsplit.predict.parts import part_of

    routes = {id(route): route for column in added for route in column.routes}
    parts = {f"part {number}": part_of(route) for number, route in routes.items()}
    new = [c.of_parts(lambda route: pl.col(f"part {id(route)}")).alias(c.name) for c in added]
    old = [pl.col(alias).alias(name) for alias, name in kept.items()]
    return lambda rows: rows.with_columns(**parts).select(*old, *new)


def _new_columns(
    engine: Engine, added: list[NewColumn], workspace: Workspace, rows: int
) -> "pl.DataFrame":
    import polars as pl

    frames = [pl.DataFrame([column.empty() for column in added])]
    extended = _extender({}, added)
    if rows:
        engine.export(
            engine.columns,
            lambda batch: frames.append(extended(batch.lazy()).collect()),
        )
    return pl.concat(frames)


def _copy(
    engine: Engine,
    columns: Sequence[Column],
    added: list[NewColumn],
    output: PathLike | None,
    workspace: Workspace,
    raw_csv: bool = False,
) -> "pl.DataFrame | None":
    import polars as pl

    from streamsplit.engines.polars.engine import PolarsEngine
    from streamsplit.runtime.frame_files import Write, sink_parquet, write_frames

    kept: dict[str, str] = {}
    for column in columns:
        # A CSV header may repeat a name, which a frame cannot.
        taken = [*kept.values(), *(other.name for other in engine.columns)]
        kept[column.alias] = (
            unused_name(column.name, taken) if column.name in kept.values() else column.name
        )
    extended = _extender(kept, added)
    if isinstance(engine, PolarsEngine) and output and stream_format(output) == "parquet":
        if engine.known_rows == 0:
            raise DataError("no rows")
        with (
            monitor.doing("scoring rows"),
            monitor.running("polars: write rows"),
            whole_file(output) as file,
        ):
            sink_parquet(pl.concat(extended(piece.frame) for piece in engine.pieces), file)
            workspace.check_unchanged()
        return None

    def produce(write: Write) -> None:
        engine.export(engine.columns, lambda batch: write(extended(batch.lazy()).collect()))

    return write_frames(produce, output, workspace, raw_csv)


def _attach(source: Any, added: "pl.DataFrame") -> Any:
    if is_a(source, "polars", "DataFrame"):
        return source.with_columns(added)
    if is_a(source, "pandas", "DataFrame"):
        return source.assign(**{column.name: column.to_numpy() for column in added})
    for column in added:
        source = source.append_column(column.name, column.rechunk().to_arrow())
    return source
