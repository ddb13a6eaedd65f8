"""What is asked of the bins of each feature."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from streamsplit.options import Method, Trend
from streamsplit.values.types import Column, Plain

CategoryGroups = tuple[tuple[Plain, ...], ...]


@dataclass(frozen=True, kw_only=True)
class BinPlan:
    """What was asked of bins, with the defaults filled in and the values typed."""

    method: Method
    trends: Mapping[Column, Trend]
    max_bins: Mapping[Column, float]
    specials: Mapping[Column, tuple[Plain, ...]]
    given_cuts: Mapping[Column, tuple[Plain, ...]]
    given_groups: Mapping[Column, CategoryGroups]
    merge_small: bool
    alpha: float | None
    adapts_min_leaf: bool
    """Whether the least bin is the default one, which is smaller where most rows are alike."""
    finds_codes: bool
    """Whether codes for "unknown" become special values."""
    untold_trends: Collection[Column]
    """The features whose trend is only the default."""
