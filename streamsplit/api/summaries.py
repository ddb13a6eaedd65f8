"""Counts with no search: the classes of each group, and the aggregate of one feature."""

from typing import TYPE_CHECKING, Any, Unpack, overload

from streamsplit.engines.protocol import WEIGHT
from streamsplit.errors import UsageError
from streamsplit.options import CountOptions, Names, PathLike, Settings
from streamsplit.plan.population import count_population
from streamsplit.plan.table import check_usable, open_table
from streamsplit.results.classes import Group
from streamsplit.results.impurity import MEASURES, Impurity, ImpurityTable
from streamsplit.runtime.files import Write, check_output, stream_format, write_frames
from streamsplit.search.criteria import Criterion

if TYPE_CHECKING:
    import polars as pl


def impurity_table(
    source: Any, target: str, by: Names = (), *, unit: str = "bits", **options: Unpack[CountOptions]
) -> ImpurityTable:
    """Class counts and the three impurities, overall or for each group, sorted by group."""
    criteria = [Criterion(name, unit) for name in MEASURES]
    with open_table(source, Settings.of(options, CountOptions), target, (), by=by) as table:
        population = count_population(table)
    totals = population.totals
    assert totals is not None
    entropy, gini, errors = (criterion.impurity(totals).tolist() for criterion in criteria)
    classes = population.classes
    return ImpurityTable(
        Impurity(
            counts,
            entropy[slot],
            gini[slot],
            errors[slot],
            population.group(slot) or Group(),
            classes,
        )
        for slot, counts in enumerate(population.weights(totals.T).tolist())
        if any(counts)
    )


@overload
def class_counts(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names = (),
    weight_name: str = WEIGHT,
    output: None = None,
    **options: Unpack[CountOptions],
) -> "pl.DataFrame": ...


@overload
def class_counts(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names = (),
    weight_name: str = WEIGHT,
    output: PathLike,
    **options: Unpack[CountOptions],
) -> None: ...


def class_counts(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names = (),
    weight_name: str = WEIGHT,
    output: PathLike | None = None,
    **options: Unpack[CountOptions],
) -> "pl.DataFrame | None":
    """One sorted row for each feature value and class, with its count in the column `weight`.

    Searching these rows with `weight="weight"` gives what searching the raw rows would. With
    `output` they stream to that Parquet or CSV file instead of being returned.
    """
    import polars as pl

    if output is not None:
        stream_format(output)
        check_output(output, source)
    settings = Settings.of(options, CountOptions)
    with open_table(source, settings, target, [feature], by=by, exported=True) as table:
        check_usable(table.features[0])
        columns = list(dict.fromkeys([*table.by, *table.features, table.target]))
        names = [column.name for column in columns]
        if weight_name.casefold() in map(str.casefold, names):
            raise UsageError(
                f"a column is named {weight_name!r}; name the counts with --weight-name"
            )
        counted = count_population(table).weights(0.0).dtype.kind if table.weight else "i"

        def produce(write: Write) -> None:
            def named(frame: pl.DataFrame) -> None:
                frame = frame.filter(pl.col(WEIGHT) > 0)
                frame = frame.cast({WEIGHT: pl.Int64 if counted == "i" else pl.Float64})
                frame.columns = [*names, weight_name]
                write(frame)

            table.engine.export(columns, named, table.weight or True)

        return write_frames(produce, output, table.workspace)
