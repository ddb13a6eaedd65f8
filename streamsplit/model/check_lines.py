"""Turns the census that `check` took into its entries."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit.display.figures import count_text
from streamsplit.display.outcomes import Classes, Group, Outcome, Tally
from streamsplit.errors import DataError, flag, warn
from streamsplit.model.check_result import Check, CheckWords, stability_index
from streamsplit.model.parts import Baseline, Observed
from streamsplit.search.request import NO_PART
from streamsplit.table.census import Census, CensusRequest
from streamsplit.table.levels import grouping, levels
from streamsplit.values.public import from_text, to_text
from streamsplit.values.types import Array, Column


class CheckLines:
    """A census, with each line's group, class and weight worked out."""

    def __init__(
        self,
        request: CensusRequest,
        census: Census,
        outcome: Outcome,
        target: Column | None,
        by: int,
        costs: list[str],
    ) -> None:
        self._outcome = outcome
        self._request = request
        kept = census.weight > 0
        self._route = census.route[kept]
        self._part = census.part[kept]
        self._weight = census.weight[kept]
        if (
            census.weights
            and not np.nan_to_num(census.weights.fraction).any()
            and self._weight.sum() < 2**53
        ):
            self._weight = self._weight.astype(np.int64)
        self._measured = [summary[kept] for summary in census.measured]
        self._costs = costs
        keys = [key[kept] for key in census.keys]
        self.groups, slot = grouping(tuple(request.keys[:by]), keys[:by], len(self._part))
        self._order = np.argsort(slot, kind="stable")
        self._ends = np.searchsorted(slot[self._order], np.arange(len(self.groups.keys) + 1))
        self._label = np.zeros_like(slot)
        self._has_target = np.zeros(len(slot), bool)
        if target and self._outcome.plains:
            self._label = self._classes(target, *levels(target, keys[-1]))
            self._has_target = ~keys[-1].missing
        elif target:
            self._has_target = ~keys[-1].missing
            if self._measured[0].invalid[self._has_target].any():
                raise DataError(
                    f"the target {target.name!r} is infinite in some rows; leave them out with "
                    f"{flag('--where')}"
                )

    def _classes(self, target: Column, seen: list[Any], place: Array) -> Array:
        """Each line's place among the model's classes; their number for any other."""
        known: dict[Any, int] = {
            plain: position for position, plain in enumerate(self._outcome.plains)
        }
        texts = [to_text(target.type, plain) for plain in seen]
        positions = [
            known.get(plain, known.get(from_text(self._outcome.column.type, text), len(known)))
            for plain, text in zip(seen, texts, strict=True)
        ]
        strangers = [
            text for text, position in zip(texts, positions, strict=True) if position == len(known)
        ]
        if strangers and len(strangers) == len(seen):
            raise DataError(
                f"the target {target.name!r} has none of the model's classes "
                f"({', '.join(self._outcome.texts[:6])}), but {', '.join(strangers[:6])}"
            )
        if strangers:
            warn(
                f"the target {target.name!r} has classes that the model never saw: "
                f"{', '.join(strangers[:6])}"
            )
        return np.asarray(np.array([*positions, len(known)])[place])

    def entries(
        self, slot: int, comparisons: list[Baseline], numbered: dict[int, int]
    ) -> list[Check]:
        lines = self._order[self._ends[slot] : self._ends[slot + 1]]
        group = Group(self.groups.columns, self.groups.keys[slot])
        entries = []
        # Rows without a target were left out of the model too, unless none here has one yet.
        has_target = bool(self._has_target[lines].any())
        for comparison in comparisons:
            own = lines[self._route[lines] == numbered[id(comparison.route)]]
            part = self._part[own] - comparison.first
            size = len(comparison.parts)
            is_counted = self._has_target[own] | (not has_target)
            is_covered = (self._part[own] != NO_PART) & (part >= 0) & (part <= size)
            chosen = is_covered & is_counted & (part < size)
            if chosen.any():
                left_out = self._weight[own[is_covered & is_counted & ~chosen]].sum().item()
                dropped = self._weight[own[is_covered & ~chosen]].sum().item()
                now = self._now(comparison, own[chosen], part[chosen], left_out)
                entries.append(self._entry(comparison, group, now, dropped, has_target))
        strays = lines[
            (self._part[lines] == NO_PART) & (self._has_target[lines] | (not has_target))
        ]
        if len(strays):
            stray_rows = count_text(self._weight[strays].sum().item())
            warn(
                f"{stray_rows} rows are in groups that the model has no cut-off for, and are not "
                "checked"
            )
        return entries

    def _now(self, comparison: Baseline, lines: Array, part: Array, left_out: float) -> Observed:
        size = len(comparison.parts)
        weight = self._weight[lines]
        label = self._label[lines]
        counts = np.zeros((size, len(self._outcome.plains) + 1), weight.dtype)
        np.add.at(counts, (part, label), weight)
        tallies = [Tally(sum(row), row[:-1]) for row in counts.tolist()]
        errors = [0.0] * size
        costs = {}
        if self._request.centres:
            found = self._measured[0][lines]
            totals = np.bincount(part, found.total, size)
            errors = np.bincount(part, found.squares, size).tolist()
            for i, (tally, centre) in enumerate(zip(tallies, self._request.centres, strict=True)):
                if tally.rows:
                    shift = float(totals[i]) / tally.rows
                    tallies[i] = replace(
                        tally,
                        mean=centre + shift,
                        std=math.sqrt(max(errors[i] / tally.rows - shift**2, 0)),
                    )
        is_event = label == comparison.parts[0].event
        for name, summary in zip(self._costs, self._measured, strict=False):
            own = summary[lines]
            # A total that holds a cost which is missing or negative is unknown.
            total = np.where((own.invalid > 0) | (own.least < 0), np.nan, own.total)
            sides = (
                np.bincount(part[which], total[which], size).tolist()
                for which in (is_event, ~is_event)
            )
            costs[name] = list(zip(*sides, strict=True))
        return Observed(tallies, errors, costs, left_out)

    def _entry(
        self, comparison: Baseline, group: Group, now: Observed, dropped: float, has_target: bool
    ) -> Check:
        outcome = self._outcome
        level = "rate" if self._outcome.plains else "mean"
        then = [part.rows for part in comparison.parts]
        rows = [tally.rows for tally in now.tallies]
        parts = []
        for part, before, tally in zip(comparison.parts, then, now.tallies, strict=True):
            if not before and not tally.rows:
                continue
            fields: dict[str, Any] = {
                "label": part.label,
                "share_then": before / (sum(then) or 1),
                "share_now": tally.rows / sum(rows),
                "rows_then": before,
                "rows_now": tally.rows,
            }
            if has_target:
                found = tally.mean
                if outcome.plains and tally.rows:
                    found = tally.counts[part.event] / tally.rows
                fields |= {f"{level}_then": part.level, f"{level}_now": found}
                if outcome.plains:
                    fields["counts"] = tally.counts
            parts.append(fields)
        events = {part.event for part in comparison.parts}
        name = f"mean of {outcome.column.name}"
        if isinstance(outcome, Classes):
            name = (
                f"rate of {outcome.class_names[events.pop()]}"
                if len(events) == 1
                else "rate of the predicted class"
            )
        own = comparison.group
        fresh = [i for i, column in enumerate(own.columns) if column.name not in group.names]
        return Check(
            feature=comparison.feature,
            rows=sum(rows),
            dropped=dropped,
            psi=stability_index(then, rows) if sum(then) else 0.0,
            parts=parts,
            metrics=comparison.metrics(now) if has_target else {},
            of_group=Group(
                (*group.columns, *(own.columns[i] for i in fresh)),
                (*group.keys, *(own.keys[i] for i in fresh)),
            ),
            wording=CheckWords(outcome.size_word, level, name),
        )
