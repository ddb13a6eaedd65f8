"""Writes the made-up table that the examples use: demo_data.py FILE ROWS."""

import sys

import numpy as np
import polars as pl

path, rows = sys.argv[1], int(sys.argv[2])
random = np.random.default_rng(0)
score = random.normal(600, 80, rows)
age = random.integers(18, 80, rows)
region = pl.Series(["east", "north", "south", "west"]).gather(random.integers(0, 4, rows))
risk = (540 - score) / 45 + 0.9 * (age < 30) + 0.7 * (region == "south").to_numpy()
label = (random.logistic(size=rows) < risk).astype(np.int8)
pl.DataFrame({"score": score, "age": age, "region": region, "label": label}).write_parquet(path)
