"""The command `cutoff`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import choice, flag
from streamsplit.options import Direction, Metric

GOAL_FLAGS = flags.together(
    flags.positive,
    *(
        flag(f"--min-{name}", type=float, metavar="P", help="A limit, from 0 to 1.")
        for name in ("precision", "recall", "specificity")
    ),
    flag("--max-flagged", metavar="N", help="A limit on rows, or a share, as in 5%."),
    choice("--maximize", among=Metric, help="The objective", default="by the limits given"),
    flag(
        "--beta",
        type=float,
        metavar="B",
        help="For f1: recall counts B times as much as precision.",
    ),
    flags.once("--cost-fp", metavar="C", help="The cost of a false alarm: a number or a column."),
    flags.once("--cost-fn", metavar="C", help="The cost of a miss: a number or a column."),
)
_ALERTING = flags.together(
    GOAL_FLAGS,
    flags.once(
        "--cost-review",
        type=float,
        metavar="C",
        help="The cost of a review, which is always right; adds a band for it.",
    ),
    flags.once("--threshold", metavar="T", help="Judge this cut, beside the best."),
    flag("--shared", is_flag=True, default=None, help="--max-flagged is for all groups together."),
    choice("--direction", among=Direction, help="The side to flag", default="by Youden's index"),
    flag(
        "--resamples",
        type=int,
        metavar="N",
        help="For the cut's spread; 0 turns it off.  [default: 200]",
    ),
    flags.weight,
    flags.missing,
    flags.strategy,
    flags.dialect,
)


@command(
    "streamsplit cutoff data.parquet -x score -y label --min-precision 0.9",
    *(
        flags.sources,
        flags.feature,
        flags.target,
        flags.by,
        _ALERTING,
        flags.validating,
        flags.categorical,
    ),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def cutoff(source: Paths, by: Paths, **options: Any) -> None:
    """Where to set an alert, given costs or limits."""
    output = output_of(source, options)
    if by:
        output.write(call(streamsplit.find_cutoffs, source, options, by=by))
    else:
        output.write(call(streamsplit.find_cutoff, source, options))
