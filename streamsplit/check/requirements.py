"""What `--require` asks of each entry of a check."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamsplit.check.entry import Check
from streamsplit.check.metrics import FIGURES, METRICS
from streamsplit.check.result import Checks
from streamsplit.check.verdict import deciding_verdict
from streamsplit.errors import UsageError, flag
from streamsplit.options import Settings
from streamsplit.search.objective import LIMIT_SLACK

_SIGNS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_FORM = re.compile(
    r"\s*(?:metrics\.)?(?P<name>\w+)\s*"
    r"(?:(?P<sign>[<>]=?)\s*(?P<limit>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<percent>%)?\s*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Requirement:
    """A number of an entry against a limit or, with no sign, a boolean."""

    text: str
    name: str
    sign: str | None
    limit: float

    @staticmethod
    def parse(text: str) -> "Requirement":
        found = _FORM.fullmatch(text)
        name = found["name"].lower() if found else ""
        if found and name not in METRICS:
            known = ", ".join(METRICS)
            raise UsageError(
                f"{flag('--require')} cannot judge {found['name']!r}; choose from {known}"
            )
        if not found or bool(found["sign"]) == METRICS[name].is_boolean:
            raise UsageError(
                f"{flag('--require')} takes a name, one of < <= > >= and a number, as in "
                f"'auc >= 0.7', or holds or limits_met alone; got {text!r}"
            )
        limit = float(found["limit"] or 0) / (100 if found["percent"] else 1)
        return Requirement(" ".join(text.split()), name, found["sign"], limit)

    def applies_to(self, entry: Check) -> bool:
        return self.name in (*FIGURES, "holds") or self.name in entry.reference.metric_names

    def failure(self, entry: Check) -> str | None:
        if self.name == "holds":
            if deciding_verdict(entry) == "holds":
                return None
            return f"holds fails: the verdict is {entry.verdict}, as {entry.reasons[0]}"
        value = getattr(entry, self.name) if self.name in FIGURES else entry.metrics.get(self.name)
        if value is None:
            return f"{self.text} cannot be judged: {self._why_unknown(entry)}"
        if self.name not in FIGURES and (lone := entry.lone_class):
            return f"{self.text} cannot be judged: only rows with {lone} have a label"
        if self.sign is None:
            return None if value else f"{self.text} fails"
        # A limit that is met exactly must not hang on rounding.
        is_at_limit = abs(value - self.limit) <= LIMIT_SLACK * abs(self.limit)
        if _SIGNS[self.sign](self.limit if is_at_limit else value, self.limit):
            return None
        return f"{self.text} fails: it is {value:,.6g}"

    def _why_unknown(self, entry: Check) -> str:
        if not self.applies_to(entry) or (
            self.name == "flagged_ratio" and not entry.reference.flags
        ):
            return f"this model has no {self.name}"
        if self.name not in FIGURES and not entry.labelled:
            return "no row has a label"
        return f"these rows give no {self.name}"


def requirements_of(texts: Sequence[str]) -> list[Requirement]:
    return list(map(Requirement.parse, texts))


def judged(checks: Checks, requirements: Sequence[Requirement]) -> Checks:
    """Adds each entry's failures. A metric that only some entries have is judged in those."""
    selective = [any(map(requirement.applies_to, checks)) for requirement in requirements]

    def with_failures(entry: Check) -> Check:
        failures = [
            requirement.failure(entry)
            for requirement, is_selective in zip(requirements, selective, strict=True)
            if requirement.applies_to(entry) or not is_selective
        ]
        place = f"{entry.name}: " if len(checks) > 1 else ""
        unmet = tuple(place + text for text in failures if text)
        return replace(entry, failures=unmet, requirements_met=not unmet)

    return Checks(map(with_failures, checks)) if requirements else checks


def judged_by_psi(checks: Checks, most: float) -> Checks:
    """Fails the entries whose PSI is above `most`. Only the largest is put in words."""

    def psi(entry: Check) -> float:
        return math.inf if entry.psi is None else entry.psi

    worst = max(checks, key=psi)
    failure = f"the largest PSI is {checks.psi:.4f}, above {most:g}"
    return Checks(
        replace(
            entry,
            failures=(*[failure] * (entry is worst and checks.psi > most), *entry.failures),
            requirements_met=psi(entry) <= most and not entry.failures,
        )
        for entry in checks
    )


def requirements_for_a_fit(settings: Settings) -> list[Requirement]:
    requirements = requirements_of(settings.require)
    if settings.holdout is None and any(each.name == "holds" for each in requirements):
        raise UsageError(
            f"a model's own rows cannot show that it holds; give {flag('--holdout')} with that "
            f"{flag('--require')}"
        )
    return requirements
