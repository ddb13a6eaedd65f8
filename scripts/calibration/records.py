"""What a run gives for each claim, and how many runs of it are judged."""

from dataclasses import dataclass

import numpy as np

LEAST_COVERAGE = 0.9
MOST_FALSE = 0.08
LEAST_FOUND = 0.9
# An interval's reach, over what 95% of the errors stay within.
MOST_WIDTH = 2.0
# A planted change counts in the runs where a textbook test finds it at 1 in 10,000.
TEXTBOOK_Z = 3.89
_LEAST_RUNS = 10


@dataclass(frozen=True)
class Covers:
    """Intervals, each as the estimate's error and then the two ends less the truth."""

    claim: str
    cases: list

    title = "Intervals that cover the truth, and their width"

    @staticmethod
    def of(claim, cases):
        """Takes (truth, estimate, interval) for each case. One that lacks any is left out."""
        known = [(t, value, ends) for t, value, ends in cases if None not in (t, value) and ends]
        return Covers(claim, [(value - t, low - t, high - t) for t, value, (low, high) in known])

    @staticmethod
    def judge(cases):
        error, low, high = np.array(cases).T
        coverage = np.mean((low <= 1e-12) & (high >= -1e-12))
        width = np.median(high - low) / 2 / max(np.quantile(abs(error), 0.95), 1e-300)
        return f"{coverage:.0%} {width:.1f}", coverage >= LEAST_COVERAGE and width <= MOST_WIDTH


@dataclass(frozen=True)
class FalseAlarm:
    """Whether the product said something that is not so."""

    claim: str
    cases: list

    title = "False claims"

    @staticmethod
    def judge(cases):
        return f"{np.mean(cases):.0%}", np.mean(cases) <= MOST_FALSE


@dataclass(frozen=True)
class Found:
    """Whether a planted change was found."""

    claim: str
    cases: list

    title = "Planted changes that are found"

    @staticmethod
    def of(claim, is_found, textbook_z=np.inf):
        return Found(claim, [bool(is_found)] * bool(abs(textbook_z) >= TEXTBOOK_Z))

    @staticmethod
    def judge(cases):
        return f"{np.mean(cases):.0%}", np.mean(cases) >= LEAST_FOUND


def judged(kind, cases):
    """Returns a cell of the table, and whether it meets its target."""
    return kind.judge(cases) if len(cases) >= _LEAST_RUNS else ("-", True)


def mean_and_variance(shape, rows, values):
    """Returns the textbook's weighted mean of an expression, and its variance over entities."""
    table = rows.select("w", value=values).with_columns(unit=np.arange(len(rows)))
    weight, value, unit = (column.to_numpy() for column in table)
    mean = np.average(value, weights=weight)
    errors = weight * (value - mean) / weight.sum()
    if shape.is_counted:
        return mean, (errors**2 / weight).sum()
    unit = rows["user_id"].to_numpy() if "user_id" in rows.columns else unit
    return mean, np.square(np.bincount(unit, errors)).sum()


def z_between(shape, signed_rows, values):
    """Returns the z of a contrast of means. `signed_rows` are pairs of a sign and some rows."""
    found = [(sign, *mean_and_variance(shape, rows, values)) for sign, rows in signed_rows]
    variance = sum(variance for _, _, variance in found)
    return sum(sign * mean for sign, mean, _ in found) / np.sqrt(variance) if variance else 0.0
