"""What each cut spends of a budget that is also for held-out and unlabelled rows."""

from dataclasses import dataclass

import numpy as np

from streamsplit import limits
from streamsplit.cutoff.other_rows import OtherRows, ReadRows
from streamsplit.errors import DataError, flag
from streamsplit.options import Direction
from streamsplit.search import rounds
from streamsplit.search.job import Counted, Job
from streamsplit.search.objective import LIMIT_SLACK
from streamsplit.search.quantiles import EdgesAt
from streamsplit.search.ranges import run_starts, sums_before
from streamsplit.search.targets import of_slots
from streamsplit.table.weighing import Weighing
from streamsplit.values.conditions import Condition
from streamsplit.values.types import Array, Plain

_LEAST_TO_TRIM = 1 << 18


@dataclass(frozen=True)
class _Rungs:
    """Values, each with the weight of its fitted rows and that of all: `weights` is (2, values)."""

    slot: Array
    value: Array
    weights: Array

    def running(self) -> Array:
        """Returns the weights of each value together with those before it in its slot."""
        before = sums_before(self.weights, run_starts(self.slot), whole=False)
        return np.asarray(before + self.weights)


class Ladder:
    """Each slot's values in the order in which they are flagged, until the budget is spent.

    The search knows a cut only by the count of the fitted rows that it flags. The ladder turns
    that count into all the rows that it flags, and into the values on either side of it.
    """

    def __init__(
        self,
        others: OtherRows,
        job: Job,
        first: Counted,
        weighing: Weighing,
        direction: Direction,
        budget: float,
    ) -> None:
        self._type = first.probe.column.type
        self._is_above = direction == "above"
        self._budget = budget * (1 + LIMIT_SLACK)
        self._pieces: list[_Rungs] = []
        self._held = 0
        self._trim_at = _LEAST_TO_TRIM
        most = budget / weighing.count_weight
        others.stream_values(_within_reach(job, first, direction, most), self._add)
        rungs = self._rungs = self._trimmed()
        fitted, spent = rungs.running()
        self._places = np.flatnonzero((rungs.weights[0] > 0) & (spent <= self._budget))
        slot = rungs.slot[self._places]
        counts = fitted[self._places] / of_slots(weighing.count_weight, slot)
        # Complex numbers sort by their real part first. The last entry is of no slot.
        self._keys = np.append(slot + 1j * counts, job.scope.slots)
        self._spent = np.append(spent[self._places], np.inf)
        # The search adds the same weights in another order, so counts match only to within this.
        rows = job.scope.target.rows(first.present)
        self._leeway = np.maximum(weighing.least / 2, LIMIT_SLACK * rows)
        self.most_fitted = np.zeros(job.scope.slots)
        """(slots,): the most weight of the fitted rows that a cut within the budget flags."""
        np.maximum.at(self.most_fitted, slot, fitted[self._places])
        self.most_counts = self.most_fitted / weighing.count_weight + self._leeway
        """The same as a limit on counts."""

    def spent(self, slot: Array, counts: Array) -> Array:
        """Returns the weight of all the rows that cuts flag, or infinity if over the budget."""
        place = self._place(slot, counts)
        spent = np.where(self._keys[place].real == slot, self._spent[place], np.inf)
        return np.where(counts > 0, spent, 0.0)

    def ends(self, slot: int, counts: float) -> tuple[Plain, Plain] | None:
        """Returns the values either side of a cut that flags some rows, if both are known."""
        rungs = self._rungs
        last = self._places[self._place(np.array([slot]), np.array([counts]))[0]]
        if last + 1 == len(rungs.slot) or rungs.slot[last + 1] != slot:
            return None
        flagged, beyond = map(self._type.plain, rungs.value[last : last + 2])
        return (beyond, flagged) if self._is_above else (flagged, beyond)

    def _place(self, slot: Array, counts: Array) -> Array:
        return np.asarray(np.searchsorted(self._keys, slot + 1j * (counts - self._leeway[slot])))

    def _add(self, rows: ReadRows) -> None:
        value = rows.key.values
        if value.dtype == object:
            # Decimals and wide integers come as text, which has another order.
            value = np.frompyfunc(self._type.plain, 1, 1)(value)
        weights = np.array([rows.weight * rows.is_fitted, rows.weight], float)
        self._pieces.append(_Rungs(rows.slot, value, weights))
        self._held += len(value)
        if self._held > self._trim_at:
            self._pieces = [self._trimmed()]
            self._held = len(self._pieces[0].slot)
            self._trim_at = max(2 * self._held, _LEAST_TO_TRIM)

    def _trimmed(self) -> _Rungs:
        """Merges the pieces, and drops the values beyond the first that passes the budget."""
        if not self._held:
            return _Rungs(np.zeros(0, np.int64), np.zeros(0), np.zeros((2, 0)))
        slot, value, weights = (
            np.concatenate([getattr(piece, name) for piece in self._pieces], axis=-1)
            for name in ("slot", "value", "weights")
        )
        order = np.argsort(value)[:: -1 if self._is_above else 1]
        order = order[np.argsort(slot[order], kind="stable")]
        starts = np.flatnonzero(run_starts(slot[order], value[order]))
        merged = np.add.reduceat(weights[:, order], starts, axis=1)
        rungs = _Rungs(slot[order[starts]], value[order[starts]], merged)
        kept = np.roll(rungs.running()[1] <= self._budget, 1) | run_starts(rungs.slot)
        if np.count_nonzero(kept) > limits.BUDGET_VALUES:
            raise DataError(
                f"more than {limits.BUDGET_VALUES:,} values are within {flag('--max-flagged')}, "
                "the limit where rows are held out or unlabelled; give it a share, as in 5%"
            )
        return _Rungs(rungs.slot[kept], rungs.value[kept], merged[:, kept])


def _within_reach(job: Job, first: Counted, direction: Direction, most: Array) -> Condition:
    """Returns a test that spares reading the values which the fitted rows alone rule out."""
    column = first.probe.column
    rows = job.scope.target.rows(first.present)
    slot = np.flatnonzero(rows)
    # A little more than the budget, so that rounding cannot leave out a value within it.
    share = 1.001 * of_slots(most, slot) / rows[slot] + 1e-6
    if not len(slot) or (share >= 1).any():
        return Condition(column)
    is_above = direction == "above"
    search = EdgesAt(first, job.scope.target, slot + (1 - share if is_above else share))
    rounds.run(job, [search])
    if len(search.edges) < len(slot):
        return Condition(column)
    if is_above:
        return Condition(column, above=min(map(column.type.plain, search.edges.lower)))
    return Condition(column, at_most=max(map(column.type.plain, search.edges.upper)))
