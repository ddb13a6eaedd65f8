"""Sizes past which a call is refused. docs/limits.md states them for users."""

CLASSES = 1_000
CATEGORIES = 100_000
GROUPS = 100_000
FEATURES = 10_000
TREE_DEPTH = 12
# Groups or categories, times classes: one table of counts must fit in memory.
COUNTS = 10_000_000
# The most categories whose subsets are all tried.
ENUMERATED_CATEGORIES = 16
