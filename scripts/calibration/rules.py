"""Do rules come only where there is something to find, and are their intervals true?"""

import numpy as np
import polars as pl

import streamsplit as ss

from .records import Covers, FalseAlarm, Found, z_between
from .shapes import FEATURES, NOISE, population


def of_rules(shape, random, run):
    features = [*FEATURES, "many"]
    # Under Youden's index any lift improves the objective, so only the test of chance is left.
    options = {"categorical": "many", "maximize": "youden", **shape.options}
    rules = ss.find_rules(shape.draw(random, NOISE), "y", features, **options)
    yield FalseAlarm("rules: a rule in noise", [bool(rules)])
    if shape.name == "plain":
        cards = shape.draw(random, NOISE).with_row_index("card_id")
        repeated = cards[np.arange(5 * len(cards)) // 5]
        rules = ss.find_rules(repeated, "y", features, **options)
        yield FalseAlarm("rules: a rule in noise, five rows for each card", [bool(rules)])
    rows = shape.draw(random, times=3 if shape.rows < 1_000 else 1)
    sides = [(sign, rows.filter((pl.col("a") > 0.5) == (sign > 0))) for sign in (1, -1)]
    rules = ss.find_rules(rows, "y", features, **options)
    yield Found.of("rules: a signal", "a" in rules.features, z_between(shape, sides, pl.col("y")))
    rate = (pl.col("y") * pl.col("w")).sum() / pl.col("w").sum()
    truths = [population(shape).filter(_passes(rule)).select(rate).item() for rule in rules.rules]
    cases = [
        (t, rule.precision, rule.interval) for t, rule in zip(truths, rules.rules, strict=True)
    ]
    yield Covers.of("a new rule: precision", cases)


def _passes(rule):
    tests = []
    for test in rule.conditions:
        column = pl.col(test["feature"])
        tests += [column > test["above"]] if "above" in test else []
        tests += [column <= test["at_most"]] if "at_most" in test else []
        tests += [column.is_in(test["among"])] if "among" in test else []
        tests += [~column.is_in(test["not_among"])] if "not_among" in test else []
    return tests


CLAIMS = [of_rules]
