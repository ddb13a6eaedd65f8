"""Counts with no search: the target in each group, and the aggregate of one feature."""

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from streamsplit.display.outcomes import Group
from streamsplit.errors import UsageError, flag
from streamsplit.keywords import public
from streamsplit.options import CountOptions, Names, PathLike, Settings, Unit
from streamsplit.runtime.files import check_raw_csv, stream_format
from streamsplit.search.criteria import check_unit, criterion_named
from streamsplit.search.request import Lines, Value
from streamsplit.sources.protection import check_output
from streamsplit.summary.impurity import MEASURES, Impurity, ImpurityTable
from streamsplit.table.crosstab import stream_totals
from streamsplit.table.opening import open_table
from streamsplit.table.population import count_population, slot_tallies

if TYPE_CHECKING:
    import polars as pl

WEIGHT = "weight"


@public
def impurity_table(
    source: Any,
    target: str,
    by: Names = (),
    *,
    criterion: Literal["variance"] | None = None,
    unit: Unit = "bits",
    **options: Unpack[CountOptions],
) -> ImpurityTable:
    """Returns class counts and the three impurities, overall or for each group, sorted by group.

    With criterion="variance", the mean and the variance of a numeric target.
    """
    settings = Settings.of(options)
    chosen = criterion_named(criterion, unit)
    if criterion is not None and not chosen.numeric:
        raise UsageError(
            "all three impurities of classes are always given; only "
            f"{flag('--criterion variance')} changes that"
        )
    check_unit(chosen)
    with open_table(
        source, settings, target, (), by=by, numeric=chosen.numeric, finds_entity=False
    ) as opened:
        population = count_population(opened)
        tallies = slot_tallies(population)
    if chosen.numeric:
        measures = {"variance": [(tally.std or 0.0) ** 2 for tally in tallies]}
    else:
        measures = {
            name: criterion_named(name, unit).impurity(population.totals).tolist()
            for name in MEASURES
        }
    return ImpurityTable(
        Impurity(
            tally,
            population.group(slot) or Group(),
            population.outcome,
            **{n: m[slot] for n, m in measures.items()},
        )
        for slot, tally in enumerate(tallies)
        if tally.rows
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


@public
def class_counts(
    source: Any,
    feature: str,
    target: str,
    *,
    by: Names = (),
    weight_name: str = WEIGHT,
    output: PathLike | None = None,
    raw_csv: bool = False,
    **options: Unpack[CountOptions],
) -> "pl.DataFrame | None":
    """Returns a sorted row for each feature value and class, with its count in `weight`.

    Searching these rows with `count="weight"` gives what searching the raw rows would. With
    `output` they stream to that Parquet or CSV file instead of being returned.
    """
    settings = Settings.of(options)
    import polars as pl

    from streamsplit.engines.polars.carriers import restored
    from streamsplit.runtime.frame_files import Write, write_frames

    if output is not None:
        stream_format(output)
        check_output(output, source)
    check_raw_csv(raw_csv, None if output is None else stream_format(output))
    with open_table(
        source, settings, target, [feature], by=by, exported=True, finds_entity=False
    ) as opened:
        opened.features[0].check_usable()
        columns = list(dict.fromkeys([*opened.by, *opened.features, opened.target]))
        names = [column.name for column in columns]
        if weight_name.casefold() in map(str.casefold, names):
            raise UsageError(
                f"a column is named {weight_name!r}; name the counts with {flag('--weight-name')}"
            )
        are_integers = not opened.weight or count_population(opened).weighing.gives_integers

        def produce(write: Write) -> None:
            def named(lines: Lines) -> None:
                totals = pl.Series(weight_name, lines.sums[0])
                fields = [restored(c, key) for c, key in zip(columns, lines.keys, strict=True)]
                fields.append(totals.cast(pl.Int64 if are_integers else pl.Float64))
                frame = pl.DataFrame(fields)
                write(frame if lines.sums.all() else frame.filter(totals > 0))

            stream_totals(opened.engine, list(map(Value, columns)), opened.weight, named)

        return write_frames(produce, output, opened.workspace, raw_csv)
