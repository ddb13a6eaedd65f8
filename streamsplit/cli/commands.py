"""The commands. Each is a thin call to one function, and imports it only when it runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import streamsplit
from streamsplit.cli import flags
from streamsplit.options import CRITERIA

if TYPE_CHECKING:
    from streamsplit.cli.output import Output

Paths = tuple[str, ...]


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  streamsplit best data.parquet -x score -y label",
)
@click.version_option(streamsplit.__version__, prog_name="streamsplit")
def cli() -> None:
    """Find the exact best decision-tree question on data of any size.

    A SOURCE is a file, glob or folder of Parquet, CSV, TSV or JSON Lines; - for CSV on standard
    input; an s3:// URL; or, with --table or --query, a .duckdb or .sqlite file, postgresql://... or
    sc://...
    """


def command(example: str, *decorators: flags.Decorator) -> Callable[[Callable[..., None]], Any]:
    return flags.together(cli.command(epilog=f"\b\nExample:\n  {example}"), *decorators)


def _call(function: Callable[..., Any], source: Paths, options: dict[str, Any], **more: Any) -> Any:
    from streamsplit.cli.running import running

    with running(source, options):
        return function(list(source), **options, **more)


def _output(source: Paths, options: dict[str, Any], has_sql: bool = True) -> "Output":
    from streamsplit.cli.output import Output

    return Output(source, options, has_sql)


@command(
    "streamsplit best data.parquet -x score -y label --by region",
    *(flags.sources, flags.feature, flags.target, flags.by, flags.splitting, flags.categorical),
    *(flags.output("table", "json", "csv", "sql"), flags.reading),
)
def best(source: Paths, by: Paths, **options: Any) -> None:
    """The best question about one feature."""
    output = _output(source, options)
    if by:
        output.write(_call(streamsplit.best_splits, source, options, by=by))
    else:
        output.write(_call(streamsplit.best_split, source, options))


@command("echo 8 1 0 2 0 3 0 4 1 5 0 6 1 7 1 8 1 | streamsplit judge")
def judge() -> None:
    """The best threshold, in programming-judge format.

    Reads n, then n pairs of integers x and y, with y 0 or 1. Prints the threshold and its
    information gain in bits, or - if all x are equal.
    """
    from streamsplit.sources.judge import read_judge

    split = streamsplit.best_split(read_judge(sys.stdin.buffer.read()), "x", "y")
    print(f"{split.threshold} {split.gain:.9f}" if split else "-")


@command(
    "streamsplit rank data.parquet -y label --exclude region",
    *(flags.sources, flags.target, flags.features, flags.splitting, flags.categorical),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def rank(source: Paths, **options: Any) -> None:
    """Each feature's best split, best first."""
    output = _output(source, options)
    output.write(_call(streamsplit.rank_features, source, options))


@command(
    "streamsplit curve data.parquet -x score -y label -o curve.csv",
    *(flags.sources, flags.feature, flags.target),
    click.option(
        "--criterion",
        type=click.Choice(CRITERIA),
        multiple=True,
        default=["entropy"],
        help="Repeatable.  [default: entropy]",
    ),
    click.option(
        "--all", is_flag=True, help="Every threshold, however many; streams to CSV or Parquet."
    ),
    *(flags.unit, flags.searching, flags.output("table", "json", "csv"), flags.plot, flags.reading),
)
def curve(source: Paths, **options: Any) -> None:
    """Impurity and gain at each threshold."""
    output = _output(source, options, has_sql=False)
    if options["all"] and output.can_stream:
        if output.picture:
            _call(streamsplit.gain_curve, source, options | {"all": False}).plot(output.picture)
        _call(streamsplit.gain_curve, source, options, output=output.path)
    else:
        output.write(_call(streamsplit.gain_curve, source, options))


@command(
    "streamsplit impurity data.parquet -y label --by region",
    *(flags.sources, flags.target, flags.by, flags.unit, flags.weight, flags.categorical),
    *(flags.output("table", "json", "csv"), flags.reading),
)
def impurity(source: Paths, **options: Any) -> None:
    """Class shares and the three impurities, for each group."""
    output = _output(source, options, has_sql=False)
    output.write(_call(streamsplit.impurity_table, source, options))


@command(
    "streamsplit counts data.parquet -x age -y label -o counts.parquet",
    *(flags.sources, flags.feature, flags.target, flags.by, flags.weight, flags.categorical),
    click.option(
        "--weight-name",
        default="weight",
        show_default=True,
        metavar="NAME",
        help="For the column of counts.",
    ),
    *(flags.output("table", "json", "csv"), flags.reading),
)
def counts(source: Paths, **options: Any) -> None:
    """The count of each feature value and class.

    Searching these with --weight weight gives what searching the raw rows would.
    """
    output = _output(source, options, has_sql=False)
    if output.can_stream:
        _call(streamsplit.class_counts, source, options, output=output.path)
        return
    with _scratch_file(options) as path:
        _call(streamsplit.class_counts, source, options, output=path)
        from streamsplit.results.rows import Rows

        output.write(Rows(path))


@contextmanager
def _scratch_file(options: dict[str, Any]) -> Iterator[str]:
    from streamsplit.runtime.workspace import Workspace

    with Workspace(temp_dir=options["temp_dir"]) as workspace:
        yield str(workspace.path(".parquet"))


@command(
    "streamsplit bins data.parquet -x score -y label --max-bins 5",
    *(flags.sources, flags.feature, flags.target),
    click.option(
        "--max-bins", type=int, metavar="N", help="Not counting the bin for missing values."
    ),
    click.option("--positive", metavar="CLASS", help="The event.  [default: the last class]"),
    click.option(
        "--value",
        type=click.Choice(["bin", "woe"]),
        help="What --format sql gives.  [default: bin]",
    ),
    *(
        flags.searching,
        flags.dialect,
        flags.output("table", "json", "csv", "sql"),
        flags.plot,
        flags.reading,
    ),
)
def bins(source: Paths, value: str | None, **options: Any) -> None:
    """Several cuts of one feature, with WoE and IV."""
    output = _output(source, options)
    output.write(_call(streamsplit.find_bins, source, options), value)


@command(
    "streamsplit tree data.parquet -y label --max-depth 2 -o tree.json",
    *(flags.sources, flags.target, flags.features),
    click.option("--max-depth", type=int, default=3, show_default=True, metavar="N"),
    click.option("--max-leaves", type=int, metavar="N", help="The best splits are taken first."),
    click.option(
        "--min-gain", type=float, default=0.0, metavar="G", help="The least gain worth a split."
    ),
    click.option(
        "--value",
        type=click.Choice(["prediction", "leaf"]),
        help="What --format sql gives.  [default: prediction]",
    ),
    *(
        flags.splitting,
        flags.categorical,
        flags.output("table", "json", "csv", "sql", "rules"),
        flags.plot,
        flags.reading,
    ),
)
def tree(source: Paths, value: str | None, **options: Any) -> None:
    """A greedy tree of exact splits."""
    output = _output(source, options)
    output.write(_call(streamsplit.grow_tree, source, options), value)


@command(
    "streamsplit predict tree.json data.parquet -o scored.parquet",
    *(click.argument("tree_file", metavar="TREE.json"), flags.sources),
    click.option(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="Parquet or CSV.  [default: CSV on standard output]",
    ),
    flags.reading,
)
def predict(tree_file: str, source: Paths, **options: Any) -> None:
    """Each row with its leaf, class and class shares."""
    from streamsplit.runtime.files import check_output

    loaded = streamsplit.Tree.load(tree_file)
    check_output(options["output"], tree_file)
    _call(loaded.predict, source, options)
