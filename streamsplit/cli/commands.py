"""The commands. Each is a thin call to one function, and imports it only when it runs."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import click

import streamsplit
from streamsplit import options as choices
from streamsplit.cli import flags
from streamsplit.cli.flags import OUTPUT, TRUST, choice, flag
from streamsplit.databases import registry
from streamsplit.errors import RequirementError, UsageError

if TYPE_CHECKING:
    from streamsplit.cli.output import Output

Paths = tuple[str, ...]
_JOBS = {
    "Find a split": ("best", "rank", "curve", "judge"),
    "Explain, or decide": ("tree", "compare", "cutoff"),
    "Build a scorecard": ("bins", "woe", "scorecard"),
    "Use a saved model": ("show", "predict", "check"),
    "Count": ("impurity", "counts"),
}
_VALUES = tuple(dict.fromkeys(v for own in get_args(choices.ModelValue) for v in get_args(own)))


def _print_version(context: click.Context, parameter: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        from streamsplit.engines.compiled import has_kernel

        counting = "the compiled kernel" if has_kernel() else "GROUP BY (no compiled kernel)"
        click.echo(f"streamsplit, version {streamsplit.__version__}\ncounting with {counting}")
        context.exit()


class _Commands(click.Group):
    """Its help lists the commands by job."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, names in _JOBS.items():
            texts = {name: self.commands[name].get_short_help_str(90) for name in names}
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), text) for name, text in texts.items()])


@click.group(
    cls=_Commands,
    help="Find exact splits, trees, cut-offs and scorecards on data of any size.\n\n"
    "A SOURCE is a file, pattern or folder of Parquet, CSV, TSV, JSON Lines or Excel; - for CSV on "
    "standard input; an s3:// URL; a Delta folder or an Iceberg *.metadata.json; or, with --table "
    f"or --query, {registry.files_in_words()}, or a URL: {registry.urls_in_words()}.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  streamsplit best data.parquet -x score -y label",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version, and what does the counting.",
)
def cli() -> None:
    pass


def command(example: str, *decorators: flags.Decorator) -> Callable[[Callable[..., None]], Any]:
    return flags.together(
        cli.command(cls=flags.Command, epilog=f"\b\nExample:\n  {example}"), *decorators
    )


def _call(function: Callable[..., Any], source: Paths, options: dict[str, Any], **more: Any) -> Any:
    from streamsplit.cli.running import running

    with running(source, options):
        return function(list(source), **options, **more)


def _output(reads: Paths, options: dict[str, Any], has_sql: bool = True) -> "Output":
    from streamsplit.cli.output import Output

    return Output(reads, options, has_sql)


def _write_bins(
    model: Any, output: "Output", value: choices.ModelValue | None, options: dict[str, Any]
) -> None:
    from streamsplit.table.vetting import warn_of_guessed_event

    # The table names the event. Elsewhere a wrong one shows only in the sign of each WoE.
    if output.form != "table" and options["positive"] is None and len(model.classes) == 2:
        warn_of_guessed_event(model.basis.outcome)
    output.write_model(model, value, None)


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
    choice(
        "--criterion",
        among=choices.CriterionName,
        help="Repeatable",
        default="entropy",
        multiple=True,
    ),
    flag("--all", is_flag=True, help="Every threshold, however many; streams to CSV or Parquet."),
    *(flags.unit, flags.searching, flags.output("table", "json", "csv"), flags.plot, flags.reading),
)
def curve(source: Paths, **options: Any) -> None:
    """Impurity and gain at each threshold."""
    output = _output(source, options, has_sql=False)
    options["criterion"] = options["criterion"] or "entropy"
    if options["all"] and output.can_stream:
        if output.picture:
            _call(streamsplit.gain_curve, source, options | {"all": False}).plot(output.picture)
        _call(streamsplit.gain_curve, source, options, output=output.path)
    else:
        output.write(_call(streamsplit.gain_curve, source, options))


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
    output = _output(source, options, has_sql=False)
    output.write(_call(streamsplit.impurity_table, source, options))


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

    output = _output(source, options, has_sql=False)
    if output.can_stream:
        _call(streamsplit.class_counts, source, options, output=output.path, raw_csv=output.raw_csv)
        return
    with Workspace(temp_dir=options["temp_dir"]) as workspace:
        path = str(workspace.path(".parquet"))
        _call(streamsplit.class_counts, source, options, output=path)
        from streamsplit.summary.counts import CountsFile

        output.write(CountsFile(path))


@command(
    "streamsplit bins data.parquet -x score -y label --max-bins 5",
    *(flags.sources, flags.feature, flags.target),
    choice(
        "--method", among=choices.Method, help="How to cut", default="mdl, or optimal with --trend"
    ),
    *(flags.binning, flags.validating, flags.categorical, flags.value(choices.BinValue, "bin")),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def bins(source: Paths, value: choices.ModelValue | None, **options: Any) -> None:
    """Bins of one feature, with WoE and IV."""
    output = _output(source, options)
    _write_bins(_call(streamsplit.find_bins, source, options), output, value, options)


@command(
    "streamsplit woe data.parquet -y label --min-iv 0.1 -o bins.json",
    *(flags.sources, flags.target, flags.features),
    choice("--method", among=choices.Method, help="How to cut", default="optimal"),
    flag("--min-iv", type=float, metavar="X", help="Weaker features are listed, but not applied."),
    *(flags.binning, flags.validating, flags.categorical, flags.value(choices.BinValue, "woe")),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def woe(source: Paths, value: choices.ModelValue | None, **options: Any) -> None:
    """Every feature binned for a scorecard, best IV first.

    Each bin holds at least 5% of the rows, unless --min-leaf says otherwise.
    """
    output = _output(source, options)
    _write_bins(_call(streamsplit.bin_features, source, options), output, value, options)


@command(
    "streamsplit scorecard data.parquet -y label --holdout 20% -o scorecard.json",
    *(flags.sources, flags.target, flags.features, flags.scoring),
    choice("--method", among=choices.Method, help="How to cut", default="optimal"),
    *(flags.binning, flags.validating, flags.categorical, flags.value(choices.ScoreValue, "score")),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def scorecard(source: Paths, value: choices.ModelValue | None, **options: Any) -> None:
    """Whole points for each bin, and one score."""
    output = _output((*source, *filter(None, [options["bins"]])), options)
    output.write_model(_call(streamsplit.fit_scorecard, source, options), value, None)


@command(
    "streamsplit cutoff data.parquet -x score -y label --min-precision 0.9",
    *(
        flags.sources,
        flags.feature,
        flags.target,
        flags.by,
        flags.alerting,
        flags.validating,
        flags.categorical,
    ),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def cutoff(source: Paths, by: Paths, **options: Any) -> None:
    """Where to set an alert, given costs or limits."""
    output = _output(source, options)
    if by:
        output.write(_call(streamsplit.find_cutoffs, source, options, by=by))
    else:
        output.write(_call(streamsplit.find_cutoff, source, options))


@command(
    "streamsplit tree data.parquet -y label --max-depth 2 -o tree.json",
    *(flags.sources, flags.target, flags.features),
    flag("--max-depth", type=int, default=3, show_default=True, metavar="N"),
    flag("--max-leaves", type=int, metavar="N", help="The best splits are taken first."),
    flag("--min-gain", type=float, default=0.0, metavar="G", help="The least gain worth a split."),
    flags.validating,
    flag("--prune", is_flag=True, help="Choose its size on the held-out rows.", section=TRUST),
    *(flags.splitting, flags.categorical, flags.value(choices.TreeValue, "prediction")),
    flag(
        "--positive",
        metavar="CLASS",
        help="For --value share.  [default: the last class]",
        section=OUTPUT,
    ),
    *(flags.output("table", "json", "csv", "sql", "rules", "words"), flags.plot, flags.reading),
)
def tree(
    source: Paths, value: choices.ModelValue | None, positive: str | None, **options: Any
) -> None:
    """A greedy tree of exact splits."""
    output = _output(source, options)
    output.write_model(_call(streamsplit.grow_tree, source, options), value, positive)


@command(
    "streamsplit compare visits.parquet -y bought --between week",
    *(flags.sources, flags.target),
    flags.once(
        "--between", required=True, metavar="COL", help="The column that has the two sides."
    ),
    *(flags.sides, flags.features, flags.positive),
    flag("--max-depth", type=int, default=3, show_default=True, metavar="N"),
    flag("--max-leaves", type=int, metavar="N", help="The surest splits are taken first."),
    flag(
        "--min-leaf",
        metavar="N",
        help="The least rows, or weight, in a segment; or a share, as in 5%.  [default: 100 rows]",
    ),
    flag(
        "--alpha",
        type=float,
        default=0.05,
        metavar="P",
        help="About the chance of a split where no segment differs.  [default: 0.05]",
        section=TRUST,
    ),
    *(flags.weight, flags.strategy, flags.dialect, flags.validating, flags.categorical),
    flags.value(choices.CompareValue, "difference"),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def compare(source: Paths, value: choices.ModelValue | None, **options: Any) -> None:
    """The segments that explain a difference between periods or arms."""
    output = _output(source, options)
    output.write_model(_call(streamsplit.compare, source, options), value, None)


@command(
    "streamsplit show tree.json --format sql --dialect postgres",
    flags.model,
    flags.value(_VALUES, "the model's usual"),
    flag(
        "--positive",
        metavar="CLASS",
        help="For --value share.  [default: the last class]",
        section=OUTPUT,
    ),
    *(flags.dialect, flags.output("table", "json", "csv", "sql", "rules", "words"), flags.plot),
)
def show(
    model_file: str,
    value: choices.ModelValue | None,
    positive: str | None,
    dialect: str | None,
    **options: Any,
) -> None:
    """A saved model as a table, SQL or a picture."""
    output = _output((model_file,), options)
    output.write_model(streamsplit.load(model_file, dialect), value, positive)


@command(
    "streamsplit predict tree.json data.parquet -o scored.parquet",
    *(flags.model, flags.sources),
    flags.value(choices.BinValue, "woe", help="What bins add"),
    flag(
        "--reasons",
        type=int,
        metavar="N",
        help="For a scorecard: the features that cost each row most points.",
        section=OUTPUT,
    ),
    flag(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="Parquet or CSV, here or on S3; or a database.  [default: CSV on standard output]",
        section=OUTPUT,
    ),
    flags.output_table,
    flag(
        "--keep",
        multiple=True,
        metavar="COL",
        help="Pass only these columns through; repeatable.",
        section=OUTPUT,
    ),
    choice(
        "--format",
        among=("sql",),
        help="On a database, the SELECT and not its rows",
        section=OUTPUT,
    ),
    flags.raw_csv,
    flags.reading,
)
def predict(model_file: str, source: Paths, **options: Any) -> None:
    """Each row with what a saved model says of it."""
    from streamsplit.sources.protection import check_output

    model = streamsplit.load(model_file)
    if not options["output_table"]:
        check_output(options["output"], model_file)
    _call(model.predict, source, options)


@command(
    "streamsplit check tree.json data.parquet --by month --require 'auc >= 0.7'",
    *(flags.model, flags.sources, flags.by, flags.weight, flags.categorical, flags.sides),
    flag(
        "--max-psi",
        type=float,
        metavar="X",
        help="Exit with status 3 if any PSI is above this.",
        section=TRUST,
    ),
    flags.require,
    *(flags.output("table", "json", "csv"), flags.plot, flags.reading),
)
def check(model_file: str, source: Paths, max_psi: float | None, **options: Any) -> None:
    """Whether a saved model still holds on other data."""
    from streamsplit.check.requirements import judged_by_psi

    choices.check_number("max_psi", max_psi, 0)
    output = _output((*source, model_file), options, has_sql=False)
    model = streamsplit.load(model_file)
    sides = {name: given for name in ("baseline", "other") if (given := options.pop(name))}
    if sides and not isinstance(model, streamsplit.Comparison):
        raise UsageError("--baseline and --other are for a saved comparison")
    checks = _call(model.check, source, options, **sides)
    if max_psi is not None:
        checks = judged_by_psi(checks, max_psi)
    output.write(checks)
    if checks.failures:
        raise RequirementError(checks.failures)
