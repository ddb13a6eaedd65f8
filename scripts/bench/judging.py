"""What every part of the benchmark does: make a file, time some tools on it, and judge them."""

import os
import sys
from pathlib import Path

from scripts.bench.measure import Run, peer, python, side_by_side
from tests.answers import without_made

OURS, FLOOR, LEARNER = "streamsplit", "floor", "scikit-learn"
XY = ("-x", "x", "-y", "y")
EXACT = {"DuckDB window query", "polars group and sort", "PostgreSQL window query"}


def ours(*arguments, **options):
    return Run(
        [str(Path(sys.executable).with_name("streamsplit")), *map(str, arguments)], **options
    )


def best(source, *flags, **options):
    return ours("best", source, *XY, "--format", "json", *flags, **options)


def answer(run):
    return without_made(run.stdout)


class Judge:
    """A work that two parts share is one block of the report, and no tool in it runs twice."""

    def __init__(self, report, folder, quick, repeats):
        self._report, self._folder = report, folder
        self._shrink, self._repeats = (500 if quick else 1), repeats
        self._blocks = {}

    def _file(self, shape, rows=10**8):
        size = rows // self._shrink if rows > 200_000 else rows
        maker = python(Path(__file__).with_name("data.py"), self._folder, shape, size)
        path = maker.again().stdout
        # Every tool starts with the file in the page cache, and with nothing left to write.
        os.sync()
        for name in Path(path).rglob("*.parquet") if os.path.isdir(path) else [path]:
            with open(name, "rb") as file:
                while file.read(1 << 20):
                    pass
        return path

    def _compare(self, work, runs, path=None):
        """With a path, each tool printed a threshold for that file, which is scored and checked."""
        print(work, file=sys.stderr)
        block = self._blocks.setdefault(work, {})
        runs.update({tool: block.setdefault(tool, run) for tool, run in runs.items()})
        side_by_side(runs, self._repeats)
        gains = {}
        for tool, run in runs.items() if path else ():
            if tool != FLOOR:
                threshold = answer(run)["threshold"] if tool.startswith(OURS) else run.stdout
                gains[tool] = float(peer("gain", path, threshold).again().stdout)
                excess = gains[tool] - answer(runs[OURS])["gain"]
                exact = tool in EXACT or tool.startswith(OURS)
                self._report.check(
                    abs(excess) < 1e-13 if exact else excess < 1e-13, f"{work}: {tool}"
                )
        self._report.add(work, runs, gains)
        return runs

    def _faster(self, work, runs, tool, times):
        self._report.at_least(
            work, f"× as fast as {tool}", runs[tool].seconds / runs[OURS].seconds, times
        )

    def _within(self, work, runs, tool, times, subject=OURS):
        self._report.at_most(
            work, f"× the time of {tool}", runs[subject].seconds / runs[tool].seconds, times
        )

    def _memory(self, work, run, megabytes):
        self._report.at_most(work, " MB", run.megabytes, megabytes)

    def _same(self, work, run, other):
        self._report.check(answer(run) == answer(other), work)
