"""The command `scorecard`."""

from typing import Any

import streamsplit
from streamsplit.bins.command import BINNING_FLAGS
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import choice, flag
from streamsplit.options import Method
from streamsplit.scorecard import ScoreValue

_SCORING = flags.together(
    flags.once("--bins", metavar="FILE.json", help="Take the bins that woe saved, as they are."),
    *(
        flag(name, type=float, default=usual, metavar=letter, help=f"{text}  [default: {usual}]")
        for name, usual, letter, text in (
            ("--points", 600, "P", "The score at --odds."),
            ("--odds", 50, "O", "Of non-events to one event."),
            ("--pdo", 20, "D", "The points that double the odds."),
            (
                "--max-correlation",
                0.8,
                "R",
                "Of two features that are more alike, one is left out.",
            ),
            ("--max-p", 0.05, "P", "Features that chance could give are left out; 1 keeps them."),
        )
    ),
    flag(
        "--min-iv", type=float, metavar="X", help="Weaker features are left out.  [default: 0.02]"
    ),
)


@command(
    "streamsplit scorecard data.parquet -y label --holdout 20% -o scorecard.json",
    *(flags.sources, flags.target, flags.features, _SCORING),
    choice("--method", among=Method, help="How to cut", default="optimal"),
    *(BINNING_FLAGS, flags.validating, flags.categorical, flags.value(ScoreValue, "score")),
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def scorecard(source: Paths, value: str | None, **options: Any) -> None:
    """Whole points for each bin, and one score."""
    output = output_of((*source, *filter(None, [options["bins"]])), options)
    output.write_model(call(streamsplit.fit_scorecard, source, options), value, None)
