"""The shapes of data that each claim is tried on, all drawn from one family of populations."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

FEATURES = ["a", "b", "kind", "noise"]
KINDS = np.array(list("pqrstu"))


@dataclass(frozen=True)
class Truth:
    """What a population is like. The defaults are the one that models are made on."""

    signal: float = 1.0
    """0 is pure noise, and -1 a reversal."""
    event_factor: float = 1.0
    cost_factor: float = 1.0
    amount_factor: float = 1.0
    segment_factor: float = 1.0
    """For the kinds p and q, on side 1."""


USUAL = Truth()
NOISE = Truth(signal=0.0)


@dataclass(frozen=True)
class Shape:
    """A way of drawing rows."""

    name: str
    rows: int = 4_000
    rate: float = 0.15
    entity_rows: int = 1
    is_counted: bool = False
    kept_one_in: int = 1
    """Non-events are sampled one in so many, and get that weight."""
    has_visits: bool = False
    """Whether each row is a cell of many visits, which are its weight, and `amount` their rate."""
    is_heavy: bool = False
    groups: int = 1

    @property
    def options(self):
        if self.is_counted:
            return {"count": "w"}
        return {"weight": "w"} if self.kept_one_in > 1 or self.has_visits else {}

    @property
    def by(self):
        return ["group"] * (self.groups > 1)

    def draw(self, random, truth=USUAL, times=1):
        rows = self.rows * times
        user = np.arange(rows)
        if self.entity_rows > 1:
            sizes = random.gamma(2, size=rows // self.entity_rows)
            user = random.choice(len(sizes), rows, p=sizes / sizes.sum())

        def of_user(draw, *arguments):
            return draw(*arguments, size=rows)[user]

        a = 0.8 * of_user(random.normal) + 0.6 * random.normal(size=rows)
        b = random.normal(size=rows)
        noise = of_user(random.normal)
        if self.is_counted:
            a, b, noise = np.round(2 * a) / 2, np.round(b), np.sign(noise)
        kind = of_user(random.integers, len(KINDS))
        side = of_user(random.integers, 2)
        score = truth.signal * (1.1 * a + 0.6 * b + 0.6 * (kind < 3) - 0.3)
        own = of_user(random.normal) * (self.entity_rows > 1)
        in_segment = np.where((kind < 2) & (side == 1), truth.segment_factor, 1)
        chance = _chances(score + 1.5 * own, _intercept(self, abs(truth.signal)))
        y = random.random(rows) < _multiplied(chance, truth.event_factor) * in_segment
        weight = np.ones(rows, int)
        amount = 100 + 10 * score + 12 * own + 15 * random.normal(size=rows)
        if self.is_heavy:
            amount = 50 * np.exp(0.4 * score + 1.2 * random.normal(size=rows))
        if self.has_visits:
            weight = np.ceil(200 * random.lognormal(size=rows)).astype(int)
            amount = random.binomial(weight, _chances(0.3 * score, -3)) / weight
        cost = 20 * random.lognormal(sigma=1.2 if self.is_heavy else 0.5, size=rows)
        if self.is_counted:
            amount, cost = np.round(amount / 20) * 20, np.full(rows, 20.0)
        frame = pl.DataFrame(
            {
                "a": a,
                "b": b,
                "kind": KINDS[kind],
                "noise": noise,
                "many": of_user(random.integers, 30),
                "side": side,
                "group": random.integers(self.groups, size=rows),
                "y": y.astype(np.int8),
                "amount": amount * truth.amount_factor * in_segment,
                "miss": cost * truth.cost_factor,
                "alarm": np.full(rows, 25 * self.rate * truth.cost_factor),
                "w": np.where(y, weight, weight * self.kept_one_in),
            }
        )
        if self.entity_rows > 1:
            frame = frame.with_columns(user_id=user)
        if self.is_counted:
            return frame.group_by(pl.exclude("w"), maintain_order=True).agg(pl.col("w").sum())
        return frame.filter(y | (random.random(rows) * self.kept_one_in < 1))


def _chances(score, intercept):
    return 1 / (1 + np.exp(-score - intercept))


def _multiplied(chance, factor):
    """Raises the odds of every row until the rate is `factor` times as high."""
    wanted = factor * chance.mean()
    for _ in range(20 * (factor != 1)):
        odds = chance / (1 - chance) * wanted / chance.mean()
        chance = odds / (1 + odds)
    return chance


@cache
def _intercept(shape, signal):
    spread = np.hypot(1.3 * signal, 1.5 * (shape.entity_rows > 1))
    scores = spread * np.random.default_rng(0).normal(size=200_000)
    intercept = 0.0
    for _ in range(40):
        intercept += np.log(shape.rate / _chances(scores, intercept).mean())
    return intercept


SHAPES = [
    Shape("plain"),
    Shape("users", rows=10_000, entity_rows=10),
    Shape("counts", rows=20_000, is_counted=True),
    Shape("sampled", rows=100_000, rate=0.01, kept_one_in=50),
    Shape("rates", rows=2_000, has_visits=True),
    Shape("0.2%", rows=60_000, rate=0.002),
    Shape("200", rows=200, rate=0.3),
    Shape("heavy", is_heavy=True),
    Shape("groups", rows=20_000, groups=40),
]


@cache
def population(shape):
    """Returns so many rows that their figures are the truth, to a tenth of a sample's error."""
    whole = replace(shape, groups=1)
    rows = whole.draw(np.random.default_rng(0), times=max(40, 400_000 // shape.rows))
    return rows.drop("user_id", strict=False)
