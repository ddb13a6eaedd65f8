"""The command `tree`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import OUTPUT, TRUST, flag
from streamsplit.tree import TreeValue


@command(
    "streamsplit tree data.parquet -y label --max-depth 2 -o tree.json",
    *(flags.sources, flags.target, flags.features),
    flag(
        "--max-depth",
        type=int,
        metavar="N",
        help="[default: 3; 12 with --prune or over 8 --max-leaves]",
    ),
    flag("--max-leaves", type=int, metavar="N", help="The best splits are taken first."),
    flag("--min-gain", type=float, default=0.0, metavar="G", help="The least gain worth a split."),
    flags.validating,
    flag("--prune", is_flag=True, help="Choose its size on the held-out rows.", section=TRUST),
    *(flags.splitting, flags.categorical, flags.value(TreeValue, "prediction")),
    flag(
        "--positive",
        metavar="CLASS",
        help="For --value share.  [default: the last class]",
        section=OUTPUT,
    ),
    *(flags.output("table", "json", "csv", "sql", "rules", "words"), flags.plot, flags.reading),
)
def tree(source: Paths, value: str | None, positive: str | None, **options: Any) -> None:
    """A greedy tree of exact splits."""
    output = output_of(source, options)
    output.write_model(call(streamsplit.grow_tree, source, options), value, positive)
