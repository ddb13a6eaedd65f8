"""A scorecard as tables for people."""

import numpy as np

from streamsplit.bins.text import bin_labels
from streamsplit.check.metrics import metric_name, metric_text
from streamsplit.display.figures import count_text, share_text
from streamsplit.display.view import View
from streamsplit.scorecard.card import Card, ScorecardFeature, Scores
from streamsplit.scorecard.reference import score_bands


def opening(card: Card, scores: Scores, metrics: dict[str, float | None]) -> list[str]:
    outcome = card.fit_info.outcome
    scaling = card.scaling
    size = outcome.size_text(scores.counts.sum().item())
    figures = ", ".join(f"{metric_name(n)} {metric_text(n, value)}" for n, value in metrics.items())
    lines = [
        f"Scorecard for {outcome.class_names[card.event]}, on {size}: {figures}",
        f"The score is {card.base_points:,} plus the points below, and more is safer. At "
        f"{scaling.points:,g} the odds against the event are {scaling.odds:,g} to 1, and every "
        f"{scaling.pdo:,g} points double them.",
    ]
    if not card.was_binned_on(scores):
        size = outcome.size_text(np.sum(card.features[0].bins.layout.counts).item())
        lines.append(f"The bins' shares, rates and WoE are of other rows: their own {size}.")
    return lines


def points_rows(feature: ScorecardFeature) -> list[list[str]]:
    """Returns table rows that name every category, so that a row can be scored by hand."""
    labels = bin_labels(feature.bins.layout, most=None)
    return [
        [
            label,
            share_text(entry.share),
            share_text(entry.event_rate),
            f"{entry.woe:+.3f}",
            f"{points:+,}" if points else "0",
        ]
        for label, entry, points in zip(labels, feature.bins.bins, feature.points, strict=True)
    ]


POINTS_HEADERS = ("bin", "share", "event rate", "WoE", "points")


def points_view(card: Card) -> View:
    rows: list[list[str]] = []
    for feature in card.features:
        rows += [[""] * len(POINTS_HEADERS)] * bool(rows) + points_rows(feature)
    return View(POINTS_HEADERS, rows, below=["A value that no bin has gets 0 points."])


def coefficients_view(card: Card) -> View:
    rows = [
        [
            feature.feature,
            f"{feature.bins.iv:.4f}",
            f"{feature.coefficient:.4f}",
            f"{feature.standard_error:.4f}",
            f"{min(feature.points):+,} to {max(feature.points):+,}",
        ]
        for feature in card.features
    ]
    rows.append(["(intercept)", "", f"{card.intercept:.4f}", f"{card.intercept_error:.4f}", ""])
    return View(["feature", "IV", "coefficient", "standard error", "points"], rows)


def left_out_view(card: Card) -> View:
    return View(["left out", "why"], list(card.left_out.items()), (0, 1))


def bands_view(card: Card, scores: Scores) -> View:
    total = scores.counts.sum()
    rows = [
        [
            band.label,
            count_text(band.tally.rows),
            share_text(band.tally.rows / total),
            count_text(band.tally.counts[card.event]),
            share_text(band.level),
        ]
        for band in score_bands(card, scores)
    ]
    return View(["band", card.fit_info.outcome.size_word, "share", "events", "event rate"], rows)
