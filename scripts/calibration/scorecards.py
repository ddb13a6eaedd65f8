"""Does a scorecard leave noise out, and keep what is true?"""

import os
from functools import cache
from pathlib import Path

import polars as pl

import streamsplit as ss

from .records import FalseAlarm, Found, z_between
from .shapes import NOISE

# These have no link to the event. Where there are users, each is the same in all of one's rows.
_UNLINKED = ["noise", "many", "side"]


def _kept(rows, features, **options):
    """Returns the features that get points, which are none if there is no card."""
    try:
        card = ss.fit_scorecard(rows, "y", features, **options)
    except ss.DataError as error:
        if "there is no scorecard" not in str(error):
            raise
        return set()
    return {feature.feature for feature in card.features}


def _random_columns(random, rows, columns):
    return {f"random_{i}": random.normal(size=len(rows)) for i in range(columns)}


def of_default_cards(shape, random, run):
    def with_noise(rows):
        # A counted row's copies would share their random values, which is no plain noise.
        added = _random_columns(random, rows, 0 if shape.is_counted else 7)
        return rows.with_columns(**added), [*_UNLINKED, *added]

    rows, unlinked = with_noise(shape.draw(random, NOISE))
    kept = _kept(rows, ["a", "b", "kind", *unlinked], **shape.options)
    yield FalseAlarm("scorecard: a card from noise", [bool(kept)])
    rows, unlinked = with_noise(shape.draw(random))
    is_flagged = random.random(len(rows)) < 0.015 + 0.105 * rows["y"].to_numpy()
    rows = rows.with_columns(flag=is_flagged.astype(int))
    kept = _kept(rows, ["a", "b", "kind", "flag", *unlinked], **shape.options)
    yield FalseAlarm("scorecard: a random column is kept", [name in kept for name in unlinked])
    for name, claim, is_high in (
        ("b", "a weak feature", pl.col("b") > 0),
        ("flag", "a rare flag", pl.col("flag") > 0),
    ):
        sides = [(1, rows.filter(is_high)), (-1, rows.filter(~is_high))]
        # By default no bin has under 30 rows, and on so few the z-test is no guide either.
        has_a_bin = all(len(side) >= 30 for _, side in sides)
        z = z_between(shape, sides, pl.col("y")) if has_a_bin else 0
        yield Found.of(f"scorecard: {claim} is kept", name in kept, z)


@cache
def _german():
    path = Path(os.environ.get("STREAMSPLIT_TEST_DATA", ""), "german.data")
    if not path.is_file():
        return None
    rows = pl.read_csv(path, separator=" ", has_header=False)
    return rows.with_columns(y=pl.last() == 2).drop(rows.columns[-1])


def of_german_credit(shape, random, run):
    """Adds 20 random columns to real applicants, if STREAMSPLIT_TEST_DATA has them."""
    rows = _german()
    if shape.name == "plain" and rows is not None:
        added = _random_columns(random, rows, 20)
        kept = _kept(rows.with_columns(**added), None)
        yield FalseAlarm("scorecard: the same in german.data", [name in kept for name in added])


CLAIMS = [of_default_cards, of_german_credit]
