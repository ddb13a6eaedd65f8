"""The parts on comparisons, on scorecards of points, and on models of many groups."""

import csv
import os
import sys
import tempfile
from pathlib import Path

from scripts.bench.judging import OURS, XY, Judge, answer, ours
from scripts.bench.measure import python
from scripts.bench.rounds import tree


def _peer(*arguments):
    return python("-m", "scripts.bench.model_peers", *arguments)


class Models(Judge):
    """Each public method is one part of the benchmark."""

    PARTS = ("compare", "points", "auc", "groups")

    def compare(self):
        work, plain = "realistic with a planted change, `compare`", "`tree --max-depth 3`"
        # A quick run too needs enough rows for the change to show.
        path = self._file("realistic, changed", 200_000 if self._shrink > 1 else 10_000_000)
        flags = ("--between", "period", "--positive", "late", "--max-depth", 3, "--format", "json")
        rival = "wise-pizza, on the totals of 4 features"
        runs = {
            OURS: ours("compare", path, "-y", "y", *flags),
            plain: tree(path, 3, "--exclude", "period"),
            rival: _peer("wise_pizza", path),
        }
        self._within(work, self._compare(work, runs), plain, 2)
        self._memory(work, runs[OURS], 600)
        self._report.check(self._overlap(work, OURS, path, runs[OURS]) > 0.9, work)
        self._overlap(work, rival, path, runs[rival])

    def _overlap(self, work, tool, path, run):
        """Of the rows in the tool's first segments or in the planted one, the share in both.

        The planted change is smaller where more loans were late already, so a tool may rightly
        divide it. The best of its first one, two or three segments counts.
        """
        tests = [f"({segment['sql']})" for segment in answer(run)["segments"][:3]]
        overlap = max(
            float(_peer("overlap", path, " OR ".join(tests[: last + 1])).again().stdout)
            for last in range(len(tests))
        )
        self._report.add_figure(work, f"{tool}: overlap with the planted rows", f"{overlap:.1%}")
        return overlap

    def points(self):
        work, rival = "realistic, `scorecard`", "optbinning's `Scorecard`"
        path = self._file("realistic", 10_000_000)
        runs = {
            OURS: ours("scorecard", path, "-y", "y", "--positive", "late", "--format", "json"),
            "`woe`": ours("woe", path, "-y", "y"),
            rival: _peer("scorecard", path),
        }
        self._compare(work, runs)
        self._report.check(answer(runs[OURS])["metrics"]["auc"] > 0.7, work)
        self._within(work, runs, "`woe`", 3)
        self._faster(work, runs, rival, 10)
        self._memory(work, runs[OURS], 600)

    def auc(self):
        folder = os.environ.get("STREAMSPLIT_TEST_DATA")
        if not folder:
            print("No AUC: STREAMSPLIT_TEST_DATA is not set", file=sys.stderr)
            return
        for name, found in answer(_peer("held_out_aucs", folder).again()).items():
            for tool, auc in found.items():
                self._report.add_figure(name, f"{tool}: held-out AUC", f"{auc:.4f}")
            short = found["optbinning"] - found[OURS]
            self._report.at_most(name, "% of AUC under optbinning's", 100 * short, 0.5)

    def groups(self):
        work = "100,000 rows, cut-offs for 20,000 groups"
        path = self._file("20,000 groups", 100_000 // min(self._shrink, 10))
        with tempfile.TemporaryDirectory() as scratch:
            model, flagged = Path(scratch, "cutoffs.json"), Path(scratch, "flagged.csv")
            ours("cutoff", path, *XY, "--by", "g", "--resamples", 0, "-o", model).again()
            runs = {
                "`predict`": ours("predict", model, path, "-o", flagged),
                "`check`": ours("check", model, path, "--format", "json", keeps_output=False),
            }
            self._compare(work, runs)
            with flagged.open() as file:
                kinds = {row["flagged"] for row in csv.DictReader(file)}
        self._report.check({"true", "false"} <= kinds, work)
        for tool, run in runs.items():
            self._memory(f"{work}, {tool}", run, 500)
            self._report.at_most(f"{work}, {tool}", " seconds", run.seconds, 10)
