"""Writes the made-up tables that the examples use: demo_data.py FILE ROWS.

FILE gets so many loans, visits.parquet beside it two weeks of a web shop, and daily.parquet two
months of its totals.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import polars as pl

VISITS = 400_000


def loans(rows):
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
    return pl.DataFrame({**columns, "label": label})


def visits():
    """In week 42, checkout breaks on Android in Germany, and paid traffic grows.

    A random half got an e-mail, which moves only those who have stayed away for 60 days.
    """
    random = np.random.default_rng(0)
    week = random.integers(41, 43, VISITS)
    country = random.choice(["DE", "FR", "UK", "US"], VISITS, p=[0.3, 0.15, 0.15, 0.4])
    platform = random.choice(["android", "ios", "web"], VISITS, p=[0.35, 0.3, 0.35])
    is_paid = random.random(VISITS) < np.where(week == 42, 0.3, 0.2)
    days_away = random.integers(0, 120, VISITS)
    email = random.choice(["none", "sent"], VISITS)
    is_broken = (week == 42) & (country == "DE") & (platform == "android")
    rate = np.where(is_paid, 0.035, 0.075) * np.where(is_broken, 0.2, 1)
    returns = 0.1 + 0.04 * ((email == "sent") & (days_away >= 60))
    return pl.DataFrame(
        {
            "week": week,
            "country": country,
            "platform": platform,
            "channel": np.where(is_paid, "paid", "organic"),
            "days_away": days_away,
            "email": email,
            "bought": (random.random(VISITS) < rate).astype(np.int8),
            "returned": (random.random(VISITS) < returns).astype(np.int8),
        }
    )


def daily():
    """Totals by day, country and channel. In October orders in France are a fifth smaller."""
    random = np.random.default_rng(0)
    countries = {"DE": 3, "FR": 1.5, "UK": 1.5, "US": 4}
    channels = {"email": 0.2, "organic": 1, "paid": 0.5}
    days = pl.date_range(pl.date(2025, 9, 1), pl.date(2025, 10, 30), eager=True)
    cells = list(itertools.product(days, countries, channels))
    rows = pl.DataFrame(cells, ["day", "country", "channel"], orient="row")
    rows = rows.with_columns(month=pl.col("day").dt.month())
    visits = random.poisson([2_000 * countries[c] * channels[h] for _, c, h in cells])
    orders = random.binomial(visits, 0.05)
    is_smaller = ((rows["month"] == 10) & (rows["country"] == "FR")).to_numpy()
    revenue = random.gamma(2 * orders, 30) * np.where(is_smaller, 0.8, 1)
    return rows.with_columns(visits=visits, orders=orders, revenue=revenue.round(2))


path = Path(sys.argv[1])
loans(int(sys.argv[2])).write_parquet(path)
visits().write_parquet(path.with_name("visits.parquet"))
daily().write_parquet(path.with_name("daily.parquet"))
