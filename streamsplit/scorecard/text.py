"""A scorecard as tables for people."""

import numpy as np

from streamsplit.bins.text import bin_labels
from streamsplit.check.metrics import metric_name, metric_text
from streamsplit.display.figures import share_text
from streamsplit.display.view import View
from streamsplit.errors import flag, for_caller
from streamsplit.scorecard.card import Card, ScorecardFeature, Scores, p_value
from streamsplit.scorecard.reasons import p_text, spelled
from streamsplit.scorecard.screening import LEAST_ROWS


def metrics_text(metrics: dict[str, float | None]) -> str:
    known = {name: value for name, value in metrics.items() if value is not None}
    return ", ".join(f"{metric_name(name)} {metric_text(name, known[name])}" for name in known)


def opening(card: Card, scores: Scores, metrics: dict[str, float | None]) -> list[str]:
    outcome = card.fit_info.outcome
    scaling = card.scaling
    size = outcome.size_text(scores.counts.sum().item())
    figures = metrics_text(metrics)
    lines = [
        f"Scorecard for {outcome.class_names[card.event]}, on {size}: {figures}",
        f"The score is {card.base_points:,} plus the points below. At {scaling.points:,g} the odds "
        f"against the event are {scaling.odds:,g} to 1, and every {scaling.pdo:,g} points double "
        "them.",
        f"More points mean that {outcome.class_names[card.event]} is less likely. For the reverse, "
        f"give {outcome.texts[1 - card.event]} to {for_caller(flag('--positive'))}.",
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
    below = ["A value that no bin has gets 0 points."]
    if any(feature.bins.layout.neutral for feature in card.features):
        below.append(f"So does a special or missing bin of under {LEAST_ROWS} independent rows.")
    return View(POINTS_HEADERS, rows, below=below)


def coefficients_view(card: Card) -> View:
    rows = [
        [
            feature.feature,
            f"{feature.bins.iv:.4f}",
            f"{feature.coefficient:.4f}",
            f"{feature.standard_error:.4f}",
            p_text(feature.p_value),
            "" if feature.vif is None else f"{feature.vif:.2f}",
            f"{min(feature.points):+,} to {max(feature.points):+,}",
        ]
        for feature in card.features
    ]
    intercept, error = card.intercept, card.intercept_error
    figures = [f"{intercept:.4f}", f"{error:.4f}", p_text(p_value(intercept, error))]
    rows.append(["(intercept)", "", *figures, "", ""])
    headers = ["feature", "IV", "coefficient", "standard error", "p-value", "VIF", "points"]
    return View(headers, rows, optional=[6])


def left_out_view(card: Card) -> View:
    rows = [(name, spelled(reason)) for name, reason in card.left_out.items()]
    return View(["left out", "why"], rows, (0, 1))
