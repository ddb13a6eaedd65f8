"""How far a cut-off might move on other rows from the same source. An estimate."""

from dataclasses import replace

import numpy as np

from streamsplit.cutoff.objective import CutoffObjective
from streamsplit.search.sweep import Edges
from streamsplit.search.targets import of_slots
from streamsplit.values.types import Array

_EVEN_STEPS = 100
# Near the cut and in the tails, each step is this much longer than the last.
_GROWTH = 1.15
_RESAMPLES_AT_A_TIME = 500


def shares_to_try(cut_share: float | None, rows: float) -> Array:
    """Returns the shares of a slot's rows to take edges at, finest round the cut and the ends."""
    steps = np.unique(np.rint(_GROWTH ** np.arange(np.log(max(rows, 2)) / np.log(_GROWTH)))) / max(
        rows, 2
    )
    shares = [np.arange(1, _EVEN_STEPS) / _EVEN_STEPS, steps[steps < 0.05], 1 - steps[steps < 0.05]]
    if cut_share is not None:
        shares += [
            np.array([cut_share]),
            cut_share - steps[steps < 0.2],
            cut_share + steps[steps < 0.2],
        ]
    joined = np.unique(np.concatenate(shares))
    return np.asarray(joined[(joined > 0) & (joined < 1)])


def spread(
    objective: CutoffObjective, slot: int, edges: Edges, rows_per_count: Array, resamples: int
) -> tuple[int, int] | None:
    """Returns the edges between which the middle 95% of the resamples' best cuts lie.

    Each resample draws anew how many rows lie between each two edges, so it needs no scan.
    `rows_per_count` (2,) is for the events and the rest.
    """
    target = objective.target
    present = objective.present[:, [slot]]
    between = np.diff(edges.left, axis=1, prepend=0, append=present).clip(min=0)
    pieces = np.concatenate([between, objective.missing[:, [slot]]], axis=1)
    expected = target.counts(pieces) * rows_per_count[:, None]
    goal = objective.goal
    random = np.random.default_rng(0)
    found = []
    if goal.max_flagged is not None:
        goal = replace(goal, max_flagged=of_slots(goal.max_flagged, np.array([slot])))
    for start in range(0, resamples, _RESAMPLES_AT_A_TIME):
        size = min(_RESAMPLES_AT_A_TIME, resamples - start)
        draws = random.poisson(expected[:, None], (len(expected), size, expected.shape[1]))
        factor = draws / np.where(expected > 0, expected, 1)[:, None]
        # A cost grows with the rows of its class.
        sums = pieces[:, None] * np.tile(factor, (len(pieces) // len(expected), 1, 1))
        if len(pieces) > len(expected):
            sums[len(expected) :] *= _cost_noise(pieces[len(expected) :], expected, draws, random)
        left = np.cumsum(sums[:, :, :-1], axis=2)
        resampled = goal.objective(target, left[:, :, -1], sums[:, :, -1])
        # With the two ends, which stand for flagging nothing and flagging everything.
        left = np.concatenate([np.zeros_like(left[:, :, :1]), left], axis=2)
        slots = np.repeat(np.arange(size), left.shape[2])
        scores = resampled.scores(slots, left.reshape(len(left), -1)).reshape(size, -1)
        best = scores.max(axis=1, keepdims=True)
        near = scores >= best - resampled.tolerance[:, None]
        last = near.shape[1] - 1 - near[:, ::-1].argmax(axis=1)
        found.append((last if resampled.last_wins else near.argmax(axis=1))[best[:, 0] > -np.inf])
    positions = (np.concatenate(found) - 1).clip(0, len(edges) - 1)
    if not len(positions):
        return None
    low, high = np.quantile(positions, [0.025, 0.975], method="nearest")
    return int(low), int(high)


def _cost_noise(costs: Array, rows: Array, draws: Array, random: np.random.Generator) -> Array:
    """Draws a factor near 1 for the cost of resampled rows, as a few may bear most of it.

    `costs` and `rows` are (classes, pieces), and `draws` is (classes, resamples, pieces).
    """
    noise = np.ones(draws.shape)
    for k, (cost, count) in enumerate(zip(costs, rows, strict=True)):
        filled = count > 0
        if np.count_nonzero(filled) < 2 or not cost.any():
            continue
        means = cost[filled] / cost.sum() * count.sum() / count[filled]
        # Neighbouring pieces differ by chance more than by trend, which shows how rows vary.
        variance = np.mean(np.diff(means) ** 2 / (1 / count[filled][1:] + 1 / count[filled][:-1]))
        if variance > 1e-9:
            # At the most, one row bears all of a piece's cost.
            shape = np.maximum(draws[k], 1) / np.minimum(variance, count - 1).clip(min=1e-9)
            noise[k] = random.gamma(shape, 1 / shape)
    return noise
