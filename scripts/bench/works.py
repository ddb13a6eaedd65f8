"""The comparisons, with their targets and the checks on their answers."""

import os
import re
import sys
import tempfile

from scripts.bench.judging import FLOOR, LEARNER, OURS, XY, answer, best, ours
from scripts.bench.measure import peer, python
from scripts.bench.models import Models
from scripts.bench.rounds import Rounds
from scripts.bench.servers import Servers
from tests.servers import postgres_server

NO_KERNEL = {"STREAMSPLIT_NO_KERNEL": "1"}
HARD = ("sorted", "clusters", "30% missing", "10 classes", "rare class")


class Works(Rounds, Servers, Models):
    """Each public method is one part of the benchmark."""

    PARTS = (*Rounds.PARTS, "peers", "shapes", "objectives", "tables", "realistic", "layouts")
    PARTS += (
        "memory",
        "scorecards",
        "csv",
        "small",
        "postgres",
        *Servers.PARTS,
        "spark",
        "billion",
    )
    PARTS += Models.PARTS

    def peers(self):
        rivals = {
            LEARNER: "scikit_learn",
            "LightGBM": "lightgbm",
            "DuckDB window query": "duckdb_window",
            "polars group and sort": "polars_sort",
            "XGBoost": "xgboost",
            "optbinning": "optbinning",
        }
        for shape, tools in {
            "normal": rivals,
            "log-normal": (LEARNER, "LightGBM"),
            "unrelated": (LEARNER,),
            "uniform": (),
            "1,000 values": (LEARNER, "DuckDB window query", "polars group and sort"),
        }.items():
            path, work = self._file(shape), f"100M rows, {shape}"
            runs = {OURS: best(path), FLOOR: peer("floor", path)}
            runs |= {tool: peer(rivals[tool], path) for tool in tools}
            if shape == "normal":
                for flags in ("--engine duckdb", "--strategy full --memory-limit 512MB"):
                    runs[f"{OURS} `{flags}`"] = best(path, *flags.split())
            runs[f"{OURS} without the kernel"] = best(path, variables=NO_KERNEL)
            self._compare(work, runs, path)
            if shape == "normal":
                self._report.headline = {tool: runs[tool] for tool in (OURS, *rivals)}
            for tool in runs:
                if tool.startswith(f"{OURS} "):
                    self._same(f"{work}: {tool}", runs[tool], runs[OURS])
            if shape == "1,000 values":
                self._within(work, runs, "DuckDB window query", 1)
                self._within(work, runs, FLOOR, 2)
            if shape == "uniform":
                self._within(work, runs, FLOOR, 4)
                self._memory(work, runs[OURS], 400)
            if shape.endswith("normal"):
                self._faster(work, runs, LEARNER, 20)
                self._faster(work, runs, "LightGBM", 10)
            if shape == "unrelated":
                self._faster(work, runs, LEARNER, 8)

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

    def objectives(self):
        work, path, normal = (
            "100M rows, numeric target",
            self._file("numeric"),
            self._file("normal"),
        )
        runs = {
            OURS: best(path, "--criterion", "variance"),
            "two classes": best(normal),
            LEARNER: peer("regression_stump", path),
        }
        found = answer(self._compare(work, runs)[OURS])
        self._report.check(abs(found["threshold"] - float(runs[LEARNER].stdout)) < 1e-3, work)
        self._within(work, runs, "two classes", 1.5)
        self._memory(work, runs[OURS], 400)
        work, curve = "100M rows, `cutoff` at 90% precision", "`precision_recall_curve`"
        runs = {
            OURS: ours("cutoff", normal, *XY, "--min-precision", 0.9, "--format", "json"),
            curve: peer("precision_curve", normal, 0.9),
        }
        found = answer(self._compare(work, runs)[OURS])
        self._report.check(abs(found["recall"] - float(runs[curve].stdout)) < 1e-12, work)
        self._faster(work, runs, curve, 15)
        self._memory(work, runs[OURS], 300)

    def tables(self):
        paths = {
            "5M × 20": self._file("wide", 5_000_000),
            "realistic": self._file("realistic", 10_000_000),
        }
        for name, path in paths.items():
            for command, rival, times in (("rank", FLOOR, 2.3), ("tree", "LightGBM", 0.25)):
                flags = ("--max-depth", "4") if command == "tree" else ()
                work = f"{name}, `{' '.join((command, *flags))}`"
                call = (command, path, "-y", "y", "--format", "json", *flags)
                runs = {
                    OURS: ours(*call),
                    rival: peer("lightgbm", path, 4) if flags else peer("floor", path),
                    f"{OURS} without the kernel": ours(*call, variables=NO_KERNEL),
                }
                if name == "5M × 20":
                    runs[LEARNER] = peer("scikit_learn", path, 4 if flags else 1)
                main, _, without, *_ = self._compare(work, runs).values()
                self._same(work, main, without)
                # The other two have their targets under `trees` and `floors`.
                if (name, command) in (("5M × 20", "tree"), ("realistic", "rank")):
                    self._within(work, runs, rival, times)
                    self._memory(work, main, 600)
                if LEARNER in runs:
                    first = answer(main)["root"]["split"] if flags else answer(main)[0]
                    gap = abs(first["threshold"] - float(runs[LEARNER].stdout))
                    self._report.check(gap < 1e-3, work)
                    self._faster(work, runs, LEARNER, 12)
        work, path = "500K × 500, `rank`", self._file("500 columns", 500_000)
        self._memory(work, self._compare(work, {OURS: ours("rank", path, "-y", "y")})[OURS], 600)

    def realistic(self):
        path, score = self._file("realistic", 10_000_000), ("-x", "score", "-y", "y")
        for command, flags, columns, times in (
            ("bins", "", [], 3.2),
            ("cutoff", "--cost-fn arrears --cost-fp 2", ["arrears"], 2.5),
        ):
            work = f"realistic, `{' '.join([command, *flags.split()[:2]])}`"
            runs = {
                OURS: ours(command, path, *score, *flags.split()),
                FLOOR: peer("floor", path, "score", "y", *columns),
            }
            self._within(work, self._compare(work, runs), FLOOR, times)
        work, process = "realistic, `woe`", "`BinningProcess`"
        runs = {
            OURS: ours("woe", path, "-y", "y"),
            process: peer("binning_process", path),
        }
        self._faster(work, self._compare(work, runs), process, 10)
        self._predict(path)

    def _predict(self, path):
        work, copy = "realistic, `predict`", "DuckDB `COPY`"
        with tempfile.TemporaryDirectory() as scratch:
            tree = f"{scratch}/tree.json"
            ours("tree", path, "-y", "y", "--max-depth", 4, "-o", tree).again()
            cases = [
                ours("show", tree, "--format", "sql", "--value", value).again().stdout
                for value in ("leaf", "prediction")
            ]
            runs = {
                OURS: ours("predict", tree, path, "-o", f"{scratch}/ours.parquet"),
                copy: peer("duckdb_copy", path, *cases, f"{scratch}/theirs.parquet"),
            }
            self._within(work, self._compare(work, runs), copy, 1.5)

    def layouts(self):
        work, path = "5,000 Hive files", self._file("hive", 5_000_000)
        runs = {OURS: best(path), FLOOR: peer("floor", f"{path}/*/*.parquet", "x", "y")}
        self._within(work, self._compare(work, runs), FLOOR, 3)
        work, path = "one row group of 30M rows", self._file("one group", 30_000_000)
        self._memory(work, self._compare(work, {OURS: best(path)}, path)[OURS], 400)
        work, plain = "100M rows of Delta", "the same rows as Parquet"
        runs = {OURS: best(self._file("delta")), plain: best(self._file("normal"))}
        self._same(work, *self._compare(work, runs).values())
        self._within(work, runs, plain, 1.3)

    def memory(self):
        runs = {
            "20M rows, 100 classes": best(self._file("100 classes", 20_000_000)),
            "20M rows, x near 1e200": best(self._file("huge", 20_000_000)),
            "20M rows, 50,000 groups": best(
                self._file("50,000 groups", 20_000_000), "--by", "g", keeps_output=False
            ),
            "20M rows, `--strategy full --engine polars`": best(
                self._file("normal", 20_000_000), "--strategy", "full", "--engine", "polars"
            ),
        }
        notes = self._file("notes", 200_000 // self._shrink)
        for engine in ("duckdb", "polars"):
            work = f"200,000 unique notes of 6 KB, `rank --engine {engine}`"
            runs[work] = ours("rank", notes, "-y", "y", "--engine", engine)
        for work, run in self._compare("hard to prune, streamsplit alone", runs).items():
            self._memory(work, run, 600)

    def scorecards(self):
        folder = os.environ.get("STREAMSPLIT_TEST_DATA")
        if not folder:
            print("No scorecards: STREAMSPLIT_TEST_DATA is not set", file=sys.stderr)
            return
        for name in ("bank.csv", "telco.csv", "german.data"):
            found = answer(python("-m", "scripts.bench.scorecards", folder, name).again())
            self._report.add_scorecard(name, found)
            each, theirs = found[OURS]["each"], found["optbinning"]["each"]
            short = [b - a > max(0.005 * b, 0.0005) for a, b in zip(each, theirs, strict=True)]
            self._report.at_most(name, " features with less IV than optbinning", sum(short), 0)
            self._report.at_least(name, "× optbinning's total IV", sum(each) / sum(theirs), 1)

    def csv(self):
        work, path = "1 GB of CSV", self._file("csv", 23_500_000)
        runs = self._compare(work, {OURS: best(path), FLOOR: peer("floor", path, "x", "y")}, path)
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
