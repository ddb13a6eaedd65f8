"""The parts on the realistic table inside a database."""

import re
import tempfile

from scripts.bench.judging import OURS, Judge, answer, ours
from scripts.bench.measure import peer
from tests.servers import postgres_server

COMMANDS = {
    "best": ("best", "-x", "score"),
    "rank": ("rank",),
    "tree --max-depth 3": ("tree", "--max-depth", "3"),
    "woe": ("woe",),
}
MOST_SCANS = {"best": 3, "rank": 3, "tree --max-depth 3": 7, "woe": 5}


def arguments(command, source, *flags):
    name, *own = COMMANDS[command]
    return name, source, "-y", "y", *own, "--format", "json", *flags


def without_sql(value):
    """And without the types, as PostgreSQL has no integers of one byte."""
    if isinstance(value, dict):
        return {k: without_sql(v) for k, v in value.items() if k not in ("sql", "dialect", "type")}
    return list(map(without_sql, value)) if isinstance(value, list) else value


class Servers(Judge):
    """Each public method is one part of the benchmark."""

    PARTS = ("clickhouse", "row_store")

    def _traffic(self, work, command, run, path, rows):
        """Also checks the answer against the file's."""
        in_file = ours(*arguments(command, path)).again()
        self._report.check(without_sql(answer(run)) == without_sql(answer(in_file)), work)
        scans, received = re.search(r"(\d+) scans?, ([\d,]+) rows received$", run.stderr).groups()
        share = 100 * int(received.replace(",", "")) / (rows // self._shrink)
        self._report.add_figure(work, "scans, and rows received", f"{scans}, {share:.2f}%")
        self._report.at_most(work, " scans", int(scans), MOST_SCANS[command])
        return share

    def clickhouse(self):
        rows, export = 10_000_000, "export to LightGBM"
        path = self._file("realistic", rows)
        exports = {"best": ("score, y", 1), "tree --max-depth 3": ("*", 3)}
        with tempfile.TemporaryDirectory() as folder:
            peer("load_clickhouse", folder, path).again()
            for command in COMMANDS:
                work = f"realistic in ClickHouse, `{command}`"
                runs = {OURS: ours(*arguments(command, f"chdb://{folder}", "--table", "t", "-v"))}
                if command in exports:
                    runs[export] = peer("clickhouse_export", folder, *exports[command])
                self._compare(work, runs)
                share = self._traffic(work, command, runs[OURS], path, rows)
                self._report.at_most(work, "% of the rows cross the wire", share, 2)
                if command in exports:
                    self._faster(work, runs, export, 2)

    def row_store(self):
        rows = 1_000_000
        path = self._file("realistic", rows)
        with postgres_server() as server:
            peer("load_realistic_postgres", server.url(), path).again()
            for command in ("tree --max-depth 3", "woe"):
                work = f"1M realistic rows in PostgreSQL, `{command}`"
                call = arguments(command, server.url(), "--table", "t", "-v")
                copying = f"{OURS} `--engine polars`"
                runs = {OURS: ours(*call), copying: ours(*call, "--engine", "polars")}
                self._compare(work, runs)
                self._traffic(work, command, runs[OURS], path, rows)
                self._report.check(
                    without_sql(answer(runs[OURS])) == without_sql(answer(runs[copying])), work
                )
