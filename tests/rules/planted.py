"""Tables with rules of random shapes planted in them."""

import duckdb
import numpy as np
import polars as pl

NUMBERS = [f"x{i}" for i in range(8)]
WORDS = {"few": 4, "some": 12, "many": 40}


def _columns(random, rows):
    shared = random.normal(size=rows)
    columns = {
        "x0": random.normal(size=rows) + 0.5 * shared,
        "x1": np.exp(random.normal(size=rows) + 0.5 * shared).round(2),
        "x2": random.random(rows),
        "x3": random.integers(0, 100, rows),
        "x4": random.poisson(6, rows),
        "x5": random.exponential(50, rows).round(),
        "x6": np.where(random.random(rows) < 0.12, np.nan, random.normal(size=rows)),
        "x7": np.where(random.random(rows) < 0.2, np.nan, random.gamma(2, size=rows)),
    }
    for name, size in WORDS.items():
        shares = 1 / np.arange(2, size + 2)
        names = np.array([f"{name[0]}{i}" for i in range(size)])
        columns[name] = names[random.choice(size, rows, p=shares / shares.sum())]
    return columns


def _condition(random, values, share):
    """Returns a cut, a range, a set or the missing rows, with about this share of the rows."""
    if values.dtype.kind == "U":
        names, sizes = np.unique(values, return_counts=True)
        order = random.permutation(len(names))
        taken = 1 + abs(sizes[order].cumsum()[:-1] / len(values) - share).argmin()
        return np.isin(values, names[order[:taken]])
    if np.isnan(values).any() and random.random() < 0.4:
        return np.isnan(values)
    start = random.choice([0, 1 - share, random.uniform(0.1, 0.9 - share)])
    low, high = np.nanquantile(values, [start, start + share])
    return (values >= low) & (values <= high)


def planted(seed, rows=100_000, rules=3):
    """Returns a table, and the rows of each rule. A rule holds about 1 row in 300."""
    random = np.random.default_rng(seed)
    columns = _columns(random, rows)
    chance = np.full(rows, 0.003)
    inside = []
    while len(inside) < rules:
        names = random.choice([*NUMBERS, *WORDS], random.integers(2, 4), replace=False)
        shares = (1 / 300) ** random.dirichlet([6] * len(names))
        passes = np.all(
            [_condition(random, columns[n], s) for n, s in zip(names, shares, strict=True)], axis=0
        )
        if 1 / 600 < passes.mean() < 1 / 150:
            inside.append(passes)
            chance[passes] = random.uniform(0.55, 0.9)
    return pl.DataFrame(columns | {"y": (random.random(rows) < chance).astype(int)}), inside


def matched(rules, rows):
    """Returns the rows that each rule's SQL selects, as masks."""
    with duckdb.connect() as connection:
        connection.register("t", rows.to_arrow())
        selected = (f"SELECT coalesce({rule.sql}, FALSE) AS hit FROM t" for rule in rules.rules)
        return [connection.sql(sql).fetchnumpy()["hit"] for sql in selected]


def found_among(rules, rows, inside):
    """Tells for each planted rule whether some rule's rows overlap it by a Jaccard index of 0.8."""
    masks = matched(rules, rows)
    return [any((m & own).sum() >= 0.8 * (m | own).sum() for m in masks) for own in inside]
