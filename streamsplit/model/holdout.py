"""Judges a new model on the rows that were held out, and keeps the result in its file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from streamsplit.check.baseline import Baseline
from streamsplit.check.count import count_parts
from streamsplit.check.lines import CheckLines
from streamsplit.check.requirements import Requirement, judged
from streamsplit.check.result import Checks
from streamsplit.errors import DataError, RequirementError, flag
from streamsplit.model.contract import Model
from streamsplit.modelfile.header import Basis
from streamsplit.options import Settings
from streamsplit.sources.base import Source
from streamsplit.table.opening import Table

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass(frozen=True)
class OpenedSource:
    """Stands for a table, where a call has opened no more than its source."""

    source: Source
    settings: Settings


def count_held_out(table: Table, baselines: list[Baseline], basis: Basis) -> CheckLines:
    return _count(table, table.source.held_out(), baselines, basis)


def _count(
    table: Table | OpenedSource, rows: Source, baselines: list[Baseline], basis: Basis
) -> CheckLines:
    lines = count_parts(baselines, basis, rows, (), table.settings)
    if lines is None:
        raise DataError(f"{flag('--holdout')} holds out no rows")
    return lines


def validated(
    model: AnyModel, table: Table | OpenedSource, requirements: Sequence[Requirement]
) -> AnyModel:
    """Sets the model's `holdout`, unless that is done, and raises if a requirement fails."""
    is_held_out = table.settings.holdout is not None
    if not is_held_out and not requirements:
        return model
    if reason := model.unusable:
        if requirements:
            raise RequirementError(
                [f"{r.text} cannot be judged: {reason}" for r in requirements], model
            )
        model.holdout = Checks()
        return model
    checks = model.holdout
    if checks is None:
        baselines = model.baselines()
        rows = table.source.held_out() if is_held_out else table.source
        checks = _count(table, rows, baselines, model.basis).checks(baselines)
    if is_held_out:
        model.holdout = checks
    if failures := judged(checks, requirements).failures:
        raise RequirementError(failures, model)
    return model
