"""Seeded data for the benchmark: data.py FOLDER SHAPE ROWS makes a file once and names it."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

_PIECE = 1 << 20


def _linked(random, z):
    """A class that turns from 0 to 1 as z passes 0.5."""
    return (random.random(len(z)) < 1 / (1 + np.exp(1 - 2 * z))).astype(np.int8)


def columns(shape, random, start, size, rows):
    z = random.normal(size=size)
    if shape == "sorted":
        share = (np.arange(start, start + size) + 0.5) / rows
        z = np.log(share / (1 - share)) / 1.7
    if shape in ("wide", "500 columns"):
        # The first half of the features matter, each less than the one before.
        count = 20 if shape == "wide" else 500
        x = random.normal(size=(count, size))
        signal = 0.8 ** np.arange(count // 2) @ x[: count // 2]
        return {**{f"x{i}": values for i, values in enumerate(x)}, "y": _linked(random, signal)}
    x, y, more = z, _linked(random, z), {}
    match shape:
        case "log-normal":
            x = np.exp(2 * z)
        case "unrelated":
            x = random.normal(size=size)
        case "1,000 values":
            x = np.floor(1_000 / (1 + np.exp(-1.7 * z)))
        case "clusters":
            x = z + 1e9 * random.integers(-1, 2, size)
        case "30% missing":
            x = pa.array(z, mask=random.random(size) < 0.3)
        case "10 classes":
            y = np.clip(5 + 1.5 * (z + random.normal(size=size)), 0, 9).astype(np.int8)
        case "rare class":
            y = y * (random.random(size) < 0.002)
        case "grouped":
            more = {"g": random.integers(0, 1_000, size, dtype=np.int32)}
        case "csv":
            more = {f"other{i}": random.normal(size=size).round(6) for i in range(3)}
            x = z.round(9)
    return {"x": x, "y": y, **more}


def pieces(shape, rows):
    random, size = np.random.default_rng(0), _PIECE // (16 if shape == "500 columns" else 1)
    for start in range(0, rows, size):
        yield pa.table(columns(shape, random, start, min(size, rows - start), rows))


def file(folder: Path, shape: str, rows: int) -> Path:
    name = "".join(filter(str.isalnum, shape))
    path = folder / f"{name}-{rows}.{'csv' if shape == 'csv' else 'parquet'}"
    if not path.exists():
        draft, tables = path.with_suffix(".draft"), pieces(shape, rows)
        first = next(tables)
        with (pa.csv.CSVWriter if shape == "csv" else pq.ParquetWriter)(draft, first.schema) as out:
            out.write_table(first)
            for table in tables:
                out.write_table(table)
        draft.rename(path)
    return path


def judge_input(folder: Path, rows: int) -> Path:
    random = np.random.default_rng(0)
    x = random.integers(-(10**9), 10**9, rows, endpoint=True)
    path = folder / f"judge-{rows}.txt"
    pairs = np.column_stack([x, _linked(random, x / 5e8)])
    np.savetxt(path, pairs, fmt="%d", header=str(rows), comments="")
    return path


if __name__ == "__main__":
    folder, shape, rows = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    print(judge_input(folder, rows) if shape == "judge" else file(folder, shape, rows))
