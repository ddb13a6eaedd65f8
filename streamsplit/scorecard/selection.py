"""Chooses a scorecard's features by regression, and says why each of the others is left out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from streamsplit.errors import DataError, flag
from streamsplit.evidence.size import rounded
from streamsplit.runtime import monitor
from streamsplit.scorecard import reasons
from streamsplit.scorecard.card import Limits, p_value
from streamsplit.scorecard.combinations import EVENT, OTHER, Combinations
from streamsplit.scorecard.redundancy import Likeness
from streamsplit.scorecard.regression import Design, Fit, NoFitError, fitted
from streamsplit.scorecard.standard_errors import StandardErrors
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Array


@dataclass(frozen=True, kw_only=True)
class Chosen:
    """The last regression, in digits on which all engines agree. The intercept comes first."""

    positions: Sequence[int]
    coefficients: list[float]
    errors: list[float]
    correlations: list[list[float]]
    vifs: list[float]
    left_out: dict[str, str]


class Selection:
    """Leaves out one feature at a time, until all have the right sign and are significant."""

    def __init__(
        self,
        names: Sequence[str],
        woes: Sequence[Array],
        counts: Combinations,
        errors: StandardErrors,
        limits: Limits,
    ) -> None:
        """Starts with all the features, which come by falling IV."""
        self._names = names
        self._counts = counts
        self._errors = errors
        self._max_p = limits.max_p
        self.design = Design(range(len(names)), woes)
        with monitor.doing("correlating features"):
            self._likeness = Likeness(names, counts.pieces, self.design, limits.max_correlation)
        self._wrong_signs: dict[int, float] = {}
        self._p_values: dict[int, float] = {}

    def run(self) -> Chosen:
        kept, redundant = self._likeness.distinct(gone=())
        self.design = replace(self.design, positions=kept)
        start = self._start()
        while True:
            with monitor.doing(f"fitting {len(kept)} features"):
                fit = self._fitted(start)
            worst = self._with_wrong_sign(fit)
            if worst is None:
                # Rounding may leave a coefficient of 0 just above it.
                intercept, *slopes = (float(f"{value:.10g}") for value in fit.coefficients)
                coefficients = [intercept, *(min(value, 0.0) for value in slopes)]
                errors = list(map(rounded, self._errors.of(fit, self.design)))
                worst = self._least_significant(coefficients, errors)
                if worst is None:
                    break
            staying = [*kept[:worst], *kept[worst + 1 :]]
            intercept, *slopes = fit.without(1 + worst)
            known = dict(zip(staying, slopes, strict=True))
            kept = staying
            if redundant:
                # What was left out for its likeness to the one that goes is tried again.
                kept, redundant = self._likeness.distinct({*self._wrong_signs, *self._p_values})
            self.design = replace(self.design, positions=kept)
            start = np.array([intercept, *(known.get(position, 0.0) for position in kept)])
        return Chosen(
            positions=kept,
            coefficients=coefficients,
            errors=errors,
            correlations=self._likeness.among(kept),
            vifs=self._likeness.vifs(kept),
            left_out=self._reasons(redundant),
        )

    def _with_wrong_sign(self, fit: Fit) -> int | None:
        """Notes and returns the feature with the largest positive coefficient, if there is one."""
        slopes = tie_key(fit.coefficients[1:], size=1)
        if slopes.max(initial=0) <= 0:
            return None
        worst = int(slopes.argmax())
        self._wrong_signs[self.design.positions[worst]] = slopes[worst]
        return worst

    def _least_significant(self, coefficients: list[float], errors: list[float]) -> int | None:
        """Notes and returns the feature with the largest p-value, if that is too large."""
        p_values = list(map(p_value, coefficients[1:], errors[1:]))
        if max(p_values, default=0) <= self._max_p:
            return None
        # Of equals, the one with less IV goes.
        worst = max(reversed(range(len(p_values))), key=p_values.__getitem__)
        self._p_values[self.design.positions[worst]] = p_values[worst]
        return worst

    def _reasons(self, redundant: dict[int, str]) -> dict[str, str]:
        found = dict(redundant)
        for position, coefficient in self._wrong_signs.items():
            closest = self._likeness.closest(position, self.design.positions)
            name = None if closest is None else self._names[closest]
            found[position] = reasons.wrong_sign(coefficient, name)
        for position, p in self._p_values.items():
            found[position] = reasons.insignificant(p, self._max_p)
        return {self._names[position]: found[position] for position in sorted(found)}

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
