"""Times whole processes. This process stays small, as a child's peak memory starts from it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

# A tool that takes longer than this runs once.
_SECONDS_TO_REPEAT = 12


@dataclass
class Run:
    command: list
    stdin: str = os.devnull
    variables: dict = field(default_factory=dict)
    keeps_output: bool = True
    times: list = field(default_factory=list)
    megabytes: float = 0
    stdout: str = ""
    stderr: str = ""

    @property
    def seconds(self):
        return statistics.median(self.times)

    def again(self):
        with open(self.stdin) as stdin, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                self.command,
                env=os.environ | self.variables,
                stdin=stdin,
                stdout=subprocess.PIPE if self.keeps_output else subprocess.DEVNULL,
                stderr=errors,
                text=True,
            )
            self.stdout = process.stdout.read().strip() if self.keeps_output else ""
            _, status, usage = os.wait4(process.pid, 0)
            self.times.append(time.perf_counter() - started)
            errors.seek(0)
            self.stderr = errors.read()
        if status:
            sys.exit(f"{self.command} failed:\n{self.stderr}")
        in_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        self.megabytes = max(self.megabytes, in_bytes / 1e6)
        return self


def python(*arguments, **options):
    return Run([sys.executable, *map(str, arguments)], **options)


def peer(*arguments, **options):
    return python(Path(__file__).with_name("peers.py"), *arguments, **options)


def side_by_side(runs, repeats):
    """Takes turns, so that a slow spell of the machine falls on every tool."""
    for _ in range(repeats):
        for name, run in runs.items():
            if not run.times or (len(run.times) < repeats and run.times[0] < _SECONDS_TO_REPEAT):
                print(f"  {name}: {run.again().times[-1]:.2f} s", file=sys.stderr)
    return runs
