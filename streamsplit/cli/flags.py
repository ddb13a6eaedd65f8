"""The flags that commands share. Each is the keyword of the same name in Python."""

from collections.abc import Callable
from typing import Any

import click
from click import option

from streamsplit.options import CRITERIA, ENGINES, MISSING, STRATEGIES, UNITS

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def output(*formats: str) -> Decorator:
    return together(
        option("--format", "form", type=click.Choice(formats), help="[default: table]"),
        option(
            "-o", "--output", metavar="FILE", help="Write here; the extension picks the format."
        ),
    )


sources = click.argument("source", nargs=-1, metavar="SOURCE...")
feature = option("-x", "--feature", required=True, metavar="COL", help="The column to split on.")
target = option("-y", "--target", required=True, metavar="COL", help="The column of classes.")
features = together(
    option(
        "-x",
        "--feature",
        "features",
        multiple=True,
        metavar="COL",
        help="A column to try; repeatable.  [default: all]",
    ),
    option("--exclude", multiple=True, metavar="COL", help="A column not to try; repeatable."),
)
by = option("--by", multiple=True, metavar="COL", help="Answer for each group; repeatable.")
weight = option("--weight", metavar="COL", help="A row counts as this many rows.")
unit = option(
    "--unit", type=click.Choice(UNITS), default="bits", show_default=True, help="Of entropy."
)
plot = option("--plot", metavar="FILE", help="Also draw a picture: .png, .svg, .pdf or .jpg.")
dialect = option(
    "--dialect",
    metavar="NAME",
    help="The SQL to write: duckdb, postgres, sqlite, spark, ...  [default: the source's]",
)
searching = together(
    weight,
    option(
        "--min-leaf", type=float, metavar="N", help="The least rows, or weight, in each branch."
    ),
    option(
        "--missing",
        type=click.Choice(MISSING),
        help="Place rows without x where they help most, or leave them out.  [default: best]",
    ),
    option(
        "--strategy",
        type=click.Choice(STRATEGIES),
        help="How to search; never changes the answer.  [default: auto]",
    ),
)
splitting = together(
    option("--criterion", type=click.Choice(CRITERIA), help="[default: entropy]"),
    unit,
    searching,
    option("--multiway", is_flag=True, help="One branch for each category."),
    dialect,
)
categorical = option(
    "--categorical", multiple=True, metavar="COL", help="Treat a column as categories; repeatable."
)
reading = together(
    option("--where", metavar="SQL", help="Keep only these rows."),
    option("--table", metavar="NAME", help="The table or view of a database."),
    option("--query", metavar="SQL", help="A SELECT to run on a database."),
    option("--engine", type=click.Choice(ENGINES), help="What counts the rows.  [default: auto]"),
    option(
        "--memory-limit",
        metavar="SIZE",
        help="For the engine, as in 512MB; the rest spills to disk.",
    ),
    option("--threads", type=int, metavar="N", help="[default: one for each core]"),
    option("--temp-dir", metavar="DIR", help="Where temporary files go."),
    option(
        "--delimiter", metavar="CHAR", help="Between the cells of a text file.  [default: detected]"
    ),
    option(
        "--no-header", is_flag=True, help="A text file has no header; its columns are c1, c2, ..."
    ),
    option("--na", multiple=True, metavar="TEXT", help="A cell that means missing; repeatable."),
    option("--decimal-comma/--no-decimal-comma", default=None, help="Whether 1,234 is about one."),
    option("--date-format", metavar="FORMAT", help="As in %d/%m/%Y."),
    option("--encoding", metavar="NAME", help="Of a text file, as in cp1252.  [default: utf-8]"),
    option(
        "-v",
        "--verbose",
        is_flag=True,
        help="Log each query, and the rows that survive each round.",
    ),
)
