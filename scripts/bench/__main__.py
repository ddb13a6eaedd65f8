"""Generates data, runs streamsplit beside its peers, and prints the tables for the docs."""

import argparse
import compileall
import os
import platform
import tempfile
from importlib.metadata import version

from scripts.bench.report import Report
from scripts.bench.works import Works

parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("--quick", action="store_true", help="small data, to check answers, not times")
parser.add_argument("--only", nargs="+", choices=Works.PARTS, default=Works.PARTS)
parser.add_argument("--repeats", type=int, metavar="N", help="runs of each tool (5; 1 if quick)")
parser.add_argument("--data", metavar="DIR", help="keep the data here (it needs 20 GB)")
parser.add_argument("--chart", metavar="FILE", help="draw the first comparison")
arguments = parser.parse_args()
if arguments.repeats is not None and arguments.repeats < 1:
    parser.error("--repeats must be at least 1")
repeats = arguments.repeats or (1 if arguments.quick else 5)

# An installed package is compiled; a clone may not be.
compileall.compile_dir("streamsplit", quiet=1)
report = Report()
with tempfile.TemporaryDirectory() as scratch:
    works = Works(report, arguments.data or scratch, arguments.quick, repeats)
    for part in arguments.only:
        getattr(works, part)()

libraries = (
    "duckdb",
    "polars",
    "numpy",
    "scikit-learn",
    "lightgbm",
    "xgboost-cpu",
    "optbinning",
    "wise-pizza",
    "pyspark",
)
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, ", end="")
print(", ".join(f"{name} {version(name)}" for name in libraries), end=".\n\n")
if arguments.quick:
    print("Quick run: the data is smaller than the labels say, and only the answers count.\n")
try:
    report.finish(with_targets=not arguments.quick)
finally:
    # After the tables, which took long to get and must not depend on a picture.
    if arguments.chart:
        report.chart(arguments.chart, "The best split of 100 million rows of Parquet")
