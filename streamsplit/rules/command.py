"""The command `rules`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import flag
from streamsplit.cutoff.command import GOAL_FLAGS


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
    output.write(call(streamsplit.find_rules, source, options))
