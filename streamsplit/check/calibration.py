"""Sets the events that were seen against those that a model expects, or a mean against its own."""

import numpy as np

from streamsplit.check.reference import Observed, Reference
from streamsplit.stats.estimates import Estimate, Share, mean_estimate
from streamsplit.stats.sums import PartSums
from streamsplit.values.types import Array


def calibrated_event(reference: Reference) -> int:
    """Returns the class whose rate is judged: the event, or else the last."""
    events = {part.event for part in reference.parts}
    return events.pop() if len(events) == 1 else len(reference.outcome.classes) - 1


def calibration(reference: Reference, now: Observed) -> dict[str, Estimate]:
    """Returns the `calibration` and, for a number, the `bias` in its own units."""
    if reference.expecting is None:
        return {}
    parts = reference.parts
    if reference.expecting == "cells" and now.cells:
        parts, now = list(reference.cells), now.cells
    if not now.outcome.classes:
        return _of_a_number(now.sums, np.array([[part.level or 0.0] for part in parts]))
    event = calibrated_event(reference)
    counts = np.array([part.tally.counts for part in parts], float)
    rows = counts.sum(axis=1, keepdims=True)
    rates = counts[:, [event]] / np.where(rows > 0, rows, 1)
    return {"calibration": _of_events(now.sums, rates, rows > 0, event)}


def _of_events(sums: PartSums, rates: Array, among: Array, event: int) -> Estimate:
    """`rates` (parts, 1) are what the model expects in the parts `among`, which it knows."""
    is_event = sums.is_class(event)
    rows = float((sums.counts * among).sum())
    expected = float((sums.counts * rates).sum())
    if not expected:
        return Estimate(None)
    seen = float((sums.counts * (among & is_event)).sum())
    weights = [sums.row_weight(among & mask) for mask in (is_event, ~is_event)]
    if 0 < seen < rows:
        # Given each row's part, the events vary less than they would in rows drawn anew.
        errors = among * (is_event - rates * (seen / expected)) / rows
        plain = seen / rows * (1 - seen / rows) * Share(seen, rows, *weights).row_weight / rows
        least = 1 / (1 + min(seen / weights[0], (rows - seen) / weights[1]))
        factor = max(sums.variance(errors, among=among) / plain, least)
    else:
        factor = sums.effect(0, among=among)
    share = Share(seen, rows, weights[0] * factor, weights[1] * factor)
    return share.estimate.through(lambda rate: rate * rows / expected)


def _of_a_number(sums: PartSums, means: Array) -> dict[str, Estimate]:
    rows, error, squared = (float(total.sum()) for total in sums.powers[:3])
    bias = error / rows
    std = max(squared / rows - bias**2, 0) ** 0.5
    found = mean_estimate(bias, std, sums.size() / sums.effect(-bias, 1))
    predicted = float((sums.counts * means).sum()) / rows
    ratio = found.through(lambda shift: 1 + shift / predicted) if predicted else Estimate(None)
    return {"calibration": ratio, "bias": found}
