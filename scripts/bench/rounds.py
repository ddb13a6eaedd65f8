"""The parts on work of several rounds, and on the routes to the kernel. None has a slow peer."""

import os
import sys
from pathlib import Path

from scripts.bench.judging import FLOOR, LEARNER, OURS, Judge, answer, best, ours
from scripts.bench.measure import peer, python
from tests.counting_store import counting_store

DEPTH_4 = "realistic, `tree --max-depth 4`"


def tree(source, depth, *flags, **options):
    call = ("tree", source, "-y", "y", "--format", "json", "--max-depth", depth)
    return ours(*call, *flags, **options)


class Rounds(Judge):
    """Each public method is one part of the benchmark."""

    PARTS = ("routes", "trees", "floors", "many_groups", "rules", "scans", "s3", "learner")

    def _realistic(self, shape="realistic"):
        return self._file(shape, 10_000_000)

    def routes(self):
        path = self._realistic()
        # These read every row, so they must grow the same tree.
        same = {
            "`--where`": tree(path, 4, "--where", "noise >= 0"),
            "`--query`": tree(path, 4, "--query", "SELECT * FROM source"),
            "`--memory-limit 512MB`": tree(path, 4, "--memory-limit", "512MB"),
            "from a DuckDB table": tree(self._realistic("realistic, DuckDB"), 4, "--table", "t"),
            "from row groups of 5M rows": tree(self._realistic("realistic, large groups"), 4),
        }
        routes = same | {
            "`--holdout 20%`": tree(path, 4, "--holdout", "20%"),
            "`--holdout` by SQL": tree(path, 4, "--holdout", "noise > 0.8"),
        }
        routes = {f"{OURS} {name}": run for name, run in routes.items()}
        threads = f"{OURS} `--threads 16`"
        runs = {OURS: tree(path, 4), **routes, threads: tree(path, 4, "--threads", 16)}
        self._compare(DEPTH_4, runs)
        for name in (*(f"{OURS} {name}" for name in same), threads):
            self._same(f"{DEPTH_4}: {name}", runs[name], runs[OURS])
        for name in routes:
            work = DEPTH_4 + name.removeprefix(OURS)
            self._within(work, runs, OURS, 1.75, subject=name)
            self._memory(work, runs[name], 600)
        self._memory(f"{DEPTH_4} `--threads 16`", runs[threads], 1_000)

    def trees(self):
        path = self._realistic()
        for depth, times in ((4, 0.25), (8, 0.3)):
            work = f"realistic, `tree --max-depth {depth}`"
            runs = {OURS: tree(path, depth), "LightGBM": peer("lightgbm", path, depth)}
            self._within(work, self._compare(work, runs), "LightGBM", times)
            self._memory(work, runs[OURS], 600)

    def floors(self):
        path, wide = self._realistic(), self._file("wide", 5_000_000)
        by_shop = ours("best", path, "-x", "score", "-y", "y", "--by", "shop")
        rank = ours("rank", wide, "-y", "y", "--format", "json")
        for work, run, floor, times in (
            ("realistic, `woe`", ours("woe", path, "-y", "y"), [path], 3.2),
            ("realistic, `best --by shop`", by_shop, [path, "score", "y", "shop"], 3.2),
            ("5M × 20, `rank`", rank, [wide], 2.3),
        ):
            runs = self._compare(work, {OURS: run, FLOOR: peer("floor", *floor)})
            self._within(work, runs, FLOOR, times)
            self._memory(work, runs[OURS], 600)

    def many_groups(self):
        work, path = "4M rows, `best --by` 20,000 groups", self._file("many groups", 4_000_000)
        runs = {OURS: best(path, "--by", "g", keeps_output=False), "no groups": best(path)}
        self._within(work, self._compare(work, runs), "no groups", 5)
        self._memory(work, runs[OURS], 600)

    def rules(self):
        work, plain, path = "realistic, `rules`", "`tree --max-depth 4`", self._realistic()
        runs = {OURS: ours("rules", path, "-y", "y", "--format", "json"), plain: tree(path, 4)}
        self._within(work, self._compare(work, runs), plain, 2)
        self._memory(work, runs[OURS], 600)
        self._report.check("score" in answer(runs[OURS])["types"], work)

    def scans(self):
        for shape, times in (("normal", 1.8), ("log-normal", 2), ("unrelated", 3)):
            work, path = f"100M rows, {shape}", self._file(shape)
            runs = self._compare(work, {OURS: best(path), FLOOR: peer("floor", path)}, path)
            self._within(work, runs, FLOOR, times)
            self._memory(work, runs[OURS], 360)

    def s3(self):
        work, path = f"{DEPTH_4} on S3", Path(self._realistic())
        with counting_store(path.parent) as (variables, sent):
            run = tree(f"s3://lake/{path.name}", 4, variables=variables)
            self._compare(work, {OURS: run})
        self._same(work, run, tree(path, 4).again())
        # The tree uses every column of the file.
        downloads = sum(sent) / len(run.times) / path.stat().st_size
        self._report.add_figure(work, "downloaded, over the columns' bytes", f"{downloads:.3f}×")
        self._report.at_most(work, "× the columns' bytes", downloads, 1.2)
        self._memory(work, run, 600)

    def learner(self):
        for work, shape, rows, depth, times in (
            ("2M rows, 100 classes", "100 classes", 2_000_000, 1, 0.7),
            ("300,000 × 5, `tree --max-depth 10`", "5 columns", 300_000, 10, 0.25),
            ("3,000 × 2,000, `tree --max-depth 3`", "2,000 columns", 3_000, 3, 0.6),
        ):
            path = self._file(shape, rows)
            run = best(path) if depth == 1 else tree(path, depth)
            runs = self._compare(work, {OURS: run, LEARNER: peer("scikit_learn", path, depth)})
            first = answer(run) if depth == 1 else answer(run)["root"]["split"]
            self._report.check(abs(first["threshold"] - float(runs[LEARNER].stdout)) < 1e-3, work)
            self._within(work, runs, LEARNER, times)
            self._memory(work, run, 600)
        self._estimator()

    def _estimator(self):
        folder = os.environ.get("STREAMSPLIT_TEST_DATA")
        if not folder:
            print("No estimator: STREAMSPLIT_TEST_DATA is not set", file=sys.stderr)
            return
        work = "bank.csv, an estimator's fit of depth 4"
        script = Path(__file__).with_name("in_process.py")
        seconds = answer(python(script, f"{folder}/bank.csv").again())
        for tool, own in seconds.items():
            self._report.add_figure(work, f"{tool}, in process", f"{1_000 * own:.1f} ms")
        self._report.at_most(
            work, f"× the time of {LEARNER}", seconds[OURS] / seconds[LEARNER], 1.5
        )
