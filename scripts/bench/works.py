"""The comparisons, with their targets and the checks on their answers."""

import json
import os
import re
import sys
from pathlib import Path

from scripts.bench.measure import Run, peer, python, side_by_side
from tests.servers import postgres_server

OURS, FLOOR, LEARNER = "streamsplit", "floor", "scikit-learn"
XY = ("-x", "x", "-y", "y")
EXACT = {"DuckDB window query", "polars group and sort", "PostgreSQL window query"}
HARD = ("sorted", "clusters", "30% missing", "10 classes", "rare class")


def ours(*arguments, **options):
    return Run(
        [str(Path(sys.executable).with_name("streamsplit")), *map(str, arguments)], **options
    )


def best(source, *flags):
    return ours("best", source, *XY, "--format", "json", *flags)


def answer(run):
    return json.loads(run.stdout)


class Works:
    """Each public method is one part of the benchmark."""

    PARTS = ("peers", "shapes", "wide", "csv", "small", "postgres", "spark", "billion")

    def __init__(self, report, folder, quick):
        self._report, self._folder = report, folder
        self._shrink, self._repeats = (500, 1) if quick else (1, 5)

    def _file(self, shape, rows=10**8):
        size = rows // self._shrink if rows > 200_000 else rows
        maker = python(Path(__file__).with_name("data.py"), self._folder, shape, size)
        path = maker.again().stdout
        # Every tool starts with the file in the page cache, and with nothing left to write.
        os.sync()
        with open(path, "rb") as file:
            while file.read(1 << 20):
                pass
        return path

    def _compare(self, work, runs, path=None):
        """With a path, each tool printed a threshold for that file, which is scored and checked."""
        print(work, file=sys.stderr)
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

    def peers(self):
        for shape in ("normal", "log-normal", "unrelated", "1,000 values"):
            path, work = self._file(shape), f"100M rows, {shape}"
            runs = {
                OURS: best(path),
                FLOOR: peer("floor", path),
                LEARNER: peer("scikit_learn", path),
            }
            if shape in ("normal", "log-normal"):
                runs["LightGBM"] = peer("lightgbm", path)
            if shape in ("normal", "1,000 values"):
                runs["DuckDB window query"] = peer("duckdb_window", path)
                runs["polars group and sort"] = peer("polars_sort", path)
            if shape == "normal":
                runs |= {"XGBoost": peer("xgboost", path), "optbinning": peer("optbinning", path)}
                self._report.headline = {tool: run for tool, run in runs.items() if tool != FLOOR}
                for flags in ("--engine duckdb", "--strategy full --memory-limit 512MB"):
                    runs[f"{OURS} `{flags}`"] = best(path, *flags.split())
            self._compare(work, runs, path)
            for tool in runs:
                if tool.startswith(f"{OURS} "):
                    self._same(f"{work}: {tool}", runs[tool], runs[OURS])
            if shape == "1,000 values":
                self._within(work, runs, FLOOR, 2)
            elif shape == "unrelated":
                self._faster(work, runs, LEARNER, 8)
                self._memory(work, runs[OURS], 400)
            else:
                self._within(work, runs, FLOOR, 3)
                self._faster(work, runs, LEARNER, 20)
                self._faster(work, runs, "LightGBM", 10)
                self._memory(work, runs[OURS], 300)

    def shapes(self):
        flags = {"rare class": ("--criterion", "misclassification"), "grouped": ("--by", "g")}
        calls = {
            shape: (self._file(shape), *flags.get(shape, ()))
            for shape in ("normal", *HARD, "grouped")
        }
        runs = self._compare(
            "100M rows, streamsplit alone", {shape: best(*call) for shape, call in calls.items()}
        )
        for shape, call in calls.items():
            self._same(shape, runs[shape], best(*call, "--engine", "duckdb").again())
        for shape in HARD:
            self._within(f"100M rows, {shape}", runs, "normal", 3, subject=shape)
            self._memory(f"100M rows, {shape}", runs[shape], 400)
        self._within("100M rows, 1,000 groups", runs, "normal", 5, subject="grouped")

    def wide(self):
        path = self._file("wide", 5_000_000)
        for command, flags, depth in (("rank", (), 1), ("tree", ("--max-depth", 4), 4)):
            work = f"5M × 20, `{' '.join(map(str, (command, *flags)))}`"
            runs = {
                OURS: ours(command, path, "-y", "y", "--format", "json", *flags),
                LEARNER: peer("scikit_learn", path, depth),
                "LightGBM": peer("lightgbm", path, depth),
            }
            found = answer(self._compare(work, runs)[OURS])
            first = found[0] if command == "rank" else found["root"]["split"]
            self._report.check(abs(first["threshold"] - float(runs[LEARNER].stdout)) < 1e-3, work)
            self._faster(work, runs, LEARNER, 12)
            self._memory(work, runs[OURS], 600)
        work, path = "500K × 500, `rank`", self._file("500 columns", 500_000)
        self._memory(work, self._compare(work, {OURS: ours("rank", path, "-y", "y")})[OURS], 600)

    def csv(self):
        work, path = "1 GB of CSV", self._file("csv", 23_500_000)
        runs = self._compare(work, {OURS: best(path), FLOOR: peer("floor", path)}, path)
        self._within(work, runs, FLOOR, 2)
        self._memory(work, runs[OURS], 600)

    def small(self):
        work, imports = "1,000 rows", "`import duckdb, numpy`"
        runs = {
            OURS: ours("best", self._file("normal", 1_000), *XY),
            imports: python("-c", "import duckdb, numpy"),
        }
        self._within(work, self._compare(work, runs), imports, 2)
        work, given, plain = "judge, n = 200,000", self._file("judge", 200_000), "plain Python"
        runs = self._compare(
            work, {OURS: ours("judge", stdin=given), plain: peer("plain_judge", stdin=given)}
        )
        printed = [list(map(float, run.stdout.split())) for run in runs.values()]
        self._report.check(printed[0] == printed[1], work)
        self._within(work, runs, plain, 1)
        self._memory(work, runs[OURS], 256)

    def postgres(self):
        work, path = "10M rows in PostgreSQL", self._file("normal", 10_000_000)
        with postgres_server() as server:
            peer("load_postgres", server.url(), path).again()
            runs = {
                OURS: best(server.url(), "--table", "t", "-v"),
                "export to scikit-learn": peer("postgres_export", server.url()),
                "PostgreSQL window query": peer("postgres_window", server.url()),
            }
            self._compare(work, runs, path)
        self._faster(work, runs, min(list(runs)[1:], key=lambda tool: runs[tool].seconds), 2)
        sent = sum(map(int, re.findall(r"received (\d+) rows", runs[OURS].stderr)))
        self._report.at_most(
            work, "% of the rows cross the wire", 100 * sent / answer(runs[OURS])["rows"], 2
        )

    def spark(self):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        path = self._file("normal", 10_000_000)
        runs = {OURS: best(path, "--engine", "spark"), "MLlib": peer("mllib", path)}
        self._compare("10M rows in local Spark", runs, path)

    def billion(self):
        path = self._file("normal", 10**9)
        try:
            runs = {"1,000M rows": best(path), "100M rows": best(self._file("normal"))}
            large, usual = self._compare("normal, streamsplit alone", runs).values()
            achieved = float(peer("gain", path, answer(large)["threshold"]).again().stdout)
        finally:
            os.remove(path)
        self._report.check(abs(achieved - answer(large)["gain"]) < 1e-13, "1,000M rows")
        self._within("1,000M rows", runs, "100M rows", 11, subject="1,000M rows")
        self._report.at_most(
            "1,000M rows", "× the memory of 100M rows", large.megabytes / usual.megabytes, 1.3
        )
