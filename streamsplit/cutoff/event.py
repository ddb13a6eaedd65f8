"""Settles which class is the event, and makes the job that counts it against the rest."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamsplit.cutoff.options import CutoffOptions
from streamsplit.display.outcomes import Classes
from streamsplit.errors import DataError, flag
from streamsplit.search.job import Job, MisjudgedError
from streamsplit.search.targets import Amount, EventTarget
from streamsplit.table.opening import Table
from streamsplit.table.population import Population
from streamsplit.table.weighing import cost_amount


def event_position(population: Population, positive: Any) -> int:
    """Returns the position of the event among the classes."""
    assert isinstance(population.outcome, Classes)
    if positive is None and len(population.outcome.classes) == 1:
        if population.job.totals is None:
            raise MisjudgedError
        raise DataError(
            f"every row has {population.outcome.class_names[0]}, so there is nothing to tell "
            f"apart; if that class is the event, give it to {flag('--positive')}"
        )
    return population.outcome.position(positive)


def event_job(table: Table, population: Population, options: CutoffOptions, event: int) -> Job:
    """Returns the population's job, with one class against the rest for its target."""

    def cost_of(cost: float | str, of_events: bool) -> Amount | None:
        lines = population.lines
        if not isinstance(cost, str) or not lines:
            return None
        applies = (lines.label == event) == of_events
        found = lines.amounts[cost][applies]
        slots = job.scope.slots
        return cost_amount(
            table.amounts[cost], found, lines.slot[applies], population.weighing, slots
        )

    job = population.job
    target = EventTarget(
        table.target,
        population.weighing.count,
        population.outcome.classes,
        event,
        cost_of(options.cost_fn, of_events=True),
        cost_of(options.cost_fp, of_events=False),
    )
    totals = job.totals
    if totals is not None:
        totals = np.stack([totals[event], np.delete(totals, event, axis=0).sum(axis=0)])
    return replace(job, scope=replace(job.scope, target=target), totals=totals)
