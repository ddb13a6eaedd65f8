"""What a score does on some rows: its calibration, and the trade of approvals against events.

In each function the `fitted` scores give the bands, and `rows` are those that are counted in them.
"""

from typing import Any

import numpy as np

from streamsplit.evidence.size import rounded
from streamsplit.scorecard.card import Card, Scores
from streamsplit.scorecard.reference import expected_rates, score_bands

Rows = list[dict[str, Any]]
_STEPS = 20


def calibration(card: Card, fitted: Scores, rows: Scores) -> Rows:
    """Returns the rows, and the events expected and observed, in each tenth from the lowest up."""
    rates = expected_rates(card, fitted)[rows.scores - card.lowest]
    sizes = rows.counts.sum(axis=1)
    place = np.searchsorted(fitted.band_ends(), rows.scores)
    return [
        {
            "band": band.label,
            "rows": sizes[place == number].sum().item(),
            "expected": rounded((sizes * rates)[place == number].sum()),
            "observed": rows.counts[place == number, card.event].sum().item(),
        }
        for number, band in enumerate(score_bands(card, fitted))
    ]


def strategy(card: Card, fitted: Scores, rows: Scores) -> Rows:
    """Returns what approving from each of some scores upwards would do. The first approves all."""
    sizes = rows.counts.sum(axis=1)
    events = rows.counts[:, card.event]
    found = []
    for score in [card.lowest, *(end + 1 for end in fitted.band_ends(_STEPS))]:
        is_approved = rows.scores >= score
        approved = sizes[is_approved].sum()
        found.append(
            {
                "score": score,
                "approved": _share(approved, sizes.sum()),
                "event_rate": _share(events[is_approved].sum(), approved),
                "events_avoided": _share(events[~is_approved].sum(), events.sum()),
            }
        )
    return found


def _share(part: float, whole: float) -> float | None:
    return float(f"{part / whole:.10g}") if whole else None
