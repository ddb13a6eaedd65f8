"""Chooses a scorecard's features, and says why each of the others is left out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from streamsplit.bins.binning import Binning
from streamsplit.errors import DataError, flag
from streamsplit.runtime import monitor
from streamsplit.scorecard.combinations import EVENT, OTHER, Combinations
from streamsplit.scorecard.regression import Design, Fit, NoFitError, covariances, fitted
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array

# With less than this share of its variance its own, a feature is a sum of others.
_LEAST_OWN_SHARE = 1e-9
# Of the sum of squares of a WoE: less variance than this is rounding.
_CONSTANT = 1e-12


def reasons_before_fitting(binning: Binning) -> dict[str, str]:
    """Returns the reason for each feature that is not worth counting."""
    reasons = {}
    for bins in binning:
        if bins.layout.separates:
            raise DataError(
                f"the classes separate: {bins.feature!r} tells them apart without a miss, so no "
                f"regression has an answer; if it is a leak, give it to {flag('--exclude')}"
            )
        if bins.iv is None:
            reasons[bins.feature] = bins.reason or "one class has no value of it"
        elif bins.iv < binning.min_iv:
            reasons[bins.feature] = f"its IV, {bins.iv:.4f}, is under {binning.min_iv:g}"
    return reasons


class Selection:
    """Leaves out redundant features, and then those with the wrong sign."""

    def __init__(self, names: Sequence[str], woes: Sequence[Array], counts: Combinations) -> None:
        """Starts with all the features, which come by falling IV."""
        self._names = names
        self._counts = counts
        self.design = Design(range(len(names)), woes)
        self.reasons: dict[str, str] = {}

    def leave_out_redundant(self, max_correlation: float) -> None:
        with monitor.doing("correlating features"):
            covariance = covariances(self._counts.pieces, self.design)
        varies = covariance.diagonal() > _CONSTANT * self.design.reach[1:] ** 2
        stds = np.sqrt(np.where(varies, covariance.diagonal(), 1))
        correlation = covariance / np.outer(stds, stds)
        kept: list[int] = []
        for position, name in enumerate(self._names):
            reason = self._redundancy(correlation, kept, position, max_correlation)
            if not varies[position]:
                self.reasons[name] = "its WoE is the same in every row"
            elif reason:
                self.reasons[name] = reason
            else:
                kept.append(position)
        self.design = replace(self.design, positions=kept)

    def _redundancy(
        self, correlation: Array, kept: list[int], position: int, most: float
    ) -> str | None:
        if not kept:
            return None
        with_kept = correlation[position, kept]
        closest = int(tie_key(np.abs(with_kept)).argmax())
        if tie_key(abs(with_kept[closest])) > most:
            other = self._names[kept[closest]]
            size = with_kept[closest]
            return f"its WoE correlates with that of {other} ({size:.2f}), which has more IV"
        explained = with_kept @ np.linalg.solve(correlation[np.ix_(kept, kept)], with_kept)
        if 1 - explained < _LEAST_OWN_SHARE:
            return "its WoE follows from that of features with more IV"
        return None

    def fit(self) -> Fit:
        """Leaves out the feature with the largest positive coefficient, until there is none."""
        start = self._start()
        while True:
            with monitor.doing(f"fitting {len(self.design.positions)} features"):
                fit = self._fitted(start)
            wrong = tie_key(fit.coefficients[1:], size=1)
            if wrong.max(initial=0) <= 0:
                return fit
            worst = int(wrong.argmax())
            kept = list(self.design.positions)
            self.reasons[self._names[kept.pop(worst)]] = (
                f"beside the others its coefficient has the wrong sign ({wrong[worst]:+.3f})"
            )
            self.design = replace(self.design, positions=kept)
            start = fit.without(1 + worst)

    def _start(self) -> Array:
        by_label = self._counts.by_label
        start = np.zeros(1 + len(self.design.positions))
        start[0] = np.log(by_label[EVENT] / by_label[OTHER])
        if sample := self._counts.sample():
            # A sample may separate where all the rows do not.
            with suppress(NoFitError):
                return fitted(lambda: sample, self.design, start).coefficients
        return start

    def _fitted(self, start: Array) -> Fit:
        try:
            return fitted(self._counts.pieces, self.design, start)
        except NoFitError as error:
            moves = np.nan_to_num(error.moves, nan=np.inf)
            blamed = np.array(self.design.positions)[moves >= moves.max() / 10]
            listed = ", ".join(repr(self._names[position]) for position in blamed[:6])
            if error.separates:
                raise DataError(
                    f"the classes separate: in some rows the bins of {listed} tell them apart "
                    f"without a miss, so the regression has no answer; give a leak to "
                    f"{flag('--exclude')}, or try {flag('--merge-small')} or a larger "
                    f"{flag('--min-leaf')}"
                ) from None
            raise DataError(
                f"the regression does not converge, as {listed} say nearly the same; lower "
                f"{flag('--max-correlation')}, or give one to {flag('--exclude')}"
            ) from None
