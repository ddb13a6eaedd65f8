"""The commands `impurity` and `counts`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import OUTPUT, choice, flag


@command(
    "streamsplit impurity data.parquet -y label --by region",
    *(flags.sources, flags.target, flags.by),
    choice("--criterion", among=("variance",), help="For a numeric target"),
    *(
        flags.unit,
        flags.weight,
        flags.categorical,
        flags.output("table", "json", "csv"),
        flags.reading,
    ),
)
def impurity(source: Paths, **options: Any) -> None:
    """Class shares and impurities, or mean and variance."""
    output = output_of(source, options, has_sql=False)
    output.write(call(streamsplit.impurity_table, source, options))


@command(
    "streamsplit counts data.parquet -x age -y label -o counts.parquet",
    *(flags.sources, flags.feature, flags.target, flags.by, flags.weight, flags.categorical),
    flag(
        "--weight-name",
        default="weight",
        show_default=True,
        metavar="NAME",
        help="For the column of counts.",
        section=OUTPUT,
    ),
    *(flags.output("table", "json", "csv"), flags.reading),
)
def counts(source: Paths, **options: Any) -> None:
    """The count of each feature value and class.

    Searching these with --weight weight gives what searching the raw rows would.
    """
    from streamsplit.runtime.workspace import Workspace

    output = output_of(source, options, has_sql=False)
    if output.can_stream:
        call(streamsplit.class_counts, source, options, output=output.path, raw_csv=output.raw_csv)
        return
    with Workspace(temp_dir=options["temp_dir"]) as workspace:
        path = str(workspace.path(".parquet"))
        call(streamsplit.class_counts, source, options, output=path)
        from streamsplit.summary.counts import CountsFile

        output.write(CountsFile(path))
