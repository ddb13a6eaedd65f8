"""The metrics of a check, for people."""

from collections.abc import Sequence
from typing import Any

from streamsplit.display.figures import count_text, number_text, share_text

_SHARES = ("accuracy", "precision", "recall", "unseen", "missing", "rate")
_NAMES = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "iv": "IV",
    "psi": "PSI",
    "rmse": "RMSE",
    "r2": "R2",
}


def metric_name(name: str) -> str:
    return _NAMES.get(name, name.replace("_", " "))


def metric_text(name: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name in _SHARES:
        return share_text(value)
    if name in ("auc", "gini", "ks", "r2", "flagged_ratio", "recurrence"):
        return f"{value:.3f}"
    if name in ("iv", "psi", "log_loss"):
        return f"{value:.4f}"
    return count_text(value) if isinstance(value, int) else number_text(value)


def interval_text(name: str, interval: Sequence[float] | None) -> str:
    return " to ".join(metric_text(name, end) for end in interval or ())
