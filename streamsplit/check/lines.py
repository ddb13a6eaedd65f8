"""Turns the crosstab that `check` took into its entries."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit.check.entry import Check, CheckedRows, entry_of
from streamsplit.check.reference import Observed, Reference, RowSet
from streamsplit.check.result import Checks
from streamsplit.display.figures import count_text
from streamsplit.display.outcomes import Group, Outcome, Tally
from streamsplit.errors import DataError, flag, warn
from streamsplit.search.request import NO_PART
from streamsplit.table.crosstab import Crosstab, CrosstabRequest
from streamsplit.table.levels import grouping, levels
from streamsplit.table.weighing import row_weights
from streamsplit.values.conditions import Route
from streamsplit.values.public import from_text, to_text
from streamsplit.values.types import EXACT_IN_DOUBLE, Array, Column


class CheckLines:
    """A crosstab, with each line's group, class and weight worked out. Each array is (lines,)."""

    def __init__(
        self,
        request: CrosstabRequest,
        crosstab: Crosstab,
        routes: Sequence[Route],
        then: Outcome,
        now: Outcome,
        by: int,
        costs: list[str],
    ) -> None:
        """Indexes the crosstab's lines. The first `by` keys are groups.

        `routes` are the request's, as the model gave them.
        """
        kept = crosstab.weight > 0
        self._then = then
        self._outcome = now
        self._centres = np.array(request.centres)
        self._costs = costs
        self._route_numbers = {id(route): number for number, route in enumerate(routes)}
        self._route = crosstab.route[kept]
        self._number = crosstab.part[kept]
        self._rows = crosstab.rows[kept]
        self._weight = crosstab.weight[kept]
        self._fractional_weights = None
        if crosstab.weights:
            is_whole = not np.nan_to_num(crosstab.weights.fraction).any()
            if is_whole and self._weight[self._route == 0].sum() < EXACT_IN_DOUBLE:
                self._weight = self._weight.astype(np.int64)
            else:
                self._fractional_weights = crosstab.weights[kept]
        self._is_dropped = np.zeros(len(self._rows), bool)
        if crosstab.joint:
            self._is_dropped = crosstab.joint[0][kept] != NO_PART
        self._measured = [summary[kept] for summary in crosstab.measured]
        keys = [key[kept] for key in crosstab.keys]
        self._groups, self._slot = grouping(tuple(request.keys[:by]), keys[:by], len(self._rows))
        self._label = np.zeros_like(self._slot)
        self._is_labelled = np.zeros(len(self._rows), bool)
        for target in request.keys[by:]:
            self._is_labelled = ~keys[-1].missing
            if now.classes:
                self._label = _classes(now, target, *levels(target, keys[-1]))
            elif self._measured[0].invalid[self._is_labelled & (self._route == 0)].any():
                raise DataError(
                    f"the target {target.name!r} is infinite in some rows; leave them out with "
                    f"{flag('--where')}"
                )
        self._width = int(self._number.max()) + 3
        codes = self._code(self._slot, self._route, self._number)
        self._order = np.argsort(codes, kind="stable")
        self._codes = codes[self._order]

    def _code(self, slot: Array | int, route: Array | int, number: Array) -> Array:
        """Sorts by slot, route and number. A number that no line has gets a code that none has."""
        place = np.minimum(number - NO_PART, self._width - 1)
        return np.asarray((slot * len(self._route_numbers) + route) * self._width + place)

    def _lines(self, slot: int, route: Route, numbers: Sequence[int]) -> tuple[Array, Array]:
        """Returns the lines that the route leads to `numbers`, and each one's place in those."""
        if not len(numbers):
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        codes = self._code(slot, self._route_numbers[id(route)], np.array(numbers))
        first = np.searchsorted(self._codes, codes)
        sizes = np.searchsorted(self._codes, codes, side="right") - first
        places = np.arange(sizes.sum()) + np.repeat(first - sizes.cumsum() + sizes, sizes)
        return self._order[places], np.repeat(np.arange(len(codes)), sizes)

    def checks(self, references: list[Reference]) -> Checks:
        """Builds the entries. Any references on the routes that were counted will do."""
        owners = {
            (self._route_numbers[id(reference.route)], number): position
            for position, reference in enumerate(references)
            for numbers in (reference.dropped, *(part.numbers for part in reference.parts))
            for number in numbers
        }
        cells = np.unique(np.column_stack([self._slot, self._route, self._number]), axis=0).tolist()
        pairs = {(slot, owners[r, number]) for slot, r, number in cells if (r, number) in owners}
        if not pairs:
            raise DataError("no rows: the model covers none of them")
        covered = [number for route, number in owners if route == 0]
        uncovered = self._weight[(self._route == 0) & ~np.isin(self._number, covered)]
        if len(uncovered):
            warn(
                f"{count_text(uncovered.sum().item())} rows are in groups that the model has no "
                "cut-off for, and are not checked"
            )
        strays = self._stray_shares()
        return Checks(self._entry(slot, references[i], strays[slot]) for slot, i in sorted(pairs))

    def _stray_shares(self) -> list[float]:
        """Returns each slot's share of rows that the model's first route leads nowhere."""
        weight = self._weight * (self._route == 0)
        strays = weight * (self._number == NO_PART)
        shares: list[float] = (
            np.bincount(self._slot, strays) / np.bincount(self._slot, weight)
        ).tolist()
        return shares

    def _entry(self, slot: int, reference: Reference, stray_share: float) -> Check:
        observed = self.observed(slot, reference)
        if reference.cells:
            finer = self.observed(slot, replace(reference, parts=list(reference.cells)))
            observed = replace(observed, cells=finer.tallies)
        every = sum(observed.rows) + observed.dropped
        required = self._total(self._part_lines(slot, reference)[0], dropped=True)
        counted = CheckedRows(
            observed,
            row_weight=self._row_weight(self._part_lines(slot, reference)[0]),
            missing=min(1.0, (self._size(slot, reference.missing) + required) / every),
            unseen=min(1.0, self._size(slot, reference.unseen) / every + stray_share),
        )
        model_group = reference.group
        group = Group(self._groups.columns, self._groups.keys[slot])
        fresh = [
            i for i, column in enumerate(model_group.columns) if column.name not in group.names
        ]
        group = Group(
            (*group.columns, *(model_group.columns[i] for i in fresh)),
            (*group.keys, *(model_group.keys[i] for i in fresh)),
        )
        return entry_of(reference, self._then, group, counted)

    def _total(self, lines: Array, dropped: bool = False) -> Any:
        return self._weight[lines[self._is_dropped[lines] == dropped]].sum().item()

    def _size(self, slot: int, rows: RowSet) -> Any:
        return self._total(self._lines(slot, rows.route, rows.numbers)[0])

    def _part_lines(self, slot: int, reference: Reference) -> tuple[Array, Array]:
        """Returns the lines in the reference's parts, and the position of each one's part."""
        numbers = [number for part in reference.parts for number in part.numbers]
        owner = [i for i, part in enumerate(reference.parts) for _ in part.numbers]
        lines, place = self._lines(slot, reference.route, numbers)
        return lines, np.array(owner)[place]

    def _row_weight(self, lines: Array) -> float:
        if not self._fractional_weights or not len(lines):
            return 1.0
        found = self._fractional_weights[lines]
        return float(row_weights(found, self._rows[lines], np.zeros_like(lines), 1)[0])

    def observed(self, slot: int, reference: Reference) -> Observed:
        lines, part = self._part_lines(slot, reference)
        dropped = self._total(lines, dropped=True)
        dropped += self._size(slot, RowSet(reference.route, reference.dropped))
        rows = np.zeros(len(reference.parts), self._weight.dtype)
        np.add.at(rows, part, self._weight[lines] * ~self._is_dropped[lines])
        labelled = self._is_labelled[lines] & ~self._is_dropped[lines]
        lines = lines[labelled]
        part = part[labelled]
        outcome = self._outcome
        # With a last class for those that the model never saw.
        classes = len(outcome.classes) + 1
        counts = np.zeros((len(rows), classes), rows.dtype)
        np.add.at(counts, (part, self._label[lines]), self._weight[lines])
        if self._fractional_weights and len(lines):
            found = self._fractional_weights[lines]
            weights = row_weights(found, self._rows[lines], self._label[lines], classes).tolist()
            outcome = replace(outcome, row_weights=tuple(weights[: len(outcome.classes) or 1]))
        tallies = [Tally(sum(by_class), by_class[:-1]) for by_class in counts.tolist()]
        observed = Observed(outcome, rows.tolist(), tallies, dropped)
        if len(self._centres):
            return self._with_errors(observed, reference, lines, part)
        return replace(observed, costs=self._cost_totals(reference, lines, part))

    def _with_errors(
        self, observed: Observed, reference: Reference, lines: Array, part: Array
    ) -> Observed:
        """Adds each part's mean and spread, and the errors, which are from the model's means.

        The engine added up the powers of y less its centre.
        """
        found = self._measured[0][lines]
        means = np.array([saved_part.level or 0.0 for saved_part in reference.parts])
        shift = self._centres[self._number[lines]] - means[part]
        sums = (self._weight[lines], found.total, found.squares, found.cubes, found.fourths)

        def total(power: int) -> Array:
            with np.errstate(all="ignore"):
                terms = [
                    math.comb(power, k) * shift ** (power - k) * sums[k] for k in range(power + 1)
                ]
            return np.bincount(part, np.sum(terms, axis=0), len(means))

        squares = total(2)
        tallies = []
        for tally, mean, error, square in zip(
            observed.tallies, means, total(1), squares, strict=True
        ):
            if tally.rows:
                bias = float(error) / tally.rows
                std = math.sqrt(max(square / tally.rows - bias**2, 0))
                tally = replace(tally, mean=float(mean) + bias, std=std)
            tallies.append(tally)
        return replace(
            observed, tallies=tallies, errors=(float(squares.sum()), float(total(4).sum()))
        )

    def _cost_totals(
        self, reference: Reference, lines: Array, part: Array
    ) -> dict[str, list[tuple[float, float]]]:
        costs = {}
        is_event = self._label[lines] == reference.parts[0].event
        for name, summary in zip(self._costs, self._measured, strict=True):
            of_lines = summary[lines]
            # A total that holds a cost which is missing or negative is unknown.
            total = np.where((of_lines.invalid > 0) | (of_lines.least < 0), np.nan, of_lines.total)
            sides = (
                np.bincount(part[which], total[which], len(reference.parts)).tolist()
                for which in (is_event, ~is_event)
            )
            costs[name] = list(zip(*sides, strict=True))
        return costs


def _classes(outcome: Outcome, target: Column, seen: list[Any], place: Array) -> Array:
    """Returns each line's place among the model's classes; their number for any other."""
    known: dict[Any, int] = {plain: position for position, plain in enumerate(outcome.classes)}
    # A text file's reader trims labels, and puts yes and no in lower case.
    tidied = [_tidied(text) for text in outcome.texts]
    alike = {text: position for position, text in enumerate(tidied) if tidied.count(text) == 1}

    def position_of(plain: Any, text: str) -> int:
        for spelling in (plain, from_text(outcome.column.type, text)):
            if spelling in known:
                return known[spelling]
        return alike.get(_tidied(text), len(known))

    texts = [to_text(target.type, plain) for plain in seen]
    positions = list(map(position_of, seen, texts))
    strangers = [
        text for text, position in zip(texts, positions, strict=True) if position == len(known)
    ]
    if strangers and len(strangers) == len(seen):
        raise DataError(
            f"the target {target.name!r} has none of the model's classes "
            f"({', '.join(outcome.texts[:6])}), but {', '.join(strangers[:6])}"
        )
    if strangers:
        listed = ", ".join(strangers[:6])
        warn(f"the target {target.name!r} has classes that the model never saw: {listed}")
    return np.asarray(np.array([*positions, len(known)])[place])


def _tidied(label: str) -> str:
    trimmed = label.strip()
    return trimmed.lower() if trimmed.lower() in ("yes", "no") else trimmed
