"""What a scorecard knows: its scale, and each feature's bins, coefficient and points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsplit import limits
from streamsplit.bins.model import Bins
from streamsplit.errors import UsageError, flag
from streamsplit.evidence.size import rounded
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import check_number
from streamsplit.values.conditions import Route
from streamsplit.values.types import Array

_BANDS = 10


@dataclass(frozen=True)
class Scaling:
    """So many `points` at `odds` of non-events to one event; `pdo` more double the odds."""

    points: float
    odds: float
    pdo: float

    def __post_init__(self) -> None:
        for name, least in (("points", -1e6), ("odds", 1e-9), ("pdo", 0.001)):
            given = getattr(self, name)
            check_number(name, math.nan if given is None else given, least, 1e9)

    def of_log_odds(self, log_odds: float) -> float:
        """Returns the points that so much more log-odds of the event add."""
        return -self.pdo / math.log(2) * log_odds

    def base_points(self, intercept: float) -> int:
        return round(self.points + self.of_log_odds(intercept + math.log(self.odds)))


@dataclass(frozen=True)
class Limits:
    """What a feature must meet to get points."""

    min_iv: float
    max_p: float
    max_correlation: float

    def __post_init__(self) -> None:
        check_number("min_iv", self.min_iv, 0)
        check_number("max_p", self.max_p, 0, 1)
        check_number("max_correlation", self.max_correlation, 0, 1)


def p_value(coefficient: float, error: float) -> float:
    """Returns the two-sided p-value of Wald's test that a coefficient is 0."""
    if not error:
        return float(not coefficient)
    return rounded(math.erfc(abs(coefficient) / error / math.sqrt(2)))


def woes_of(bins: Bins) -> list[float]:
    """Returns the WoE for each number of the route. The last, for unseen values, is neutral."""
    return [*(entry.woe or 0.0 for entry in bins.bins), 0.0]


@dataclass(frozen=True)
class ScorecardFeature:
    """One feature of a scorecard.

    `bins` is a model, and `bins.bins` its list of bins. `points` has an entry for each of those.
    """

    feature: str
    bins: Bins
    coefficient: float
    standard_error: float
    points: list[int]
    vif: float | None = None
    """The variance inflation factor of its WoE. Files from before 0.2.0 do not say."""

    @property
    def p_value(self) -> float:
        return p_value(self.coefficient, self.standard_error)

    @property
    def iv(self) -> float | None:
        return self.bins.iv

    @staticmethod
    def of(
        bins: Bins, coefficient: float, error: float, vif: float | None, scaling: Scaling
    ) -> "ScorecardFeature":
        points = [round(scaling.of_log_odds(coefficient * woe)) for woe in woes_of(bins)[:-1]]
        return ScorecardFeature(bins.feature, bins, coefficient, error, points, vif)


@dataclass(frozen=True, kw_only=True)
class Card:
    """The model, without what it found of its own rows' scores."""

    fit_info: FitInfo
    event: int
    scaling: Scaling
    intercept: float
    intercept_error: float
    features: Sequence[ScorecardFeature]
    left_out: Mapping[str, str]
    """The reason for each feature that is left out."""
    limits: Limits | None
    correlations: Sequence[Sequence[float]] | None
    """Those of the features' WoE. Like `limits`, they are not in files from before 0.2.0."""

    def __post_init__(self) -> None:
        if self.highest - self.lowest >= limits.SCORES:
            raise UsageError(
                f"the scores would span more than {limits.SCORES:,} points; lower {flag('--pdo')}"
            )

    def was_binned_on(self, scores: "Scores") -> bool:
        """Tells by the classes' totals whether the bins were made on the fitted rows."""
        binned = np.sum(self.features[0].bins.layout.counts, axis=0)
        return np.allclose(binned, scores.counts.sum(axis=0), rtol=1e-6, atol=0)

    @property
    def base_points(self) -> int:
        return self.scaling.base_points(self.intercept)

    @cached_property
    def routes(self) -> list[Route]:
        """Each feature's route, which leads a row to the number of its bin."""
        return [feature.bins.layout.route() for feature in self.features]

    @cached_property
    def points(self) -> list[list[int]]:
        """Each feature's points, for each number of its route."""
        return [[*feature.points, 0] for feature in self.features]

    @property
    def lowest(self) -> int:
        return self.base_points + sum(map(min, self.points))

    @property
    def highest(self) -> int:
        return self.base_points + sum(map(max, self.points))


@dataclass(frozen=True)
class Scores:
    """How some labelled rows scored: those that a scorecard was fitted to, or the held-out ones."""

    scores: Array
    """The scores that occur, rising: (scores,)."""
    counts: Array
    """The class counts of each score: (scores, classes)."""

    @staticmethod
    def of(lowest: int, counts: Array) -> "Scores":
        """Keeps the scores that occur. `counts` (scores, classes) is of all, from `lowest` on."""
        occur = np.flatnonzero(counts.any(axis=1))
        return Scores(lowest + occur, counts[occur])

    def band_ends(self, bands: int = _BANDS) -> list[int]:
        """Returns the highest score of each even band but the last. Equal scores stay together."""
        reached = np.cumsum(self.counts.sum(axis=1)) / self.counts.sum()
        places = np.searchsorted(reached, np.arange(1, bands) / bands - 1e-9)
        ends: list[int] = self.scores[np.unique(places[places < len(self.scores) - 1])].tolist()
        return ends
