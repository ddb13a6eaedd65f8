"""The command `compare`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import TRUST, flag
from streamsplit.comparison import CompareValue


@command(
    "streamsplit compare visits.parquet -y bought --between week",
    *(flags.sources, flags.target),
    flags.once(
        "--between", required=True, metavar="COL", help="The column that has the two sides."
    ),
    *(flags.sides, flags.features, flags.positive),
    flags.once("--per", metavar="COL", help="Compare the target's sum over this column's sum."),
    flag("--total", is_flag=True, help="Compare the target's sum."),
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
    flags.value(CompareValue, "difference"),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def compare(source: Paths, value: str | None, **options: Any) -> None:
    """The segments that explain a difference between periods or arms."""
    output = output_of(source, options)
    output.write_model(call(streamsplit.compare, source, options), value, None)
