"""The commands `best`, `rank` and `judge`."""

import sys
from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of


@command(
    "streamsplit best data.parquet -x score -y label --by region",
    *(flags.sources, flags.feature, flags.target, flags.by, flags.splitting, flags.categorical),
    flags.entity,
    *(flags.output("table", "json", "csv", "sql"), flags.reading),
)
def best(source: Paths, by: Paths, **options: Any) -> None:
    """The best question about one feature."""
    output = output_of(source, options)
    if by:
        output.write(call(streamsplit.best_splits, source, options, by=by))
    else:
        output.write(call(streamsplit.best_split, source, options))


@command(
    "streamsplit rank data.parquet -y label --exclude region",
    *(flags.sources, flags.target, flags.features, flags.splitting, flags.categorical),
    flags.entity,
    *(flags.output("table", "json", "csv", "sql"), flags.plot, flags.reading),
)
def rank(source: Paths, **options: Any) -> None:
    """Each feature's best split, best first."""
    output = output_of(source, options)
    output.write(call(streamsplit.rank_features, source, options))


@command("echo 8 1 0 2 0 3 0 4 1 5 0 6 1 7 1 8 1 | streamsplit judge")
def judge() -> None:
    """The best threshold, in programming-judge format.

    Reads n, then n pairs of integers x and y, with y 0 or 1. Prints the threshold and its
    information gain in bits, or - if all x are equal.
    """
    from streamsplit.sources.judge import read_judge

    split = streamsplit.best_split(read_judge(sys.stdin.buffer.read()), "x", "y")
    print(f"{split.threshold} {split.gain:.9f}" if split else "-")
