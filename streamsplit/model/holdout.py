"""Judges a new model on the rows that were held out, and keeps the result in its file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from streamsplit.check.count import count_parts
from streamsplit.check.lines import CheckLines
from streamsplit.check.reference import Reference
from streamsplit.check.requirements import Requirement, judged
from streamsplit.check.result import Checks
from streamsplit.check.verdict import with_verdicts
from streamsplit.errors import DataError, RequirementError, flag
from streamsplit.model.contract import Model
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import Settings
from streamsplit.sources.base import Source
from streamsplit.table.opening import Table

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass(frozen=True)
class OpenedSource:
    """Stands for a table, where a call has opened no more than its source."""

    source: Source
    settings: Settings


def count_held_out(
    table: Table | OpenedSource, references: list[Reference], fit_info: FitInfo
) -> CheckLines:
    return _count(table, table.source.held_out(), references, fit_info)


def _count(
    table: Table | OpenedSource, rows: Source, references: list[Reference], fit_info: FitInfo
) -> CheckLines:
    lines = count_parts(references, fit_info, rows, (), table.settings)
    if lines is None:
        raise DataError(f"{flag('--holdout')} holds out no rows")
    return lines


def validated(
    model: AnyModel,
    table: Table | OpenedSource,
    requirements: Sequence[Requirement],
    doubt: str | None = None,
) -> AnyModel:
    """Sets the model's `holdout`, unless that is done, and raises if a requirement fails.

    `doubt` says why the held-out rows can prove nothing, if so.
    """
    is_held_out = table.settings.holdout is not None
    if not is_held_out and not requirements:
        return model
    model.vet_requirements([requirement.name for requirement in requirements])
    if reason := model.unusable:
        if requirements:
            raise RequirementError(
                [f"{r.text} cannot be judged: {reason}" for r in requirements], model
            )
        model.holdout = Checks()
        return model
    checks = model.holdout
    if checks is None:
        references = model.references()
        rows = table.source.held_out() if is_held_out else table.source
        checks = _count(table, rows, references, model.fit_info).checks(references)
    checks = judged(Checks(with_verdicts(checks, doubt)) if doubt else checks, requirements)
    if is_held_out:
        model.holdout = checks
    if checks.failures:
        raise RequirementError(checks.failures, model)
    return model
