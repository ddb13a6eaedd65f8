"""Runs the claims on the shapes, and lays out the table."""

import argparse
import os
import sys
import warnings
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from . import intervals, noise, rules, scorecards, sums, verdicts
from .records import Covers, FalseAlarm, Found, judged
from .shapes import SHAPES

_PARTS = (intervals, noise, rules, scorecards, sums, verdicts)
CLAIMS = {claim.__name__: claim for part in _PARTS for claim in part.CLAIMS}


def simulate(name, shape, runs, seed=0):
    """Returns the cases of one function of claims on one shape, by their kind and claim."""
    cases = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for run in range(runs):
            random = np.random.default_rng([seed, zlib.crc32(f"{name} {shape.name}".encode()), run])
            for record in CLAIMS[name](shape, random, run):
                cases[type(record), record.claim] += record.cases
    return cases


def table(results, shapes):
    """Returns the lines of a Markdown table, and how many cells miss their target."""
    lines = [
        f"| | {' | '.join(shape.name for shape in shapes)} |",
        "|---" * (len(shapes) + 1) + "|",
    ]
    missed = 0
    for kind in (Covers, FalseAlarm, Found):
        claims = dict.fromkeys(claim for _, of_kind, claim in results if of_kind is kind)
        lines += [f"| **{kind.title}** |" + " |" * len(shapes)] * bool(claims)
        for claim in claims:
            cells = [judged(kind, results.get((shape, kind, claim), [])) for shape in shapes]
            missed += sum(not is_met for _, is_met in cells)
            texts = (text if is_met else f"**{text}**" for text, is_met in cells)
            lines.append(f"| {claim} | {' | '.join(texts)} |")
    return lines, missed


def main():
    parser = argparse.ArgumentParser(description=sys.modules[__package__].__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shape", action="append", choices=[shape.name for shape in SHAPES])
    parser.add_argument("--claims", action="append", choices=list(CLAIMS))
    asked = parser.parse_args()
    shapes = [shape for shape in SHAPES if shape.name in (asked.shape or [shape.name])]
    jobs = [(name, shape) for name in asked.claims or CLAIMS for shape in shapes]
    # One thread for each process is quickest on tables this small.
    os.environ |= {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        started = [pool.submit(simulate, *job, asked.runs, asked.seed) for job in jobs]
        results = {
            (shape, *key): cases
            for (_, shape), future in zip(jobs, started, strict=True)
            for key, cases in future.result().items()
        }
    lines, missed = table(results, shapes)
    print("\n".join(lines))
    print(f"\n{missed} cells miss their target, and are in bold.")
    return int(bool(missed))
