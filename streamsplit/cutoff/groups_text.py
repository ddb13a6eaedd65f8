"""The cut-offs of several groups as one table, for people."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamsplit.cutoff.finding import CutoffFinding
from streamsplit.cutoff.policy_text import (
    as_finding,
    budget_lines,
    given_lines,
    review_lines,
    shared_view,
)
from streamsplit.cutoff.text import (
    objective_name,
    options_text,
    review_text,
    rule_text,
    spread_text,
    value_text,
)
from streamsplit.display.figures import count_text, share_text
from streamsplit.display.outcomes import Group
from streamsplit.display.view import View
from streamsplit.stats.confusion import Confusion


def groups_view(findings: Sequence[CutoffFinding], heading: str, most: int | None) -> View:
    first = findings[0]
    keys = (first.group or Group()).names
    words = list(_words(first))
    values = list(_values(first))
    rows = [
        [
            *(f.group or Group()).texts,
            *_words(f).values(),
            *_values(f).values(),
            *_counts(f.confusion, f.kind != "none"),
        ]
        for f in findings[:most]
    ]
    sums: Any = {
        n: sum(getattr(f.confusion, n) for f in findings) for n in ("tp", "fp", "fn", "tn")
    }
    total = Confusion(**sums)
    if len(findings) > 1:
        rows.append(["total", *[""] * (len(keys + words + values) - 1), *_counts(total, True)])
    headers = [*keys, *words, *values, "flagged", "caught", "missed", "precision", "recall"]
    scope = "over all groups" if first.sharing else "in each group"
    if first.best:
        scope = f"given {rule_text(first)}, where the aim {scope} is"
    below = [
        f"{', '.join((f.group or Group()).texts)}: {f.reason}" for f in findings[:most] if f.reason
    ]
    below += budget_lines(findings)
    below += given_lines(findings) if first.best else []
    below += review_lines(findings) if first.band else []
    # A slice of the list spends only a part of the budget.
    is_whole = first.sharing and first.sharing.groups == len(findings)
    last = len(headers) - 1
    has_more = bool(first.best or first.band)
    return View(
        headers,
        rows,
        range(len(keys + words)),
        [heading, f"{scope}: {options_text(first.options)}"],
        below,
        optional=[last - 2, last - 3, *[last - 1, last] * has_more],
        details=[shared_view(first, total)] if is_whole else [],
    )


def _words(finding: CutoffFinding) -> dict[str, str]:
    """Returns the cells that say which rows are flagged, by their headers."""
    if finding.band:
        return {"decline": rule_text(finding), "review": review_text(finding)}
    if finding.best:
        return {"best": rule_text(as_finding(finding, finding.best, finding.confusion))}
    spread = {} if finding.sharing else {"spread (estimate)": spread_text(finding)}
    return {"flag": rule_text(finding), **spread}


def _values(finding: CutoffFinding) -> dict[str, str]:
    """Returns the cells of the objective, by their headers."""
    name = objective_name(finding.options)
    if finding.best:
        best = replace(finding, value=finding.best.value)
        return {f"best {name}": value_text(best), f"given {name}": value_text(finding)}
    cells = {} if name in ("precision", "recall") else {name: value_text(finding)}
    return cells | ({"reviewed": count_text(finding.band.rows)} if finding.band else {})


def _counts(counts: Confusion, has_shares: bool) -> list[str]:
    shares = (counts.precision.value, counts.recall.value) if has_shares else (None, None)
    return [*map(count_text, (counts.flagged, counts.tp, counts.fn)), *map(share_text, shares)]
