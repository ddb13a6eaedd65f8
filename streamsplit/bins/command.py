"""The commands `bins` and `woe`."""

from typing import TYPE_CHECKING, Any, get_args

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import choice, flag
from streamsplit.options import BinValue, Method, Trend

if TYPE_CHECKING:
    from streamsplit.cli.output import Output

BINNING_FLAGS = flags.together(
    flags.positive,
    flag(
        "--trend",
        multiple=True,
        callback=flags.none_if_empty,
        metavar="[COL=]NAME",
        help=f"Of the event rate, in optimal bins: {', '.join(get_args(Trend))}; "
        "repeatable.  [default: monotone]",
    ),
    flag(
        "--max-bins",
        multiple=True,
        callback=flags.none_if_empty,
        metavar="[COL=]N",
        help="Besides those of special and missing values; repeatable.  [default: 10, if optimal]",
    ),
    flag(
        "--special",
        multiple=True,
        callback=flags.none_if_empty,
        metavar="[COL=]V",
        help="A value that gets a bin of its own; repeatable.",
    ),
    flag(
        "--cuts",
        multiple=True,
        callback=flags.none_if_empty,
        metavar="COL=A,B,C",
        help="Take these cuts, with no search; repeatable.",
    ),
    flag(
        "--groups",
        multiple=True,
        callback=flags.none_if_empty,
        metavar="'COL=A,B;C'",
        help="Take these groups of categories, and one for the rest; repeatable.",
    ),
    flag(
        "--merge-small",
        is_flag=True,
        help="A special or missing bin under --min-leaf joins the nearest in event rate.",
    ),
    flag("--alpha", type=float, metavar="P", help="Neighbouring bins must differ at this level."),
    flags.searching,
    flags.dialect,
)


@command(
    "streamsplit bins data.parquet -x score -y label --max-bins 5",
    *(flags.sources, flags.feature, flags.target),
    choice("--method", among=Method, help="How to cut", default="mdl, or optimal with --trend"),
    *(BINNING_FLAGS, flags.validating, flags.categorical, flags.value(BinValue, "bin")),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def bins(source: Paths, value: str | None, **options: Any) -> None:
    """Bins of one feature, with WoE and IV."""
    output = output_of(source, options)
    _write_bins(call(streamsplit.find_bins, source, options), output, value, options)


@command(
    "streamsplit woe data.parquet -y label --min-iv 0.1 -o bins.json",
    *(flags.sources, flags.target, flags.features),
    choice("--method", among=Method, help="How to cut", default="optimal"),
    flag("--min-iv", type=float, metavar="X", help="Weaker features are listed, but not applied."),
    *(BINNING_FLAGS, flags.validating, flags.categorical, flags.value(BinValue, "woe")),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def woe(source: Paths, value: str | None, **options: Any) -> None:
    """Every feature binned for a scorecard, best IV first.

    Unless --min-leaf is given, a bin holds at least 5% of the rows, or fewer where most are alike.
    """
    output = output_of(source, options)
    _write_bins(call(streamsplit.bin_features, source, options), output, value, options)


def _write_bins(model: Any, output: "Output", value: str | None, options: dict[str, Any]) -> None:
    from streamsplit.table.vetting import warn_of_guessed_event

    # The table names the event. Elsewhere a wrong one shows only in the sign of each WoE.
    if output.form != "table" and options["positive"] is None and len(model.classes) == 2:
        warn_of_guessed_event(model.fit_info.outcome)
    output.write_model(model, value, None)
