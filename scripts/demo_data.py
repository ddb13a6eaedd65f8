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
month = random.integers(1, 7, rows)
usual_amount = 400 + 500 * (age >= 40) + 200 * (region == "north").to_numpy()
amount = (usual_amount * random.lognormal(0, 0.4, rows)).round(2)
columns = {"score": score, "age": age, "region": region, "amount": amount, "month": month}
pl.DataFrame({**columns, "label": label}).write_parquet(path)
