"""A cut-off as `check` sees it: its two sides, and its band for review."""

from dataclasses import replace

from streamsplit.check.reference import Reference, ReferencePart, RowSet
from streamsplit.cutoff.finding import FLAGS, CutoffFinding
from streamsplit.cutoff.flagging import event_tally, flagging_reference
from streamsplit.cutoff.text import review_text, rule_text
from streamsplit.display.outcomes import Group, Outcome
from streamsplit.stats.leaks import parts_leak
from streamsplit.values.conditions import Route


def cutoff_reference(
    finding: CutoffFinding, outcome: Outcome, route: Route, first: int
) -> Reference:
    """Builds a cut-off's reference, for a route that numbers its parts from `first`."""
    flagged, not_flagged, lacking, reviewed = range(first, first + len(FLAGS))
    drops_missing = finding.options.drop_missing
    counts = finding.confusion

    def part(label: str, numbers: list[int], events: float, others: float) -> ReferencePart:
        tally = event_tally(outcome, finding.event, events, others)
        return ReferencePart(label, numbers, tally, finding.event)

    unflagged = [not_flagged] if drops_missing else [not_flagged, lacking]
    missing_is_unseen = finding.missing_share == 0 and not drops_missing
    parts = [
        part(
            f"flagged: {rule_text(finding, keeps_midpoint=True)}", [flagged], counts.tp, counts.fp
        ),
        part("not flagged", unflagged, counts.fn, counts.tn),
    ]
    if finding.band:
        actions = finding.actions
        parts = [
            part(f"decline: {rule_text(finding)}", [flagged], *actions["decline"]),
            part(f"review: {review_text(finding)}", [reviewed], *actions["review"]),
            part("approve", unflagged, *actions["approve"]),
        ]
    return replace(
        flagging_reference(finding, outcome, route, parts),
        dropped=[lacking] if drops_missing else [],
        missing=RowSet(route, [lacking]),
        unseen=RowSet(route, [lacking] if missing_is_unseen else []),
        missing_then=finding.missing_share,
        # A group may rightly get none of a shared budget.
        needs_skill=not finding.sharing or finding.kind == "threshold",
        feature=finding.column.name,
        group=finding.group or Group(),
        leak=finding.column.name if parts_leak(outcome, [p.tally for p in parts]) else None,
    )
