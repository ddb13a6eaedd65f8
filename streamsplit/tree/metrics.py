"""How well a tree does on new rows, for `check`."""

import math
from typing import Any

import numpy as np

from streamsplit.display.outcomes import Classes
from streamsplit.model.parts import Observed
from streamsplit.tree.node import Node


def class_metrics(leaves: list[Node], now: Observed) -> dict[str, Any]:
    classes = len(leaves[0].counts)
    counts = np.array([tally.counts for tally in now.tallies])  # (leaves, classes)
    confusion = np.zeros((classes, classes), counts.dtype)
    np.add.at(confusion.T, [Classes.commonest(leaf.tally) for leaf in leaves], counts)
    accuracy = confusion.trace().item() / sum(tally.rows for tally in now.tallies)
    metrics = {"accuracy": accuracy, "confusion": confusion.tolist()}
    if classes == 2:
        # Leaves with the same share tie, and a tie counts half.
        rank = np.unique([leaf.counts[1] / leaf.rows for leaf in leaves], return_inverse=True)[1]
        others, events = (np.bincount(rank, of_class) for of_class in counts.T)
        pairs = events.sum() * others.sum()
        metrics["auc"] = float(events @ (others.cumsum() - others / 2) / pairs) if pairs else None
    return metrics


def error_metrics(now: Observed) -> dict[str, Any]:
    filled = [(t.rows, t.mean, t.std or 0.0) for t in now.tallies if t.mean is not None]
    rows = sum(size for size, _, _ in filled)
    mean = sum(size * own for size, own, _ in filled) / rows
    scatter = sum(size * (std**2 + (own - mean) ** 2) for size, own, std in filled)
    error = sum(now.squared_errors)
    return {"rmse": math.sqrt(error / rows), "r2": 1 - error / scatter if scatter else None}
