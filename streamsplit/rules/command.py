"""The command `rules`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import flag
from streamsplit.cutoff.command import GOAL_FLAGS
from streamsplit.errors import warn


@command(
    "streamsplit rules data.parquet -y label --holdout 20% -o rules.json",
    *(flags.sources, flags.target, flags.features),
    flag("--max-rules", type=int, default=5, show_default=True, metavar="N"),
    flag(
        "--max-conditions",
        type=int,
        default=3,
        metavar="N",
        help="Features in a rule; a range or a set is one.  [default: 3]",
    ),
    flag(
        "--min-leaf",
        metavar="N",
        help="The least rows, or weight, that a rule adds; or a share.  [default: 20 rows]",
    ),
    *(GOAL_FLAGS, flags.weight, flags.dialect, flags.validating, flags.categorical),
    *(flags.output("table", "json", "csv", "sql", "rules", "words"), flags.plot, flags.reading),
)
def rules(source: Paths, **options: Any) -> None:
    """A few short rules that flag an event."""
    output = output_of(source, options)
    found = call(streamsplit.find_rules, source, options)
    output.write(found)
    if not found and not found.reason and output.form != "table":
        warn("no rule beats chance, so the list is empty and flags nothing")
