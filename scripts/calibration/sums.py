"""Are the claims of `compare --per` and `--total` true, of plain rows and of daily totals?"""

import itertools

import numpy as np
import polars as pl
from scipy import stats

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
    """Draws a row for each day, country and channel. The smallest combination lacks some days.

    There is a weekly rhythm, and noise that a day's rows share, that a country's do, and their own.
    """
    day, country, channel = np.array(list(itertools.product(range(2 * days), range(6), range(3)))).T
    size = 100 * random.lognormal(size=6)[country].clip(min=0.3) * np.array([1, 2, 5])[channel]

    def noise():
        of_day, of_country = random.normal(size=2 * days), random.normal(size=(2 * days, 6))
        return np.exp(0.08 * of_day[day] + 0.02 * of_country[day, country])

    orders = random.poisson(size * (1 + 0.3 * (day % 7 > 4)) * noise())
    revenue = random.gamma(orders + 1e-9, np.array([30, 50, 80])[channel]) * noise()
    revenue *= np.where((_COUNTRIES[country] == "FR") & (day >= days), fall, 1)
    names = {"country": _COUNTRIES[country], "channel": np.array(["ads", "mail", "web"])[channel]}
    sums = {"orders": orders, "revenue": revenue}
    rows = pl.DataFrame({**names, "day": day, "side": day // days, **sums})
    return rows.filter((size > size.min()) | (random.random(len(rows)) > 0.2))


def _finds_france(found):
    return any(segment.words.startswith("country = FR") for segment in found.segments)


def _textbook_z(rows, name, shape):
    """Returns the z of France's proportion against the rest's."""
    contrast = variance = 0.0
    cells = rows.with_columns(is_france=pl.col("country") == "FR")
    weight = pl.col("w")
    for (side, is_france), cell in cells.group_by("side", "is_france"):
        y, d = cell.select((pl.col("revenue", "orders") * weight).sum()).row(0)
        error = (pl.col("revenue") - (name == "ratio") * y / d * pl.col("orders")) / y
        if "user_id" in cell.columns:
            variance += (cell.group_by("user_id").agg(e=error.sum())["e"] ** 2).sum()
        else:
            variance += cell.select((weight ** (2 - shape.is_counted) * error**2).sum()).item()
        contrast += (2 * side - 1) * (2 * is_france - 1) * np.log(y / d if name == "ratio" else y)
    return contrast / np.sqrt(variance)


def _daily_z(rows, name):
    """Returns the z of Student's test of France's level over the rest's, from day to day."""

    def log_level(is_kept):
        y, d = (pl.col(column).filter(is_kept).sum() for column in ("revenue", "orders"))
        return (y / d if name == "ratio" else y).log()

    is_france = pl.col("country") == "FR"
    days = rows.group_by("side", "day").agg(gap=log_level(is_france) - log_level(~is_france))
    sides = (days.filter(side=side)["gap"] for side in range(2))
    return stats.norm.isf(stats.ttest_ind(*sides).pvalue / 2)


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
        yield Covers.of(
            f"compare: a daily {name}'s change", [(0, found.difference, found.interval)]
        )
        found = ss.compare(planted, "revenue", "side", ["country", "channel"], **metric)
        z = _daily_z(planted, name)
        yield Found.of(f"compare: a fifth of a country's daily {name}", _finds_france(found), z)


CLAIMS = [of_sums, of_daily_totals]
