"""Plain maximum-likelihood logistic regression, by Newton's steps over pieces of the counts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsplit.scorecard.combinations import SomeCombinations
from streamsplit.values.types import Array

Pieces = Callable[[], Iterable[SomeCombinations]]
_MOST_STEPS = 50
# In log-odds. The error left after so small a step is about its square.
_LAST_STEP = 1e-7
_LONGEST_STEP = 5.0
# No finite fit needs to move the log-odds so far: the classes separate.
_RUNAWAY = 25
# Of the log-likelihood, what rounding alone may take from it.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Design:
    """Some features as columns of their WoE, after a column of ones."""

    positions: Sequence[int]
    """The positions of its features among those of a piece."""
    woes: Sequence[Array]
    """The WoE (parts,) of every feature of a piece."""

    def columns(self, piece: SomeCombinations) -> Array:
        """Returns the design matrix of a piece: (1 + features, lines)."""
        columns = np.ones((1 + len(self.positions), len(piece.weight)))
        for row, position in zip(columns[1:], self.positions, strict=True):
            self.woes[position].take(piece.bins[position], out=row, mode="clip")
        return columns

    @cached_property
    def reach(self) -> Array:
        """(1 + features,): the most that a coefficient of 1 moves a row's log-odds."""
        return np.array([1.0, *(np.abs(self.woes[position]).max() for position in self.positions)])


@dataclass(frozen=True)
class Fit:
    """A regression's coefficients and their covariance. The intercept comes first."""

    coefficients: Array
    covariance: Array

    def without(self, position: int) -> Array:
        """Estimates the coefficients that a fit without one of them would have."""
        along = self.covariance[position] / self.covariance[position, position]
        return np.delete(self.coefficients - along * self.coefficients[position], position)


class NoFitError(Exception):
    """The likelihood has no greatest value, or it was not reached."""

    def __init__(self, moves: Array, separates: bool) -> None:
        """Keeps `moves` (features,): how far the last step took each feature's log-odds."""
        self.moves = moves
        self.separates = separates


def covariances(pieces: Pieces, design: Design) -> Array:
    """Returns the covariances of the WoE columns over all rows: (features, features)."""
    size = 1 + len(design.positions)
    products = np.zeros((size, size))
    for piece in pieces():
        columns = design.columns(piece)
        products += (columns * piece.weight) @ columns.T
    products /= products[0, 0]
    return np.asarray(products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]))


def fitted(pieces: Pieces, design: Design, start: Array) -> Fit:
    coefficients = start
    step = np.zeros_like(start)
    best = -np.inf
    for _ in range(_MOST_STEPS):
        likelihood, slope, curvature = _derivatives(pieces, design, coefficients)
        if likelihood < best * (1 + _ROUNDING):
            # The last step overshot.
            step = step / 2
            coefficients = coefficients - step
            continue
        best = likelihood
        try:
            covariance = np.linalg.inv(curvature)
        except np.linalg.LinAlgError:
            break
        step = covariance @ slope
        # From far off, Newton's step for a rare strong bin overshoots by hundreds.
        step /= max(np.abs(step * design.reach).max() / _LONGEST_STEP, 1)
        coefficients = coefficients + step
        if np.abs(step * design.reach).max() < _LAST_STEP:
            return Fit(coefficients, covariance)
        if np.abs((coefficients - start) * design.reach).max() > 4 * _RUNAWAY:
            break
    separates = np.abs((coefficients - start) * design.reach).sum() > _RUNAWAY
    raise NoFitError(np.abs(step * design.reach)[1:], bool(separates))


def _derivatives(pieces: Pieces, design: Design, coefficients: Array) -> tuple[float, Array, Array]:
    """Returns the log-likelihood, its gradient, and its Hessian turned positive."""
    likelihood = 0.0
    slope = np.zeros_like(coefficients)
    curvature = np.zeros((len(slope), len(slope)))
    for piece in pieces():
        columns = design.columns(piece)
        sign = np.where(piece.is_event, 1.0, -1.0)
        margin = (coefficients @ columns) * sign
        small = np.exp(-np.abs(margin))
        # The chance of the class that a row does not have, which keeps its digits when tiny.
        wrong = np.where(margin > 0, small, 1.0) / (1 + small)
        likelihood -= piece.weight @ (np.log1p(small) + np.maximum(-margin, 0))
        slope += columns @ (piece.weight * wrong * sign)
        columns *= np.sqrt(piece.weight * small) / (1 + small)
        curvature += columns @ columns.T
    return likelihood, slope, curvature
