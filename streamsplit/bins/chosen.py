"""What each method of cutting gives back."""

from dataclasses import dataclass

from streamsplit.options import Trend
from streamsplit.search.sweep import Edges


@dataclass(frozen=True)
class ChosenEdges:
    """The edges at which one feature is cut."""

    edges: Edges
    varies: bool
    trend: Trend | None = None
    exact: bool = False
    separates: bool = False
    groups: list[list[int]] | None = None
    """The ranks of each bin's categories, where that beats every cut of their order."""
    searched_parts: int | None = None
    iv_lost_to_trend: float | None = None
    """Like `searched_parts`, it is as in `BinLayout`."""
