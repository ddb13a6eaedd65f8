"""The sections of a scorecard's HTML report: all that a validator asks for."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.bins.turns import turns_text
from streamsplit.check.metrics import metric_text
from streamsplit.check.reference import values_of
from streamsplit.check.result import Checks
from streamsplit.check.text import entity_text, holdout_view
from streamsplit.check.verdict import verdict_lines
from streamsplit.display.figures import share_text
from streamsplit.display.report import Section
from streamsplit.display.view import View
from streamsplit.errors import flag, for_caller
from streamsplit.scorecard import text
from streamsplit.scorecard.card import Card, Scores
from streamsplit.scorecard.performance import Rows, calibration, strategy
from streamsplit.scorecard.reference import score_metrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TERMS = {
    "p-value": "How often a feature that adds nothing would get a coefficient as far from 0.",
    "VIF": "Variance inflation factor: 1 if the other features say nothing of this one. Over 5 is "
    "usually read as too alike.",
}
# More features than this do not fit across a page, so only their closest pairs are listed.
_MOST_IN_A_MATRIX = 12
_MOST_PAIRS = 20


@dataclass(frozen=True)
class Report:
    """A card, with the scores of its own rows and of the held-out ones, and the check of those."""

    card: Card
    scores: Scores
    held_out: Scores | None
    checks: Checks | None

    def sections(self) -> list[Section]:
        card = self.card
        sections = [
            Section("Summary", self._summary()),
            Section("Points", text.points_view(card)),
            Section("The regression", self._regression()),
            *[Section("Correlations", self._correlations(), stays_whole=True)]
            * (len(card.features) > 1),
            Section("Scores", plot=self._plot_scores),
            Section("Calibration", self._calibration(), self._plot_calibration),
            Section("Approval rate against event rate", self._strategy(), stays_whole=True),
            *self._held_out_sections(),
            Section("Stability", self._stability()),
            Section("What was left out", self._left_out()),
        ]
        for feature in card.features:
            view = View(text.POINTS_HEADERS, text.points_rows(feature))
            sections.append(Section(f"Feature: {feature.feature}", view, feature.bins.plot))
        return sections

    def _summary(self) -> View:
        card = self.card
        evidence = card.fit_info.outcome.evidence
        lines = text.opening(card, self.scores, values_of(score_metrics(card, self.scores)))
        lines += entity_text(evidence.entity, evidence.effective_rows)
        if self.checks:
            first = self.checks[0]
            size = first.outcome.size_text(first.rows)
            lines.append(f"Held out, on {size}: {text.metrics_text(first.metrics) or 'no labels'}")
            lines += verdict_lines(self.checks)
        else:
            lines.append("No rows were held out, so the figures on this page are optimistic.")
        if turns := turns_text([feature.bins for feature in card.features]):
            lines.append(f"The {for_caller(turns)}.")
        return View((), (), above=lines)

    def _regression(self) -> View:
        outcome = self.card.fit_info.outcome
        kind = "the sandwich estimate" if outcome.weighted else "those of the likelihood"
        if outcome.evidence.entity:
            kind = f"clustered by {outcome.evidence.entity} (on a large table, from a sample)"
        note = (
            f"This is the logistic regression of the event on each feature's WoE. Standard errors "
            f"are {kind}. They take the bins as given, so a weak feature's p-value is too small."
        )
        return replace(text.coefficients_view(self.card), below=[note])

    def _correlations(self) -> View:
        names = [feature.feature for feature in self.card.features]
        if self.card.correlations is None:
            return View((), (), above=["The release that made this card did not keep them."])
        matrix = np.array(self.card.correlations)
        if len(names) <= _MOST_IN_A_MATRIX:
            rows = [
                [f"{i + 1}. {name}", *(f"{r:.2f}" if j < i else "" for j, r in enumerate(row[:-1]))]
                for i, (name, row) in enumerate(zip(names, matrix.round(2) + 0.0, strict=True))
            ]
            headers = ["feature", *map(str, range(1, len(names)))]
            return View(headers, rows, above=["Each feature's WoE, with that of those before it."])
        pairs = np.transpose(np.triu_indices(len(names), 1))
        closest = pairs[np.argsort(-np.abs(matrix[*pairs.T]), kind="stable")[:_MOST_PAIRS]]
        rows = [[names[i], names[j], f"{matrix[i, j]:.2f}"] for i, j in closest]
        above = [
            f"The {len(rows)} pairs whose WoE are most alike. The JSON has all {len(pairs):,}."
        ]
        return View(["feature", "with", "correlation"], rows, (0, 1), above)

    def _both(self, table: Any) -> list[Rows]:
        """Returns `calibration` or `strategy` of the fitted rows, and of any held-out ones."""
        return [
            table(self.card, self.scores, rows) for rows in (self.scores, self.held_out) if rows
        ]

    def _headers(self, first: str, names: list[str]) -> list[str]:
        return [first, *names, *(f"held out: {name}" for name in names if self.held_out)]

    def _calibration(self) -> View:
        sides = self._both(calibration)
        ends = self.scores.band_ends()
        labels = [*(f"to {end:,}" for end in ends), f"over {ends[-1]:,}" if ends else "any", "all"]
        for bands in sides:
            totals = {
                name: sum(b[name] for b in bands) for name in ("rows", "expected", "observed")
            }
            bands.append(totals)
        rows = [
            [label, *(cell for band in same for cell in _calibration_cells(band))]
            for label, *same in zip(labels, *sides, strict=True)
        ]
        names = [self.card.fit_info.outcome.size_word, "expected", "observed", "rate"]
        above = ["The events that each tenth of the score expects, and those that it had."]
        return View(self._headers("score", names), rows, (), above)

    def _strategy(self) -> View:
        names = ("approved", "event_rate", "events_avoided")
        rows = [
            [f"{same[0]['score']:,}", *(share_text(step[name]) for step in same for name in names)]
            for same in zip(*self._both(strategy), strict=True)
        ]
        above = [
            "If rows with this score or more are approved: their share, their event rate, and the "
            "share of all events that are turned away."
        ]
        headers = self._headers("score", [name.replace("_", " ") for name in names])
        return View(headers, rows, (), above)

    def _held_out_sections(self) -> list[Section]:
        if not self.checks:
            return []
        # Its table of tenths stands under Stability.
        return [Section("On held-out rows", replace(holdout_view(self.checks), details=[]))]

    def _stability(self) -> View:
        later = "For later rows, run streamsplit check."
        if not self.checks:
            none = for_caller(f"Without {flag('--holdout')} there are no other rows to compare.")
            return View((), (), above=[f"{none} {later}"])
        figures = ("psi", "missing", "unseen")
        rows = [
            [
                entry.feature or "(score)",
                entry.verdict,
                *(metric_text(name, getattr(entry, name)) for name in figures),
            ]
            for entry in self.checks
        ]
        above = [f"How far the held-out rows have shifted from the fitted ones. {later}"]
        below = ["PSI under 0.1 is usually read as no shift, and over 0.25 as a real one."]
        headers = ["feature", "verdict", "PSI", "missing", "unseen"]
        tenths = [replace(view, words=()) for view in holdout_view(self.checks).details]
        return View(headers, rows, (0, 1), above, below, details=tenths)

    def _left_out(self) -> View:
        card = self.card
        kept = len(card.features)
        above = [f"Features with points: {kept:,} of {kept + len(card.left_out):,}."]
        if limits := card.limits:
            above.append(
                f"Each needed an IV of at least {limits.min_iv:g}; a correlation of at most "
                f"{limits.max_correlation:g} with any stronger one; a negative coefficient; and a "
                f"p-value of at most {limits.max_p:g}, both for that and for its bins."
            )
        return replace(text.left_out_view(card), above=above)

    def _plot_scores(self) -> "Figure":
        from streamsplit.scorecard.plot import plot_scores

        return plot_scores(self.card, self.scores, None, None)

    def _plot_calibration(self) -> "Figure":
        from streamsplit.scorecard.plot import plot_calibration

        fitted, held_out, *_ = *self._both(calibration), []
        parts = self.checks[0].parts if self.checks else []
        intervals = {part["label"]: part.get("interval") for part in parts}
        return plot_calibration(fitted, held_out, [intervals.get(b["band"]) for b in held_out])


def _calibration_cells(band: dict[str, Any]) -> list[str]:
    rows, observed = band["rows"], band["observed"]
    sizes = [
        f"{n:,}" if isinstance(n, int) else f"{n:,.1f}" for n in (rows, band["expected"], observed)
    ]
    return [*sizes, share_text(observed / rows if rows else None)]
