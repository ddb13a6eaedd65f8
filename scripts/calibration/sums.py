"""Are the claims of `compare --per` and `--total` true, of plain rows and of daily totals?"""

import itertools

import numpy as np
import polars as pl

import streamsplit as ss

from .records import Covers, FalseAlarm, Found

_METRICS = {"ratio": {"per": "orders"}, "total": {"total": True}}
_COUNTRIES = np.array(["DE", "ES", "FR", "IT", "UK", "US"])
_FEATURES = ["country", "a", "b", "noise"]
# A fall of a fifth in a sixth of the rows needs so many times the shape's to show in a total. The
# shapes that are left out are about rare events, or few rows.
_TIMES_FOR_A_FALL = {"plain": 8, "users": 20, "counts": 2, "rates": 40, "heavy": 40, "groups": 2}


def _sales(shape, random, times=1, fall=1.0):
    """Draws rows with `orders`, some of them 0, and their `revenue`, which may fall in France."""
    rows = shape.draw(random, times=times)
    country = _COUNTRIES[rows["kind"].rank("dense").to_numpy() - 1]
    orders = random.poisson(2, len(rows))
    if shape.is_counted:
        # The rows that a line stands for are independent, so they must not share a draw.
        orders = (rows["b"].abs() + (rows["a"] > 0)).to_numpy()
    factor = np.where((country == "FR") & (rows["side"] == 1).to_numpy(), fall, 1)
    revenue = rows["amount"].to_numpy() * (orders + 0.1) * factor
    return rows.with_columns(country=country, orders=orders, revenue=revenue)


def _daily_totals(random, days, fall=1.0):
    """Draws a row for each day, country and channel, with a weekly rhythm and noise of its own."""
    day, country, channel = np.array(list(itertools.product(range(2 * days), range(6), range(3)))).T
    size = 100 * random.lognormal(size=6)[country].clip(min=0.3) * np.array([1, 2, 5])[channel]
    orders = random.poisson(size * (1 + 0.1 * (day % 7 > 4)) * random.gamma(400, 1 / 400, len(day)))
    revenue = random.gamma(orders + 1e-9, np.array([30, 50, 80])[channel])
    revenue *= np.where((_COUNTRIES[country] == "FR") & (day >= days), fall, 1)
    names = {"country": _COUNTRIES[country], "channel": np.array(["ads", "mail", "web"])[channel]}
    return pl.DataFrame({**names, "side": day // days, "orders": orders, "revenue": revenue})


def _finds_france(found):
    return any(segment.words.startswith("country = FR") for segment in found.segments)


def _textbook_z(rows, name, shape=None):
    """Returns the z of France's proportion against the rest's. With no shape, rows are daily."""
    contrast = variance = 0.0
    cells = rows.with_columns(is_france=pl.col("country") == "FR")
    for (side, is_france), cell in cells.group_by("side", "is_france"):
        weight = pl.col("w") if shape else pl.lit(1)
        y, d = cell.select((weight * pl.col(c)).sum().alias(c) for c in ("revenue", "orders")).row(
            0
        )
        error = (pl.col("revenue") - (name == "ratio") * y / d * pl.col("orders")) / y
        if shape is None:
            squares = (error.var() * pl.len()).alias("squares")
            variance += cell.group_by("country", "channel").agg(squares)["squares"].sum()
        elif "user_id" in cell.columns:
            variance += (cell.group_by("user_id").agg(e=error.sum())["e"] ** 2).sum()
        else:
            variance += cell.select((weight ** (2 - shape.is_counted) * error**2).sum()).item()
        contrast += (2 * side - 1) * (2 * is_france - 1) * np.log(y / d if name == "ratio" else y)
    return contrast / np.sqrt(variance)


def of_sums(shape, random, run):
    rows = _sales(shape, random)
    planted = (
        _sales(shape, random, _TIMES_FOR_A_FALL[shape.name], 0.8)
        if shape.name in _TIMES_FOR_A_FALL
        else None
    )
    for name, metric in _METRICS.items():
        options = metric | shape.options
        found = ss.compare(rows, "revenue", "side", _FEATURES, **options)
        yield FalseAlarm(f"compare: segments in a {name}", [len(found.segments) > 1])
        yield Covers.of(f"compare: a {name}'s change", [(0.0, found.difference, found.interval)])
        if planted is not None:
            found = ss.compare(planted, "revenue", "side", _FEATURES, max_depth=1, **options)
            z = _textbook_z(planted, name, shape)
            yield Found.of(f"compare: a fifth of a country's {name}", _finds_france(found), z)


def of_daily_totals(shape, random, run):
    if shape.name != "plain":
        return
    days = (7, 14, 28)[run % 3]
    rows, planted = (_daily_totals(random, days, fall) for fall in (1.0, 0.8))
    for name, metric in _METRICS.items():
        found = ss.compare(rows, "revenue", "side", ["country", "channel"], **metric)
        yield FalseAlarm(f"compare: segments in a daily {name}", [len(found.segments) > 1])
        found = ss.compare(planted, "revenue", "side", ["country", "channel"], **metric)
        z = _textbook_z(planted, name)
        yield Found.of(f"compare: a fifth of a country's daily {name}", _finds_france(found), z)


CLAIMS = [of_sums, of_daily_totals]
