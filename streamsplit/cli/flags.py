"""The flags that commands share. Each is the keyword of the same name in Python."""

from collections.abc import Callable
from typing import Any, get_args

import click

from streamsplit import options
from streamsplit.databases.registry import DATABASES

Decorator = Callable[[Any], Any]
QUESTION, TRUST, OUTPUT, SOURCE, TUNING, TEXT, WORK = SECTIONS = (
    "The question",
    "How far to trust it",
    "The output",
    "The source",
    "Fine tuning",
    "Text files",
    "The work",
)


class Flag(click.Option):
    """An option that knows under which heading of the help it stands."""

    def __init__(self, *names: Any, section: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section


class Command(click.Command):
    """A command whose help has its flags in sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Under a heading for each section."""
        for section in SECTIONS:
            flags = [f for f in self.get_params(ctx) if getattr(f, "section", OUTPUT) == section]
            records = [
                record
                for f in flags
                if isinstance(f, click.Option) and (record := f.get_help_record(ctx))
            ]
            if records:
                with formatter.section(section):
                    formatter.write_dl(records, col_max=24)


# Few calls need these, so the help lists them after the everyday ones.
_SELDOM_NEEDED = {
    *("--unit", "--missing", "--multiway", "--categorical", "--min-gain", "--method", "--cuts"),
    *("--groups", "--merge-small", "--beta", "--resamples", "--direction", "--max-correlation"),
}


def flag(*names: str, section: str = QUESTION, **settings: Any) -> Decorator:
    section = TUNING if names[0] in _SELDOM_NEEDED else section
    return click.option(*names, cls=Flag, section=section, **settings)


def choice(
    *names: str, among: Any, help: str, default: str | None = None, **settings: Any
) -> Decorator:
    """`among` is a Literal or a tuple. The function has the default; it is only shown here."""
    choices = get_args(among) or among
    listed = f"{', '.join(choices[:-1])} or {choices[-1]}" if len(choices) > 1 else choices[0]
    text = f"{help}: {listed}." + (f"  [default: {default}]" if default else "")
    return flag(*names, type=click.Choice(choices), metavar="NAME", help=text, **settings)


def _only_one(context: click.Context, parameter: click.Parameter, given: tuple[Any, ...]) -> Any:
    if len(set(given)) > 1:
        raise click.UsageError(
            f"{parameter.opts[0]} is given twice, and this command takes one", context
        )
    return given[0] if given else None


def once(*names: str, **settings: Any) -> Decorator:
    """For a flag that users may take to be repeatable. click would keep the last in silence."""
    return flag(*names, multiple=True, callback=_only_one, **settings)


def none_if_empty(
    context: click.Context, parameter: click.Parameter, given: tuple[Any, ...]
) -> Any:
    return given or None


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def output(*formats: str) -> Decorator:
    return together(
        choice(
            "--format", "form", among=formats, help="What to print", default="table", section=OUTPUT
        ),
        flag(
            "-o",
            "--output",
            metavar="FILE",
            help="A file or s3:// URL, whose extension picks the format (.html is a report); or a "
            "database.",
            section=OUTPUT,
        ),
        output_table,
        raw_csv,
    )


def value(among: Any, default: str, help: str = "What the SQL gives") -> Decorator:
    return choice("--value", among=among, help=help, default=default, section=OUTPUT)


output_table = together(
    once(
        "--output-table", metavar="NAME", help="The table to write in -o DATABASE.", section=OUTPUT
    ),
    choice(
        "--if-exists", among=options.IfExists, help="For that table", default="fail", section=OUTPUT
    ),
    once(
        "--replace-where",
        metavar="SQL",
        help="Replace only these rows of that table, so that a job can be run again.",
        section=OUTPUT,
    ),
)
raw_csv = flag(
    "--raw-csv",
    is_flag=True,
    help="No apostrophe before text that looks like a formula.",
    section=OUTPUT,
)
sources = click.argument("source", nargs=-1, metavar="SOURCE...")
model = click.argument("model_file", metavar="MODEL.json")
feature = once("-x", "--feature", required=True, metavar="COL", help="The column to cut.")
target = once("-y", "--target", required=True, metavar="COL", help="The column to explain.")
features = together(
    flag(
        "-x",
        "--feature",
        "features",
        multiple=True,
        callback=none_if_empty,
        metavar="COL",
        help="A column to try; repeatable.  [default: all]",
    ),
    flag("--exclude", multiple=True, metavar="COL", help="A column not to try; repeatable."),
)
by = flag("--by", multiple=True, metavar="COL", help="Answer for each group; repeatable.")
sides = together(
    once("--baseline", metavar="V", help="A comparison's first side.  [default: the first value]"),
    once("--other", metavar="V", help="Its second side."),
)
weight = together(
    once("--weight", metavar="COL", help="How much a row matters."),
    once("--count", metavar="COL", help="A row stands for this many identical rows."),
)
entity = once(
    "--entity",
    metavar="COL",
    help="Rows with one value, as of one user, are not independent; '' if all are.  "
    "[default: an identifier that repeats]",
    section=TRUST,
)
unit = choice("--unit", among=options.Unit, help="Of entropy", default="bits")
positive = flag("--positive", metavar="CLASS", help="The event.  [default: the last class]")
plot = flag(
    "--plot", metavar="FILE", help="Also draw a picture: .png, .svg, .pdf or .jpg.", section=OUTPUT
)
dialect = flag(
    "--dialect",
    metavar="NAME",
    help=f"The SQL to write: {', '.join(database.name for database in DATABASES)}, ...  "
    "[default: the source's]",
    section=OUTPUT,
)
strategy = choice(
    "--strategy",
    among=options.Strategy,
    help="How to search, which never changes the answer",
    default="auto",
    section=WORK,
)
missing = choice("--missing", among=options.Missing, help="Rows without x", default="best")
searching = together(
    weight,
    flag(
        "--min-leaf",
        metavar="N",
        help="The least rows, or weight, in each part; or a share, as in 5%.",
    ),
    missing,
    strategy,
)
splitting = together(
    choice(
        "--criterion",
        among=options.CriterionName,
        help="The impurity (variance is for a numeric target)",
        default="entropy",
    ),
    unit,
    searching,
    flag("--multiway", is_flag=True, help="One branch for each category."),
    dialect,
)
require = flag(
    "--require",
    multiple=True,
    metavar="TEST",
    help="As in 'auc >= 0.7', holds or limits_met; repeatable. A failure gives exit status 3.",
    section=TRUST,
)
validating = together(
    once(
        "--holdout",
        metavar="SQL|SHARE",
        help="Keep these rows out of the fit, and check on them: 'month > 4', or 20%.",
        section=TRUST,
    ),
    require,
    entity,
)
categorical = flag(
    "--categorical", multiple=True, metavar="COL", help="Treat a column as categories; repeatable."
)
reading = together(
    once("--where", metavar="SQL", help="Keep only these rows.", section=SOURCE),
    once("--table", metavar="NAME", help="The table or view of a database.", section=SOURCE),
    once(
        "--query",
        metavar="SQL",
        help="A SELECT on a database or, for files, on a table named source.",
        section=SOURCE,
    ),
    once(
        "--snapshot",
        metavar="V",
        help="A version, snapshot id or time of a Delta or Iceberg table.",
        section=SOURCE,
    ),
    once("--sheet", metavar="NAME", help="The sheet of a workbook.", section=SOURCE),
    flag(
        "--na",
        multiple=True,
        metavar="TEXT",
        help="A value that means missing; repeatable.",
        section=SOURCE,
    ),
    flag(
        "--delimiter", metavar="CHAR", help="Between the cells.  [default: detected]", section=TEXT
    ),
    flag("--no-header", is_flag=True, help="The columns are c1, c2, ...", section=TEXT),
    flag(
        "--decimal-comma/--no-decimal-comma",
        default=None,
        help="Whether 1,234 is about one.",
        section=TEXT,
    ),
    flag("--date-format", metavar="FORMAT", help="As in %d/%m/%Y.", section=TEXT),
    flag("--encoding", metavar="NAME", help="As in cp1252.  [default: utf-8]", section=TEXT),
    choice(
        "--engine",
        among=options.EngineName,
        help="What counts the rows",
        default="auto",
        section=WORK,
    ),
    flag(
        "--memory-limit",
        metavar="SIZE",
        help="For the engine, as in 512MB; the rest spills to disk.",
        section=WORK,
    ),
    flag("--threads", type=int, metavar="N", help="[default: one for each core]", section=WORK),
    flag("--temp-dir", metavar="DIR", help="Where temporary files go.", section=WORK),
    flag(
        "-v",
        "--verbose",
        is_flag=True,
        help="Log each query, and the rows that survive each round.",
        section=WORK,
    ),
)
